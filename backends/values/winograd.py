"""3x3 convolution by Winograd's F(2x2, 3x3): 16 multiplications for four outputs instead of 36.

Each 4x4 patch of the source is transformed, each of its 16 places gets a matrix product over the
channels, and the 4x4 results are transformed back to 2x2 outputs. Larger patches would save more,
but lose too many of f16's digits.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.code import Code
from vulcam.backends.values.point import Point, ravel, unravel
from vulcam.backends.values.product import Product
from vulcam.backends.values.sweep import Sweep
from vulcam.backends.values.value import Constant, Value
from vulcam.wgsl import render

_FILTER_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)

# The transforms cost two dispatches, and memory traffic that only wide layers earn back.
FEWEST_CHANNELS = 128
FEWEST_MULTIPLICATIONS = 140_000_000  # for each picture, so that the size of a batch changes no result


def suits_winograd(weights: NDArray[Any], sweep: Sweep) -> bool:
    return (
        sweep.kernel == (3, 3)
        and sweep.strides == (1, 1)
        and min(weights.shape[:2]) >= FEWEST_CHANNELS
        and all(4 * dilation <= size for dilation, size in zip(sweep.dilations, sweep.output, strict=True))
        and weights.size * sweep.output[0] * sweep.output[1] >= FEWEST_MULTIPLICATIONS
    )


def winograd(source: Value, weights: NDArray[Any], sweep: Sweep) -> Value:
    filters, channels = weights.shape[:2]
    taps = weights.astype(np.float32).transpose(2, 3, 1, 0).reshape(9, -1)
    transformed = (np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM) @ taps).reshape(16, channels, filters)
    patches = _Forward(source, sweep)
    products = Product(patches, Constant(transformed, weights=True), (16, patches.shape[1], filters))
    return _Backward(products, sweep, patches.grid)


class _Forward(Value):
    """(16 places, patches, channels). A dilated filter works on interleaved grids of patches."""

    cost = 16

    def __init__(self, source: Value, sweep: Sweep) -> None:
        counts = [ceil_div(size, 2 * d) * d for size, d in zip(sweep.output, sweep.dilations, strict=True)]
        self.grid, self._sweep = (source.shape[0], *counts), sweep
        super().__init__((16, math.prod(self.grid), source.shape[1]), source.dtype, [source])

    def vectorises(self, axis: int) -> bool:
        return axis == 2

    def reuse(self, source: Value) -> float:
        return 16

    def body(self, code: Code, at: Point) -> str:
        place, patch, channel = at.indices
        image, *position = unravel(patch, self.grid)
        lanes = None if at.lanes is None else 1
        return render(
            "engine/values/winograd_forward.wgsl",
            place=place,
            position=position,
            sweep=self._sweep,
            source=lambda y, x: code.padded(self.inputs[0], Point((image, channel, y, x), lanes), [2, 3]),
        )


class _Backward(Value):
    heavy = True
    cost = 9

    def __init__(self, products: Product, sweep: Sweep, grid: tuple[int, ...]) -> None:
        super().__init__((grid[0], products.columns, *sweep.output), products.dtype, [products], (0, 2, 3, 1))
        self._sweep, self._grid = sweep, grid

    def vectorises(self, axis: int) -> bool:
        return axis == 1

    def body(self, code: Code, at: Point) -> str:
        image, channel, *position = at.indices
        patch = ravel([image, "corner.x", "corner.y"], self._grid)
        lanes = None if at.lanes is None else 2
        return render(
            "engine/values/winograd_backward.wgsl",
            position=position,
            sweep=self._sweep,
            product=lambda place: code.read(self.inputs[0], Point((place, patch, channel), lanes)),
        )
