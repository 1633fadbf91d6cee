"""Values that fold many elements into one: over whole axes, or over a sliding window."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.code import Code, literal
from vulcam.backends.values.elementwise import Elementwise, precise
from vulcam.backends.values.layout import quads
from vulcam.backends.values.point import Point, linear, unravel
from vulcam.backends.values.sweep import Sweep
from vulcam.backends.values.value import Value
from vulcam.backends.values.views import Strided, reshape
from vulcam.wgsl import render


@dataclass(frozen=True)
class Fold:
    """An associative operation, as a format string over two WGSL expressions, and its identity."""

    expression: str
    identity: float

    def __call__(self, a: str, b: str) -> str:
        return self.expression.format(a, b)

    def across(self, vector: str) -> str:
        """The fold of a vector's lanes, in each of them."""
        x, y, z, w = (f"{vector}.{lane}" for lane in "xyzw")
        return f"vec4({self(self(x, y), self(z, w))})"


SUM = Fold("({} + {})", 0)
PRODUCT = Fold("({} * {})", 1)
# `literal` writes the largest double as infinity in f32, and as the largest integer in i32.
MAXIMUM = Fold("max({}, {})", -sys.float_info.max)
MINIMUM = Fold("min({}, {})", sys.float_info.max)

# One thread folds up to this many vectors. More are shared out over a workgroup.
_LONGEST_SERIAL_FOLD = 32
# One workgroup folds up to this many elements. More take two dispatches, to fill the GPU.
_LONGEST_SINGLE_FOLD = 8192
# A longer axis is folded in runs. A single fragment would take seconds over it, and lose digits.
LONGEST_AXIS, _RUN = 65_536, 1024


def reduce(source: Value, axes: Iterable[int], fold: Fold) -> Value:
    """Fold `axes` down to one element each."""
    axes = [axis for axis in source.order if axis in set(axes) and source.shape[axis] > 1]
    for axis in axes:
        while source.shape[axis] > LONGEST_AXIS:
            source = _fold_runs(source, axis, fold)
    if len(axes) > 1 and math.prod(source.shape[axis] for axis in axes) > _LONGEST_SINGLE_FOLD:
        return reduce(Reduced(source, axes[:1], fold), axes[1:], fold)
    return Reduced(source, axes, fold) if axes else source


def sum_of(expression: str, axes: Iterable[int], *inputs: Value) -> Value:
    return reduce(precise(Elementwise(expression, *inputs)), axes, SUM)


def in_runs(source: Value, axis: int, fill: float) -> Value:
    """A long axis as two: runs, and the elements of each. The last run is filled up."""
    before, runs, after = source.shape[:axis], ceil_div(source.shape[axis], _RUN), source.shape[axis + 1 :]
    starts, steps = [0] * source.rank, [1] * source.rank
    padded = Strided(source, (*before, runs * _RUN, *after), starts, steps, fill)
    return reshape(padded, (*before, runs, _RUN, *after))


def _fold_runs(source: Value, axis: int, fold: Fold) -> Value:
    totals = Reduced(in_runs(source, axis, fold.identity), [axis + 1], fold)
    return reshape(totals, (*totals.shape[: axis + 1], *totals.shape[axis + 2 :]))


class Reduced(Value):
    """Make one with `reduce`. With `slow_steps`, even a short fold is shared among threads."""

    precise = True
    #: The WGSL that gives the result from the finished `total`.
    result = "total"

    def __init__(self, source: Value, axes: list[int], fold: Fold, *, slow_steps: bool = False) -> None:
        shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
        super().__init__(shape, source.dtype, [source], source.order)
        self.fold, self._axes = fold, axes
        #: The source's packed axis, if it is folded: then lanes are folded together at the end.
        self._across = source.order[-1] if source.order[-1] in axes else None
        self._extents = [quads(source.shape[i]) if i == self._across else source.shape[i] for i in axes]
        self.count = self.cost = math.prod(self._extents)
        self.heavy = slow_steps or self.count > _LONGEST_SERIAL_FOLD
        #: About how many vectors one thread should fold, where a workgroup shares them.
        self.steps_per_thread = 2 if slow_steps else 4
        #: The WGSL type of `total`.
        self.total_type = f"vec4<{self.scalar}>"
        self.taps = 1 if self.heavy else self.count

    @property
    def folds_rows(self) -> bool:
        """Whether it folds the source's packed axis, and no other."""
        return self._axes == [self._across]

    def vectorises(self, axis: int) -> bool:
        return self._across is None

    def body(self, code: Code, at: Point) -> str:
        return f"{self.share(code, at, '0', 1)}\nreturn {self.result};"

    def share(self, code: Code, at: Point, first: str, stride: int) -> str:
        """Statements that leave in `total` the fold of every `stride`th vector from `first`."""
        element = self._element(code, at)
        return _loop(self, self.fold, element, first, stride, self.count, across=self._across is not None)

    def _element(self, code: Code, at: Point) -> str:
        """The vector that is folded in at `step`."""
        there = Point(at.indices, at.lanes if self._across is None else self._across)
        for axis, index in zip(self._axes, unravel("step", self._extents), strict=True):
            there = there.moved(axis, linear(index, 4 if axis == self._across else 1))
        source, start = self.inputs[0], self.fold.identity
        return code.read(source, there) if self._across is None else code.padded(source, there, [], start)


class BestPlace(Reduced):
    """Where the largest integer along an axis is, found in one pass: the first of equals, or the `last`."""

    result = "abs(total.place)"

    def __init__(self, keys: Value, axis: int, *, last: bool) -> None:
        super().__init__(keys, [axis], Fold("better({}, {})", MAXIMUM.identity))
        self.total_type, self._last, self._end = "Best", last, keys.shape[axis] - 1

    def share(self, code: Code, at: Point, first: str, stride: int) -> str:
        across = self._across is not None
        places = f"min(step * 4 + vec4(0, 1, 2, 3), vec4({self._end}))" if across else "vec4(step)"
        return render(
            "engine/values/best.wgsl",
            lowest=literal(self.fold.identity, "i32"),
            element=self._element(code, at),
            places=f"-{places}" if self._last else places,  # the lower place wins a tie
            first=first,
            stride=stride,
            count=self.count,
            across=across,
        )


class Pooled(Value):
    """The fold of each window. Elements outside the source are left out."""

    def __init__(self, source: Value, sweep: Sweep, fold: Fold) -> None:
        super().__init__((*source.shape[:2], *sweep.output), source.dtype, [source], source.order)
        self._sweep, self._fold = sweep, fold
        self.cost = self.taps = sweep.taps
        self.precise = fold is SUM

    def vectorises(self, axis: int) -> bool:
        return axis < 2

    def reuse(self, source: Value) -> float:
        return self._sweep.reuse(source)

    def body(self, code: Code, at: Point) -> str:
        sweep, source = self._sweep, self.inputs[0]
        there = Point(
            (*at.indices[:2], *sweep.source(at.indices[2:], unravel("step", sweep.kernel))), at.lanes
        )
        element = code.padded(source, there, sweep.overhanging(source), self._fold.identity)
        return _loop(self, self._fold, element, "0", 1, sweep.taps, across=False) + "\nreturn total;"


def _loop(
    value: Value, fold: Fold, element: str, first: str, stride: int, count: int, *, across: bool
) -> str:
    return render(
        "engine/values/fold.wgsl",
        fold=fold,
        start=literal(fold.identity, value.scalar),
        element=element,
        first=first,
        stride=stride,
        count=count,
        across=across,
    )
