"""Operators that fold elements along axes."""

from collections.abc import Callable, Iterable, Sequence

from vulcam.backends.operators.indexing import counting
from vulcam.backends.operators.registry import operator
from vulcam.backends.values.attention import Softmax
from vulcam.backends.values.elementwise import Elementwise, precise
from vulcam.backends.values.folds import MAXIMUM, MINIMUM, PRODUCT, SUM, reduce, sum_of
from vulcam.backends.values.value import Value
from vulcam.backends.values.views import reshape
from vulcam.errors import UnsupportedModelError
from vulcam.models.graph import Array, StaticSpec

_LONGEST_SUM = 65_536


def mean_over(x: Value, axes: Iterable[int]) -> Value:
    total = reduce(x, axes, SUM)
    return precise(Elementwise("a / b", total, x.size // total.size))


def _log_sum_exp(x: Value, axes: Sequence[int]) -> Value:
    """The peak's own term is set to one, as an infinite peak less itself is NaN."""
    peak = reduce(x, axes, MAXIMUM)
    return Elementwise("log(a) + b", sum_of("select(exp(a - b), vec4(1.0), a == b)", axes, x, peak), peak)


_REDUCTIONS: dict[str, Callable[[Value, Sequence[int]], Value]] = {
    "ReduceL1": lambda x, axes: sum_of("abs(a)", axes, x),
    "ReduceL2": lambda x, axes: Elementwise("sqrt(vec4f(a))", sum_of("a * a", axes, x)),
    "ReduceLogSum": lambda x, axes: Elementwise("log(vec4f(a))", reduce(x, axes, SUM)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": lambda x, axes: reduce(x, axes, MAXIMUM),
    "ReduceMean": mean_over,
    "ReduceMin": lambda x, axes: reduce(x, axes, MINIMUM),
    "ReduceProd": lambda x, axes: reduce(x, axes, PRODUCT),
    "ReduceSum": lambda x, axes: reduce(x, axes, SUM),
    "ReduceSumSquare": lambda x, axes: sum_of("a * a", axes, x),
}


def _register(name: str, reduction: Callable[[Value, Sequence[int]], Value]) -> None:
    @operator(name)
    def apply(
        x: Value,
        axes: Array | None = None,
        *,
        output: StaticSpec,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Value:
        named = [] if axes is None else [axis % x.rank for axis in axes.ravel().tolist()]
        return reshape(reduction(x, named if named or noop_with_empty_axes else range(x.rank)), output.shape)


for _name, _reduction in _REDUCTIONS.items():
    _register(_name, _reduction)


@operator("Softmax")
def softmax(x: Value, *, axis: int = -1) -> Value:
    return Softmax(x, axis % x.rank)


@operator("LogSoftmax")
def log_softmax(x: Value, *, axis: int = -1) -> Value:
    axes = [axis % x.rank]
    peak = reduce(x, axes, MAXIMUM)
    return Elementwise("a - b - log(c)", x, peak, sum_of("exp(a - b)", axes, x, peak))


@operator(
    "CumSum", limits=f"Time grows with the square of the axis, which may have {_LONGEST_SUM:,} elements."
)
def cum_sum(x: Value, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Value:
    """The axis becomes two, of sums and of their terms, and each sum picks its terms by their indices."""
    along = int(axis.item()) % x.rank
    if x.shape[along] > _LONGEST_SUM:
        raise UnsupportedModelError(
            f"an axis of {x.shape[along]:,} is too long to sum up; use the cpu backend"
        )
    terms = reshape(x, (*x.shape[:along], 1, *x.shape[along:]))
    index = counting((*x.shape[: along + 1], 1, *x.shape[along + 1 :]), along)
    counts = ("c {} b" if reverse else "b {} c").format(">" if exclusive else ">=")
    sums = sum_of(
        f"select(vec4(0), a, {counts})", [along + 1], terms, index, counting(terms.shape, along + 1)
    )
    return reshape(sums, x.shape)
