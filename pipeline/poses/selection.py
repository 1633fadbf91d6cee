"""From candidate poses to people: suppression, scoring and filtering.

On a fast GPU this is much of a frame's time, and each NumPy call costs as much as fifty Python
operations. So NumPy compares all pairs, and plain Python does whatever is per pose.
"""

from functools import lru_cache
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.body import KEYPOINT_COUNT, OPPOSITES
from vulcam.pipeline.frame import Floats
from vulcam.pipeline.geometry import Affine
from vulcam.pipeline.plan import Pass
from vulcam.pipeline.poses.merging import merge
from vulcam.pipeline.poses.people import NOBODY, People, Points, points_of
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.stages import Candidates

SUPPRESSION_RADIUS = 20  # network pixels
_TELLING = 5  # a head-and-shoulders view has at least this many keypoints


def select(candidates: list[Candidates], passes: list[Pass], settings: Settings) -> People:
    """The people in a frame, in source pixels: best first, or for `plain` in the published order."""
    plain, least = settings.quality == "plain", settings.least_score
    posing = [each for each in passes if each.gives_poses]
    found = [_people(*pair, plain) for pair in zip(candidates, posing, strict=True)]
    if not found:
        return NOBODY
    scores, keypoints = found[0] if len(found) == 1 else merge(found)
    kept = [pose for pose, score in enumerate(scores) if score >= least]
    if not plain:
        kept.sort(key=scores.__getitem__, reverse=True)
    del kept[1 if settings.single else settings.max_poses :]
    return People([scores[pose] for pose in kept], keypoints.take(kept, axis=0))


def _people(candidates: Candidates, run: Pass, plain: bool) -> People:
    keypoints, roots = candidates
    if not isfinite(np.vdot(keypoints, keypoints)):
        finite = np.isfinite(keypoints).all(axis=(1, 2))
        keypoints, roots = keypoints[finite], roots[finite]
    if not len(roots):
        return NOBODY
    points, scores = points_of(keypoints).copy(), keypoints[..., 2]
    at_roots = np.arange(0, points.size, KEYPOINT_COUNT) + roots
    kept = _distinct(points, roots, points.take(at_roots), scores.take(at_roots))
    points, keypoints = points.take(kept, axis=0), keypoints.take(kept, axis=0)
    # A keypoint is a pose's own if it is clear of the same keypoint of every earlier pose.
    scores = keypoints[..., 2]
    clear = np.logical_and.reduce(np.abs(points[:, None] - points) > _radii(len(kept)))
    totals = zip(np.vecdot(scores, clear).tolist(), scores.tolist(), strict=True)
    pose_scores = [own / KEYPOINT_COUNT if plain else _presence(own, each) for own, each in totals]
    scale, offset = _factors(run.view.source_from_network)
    keypoints *= scale
    keypoints += offset
    return People(pose_scores, keypoints[:, OPPOSITES] if run.sees_mirror_image else keypoints)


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
    return radii[..., None].repeat(KEYPOINT_COUNT, axis=2)


@lru_cache(16)
def _factors(affine: Affine) -> tuple[Floats, Floats]:
    """For all of a pose's keypoints, since broadcasting along three numbers is slow."""
    scale, offset = np.array([[(*affine.scale, 1)], [(*affine.offset, 0)]], np.float32).repeat(
        KEYPOINT_COUNT, 1
    )
    return scale, offset
