"""Each bone's rotation as three angles in radians, and the range that a human joint gives them.

The angles are a twist about the bone, and a swing, which is split into a bend about the joint's hinge and
a turn to the side. Equal angles on the left and the right are mirror images.
"""

import re

import numpy as np

from vulcam.models.vectors import Array
from vulcam.pipeline.rig.humanoid import BONES
from vulcam.pipeline.rig.rotations import frames_of

_X, _Y, _Z = np.eye(3)
_THUMB = (1, 0, 1), (0.5, 0.7, -0.5)  # It closes across the palm, and downwards.
# For the bones whose names match: the way along the left one at rest, and its hinge. Then the least and
# greatest degrees of twist, bend and turn. The ranges are those of supple people, with room for error.
_JOINTS = {
    "hips": (_Y, _X, -180, 180, -180, 180, -180, 180),
    "spine|[cC]hest": (_Y, _X, -25, 25, -25, 35, -25, 25),  # bends forwards, turns to the left
    "neck|head": (_Y, _X, -45, 45, -40, 40, -25, 25),
    "jaw|Eye": (_Z, _X, 0, 0, -30, 30, -35, 35),  # bends down, turns outwards
    "UpperLeg": (-_Y, _X, -80, 80, -155, 60, -50, 100),  # bends backwards, turns outwards
    "LowerLeg": (-_Y, _X, -15, 15, -10, 160, -15, 15),
    "Foot|Toes": (_Z, _X, -30, 30, -45, 60, -40, 40),  # bends down, turns outwards
    "Shoulder": (_X, -_Y, 0, 0, -25, 25, -45, 20),  # bends forwards, turns down
    "UpperArm": (_X, -_Y, -150, 120, -90, 150, -125, 135),  # twists inwards
    "LowerArm": (_X, -_Y, -120, 120, -12, 155, -15, 15),
    "Hand": (_X, -_Z, -15, 15, -80, 85, -40, 40),  # bends towards the palm, turns towards the thumb
    "ThumbMetacarpal": (*_THUMB, 0, 0, -30, 55, -40, 40),
    "Thumb": (*_THUMB, 0, 0, -20, 85, -15, 15),
    "Proximal": (_X, -_Z, 0, 0, -25, 95, -25, 25),
    "Intermediate": (_X, -_Z, 0, 0, 0, 110, 0, 0),
    "Distal": (_X, -_Z, 0, 0, -5, 85, 0, 0),
}
_ROWS = [next(row for words, row in _JOINTS.items() if re.search(words, bone)) for bone in BONES]
_IS_RIGHT = np.array([bone.startswith("right") for bone in BONES])[:, None]
_MIRRORS = np.where(_IS_RIGHT, [-1.0, 1, 1], 1)

#: 55 x 3 x 3. At rest, the columns are the way along the bone, its hinge, and the axis of its turn.
AXES = frames_of(
    np.array([row[0] for row in _ROWS]) * _MIRRORS,
    np.array([row[1] for row in _ROWS]) * np.where(_IS_RIGHT, -_MIRRORS, 1),
)
#: 55 x 3: the least and the greatest of each angle.
LOWEST, HIGHEST = (np.radians(np.array([row[start::2] for row in _ROWS], float)) for start in (2, 3))
_SIGNS = np.where(_IS_RIGHT, [-1.0, 1, -1], 1)
_HALVES = _SIGNS / 2
_TO_T_POSE = np.tile(np.eye(4), (len(BONES), 1, 1))
_TO_T_POSE[:, :3, :3] = AXES


def angles_of(matrices: Array, bones: np.ndarray) -> Array:
    """From these bones' rotations, each given in its own `AXES`."""
    xx, _, _, yx, yy, yz, zx, zy, zz = matrices.reshape(-1, 9).T
    sines = np.hypot(yx, zx) + 1e-12
    swings = np.arctan2(sines, xx) / sines
    return np.asarray(
        np.array([np.arctan2(zy - yz, yy + zz), -zx * swings, yx * swings]).T * _SIGNS.take(bones, 0)
    )


def quaternions_from(angles: Array) -> Array:
    """55 x 4, in the axes of the T-pose, from the angles of all bones."""
    twists, bends, turns = (angles * _HALVES).T
    swings = np.hypot(bends, turns) + 1e-12
    cosines, sines, scales = np.cos(twists), np.sin(twists), np.sin(swings) / swings
    straight, bends, turns = np.cos(swings), bends * scales, turns * scales
    # The swing times the twist, in each bone's own axes.
    own = (
        straight * sines,
        bends * cosines + turns * sines,
        turns * cosines - bends * sines,
        straight * cosines,
    )
    return np.asarray(np.vecdot(_TO_T_POSE, np.array(own).T[:, None]))
