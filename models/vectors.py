"""Rows of vectors in 3D. On a few rows these take a fraction of the time of NumPy's own functions."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Flags = NDArray[np.bool_]

_EYE = np.eye(3)
_NEXT, _LAST = np.roll(_EYE, 1, axis=0), np.roll(_EYE, 2, axis=0)
_FIRSTS, _SECONDS, _DIFFERENCES = (
    np.hstack([_NEXT, _LAST]),
    np.hstack([_LAST, _NEXT]),
    np.vstack([_EYE, -_EYE]),
)


def unit(vectors: Array) -> Array:
    """Scaled to a length of 1. A vector of no length stays so."""
    return np.asarray(vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-30)[..., None])


def cross(first: Array, second: Array) -> Array:
    return np.asarray((first.dot(_FIRSTS) * second.dot(_SECONDS)).dot(_DIFFERENCES))
