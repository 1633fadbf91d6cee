"""`Vector`: one vector in 3D, in plain floats.

An operation on one takes a tenth of the time of a call of NumPy. So the rig uses arrays for what it does to
all segments or bones alike, and these for what differs from one to the next.
"""

import math
from collections.abc import Iterable
from itertools import starmap

import numpy as np

from vulcam.models.vectors import Array


class Vector:
    """It is never changed. `a @ b` is the dot product."""

    __slots__ = ("x", "y", "z")

    def __init__(self, x: float, y: float, z: float) -> None:
        self.x, self.y, self.z = x, y, z

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: float) -> "Vector":
        return Vector(self.x * factor, self.y * factor, self.z * factor)

    def __matmul__(self, other: "Vector") -> float:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def __abs__(self) -> float:
        return math.hypot(self.x, self.y, self.z)

    def plus(self, factor: float, other: "Vector") -> "Vector":
        """`self + other * factor`, in one step."""
        return Vector(self.x + factor * other.x, self.y + factor * other.y, self.z + factor * other.z)

    def cross(self, other: "Vector") -> "Vector":
        x, y, z = self.x, self.y, self.z
        return Vector(y * other.z - z * other.y, z * other.x - x * other.z, x * other.y - y * other.x)

    def unit(self) -> "Vector":
        """Scaled to a length of 1. A vector of no length stays so."""
        size = math.hypot(self.x, self.y, self.z) or 1.0
        return Vector(self.x / size, self.y / size, self.z / size)

    def across(self, axis: "Vector") -> "Vector":
        """A unit vector at right angles to the unit vector `axis`, as near to this one as can be."""
        rest = self.plus(-(self @ axis), axis)
        return (rest if abs(rest) > 1e-9 else axis.cross(LEFT if abs(axis.x) < 0.5 else UP)).unit()


ZERO, LEFT, UP, FORWARDS = Vector(0, 0, 0), Vector(1, 0, 0), Vector(0, 1, 0), Vector(0, 0, 1)


def vectors_of(rows: Array) -> list[Vector]:
    return list(starmap(Vector, rows.tolist()))


def rows_of(vectors: Iterable[Vector]) -> Array:
    numbers: list[float] = []
    for each in vectors:
        numbers += each.x, each.y, each.z
    return np.array(numbers, np.float64).reshape(-1, 3)
