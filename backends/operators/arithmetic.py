"""Operators that work element by element: activations, arithmetic, comparisons and casts."""

from functools import reduce
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from vulcam.backends.operators.registry import operator
from vulcam.backends.values.elementwise import Elementwise, precise
from vulcam.backends.values.value import Constant, Value
from vulcam.backends.values.views import reshape
from vulcam.models.graph import Array, StaticSpec

# WGSL over the vec4s `a` and `b`. With more than two inputs, it is applied from left to right.
_EXPRESSIONS = {
    **{name: f"{name.lower()}(a)" for name in ("Abs", "Ceil", "Floor", "Round", "Sign", "Sqrt")},
    **{name: f"{name.lower()}(a)" for name in ("Exp", "Log", "Erf", "Sigmoid", "Softplus")},
    **{name: f"{name.lower()}(a)" for name in ("Sin", "Cos", "Tan", "Atan")},
    # Drivers' own acos and asin are coarse, and their atan2 makes an angle out of NaN.
    "Acos": "nan_unless(vec4(1.0) >= abs(a), atan2(sqrt((1 - a) * (1 + a)), a))",
    "Add": "a + b",
    "And": "a & b",
    "Asin": "nan_unless(vec4(1.0) >= abs(a), atan2(a, sqrt((1 - a) * (1 + a))))",
    "Div": "a / b",
    "Equal": "a == b",
    "Greater": "a > b",
    "GreaterOrEqual": "a >= b",
    "HardSwish": "a * saturate(a * (1.0 / 6.0) + 0.5)",
    "IsNaN": "(bitcast<vec4i>(a) & vec4(0x7fffffff)) > vec4(0x7f800000)",
    "Less": "b > a",
    "LessOrEqual": "b >= a",
    "Max": "max(a, b)",
    "Min": "min(a, b)",
    "Mish": "a * bounded_tanh(softplus(a))",
    "Mul": "a * b",
    "Neg": "-a",
    "Not": "1 - a",
    "Or": "a | b",
    "Reciprocal": "1 / a",
    "Relu": "max(a, vec4(0))",
    "Softsign": "a / (1 + abs(a))",
    "Sub": "a - b",
    "Sum": "a + b",
    "Tanh": "bounded_tanh(a)",
    "Xor": "a ^ b",
}


def _register(name: str, expression: str) -> None:
    @operator(name)
    def apply(*inputs: Value, output: StaticSpec) -> Value:
        if len(inputs) == 1 and name not in ("Max", "Min", "Sum"):
            return Elementwise(expression, *inputs, dtype=output.dtype)
        return reduce(lambda a, b: Elementwise(expression, a, b, dtype=output.dtype), inputs)


for _name, _expression in _EXPRESSIONS.items():
    _register(_name, _expression)


def converted(x: Value, dtype: DTypeLike) -> Value:
    if x.dtype == dtype:
        return x
    # NaN counts as true, and `!=` may be false for it.
    return Elementwise("!(a == vec4(0))" if np.dtype(dtype).kind == "b" else "a", x, dtype=dtype)


def wrapped(x: Value) -> Value:
    """Shaders compute integers in 32 bits, so narrower ones have to overflow by hand."""
    bits = 8 * x.dtype.itemsize
    if x.dtype.kind not in "iu" or bits >= 32 or not isinstance(x, Elementwise):
        return x
    half = 2 ** (bits - 1) if x.dtype.kind == "i" else 0
    return Elementwise("((a + b) & c) - b", x, half, 2**bits - 1)


def along(vector: Value, axis: int, rank: int) -> Value:
    """A vector, shaped to broadcast along one axis of a tensor."""
    return reshape(vector, (vector.size, *(1,) * (rank - 1 - axis % rank))) if rank else reshape(vector, ())


@operator("Cast", "CastLike", limits="A cast to f16 rounds only where the tensor is stored in f16.")
def cast(
    x: Value,
    like: Value | None = None,
    *,
    output: StaticSpec,
    to: int = 0,
    saturate: int = 1,
    round_mode: str = "up",
) -> Value:
    """`saturate` and `round_mode` apply to 8-bit floats, which are refused."""
    return converted(x, output.dtype)


@operator("Clip")
def clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if low and high:
        return Elementwise("min(max(a, b), c)", x, reshape(low, ()), reshape(high, ()))
    bound = low or high
    return Elementwise("max(a, b)" if low else "min(a, b)", x, reshape(bound, ())) if bound else x


@operator("Celu")
def celu(x: Value, *, alpha: float = 1.0) -> Value:
    return Elementwise("select(b * (exp(a / b) - 1), a, a > vec4(0))", x, alpha)


