"""`JointLayout`: the columns of a person's arrays, which are their pose's keypoints and then their hands'."""

import re
from collections.abc import Mapping

import numpy as np

from vulcam.errors import UsageError
from vulcam.models.coco import LIMB_JOINTS, SIDES, chain
from vulcam.models.skeleton import Skeleton

_MATCHED = ("shoulder", "hip", "elbow", "wrist", "knee", "ankle", "ear")
#: Rows of `JointLayout.side_pairs`.
SHOULDERS, HIPS = 0, 1
_LEG, _HEAD = "hip|knee|ankle|toe|heel|foot", "eye|ear|mouth|face"
#: Those whose length never changes. Shoulders slide, and the spine bends.
RIGID_BONES = [
    *(bone for side in SIDES for bone in chain("*shoulder *elbow *wrist", side)),
    *(bone for side in SIDES for bone in chain("*hip *knee *ankle", side)),
    ("left_hip", "right_hip"),
]


class JointLayout:
    """Raises `UsageError` if the poses are not people's."""

    def __init__(self, skeletons: Mapping[str, Skeleton]) -> None:
        self.skeletons = {kind: skeletons[kind] for kind in ("poses", "hands") if kind in skeletons}
        self.body = body = skeletons["poses"]
        if missing := [name for name in LIMB_JOINTS if name not in body.names]:
            raise UsageError(
                f"Capture needs people's limbs, and the model's poses have no {missing[0]}. Use a model of "
                "bodies, or name its keypoints as COCO does."
            )
        hand = len(skeletons["hands"]) if "hands" in skeletons else 0
        left, right = len(body), len(body) + hand
        self.count = right + hand
        #: By side, the columns of a hand.
        self.hands = {"left": slice(left, right), "right": slice(right, self.count)} if hand else {}
        #: For each column, that of the other side.
        self.opposites = np.r_[body.opposites, right : self.count, left:right].astype(np.intp)
        #: For each column, which of arms (0), legs (1) and head (2) it changes sides with.
        self.limb_of = np.zeros(self.count, np.intp)
        self.limb_of[:left] = [
            1 if re.search(_LEG, name) else 2 if re.search(_HEAD, name) else 0 for name in body.names
        ]
        #: Columns x limbs: 1 for those of the body that have a side.
        self.limbs = np.eye(3)[self.limb_of] * (self.opposites != np.arange(self.count))[:, None]
        self.limbs[left:] = 0
        #: J x 2: a left joint's column and the right one's. People are matched by the points between them,
        #: which stay where they are when a network exchanges the sides.
        self.side_pairs = np.array([rows for name in _MATCHED if (rows := self.both(name))])
        #: B x 2: the columns at the ends of each rigid bone.
        self.bones = np.array([body.pair(bone) for bone in RIGID_BONES])
        #: The columns among those, and for each of them and each bone: 1 at its start, and -1 at its end.
        self.bone_columns = np.unique(self.bones)
        self.bone_signs = (self.bone_columns[:, None, None] == self.bones) @ np.array([1.0, -1.0])
        nose = [body.index("nose")] if "nose" in body.names else []
        ends = (nose, self.both("ear")), (self.both("big_toe") or self.both("foot_index"), self.both("heel"))
        #: Of the head and the feet, where the skeleton has them: the columns at the front, and at the back.
        self.forwards = [(front, back) for front, back in ends if front and back]

    def both(self, name: str) -> list[int]:
        """The columns of a left and a right joint, or none if the skeleton lacks them."""
        names = [f"{side}_{name}" for side in SIDES]
        return [self.body.index(each) for each in names] if {*names} <= {*self.body.names} else []
