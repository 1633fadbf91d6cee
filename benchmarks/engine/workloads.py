"""What is measured. `WORKLOADS[name]()` gives a model and its inputs, and takes another (width, height).

Those that are not generated are read from VULCAM_TEST_DATA.
"""

import os
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from benchmarks.engine.exports import ARCHITECTURES, exported
from benchmarks.engine.networks import fill_weights, mobilenet_v1, resnet50
from vulcam import load_model
from vulcam.models.families import family_of

Size = tuple[int, int]
Arrays = dict[str, NDArray[np.float32]]


class Workload(NamedTuple):
    model: onnx.ModelProto
    inputs: Arrays


def _workload(
    network: Callable[[], onnx.ModelProto], usual_size: Size | None, size: Size | None = None
) -> Workload:
    """Fix the input's shape and draw its values. A model that has a size of its own keeps it."""
    model = network()
    weights = {tensor.name for tensor in model.graph.initializer}
    (value,) = (value for value in model.graph.input if value.name not in weights)
    dimensions = value.type.tensor_type.shape.dim
    if usual_size:
        width, height = size or usual_size
        shape = (1, 3, height, width) if dimensions[1].dim_value == 3 else (1, height, width, 3)
        for dimension, length in zip(dimensions, shape, strict=True):
            dimension.dim_value = length
    image = np.random.default_rng(1).uniform(-1, 1, [dimension.dim_value for dimension in dimensions])
    return Workload(model, {value.name: image.astype(np.float32)})


def _read(path: str) -> onnx.ModelProto:
    return fill_weights(onnx.load(Path(os.environ["VULCAM_TEST_DATA"], path)))


def _file(path: str, usual_size: Size | None = None) -> Callable[..., Workload]:
    return partial(_workload, partial(_read, path), usual_size)


def _exported(name: str, size: Size | None = None) -> Workload:
    return _workload(partial(exported, name, size), None)


def on_a_photo(source: str | Path, size: Size | None = None) -> Workload:
    """A model that a pipeline recognises. What follows NonMaxSuppression has work only if there are people.

    `source` is a catalogue name, a path inside the test data, or an absolute one.
    """
    data = Path(os.environ["VULCAM_TEST_DATA"])
    family = family_of(load_model(data / source if Path(source).suffix else source))
    card, size = family.card, family.card.size or size or (family.default_size,) * 2
    photo = cv2.resize(
        cv2.imread(str(data / "photos/pexels-fauxels-3184419.jpg")), size, interpolation=cv2.INTER_AREA
    )
    values = (photo[..., :: -1 if card.channel_order == "rgb" else 1] - np.array(card.mean)) / card.std
    inputs = {card.input: np.ascontiguousarray(values.transpose(2, 0, 1)[None], np.float32)}
    model = _workload(partial(deepcopy, family.model.proto), size).model
    return Workload(model, inputs)


GENERATED: dict[str, Callable[..., Workload]] = {
    "mobilenet-050": partial(_workload, partial(mobilenet_v1, 0.5, 16), (641, 353)),
    "mobilenet-100": partial(_workload, partial(mobilenet_v1, 1.0, 16), (513, 513)),
    "mobilenet-075-s8": partial(_workload, partial(mobilenet_v1, 0.75, 8), (1281, 721)),
    "resnet50-s32": partial(_workload, partial(resnet50, 32), (257, 257)),
    "resnet50-s16": partial(_workload, partial(resnet50, 16), (513, 513)),
}
EXPORTED: dict[str, Callable[..., Workload]] = {name: partial(_exported, name) for name in ARCHITECTURES}
WORKLOADS = GENERATED | {
    "ssdlite": _file("graphs/ssdlite320_mobilenet_v3_large.graph.onnx"),
    "lraspp": _file("graphs/lraspp_mobilenet_v3_large.graph.onnx"),
    "deeplabv3": _file("graphs/deeplabv3_mobilenet_v3_large.graph.onnx"),
    "blazeface": _file("onnx/blazeface.onnx"),
    "bodypix-050-s8": _file("onnx/bodypix_050_stride8.onnx", (641, 353)),
    "face-landmark": _file("onnx/face_landmark.onnx"),
    "ultraface": _file("onnx/ultraface.onnx"),
    "yunet": _file("onnx/yunet_dynamic.onnx", (640, 480)),
    "selfie": _file("models/selfie/selfie_segmentation.onnx"),
    "selfie-landscape": _file("models/selfie/selfie_segmentation_landscape.onnx"),
    "yolox-nano": partial(on_a_photo, "yolox-nano"),
    "tinypose": partial(on_a_photo, "tinypose"),
    "yolo11n-pose": partial(on_a_photo, "standins/yolo11n-pose.onnx"),
    "rtmpose-t": partial(on_a_photo, "standins/rtmpose-t.onnx"),
    "rtmdet-nano": partial(on_a_photo, "onnx/rtmdet_nano_person.onnx"),
    "rtmo-t": partial(on_a_photo, "standins/rtmo-t.onnx"),
    "rtmo-t-pipeline": partial(on_a_photo, "standins/rtmo-t.onnx"),
}
#: For these, Vulcam runs the graph that a pipeline makes of the file, and the peers the file itself.
REWRITTEN = ("rtmo-t-pipeline",)
#: These give a row for each of their best places, whose scores all but tie.
RANKED = ("rt-detr", "d-fine")
