"""What an Ultralytics export says about itself. The values are Python literals: parsed, and never run."""

import ast
from dataclasses import dataclass
from types import UnionType
from typing import Any

from vulcam.errors import ModelError
from vulcam.models.coco import COCO, usual_skeleton
from vulcam.models.model import Model
from vulcam.models.skeleton import Skeleton

TASKS = ("detect", "pose", "segment")
_LONGEST_VALUE = 1_000_000  # characters; the names of ImageNet-21k's classes take half of that
_MOST_KEYPOINTS = 10_000


@dataclass(frozen=True)
class ExportMetadata:
    task: str
    labels: tuple[str, ...]
    stride: int
    long_side: int  # of the input that it was exported with
    #: Whether the graph picks its own best rows, as end-to-end and `nms=True` exports do.
    selects: bool
    skeleton: Skeleton | None
    values_per_keypoint: int


def is_export(model: Model) -> bool:
    return {"task", "names", "stride", "imgsz"} <= _texts(model).keys()


def head_of(model: Model) -> str:
    """The name of the network's last part, such as "Pose" or "Segment26". Old exports do not say."""
    return _texts(model).get("head", "")


def format_of(model: Model) -> str:
    """The format of its file: onnx, tflite or ncnn."""
    return _texts(model).get("format", "onnx")


def exported_size(model: Model) -> list[int] | None:
    """The input's width and height, if the metadata gives them."""
    match _literal(_texts(model).get("imgsz", "")):
        case [height, width] if _is_pair([height, width]):
            return [width, height]
    return None


def read_metadata(model: Model) -> ExportMetadata:
    """Raises a `ModelError` for a task that is not decoded, or a value that makes no sense."""
    texts = _texts(model)

    def parsed(key: str, kind: type | UnionType, default: object = None) -> Any:
        value = _literal(texts.get(key, repr(default)))
        require(key, isinstance(value, kind))
        return value

    def require(key: str, is_sound: object) -> None:
        if not is_sound:
            raise ModelError(
                f"{model.name} has no usable `{key}` in its metadata. Export it again with Ultralytics."
            )

    require("task", texts.get("task"))
    task = "RT-DETR" if "RTDETR" in head_of(model) else texts["task"]
    if task not in TASKS:
        raise ModelError(
            f"{model.name} is an Ultralytics {task[:40]!r} model, and a pipeline decodes only YOLO's "
            f"{', '.join(TASKS)}. Give it a decoder (docs/own-models.md), or run it in a Worker."
        )
    names, stride, sides = parsed("names", dict), parsed("stride", int), parsed("imgsz", list)
    names = {str(number): name for number, name in names.items()}  # JSON's keys are texts already
    require("names", names and names.keys() == set(map(str, range(len(names)))))
    require("stride", 0 < stride <= 256)
    require("imgsz", _is_pair(sides))
    skeleton, values = None, 0
    if task == "pose":
        shape = parsed("kpt_shape", list | tuple)
        require("kpt_shape", _is_pair(shape) and shape[0] <= _MOST_KEYPOINTS and shape[1] in (2, 3))
        skeleton, values = _skeleton(shape[0], parsed("kpt_names", object)), shape[1]
    selects = parsed("end2end", bool, False) or parsed("args", dict, {}).get("nms") is True
    labels = tuple(str(names[str(number)]) for number in range(len(names)))
    return ExportMetadata(task, labels, stride, max(sides), selects, skeleton, values)


def _texts(model: Model) -> dict[str, str]:
    """protobuf gives bytes for a value that is not valid text."""
    return {entry.key: str(entry.value) for entry in model.proto.metadata_props}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text) if len(text) <= _LONGEST_VALUE else None
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return None


def _is_pair(numbers: list[object]) -> bool:
    return len(numbers) == 2 and all(type(number) is int and number > 0 for number in numbers)


def _skeleton(count: int, stated: object) -> Skeleton:
    """The file's names are taken where every class has the same ones, and they are more than numbers.

    Ultralytics copies them from the data set's file unchecked. They should be a list for each class.
    """
    first, *others = stated.values() if isinstance(stated, dict) and stated else [stated]
    if not isinstance(first, list) or any(other != first for other in others):
        return usual_skeleton(count)
    names = tuple(map(str, first))
    if not len(names) == len(set(names)) == count or names == COCO.names or "".join(names).isdigit():
        return usual_skeleton(count)
    return Skeleton(names)
