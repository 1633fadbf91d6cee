"""Coordinates, as WGSL expressions of type i32."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Point:
    """Four elements of a tensor.

    They are neighbours along the axis `lanes`, starting from an index that is a multiple of four.
    Without `lanes`, all four are the one element at `indices`. Lanes past the end of the axis, and
    points outside the tensor, may be read and hold anything.
    """

    indices: tuple[str, ...]
    lanes: int | None = None

    def moved(self, axis: int, index: str) -> "Point":
        return Point((*self.indices[:axis], index, *self.indices[axis + 1 :]), self.lanes)


def linear(index: str, scale: int, offset: int = 0) -> str:
    """`index * scale + offset`."""
    if index == "0" or scale == 0:
        return str(offset) if offset >= 0 else f"i32({offset})"  # a bare -1 cannot be cast to u32
    term = index if scale == 1 else f"{index} * {scale}"
    return f"({term} + {offset})" if offset else term if scale == 1 else f"({term})"


def ravel(indices: Sequence[str], sizes: Sequence[int]) -> str:
    """The position in row order of an element."""
    terms = [
        linear(index, math.prod(sizes[axis + 1 :]))
        for axis, index in enumerate(indices)
        if sizes[axis] > 1 and index != "0"
    ]
    return f"({' + '.join(terms)})" if len(terms) > 1 else terms[0] if terms else "0"


def unravel(position: str, sizes: Sequence[int]) -> tuple[str, ...]:
    """The indices of the element at a position in row order. Unsigned division is the cheaper kind."""
    indices = []
    for axis, size in enumerate(sizes):
        inner, outer = math.prod(sizes[axis + 1 :]), math.prod(sizes[:axis])
        steps = (f" / {inner}u" if inner > 1 else "") + (f" % {size}u" if outer > 1 else "")
        indices.append("0" if size == 1 else f"i32(u32({position}){steps})" if steps else position)
    return tuple(indices)
