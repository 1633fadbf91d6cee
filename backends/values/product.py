"""Matrix products, and the view of a feature map that turns a convolution into one."""

import math

from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import quads
from vulcam.backends.values.point import Point, linear, ravel, unravel
from vulcam.backends.values.sweep import Sweep
from vulcam.backends.values.value import Shape, Value
from vulcam.wgsl import render

# A workgroup covers about this many rows and columns, so operands are read once for each so many.
_TYPICAL_BLOCK = 64
# Shallower products wait on memory, not arithmetic, and early layers' errors grow the most.
_SHALLOWEST_IN_HALF = 65


class Product(Value):
    """`left` (batches, rows, depth) times `right` (batches or 1, depth, columns).

    The result may take any `shape` and `order` whose last axis in memory is the columns. Its other
    axes, in memory order, then count through the batches and rows.
    """

    heavy = True

    def __init__(self, left: Value, right: Value, shape: Shape, order: Shape | None = None) -> None:
        super().__init__(shape, left.dtype, [left, right], order)
        self.batches, self.rows, self.depth = left.shape
        self.columns = right.shape[2]
        self.cost = self.depth
        self.gains_from_half = self.depth >= _SHALLOWEST_IN_HALF
        *self._row_axes, self._column_axis = self.order

    @property
    def flops(self) -> int:
        return 2 * self.size * self.depth

    def vectorises(self, axis: int) -> bool:
        return axis == self._column_axis

    def reuse(self, source: Value) -> float:
        others = self.columns if source is self.inputs[0] else self.rows
        return ceil_div(others, _TYPICAL_BLOCK)

    def left(self, code: Code, batch: str, row: str, depth: str, *, ragged: bool) -> str:
        """Four steps of depth in one row. `ragged` says that they may lie past the end."""
        return code.operand(self.inputs[0], Point((batch, row, depth), 2), [2] * ragged)

    def right(self, code: Code, batch: str, depth: str, column: str, *, ragged: bool) -> str:
        """Four columns at one step of depth."""
        return code.operand(self.inputs[1], Point((batch, depth, column), 2), [1] * ragged)

    def indices(self, batch: str, row: str, column: str) -> tuple[str, ...]:
        """Where an element of the matrices stands in this value's own shape."""
        position = ravel([batch, row], [self.batches, self.rows])
        rows = unravel(position, [self.shape[axis] for axis in self._row_axes])
        by_axis = dict(zip(self.order, (*rows, column), strict=True))
        return tuple(by_axis[axis] for axis in range(self.rank))

    def body(self, code: Code, at: Point) -> str:
        position = ravel([at.indices[i] for i in self._row_axes], [self.shape[i] for i in self._row_axes])
        batch, row = unravel(position, [self.batches, self.rows])
        column = at.indices[self._column_axis] if self.columns > 1 else "0"
        ragged = self.depth % 4 != 0
        return render(
            "engine/values/product.wgsl",
            depth=self.depth,
            left=self.left(code, batch, row, "depth", ragged=False),
            right=lambda depth: self.right(code, batch, depth, f"({column} & ~3)", ragged=ragged),
            lane=f"{column} & 3" if at.lanes is None else None,
        )


class Patches(Value):
    """The windows of a feature map as matrices: (groups, batch x outputs, taps x channels).

    Each tap's channels are padded with zeros to a multiple of four. With several groups, they must
    be such a multiple already.
    """

    in_working_type = True

    def __init__(self, source: Value, sweep: Sweep, groups: int) -> None:
        self.sweep, self._group_quads = sweep, quads(source.shape[1] // groups)
        shape = (groups, source.shape[0] * math.prod(sweep.output), sweep.taps * self._group_quads * 4)
        super().__init__(shape, source.dtype, [source])

    def reuse(self, source: Value) -> float:
        return self.sweep.reuse(source)

    def body(self, code: Code, at: Point) -> str:
        source, sweep = self.inputs[0], self.sweep
        group, row, depth = at.indices
        image, *outputs = unravel(row, (source.shape[0], *sweep.output))
        *taps, quad = unravel(f"({depth} >> 2)", (*sweep.kernel, self._group_quads))
        channel = linear(ravel([group, quad], [self.shape[0], self._group_quads]), 4)
        there = Point((image, channel, *sweep.source(outputs, taps)), 1)
        return f"return {code.operand(source, there, sweep.overhanging(source))};"
