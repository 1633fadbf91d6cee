"""Rotations as matrices and as quaternions (x, y, z, w). Every function takes any number of them at once."""

import numpy as np

from vulcam.models.vectors import CROSS, Array, cross, unit


def _products_to_matrix() -> Array:
    """16 x 9. A rotation matrix is linear in the products of its quaternion's components."""
    table, eye = np.zeros((4, 4, 3, 3)), np.eye(3)
    table[3, 3] = eye
    for i in range(3):
        table[i, 3] = table[3, i] = CROSS[i].T
        for j in range(3):
            table[i, j] = np.outer(eye[i], eye[j]) + np.outer(eye[j], eye[i]) - eye[i, j] * eye
    return table.reshape(16, 9)


_TO_MATRIX = _products_to_matrix()
_QUARTER = np.eye(4).ravel() / 4
_ASKEW = np.array([2e-9, 3e-9, 5e-9])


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


def frames_of(first: Array, second: Array) -> Array:
    """... x 3 x 3 rotations. The first column lies along `first`, and the next is nearest to `second`."""
    frames = np.empty((*first.shape, 3))
    frames[..., 0] = first = unit(first)
    # The small part keeps the result a rotation even if the two are parallel.
    frames[..., 2] = third = unit(cross(first, second + _ASKEW))
    frames[..., 1] = cross(third, first)
    return frames
