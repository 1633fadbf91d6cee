"""The skeleton and the classes of the COCO data set, on which most models are trained."""

from itertools import pairwise

from vulcam.models.skeleton import Keypoint, Skeleton, numbered

SIDES = ("left", "right")


def chain(names: str, side: str = "") -> list[tuple[str, str]]:
    """The bones from each of these keypoints to the next. A * in a name stands for the side and a _."""
    return list(pairwise(names.replace("*", f"{side}_").split()))


_PAIRED = {
    "eye": 0.025,
    "ear": 0.035,
    "shoulder": 0.079,
    "elbow": 0.072,
    "wrist": 0.062,
    "hip": 0.107,
    "knee": 0.087,
    "ankle": 0.089,
}  # with their sigmas
_JOINTS = {
    "shoulder": ("elbow", "hip"),
    "elbow": ("shoulder", "wrist"),
    "hip": ("shoulder", "knee"),
    "knee": ("hip", "ankle"),
}
#: The angles of arms and legs, for every skeleton that has these names.
LIMB_ANGLES: dict[Keypoint, list[str]] = {
    f"{side}_{joint}": [f"{side}_{end}" for end in ends] for joint, ends in _JOINTS.items() for side in SIDES
}
#: The limbs and a closed torso, likewise.
LIMB_BONES = [
    *(bone for side in SIDES for bone in chain("*wrist *elbow *shoulder *hip *knee *ankle", side)),
    ("left_shoulder", "right_shoulder"),
    ("left_hip", "right_hip"),
]

COCO = Skeleton(
    ["nose", *(f"{side}_{name}" for name in _PAIRED for side in SIDES)],
    bones=[*chain("left_ear left_eye nose right_eye right_ear"), *LIMB_BONES],
    sigmas=[0.026, *(sigma for sigma in _PAIRED.values() for _ in SIDES)],
    angles=LIMB_ANGLES,
    name="coco",
)
LIMB_JOINTS = COCO.names[5:]  # from the shoulders down

COCO_CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow",
    "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie", "suitcase", "frisbee",
    "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard",
    "tennis racket", "bottle", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple",
    "sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch",
    "potted plant", "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard",
    "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip
#: By class id and label. The data set numbers its categories from 1 to 90, and leaves ten numbers out.
COCO_CATEGORY_IDS = dict(
    zip(
        enumerate(COCO_CLASSES),
        sorted({*range(1, 91)} - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}),
        strict=True,
    )
)


def usual_skeleton(count: int) -> Skeleton:
    """For keypoints that come with no skeleton: COCO's if there are as many, and else numbers."""
    return COCO if count == len(COCO) else numbered(count)
