"""The base of all values, and the two that have no inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

if TYPE_CHECKING:
    from vulcam.backends.values.code import Code
    from vulcam.backends.values.point import Point

Shape = tuple[int, ...]


class Value:
    """A tensor. Shaders compute floats in f32, and integers and booleans (0 or 1) in i32."""

    #: Rough arithmetic for one element. A value that costs nothing is never stored.
    cost: float = 0
    #: How many reads of its first input make one element, where that input may be inlined.
    taps = 1
    #: Whether it deserves a kernel of its own, which then absorbs the elementwise work after it.
    heavy = False
    #: Whether it is stored in f32 even where the rest is f16.
    precise = False
    #: Whether a layer that it anchors multiplies in f16 where that is allowed, and not just stores in it.
    gains_from_half = False
    #: Whether its WGSL returns the working type (`real`), as the operands of products do.
    in_working_type = False

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike, inputs: Sequence[Value] = (), order: Shape | None = None
    ) -> None:
        self.shape: Shape = tuple(map(int, shape))
        self.dtype = np.dtype(dtype)
        self.inputs = tuple(inputs)
        #: Its axes in memory, outermost first. The last one is packed four to a vector.
        self.order = tuple(range(len(self.shape))) if order is None else order
        #: The type and name of the operator that it came from. They never become shader text.
        self.source_node: tuple[str, str] | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def scalar(self) -> str:
        """The WGSL type of an element."""
        return "f32" if self.dtype.kind == "f" else "i32"

    @property
    def flops(self) -> int:
        """Multiplications and additions, for the values that do most of a network's."""
        return 0

    def body(self, code: Code, at: Point) -> str:
        """WGSL statements that return the four elements at `at`."""
        raise NotImplementedError

    def vectorises(self, axis: int) -> bool:
        """Whether `body` takes lanes along `axis`. If not, it is called for one element at a time."""
        return True

    def reuse(self, source: Value) -> float:
        """How many times each element of an input is read to compute all of this value."""
        return max(1, self.size / source.size)


class Constant(Value):
    """An array known at compile time. `weights` are stored in the working type, and the rest in full."""

    def __init__(self, array: NDArray[Any], *, weights: bool = False) -> None:
        super().__init__(array.shape, array.dtype)
        self.array = array
        self.precise = not weights
        #: One number, perhaps broadcast. It goes into the shader, and needs no memory.
        self.is_uniform = array.size == 1 or not any(array.strides)


class Input(Value):
    """The elements of a model's input, in row order."""

    precise = True

    def __init__(self, size: int, dtype: DTypeLike) -> None:
        super().__init__((size,), dtype)
