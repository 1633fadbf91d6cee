"""From candidate poses to people: suppression, scoring and filtering, in as few NumPy calls as will do."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.body import KEYPOINT_COUNT, OPPOSITES
from vulcam.pipeline.frame import Floats
from vulcam.pipeline.plan import Pass
from vulcam.pipeline.poses.merging import merge
from vulcam.pipeline.poses.people import NOBODY, People, points_of, presence
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.stages import Candidates

SUPPRESSION_RADIUS = 20  # network pixels


def select(candidates: list[Candidates], passes: list[Pass], settings: Settings) -> People:
    """The people in a frame, in source pixels: best first, or for `plain` in the published order."""
    plain = settings.quality == "plain"
    posing = [each for each in passes if each.gives_poses]
    found = [_people(*pair, plain) for pair in zip(candidates, posing, strict=True)]
    if not found:
        return NOBODY
    scores, keypoints = found[0] if len(found) == 1 else merge(found)
    order = np.arange(len(scores)) if plain else (-scores).argsort(kind="stable")
    kept = order[scores[order] >= settings.least_score][: 1 if settings.single else settings.max_poses]
    return People(scores[kept], keypoints[kept])


def _people(candidates: Candidates, run: Pass, plain: bool) -> People:
    keypoints = _distinct(candidates)
    if not len(keypoints):
        return NOBODY
    points, scores = points_of(keypoints), keypoints[..., 2]
    near = np.abs(points[:, None] - points) <= SUPPRESSION_RADIUS
    own = np.where((near & _earlier(len(points))).any(axis=1), 0, scores).sum(axis=1)
    pose_scores = own / KEYPOINT_COUNT if plain else presence(scores, own)
    to_source = run.view.source_from_network
    keypoints *= np.array((*to_source.scale, 1), np.float32)
    keypoints += np.array((*to_source.offset, 0), np.float32)
    return People(pose_scores, keypoints[:, OPPOSITES] if run.sees_mirror_image else keypoints)


def _distinct(candidates: Candidates) -> Floats:
    """Best root first, drop each candidate whose root lies on a pose that was kept."""
    keypoints, roots = candidates
    if not np.isfinite(keypoints.sum()):
        finite = np.isfinite(keypoints).all(axis=(1, 2))
        keypoints, roots = keypoints[finite], roots[finite]
    if len(roots) < 2:
        return keypoints.copy()
    starts = keypoints[np.arange(len(roots)), roots]
    points, root_points, waiting = points_of(keypoints), points_of(starts), starts[:, 2]
    kept = []
    while waiting[best := waiting.argmax()] > 0:
        kept.append(best)
        waiting[np.abs(points[best].take(roots) - root_points) <= SUPPRESSION_RADIUS] = 0
    return keypoints.take(kept, axis=0)


@lru_cache(64)
def _earlier(count: int) -> NDArray[np.bool_]:
    return np.tri(count, k=-1, dtype=bool)[..., None]
