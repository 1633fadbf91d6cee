"""Frames, clips and cameras that are made from the files in VULCAM_TEST_DATA."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import count, cycle, islice
from math import ceil, sqrt
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.call_pictures import read
from benchmarks.options import data_folder
from vulcam.pipeline.frame import Frame, Frames
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.live import LiveSource

Size = tuple[int, int]


def whole_body() -> np.ndarray:
    return read(data_folder() / "photos/pose.jpg")[150:, 200:800]


def close_up() -> np.ndarray:
    """Somebody whose face and hands are large."""
    return read(data_folder() / "portraits/p_07141906.jpg")


def face() -> np.ndarray:
    return read(data_folder() / "photos/portrait.jpg")


def crowd(size: Size, people: int, photo: np.ndarray, shift: int = 0) -> list[np.ndarray]:
    """A loop of BGR frames in which copies of the photo stand in rows, and sway a little."""
    columns = min(ceil(sqrt(people * size[0] / size[1])), people)
    rows = ceil(people / columns)
    scale = min(size[0] // columns / photo.shape[1], size[1] // rows / photo.shape[0])
    person = cv2.resize(photo, (int(scale * photo.shape[1]), int(scale * photo.shape[0])))
    picture, (height, width) = np.full((size[1], size[0], 3), 128, np.uint8), person.shape[:2]
    for row, column in (divmod(number, columns) for number in range(people)):
        picture[row * height : (row + 1) * height, column * width : (column + 1) * width] = person
    margin = (size[0] - columns * width) // 2
    return [np.roll(picture, margin + shift + step, 1) for step in (0, 1, 2, 1)]


def views_of(scene: Path, size: Size, frames: int) -> dict[str, list[np.ndarray]]:
    """By camera, a loop of BGR frames: the first few of its file, and the same backwards."""
    views = {}
    for path in sorted(scene.glob("cam*.mp4")):
        with open_source(path) as file:
            pictures = [cv2.resize(frame.to_bgr(), size) for frame in islice(file, frames)]
        views[path.stem] = pictures + pictures[-2:0:-1]
    return views


def write_clip(path: Path, size: Size, frames: Iterable[np.ndarray], rate: int | Fraction = 30) -> Path:
    """BGR frames as H.264."""
    with av.open(path, "w") as file:
        stream = file.add_stream(
            "libx264", rate, options={"preset": "veryfast"}, width=size[0], height=size[1]
        )
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        file.mux(stream.encode())
    return path


def shortened(scene: Path, folder: Path, end: float | None) -> list[Path]:
    """A scene's files, or copies of their first seconds, since `capture` surveys all of a file."""
    paths = sorted(scene.glob("cam*.mp4"))
    if not end:
        return paths
    (folder := folder / scene.name).mkdir()
    for path in paths:
        with av.open(path) as file:
            video = file.streams.video[0]
            frames = islice(file.decode(video), ceil(end * video.average_rate))
            pictures = (frame.to_ndarray(format="bgr24") for frame in frames)
            write_clip(folder / path.name, (video.width, video.height), pictures, video.average_rate)
    return [folder / path.name for path in paths]


class LoopingCamera(LiveSource):
    """Plays BGR pictures in real time: as a webcam gives them, or with `is_i420` as a decoder does."""

    def __init__(self, pictures: Sequence[np.ndarray], rate: float, *, is_i420: bool = False) -> None:
        super().__init__("generated camera")
        self._planes = [_i420(each) if is_i420 else (each,) for each in pictures]
        self._format, self.rate = "i420" if is_i420 else "bgr", rate
        self._start()

    def _connect(self) -> Frames:
        return self._in_real_time(
            Frame(planes, self._format, timestamp=index / self.rate, matrix="bt601")
            for index, planes in zip(count(), cycle(self._planes))
        )


def _i420(picture: np.ndarray) -> tuple[np.ndarray, ...]:
    height, width = picture.shape[:2]
    planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
    return planes[:height], *planes[height:].reshape(2, height // 2, width // 2)
