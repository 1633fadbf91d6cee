"""Values that look up which elements to read."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import quads
from vulcam.backends.values.point import Point
from vulcam.backends.values.value import Constant, Value
from vulcam.wgsl import render


class Gathered(Value):
    """Element `i` along `axis` is the source's `indices[i]`. Negative indices count from the end."""

    cost = 1

    def __init__(self, source: Value, axis: int, indices: Value) -> None:
        shape = (*source.shape[:axis], indices.size, *source.shape[axis + 1 :])
        super().__init__(shape, source.dtype, [source, indices], source.order)
        self._axis = axis

    def vectorises(self, axis: int) -> bool:
        return axis != self._axis

    def body(self, code: Code, at: Point) -> str:
        source, indices = self.inputs
        there = at.moved(self._axis, f"select(index, index + {source.shape[self._axis]}, index < 0)")
        index = code.read(indices, Point((at.indices[self._axis],)))
        return f"let index = {index}.x;\nreturn {code.read(source, there)};"


class Resampled(Value):
    """Element `i` along `axis` sums, over taps `t`, `weights[i, t]` times the source's `indices[i, t]`."""

    def __init__(self, source: Value, axis: int, indices: NDArray[Any], weights: NDArray[Any]) -> None:
        length, self.taps = len(indices), len(indices.T)
        # One table of (index, weight) pairs, so that a single load brings two taps.
        table = Constant(np.stack([indices, weights], axis=-1).reshape(length, -1).astype(np.float32))
        shape = (*source.shape[:axis], length, *source.shape[axis + 1 :])
        super().__init__(shape, source.dtype, [source, table], source.order)
        self._axis = axis
        self.cost = self.taps

    def vectorises(self, axis: int) -> bool:
        return axis != self._axis

    def reuse(self, source: Value) -> float:
        return self.taps * self.size / source.size

    def body(self, code: Code, at: Point) -> str:
        source, table = self.inputs
        return render(
            "engine/values/resample.wgsl",
            taps=self.taps,
            scalar=self.scalar,
            pairs=lambda column: code.read(table, Point((at.indices[self._axis], str(column)), 1)),
            source=lambda index: code.read(source, at.moved(self._axis, index)),
        )


class GridSampled(Value):
    """`source` (batch, channels, ...) at the places in `grid` (batch, ..., axes), which run from -1 to 1."""

    def __init__(
        self, source: Value, grid: Value, *, is_linear: bool, repeats_border: bool, aligns_corners: bool
    ) -> None:
        shape = (*source.shape[:2], *grid.shape[1:-1])
        super().__init__(shape, source.dtype, [source, grid], (0, *range(2, source.rank), 1))
        self._form = {
            "is_linear": is_linear,
            "repeats_border": repeats_border,
            "aligns_corners": aligns_corners,
        }
        self._corners = list(product("xy" if is_linear else "x", repeat=source.rank - 2))
        self.cost = self.taps = len(self._corners)

    def vectorises(self, axis: int) -> bool:
        return axis == 1

    def reuse(self, source: Value) -> float:
        if source is self.inputs[0]:
            return self.taps * self.size / source.size
        return quads(self.shape[1])

    def body(self, code: Code, at: Point) -> str:
        (source, grid), (image, channel, *place) = self.inputs, at.indices

        def pixel(corner: tuple[str, ...]) -> str:
            indices = (f"i32(pixels_{axis}.{side})" for axis, side in enumerate(corner))
            return code.read(source, Point((image, channel, *indices), at.lanes))

        columns = map(str, reversed(range(len(place))))  # the grid has x first
        return render(
            "engine/values/grid_sample.wgsl",
            coordinates=[f"{code.read(grid, Point((image, *place, column)))}.x" for column in columns],
            sizes=source.shape[2:],
            corners=[(corner, pixel(corner)) for corner in self._corners],
            scalar=self.scalar,
            **self._form,
        )
