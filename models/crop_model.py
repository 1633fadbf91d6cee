"""`CropModel` and `AlignedModel`: families that look at one person, hand or face at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vulcam.models.card import Head
from vulcam.models.cropping import Attachment, CropRule
from vulcam.models.detections import Detections
from vulcam.models.detector import PERSON_DETECTOR, Detector
from vulcam.models.family import Decoding, Family, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model

#: Runs a small network on the CPU, and waits: from a model and its inputs by name, to its outputs.
RunOnCpu = Callable[[Model, Mapping[str, Any]], Mapping[str, Any]]


class CropModel(Family, ABC):
    """It runs on a crop around each of a detector's boxes."""

    #: The catalogue model that finds those boxes, unless the user names another.
    detector = PERSON_DETECTOR
    #: Whether it scores a crop lower for being the wrong way up, so that other turns are worth trying.
    prefers_upright = True

    def gives(self, single: bool = False) -> tuple[str, ...]:
        return self.kinds

    def heads_for(self, needs: Collection[str]) -> list[Head]:
        return []

    def margin(self, quality: str) -> float:
        """How much larger a crop is than its box."""
        return 1.25

    def box_exponent(self, quality: str) -> float:
        """A pose's score is multiplied by its box's score to this power."""
        return 1.0

    @abstractmethod
    def decode_crops(self, crops: Sequence[Outputs], size: Extent, decoding: Decoding) -> Detections:
        """The pose in each crop that has one, in pixels of the network's input.

        If some have none, `extras["crop"]` says which crop each row came from.
        """


class AlignedModel(CropModel):
    """Its crops are turned upright, by a detector's keypoints at first, and from then on by its own."""

    #: How its input is cut around a detection, and around its own keypoints for the next frame.
    crop: CropRule
    next_crop: CropRule
    #: Which of the network's keypoints are the skeleton's. Others may serve `next_crop`.
    shown_keypoints: NDArray[np.intp]
    #: For a model of a hand or a face: where on a body that is.
    attachment: Attachment | None = None
    #: The detector that came in its `.task` file, and takes the place of `detector`.
    bundled_detector: Model | None = None
    #: Whether `interpret` spends so long in its networks that it is worth a thread.
    interprets_slowly = False

    def box_exponent(self, quality: str) -> float:
        """The network itself says whether a crop holds anything."""
        return 0.0

    def detector_quality(self, quality: str) -> str:
        """The quality at which its `bundled_detector` looks at the whole frame."""
        return quality

    def interpret(self, found: Detections, source: ArrayLike, run: RunOnCpu) -> Detections:
        """Add what follows from finished landmarks, such as a gesture.

        `found` is in pixels of the frame. `source` is that frame's width and height, or those of each row's.
        """
        return found


def aligns(detector: Detector, family: Family) -> bool:
    """Whether the detector has the keypoints that the family's `crop` rule is written for."""
    return isinstance(family, AlignedModel) and detector.aligns in family.kinds


def attachment_of(family: Family) -> Attachment | None:
    return family.attachment if isinstance(family, AlignedModel) else None
