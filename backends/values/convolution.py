"""Choosing the values that compute a convolution."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.values.depthwise import Depthwise, Stencil
from vulcam.backends.values.layout import quads
from vulcam.backends.values.product import Patches, Product
from vulcam.backends.values.sweep import Sweep
from vulcam.backends.values.value import Constant, Value
from vulcam.backends.values.views import Arranged, Transposed, channels_last, reshape
from vulcam.backends.values.winograd import suits_winograd, winograd

# Depthwise windows are unrolled. Larger ones take the matrix kernel's loop.
_MOST_UNROLLED_TAPS = 121
# A large, shallow product with one filter is computed a pixel at a time, and packed along its rows.
_DEEPEST_PLANE, _SMALLEST_PLANE = 256, 16384


def convolve(source: Value, weights: NDArray[Any], sweep: Sweep, groups: int = 1) -> Value:
    """`source` is (batch, channels, ...) and `weights` (filters, channels / groups, ...), as in ONNX."""
    filters, channels = len(weights), source.shape[1]
    taps, sweep = sweep.trimmed(source)
    weights = weights[slice(None), slice(None), *taps]
    if source.rank == 4 and filters == channels == groups and sweep.taps <= _MOST_UNROLLED_TAPS:
        if channels == 1 and sweep.strides[1] == 1:
            return Stencil(source, weights[0, 0], sweep)
        if channels > 1:
            return Depthwise(channels_last(source), weights[:, 0], sweep)
    source = channels_last(source)
    if groups == 1 and suits_winograd(weights, sweep):
        return winograd(source, weights, sweep)

    weights, groups = _whole_vector_groups(weights, groups)
    left, right = Patches(source, sweep, groups), _matrices(weights, groups)
    shape, order = (source.shape[0], filters, *sweep.output), (0, *range(2, source.rank), 1)
    if groups > 1:
        by_group = Product(left, right, (groups, left.shape[1], filters // groups))
        pixels = reshape(Transposed(by_group, (1, 0, 2)), [shape[axis] for axis in order])
        return Transposed(pixels, [order.index(axis) for axis in range(source.rank)])
    product = Product(left, right, shape, order)
    # The layers after a picture's first often amplify its smallest differences.
    product.precise = channels <= 4 and not product.gains_from_half
    if filters == 1 and product.depth <= _DEEPEST_PLANE and math.prod(sweep.output) >= _SMALLEST_PLANE:
        product.heavy = False
        return Arranged(product, tuple(range(source.rank)))
    return product


def _whole_vector_groups(weights: NDArray[Any], groups: int) -> tuple[NDArray[Any], int]:
    """Merge neighbouring groups, as blocks on a diagonal, until each reads whole vectors of channels."""
    filters, channels = len(weights) // groups, weights.shape[1]
    merged = next(
        n for n in range(1, groups + 1) if groups % n == 0 and (n * channels % 4 == 0 or n == groups)
    )
    if merged == 1:
        return weights, groups
    blocks = weights.reshape(groups // merged, merged, filters, channels, -1)
    diagonal = np.einsum("gmfct,mn->gmfnct", blocks, np.eye(merged, dtype=weights.dtype))
    return diagonal.reshape(len(weights), merged * channels, *weights.shape[2:]), groups // merged


def _matrices(weights: NDArray[Any], groups: int) -> Constant:
    """The weights as (groups, taps x padded channels, filters), to match `Patches`."""
    filters, channels, taps = len(weights) // groups, weights.shape[1], math.prod(weights.shape[2:])
    arranged = weights.reshape(groups, filters, channels, taps).transpose(0, 3, 2, 1)
    if channels % 4:
        arranged = np.pad(arranged, [(0, 0), (0, 0), (0, 4 * quads(channels) - channels), (0, 0)])
    return Constant(arranged.reshape(groups, -1, filters), weights=True)
