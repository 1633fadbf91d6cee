"""Operators that scale elements by statistics of their neighbours."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from vulcam.backends.operators.arithmetic import along
from vulcam.backends.operators.reductions import mean_over
from vulcam.backends.operators.registry import operator
from vulcam.backends.operators.shapes import narrow
from vulcam.backends.values.elementwise import Elementwise, precise
from vulcam.backends.values.folds import sum_of
from vulcam.backends.values.value import Constant, Shape, Value
from vulcam.backends.values.views import reshape
from vulcam.models.graph import Array


def _statistics(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value]:
    """The mean, and one over the standard deviation. Two passes, as E[x^2] - E[x]^2 cancels badly."""
    mean = mean_over(x, axes)
    variance = mean_over(precise(Elementwise("(a - b) * (a - b)", x, mean)), axes)
    return mean, precise(Elementwise("inverseSqrt(a + b)", variance, epsilon))


@operator("BatchNormalization")
def batch_normalization(
    x: Value,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: Literal[0] = 0,
) -> Value:
    """`momentum` applies to training."""
    gain = scale / np.sqrt(variance.astype(np.float32) + epsilon)
    return Elementwise(
        "(a - b) * c + d", x, *(along(Constant(each), 1, x.rank) for each in (mean, gain, bias))
    )


@operator("InstanceNormalization")
def instance_normalization(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    statistics = _statistics(x, range(2, x.rank), epsilon)
    return Elementwise("(a - b) * c * d + e", x, *statistics, along(scale, 1, x.rank), along(bias, 1, x.rank))


@operator("GroupNormalization")
def group_normalization(
    x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: Literal[1] = 1
) -> Value:
    grouped = reshape(x, (x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    affine = (reshape(each, (*grouped.shape[1:3], *(1,) * (x.rank - 2))) for each in (scale, bias))
    statistics = _statistics(grouped, range(2, grouped.rank), epsilon)
    return reshape(Elementwise("(a - b) * c * d + e", grouped, *statistics, *affine), x.shape)


@operator("LayerNormalization")
def layer_normalization(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> tuple[Value, Value, Value]:
    statistics = _statistics(x, range(axis % x.rank, x.rank), epsilon)
    return Elementwise("(a - b) * c * d + e", x, *statistics, scale, bias or 0), *statistics


@operator("MeanVarianceNormalization")
def mean_variance_normalization(x: Value, *, axes: Shape = (0, 2, 3), epsilon: float = 1e-9) -> Value:
    """Unlike the others, it adds `epsilon` to the deviation and not to the variance."""
    statistics = _statistics(x, [axis % x.rank for axis in axes], 1e-30)
    return Elementwise("(a - b) / (1 / c + d)", x, *statistics, epsilon)


@operator("RMSNormalization")
def rms_normalization(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Literal[1] = 1
) -> Value:
    square = mean_over(precise(Elementwise("a * a", x)), range(axis % x.rank, x.rank))
    return Elementwise("a * inverseSqrt(b + c) * d", x, square, epsilon, scale)


@operator("LpNormalization")
def lp_normalization(x: Value, *, axis: int = -1, p: Literal[1, 2] = 2) -> Value:
    total = sum_of("abs(a)" if p == 1 else "a * a", [axis % x.rank], x)
    return Elementwise(f"select(vec4(0.0), a / {'b' if p == 1 else 'sqrt(b)'}, b > vec4(0))", x, total)


@operator("LRN")
def lrn(x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Value:
    total: Value = Constant(np.array(0, np.float32))
    for shift in range(max(-((size - 1) // 2), -x.shape[1]), min(size // 2, x.shape[1]) + 1):
        total = precise(Elementwise("b + a * a", narrow(x, 1, shift, x.shape[1]), total))
    return Elementwise("a / pow(c + d * b, e)", x, total, bias, alpha / size, beta)
