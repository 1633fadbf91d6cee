"""Calibrations in Anipose's TOML, which Pose2Sim and FreeMoCap share, and in Caliscope's own."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np

from vulcam.errors import UsageError, distinct_names
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.sinks.file import partial_name, publish, refuse_to_replace, writing
from vulcam.pipeline.toml_files import reading_toml

_MOST_BYTES = 1 << 22  # A calibration has a few thousand, so a larger file is a video given by mistake.
_DISTORTION_COUNTS = (4, 5, 8, 12, 14)  # OpenCV returns its rational model's 8 with zeros after them.


def read_cameras(path: str | os.PathLike[str], *, lenses_only: bool = False) -> list[CameraModel]:
    """The file's cameras, in its own units. With `lenses_only` they need no place, and get none.

    Tables named `cam_0`, `cam_1` and so on are in the order of their numbers, and others in the file's.
    """
    with reading_toml(path):
        with Path(path).open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise UsageError("It is too large for a calibration. Give the TOML file of the cameras.")
        tables = _camera_tables(tomllib.loads(content.decode("utf-8-sig")))
        return [_camera(key, table, lenses_only) for key, table in tables.items()]


def write_cameras(
    path: str | os.PathLike[str],
    cameras: Sequence[CameraModel],
    *,
    metadata: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    import tomlkit  # Reading starts sooner without it.

    digits = len(str(len(cameras) - 1))  # Anipose sorts the tables as text.
    tables: dict[str, Any] = {
        f"cam_{number:0{digits}}": {
            "name": camera.name,
            "size": list(camera.size),
            **{
                key: getattr(camera, key).tolist()
                for key in ("matrix", "distortions", "rotation", "translation")
            },
            "fisheye": camera.fisheye,
        }
        for number, camera in enumerate(cameras)
    }
    path = Path(path)
    if not overwrite and os.path.lexists(path):
        raise refuse_to_replace(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        text = tomlkit.dumps(tables | {"metadata": dict(metadata or {})})
        partial_name(path).write_text(text, encoding="utf-8", errors="replace")
    publish({partial_name(path): path}, overwrite=overwrite)


def camera_names(sources: Sequence[object]) -> list[str]:
    """What a calibration calls each source: a file's name without its suffix, a number, or a URL.

    Where two files share that name, as in `left/clip.mp4` and `right/clip.mp4`, their folders' names serve.
    """
    names = distinct_names(sources)
    paths = [None if "://" in name else PureWindowsPath(name) for name in names]  # It knows both slashes.
    for part in map(attrgetter, ("stem", "parent.name")):
        short = [part(path) if path else name for path, name in zip(paths, names, strict=True)]
        if all(short) and len(set(short)) == len(short):
            return short
    return names


def cameras_for(sources: Sequence[object], cameras: Sequence[CameraModel]) -> list[CameraModel]:
    """Each source's camera: by name if each has one, as `cam2` or `walk_cam2.mp4` has; else by order."""
    names = camera_names(sources)
    named = [_named(name, cameras) for name in names]
    found = [camera for camera in named if camera]
    if len(set(found)) == len(sources):
        return found
    if len(sources) != len(cameras):
        raise UsageError(
            f"The calibration has {len(cameras)} cameras ({', '.join(each.name for each in cameras)}) for "
            f"{len(sources)} sources ({', '.join(names)}). Give one source for each, in that order, or name "
            "each file after its camera."
        )
    for name, own, camera in zip(names, named, cameras, strict=True):
        # A webcam's number changes from day to day, and a name that two sources share tells nothing.
        if own and own is not camera and found.count(own) == 1 and not name.isdecimal():
            raise UsageError(
                f"{name} is named after the camera {own.name}, but stands in the place of {camera.name}. "
                "Give the sources in the calibration's order, or name every one after its camera."
            )
    return list(cameras)


