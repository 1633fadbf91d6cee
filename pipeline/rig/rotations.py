"""Rotations as matrices and as quaternions (x, y, z, w). Every function takes any number of them at once."""

import numpy as np

from vulcam.pipeline.rig.humanoid import Array

#: The cross product of a and b is `CROSS @ b @ a`.
CROSS: Array = np.moveaxis(np.cross(np.eye(3)[:, None], np.eye(3)), 2, 0).astype(np.float64)


def _products_to_matrix() -> Array:
    """16 x 9. A rotation matrix is linear in the products of its quaternion's components."""
    table, eye = np.zeros((4, 4, 3, 3)), np.eye(3)
    table[3, 3] = eye
    for i in range(3):
        table[i, 3] = table[3, i] = CROSS[:, i]
        for j in range(3):
            table[i, j] = np.outer(eye[i], eye[j]) + np.outer(eye[j], eye[i]) - eye[i, j] * eye
    return table.reshape(16, 9)


_TO_MATRIX = _products_to_matrix()
_QUARTER = np.eye(4).ravel() / 4


def matrices_of(quaternions: Array) -> Array:
    """... x 3 x 3, from unit quaternions."""
    products = quaternions[..., :, None] * quaternions[..., None, :]
    return (products.reshape(-1, 16) @ _TO_MATRIX).reshape(*quaternions.shape[:-1], 3, 3)


def quaternions_of(matrices: Array) -> Array:
    """... x 4, each with its largest component positive."""
    products = matrices.reshape(-1, 9) @ (_TO_MATRIX.T / 4) + _QUARTER
    # Each row of the products is a multiple of the quaternion. The largest is the most exact.
    rows = products.reshape(-1, 4, 4)[np.arange(len(products)), products[:, ::5].argmax(axis=1)]
    return unit(rows).reshape(*matrices.shape[:-2], 4)


def unit(vectors: Array) -> Array:
    """Scaled to a length of 1. A vector of no length stays so."""
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True) + 1e-30))
