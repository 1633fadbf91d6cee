"""`Detector`: a family that finds poses or objects in a whole picture."""

from abc import ABC, abstractmethod

from vulcam.models.detections import Detections
from vulcam.models.family import Decoding, Family, Outputs
from vulcam.models.geometry import Extent

#: The catalogue model that finds people for crops and for hiding, unless the user names another.
PERSON_DETECTOR = "yolox-nano"
#: Its input's long side, except at `plain`. That is more than its makers', so that it finds small people.
PERSON_DETECTOR_SIZE = 576
#: The labels of boxes that hold a head, and no body.
HEAD_LABELS = frozenset({"face", "head"})

#: For a detector that `has_prototypes`: the output that holds them (1 x channels x rows x columns, over the
#: whole input), and the extra of its detections that weighs them into each one's mask logits.
PROTOTYPES, COEFFICIENTS = "vulcam/prototypes", "coefficients"


class Detector(Family, ABC):
    #: Boxes of one class that overlap by more than this are one thing. None if `decode` leaves no duplicates.
    overlap: float | None = 0.45
    #: The multiples of the input's size that `best` runs.
    detection_scales: tuple[float, ...] = (1, 1.5)
    #: Whether the poses of those passes, and of mirrored ones, are averaged. Otherwise the best one wins.
    votes = False
    #: Whether `best` also cuts a large picture into tiles.
    takes_tiles = True
    #: Whether its mask is put together from one for each detection: see `PROTOTYPES`.
    has_prototypes = False
    #: The kind of thing, such as "hands", whose `AlignedModel.crop` rule its keypoints are for.
    aligns: str | None = None

    def candidate_limit(self, outputs: Outputs) -> int | None:
        """How many candidates these outputs have room for, if its network keeps only the best."""
        return None

    @abstractmethod
    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        """The candidates in one picture, in pixels of the network's input, whose size is `size`."""