@operator("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return selu(x, alpha=alpha, gamma=1)


@operator("Selu")
def selu(x: Value, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Value:
    return Elementwise("c * select(b * (exp(a) - 1), a, a > vec4(0))", x, alpha, gamma)


@operator("Gelu")
def gelu(x: Value, *, approximate: Literal["none", "tanh"] = "none") -> Value:
    curve = (
        "erf(a * 0.70710678)"
        if approximate == "none"
        else "bounded_tanh(0.79788456 * (a + 0.044715 * a * a * a))"
    )
    return Elementwise(f"0.5 * a * (1 + {curve})", x)


@operator("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return Elementwise("saturate(a * b + c)", x, alpha, beta)


@operator("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return p_relu(x, Constant(np.array(alpha, np.float32)))


@operator("PRelu")
def p_relu(x: Value, slope: Value) -> Value:
    if isinstance(slope, Constant):  # some exporters expand it to the size of the feature map
        array = slope.array
        for axis in range(slope.rank):
            first = array.take([0], axis)
            array = first if (array == first).all() else array
        slope = Constant(array)
    return Elementwise("select(a * b, a, a > vec4(0))", x, slope)


@operator("Shrink")
def shrink(x: Value, *, bias: float = 0.0, lambd: float = 0.5) -> Value:
    shrunk = Elementwise("select(vec4(0.0), a - sign(a) * b, abs(a) > c)", converted(x, "f4"), bias, lambd)
    return converted(shrunk, x.dtype)


@operator("Swish")
def swish(x: Value, *, alpha: float = 1.0) -> Value:
    return Elementwise("a * sigmoid(a * b)", x, alpha)


@operator("ThresholdedRelu")
def thresholded_relu(x: Value, *, alpha: float = 1.0) -> Value:
    return Elementwise("select(vec4(0.0), a, a > b)", x, alpha)


@operator("IsInf")
def is_inf(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    infinities = {"0x7f800000u": detect_positive, "0xff800000u": detect_negative}
    tests = [f"(bitcast<vec4u>(a) == vec4({bits}))" for bits, is_wanted in infinities.items() if is_wanted]
    return Elementwise(" | ".join(tests) or "vec4(false)", x, dtype=bool)


@operator("Mean")
def mean(*inputs: Value) -> Value:
    return Elementwise("a / b", reduce(lambda a, b: precise(Elementwise("a + b", a, b)), inputs), len(inputs))


@operator("Mod")
def mod(x: Value, divisor: Value, *, fmod: Literal[0, 1] = 0) -> Value:
    # Vulkan leaves `%` of negative integers undefined.
    remainder = Elementwise("exact_remainder(a, b)" if x.scalar == "f32" else "a - a / b * b", x, divisor)
    if fmod:
        return remainder
    return Elementwise("select(a, a + b, vec4(0) > sign(a) * sign(b))", remainder, divisor)


@operator("Pow")
def power(x: Value, exponent: Value) -> Value:
    expression = "signed_pow(a, vec4f(b))" if x.scalar == "f32" else "integer_pow(a, vec4f(b))"
    if isinstance(exponent, Constant) and exponent.is_uniform and exponent.array.flat[0] in (1, 2, 3, 4):
        expression = " * ".join("a" * int(exponent.array.flat[0]))
    return precise(Elementwise(expression, x, exponent))


@operator("Where")
def where(condition: Value, x: Value, y: Value) -> Value:
    return Elementwise("select(b, a, c != vec4(0))", x, y, condition)


@operator("QuantizeLinear")
def quantize_linear(
    x: Value,
    scale: Array,
    zero: Value | None = None,
    *,
    output: StaticSpec,
    axis: int = 1,
    block_size: Literal[0] = 0,
    output_dtype: int = 0,
    precision: Literal[0, 1] = 0,
    saturate: int = 1,
) -> Value:
    steps, span = along(Constant(scale), axis, x.rank), np.iinfo(output.dtype)
    shift = along(zero, axis, x.rank) if zero else 0
    levels = "clamp(round(vec4f(a) / b) + vec4f(c), vec4f(d), vec4f(e))"
    return Elementwise(levels, x, steps, shift, span.min, span.max, dtype=output.dtype)


@operator("DequantizeLinear", limits="Quantised networks are computed in floats.")
def dequantize_linear(
    x: Value,
    scale: Array,
    zero: Value | None = None,
    *,
    output: StaticSpec,
    axis: int = 1,
    block_size: Literal[0] = 0,
    output_dtype: int = 0,
) -> Value:
    steps, shift = along(Constant(scale), axis, x.rank), along(zero, axis, x.rank) if zero else 0
    return Elementwise("vec4f(a - c) * b", x, steps, shift, dtype=output.dtype)
