"""From candidate poses to people: suppression and scoring.

On a fast GPU this is much of a frame's time, and each NumPy call costs as much as fifty Python
operations. So NumPy compares all pairs, and plain Python does whatever is per pose.
"""

from functools import lru_cache
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import COCO
from vulcam.models.detections import NOTHING, Detections, Floats, Points, points_of
from vulcam.models.families.posenet.candidates import Candidates
from vulcam.models.families.posenet.tree import KEYPOINT_COUNT
from vulcam.models.family import Decoding

SUPPRESSION_RADIUS = 20  # network pixels
_TELLING = 5  # a head-and-shoulders view has at least this many keypoints


def select(candidates: Candidates, decoding: Decoding) -> Detections:
    """The people among the candidates: best first, or for `plain` in the published order."""
    keypoints, roots = candidates
    if not isfinite(np.vdot(keypoints, keypoints)):
        finite = np.isfinite(keypoints).all(axis=(1, 2))
        keypoints, roots = keypoints[finite], roots[finite]
    if not len(roots):
        return NOTHING
    points, scores = points_of(keypoints).copy(), keypoints[..., 2]
    at_roots = np.arange(0, points.size, KEYPOINT_COUNT) + roots
    kept = _distinct(points, roots, points.take(at_roots), scores.take(at_roots))
    points, keypoints = points.take(kept, axis=0), keypoints.take(kept, axis=0)
    # A keypoint is a pose's own if it is clear of the same keypoint of every earlier pose.
    scores, plain = keypoints[..., 2], decoding.quality == "plain"
    clear = np.logical_and.reduce(np.abs(points[:, None] - points) > _radii(len(kept)))
    totals = zip(np.vecdot(scores, clear).tolist(), scores.tolist(), strict=True)
    pose_scores = [own / KEYPOINT_COUNT if plain else _presence(own, each) for own, each in totals]
    order = [pose for pose, score in enumerate(pose_scores) if score >= decoding.min_score]
    if not plain:
        order.sort(key=pose_scores.__getitem__, reverse=True)
    return Detections(
        scores=np.array([pose_scores[pose] for pose in order], np.float32),
        keypoints=keypoints.take(order, axis=0),
        skeleton=COCO,
    )


def _distinct(points: Points, roots: NDArray[np.intp], starts: Points, scores: Floats) -> list[int]:
    """Best root first, drop each candidate whose root lies on a pose that was kept."""
    covers = np.abs(points.take(roots, axis=1) - starts) <= SUPPRESSION_RADIUS
    rows, width = covers.tobytes(), len(roots)
    kept, covered = [], 0  # a byte for each candidate, in one integer
    for candidate in (-scores).argsort(kind="stable").tolist():
        if not covered >> 8 * candidate & 1:
            kept.append(candidate)
            covered |= int.from_bytes(rows[candidate * width : (candidate + 1) * width], "little")
    return kept


def _presence(own: float, scores: list[float]) -> float:
    """The mean of the best few keypoints, times the share of all that is the pose's `own`.

    Unlike the mean of all 17, this is high for a face alone, and low for a phantom on borrowed limbs.
    """
    return own and min(own / sum(scores), 1) * sum(sorted(scores)[-_TELLING:]) / _TELLING


@lru_cache(16)
def _radii(count: int) -> Floats:
    """Poses x poses x keypoints: the radius where the first is the earlier, and -1 elsewhere."""
    radii = np.where(np.tri(count, dtype=bool), -1, SUPPRESSION_RADIUS).astype(np.float32)
    return np.asarray(radii[..., None].repeat(KEYPOINT_COUNT, axis=2))
