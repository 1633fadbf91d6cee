"""`Limbs`: which of a skeleton's keypoints make up its arms and legs, and how tall a body is."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import SIDES
from vulcam.models.detections import Detections, Floats, points_of
from vulcam.models.skeleton import SURE_SCORE, Skeleton

_JOINTS = ("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle")
_WORDS = "shoulder|elbow|wrist|hand|thumb|finger|pinky|(?<!foot_)index", "hip|knee|ankle|heel|toe|foot"
# Lengths in a grown person, roughly, as shares of their height.
_BONES = (
    ("shoulder", "hip", 0.29),
    ("shoulder", "elbow", 0.19),
    ("elbow", "wrist", 0.15),
    ("hip", "knee", 0.25),
)
_LENGTHS = {
    ("left_shoulder", "right_shoulder"): 0.22,
    **{(f"{side}_{start}", f"{side}_{end}"): share for side in SIDES for start, end, share in _BONES},
}


class Limbs(NamedTuple):
    """Its rows are indexed by the pair (arms, legs), and then by the side."""

    skeleton: Skeleton
    joints: NDArray[np.intp]  # 2 x 2 x 3: the rows of the three large joints
    rows: list[list[list[int]]]  # those, with any of the hand or the foot


@lru_cache(16)
def limbs_of(skeleton: Skeleton | None) -> Limbs | None:
    """None for a skeleton that is not a whole body's."""
    names = [[[f"{side}_{joint}" for joint in pair] for side in SIDES] for pair in _JOINTS]
    if skeleton is None or not {*np.ravel(names)} <= {*skeleton.names}:
        return None
    paired = [(row, skeleton.names[row]) for pair in skeleton.pairs for row in pair]
    rows = [
        [[row for row, name in paired if side in name and re.search(words, name)] for side in SIDES]
        for words in _WORDS
    ]
    return Limbs(skeleton, np.vectorize(skeleton.index)(names), rows)


def editable(found: Detections) -> tuple[Detections, list[Floats]]:
    """A copy, and those of its arrays that have a column for each keypoint."""
    arrays = {name: getattr(found, name) for name in ("keypoints", "world")}
    copies = {
        name: array.astype(np.float32, order="C") for name, array in arrays.items() if array is not None
    }
    return found.changed(**copies), [*copies.values()]


def heights(keypoints: Floats, skeleton: Skeleton) -> Floats:
    """How tall each person would stand, in pixels. A bone can only look shorter, so the longest tells."""
    ends, shares = _measured_bones(skeleton)
    first, second = keypoints.take(ends, 1).transpose(2, 0, 1, 3)
    is_sure = np.minimum(first[..., 2], second[..., 2]) >= SURE_SCORE
    return np.asarray((np.abs(points_of(first - second)) * is_sure / shares).max(axis=1, initial=1))


@lru_cache(16)
def _measured_bones(skeleton: Skeleton) -> tuple[NDArray[np.intp], Floats]:
    known = {names: share for names, share in _LENGTHS.items() if {*names} <= {*skeleton.names}}
    ends = np.array([*map(skeleton.pair, known)], np.intp).reshape(-1, 2)
    return ends, np.array([*known.values()], np.float32)
