"""Reading JSON Lines back into results, with every value checked."""

import json
import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from vulcam.errors import ModelError, SourceError
from vulcam.models.coco import COCO, usual_skeleton
from vulcam.models.detections import Floats, checked_values
from vulcam.models.families import SKELETONS
from vulcam.models.families.mediapipe.fields import table_values
from vulcam.models.families.mediapipe.skeletons import FACE_WITH_IRISES, PART_SKELETONS
from vulcam.models.family import KINDS
from vulcam.models.skeleton import Skeleton
from vulcam.pipeline.preview import WITHOUT_FRAME
from vulcam.pipeline.result import DetectedObject, Pose, Result
from vulcam.pipeline.values import rows_of


def read_lines(path: Path) -> list[Result]:
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise SourceError(f"{path} cannot be opened ({error.strerror}). Check the path.") from None
    results = []
    for number, line in enumerate(lines, 1):
        try:
            results += [_result(json.loads(line))] if line.strip() else []
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            reason = f": {error}" if isinstance(error, _WrongValueError) else ""
            raise SourceError(
                f"Line {number} of {path} is not a result{reason}. Write the file with --json."
            ) from None
    results = _with_columns(results)
    return results if any(result.poses for result in results) else [*map(_without_poses, results)]


def _with_columns(results: list[Result]) -> list[Result]:
    """Tell each result what later ones hold, since a table takes its columns from the first."""
    things = [thing for result in results for kind in KINDS for thing in getattr(result, kind)]
    values = {name: value for thing in things for name, value in table_values(vars(thing)).items()}
    shapes = {name: np.shape(value) for name, value in values.items()}
    parts = {kind: each for result in results for kind, each in result.skeletons.items() if kind != "poses"}
    return [replace(result, value_shapes=shapes, part_skeletons=parts) for result in results]


def _without_poses(result: Result) -> Result:
    """Every line has `poses`. Where all are empty and other things were asked for, poses were not."""
    others = tuple(kind for kind in result.outputs if kind != "poses")
    return replace(result, outputs=others, skeleton=None) if others and result.skeleton is COCO else result


class _WrongValueError(ValueError):
    """A value in a line is not of the kind that its key takes."""


def _checked(key: str, value: Any, kind: type) -> Any:
    """Types are compared exactly, since a bool is an int. A whole number will do for a float."""
    is_number = type(value) in (int, float) and math.isfinite(value)
    if not (is_number if kind is float else type(value) is kind):
        expected = {
            int: "a whole number",
            float: "a number",
            str: "text",
            list: "a list",
            bool: "true or false",
            dict: "an object",
        }[kind]
        raise _WrongValueError(f"`{key}` has {json.dumps(value)[:40]} where {expected} belongs")
    return value


def _result(record: dict[str, Any]) -> Result:
    types = {"frame": int, "time": float, "width": int, "height": int, "poses": list, "source": str}
    frame, time, width, height, _, source = (_checked(key, record[key], kind) for key, kind in types.items())
    skeleton = _skeleton(json.dumps(record["skeleton"])) if "skeleton" in record else COCO
    things: dict[str, Any] = {
        kind: [
            _object(each)
            if kind == "objects"
            else _pose(each, skeleton if kind == "poses" else _part_skeleton(kind, each))
            for each in _checked(kind, record[kind], list)
        ]
        for kind in KINDS
        if kind in record
    }
    return Result(
        frame,
        time,
        width,
        height,
        **things,
        source=source,
        outputs=tuple(things),
        skeleton=skeleton,
        preview=WITHOUT_FRAME,
        mirrored=_checked("mirrored", record.get("mirrored", False), bool),
    )


@lru_cache(16)
def _skeleton(text: str) -> Skeleton:
    record = json.loads(text)
    for known in SKELETONS:  # These have angles, pairs and sigmas, which a line leaves out.
        if (record["name"], tuple(record["names"])) == (known.name, known.names):
            return known
    return Skeleton(record["names"], record["bones"], name=_checked("name", record["name"], str))


def _part_skeleton(kind: str, record: dict[str, Any]) -> Skeleton:
    """A line does not spell out the skeleton of hands or faces."""
    count = len(_checked("keypoints", record["keypoints"], list))
    known = (PART_SKELETONS[kind], FACE_WITH_IRISES)
    return next((each for each in known if len(each) == count), None) or usual_skeleton(count)


def _numbers(key: str, value: Any, shape: tuple[int, ...], meaning: str) -> Floats:
    rows = _checked(key, value, list) if len(shape) > 1 else [value]
    rows = [[_checked(key, number, float) for number in _checked(key, row, list)] for row in rows]
    if len(value) != shape[0] or any(len(row) != shape[-1] for row in rows):
        raise _WrongValueError(f"`{key}` is not {meaning}")
    return np.array(rows, np.float32).reshape(shape)


def _common(record: dict[str, Any]) -> dict[str, Any]:
    """Poses that 0.1.0 wrote have no box."""
    box = {"box": _numbers("box", record["box"], (4,), "x0, y0, x1 and y1")} if "box" in record else {}
    return {
        "id": _checked("id", record["id"], int),
        "score": _checked("score", record["score"], float),
        "bridged": _checked("bridged", record.get("bridged", False), bool),
        "values": {
            name: _value(name, each)
            for name, each in _checked("values", record.get("values", {}), dict).items()
        },
        **box,
    }


def _value(name: str, value: Any) -> Any:
    try:
        return rows_of(checked_values({name: [value]}, 1), 1)[0][name]
    except ModelError:
        raise _WrongValueError(f"the value {name!r} is neither numbers nor text") from None


def _pose(record: dict[str, Any], skeleton: Skeleton) -> Pose:
    count = len(skeleton)
    more = {
        key: _checked(key, record[key], kind)
        for key, kind in (("side", str), ("owner", int), ("gesture", str), ("blendshapes", dict))
        if key in record
    }
    for weight in more.get("blendshapes", {}).values():
        _checked("blendshapes", weight, float)
    if "head" in record:
        more["head"] = _numbers("head", record["head"], (4, 4), "4 rows of 4 numbers")
    if "world" in record:
        more["world"] = _numbers("world", record["world"], (count, 3), f"{count} times x, y and z")
    keypoints = _numbers("keypoints", record["keypoints"], (count, 3), f"{count} times x, y and score")
    return Pose(**_common(record), keypoints=keypoints, skeleton=skeleton, **more)


def _object(record: dict[str, Any]) -> DetectedObject:
    class_id, label = _checked("class_id", record["class_id"], int), _checked("label", record["label"], str)
    return DetectedObject(**_common(record), class_id=class_id, label=label)