def _named(name: str, cameras: Sequence[CameraModel]) -> CameraModel | None:
    name, names = _comparable(name), {each: _comparable(each.name) for each in cameras}
    parts = [part for part in names.values() if part == name or _is_part(part, name)]
    # `jump_front_left` is named after `front_left`, and not after `front` too.
    longest = {part for part in parts if not any(part in other and part != other for other in parts)}
    matches = [each for each in cameras if names[each] in longest]
    return matches[0] if len(matches) == 1 else None


def _comparable(name: str) -> str:
    """macOS may spell an accent in a file's name as a character of its own."""
    return unicodedata.normalize("NFC", name.casefold())


def _is_part(part: str, name: str) -> bool:
    """A short number or one Latin letter is too common in files' names to count."""
    is_common = re.fullmatch(r"[0-9]{0,2}|[a-z]", part)
    return not is_common and bool(re.search(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", name))


def _camera_tables(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    if isinstance(document.get("cameras"), dict):  # Caliscope's, which calls its videos cam_N.mp4
        document = {f"cam_{key}": table for key, table in document["cameras"].items()}
    tables = {
        key: table
        for key, table in document.items()
        if isinstance(table, dict)
        and key != "metadata"
        and table.keys() & {"matrix", "size", "distortions"}  # Caliscope's [stereo_1_2] has only a place.
        and table.get("ignore") is not True
    }
    if not tables:
        raise UsageError("It has no camera. Give a file from `vulcam calibrate`, or one in Anipose's format.")
    if all(re.fullmatch(r"cam_[0-9]{1,9}", key) for key in tables):
        return dict(sorted(tables.items(), key=lambda item: int(item[0][4:])))
    return tables


def _camera(key: str, table: dict[str, Any], lenses_only: bool) -> CameraModel:
    def numbers(name: str, *counts: int) -> Array:
        if table.get(name, "null") == "null":  # Caliscope has written that for what it has not found yet.
            raise UsageError(f"[{key}] has no {name}. Finish the calibration, or take that camera out.")
        try:
            values = np.array(table[name], np.float64).ravel()
        except (TypeError, ValueError, OverflowError):
            values = np.zeros(0)
        if len(values) not in counts or not np.isfinite(values).all():
            raise UsageError(f"The {name} of [{key}] must be {' or '.join(map(str, counts))} numbers.")
        return values

    fisheye = table.get("fisheye", False)
    if not isinstance(fisheye, bool):
        raise UsageError(f"fisheye in [{key}] must be true or false, with no quotes.")
    width, height = (round(side) for side in numbers("size", 2))  # Pose2Sim writes 1088.0.
    if min(width, height) < 1:
        raise UsageError(f"The size of [{key}] must be a width and a height in pixels.")
    matrix = numbers("matrix", 9).reshape(3, 3)
    if min(matrix[0, 0], matrix[1, 1]) <= 0 or matrix[2].tolist() != [0, 0, 1]:
        raise UsageError(f"The matrix of [{key}] must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], in pixels.")
    matrix[0, 1] = matrix[1, 0] = 0  # OpenCV, with which all of these tools project, ignores a skew too.
    distortions = numbers("distortions", *((4,) if fisheye else _DISTORTION_COUNTS))
    if distortions[8:].any():
        raise UsageError(f"[{key}] has a thin prism or a tilted sensor. Calibrate it without those terms.")
    rotation = translation = np.zeros(3)
    if not lenses_only:
        rotation, translation = numbers("rotation", 3, 9), numbers("translation", 3)
    if len(rotation) == 9:
        turn = rotation.reshape(3, 3)
        if not np.allclose(turn @ turn.T, np.eye(3), atol=0.01) or np.linalg.det(turn) < 0:
            raise UsageError(f"The rotation of [{key}] must be a Rodrigues vector or a rotation matrix.")
        rotation = np.asarray(cv2.Rodrigues(turn)[0], np.float64).ravel()
    name = str(table.get("name", key))
    return CameraModel(name, (width, height), matrix, distortions[:8], rotation, translation, fisheye)
