"""The angles of the trunk's and the limbs' bones, from the directions of a body's segments."""

import math

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.lifting import EARS, FACE, FEET, HIPS, LEGS, LIMBS, SHOULDERS, SPINE
from vulcam.models.vectors import Array, cross, unit
from vulcam.pipeline.rig.humanoid import PARENTS, ROWS
from vulcam.pipeline.rig.joints import AXES, angles_of
from vulcam.pipeline.rig.rotations import frames_of, quaternions_of

NOSE_DROP = 0.2  # In a level head, the tip of the nose lies below the ears by this share of its distance.

_TRUNK = ("hips", "spine", "chest", "upperChest", "neck", "head")
_PAIRED = ("UpperArm", "UpperLeg", "LowerArm", "LowerLeg", "Shoulder", "Foot", "Hand")
#: The bones that are solved here.
POSED = np.array([ROWS[bone] for bone in (*_TRUNK, *(side + part for part in _PAIRED for side in SIDES))])
_UPPER, _LOWER, _COLLARS, _FEET, _HANDS = (
    slice(*ends) for ends in ((6, 10), (10, 14), (14, 16), (16, 18), (18, 20))
)
_PARENTS = np.array([0, *(POSED.tolist().index(PARENTS[bone]) for bone in POSED[1:])])
_FROM_PARENT = AXES[POSED].mT @ AXES[POSED[_PARENTS]]

# The shares of the pelvis, the chest and the head in each of the trunk's bones.
_TRUNK_SHARES = np.array([[6, 0, 0], [4, 2, 0], [2, 4, 0], [0, 6, 0], [0, 3, 3], [0, 0, 6]]) / 6
_PELVIC_TILT = 0.2  # how far the pelvis follows the thighs
_SHRUG = 0.3  # how far a shoulder rises with its arm
_SIDES = np.array([[1.0], [-1.0]])
# Each upper limb in the middle of its range, and its hinge there: in the axes up, left and backwards.
_MIDDLES = unit(np.array([[0, 1, -1], [0, -1, -1], [-2, 0, -1], [-2, 0, -1]], float))
_MIDDLE_HINGES = np.array([[-1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0]], float)
_TWISTS = np.radians([(-150, 100), (-100, 150), (-75, 75), (-75, 75)]).tolist()  # from those hinges
_TWIST_SPEED = math.radians(900)  # a second


def pelvis_of(directions: Array) -> Array:
    """Its frame: up, left and backwards. Points on the hips show its roll poorly, so half of that is taken."""
    spine, hips, thighs = directions[SPINE], directions[HIPS], directions[LEGS][::2].sum(axis=0) / 2
    left = unit(hips - (hips @ spine / 2) * spine)
    up = spine - _PELVIC_TILT * thighs
    return frames_of(up - (up @ left) * left, left)


class Posture:
    """It remembers the twist of each limb, which a straight one does not show."""

    def __init__(self) -> None:
        self._twists: list[float] | None = None

    def solve(
        self,
        directions: Array,
        pelvis: Array,
        palms: Array,
        has_hands: Array,
        flatness: Array,
        seconds: float,
    ) -> Array:
        """The angles of the bones of `POSED`. Those of the hips are left at 0.

        `flatness` is, for each foot, from 0 to 1: how surely its sole lies on the floor.
        """
        spine, shoulders, ears = directions[SPINE], directions[SHOULDERS], directions[EARS]
        along, hinges = np.empty((2, len(POSED), 3))
        # The chest leans as far to one side of the line from hips to shoulders as the pelvis does to the other.
        chest = 2 * (spine @ pelvis[:, 0]) * spine - pelvis[:, 0]
        head = cross(directions[FACE], ears) - NOSE_DROP * directions[FACE]
        along[:6] = _TRUNK_SHARES @ np.array([pelvis[:, 0], chest, unit(head)])
        hinges[:6] = _TRUNK_SHARES @ np.array([pelvis[:, 1], shoulders, ears])
        along[_UPPER], along[_LOWER] = upper, lower = directions[LIMBS][::2], directions[LIMBS][1::2]
        along[_COLLARS] = _SIDES * shoulders + _SHRUG * np.maximum(upper[:2] @ chest, 0)[:, None] * chest
        hinges[_COLLARS] = -_SIDES * chest

        roots = np.array([frames_of(chest, shoulders), pelvis]).repeat(2, axis=0)
        hinges[_UPPER] = hinges[_LOWER] = self._hinges(upper, lower, directions[FEET], roots, seconds)
        along[_FEET], hinges[_FEET] = directions[FEET], hinges[_LOWER][2:]
        hinges[_FEET, 1] *= 1 - flatness
        # The forearm takes all of the hand's twist, as in a real arm.
        thumbs = np.where(has_hands[:, None], palms[:, :, 1], cross(hinges[_LOWER][:2], lower[:2]))
        along[_HANDS], hinges[_HANDS] = (
            np.where(has_hands[:, None], palms[:, :, 0], lower[:2]),
            -_SIDES * thumbs,
        )
        hinges[_LOWER][:2] = cross(lower[:2], thumbs)

        frames = frames_of(along, hinges)
        return angles_of(quaternions_of(_FROM_PARENT @ frames[_PARENTS].mT @ frames), POSED)

    def _hinges(self, upper: Array, lower: Array, feet: Array, roots: Array, seconds: float) -> Array:
        """The axis of each elbow and knee. `roots` are the frames of the parts that the limbs hang from."""
        middles, hinges = np.vecdot(roots, _MIDDLES[:, None]), np.vecdot(roots, _MIDDLE_HINGES[:, None])
        shares = np.vecdot(upper, hinges) / (1 + 1e-6 + np.vecdot(upper, middles))
        untwisted = hinges - shares[:, None] * (upper + middles)
        forwards = cross(upper, untwisted)
        # As complex numbers, whose angle is the twist that they call for, and whose size is their weight.
        axes = -forwards + 1j * untwisted
        bends, toes = np.vecdot(lower, axes).tolist(), [0, 0, *(-np.vecdot(feet, axes[2:])).tolist()]
        twists = []
        for limb, (bend, toe, (least, most)) in enumerate(zip(bends, toes, _TWISTS, strict=True)):
            before = 0.0 if self._twists is None else self._twists[limb]
            # A slight bend the wrong way is an error, or a joint that is overstretched, but not a twist.
            excess = abs(_wrapped(math.atan2(bend.imag, bend.real) - (least + most) / 2)) - (most - least) / 2
            weight = (
                abs(bend) / (abs(bend) + 0.2) * min(max(1 - 2 * excess + 4 * max(abs(bend) - 0.5, 0), 0), 1)
            )
            kept = before * math.exp(-seconds)
            total = weight * bend + 0.1 * toe + 0.05 * complex(math.cos(kept), math.sin(kept))
            change = _wrapped(math.atan2(total.imag, total.real) - before)
            if self._twists is not None:
                change = min(max(change, -_TWIST_SPEED * seconds), _TWIST_SPEED * seconds)
            twists.append(min(max(before + change, least), most))
        self._twists = twists
        return np.asarray(np.cos(twists)[:, None] * untwisted + np.sin(twists)[:, None] * forwards)


def _wrapped(angle: float) -> float:
    return math.remainder(angle, math.tau)
