"""The human body as PoseNet and BodyPix see it. Left is always the subject's own left."""

import numpy as np
from numpy.typing import NDArray

_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
KEYPOINTS = ("nose", *(f"{side}_{name}" for name in _PAIRED for side in ("left", "right")))
KEYPOINT_COUNT = len(KEYPOINTS)
# What each keypoint is called in a mirror.
OPPOSITES = np.array([0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15])
# How far a keypoint may stray, relative to the person's size: twice COCO's sigmas.
TOLERANCES = 2 * np.array([0.026, *np.repeat([0.025, 0.035, 0.079, 0.072, 0.062, 0.107, 0.087, 0.089], 2)])

# Parent and child, in the order of the displacement channels.
EDGES = (
    (0, 1), (1, 3), (0, 2), (2, 4), (0, 5), (5, 7), (7, 9), (5, 11),
    (11, 13), (13, 15), (0, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16),
)  # fmt: skip
# What is drawn: the limbs, the face and a closed torso, with no lines from nose to shoulders.
BONES = (*(edge for edge in EDGES if edge not in ((0, 5), (0, 6))), (5, 6), (11, 12))


def _sides(limb: str) -> list[str]:
    return [f"{side}_{limb}_{face}" for side in ("left", "right") for face in ("front", "back")]


PARTS = (
    "left_face", "right_face", *_sides("upper_arm"), *_sides("lower_arm"), "left_hand", "right_hand",
    "torso_front", "torso_back", *_sides("upper_leg"), *_sides("lower_leg"), "left_foot", "right_foot",
)  # fmt: skip


def _routes() -> NDArray[np.intp]:
    parents = {child: (parent, edge) for edge, (parent, child) in enumerate(EDGES)}
    routes = np.full((KEYPOINT_COUNT, KEYPOINT_COUNT), -1)
    for child, (_, edge) in parents.items():
        routes[child] = len(EDGES) + edge
    for goal in range(KEYPOINT_COUNT):
        routes[goal, goal], keypoint = -1, goal
        while keypoint in parents:
            keypoint, edge = parents[keypoint]
            routes[keypoint, goal] = edge
    return routes


# The edges form a tree, so one path joins any two keypoints. ROUTES[at, goal] is its first step:
# e goes forward along edge e, 16 + e goes backward along it, and -1 has arrived.
ROUTES = _routes()
STEP_ENDS = np.array([child for _, child in EDGES] + [parent for parent, _ in EDGES])
