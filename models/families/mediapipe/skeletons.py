"""The keypoints of MediaPipe's body, hand and face. Left and right are the person's own."""

from itertools import pairwise

from vulcam.models.coco import COCO, LIMB_ANGLES, LIMB_BONES, SIDES, chain
from vulcam.models.skeleton import Skeleton

_BODY_NAMES = [
    "nose",
    *(f"{side}_{name}" for side in SIDES for name in ("eye_inner", "eye", "eye_outer")),
    *("left_ear", "right_ear", "mouth_left", "mouth_right"),
    *(
        f"{side}_{name}"
        for name in (
            "shoulder",
            "elbow",
            "wrist",
            "pinky",
            "index",
            "thumb",
            "hip",
            "knee",
            "ankle",
            "heel",
            "foot_index",
        )
        for side in SIDES
    ),
]
_BODY_CHAINS = (
    "nose *eye_inner *eye *eye_outer *ear",
    "*thumb *wrist *pinky *index *wrist",
    "*ankle *heel *foot_index *ankle",
)


def _body_sigma(name: str) -> float:
    """COCO's. The points that it lacks count as its eyes do on the head, and as its wrists elsewhere."""
    is_on_head = _BODY_NAMES.index(name) < _BODY_NAMES.index("left_shoulder")
    return COCO.sigmas[COCO.index(name if name in COCO.names else "left_eye" if is_on_head else "left_wrist")]


BODY = Skeleton(
    _BODY_NAMES,
    bones=[
        *LIMB_BONES,
        ("mouth_left", "mouth_right"),
        *(bone for names in _BODY_CHAINS for side in SIDES for bone in chain(names, side)),
    ],
    sigmas=map(_body_sigma, _BODY_NAMES),
    angles=LIMB_ANGLES | {f"{side}_ankle": [f"{side}_knee", f"{side}_foot_index"] for side in SIDES},
    name="blazepose",
)

_FINGERS = [
    [f"thumb_{joint}" for joint in ("cmc", "mcp", "ip", "tip")],
    *(
        [f"{finger}_{joint}" for joint in ("mcp", "pip", "dip", "tip")]
        for finger in ("index_finger", "middle_finger", "ring_finger", "pinky")
    ),
]
HAND = Skeleton(
    ["wrist", *(name for finger in _FINGERS for name in finger)],
    bones=[
        *(bone for finger in _FINGERS for bone in pairwise(finger)),
        *pairwise(["thumb_cmc", "wrist", *(finger[0] for finger in _FINGERS[1:]), "wrist"]),
    ],
    sigmas=[0.015] * 21,
    angles={
        joint: (before, after)
        for finger in _FINGERS
        for before, joint, after in zip(["wrist", *finger], finger, finger[1:], strict=False)
    },
    name="hand",
)

# Lines through the mesh: the face's outline, the outer and inner lips, the eyes, the brows and the nose.
_CONTOURS = (
    "10 338 297 332 284 251 389 356 454 323 361 288 397 365 379 378 400 377 152 148 176 149 150 136 172 58 "
    "132 93 234 127 162 21 54 103 67 109 10",
    "61 146 91 181 84 17 314 405 321 375 291 409 270 269 267 0 37 39 40 185 61",
    "78 95 88 178 87 14 317 402 318 324 308 415 310 311 312 13 82 81 80 191 78",
    "263 249 390 373 374 380 381 382 362 398 384 385 386 387 388 466 263",
    "33 7 163 144 145 153 154 155 133 173 157 158 159 160 161 246 33",
    "300 293 334 296 336",
    "70 63 105 66 107",
    "168 6 197 195 5 4 1",
    "98 97 2 326 327",
)
# Four points around each iris. Their centres are 468, the person's right, and 473.
_IRISES = ("469 470 471 472 469", "474 475 476 477 474")


def _face(count: int, contours: tuple[str, ...], name: str) -> Skeleton:
    return Skeleton(
        [f"point_{number}" for number in range(count)],
        bones=[bone for contour in contours for bone in pairwise(map(int, contour.split()))],
        sigmas=[0.008] * count,
        angles={},
        name=name,
    )


FACE = _face(468, _CONTOURS, "face")
FACE_WITH_IRISES = _face(478, _CONTOURS + _IRISES, "face-with-irises")

#: The skeleton of each kind of thing that has only one.
PART_SKELETONS = {"hands": HAND, "faces": FACE}
