"""ncnn's layers that compute, as ONNX nodes, and the table of all that we read.

ncnn's docs/developer-guide/operators.md says what each numbered parameter means.
"""

from collections.abc import Callable, Collection
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np

from vulcam.models.formats.builder import NetworkBuilder, Operand, Symbol, floats, ints
from vulcam.models.formats.ncnn.layer import NcnnLayer
from vulcam.models.formats.ncnn.moves import (
    batched_axis,
    crop,
    expand_dims,
    padding,
    permute,
    pixel_shuffle,
    reshape,
    reshaped,
    shuffle_channel,
    slices,
    squeeze,
    transposed,
)

_SAME = {-233: "SAME_UPPER", -234: "SAME_LOWER"}


def _per_channel(x: Symbol, values: Any) -> Operand:
    return floats(values).reshape(-1, *(1,) * (x.ndim - 2))


def convolution(layer: NcnnLayer, x: Symbol, op: str = "Conv") -> Symbol:
    channels, group, kernel = layer.integer(0), layer.integer(7, 1), layer.pair(1, 0)
    weights = layer.weights.tagged(layer.integer(6)).reshape(group, channels // group, -1, *kernel)
    bias = layer.weights.plain(channels) if layer.integer(5) else None
    if x.ndim == 2:  # after a global pool, a 1x1 convolution is a matrix product
        return _activate(layer, _dense(layer, x, weights.reshape(channels, -1), bias))
    if x.ndim != 4 or x.shape[1] not in (None, group * weights.shape[2]):
        raise ValueError(
            f"its weights take {group * weights.shape[2]} channels, and its input has {x.shape[1]}"
        )
    window: dict[str, Any] = {"strides": layer.pair(3, 1), "dilations": layer.pair(2, 1), "group": group}
    pads = layer.pads(left=4, top=14, right=15, bottom=16)
    if op == "Conv" and pads[0] in _SAME:
        window["auto_pad"] = _SAME[pads[0]]
    elif min(pads) < 0:
        layer.refuse("negative padding")
    else:
        window["pads"] = pads
    if op == "ConvTranspose":
        weights = weights.swapaxes(1, 2)
        window["output_padding"] = [layer.integer(19, layer.integer(18)), layer.integer(18)]
    weights = weights.reshape(-1, *weights.shape[2:])
    return _activate(
        layer, layer.graph.add(op, x, weights, bias, shape=(None, channels, None, None), **window)
    )


def inner_product(layer: NcnnLayer, x: Symbol) -> Symbol:
    weights = layer.weights.tagged(layer.integer(2)).reshape(layer.integer(0), -1)
    bias = layer.weights.plain(len(weights)) if layer.integer(1) else None
    is_rows = x.ndim == 3 and x.shape[2] == weights.shape[1]
    return _activate(
        layer, _dense(layer, x if is_rows else reshaped(layer, x, weights.shape[1]), weights, bias)
    )


def _dense(layer: NcnnLayer, x: Symbol, weights: Any, bias: Operand | None) -> Symbol:
    x = layer.graph.add("MatMul", x, weights.T, shape=(*x.shape[:-1], len(weights)))
    return x if bias is None else layer.graph.add("Add", x, bias)


def _activate(layer: NcnnLayer, x: Symbol) -> Symbol:
    """The activation that is fused into a layer."""
    choices: dict[int, Any] = {0: None, 2: _relu, 3: NetworkBuilder.clip, 6: _hard_swish}
    function = layer.choose(9, choices | {1: "Relu", 4: "Sigmoid", 5: "Mish"})
    if isinstance(function, str):  # these take no parameters
        return layer.graph.add(function, x)
    return function(layer.graph, x, *map(float, layer.array(10))) if function else x


def _relu(graph: NetworkBuilder, x: Symbol, slope: float = 0) -> Symbol:
    return graph.add("LeakyRelu", x, alpha=slope) if slope else graph.add("Relu", x)


def _hard_swish(graph: NetworkBuilder, x: Symbol, alpha: float, beta: float) -> Symbol:
    return graph.add("Mul", x, graph.add("HardSigmoid", x, alpha=alpha, beta=beta))


def pooling(layer: NcnnLayer, x: Symbol) -> Symbol:
    op = layer.choose(0, {0: "MaxPool", 1: "AveragePool"})
    if layer.integer(4):
        return reshaped(layer, layer.graph.add(f"Global{op}", x), x.shape[1] or -1)
    if layer.integer(7):  # adaptive
        if layer.pair(8, 0) != [1, 1]:
            layer.refuse("an adaptive size other than 1")
        return layer.graph.add(f"Global{op}", x, shape=(*x.shape[:2], 1, 1))
    pads = layer.pads(left=3, top=13, right=14, bottom=15)
    same = {mode: {"auto_pad": name} for mode, name in enumerate(_SAME.values(), 2)}
    window = layer.choose(5, {0: {"pads": pads, "ceil_mode": 1}, 1: {"pads": pads}} | same)
    if op == "AveragePool":
        if "auto_pad" in window and any(pads) and not layer.integer(6):
            layer.refuse("both automatic and stated padding")  # ncnn pads by one, and averages by the other
        if layer.integer(6) and "ceil_mode" in window and layer.pair(2, 1) != [1, 1]:
            layer.refuse("full padding that counts in the average")  # ONNX never counts the overhang
        window["count_include_pad"] = int(layer.integer(6) or "auto_pad" in window)
    window |= {"kernel_shape": layer.pair(1, 0), "strides": layer.pair(2, 1)}
    return layer.graph.add(op, x, shape=(*x.shape[:2], None, None), **window)


def interp(layer: NcnnLayer, x: Symbol) -> Symbol:
    mode = layer.choose(0, {1: "nearest", 2: "linear", 3: "cubic"})
    x = reshaped(layer, x, 0, 1, 1) if x.ndim == 2 else x
    if x.ndim != 4:
        layer.refuse("an input that is not a feature map")
    places = "asymmetric" if mode == "nearest" else "align_corners" if layer.integer(6) else "half_pixel"
    attributes = {"mode": mode, "coordinate_transformation_mode": places, "nearest_mode": "floor"}
    size, scales = (
        (layer.integer(3), layer.integer(4)),
        floats([1, 1, layer.number(1, 1), layer.number(2, 1)]),
    )
    if all(size):
        return layer.graph.resize(x, ints(size), shape=x.shape[:2] + size, **attributes)
    if not 0 < scales.min() <= scales.max() < np.inf:
        raise ValueError(f"the scales {scales[2:]}")
    return layer.graph.add("Resize", x, None, scales, shape=(*x.shape[:2], None, None), **attributes)


def batch_norm(layer: NcnnLayer, x: Symbol) -> Symbol:
    gain, mean, variance, bias = (layer.weights.plain(layer.integer(0)) for _ in range(4))
    return layer.graph.add("BatchNormalization", x, gain, bias, mean, variance, epsilon=layer.number(1))


def scale(layer: NcnnLayer, x: Symbol, factors: Symbol | None = None) -> Symbol:
    if factors is not None:
        return _broadcast(layer, "Mul", x, factors)
    x = per_channel(layer, x, "Mul")
    return per_channel(layer, x, "Add") if layer.integer(1) else x


def per_channel(layer: NcnnLayer, x: Symbol, op: str) -> Symbol:
    return layer.graph.add(op, x, _per_channel(x, layer.weights.plain(layer.integer(0))))


def binary(layer: NcnnLayer, x: Symbol, other: Symbol | None = None) -> Symbol:
    op = layer.choose(
        0, dict(enumerate(("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "Sub", "Div", "Pow")))
    )
    order = -1 if layer.integer(0) > 6 else 1  # the last three swap their operands
    if other is None:
        operands: list[Operand] = [x, floats(layer.number(2))]
        return layer.graph.elementwise(op, *operands[::order])
    return _broadcast(layer, op, *(x, other)[::order])


def _broadcast(layer: NcnnLayer, op: str, *operands: Symbol) -> Symbol:
    """Unlike NumPy, ncnn lines up the outer axes, except for a vector that does not fit there."""
    widest = max(operands, key=lambda x: x.ndim)

    def widened(x: Symbol) -> Symbol:
        ones = [1] * (widest.ndim - x.ndim)
        if (
            ones
            and x.ndim == 2
            and None not in (x.shape[1], widest.shape[1])
            and x.shape[1] != widest.shape[1]
        ):
            return reshaped(layer, x, *ones, -1)
        return reshaped(layer, x, *[0] * (x.ndim - 1), *ones) if ones else x

    return layer.graph.elementwise(op, *map(widened, operands))


def eltwise(layer: NcnnLayer, *inputs: Symbol) -> Symbol:
    op = layer.choose(0, {0: "Mul", 1: "Add", 2: "Max"})
    if op == "Add" and (factors := layer.array(1)):
        inputs = tuple(layer.graph.add("Mul", x, floats(by)) for x, by in zip(inputs, factors, strict=True))
    return reduce(partial(layer.graph.elementwise, op), inputs)


def unary(layer: NcnnLayer, x: Symbol) -> Symbol:
    ops = {0: "Abs", 1: "Neg", 2: "Floor", 3: "Ceil", 4: 2, 5: "Sqrt", 6: -0.5, 7: "Exp", 8: "Log", 9: "Sin"}
    op = layer.choose(0, ops | {10: "Cos", 11: "Tan", 14: "Atan", 15: "Reciprocal", 16: "Tanh"})
    return layer.graph.add(op, x) if isinstance(op, str) else layer.graph.add("Pow", x, floats(op))


def reduction(layer: NcnnLayer, x: Symbol) -> Symbol:
    op = layer.choose(0, {0: "Sum", 1: "L1", 2: "SumSquare", 3: "Mean", 4: "Max", 5: "Min", 7: "L1", 8: "L2"})
    axes = (
        list(range(1, x.ndim)) if layer.integer(1, 1) else [batched_axis(x, axis) for axis in layer.array(3)]
    )
    if layer.array(3) and not layer.integer(5):
        layer.refuse("the axes of an old converter")
    if not axes:  # ONNX would reduce every axis, the batch too
        layer.refuse("no axes")
    keeps = layer.integer(4)
    shape = tuple(
        1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes
    )
    x = layer.graph.add(f"Reduce{op}", x, ints(axes), keepdims=keeps, shape=shape)
    return _times(layer, x if x.ndim > 1 else reshaped(layer, x, 1), layer.number(2, 1))


def _times(layer: NcnnLayer, x: Symbol, factor: float) -> Symbol:
    return x if factor == 1 else layer.graph.add("Mul", x, floats(factor))


def softmax(layer: NcnnLayer, x: Symbol) -> Symbol:
    if layer.integer(0) and not layer.integer(1):
        layer.refuse("the axis of an old converter")
    return layer.graph.add("Softmax", x, axis=batched_axis(x, layer.integer(0)))


def matmul(layer: NcnnLayer, x: Symbol, other: Symbol) -> Symbol:
    if x.ndim != other.ndim or x.ndim < 3:
        layer.refuse("vectors, or inputs of different ranks")
    other = (
        transposed(layer, other, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]) if layer.integer(0) else other
    )
    return layer.graph.add("MatMul", x, other, shape=(*x.shape[:-1], other.shape[-1]))


def gemm(layer: NcnnLayer, *inputs: Symbol) -> Symbol:
    """alpha * (A B + beta * C). Each of the three is an input, unless the file holds it."""
    given, (rows, columns, depth) = list(inputs), map(layer.integer, (7, 8, 9))

    def stored(*shape: int) -> Symbol:
        return layer.graph.add("Identity", layer.weights.tagged(prod(shape)).reshape(1, *shape))

    def matrix(stored_key: int, transposed_key: int, shape: tuple[int, int]) -> Symbol:
        is_transposed = layer.integer(transposed_key)
        x = stored(*shape[:: -1 if is_transposed else 1]) if layer.integer(stored_key) else given.pop(0)
        if x.ndim != 3:
            layer.refuse("an input that is not a matrix")
        return transposed(layer, x, [0, 2, 1]) if is_transposed else x

    left, right = matrix(4, 2, (rows, depth)), matrix(5, 3, (depth, columns))
    x = layer.graph.add("MatMul", left, right, shape=(None, left.shape[1], right.shape[2]))
    bias_shapes = {-1: None, 0: (1, 1), 1: (rows, 1), 2: (rows, 1), 3: (rows, columns), 4: (1, columns)}
    if given:
        layer.refuse("a computed bias")
    if layer.integer(6) and (shape := layer.choose(10, bias_shapes)):
        x = layer.graph.add("Add", x, _times(layer, stored(*shape), layer.number(1, 1)))
    x = _times(layer, x, layer.number(0, 1))
    return transposed(layer, x, [0, 2, 1]) if layer.integer(14) else x


def memory_data(layer: NcnnLayer) -> Symbol:
    shape = [size for key in (2, 11, 1, 0) if (size := layer.integer(key))]
    read = layer.weights.plain if layer.integer(21, 1) else layer.weights.tagged
    return layer.graph.add("Identity", read(prod(shape)).reshape(1, *shape))


def _plain(op: str, **defaults: float) -> Callable[[NcnnLayer, Symbol], Symbol]:
    """An operator whose attributes are the layer's parameters, in order."""

    def translate(layer: NcnnLayer, x: Symbol) -> Symbol:
        attributes: dict[str, Any] = {
            name: layer.number(key, defaults[name]) for key, name in enumerate(defaults)
        }
        return layer.graph.add(op, x, **attributes)

    return translate


_CONVOLUTION = {*range(8), *range(9, 17)}
_deconvolution = partial(convolution, op="ConvTranspose")
# Each kind of layer: its function, and the parameters that the function heeds.
LAYERS: dict[str, tuple[Callable[..., Symbol | list[Symbol]], Collection[int]]] = {
    "AbsVal": (_plain("Abs"), ()),
    "BatchNorm": (batch_norm, (0, 1)),
    "Bias": (partial(per_channel, op="Add"), (0,)),
    "BinaryOp": (binary, (0, 1, 2)),
    "Clip": (lambda layer, x: layer.graph.clip(x, layer.number(0, -3e38), layer.number(1, 3e38)), (0, 1)),
    "Concat": (
        lambda layer, *pieces: layer.graph.concat(pieces, batched_axis(pieces[0], layer.integer(0))),
        (0,),
    ),
    "Convolution": (convolution, _CONVOLUTION - {7}),
    "ConvolutionDepthWise": (convolution, _CONVOLUTION),
    "Crop": (crop, (9, 10, 11)),
    "Deconvolution": (_deconvolution, _CONVOLUTION - {7} | {18, 19}),
    "DeconvolutionDepthWise": (_deconvolution, _CONVOLUTION | {18, 19}),
    "Dropout": (lambda layer, x: _times(layer, x, layer.number(0, 1)), (0,)),
    "ELU": (_plain("Elu", alpha=0.1), (0,)),
    "Eltwise": (eltwise, (0, 1)),
    "ExpandDims": (expand_dims, (3,)),
    "Flatten": (lambda layer, x: reshaped(layer, x, -1), ()),
    "GELU": (
        lambda layer, x: layer.graph.add("Gelu", x, approximate=layer.choose(0, {0: "none", 1: "tanh"})),
        (0,),
    ),
    "Gemm": (gemm, {*range(11), 14, 20, 21, 22}),  # the last three only tune ncnn's tiles
    "HardSigmoid": (_plain("HardSigmoid", alpha=0.2, beta=0.5), (0, 1)),
    "HardSwish": (
        lambda layer, x: _hard_swish(layer.graph, x, layer.number(0, 0.2), layer.number(1, 0.5)),
        (0, 1),
    ),
    "InnerProduct": (inner_product, (0, 1, 2, 9, 10)),
    "Interp": (interp, (0, 1, 2, 3, 4, 6)),
    "MatMul": (matmul, (0,)),
    "MemoryData": (memory_data, (0, 1, 2, 11, 21)),
    "Mish": (_plain("Mish"), ()),
    "Noop": (lambda layer, *inputs: list(inputs), ()),
    "PReLU": (partial(per_channel, op="PRelu"), (0,)),
    "Padding": (padding, (0, 1, 2, 3, 4, 5, 7, 8)),
    "Permute": (permute, (0,)),
    "PixelShuffle": (pixel_shuffle, (0, 1)),
    "Pooling": (pooling, {*range(9), *range(11, 16), 18}),
    "ReLU": (lambda layer, x: _relu(layer.graph, x, layer.number(0)), (0,)),
    "Reduction": (reduction, range(6)),
    "Reshape": (reshape, (0, 1, 2, 11)),
    "Scale": (scale, (0, 1)),
    "ShuffleChannel": (shuffle_channel, (0, 1)),
    "Sigmoid": (_plain("Sigmoid"), ()),
    "Slice": (slices, (0, 1, 2)),
    "Softmax": (softmax, (0, 1)),
    "Split": (lambda layer, x: [x] * len(layer.line.outputs), ()),
    "Squeeze": (squeeze, (0, 1, 2, 3, 11)),
    "Swish": (lambda layer, x: layer.graph.add("Mul", x, layer.graph.add("Sigmoid", x)), ()),
    "TanH": (_plain("Tanh"), ()),
    "UnaryOp": (unary, (0,)),
}
