"""VRM 1's humanoid skeleton, with the proportions of a typical adult.

At rest it stands in a T-pose with its palms down and its soles at 0. It faces +Z, its left is +X and Y is up.
"""

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.vectors import Array

HEIGHT = 1.7  # metres, of the adult whom the offsets describe
FINGERS = ("Thumb", "Index", "Middle", "Ring", "Little")

_Offset = tuple[float, float, float]
# Each bone's parent, and its joint's place from the parent's, in metres. A star stands for the side, and the
# numbers are the left's.
_TRUNK: dict[str, tuple[str, _Offset]] = {
    "hips": ("", (0, 0.94, 0)),
    "spine": ("hips", (0, 0.09, 0)),
    "chest": ("spine", (0, 0.11, 0)),
    "upperChest": ("chest", (0, 0.12, 0)),
    "neck": ("upperChest", (0, 0.18, 0)),
    "head": ("neck", (0, 0.09, 0)),
    "jaw": ("head", (0, 0.005, 0.025)),
}
_PAIRED: dict[str, tuple[str, _Offset]] = {
    "*Eye": ("head", (0.032, 0.06, 0.075)),
    "*UpperLeg": ("hips", (0.09, -0.05, 0)),
    "*LowerLeg": ("*UpperLeg", (0, -0.41, 0)),
    "*Foot": ("*LowerLeg", (0, -0.4, 0)),
    "*Toes": ("*Foot", (0, -0.06, 0.125)),
    "*Shoulder": ("upperChest", (0.025, 0.12, 0)),
    "*UpperArm": ("*Shoulder", (0.145, 0, 0)),
    "*LowerArm": ("*UpperArm", (0.28, 0, 0)),
    "*Hand": ("*LowerArm", (0.25, 0, 0)),
}
# Each finger's first joint from the wrist, and then its three bones.
_FINGERS: dict[str, tuple[_Offset, ...]] = {
    "Thumb": ((0.025, -0.01, 0.02), (0.028, 0, 0.028), (0.022, 0, 0.022), (0.018, 0, 0.018)),
    "Index": ((0.088, 0, 0.025), (0.04, 0, 0), (0.023, 0, 0), (0.021, 0, 0)),
    "Middle": ((0.09, 0, 0.003), (0.044, 0, 0), (0.027, 0, 0), (0.022, 0, 0)),
    "Ring": ((0.085, 0, -0.017), (0.041, 0, 0), (0.026, 0, 0), (0.022, 0, 0)),
    "Little": ((0.078, 0, -0.035), (0.032, 0, 0), (0.018, 0, 0), (0.02, 0, 0)),
}
_ENDS: dict[str, _Offset] = {
    "head": (0, 0.17, 0),
    "jaw": (0, -0.055, 0.06),
    "*Eye": (0, 0, 0.012),
    "*Toes": (0, 0, 0.06),
}


def finger_bones(side: str, finger: str) -> list[str]:
    """The names of a finger's three bones, from the palm outwards."""
    parts = ("Metacarpal", "Proximal") if finger == "Thumb" else ("Proximal", "Intermediate")
    return [f"{side}{finger}{part}" for part in (*parts, "Distal")]


def _tables() -> tuple[dict[str, tuple[str, Array]], dict[str, Array]]:
    rows, ends = _TRUNK | _PAIRED, dict(_ENDS)
    for finger, (*offsets, tip) in _FINGERS.items():
        names = finger_bones("*", finger)
        rows |= dict(zip(names, zip(["*Hand", *names[:2]], offsets, strict=True), strict=True))
        ends[names[-1]] = tip
    bones: dict[str, tuple[str, Array]] = {}
    sites: dict[str, Array] = {}
    for side, mirror in zip(SIDES, np.array([[1.0, 1, 1], [-1, 1, 1]]), strict=True):
        for name, (parent, offset) in rows.items():
            bones[name.replace("*", side)] = parent.replace("*", side), mirror * offset + 0.0  # never -0.0
        sites |= {name.replace("*", side): mirror * offset + 0.0 for name, offset in ends.items()}
    return bones, sites


_BONES, _SITES = _tables()
#: The 55 names, parents first.
BONES = tuple(_BONES)
#: Each bone's position in `BONES`.
ROWS = {name: row for row, name in enumerate(BONES)}
#: The position of each bone's parent, or -1 for the hips.
PARENTS = tuple(ROWS.get(parent, -1) for parent, _ in _BONES.values())
#: 55 x 3 metres: each joint from its parent's, at rest. That of the hips is from the floor.
OFFSETS: Array = np.array([offset for _, offset in _BONES.values()])
OFFSETS.flags.writeable = False
#: For each bone without a child, its far end from its own joint.
END_SITES: dict[str, Array] = _SITES
