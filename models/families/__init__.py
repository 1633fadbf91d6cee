"""The kinds of model that a pipeline can run. A new one is a file here, and a row in `FAMILIES`."""

from vulcam.errors import ModelError
from vulcam.models.card import Card, require_card
from vulcam.models.detector import Detector
from vulcam.models.families.classifier import Classifier
from vulcam.models.families.custom import CustomCropModel, CustomDetector
from vulcam.models.families.mediapipe.detector import BlazeDetector
from vulcam.models.families.mediapipe.expressions import FaceExpressions
from vulcam.models.families.mediapipe.gestures import GestureRecogniser
from vulcam.models.families.mediapipe.landmarks import BlazePose, FaceLandmarker, HandLandmarker
from vulcam.models.families.mediapipe.skeletons import BODY
from vulcam.models.families.movenet import MoveNet
from vulcam.models.families.openmmlab.rtmdet import RtmDet
from vulcam.models.families.openmmlab.rtmo import Rtmo
from vulcam.models.families.openmmlab.rtmpose import RtmPose
from vulcam.models.families.openmmlab.skeletons import HALPE, WHOLE_BODY
from vulcam.models.families.posenet.family import PoseNet
from vulcam.models.families.rvm import Rvm
from vulcam.models.families.segmenter import Segmenter
from vulcam.models.families.tinypose import TinyPose
from vulcam.models.families.ultralytics.family import Ultralytics
from vulcam.models.families.yolox import Yolox
from vulcam.models.families.yunet import YuNet
from vulcam.models.family import Family
from vulcam.models.fixed_batch import with_single_batch
from vulcam.models.model import Model

# A file is of the first family that recognises it. The catalogue lists their models in this order.
FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        TinyPose,
        Ultralytics,
        Yolox,
        RtmPose,
        RtmDet,
        Rtmo,
        YuNet,
        PoseNet,
        Segmenter,
        Rvm,
        BlazePose,
        GestureRecogniser,
        HandLandmarker,
        FaceLandmarker,
        FaceExpressions,
        BlazeDetector,
        MoveNet,
        Classifier,
    )
}
#: Those that poses can have besides COCO's. A file names them.
SKELETONS = (BODY, HALPE, WHOLE_BODY)


def family_of(model: Model, *, has_detector: bool = False) -> Family:
    """The model with its family's ways. A model with no card is refused, with the card to write.

    `has_detector` says that the user has named a detector with it.
    """
    card = require_card(model)
    family = _family_class(card, model.name, has_detector)(with_single_batch(model))
    if card.nms is not None and isinstance(family, Detector):
        family.overlap = card.nms or None
    return family


def _family_class(card: Card, name: str, has_detector: bool) -> type[Family]:
    if card.decoder is not None:
        return CustomCropModel if has_detector else CustomDetector
    if card.family is not None:
        return FAMILIES[card.family]
    if not card.heads:
        raise ModelError(
            f"The card of {name} lacks `outputs`, which is never guessed. Name its masks or heatmaps "
            "under [outputs], or give a decoder (see docs/own-models.md)."
        )
    return PoseNet if "heatmaps" in card.heads else Segmenter
