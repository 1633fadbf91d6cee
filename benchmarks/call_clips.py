"""The clips on which hiding effects are measured, and the measures of a mask over time."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import vulcam
from benchmarks import call_pictures as pictures
from vulcam.models.geometry import at_most
from vulcam.pipeline.frame import Frame

#: Each clip's file, and the frames that are taken from it.
FOOTAGE = {
    "signing": ("video/walk.mkv", range(89)),
    "squats": ("video/pose_squats.mp4", range(30)),
    "at a table": ("video/one-by-one-person-detection.mp4", range(220, 300)),
    "at a table, later": ("video/one-by-one-person-detection.mp4", range(1180, 1260)),
    "laboratory": ("mocap/lab/solo/cam2.mp4", range(0, 100, 2)),
    "two in a laboratory": ("mocap/lab/pair/cam1.mp4", range(0, 100, 2)),
}
_LONG_SIDE = 768
_SWAYING_FRAMES = 40
_NOISE = 2.0  # levels, as of a webcam in good light
_STILL_LEVELS = 3  # a place has not changed if its mean colour has moved by no more than this
_MARGIN = 0.01  # of the long side: this near to the reference's edge, nothing counts as wrong


class Clip(NamedTuple):
    name: str
    frames: list[Frame]
    mattes: list[Any] | None  # if it was put together from them


def clips(data: Path, limit: int | None, end: float | None) -> Iterator[Clip]:
    """`limit` real ones and as many portraits, each of at most `end` seconds."""
    for name, (path, numbers) in [*FOOTAGE.items()][:limit]:
        video = cv2.VideoCapture(str(data / path))
        rate = video.get(cv2.CAP_PROP_FPS) / numbers.step
        decoded = (video.read()[1] for _ in range(numbers.stop))
        taken = islice(islice(decoded, numbers.start, None, numbers.step), end and ceil(end * rate))
        yield Clip(name, _timed([*map(_smaller, taken)], rate), None)
    rooms, people = pictures.rooms(data), pictures.portraits(data)
    count = min(ceil(end * 30), _SWAYING_FRAMES) if end else _SWAYING_FRAMES
    for number, height in enumerate((0.9, 0.6, 0.9, 0.6, 0.9, 0.6)[:limit]):
        yield swaying(f"portrait {number + 1}", _smaller(rooms[3 * number]), people[number], height, count)


def swaying(
    name: str, room: Any, portrait: pictures.Sample, height: float, count: int = _SWAYING_FRAMES
) -> Clip:
    """A portrait that sways in a room, at 30 frames a second and with a camera's noise."""
    random = np.random.default_rng(0)
    samples = [pictures.set_in(room, portrait, height, 0.5 + 0.1 * np.sin(step / 8)) for step in range(count)]
    noisy = [
        (each + random.normal(0, _NOISE, each.shape)).clip(0, 255).astype(np.uint8) for each, _ in samples
    ]
    return Clip(name, _timed(noisy, 30), [matte for _, matte in samples])


def reference(clip: Clip, backend: str) -> list[Any]:
    """Its own mattes, or else those of `rvm`. Either way they are model-labelled."""
    if clip.mattes:
        return clip.mattes
    with vulcam.Pipeline("rvm", backend=backend, effect="replace", outputs="mask") as pipeline:
        return [result.mask for result in pipeline.stream(clip.frames)]


def flicker(frames: Sequence[Frame], masks: Sequence[Any]) -> int:
    """How often a pixel appears or vanishes between two frames, though the picture around it is unchanged."""
    count = 0
    for number in range(1, len(frames)):
        before, now = (cv2.blur(each.planes[0], (9, 9)) for each in frames[number - 1 : number + 1])
        has_changed = cv2.dilate(cv2.absdiff(before, now).max(axis=2), np.ones((9, 9))) > _STILL_LEVELS
        count += np.count_nonzero(((masks[number - 1] >= 128) != (masks[number] >= 128)) & ~has_changed)
    return count


def errors(frames: Sequence[Frame], masks: Sequence[Any], mattes: Sequence[Any]) -> list[float]:
    """Flicker, people who are hidden, and room that shows: each as a share of the people's area."""
    side = 2 * round(_MARGIN * max(masks[0].shape)) + 1
    margin, hidden, shown = np.ones((side, side)), 0, 0
    for mask, matte in zip(masks, mattes, strict=True):
        hidden += np.count_nonzero((mask < 128) & (cv2.erode(matte, margin) >= 128))
        shown += np.count_nonzero((mask >= 128) & (cv2.dilate(matte, margin) < 128))
    area = sum(np.count_nonzero(matte >= 128) for matte in mattes)
    return [count / area for count in (flicker(frames, masks), hidden, shown)]


def save_sheet(path: Path, images: Sequence[Any]) -> None:
    """Twenty of the pictures, five to a row."""
    chosen = [images[number * len(images) // 20] for number in range(20)]
    tiles = [cv2.resize(each, None, None, 0.5, 0.5, cv2.INTER_AREA) for each in chosen]
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(".jpg", np.vstack([np.hstack(tiles[row : row + 5]) for row in range(0, 20, 5)]))[1].tofile(
        path
    )


def _smaller(picture: Any) -> Any:
    return cv2.resize(picture, at_most(picture.shape[1::-1], _LONG_SIDE), interpolation=cv2.INTER_AREA)


def _timed(images: Sequence[Any], rate: float) -> list[Frame]:
    return [Frame((image,), index=number, timestamp=number / rate) for number, image in enumerate(images)]
