"""Rotations as matrices and as quaternions (x, y, z, w)."""

import math

import numpy as np

from vulcam.models.vectors import Array, cross, unit
from vulcam.pipeline.rig.vector import Vector


def _products_to_matrix() -> Array:
    """16 x 9. A rotation matrix is linear in the products of its quaternion's components."""
    table, eye = np.zeros((4, 4, 3, 3)), np.eye(3)
    table[3, 3] = eye
    for i in range(3):
        table[i, 3] = table[3, i] = np.cross(eye, eye[i])
        for j in range(3):
            table[i, j] = np.outer(eye[i], eye[j]) + np.outer(eye[j], eye[i]) - eye[i, j] * eye
    return table.reshape(16, 9)


_TO_MATRIX = _products_to_matrix()
_ASKEW = np.array([2e-9, 3e-9, 5e-9])


def matrices_of(quaternions: Array) -> Array:
    """... x 3 x 3, from unit quaternions."""
    products = quaternions[..., :, None] * quaternions[..., None, :]
    return np.asarray(products.reshape(-1, 16) @ _TO_MATRIX).reshape(*quaternions.shape[:-1], 3, 3)


def quaternion_of(x: Vector, y: Vector) -> Array:
    """Of the rotation that takes the X and Y axes to these."""
    z = x.cross(y)
    # Each row is a multiple of the quaternion. The one with the largest diagonal is the most exact.
    rows = (
        (1 + x.x - y.y - z.z, x.y + y.x, x.z + z.x, y.z - z.y),
        (x.y + y.x, 1 - x.x + y.y - z.z, y.z + z.y, z.x - x.z),
        (x.z + z.x, y.z + z.y, 1 - x.x - y.y + z.z, x.y - y.x),
        (y.z - z.y, z.x - x.z, x.y - y.x, 1 + x.x + y.y + z.z),
    )
    _, row = max((row[index], row) for index, row in enumerate(rows))
    return np.asarray(np.divide(row, math.hypot(*row)))


def frames_of(first: Array, second: Array) -> Array:
    """N x 3 x 3 rotations. The first column lies along `first`, and the next is nearest to `second`."""
    # The small part keeps the result a rotation even if the two are parallel.
    third = cross(first, second + _ASKEW)
    return unit(np.concatenate((first, cross(third, first), third), axis=1).reshape(-1, 3, 3)).mT
