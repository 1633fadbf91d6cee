"""Points in 3D from several views of them, on whole arrays. The first axis of each array is the view."""

import numpy as np
from numpy.typing import ArrayLike

from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel

_RIDGE = 1e-12 * np.eye(3)  # keeps the equations of a point that no two views fix solvable
_LEAST_ANGLE = 35  # degrees. Lines of sight that cross at less leave depth twice as uncertain.


def triangulate(extrinsics: Array, points: Array, weights: ArrayLike) -> Array:
    """The weighted direct linear transform: ... x 3, with NaN where fewer than two views have a weight.

    `extrinsics` is V x 3 x 4, `points` V x ... x 2 in normalised coordinates, and `weights` V x ..., which
    multiply the squared errors. An error counts in the room's units, at the point's depth, so weights of
    (focal / depth) squared make it pixels. A point that is NaN has no weight.
    """
    views, shape = len(extrinsics), points.shape[1:-1]
    x, y = points.reshape(views, -1, 2).transpose(2, 0, 1)
    weight = np.reshape(weights, (views, -1))
    is_seen = (weight > 0) & np.isfinite(x + y)
    # With r1, r2 and r3 as its rows, a view says (x r3 - r1) . X = 0 and (y r3 - r2) . X = 0. The normal
    # equations are then four fixed matrices of each view, times 1, x, y and x^2 + y^2: one product in all.
    outer = extrinsics[:, :, None, :3, None] * extrinsics[:, None, :, None, :]
    pairs = -outer[:, :2, 2] - outer[:, 2, :2]
    fixed = np.concatenate([outer[:, 0, 0] + outer[:, 1, 1], pairs[:, 0], pairs[:, 1], outer[:, 2, 2]])
    factors = np.where(is_seen, [weight, weight * x, weight * y, weight * (x * x + y * y)], 0.0)
    normal = (factors.reshape(4 * views, -1).T @ fixed.reshape(-1, 12)).reshape(-1, 3, 4)
    scale = normal[:, 0, 0] + normal[:, 1, 1] + normal[:, 2, 2] + 1e-30
    found = np.linalg.solve(normal[:, :, :3] + scale[:, None, None] * _RIDGE, -normal[:, :, 3:])[..., 0]
    found[is_seen.sum(axis=0) < 2] = np.nan
    return np.asarray(found.reshape(*shape, 3), np.float64)


def reproject(extrinsics: Array, points: Array) -> tuple[Array, Array]:
    """Where each view has points (... x 3): normalised coordinates (V x ... x 2), and depths (V x ...).

    What is not in front of a view has NaN as its coordinates.
    """
    local = points.reshape(-1, 3) @ extrinsics[:, :, :3].transpose(0, 2, 1) + extrinsics[:, None, :, 3]
    local = local.reshape(len(extrinsics), *points.shape)
    depths = local[..., 2]
    return local[..., :2] / np.where(depths > 0, depths, np.nan)[..., None], depths


def poor_pair(first: CameraModel, second: CameraModel, point: Array) -> str | None:
    """A warning, if two cameras see this point of a person along nearly one line."""
    a, b = first.centre - point, second.centre - point
    angle = np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b))
    # Between cameras whose axes oppose, people cross that line, even if this point is off it.
    is_opposite = angle > 120 and first.orientation[2] @ second.orientation[2] < -0.7
    if not (is_opposite or min(angle, 180 - angle) < _LEAST_ANGLE):
        return None
    fault = "face each other" if angle > 90 else "look from nearly the same side"
    return (
        f"{first.name} and {second.name} are a poor pair: they {fault}, so they measure depth badly. "
        "Place them 60 to 120 degrees apart, as seen from the person."
    )
