"""Which way a body's segments point in 3D, from one picture.

The picture shows exactly how a segment lies across the line of sight. That leaves one unknown: its slope
towards or away from the camera. Foreshortening tells the slope's size but not its sign, a network's guess
tells both roughly, and anatomy rules some slopes out. Each of a row of slopes is weighed by all three, and
their mean is taken. Unlike a search for the best fit, that has no wrong minimum to fall into.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import SIDES
from vulcam.models.skeleton import Skeleton
from vulcam.models.vectors import Array, Flags, cross, unit

#: The keypoints that are used.
POINTS = (
    *(f"{side}_{name}" for side in SIDES for name in ("shoulder", "elbow", "wrist")),
    *(f"{side}_{name}" for side in SIDES for name in ("hip", "knee", "ankle")),
    *(f"{side}_{name}" for name in ("heel", "big_toe", "ear") for side in SIDES),
    "nose",
)
# Each segment's ends, its length in metres for an adult of 1.7 m, and how much its length in a picture is
# in doubt. An end that has no side is the middle between the two sides.
_SEGMENTS = [
    *(
        (f"{side}_{start}", f"{side}_{end}", length, 0.028)
        for limb in (
            [("shoulder", "elbow", 0.295), ("elbow", "wrist", 0.25)],
            [("hip", "knee", 0.41), ("knee", "ankle", 0.4)],
        )
        for side in SIDES
        for start, end, length in limb
    ),
    *((f"{side}_heel", f"{side}_big_toe", 0.2, 0.04) for side in SIDES),
    ("hip", "shoulder", 0.49, 0.035),
    ("right_hip", "left_hip", 0.19, 0.04),
    ("right_shoulder", "left_shoulder", 0.34, 0.035),
    ("right_ear", "left_ear", 0.15, 0.015),
    ("ear", "nose", 0.115, 0.03),
]
#: Rows of segments. The limbs are the left arm, right arm, left leg and right leg, each upper then lower.
LIMBS, ARMS, LEGS, FEET = slice(0, 8), slice(0, 4), slice(4, 8), slice(8, 10)
SPINE, HIPS, SHOULDERS, EARS, FACE = range(10, 15)


def _shares(end: str) -> Array:
    is_part = np.array([end in (name, name.partition("_")[2]) for name in POINTS])
    return np.asarray(is_part / is_part.sum())


_STARTS, _ENDS = (np.array([_shares(segment[n]) for segment in _SEGMENTS]) for n in (0, 1))
#: Times the points, these give each segment's vector and its middle.
VECTORS, MIDDLES = _ENDS - _STARTS, (_STARTS + _ENDS) / 2
LENGTHS, _LENGTH_ERRORS = (np.array([segment[n] for segment in _SEGMENTS]) for n in (2, 3))


def _chains() -> Array:
    """Times the segments' vectors, this gives each point from between the hips."""
    ties = [_shares("hip"), *(_shares(f"{side}_heel") - _shares(f"{side}_ankle") for side in SIDES)]
    ties.append(_shares("ear") - _shares("shoulder"))
    return np.asarray(np.linalg.inv(np.vstack([VECTORS, ties]))[:, : len(VECTORS)])


CHAINS = _chains()
_TO_MIDDLES = MIDDLES @ CHAINS * LENGTHS

_SLOPES = np.radians(np.linspace(-84, 84, 17))
_COSINES, _SINES = _PARTS = np.stack([np.cos(_SLOPES), np.sin(_SLOPES)])
_SCALES = np.exp(np.linspace(-0.3, 0.3, 13))  # the distances that are tried, over the first estimate
#: The error of BlazePose's guess at the sine of each segment's slope.
GUESS_ERRORS = np.array([0.3] * 4 + [0.25] * 4 + [0.25] * 2 + [0.15, 0.25, 0.15, 0.15, 0.15])
# The errors of an arm's two guesses tend to agree, and those of a leg's to cancel.
_ERROR_COUPLING = np.array([0.5, 0.5, -0.5, -0.5])[:, None, None]
# Anatomy, as log probabilities, for the segments of the limbs. Elbows stay clear of the trunk, legs stay
# under it, forearms and thighs are mostly held forwards, and knees bend only backwards.
_OUTWARDS = np.array([1, 1, -1, -1] * 2)[:, None]
_USUAL_OUT = np.array([0.25, 0] * 2 + [0.1] * 4)[:, None]
_IF_FURTHER_IN = np.array([20, 0] * 2 + [5] * 4)[:, None]
_IF_FURTHER_OUT = np.array([0] * 4 + [5] * 4)[:, None]
_IF_FORWARDS = np.array([0, 2] * 2 + [2, 0] * 2)[:, None]
_IF_KNEE_REVERSED = 30
# A limb that looks straight mostly is, since a bend is hidden only from the few places in its own plane.
_IF_STRAIGHT, _STRAIGHT_WITHIN = 6, np.radians(7)


