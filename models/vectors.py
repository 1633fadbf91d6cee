"""Vectors in 3D, along the last axis. On a few vectors these take a fraction of the time of NumPy's own."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Flags = NDArray[np.bool_]

#: Row i and column j hold the cross product of axes i and j.
CROSS: Array = np.cross(np.eye(3)[:, None], np.eye(3)).astype(np.float64)
_FLAT_CROSS = CROSS.reshape(9, 3)


def unit(vectors: Array) -> Array:
    """Scaled to a length of 1. A vector of no length stays so."""
    return np.asarray(vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-30)[..., None])


def cross(first: Array, second: Array) -> Array:
    products = first[..., :, None] * second[..., None, :]
    return products.reshape(*products.shape[:-2], 9) @ _FLAT_CROSS
