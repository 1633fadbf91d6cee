"""The pictures on which hiding effects are measured and tested, with their true masks."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

#: A picture, and where its people are.
Sample = tuple[Any, Any]


def read(path: Path) -> Any:
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)


def rooms(data: Path, limit: int | None = None) -> list[Any]:
    return [read(path) for path in sorted((data / "rooms").glob("*.jpg"))[:limit]]


def portraits(data: Path, limit: int | None = None) -> list[Sample]:
    """Their mattes run from 0 to 255."""
    paths = sorted((data / "portraits").glob("*.jpg"))[:limit]
    return [(read(path), read(path.with_suffix(".png"))[..., 0]) for path in paths]


def set_in(room: Any, portrait: Sample, height: float, across: float = 0.5) -> Sample:
    """The room with the person at its lower edge. `height` and `across` are shares of the room's sides."""
    scale = min(height * room.shape[0] / portrait[0].shape[0], room.shape[1] / portrait[0].shape[1])
    person, alpha = (cv2.resize(each, None, None, scale, scale, cv2.INTER_AREA) for each in portrait)
    left = round(across * (room.shape[1] - person.shape[1]))
    place = np.s_[room.shape[0] - len(person) :, left : left + person.shape[1]]
    picture, matte = room.copy(), np.zeros(room.shape[:2], np.uint8)
    picture[place] = picture[place] + alpha[..., None] / 255 * (person.astype(int) - picture[place]) + 0.5
    matte[place] = alpha
    return picture, matte


def far_portraits(data: Path, limit: int | None = None) -> list[Sample]:
    """Each room with one of the portraits, a third as high as it, at the left, the middle or the right."""
    people = portraits(data)
    return [
        set_in(room, people[number % len(people)], 1 / 3, (0.2, 0.5, 0.8)[number // 2 % 3])
        for number, room in enumerate(rooms(data, limit))
    ]


def coco(data: Path, limit: int | None = None) -> Iterator[tuple[Any, list[dict[str, Any]]]]:
    """Each photo, with the annotations of its people."""
    labels = json.loads((data / "coco/person_keypoints.json").read_text(encoding="utf-8"))
    for photo in sorted(labels["images"], key=lambda photo: photo["file_name"])[:limit]:
        people = [each for each in labels["annotations"] if each["image_id"] == photo["id"]]
        yield read(data / "coco" / photo["file_name"]), people


def shapes_of(picture: Any, people: list[dict[str, Any]]) -> Any:
    """For each annotated person, which pixels are theirs."""
    from pycocotools import mask

    shapes = [mask.decode(mask.frPyObjects(each["segmentation"], *picture.shape[:2])) for each in people]
    return np.array([np.atleast_3d(each).any(axis=2) for each in shapes])


def coco_masks(data: Path, limit: int | None = None) -> Iterator[Sample]:
    for picture, people in coco(data, limit):
        yield picture, shapes_of(picture, people).any(axis=0) * np.uint8(255)
