"""YOLOX (Ge and others, 2021), as Megvii's script exports it: boxes of any number of classes."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np
import onnx

from vulcam.models.card_settings import CardSettings
from vulcam.models.coco import COCO_CLASSES
from vulcam.models.detections import Detections, Floats, boxes_from_centres
from vulcam.models.detector import Detector
from vulcam.models.extension import Extension
from vulcam.models.family import CatalogueEntry, Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model
from vulcam.models.structure import constant_named, writers

STRIDES = (8, 16, 32)
_URL = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
_PINS = {
    "yolox_nano.onnx": "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
    "yolox_tiny.onnx": "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7",
    "yolox_s.onnx": "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
}


class Yolox(Detector):
    """The output has a row for each cell of three grids: x, y, log width, log height, objectness, classes."""

    name = "yolox"
    catalogue = {
        f"yolox-{size}": CatalogueEntry(
            "objects",
            "yolox",
            {None: f"yolox_{size}.onnx"},
            _URL,
            {},
            _PINS,
            purpose=use,
            megabytes=megabytes,
        )
        for size, use, megabytes in (
            ("nano", "boxes of 80 kinds of object", 3.7),
            ("tiny", "better boxes, more slowly", None),
            ("s", "the best boxes, on a GPU", None),
        )
    }
    kinds = ("objects",)
    min_score = 0.3
    fit = "corner"
    padding = 114
    is_square_at_plain = True
    detection_scales = (1, 0.72, 1.5)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if len(model.outputs[0].shape) != 3 or len(_flattenings(model)) != len(STRIDES):
            self.refuse()
        self.default_size = max(self.fixed_size or [self.default_size])
        # The file names one size, but unless that is written into its Reshapes it runs at any.
        shapes = [constant_named(model.proto, node.input[1]) for node in _flattenings(model)]
        if all(shape is None or -1 in shape for shape in shapes):
            self.fixed_size = None

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        if len(model.inputs) != 1 or len(model.outputs) != 1 or len(_flattenings(model)) != len(STRIDES):
            return None
        match model.inputs[0].shape, model.outputs[0].shape:
            case (_, 3, int(height), int(width)), (_, rows, int(columns)) if columns > 5:
                if rows == sum((height // stride) * (width // stride) for stride in STRIDES):
                    labels = COCO_CLASSES if columns - 5 == len(COCO_CLASSES) else ()
                    return {"channel_order": "bgr", "mean": 0, "std": 1, "labels": labels}
        return None

    def network(self, needs: Collection[str], single: bool) -> Model:
        """Of each cell's classes, only the best and `person` are read back."""
        graph = Extension(self.model)
        if not self.fixed_size:
            graph.free_sides()
        rows = graph.floats(self.model.outputs[0].name)
        likelihood, class_id = graph.largest(graph.part(rows, 2, 5, 2**31 - 1), axis=2)
        if "person" in self.labels:
            column = 5 + self.labels.index("person")
            likelihood = graph.add("Concat", likelihood, graph.part(rows, 2, column, column + 1), axis=2)
        scores = graph.add("Mul", graph.part(rows, 2, 4, 5), likelihood)
        return graph.finish(boxes=graph.part(rows, 2, 0, 4), scores=scores, classes=class_id)

    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        boxes, scores, classes = (
            outputs[Extension.output(name)][0] for name in ("boxes", "scores", "classes")
        )
        if decoding.favours_people and "person" in self.labels:
            scores, classes = scores[:, 1:], np.full_like(classes, self.labels.index("person"))
        (rows,) = (scores[:, 0] >= decoding.min_score).nonzero()
        cells, boxes = _cells(size)[rows], boxes[rows]
        centres = (boxes[:, :2] + cells[:, :2]) * cells[:, 2:]
        sizes = np.exp(np.minimum(boxes[:, 2:], 10)) * cells[:, 2:]
        return Detections(
            scores=scores[rows, 0], boxes=boxes_from_centres(centres, sizes), class_ids=classes[rows, 0]
        )


@lru_cache(16)
def _cells(size: Extent) -> Floats:
    """The column, the row and the stride of each row of the output."""
    grids = [np.mgrid[: size[1] // stride, : size[0] // stride, stride : stride + 1] for stride in STRIDES]
    return np.concatenate([grid[[1, 0, 2]].reshape(3, -1).T for grid in grids], dtype=np.float32)


def _flattenings(model: Model) -> list[onnx.NodeProto]:
    """The Reshapes whose results are joined and transposed to make the output, if the graph ends so."""
    made_by = writers(model.proto)
    names = [model.outputs[0].name]
    for op in ("Transpose", "Concat", "Reshape"):
        nodes = [made_by.get(name) for name in names]
        if not all(node is not None and node.op_type == op for node in nodes):
            return []
        names = [name for node in nodes if node for name in node.input]
    return [node for node in nodes if node]
