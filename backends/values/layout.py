"""How a stored value lies in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.point import Point, linear, ravel, unravel
from vulcam.backends.values.value import Shape, Value

DTYPES: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
    "f32": np.dtype(np.float32),
    "i32": np.dtype(np.int32),
}


def quads(elements: int) -> int:
    return ceil_div(elements, 4)


@dataclass(frozen=True)
class Layout:
    """An array of four-element vectors. The axes run in `order`, and the last is padded with zeros.

    Feature maps are NHWC in this way, and a single-channel plane packs along its width instead.
    """

    shape: Shape
    order: Shape
    scalar: str

    @classmethod
    def of(cls, value: Value, half: bool, order: Shape | None = None) -> "Layout":
        scalar = "f16" if half and value.scalar == "f32" and not value.precise else value.scalar
        return cls(value.shape, value.order if order is None else order, scalar)

    @property
    def lanes(self) -> int | None:
        return self.order[-1] if self.order else None

    @property
    def extents(self) -> Shape:
        """The number of vectors along each axis, in memory order."""
        return tuple(
            quads(self.shape[axis]) if axis == self.lanes else self.shape[axis] for axis in self.order
        )

    @property
    def vectors(self) -> int:
        return math.prod(self.extents)

    @property
    def nbytes(self) -> int:
        return self.vectors * 4 * DTYPES[self.scalar].itemsize

    def position(self, indices: Sequence[str]) -> str:
        """Which vector holds an element."""
        steps = [f"({indices[axis]} >> 2)" if axis == self.lanes else indices[axis] for axis in self.order]
        return ravel(steps, self.extents)

    def point(self, position: str) -> Point:
        """The elements that a vector holds."""
        steps = dict(zip(self.order, unravel(position, self.extents), strict=True))
        indices = (linear(steps[axis], 4 if axis == self.lanes else 1) for axis in range(len(self.shape)))
        return Point(tuple(indices), self.lanes)

    def pack(self, array: NDArray[Any]) -> NDArray[Any]:
        arranged = array.transpose(self.order)
        packed = np.zeros((*self.extents[:-1], self.extents[-1] * 4), DTYPES[self.scalar])
        if packed.dtype.kind == "i":
            # ONNX spells "to the end" as the largest int64.
            arranged = arranged.astype(np.int64).clip(np.iinfo(np.int32).min, np.iinfo(np.int32).max)
        packed[..., : arranged.shape[-1]] = arranged
        return packed
