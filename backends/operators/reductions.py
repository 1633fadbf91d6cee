"""Operators that fold or search along axes."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from vulcam.backends.operators.arithmetic import precise
from vulcam.backends.operators.indexing import counting, gather_elements
from vulcam.backends.operators.registry import operator
from vulcam.backends.values.elementwise import Elementwise
from vulcam.backends.values.folds import MAXIMUM, MINIMUM, PRODUCT, SUM, Fold, reduce
from vulcam.backends.values.value import Constant, Value
from vulcam.backends.values.views import reshape
from vulcam.errors import UnsupportedModelError
from vulcam.models.graph import Array, StaticSpec

_LONGEST_PAIRED_AXIS = 65_536
_PAIRED = f"Time grows with the square of the axis, which may have {_LONGEST_PAIRED_AXIS:,} elements."


def mean_over(x: Value, axes: Iterable[int]) -> Value:
    total = reduce(x, axes, SUM)
    return precise(Elementwise("a / b", total, x.size // total.size))


def sum_of(expression: str, axes: Iterable[int], *inputs: Value) -> Value:
    return reduce(precise(Elementwise(expression, *inputs)), axes, SUM)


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
    axes = [axis % x.rank]
    peak = reduce(x, axes, MAXIMUM)
    return Elementwise("exp(a - b) / c", x, peak, sum_of("exp(a - b)", axes, x, peak))


@operator("LogSoftmax")
def log_softmax(x: Value, *, axis: int = -1) -> Value:
    axes = [axis % x.rank]
    peak = reduce(x, axes, MAXIMUM)
    return Elementwise("a - b - log(c)", x, peak, sum_of("exp(a - b)", axes, x, peak))


def _settled(x: Value) -> Value:
    """A copy so costly that it is stored. Computed twice, an element might not equal itself."""
    copy = Elementwise("a", x)
    copy.cost = 100
    return precise(copy)


def _position(x: Value, axis: int, fold: Fold, *, last: bool) -> Value:
    """Where the first or last extreme element of an axis is."""
    x, axis = _settled(x), axis % x.rank
    elsewhere = Constant(np.array(0 if last else x.shape[axis] - 1))
    places = Elementwise(
        "select(b, a, c == d)", counting(x.shape, axis), elsewhere, x, reduce(x, [axis], fold)
    )
    return reduce(places, [axis], MAXIMUM if last else MINIMUM)


@operator("ArgMax")
def arg_max(
    x: Value, *, output: StaticSpec, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    return reshape(_position(x, axis, MAXIMUM, last=bool(select_last_index)), output.shape)


@operator("ArgMin")
def arg_min(
    x: Value, *, output: StaticSpec, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    return reshape(_position(x, axis, MINIMUM, last=bool(select_last_index)), output.shape)


@operator("Hardmax")
def hardmax(x: Value, *, axis: int = -1) -> Value:
    return Elementwise(
        "a == b", _position(x, axis, MAXIMUM, last=False), counting(x.shape, axis), dtype=x.dtype
    )


def _paired(x: Value, axis: int) -> tuple[Value, Value, Value, Value]:
    """The axis becomes two, to broadcast into all pairs: each element, its index, the other and its index."""
    if x.shape[axis] > _LONGEST_PAIRED_AXIS:
        raise UnsupportedModelError(
            f"an axis of {x.shape[axis]:,} is too long to sort or sum up; use the cpu backend"
        )
    each = reshape(x, (*x.shape[: axis + 1], 1, *x.shape[axis + 1 :]))
    other = reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))
    return each, counting(each.shape, axis), other, counting(other.shape, axis + 1)


def _sort_keys(x: Value) -> Value:
    """Integers in the same order, with NaN above all. As a float it beats nothing, so ranks would repeat."""
    if x.scalar == "i32":
        return x
    size = "min(bitcast<vec4i>(a) & vec4(0x7fffffff), vec4(0x7f800001))"
    return Elementwise(f"{size} * select(vec4(1), vec4(-1), vec4(0) > a)", x, dtype=np.int64)


@operator("TopK", limits=_PAIRED)
def top_k(
    x: Value, k: Array, *, output: StaticSpec, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Value, Value]:
    """An element's place in the order is the number of elements that beat it."""
    x, axis = _settled(x), axis % x.rank
    beats = f"({'c > a' if largest else 'a > c'}) | ((a == c) & (b > d))"
    pairs = _paired(_sort_keys(x), axis)
    ranks = reshape(reduce(Elementwise(beats, *pairs, dtype=np.int64), [axis + 1], SUM), x.shape)
    _, _, ranks, positions = _paired(ranks, axis)
    wanted = counting((*output.shape[: axis + 1], 1, *output.shape[axis + 1 :]), axis)
    matches = Elementwise("select(vec4(0), a, b == c)", positions, ranks, wanted)
    indices = reshape(reduce(matches, [axis + 1], MAXIMUM), output.shape)
    return gather_elements(x, indices, axis=axis), indices


@operator("CumSum", limits=_PAIRED)
def cum_sum(x: Value, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Value:
    along = int(axis.item()) % x.rank
    _, index, other, other_index = _paired(x, along)
    counts = ("c {} b" if reverse else "b {} c").format(">" if exclusive else ">=")
    return reshape(sum_of(f"select(vec4(0), a, {counts})", [along + 1], other, index, other_index), x.shape)
