"""A first guess at where the cameras stand, from OpenCV's solvers, for bundle adjustment to improve."""

from collections.abc import Iterator
from itertools import combinations, cycle

import cv2
import numpy as np

from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.triangulation import triangulate

_LEAST_POINTS = 30
_INLIERS = (0.05, 0.025, 0.1)  # of a person's size: how far RANSAC lets a point stray, in each attempt
_PLACED_INLIER = 0.3  # likewise, for a further camera. It is generous, since the lenses are only guessed.


def first_guesses(seen: Array, sizes: Array) -> Iterator[Array]:
    """Extrinsics (views x 3 x 4) from a few attempts, which start from the most promising pairs of views.

    `seen` is views x ... x 2, normalised, and `sizes` the person's in each view.
    """
    seen = seen.reshape(len(seen), -1, 2)
    is_seen = np.isfinite(seen[..., 0])

    def promise(pair: tuple[int, ...]) -> float:
        points = seen[list(pair)][:, is_seen[list(pair)].all(axis=0)]
        return len(points[0]) * _parallax(*points)

    pairs = sorted(combinations(range(len(seen)), 2), key=promise, reverse=True)
    for (first, second), inlier in zip(cycle(pairs), _INLIERS):
        a, b = seen[[first, second]][:, is_seen[first] & is_seen[second]]
        if len(a) < _LEAST_POINTS:
            continue
        reach = inlier * float(sizes[first] + sizes[second]) / 2
        essential, inliers = cv2.findEssentialMat(a, b, np.eye(3), cv2.USAC_ACCURATE, 0.999, reach)
        if essential is not None:
            _, rotation, translation, _ = cv2.recoverPose(essential[:3], a, b, np.eye(3), mask=inliers)
            placed: dict[int, Array] = {first: np.eye(3, 4), second: np.hstack([rotation, translation])}
            if (extrinsics := _with_the_rest(placed, seen, sizes)) is not None:
                yield extrinsics


def _parallax(first: Array, second: Array) -> float:
    """The share of the second view's points (N x 2) that no shift, turn or zoom of the first explains.

    It is about 0 for cameras that stand together, and small for two that face each other.
    """
    if len(first) < _LEAST_POINTS:
        return 0.0
    a, b = first - first.mean(axis=0), second - second.mean(axis=0)
    return float(np.linalg.norm(a @ np.linalg.lstsq(a, b)[0] - b) / (np.linalg.norm(b) + 1e-12))


def _with_the_rest(placed: dict[int, Array], seen: Array, sizes: Array) -> Array | None:
    """Place each other view by the joints of those before it. None if one shares too few with them."""
    while waiting := [view for view in range(len(seen)) if view not in placed]:
        points = seen[list(placed)]
        joints = triangulate(np.array([*placed.values()]), points, np.ones(points.shape[:2]))
        is_shared = np.isfinite(seen[..., 0] + joints[:, 0])
        view = max(waiting, key=lambda each: is_shared[each].sum())
        if is_shared[view].sum() < _LEAST_POINTS:
            return None
        is_found, rotation, translation, _ = cv2.solvePnPRansac(
            joints[is_shared[view]],
            seen[view, is_shared[view]],
            np.eye(3),
            np.zeros(4),
            reprojectionError=_PLACED_INLIER * sizes[view],
            flags=cv2.SOLVEPNP_SQPNP,
        )
        if not is_found:
            return None
        placed[view] = np.hstack([cv2.Rodrigues(rotation)[0], translation])
    return np.array([placed[view] for view in range(len(seen))])
