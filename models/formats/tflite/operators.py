"""TFLite's operators that compute, as ONNX nodes, and the table of all that we read."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tflite

from vulcam.models.formats.builder import Operand, Symbol, element_type, floats, ints
from vulcam.models.formats.tflite.moves import MOVES
from vulcam.models.formats.tflite.operation import Operation, from_stored, to_stored

_FUSED = {0: None, 1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6", 4: "TANH"}
_BOUNDS = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_UNARY = {"LOGISTIC": "Sigmoid", "HARD_SWISH": "HardSwish", "LOGICAL_NOT": "Not"} | {
    op.upper(): op
    for op in (
        "Abs",
        "Ceil",
        "Cos",
        "Elu",
        "Exp",
        "Floor",
        "Log",
        "Neg",
        "Relu",
        "Round",
        "Sign",
        "Sin",
        "Sqrt",
        "Tanh",
    )
}
_BINARY = {"MAXIMUM": "Max", "MINIMUM": "Min", "LOGICAL_AND": "And", "LOGICAL_OR": "Or"}
_BINARY |= {"GREATER_EQUAL": "GreaterOrEqual", "LESS_EQUAL": "LessOrEqual", "SELECT_V2": "Where"}
_BINARY |= {op.upper(): op for op in ("Equal", "Greater", "Less", "Pow", "PRelu")}
_REDUCTIONS = {"MEAN": "Mean", "SUM": "Sum", "REDUCE_MAX": "Max", "REDUCE_MIN": "Min", "REDUCE_PROD": "Prod"}


def _unary(op: Operation, kind: str, x: Operand) -> Symbol:
    if kind in _BOUNDS:
        return op.graph.add("Clip", x, *(np.array(end, op.output.computed_type) for end in _BOUNDS[kind]))
    return op.graph.add(_UNARY[kind], x)


def _activate(op: Operation, x: Symbol) -> Symbol:
    """The activation that is fused into an operator."""
    kind = _FUSED[op.option("FusedActivationFunction")]
    return _unary(op, kind, x) if kind else x


def _window(op: Operation) -> dict[str, Any]:
    padding = {tflite.Padding.SAME: "SAME_UPPER", tflite.Padding.VALID: "VALID"}[op.options.Padding()]
    return {"strides": [op.options.StrideH(), op.options.StrideW()], "auto_pad": padding}


def convolution(op: Operation) -> Symbol:
    x, weights = op.nchw(), op.constant(1)
    weights = weights.transpose((3, 0, 1, 2) if op.kind == "DEPTHWISE_CONV_2D" else (0, 3, 1, 2))
    group, rest = divmod(op.operand(0).shape[3] or weights.shape[1], weights.shape[1])
    if rest or len(weights) % group:
        raise ValueError("its weights do not fit its input")
    dilations = [op.options.DilationHFactor(), op.options.DilationWFactor()]
    x = op.graph.add("Conv", x, weights, op.optional(2), group=group, dilations=dilations, **_window(op))
    return _activate(op, x)


def transpose_convolution(op: Operation) -> Symbol:
    return _activate(op, _upsample(op, 2, op.optional(3), _window(op)["strides"]))


def mediapipe_transpose_convolution(op: Operation) -> Symbol:
    """Its options are a C struct: padding, then the strides along the width and the height."""
    _, across, down = struct.unpack_from("<3i", op.operator.CustomOptionsAsNumpy())
    return _upsample(op, 0, op.optional(2), [down, across])


def _upsample(op: Operation, source: int, bias: Operand | None, strides: list[int]) -> Symbol:
    """A transposed convolution, cropped about its centre or lengthened at its end to the output's size."""
    weights = op.constant(1).transpose(3, 0, 1, 2)
    before, after = op.operand(source).shape[1:3], op.output.shape[1:3]
    if None in before + after:
        op.refuse("a dynamic size")
    excess = (ints(before) - 1) * strides + weights.shape[2:] - ints(after)
    cropped, added = np.maximum(excess, 0), np.maximum(-excess, 0)
    pads = np.concatenate([cropped // 2, cropped - cropped // 2])
    window = {"strides": strides, "pads": pads.tolist(), "output_padding": added.tolist()}
    return op.graph.add("ConvTranspose", op.nchw(source), weights, bias, **window)


def pool(op: Operation, name: str) -> Symbol:
    kernel = [op.options.FilterHeight(), op.options.FilterWidth()]
    return _activate(op, op.graph.add(name, op.nchw(), kernel_shape=kernel, **_window(op)))


def fully_connected(op: Operation) -> Symbol:
    if op.option("WeightsFormat"):
        op.refuse("shuffled weights")
    x, weights, bias = op.operand(0), op.constant(1), op.optional(2)
    keeps_axes = op.option("KeepNumDims") or x.shape[1:] == weights.shape[1:]
    x = op.graph.plain(x) if keeps_axes else op.graph.reshape(x, ints([-1, weights.shape[1]]), (None, None))
    product = op.graph.add("MatMul", x, weights.T)
    return _activate(op, product if bias is None else op.graph.add("Add", product, bias))


def batch_matmul(op: Operation) -> Symbol:
    def side(position: int, option: str) -> Operand:
        *leading, rows, columns = range((x := op.plain(position)).ndim)
        return op.graph.add("Transpose", x, perm=[*leading, columns, rows]) if op.option(option) else x

    return op.graph.add("MatMul", side(0, "AdjX"), side(1, "AdjY"))


def resize(op: Operation, mode: str) -> Symbol:
    if op.option("AlignCorners") and op.option("HalfPixelCenters"):  # TensorFlow forbids it too.
        op.refuse("both aligned corners and half-pixel centres")
    places = "half_pixel" if op.option("HalfPixelCenters") else "asymmetric"
    places = "align_corners" if op.option("AlignCorners") else places
    rounding = "floor" if places == "asymmetric" else "round_prefer_ceil"
    attributes = {"mode": mode, "coordinate_transformation_mode": places, "nearest_mode": rounding}
    return op.graph.resize(op.nchw(), op.int64(1), **attributes)


def reduction(op: Operation, name: str) -> Operand:
    x, keeps = op.symbol(), op.option("KeepDims")
    if not (axes := {range(x.ndim)[axis] for axis in op.integers(1)}):
        return x
    kept = [x.axis(axis) for axis in range(x.ndim) if axis not in axes]
    if not keeps and kept != sorted(kept):  # what is left would be in the wrong order
        x = op.graph.plain(x)
    result = op.graph.add(f"Reduce{name}", x, ints(sorted(map(x.axis, axes))), keepdims=int(keeps))
    result.transposed &= bool(keeps)
    return result


def arg_extreme(op: Operation, name: str) -> Operand:
    (axis,) = op.integers(1)
    return op.graph.cast(op.graph.add(name, op.plain(), axis=axis, keepdims=0), op.output.dtype)


def softmax(op: Operation) -> Symbol:
    x, beta = op.symbol(), op.options.Beta()
    return op.graph.add("Softmax", x if beta == 1 else op.graph.add("Mul", x, floats(beta)), axis=x.axis(-1))


def l2_normalization(op: Operation) -> Symbol:
    x = op.symbol()
    length = op.graph.add("ReduceL2", x, ints([x.axis(-1)]))
    return _activate(op, op.graph.add("Div", x, op.graph.add("Max", length, floats(1e-6))))


def floor_div(op: Operation) -> Symbol:
    apply, (x, divisor) = op.graph.elementwise, op.operands()
    if op.output.computed_type.kind == "f":
        return apply("Floor", apply("Div", x, divisor))
    return apply("Div", apply("Sub", x, apply("Mod", x, divisor)), divisor)  # ONNX's Div rounds toward zero


def floor_mod(op: Operation) -> Symbol:
    apply, (x, divisor) = op.graph.elementwise, op.operands()
    if op.output.computed_type.kind == "f":  # ONNX's Mod of floats takes the sign of x
        return apply("Sub", x, apply("Mul", floor_div(op), divisor))
    return apply("Mod", x, divisor)


def top_k(op: Operation) -> list[Symbol]:
    x = op.plain()
    places = op.graph.add("TopK", x, ints(op.integers(1)), shape=op.output.shape)
    places.skipped_outputs = 1  # A symbol is one tensor, so the values are looked up again.
    values = op.graph.add("GatherElements", x, places, axis=-1, shape=op.output.shape)
    return [values, op.graph.add("Cast", places, to=element_type(op.tensors[op.outputs[1]].dtype))]


def squared_difference(op: Operation) -> Symbol:
    difference = op.graph.elementwise("Sub", *op.operands())
    return op.graph.add("Mul", difference, difference)


def cast(op: Operation) -> Operand:
    """A cast sees a quantised tensor's integers, not what they stand for."""
    x = to_stored(op.graph, op.operand(0), op.tensors[op.inputs[0]])
    return from_stored(op.graph, op.graph.cast(x, op.output.dtype), op.output)


OPERATORS: dict[str, Callable[[Operation], Operand | list[Symbol]]] = {
    "ARG_MAX": partial(arg_extreme, name="ArgMax"),
    "ARG_MIN": partial(arg_extreme, name="ArgMin"),
    "AVERAGE_POOL_2D": partial(pool, name="AveragePool"),
    "BATCH_MATMUL": batch_matmul,
    "CAST": cast,
    "CONCATENATION": lambda op: _activate(op, op.graph.concat(op.operands(), op.option("Axis"))),
    "CONV_2D": convolution,
    "Convolution2DTransposeBias": mediapipe_transpose_convolution,
    "DEPTHWISE_CONV_2D": convolution,
    "FLOOR_DIV": floor_div,
    "FLOOR_MOD": floor_mod,
    "FULLY_CONNECTED": fully_connected,
    "GELU": lambda op: op.graph.add(
        "Gelu", op.operand(0), approximate="tanh" if op.option("Approximate") else "none"
    ),
    "L2_NORMALIZATION": l2_normalization,
    "LEAKY_RELU": lambda op: op.graph.add("LeakyRelu", op.operand(0), alpha=float(op.option("Alpha"))),
    "MAX_POOL_2D": partial(pool, name="MaxPool"),
    "NOT_EQUAL": lambda op: op.graph.add("Not", op.graph.elementwise("Equal", *op.operands())),
    "QUANTIZE": lambda op: op.operand(0),  # all that is left of it is the clip that follows
    "RESIZE_BILINEAR": partial(resize, mode="linear"),
    "RESIZE_NEAREST_NEIGHBOR": partial(resize, mode="nearest"),
    "RSQRT": lambda op: op.graph.add("Reciprocal", op.graph.add("Sqrt", op.operand(0))),
    "SOFTMAX": softmax,
    "SQUARE": lambda op: op.graph.add("Mul", op.operand(0), op.operand(0)),
    "SQUARED_DIFFERENCE": squared_difference,
    "TOPK_V2": top_k,
    "TRANSPOSE_CONV": transpose_convolution,
    **dict.fromkeys(
        ("ADD", "DIV", "MUL", "SUB"),
        lambda op: _activate(op, op.graph.elementwise(op.kind.title(), *op.operands())),
    ),
    **dict.fromkeys(_BINARY, lambda op: op.graph.elementwise(_BINARY[op.kind], *op.operands())),
    **dict.fromkeys((*_UNARY, *_BOUNDS), lambda op: _unary(op, op.kind, op.operand(0))),
    **{kind: partial(reduction, name=name) for kind, name in _REDUCTIONS.items()},
    **MOVES,
}
