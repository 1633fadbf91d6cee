"""A user's own classifier, whose card says `family = "classifier"`: a score for each class of the picture."""

from collections.abc import Collection

import numpy as np

from vulcam.errors import ModelError
from vulcam.models.detections import Detections
from vulcam.models.detector import Detector
from vulcam.models.extension import Extension
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model
from vulcam.models.quantised import real_output


class Classifier(Detector):
    """Each class that scores enough becomes an object, whose box is the whole picture."""

    name = "classifier"
    kinds = ("objects",)
    overlap = None
    default_size = 224
    fit = "stretch"
    detection_scales = (1,)
    takes_tiles = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if (count := model.class_count) is None:
            self.refuse()
        if self.labels and len(self.labels) != count:
            raise ModelError(
                f"{model.name} scores {count} classes, and its card has {len(self.labels)} labels. "
                "Give one for each."
            )
        self._count = count

    def network(self, needs: Collection[str], single: bool) -> Model:
        graph = Extension(self.model)
        scores = graph.add("Reshape", real_output(graph, self.model.outputs[0].name), [-1, self._count])
        if self.card.scores == "logits":
            scores = graph.add("Softmax", scores, axis=1) if self._count > 1 else graph.add("Sigmoid", scores)
        return graph.finish(scores=scores)

    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        scores = outputs[Extension.output("scores")][0]
        (classes,) = (scores >= decoding.min_score).nonzero()
        boxes = np.tile(np.array([0, 0, *size], np.float32), (len(classes), 1))
        return Detections(scores=scores[classes], boxes=boxes, class_ids=classes).best_first()
