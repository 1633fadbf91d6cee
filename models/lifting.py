"""Which way a body's segments point in 3D, from one picture.

The picture shows exactly how a segment lies across the line of sight. That leaves one unknown: its slope
towards or away from the camera. Foreshortening tells the slope's size but not its sign, a network's guess
tells both roughly, and anatomy rules some slopes out. Each of a row of slopes is weighed by all three, and
their mean is taken. Unlike a search for the best fit, that has no wrong minimum to fall into.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import SIDES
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
LIMBS, LEGS, FEET = slice(0, 8), slice(4, 8), slice(8, 10)
SPINE, HIPS, SHOULDERS, EARS, FACE = range(10, 15)


def _shares(end: str) -> Array:
    is_part = np.array([end in (name, name.partition("_")[2]) for name in POINTS])
    return np.asarray(is_part / is_part.sum())


_STARTS = np.array([_shares(start) for start, _, _, _ in _SEGMENTS])
_ENDS = np.array([_shares(end) for _, end, _, _ in _SEGMENTS])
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
_SCALES = np.exp(np.linspace(-0.25, 0.25, 11))  # the distances that are tried, over the first estimate
_SHARPNESS = 1 / (np.sqrt(2) * _LENGTH_ERRORS)
_SHORTENED = (LENGTHS * _SHARPNESS)[:, None] * _COSINES
_ONES = np.ones(len(_SLOPES))
# A slope and its opposite look alike. Times the chances of all slopes, this gives those of the first half.
_FOLD = np.maximum(np.eye(len(_SLOPES)), np.eye(len(_SLOPES))[::-1])[:, : len(_SLOPES) // 2 + 1].copy()
#: The error of BlazePose's guess at the sine of each segment's slope.
GUESS_ERRORS = np.array([0.3] * 4 + [0.25] * 4 + [0.25] * 2 + [0.15, 0.25, 0.15, 0.15, 0.15])

# Anatomy, as log probabilities, for the segments of the limbs. Elbows stay clear of the trunk, legs stay
# under it, forearms and thighs are mostly held forwards, and knees bend only backwards.
_OUTWARDS, _USUAL_OUT, _IF_FURTHER_IN, _IF_FURTHER_OUT, _IF_FORWARDS = np.array(
    [
        [1, 1, -1, -1] * 2,
        [0.25, 0] * 2 + [0.1] * 4,
        [20, 0] * 2 + [5] * 4,
        [0] * 4 + [5] * 4,
        [0, 2] * 2 + [2, 0] * 2,
    ]
)[:, :, None].repeat(len(_SLOPES), axis=2)
_IF_KNEE_REVERSED = 30.0
# A limb that looks straight mostly is, since a bend is hidden only from the few places in its own plane.
_IF_STRAIGHT, _STRAIGHT_WITHIN = 6.0, math.radians(7)
# The errors of an arm's two guesses tend to agree, and those of a leg's to cancel.
_ERROR_COUPLING = np.array([0.5, 0.5, -0.5, -0.5])[:, None]
# For every pair of a limb's two slopes: which each is, and the products of their cosines and sines.
_PAIRS = np.vstack([np.kron(np.eye(len(_SLOPES)), _ONES), np.kron(_ONES, np.eye(len(_SLOPES)))])
_PAIR_PRODUCTS = np.kron(_PARTS, _PARTS)
_PAIR_PARTS = np.vstack([np.kron(_PARTS, _ONES), np.kron(_ONES, _PARTS)]).T
_UNLIKELY = -60.0  # `exp` is slow where it underflows


class Lifted(NamedTuple):
    """A row for each segment, in the camera's axes."""

    directions: Array
    middles: Array  # metres from the camera, for an adult of 1.7 m


@lru_cache(16)
def point_rows(names: tuple[str, ...]) -> NDArray[np.intp]:
    """The position of each of `POINTS` among a skeleton's names, or -1 if it has none."""
    rows = {name.replace("foot_index", "big_toe"): row for row, name in enumerate(names)}
    return np.array([rows.get(name, -1) for name in POINTS])


def has_both_ends(has_point: Flags) -> Flags:
    """For each segment, whether all of its points are among these."""
    return np.asarray(MIDDLES.dot(has_point) > 0.99)


