"""Arithmetic on matching elements, with NumPy's broadcasting."""

import numpy as np
from numpy.typing import DTypeLike

from vulcam.backends.values.code import Code
from vulcam.backends.values.point import Point
from vulcam.backends.values.value import Constant, Shape, Value


class Elementwise(Value):
    """`expression` is WGSL over the vec4s `a`, `b`, `c` and so on, one for each input.

    It may call engine/functions.wgsl. Numbers from a model go in as inputs, never as text.
    """

    def __init__(self, expression: str, *inputs: Value | float, dtype: DTypeLike | None = None) -> None:
        first = next(each for each in inputs if isinstance(each, Value))
        values = [each if isinstance(each, Value) else _number(each, first) for each in inputs]
        shape = np.broadcast_shapes(*(value.shape for value in values))
        super().__init__(shape, first.dtype if dtype is None else dtype, values, _order(values, len(shape)))
        self.expression = expression
        self.cost = 1

    def body(self, code: Code, at: Point) -> str:
        reads = [
            f"let {name} = {code.read(source, self._broadcast(source, at))};"
            for name, source in zip("abcdefgh"[: len(self.inputs)], self.inputs, strict=True)
        ]
        return "\n".join([*reads, f"return vec4<{self.scalar}>({self.expression});"])

    def _broadcast(self, source: Value, at: Point) -> Point:
        skipped = self.rank - source.rank
        indices = (
            "0" if size == 1 else i for size, i in zip(source.shape, at.indices[skipped:], strict=True)
        )
        return Point(tuple(indices), None if at.lanes is None or at.lanes < skipped else at.lanes - skipped)


def _number(number: float, like: Value) -> Constant:
    return Constant(np.array(number, np.float32 if like.scalar == "f32" else np.int64))


def _order(inputs: list[Value], rank: int) -> Shape | None:
    """Follow the largest input that has an order of its own. Constants are packed to suit."""
    leaders = [each for each in inputs if each.rank == rank and not isinstance(each, Constant)]
    return max(leaders, key=lambda each: each.size).order if leaders else None


def precise(value: Value) -> Value:
    """Mark a new intermediate value, such as a square, as one that f16 could not hold."""
    value.precise = True
    return value
