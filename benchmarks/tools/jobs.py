"""What is measured: each job's frames, and the tools that do it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from benchmarks.tools import players
from benchmarks.tools.players import YOLO_POSE, Player, data_file

_FULL_HD = 1920, 1080
_CLIP_FRAMES = 24


@dataclass(frozen=True)
class ToolJob:
    description: str
    frames: Callable[[], list[np.ndarray]]
    tools: Mapping[str, Callable[[Iterator[np.ndarray]], Player]]
    cores: int | None = None


def _filled(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The picture as large as fits, on grey."""
    scale = min(size[0] / picture.shape[1], size[1] / picture.shape[0])
    left = (size[0] - scale * picture.shape[1]) / 2
    return cv2.warpAffine(picture, np.array([[scale, 0, left], [0, scale, 0]]), size, borderValue=(114,) * 3)


def _six_people() -> list[np.ndarray]:
    """Three of one couple, side by side."""
    couple = cv2.imread(str(data_file("photos/test_couple.jpg")))
    return [np.hstack([_filled(couple, (_FULL_HD[0] // 3, _FULL_HD[1]))] * 3)]


def _squats(size: tuple[int, int]) -> list[np.ndarray]:
    clip = cv2.VideoCapture(str(data_file("video/pose_squats.mp4")))
    return [_filled(clip.read()[1], size) for _ in range(_CLIP_FRAMES)]


JOBS = {
    "yolo": ToolJob(
        "a 1080p frame to poses with YOLO11n-pose",
        _six_people,
        {
            "vulcam": partial(players.vulcam_alone, file=YOLO_POSE),
            "ultralytics": players.ultralytics_pytorch,
            "cuda-graph": players.cuda_graph,
        },
    ),
    "six-people": ToolJob(
        "a 1080p frame to six poses with YOLOX-nano and RTMPose-s",
        _six_people,
        {
            "vulcam": partial(players.vulcam_alone, quality="plain"),
            "rtmlib": players.rtmlib_alone,
            "rtmlib-webgpu": partial(players.rtmlib_alone, on_webgpu=True),
        },
    ),
    "one-body": ToolJob(
        "one body in 3D, followed through 1080p frames",
        partial(_squats, _FULL_HD),
        {
            "vulcam": partial(players.vulcam_following, model="blazepose"),
            "mediapipe": players.mediapipe_following,
        },
    ),
    "two-cores": ToolJob(
        "one person followed through 720p frames with RTMPose-s, on two cores and no GPU",
        partial(_squats, (1280, 720)),
        {"vulcam": partial(players.vulcam_following, backend="cpu"), "rtmlib": players.rtmlib_following},
        cores=2,
    ),
}