class Lifted(NamedTuple):
    """A row for each segment, in the camera's axes."""

    directions: Array
    middles: Array  # metres from the camera, for an adult of 1.7 m


@lru_cache(16)
def point_rows(skeleton: Skeleton) -> NDArray[np.intp]:
    """The skeleton's row of each of `POINTS`, or -1 if it has none."""
    rows = {name.replace("foot_index", "big_toe"): row for row, name in enumerate(skeleton.names)}
    return np.array([rows.get(name, -1) for name in POINTS])


def has_both_ends(has_point: Flags) -> Flags:
    """For each segment, whether all of its points are among these."""
    return np.asarray(MIDDLES @ has_point > 0.99)


def lift(rays: Array, is_sure: Flags, guesses: Array, errors: Array) -> Lifted:
    """`rays` are unit vectors from the camera to `POINTS`. The rest have a row for each segment.

    `guesses` are unit vectors, and `errors` those of their parts along the line of sight. The length of a
    segment that is not sure is ignored, but at least one must be sure.
    """
    sights, gaps = unit(MIDDLES @ rays), VECTORS @ rays
    spans = np.sqrt(np.vecdot(gaps, gaps)) + 1e-9
    sines = np.vecdot(guesses, sights)
    misses = (_SINES - sines[:, None]) / errors[:, None]
    priors = -0.5 * misses * misses

    weights = is_sure / _LENGTH_ERRORS**2
    nearness = np.vecdot(_TO_MIDDLES @ guesses, sights)
    nearness -= nearness @ weights / weights.sum()
    distances = _distance(spans, sines, nearness, weights, priors) + nearness
    shown = spans * distances
    logs = priors - 0.5 * weights[:, None] * (shown[:, None] - LENGTHS[:, None] * _COSINES) ** 2

    # Where a segment is seen end on, the picture hardly shows which way it leans.
    across = gaps * (distances / np.hypot(shown, _LENGTH_ERRORS / 2))[:, None]
    axes = np.stack([across, sights], axis=1)
    chances = np.exp(logs - logs.max(axis=1, keepdims=True))
    directions = unit(np.vecdot(axes, (chances @ _PARTS.T)[:, :, None], axis=1))
    chances = _limb_chances(axes[LIMBS], logs[LIMBS], misses[LIMBS], directions)
    directions[LIMBS] = unit(np.vecdot(axes[LIMBS], (chances @ _PARTS.T)[:, :, None], axis=1))
    return Lifted(directions, sights * distances[:, None])


def _distance(spans: Array, sines: Array, nearness: Array, weights: Array, priors: Array) -> float:
    """How far away the body is, if its segments have their usual lengths and span these angles."""
    expected = LENGTHS * np.sqrt(np.maximum(1 - sines * sines, 0.05))
    first = (weights * expected) @ expected / ((weights * expected) @ spans)
    shown = spans * (first * _SCALES[:, None] + nearness)
    misfits = (shown[:, :, None] - LENGTHS[:, None] * _COSINES) ** 2 * (0.5 * weights[:, None])
    # The constant keeps a misplaced keypoint from deciding alone.
    logs = np.log(np.exp(priors - misfits).sum(axis=2) + 0.02).sum(axis=1)
    chances = np.exp(logs - logs.max())
    return float(first * (chances @ _SCALES) / chances.sum())


def _limb_chances(axes: Array, logs: Array, misses: Array, directions: Array) -> Array:
    """For the limbs' segments, the chance of each slope, given anatomy and the limb's other segment."""
    left = unit(directions[SHOULDERS] + 0.5 * directions[HIPS])
    out = axes @ left @ _PARTS * _OUTWARDS - _USUAL_OUT
    logs = logs + _IF_FORWARDS * (axes @ cross(left, directions[SPINE]) @ _PARTS)
    logs -= np.where(out < 0, _IF_FURTHER_IN, _IF_FURTHER_OUT) * out * out
    pairs = (
        logs[::2, :, None] + logs[1::2, None] + _ERROR_COUPLING * misses[::2, :, None] * misses[1::2, None]
    )
    bends = _PARTS.T @ (cross(axes[4::2, :, None], axes[5::2, None]) @ left) @ _PARTS
    pairs[2:] -= _IF_KNEE_REVERSED * np.minimum(bends, 0) ** 2
    axes = unit(axes)
    cosines = _PARTS.T @ (axes[::2] @ axes[1::2].mT) @ _PARTS
    chances = np.exp(pairs - pairs.max(axis=(1, 2), keepdims=True))
    chances *= 1 + _IF_STRAIGHT * np.exp((cosines - 1) / _STRAIGHT_WITHIN**2)
    return np.concatenate([chances.sum(axis=2), chances.sum(axis=1)], axis=1).reshape(logs.shape)
