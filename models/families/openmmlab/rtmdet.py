"""RTMDet (Lyu and others, 2022), and MMDetection's YOLOX, which is exported in the same way.

The graph suppresses overlaps itself. `dets` has a row of x0, y0, x1, y1 and score for each thing, best
first, and then a row of zeros. `labels` has the classes.
"""

import numpy as np

from vulcam.errors import ModelError
from vulcam.models.card_settings import CardSettings
from vulcam.models.coco import COCO_CLASSES
from vulcam.models.detections import Detections
from vulcam.models.detector import Detector
from vulcam.models.families.openmmlab.files import entry
from vulcam.models.families.openmmlab.graphs import kernel_shapes, nodes_of, output_names, score_channels
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model

_RTMDET = {"channel_order": "bgr", "mean": [103.53, 116.28, 123.675], "std": [57.375, 57.12, 58.395]}
_YOLOX = {"channel_order": "bgr", "mean": 0, "std": 1}
_YOLOX_STEM_CHANNELS = 12  # it folds each 2 x 2 block of pixels into channels
# A dynamic file does not say what it was trained at: 640, but for the nano models.
_NANO_STEM_WIDTH, _NANO_SIZE = 8, 320
# The files name no classes. The published ones with one class find people, but for a detector of hands.
_LABELS = {1: ("person",), len(COCO_CLASSES): COCO_CLASSES}


class RtmDet(Detector):
    name = "rtmdet"
    catalogue = {
        "yolox-tiny-humanart": entry("objects", "yolox-tiny_humanart", "boxes of people in hard scenes", 20.3)
    }
    kinds = ("objects",)
    min_score = 0.3
    overlap = None
    fit = "corner"
    padding = 114
    is_square_at_plain = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        shapes = {spec.name: spec.shape for spec in model.outputs}
        match shapes.get("dets"), shapes.get("labels"):
            case (_, _, 5 | str() | None), (_, _):
                counts = [score_channels(model, n.input[1]) for n in nodes_of(model, "NonMaxSuppression")]
                self.labels = self.labels or _LABELS.get(max(counts, default=0), ())
            case _:
                raise ModelError(
                    f"{model.name} is not laid out as RTMDet is, with the outputs dets (five numbers for "
                    "each box) and labels. Export it again with MMDeploy, or give it a decoder."
                )
        if _stem(model)[0] == _NANO_STEM_WIDTH:
            self.default_size = _NANO_SIZE

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        """Other detectors have the same outputs and another normalisation, so the backbone has to tell."""
        if output_names(model) != {"dets", "labels"}:
            return None
        if _stem(model)[1] == _YOLOX_STEM_CHANNELS:
            return dict(_YOLOX)
        has_channel_attention = nodes_of(model, "HardSigmoid") and nodes_of(model, "GlobalAveragePool")
        return dict(_RTMDET) if has_channel_attention and not nodes_of(model, "Relu") else None

    def candidate_limit(self, outputs: Outputs) -> int | None:
        """While the table has room, its last row is padding, which scores 0."""
        return len(outputs["dets"][0])

    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        rows, classes = np.asarray(outputs["dets"][0], np.float32), outputs["labels"][0]
        (kept,) = (rows[:, 4] > 0).nonzero()
        return Detections(scores=rows[kept, 4], boxes=rows[kept, :4], class_ids=classes[kept].astype(np.intp))


def _stem(model: Model) -> tuple[int, ...]:
    """The output and input channels of the first convolution."""
    return (*kernel_shapes(model, nodes_of(model, "Conv")), (0, 0))[0][:2]