def lift(rays: Array, is_sure: Flags, guesses: Array, errors: Array) -> Lifted:
    """`rays` are unit vectors from the camera to `POINTS`. The rest have a row for each segment.

    `guesses` are unit vectors, and `errors` those of their parts along the line of sight. The length of a
    segment that is not sure is ignored, but at least one must be sure.
    """
    sights, gaps = unit(MIDDLES.dot(rays)), VECTORS.dot(rays)
    spans = np.sqrt(np.vecdot(gaps, gaps)) + 1e-9
    sines = np.vecdot(guesses, sights)
    misses = (_SINES - sines[:, None]) / errors[:, None]
    priors = -0.5 * misses * misses

    sharpness, shortened = _SHARPNESS * is_sure, _SHORTENED * is_sure[:, None]
    weights, nearness = sharpness * sharpness, np.vecdot(_TO_MIDDLES.dot(guesses), sights)
    nearness -= nearness.dot(weights) / sharpness.dot(sharpness)
    # A first estimate of the body's distance is from the guesses. Others near it are weighed over all slopes.
    expected, sharp_spans = LENGTHS * np.sqrt(1.02 - np.minimum(sines * sines, 1.0)), spans * sharpness
    weights *= expected
    tried = weights.dot(expected) / weights.dot(spans) * _SCALES
    misfits = ((tried[:, None] + nearness) * sharp_spans)[:, :, None] - shortened[:, : _FOLD.shape[1]]
    fits = np.vecdot(np.exp(-np.minimum(misfits * misfits, -_UNLIKELY)), np.exp(priors).dot(_FOLD))
    # The constant keeps a misplaced keypoint from deciding alone.
    chances = (fits + 0.02).prod(axis=1)
    distances = chances.dot(tried) / chances.sum() + nearness

    misfits = (distances * sharp_spans)[:, None] - shortened
    logs = priors - misfits * misfits
    # Where a segment is seen end on, the picture hardly shows which way it leans.
    shown = spans * distances
    flat = gaps * (distances / np.hypot(shown, _LENGTH_ERRORS / 2))[:, None]
    axes = np.concatenate((flat, sights), axis=1).reshape(-1, 2, 3)
    parts = _chances(logs).dot(_PARTS.T)
    trunk = unit((parts[SPINE:EARS, None] @ axes[SPINE:EARS])[:, 0])
    limbs = np.concatenate((gaps[LIMBS] / spans[LIMBS, None], sights[LIMBS]), axis=1).reshape(-1, 2, 3)
    parts[LIMBS] = _limb_parts(limbs, logs[LIMBS], misses[LIMBS], trunk)
    return Lifted(unit((parts[:, None] @ axes)[:, 0]), sights * distances[:, None])


def _chances(logs: Array) -> Array:
    """For each row, numbers in proportion to the probabilities."""
    return np.asarray(np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), _UNLIKELY)))


def _limb_parts(axes: Array, logs: Array, misses: Array, trunk: Array) -> Array:
    """For each of the limbs' segments, a multiple of its slope's mean cosine and sine, given anatomy.

    `axes` are its way in the picture, and the line of sight. `trunk` is the spine, hips and shoulders.
    """
    left = trunk[2] + 0.5 * trunk[1]
    left /= math.sqrt(left.dot(left)) + 1e-9
    flat = axes.reshape(-1, 3)
    crossed = cross(left, flat)
    out = flat.dot(left).reshape(-1, 2).dot(_PARTS) * _OUTWARDS - _USUAL_OUT
    logs = logs - _IF_FORWARDS * crossed.dot(trunk[0]).reshape(-1, 2).dot(_PARTS)
    logs -= np.where(out < 0.0, _IF_FURTHER_IN, _IF_FURTHER_OUT) * out * out
    pairs = logs.reshape(4, -1).dot(_PAIRS)
    pairs += ((_ERROR_COUPLING * misses[::2])[:, :, None] * misses[1::2, None]).reshape(4, -1)
    uppers, lowers = axes[::2], axes[1::2].mT
    bends = (crossed.reshape(axes.shape)[4::2] @ lowers[2:]).reshape(2, 4).dot(_PAIR_PRODUCTS)
    np.minimum(bends, 0.0, out=bends)
    pairs[2:] -= _IF_KNEE_REVERSED * bends * bends
    straightness = ((uppers @ lowers).reshape(4, 4).dot(_PAIR_PRODUCTS) - 1.0) / _STRAIGHT_WITHIN**2
    chances = _chances(pairs) * (1 / _IF_STRAIGHT + np.exp(np.maximum(straightness, _UNLIKELY)))
    return np.asarray(chances.dot(_PAIR_PARTS).reshape(-1, 2))
