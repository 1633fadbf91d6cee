"""The angles of the trunk's and the limbs' bones, from the directions of a body's segments."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.lifting import EARS, FACE, FEET, HIPS, LEGS, SHOULDERS, SPINE
from vulcam.models.vectors import Array
from vulcam.pipeline.rig.humanoid import PARENTS, ROWS
from vulcam.pipeline.rig.joints import AXES, angles_of
from vulcam.pipeline.rig.rotations import frames_of
from vulcam.pipeline.rig.vector import Vector, rows_of

NOSE_DROP = 0.2  # In a level head, the tip of the nose lies below the ears by this share of its distance.

_TRUNK = ("hips", "spine", "chest", "upperChest", "neck", "head")
_PAIRED = ("Shoulder", "UpperArm", "LowerArm", "Hand", "UpperLeg", "LowerLeg", "Foot")
#: The bones that are solved here.
POSED = np.array([ROWS[bone] for bone in (*_TRUNK, *(side + part for side in SIDES for part in _PAIRED))])
_PARENTS = np.array([0, *(POSED.tolist().index(PARENTS[bone]) for bone in POSED[1:])])
_FROM_PARENT = AXES[POSED].mT @ AXES[POSED[_PARENTS]]
# Each bone's share of the pelvis, the chest, the head, and then of each of the paired bones.
_SHARES = np.eye(len(POSED))[:, 3:].copy()
_SHARES[:6, :3] = np.array([[6, 0, 0], [4, 2, 0], [2, 4, 0], [0, 6, 0], [0, 3, 3], [0, 0, 6]]) / 6

_PELVIC_TILT = 0.2  # how far the pelvis follows the thighs
_SHRUG = 0.3  # how far a shoulder rises with its arm
# The least and greatest twist of the left arm, left leg, right arm and right leg.
_TWISTS = np.radians([(-150, 100), (-75, 75), (-100, 150), (-75, 75)]).tolist()
_TWIST_SPEED = math.radians(900)  # a second
# What tells a limb's twist: the sine of its bend, less surely while that is slight; its foot; its last twist.
_SLIGHT_BEND, _BY_FOOT, _BY_PRIOR = 0.2, 0.1, 0.05


class Pelvis(NamedTuple):
    up: Vector
    left: Vector


class Palm(NamedTuple):
    along: Vector  # from the wrist to the knuckles
    thumb: Vector  # across them, to the thumb's side


def pelvis_of(directions: Sequence[Vector]) -> Pelvis:
    """Keypoints show its roll poorly, so half of that is taken."""
    spine, hips = directions[SPINE], directions[HIPS]
    left, thighs = hips.plus(-(hips @ spine) / 2, spine).unit(), directions[LEGS][::2]
    return Pelvis(spine.plus(-_PELVIC_TILT / 2, thighs[0] + thighs[1]).across(left), left)


class Posture:
    """It remembers the twist of each limb, which a straight one does not show."""

    def __init__(self) -> None:
        self._twists: list[float | None] = [None] * 4

    def solve(
        self,
        directions: Sequence[Vector],
        pelvis: Pelvis,
        palms: Sequence[Palm | None],
        flatness: Sequence[float],
        seconds: float,
    ) -> Array:
        """The angles of the bones of `POSED`. Those of the hips are left at 0.

        `flatness` is, for each foot, from 0 to 1: how surely its sole lies on the floor.
        """
        spine, shoulders, ears, face = (directions[row] for row in (SPINE, SHOULDERS, EARS, FACE))
        # The chest and the pelvis lean equally far to either side of the line from hips to shoulders.
        chest = (spine * (2 * (spine @ pelvis.up))) - pelvis.up
        left = shoulders.across(chest)
        along = [pelvis.up, chest, face.cross(ears).plus(-NOSE_DROP, face).unit()]
        hinges = [pelvis.left, shoulders, ears]
        # A limb's twist counts from how it would lie if it had swung there from the middle of its range.
        front, legs_middle = left.cross(chest), pelvis.left.cross(pelvis.up).plus(-2, pelvis.up).unit()
        for side, sign in enumerate((1, -1)):
            upper, lower, axis = directions[2 * side], directions[2 * side + 1], chest * -sign
            elbow = self._hinge(2 * side, upper, lower, None, front.plus(sign, left).unit(), axis, seconds)
            # The forearm takes all of the hand's twist, as in a real arm.
            hand, thumb = palms[side] or (lower, elbow.cross(lower))
            along += (shoulders * sign).plus(_SHRUG * max(upper @ chest, 0), chest), upper, lower, hand
            hinges += axis, elbow, lower.cross(thumb), thumb * -sign

            thigh, shin = directions[LEGS.start + 2 * side], directions[LEGS.start + 2 * side + 1]
            foot = directions[FEET.start + side]
            knee = self._hinge(2 * side + 1, thigh, shin, foot, legs_middle, pelvis.left, seconds)
            along += thigh, shin, foot
            hinges += knee, knee, Vector(knee.x, knee.y * (1 - flatness[side]), knee.z)
        frames = frames_of(_SHARES.dot(rows_of(along)), _SHARES.dot(rows_of(hinges)))
        return angles_of(_FROM_PARENT @ frames.take(_PARENTS, 0).mT @ frames, POSED)

    def _hinge(
        self,
        limb: int,
        upper: Vector,
        lower: Vector,
        foot: Vector | None,
        middle: Vector,
        axis: Vector,
        seconds: float,
    ) -> Vector:
        """The axis of an elbow or a knee. It is `axis` when the limb points along `middle`, untwisted."""
        untwisted = axis.plus(-(upper @ axis) / (1 + 1e-6 + upper @ middle), upper + middle)
        aside = upper.cross(untwisted)
        # Each is a complex number, whose angle is the twist that it calls for, and whose size is its weight.
        bend = complex(-(lower @ aside), lower @ untwisted)
        toes = 0j if foot is None else complex(foot @ aside, -(foot @ untwisted))
        (least, most), before, sine = _TWISTS[limb], self._twists[limb], abs(bend)
        # A small bend the wrong way is an error, or a joint that is overstretched, but not a twist.
        excess = abs(math.remainder(cmath.phase(bend) - (least + most) / 2, math.tau)) - (most - least) / 2
        weight = sine / (sine + _SLIGHT_BEND) * min(max(1 - 2 * excess + 4 * max(sine - 0.5, 0), 0), 1)
        prior = cmath.rect(_BY_PRIOR, (before or 0) * math.exp(-seconds))
        twist = cmath.phase(weight * bend + _BY_FOOT * toes + prior)
        if before is not None:
            step = _TWIST_SPEED * seconds
            twist = before + min(max(math.remainder(twist - before, math.tau), -step), step)
        self._twists[limb] = twist = min(max(twist, least), most)
        return (untwisted * math.cos(twist)).plus(math.sin(twist), aside)
