"""Results in the types of supervision and pandas. Each package is imported only when it is asked for."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from vulcam.errors import UsageError
from vulcam.models.angles import ALL_ANGLES, angle_names, chosen_angles
from vulcam.models.families.mediapipe.fields import table_values
from vulcam.models.family import KINDS
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.measuring.joint_poses import feet_by_id, pose_with
from vulcam.pipeline.result import DetectedObject, Pose, Result
from vulcam.pipeline.tracking.details import WITH_FEET
from vulcam.pipeline.values import cells_of, column_names

_CLASS_NAMES = {"poses": "person", "hands": "hand", "faces": "face"}
_COLUMNS = ("frame", "time", "kind", "id", "score", "bridged", "x0", "y0", "x1", "y1")


def to_detections(result: Result, kind: str | None = None) -> Any:
    """A `supervision.Detections` of one of the result's lists: by default its poses, or else its objects.

    It has masks if the result has the `people` map, and that map is of this list.
    """
    kind = _checked(kind or result.main_kind, KINDS)
    things: list[Any] = getattr(result, kind)
    has_masks = result.people is not None and kind == result.with_private().main_kind
    labels = np.array([_CLASS_NAMES.get(kind) or thing.label for thing in things], str)
    return _package("supervision").Detections(
        xyxy=np.array([thing.box for thing in things], np.float32).reshape(-1, 4),
        mask=result.people == np.arange(1, len(things) + 1)[:, None, None] if has_masks else None,
        confidence=np.array([thing.score for thing in things], np.float32),
        class_id=np.array([thing.class_id if kind == "objects" else 0 for thing in things], int),
        tracker_id=np.array([thing.id for thing in things], int),
        data={**_stacked_values(things), "class_name": labels},
    )


def to_keypoints(result: Result, kind: str = "poses") -> Any:
    """A `supervision.KeyPoints` of the result's poses, hands or faces. Their ids are `data["tracker_id"]`."""
    poses: list[Pose] = getattr(result, _checked(kind, _CLASS_NAMES))
    if not poses:
        return _package("supervision").KeyPoints.empty()
    keypoints = np.array([pose.keypoints for pose in poses])
    return _package("supervision").KeyPoints(
        xy=keypoints[..., :2],
        class_id=np.zeros(len(poses), int),
        keypoint_confidence=keypoints[..., 2],
        detection_confidence=np.array([pose.score for pose in poses], np.float32),
        visible=keypoints[..., 2] >= SURE_SCORE,
        data={**_stacked_values(poses), "tracker_id": np.array([pose.id for pose in poses])},
    )


def to_dataframe(results: Iterable[Result], angles: str | Sequence[str] = ()) -> Any:
    """A `pandas.DataFrame` with a row for each thing in each frame, and a column for each of `angles`."""
    pandas, joints = _package("pandas"), [angles] if isinstance(angles, str) else angles
    rows, values, skeletons = [], [], {}
    for result in results:
        skeletons.update(result.skeletons)
        if feet := feet_by_id(result):
            skeletons[WITH_FEET] = result.private[WITH_FEET][0].skeleton
        for kind in result.kinds:
            for thing in getattr(result, kind):
                first = (result.index, result.timestamp, kind.removesuffix("s"), thing.id, thing.score)
                row = dict(zip(_COLUMNS, (*first, thing.bridged, *thing.box.tolist()), strict=True))
                rows.append(row | _own_cells(thing, feet.get(thing.id) if kind == "poses" else None, joints))
                values.append(cells_of(table_values(vars(thing))))
    chosen_angles(joints if skeletons else (), skeletons.values())  # It refuses a misspelt joint.
    table = pandas.DataFrame(rows, columns=None if rows else _COLUMNS)
    names = column_names([cell for each in values for cell in each], table.columns)
    return table.join(
        pandas.DataFrame({name: [each.get(cell) for each in values] for cell, name in names.items()})
    )


def _stacked_values(things: Sequence[Pose | DetectedObject]) -> dict[str, Any]:
    return {
        name: np.array([each.values[name] for each in things]) for one in things[:1] for name in one.values
    }


def _own_cells(thing: Pose | DetectedObject, feet: Pose | None, joints: Sequence[str]) -> dict[str, object]:
    if isinstance(thing, DetectedObject):
        return {"class_id": thing.class_id, "label": thing.label}
    cells: dict[str, object] = {
        name: value for name, value in (("side", thing.side), ("owner", thing.owner)) if value is not None
    }
    for points, axes in (
        (thing.keypoints, ("x", "y", "score")),
        (thing.world, ("world_x", "world_y", "world_z")),
    ):
        if points is not None:
            names = (f"{name}_{axis}" for name in thing.skeleton.names for axis in axes)
            cells.update(zip(names, points.ravel().tolist(), strict=True))
    for joint in dict.fromkeys([*angle_names(thing.skeleton), *joints]):
        if (joint in joints or ALL_ANGLES in joints) and (pose := pose_with(joint, thing, feet)):
            cells[f"{joint}_angle"] = np.nan if (angle := pose.angle(joint)) is None else angle
    return cells


def _checked(kind: str, known: Iterable[str]) -> str:
    if kind not in known:
        raise UsageError(f"Cannot convert {kind!r}. Choose from {', '.join(known)}.")
    return kind


def _package(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise UsageError(f"This needs {name} ({error}). Install it: pip install {name}") from error
