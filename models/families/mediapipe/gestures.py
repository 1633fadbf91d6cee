"""MediaPipe's Gesture Recognizer: a hand's landmarks become an embedding, which classifiers name."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vulcam.errors import ModelError
from vulcam.models.card_settings import CardSettings
from vulcam.models.crop_model import RunOnCpu
from vulcam.models.detections import Detections, Floats
from vulcam.models.families.mediapipe.companions import Companion
from vulcam.models.families.mediapipe.files import GESTURES
from vulcam.models.families.mediapipe.landmarks import HandLandmarker, with_depth
from vulcam.models.model import Model

_EMBEDDER = "gesture_embedder.tflite"
_LONGEST_LABEL = 100  # characters; each row of an array of texts is as long as the longest
# In the order of precedence, each with its labels for a file that stores none. Model Maker trains the first.
_CLASSIFIERS = {
    "custom_gesture_classifier.tflite": b"",
    "canned_gesture_classifier.tflite": (
        b"None\nClosed_Fist\nOpen_Palm\nPointing_Up\nThumb_Down\nThumb_Up\nVictory\nILoveYou"
    ),
}


class GestureRecogniser(HandLandmarker):
    """A hand's gesture is the best label of the first classifier that sees one, or else the empty text."""

    name = "gestures"
    catalogue = {"gestures": GESTURES}
    value_shapes = {"gesture": ()}
    depth_scale = 2.5  # MediaPipe divides a hand's z by 0.4

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._embedder = Companion(model.companions[_EMBEDDER], [(21, 3), (1,), (21, 3)])
        self._classifiers = [self._classifier(file) for file in _CLASSIFIERS if file in model.companions]
        if not self._classifiers:
            raise ModelError(f"{model.name} has no gesture classifier; export it again")

    @classmethod
    def recognise(cls, model: Model) -> CardSettings | None:
        return super().recognise(model) if _EMBEDDER in model.companions else None

    def interpret(self, found: Detections, source: ArrayLike, run: RunOnCpu) -> Detections:
        found, points = with_depth(found)
        assert found.world is not None
        sizes = np.reshape(source, (-1, 2))
        # MediaPipe measures x and y in the frame's longer side, but z in its width.
        points[..., 2] *= sizes.max(axis=1, keepdims=True) / sizes[:, :1]
        rightness = found.extras["rightness"][:, None]
        embeddings = self._embedder(run, _normalised(points), rightness, _normalised(found.world))
        gestures = np.full(len(found), "")
        for classifier, labels in self._classifiers:
            gestures = np.where(gestures == "", labels[classifier(run, embeddings).argmax(axis=1)], gestures)
        return found.changed(extras={**found.extras, "gesture": gestures})

    def _classifier(self, file: str) -> tuple[Companion, NDArray[np.str_]]:
        """The network, and its labels in lower case. That of no gesture is empty."""
        network = Companion(self.model.companions[file], [(self._embedder.width,)])
        try:
            text = self.model.files.get(f"{file}/labels.txt", _CLASSIFIERS[file]).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ModelError(f"{self.model.name} has a labels.txt that is not UTF-8; save it again") from None
        labels = [line.strip().lower()[:_LONGEST_LABEL] for line in text.splitlines() if line.strip()]
        if len(labels) != network.width:
            raise ModelError(
                f"{self.model.name} has {len(labels)} labels for {network.width} gestures; export it again"
            )
        return network, np.array(["" if label == "none" else label for label in labels])


def _normalised(points: Floats) -> Floats:
    """From the wrist, in units of the hand's width or height, whichever is larger."""
    extents = np.ptp(points[..., :2], axis=1).max(axis=1)
    return np.asarray((points - points[:, :1]) / (extents[:, None, None] + 1e-5))
