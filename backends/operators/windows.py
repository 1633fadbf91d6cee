"""Convolutions and pools, in any number of dimensions. `specialise` has made their padding explicit."""

import functools
from collections.abc import Callable
from typing import Literal

import numpy as np

from vulcam.backends.operators.arithmetic import along
from vulcam.backends.operators.reductions import mean_over
from vulcam.backends.operators.registry import operator
from vulcam.backends.values.convolution import convolve
from vulcam.backends.values.elementwise import Elementwise, precise
from vulcam.backends.values.folds import MAXIMUM, SUM, Fold, Pooled, reduce
from vulcam.backends.values.sweep import Sweep
from vulcam.backends.values.value import Constant, Shape, Value
from vulcam.backends.values.views import Strided, Transposed, channels_last, reshape
from vulcam.models.graph import Array, StaticSpec
from vulcam.models.limits import check_elements

# One thread folds a whole window, so a larger one is pooled an axis at a time.
_LARGEST_WHOLE_WINDOW = 256


@operator("Conv")
def conv(
    x: Value,
    weights: Array,
    bias: Value | None = None,
    *,
    output: StaticSpec,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
    group: int,
) -> Value:
    sweep = _sweep(weights.shape[2:], strides, dilations, pads, output)
    return _biased(convolve(x, weights, sweep, group), bias)


def _sweep(kernel: Shape, strides: Shape, dilations: Shape, pads: Shape, output: StaticSpec) -> Sweep:
    """ONNX lists the pads before every axis and then those after, which the output's shape implies."""
    return Sweep(kernel, strides, dilations, pads[: len(strides)], output.shape[2:])


def _biased(x: Value, bias: Value | None) -> Value:
    return Elementwise("a + b", x, along(bias, 1, x.rank)) if bias else x


@operator("ConvTranspose")
def conv_transpose(
    x: Value,
    weights: Array,
    bias: Value | None = None,
    *,
    output: StaticSpec,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
    group: int,
    output_padding: Shape,
) -> Value:
    """An ordinary convolution with a set of filters for each phase of the stride, whose results interleave.

    Along one axis, place `q * stride + phase` of the uncropped output is the sum over `t` of
    `x[q - t] * weights[t * stride + phase]`, so no multiplication is spent on inserted zeros.
    """
    count, (batch, filters, *sizes) = len(strides), output.shape
    steps = tuple(dilation if stride == 1 else 1 for stride, dilation in zip(strides, dilations, strict=True))
    phased = _phase_filters(weights, strides, np.floor_divide(dilations, steps).tolist(), group)
    first, crop = np.divmod(pads[:count], strides)
    blocks = tuple((-(-(crop + sizes) // strides)).tolist())
    reach = (np.array(phased.shape[2:]) - 1) * steps - first
    y = convolve(
        x, phased, Sweep(phased.shape[2:], (1,) * count, steps, tuple(reach.tolist()), blocks), group
    )
    y = reshape(y, (batch, group, *strides, filters // group, *blocks))
    interleaved = (axis for i in range(count) for axis in (3 + count + i, 2 + i))
    y = reshape(
        Transposed(y, (0, 1, 2 + count, *interleaved)), (batch, filters, *np.multiply(blocks, strides))
    )
    return _biased(Strided(y, output.shape, (0, 0, *crop.tolist()), (1,) * x.rank), bias)


def _phase_filters(weights: Array, strides: Shape, gaps: list[int], group: int) -> Array:
    """(channels, filters, *kernel) becomes (group x phases x filters, channels / group, *taps), reversed."""
    channels, filters, *kernel = weights.shape
    taps = (np.array(kernel) - 1) * gaps // strides + 1
    shape = (channels, filters, *(taps * strides).tolist())
    check_elements("weights of a ConvTranspose", shape)
    spread = np.zeros(shape, weights.dtype)
    places = [slice(0, (size - 1) * gap + 1, gap) for size, gap in zip(kernel, gaps, strict=True)]
    spread[(slice(None), slice(None), *places)] = weights
    split: Array = spread.reshape(group, -1, filters, *np.column_stack([taps, strides]).ravel())
    tap_axes, phase_axes = tuple(range(3, split.ndim, 2)), range(4, split.ndim, 2)
    arranged = np.flip(split, tap_axes).transpose(0, *phase_axes, 2, 1, *tap_axes)
    return np.reshape(arranged, (-1, channels // group, *taps))


@operator("MaxPool", limits="No indices output.")
def max_pool(
    x: Value,
    *,
    output: StaticSpec,
    kernel_shape: Shape,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
    ceil_mode: Literal[0, 1] = 0,
    storage_order: int = 0,
) -> Value:
    """`ceil_mode` has settled the output's shape, and `storage_order` applies to the second output."""
    return _pool(x, _sweep(kernel_shape, strides, dilations, pads, output), MAXIMUM)


@operator("AveragePool")
def average_pool(
    x: Value,
    *,
    output: StaticSpec,
    kernel_shape: Shape,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
    ceil_mode: Literal[0, 1] = 0,
    count_include_pad: Literal[0, 1] = 0,
) -> Value:
    sweep = _sweep(kernel_shape, strides, dilations, pads, output)
    counts = []
    for axis, size in enumerate(x.shape[2:]):
        before, after = pads[axis :: len(strides)]
        starts = np.arange(sweep.output[axis]) * strides[axis] - before
        edges = np.array([[-before], [size + after]] if count_include_pad else [[0], [size]])
        taps_before_edges = np.ceil((edges - starts) / dilations[axis]).clip(0, kernel_shape[axis])
        count = np.maximum(taps_before_edges[1] - taps_before_edges[0], 1)
        counts.append(count[:1] if (count == count[0]).all() else count)
    shares = 1 / functools.reduce(np.multiply.outer, counts).astype(np.float32)
    return Elementwise("a * b", _pool(x, sweep, SUM), Constant(shares))


def _pool(x: Value, sweep: Sweep, fold: Fold) -> Value:
    if sweep.kernel == x.shape[2:] and {*sweep.output, *sweep.dilations} == {1} and not any(sweep.pads):
        return reduce(x, range(2, x.rank), fold)
    x = channels_last(x)
    if sweep.taps <= _LARGEST_WHOLE_WINDOW:
        return Pooled(x, sweep, fold)
    for axis in range(x.rank - 2):
        x = Pooled(x, sweep.along(axis, x), fold)
    return x


@operator("LpPool")
def lp_pool(
    x: Value,
    *,
    output: StaticSpec,
    kernel_shape: Shape,
    strides: Shape,
    dilations: Shape,
    pads: Shape,
    ceil_mode: Literal[0, 1] = 0,
    p: int = 2,
) -> Value:
    sweep = _sweep(kernel_shape, strides, dilations, pads, output)
    return _norm(x, p, lambda powers: _pool(powers, sweep, SUM))


@operator("GlobalLpPool")
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    return _norm(x, p, lambda powers: reduce(powers, range(2, x.rank), SUM))


def _norm(x: Value, p: int, add_up: Callable[[Value], Value]) -> Value:
    return Elementwise("signed_pow(a, b)", add_up(precise(Elementwise("signed_pow(abs(a), b)", x, p))), 1 / p)


@operator("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return mean_over(x, range(2, x.rank))


@operator("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return reduce(x, range(2, x.rank), MAXIMUM)
