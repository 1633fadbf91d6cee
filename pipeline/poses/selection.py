"""From candidate poses to people: suppression, scoring and filtering, in as few NumPy calls as will do."""

from functools import lru_cache

import numpy as np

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
    points, scores = points_of(keypoints).copy(), keypoints[..., 2]
    # Whether each keypoint is clear of the same keypoint of every earlier pose.
    clear = (np.abs(points[:, None] - points) > _radii(len(points))).all(axis=0)
    own = np.vecdot(scores, clear)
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
    covers = np.abs(points_of(keypoints).take(roots, axis=1) - points_of(starts)) <= SUPPRESSION_RADIUS
    # A row of bits as one integer makes each turn of the loop far cheaper than any NumPy call.
    rows = np.packbits(covers, axis=1, bitorder="little")
    kept, covered = [], 0
    for candidate in (-starts[:, 2]).argsort(kind="stable").tolist():
        if not covered >> candidate & 1:
            kept.append(candidate)
            covered |= int.from_bytes(rows[candidate].tobytes(), "little")
    return keypoints.take(kept, axis=0)


@lru_cache(16)
def _radii(count: int) -> Floats:
    """Poses x poses x keypoints: the radius where the first is the earlier, and -1 elsewhere."""
    earlier = np.tri(count, k=-1, dtype=bool).T[..., None].repeat(KEYPOINT_COUNT, axis=2)
    return np.where(earlier, SUPPRESSION_RADIUS, -1).astype(np.float32)
