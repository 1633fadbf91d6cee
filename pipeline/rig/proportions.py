"""`Proportions`: the lengths of one person's bones, which are settled when they are first seen."""

import re
from typing import NamedTuple

import numpy as np

from vulcam.models.lifting import HIPS, LEGS, LENGTHS, LIMBS, SPINE
from vulcam.models.vectors import Array
from vulcam.pipeline.rig.humanoid import BONES, HEIGHT, OFFSETS, ROWS

# For the bones whose names match, the segments that their offsets lie along.
_MEASURED = {
    "LowerArm": [0, 2],
    "Hand": [1, 3],
    "LowerLeg": [4, 6],
    "Foot": [5, 7],
    "spine|[cC]hest|neck|Shoulder": [SPINE],
}
_MOST_UNUSUAL = 0.12  # by which a bone may differ from the typical share of the height
_SCALES = (0.3, 1.6)
_LEG = [ROWS[f"left{bone}"] for bone in ("UpperLeg", "LowerLeg", "Foot")]


class Proportions(NamedTuple):
    scale: float  # the height over the typical one
    offsets: Array  # as in a `Body`
    lengths: Array  # of the segments of `models.lifting`


def proportions_of(height: float | None, measured: Array | None = None) -> Proportions:
    """A typical adult's, or else after the `measured` length of each segment, which is 0 where unknown."""
    measured = np.zeros(len(LENGTHS)) if measured is None else measured
    long = [row for row in (*range(LIMBS.stop), SPINE) if measured[row]]
    if height is not None:
        scale = height / HEIGHT
    else:
        scale = float(np.clip(measured[long].sum() / LENGTHS[long].sum(), *_SCALES)) if long else 1.0
    offsets, lengths = OFFSETS * scale, LENGTHS * scale
    for words, rows in _MEASURED.items():
        if known := [row for row in rows if measured[row]]:
            ratio = np.clip(np.mean(measured[known] / lengths[known]), 1 - _MOST_UNUSUAL, 1 + _MOST_UNUSUAL)
            offsets[[bool(re.search(words, bone)) for bone in BONES]] *= ratio
            lengths[rows] *= ratio
    offsets[0, 1] += (OFFSETS[_LEG, 1] * scale - offsets[_LEG, 1]).sum()  # The soles stay on the floor.
    # The feet are placed by these, so they must be the skeleton's own.
    lengths[LEGS], lengths[HIPS] = np.tile(-offsets[_LEG[1:], 1], 2), 2 * offsets[_LEG[0], 0]
    offsets.flags.writeable = False
    return Proportions(scale, offsets, lengths)
