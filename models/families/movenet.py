"""Google's MoveNet for one person, Lightning or Thunder, as its TFLite files come."""

import numpy as np

from vulcam.models.card_settings import CardSettings
from vulcam.models.coco import COCO
from vulcam.models.detections import Detections
from vulcam.models.detector import Detector
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model


class MoveNet(Detector):
    """Its one output is 17 x (y, x, score), with y and x as shares of the input."""

    name = "movenet"
    kinds = ("poses",)
    skeleton = COCO
    overlap = None
    takes_tiles = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if self.recognise(model) is None:
            self.refuse()

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        match [spec.shape[1:] for spec in model.inputs], [spec.shape[1:] for spec in model.outputs]:
            case [(int(), int(), 3)], [(1, 17, 3)]:
                return {"channel_order": "rgb", "mean": 0, "std": 1}
        return None

    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        (rows,) = outputs[self.model.outputs[0].name]
        keypoints = np.ascontiguousarray(rows[..., [1, 0, 2]] * (*size, 1) - (0.5, 0.5, 0), np.float32)
        return Detections(scores=keypoints[..., 2].mean(axis=1), keypoints=keypoints, skeleton=COCO)
