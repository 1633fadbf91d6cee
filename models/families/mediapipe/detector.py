"""The first stage: a single-shot detector of a box and a few points, which say how to turn the crop."""

from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from vulcam.models.card_settings import CardSettings
from vulcam.models.detections import NOTHING, Detections, Floats, boxes_from_centres, overlaps, sigmoid
from vulcam.models.detector import Detector
from vulcam.models.families.mediapipe.files import entry
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model

_SAME_THING = 0.3  # boxes that overlap by more than this are averaged


class _Design(NamedTuple):
    aligns: str  # the kind of thing whose crops its points are for
    label: str  # what its boxes lie around
    side: int
    mean: float
    std: float
    strides: tuple[int, ...]
    points: int
    anchors_per_stride: int = 2
    min_score: float = 0.5


_DESIGNS = (
    _Design("poses", "face", 224, 127.5, 127.5, (8, 16, 32, 32, 32), 4),
    _Design("hands", "palm", 192, 0, 255, (8, 16, 16, 16), 7),
    _Design("faces", "face", 128, 127.5, 127.5, (8, 16, 16, 16), 6),
    _Design("faces", "face", 192, 127.5, 127.5, (4,), 6, anchors_per_stride=1, min_score=0.6),  # full range
)


class BlazeDetector(Detector):
    """One output has a centre, a size and points for each anchor, in pixels from it. The other, a logit."""

    name = "blaze-detector"
    catalogue = {
        "blazepose-detector": entry("objects", "pose_detection", "blazepose's first stage", 3.0),
        "hands-detector": entry("objects", "palm_detection_full", "boxes of palms", 2.3),
        "face-detector": entry("objects", "face_detection_short_range", "boxes of near faces", 0.2),
    }
    kinds = ("objects",)
    overlap = None
    skips_pixels = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        design = _design_of(model) or self.refuse()
        self.aligns, self.min_score, self._anchors = design.aligns, design.min_score, _anchors(design)
        self.takes_tiles = design.aligns != "poses"  # A part of a body would be taken for a whole one.
        self._offsets, self._logits = (output.name for output in model.outputs)

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        if (design := _design_of(model)) is None:
            return None
        return {"channel_order": "rgb", "mean": design.mean, "std": design.std, "labels": [design.label]}

    def default_min_score(self, quality: str) -> float:
        """At its makers' threshold, the body's detector takes furniture for people, and they are followed."""
        return 0.6 if self.aligns == "poses" and quality != "plain" else self.min_score

    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        scores = sigmoid(outputs[self._logits].ravel())
        (rows,) = (scores >= max(decoding.min_score, 1e-6)).nonzero()
        if not len(rows):
            return NOTHING
        pairs = outputs[self._offsets][0, rows].reshape(len(rows), -1, 2).astype(np.float32)
        anchors = self._anchors[rows]
        boxes = boxes_from_centres(pairs[:, 0] + anchors, pairs[:, 1])
        scores, weights = _groups(boxes, scores[rows], decoding.max_count)
        keypoints = np.ones((len(scores), pairs.shape[1] - 2, 3), np.float32)
        keypoints[..., :2] = np.tensordot(weights, pairs[:, 2:] + anchors[:, None], 1) - 0.5
        return Detections(scores=scores, boxes=weights @ boxes, keypoints=keypoints, labels=self.labels)


def _groups(boxes: Floats, scores: Floats, max_count: int) -> tuple[Floats, Floats]:
    """Group the boxes around the best ones. Return each group's best score, and each box's share in it."""
    waiting, weights = scores.copy(), []
    best: list[float] = []
    while len(best) < max_count and waiting[seed := waiting.argmax()] > 0:
        is_member = overlaps(boxes[seed, None], boxes)[0] > _SAME_THING
        is_member[seed] = True
        members = waiting * is_member
        best.append(scores[seed])
        weights.append(members / members.sum())
        waiting -= members
    return np.array(best, np.float32), np.array(weights)


@cache
def _anchors(design: _Design) -> Floats:
    """The centres of each grid's cells, row by row, repeated for each time that its stride is listed."""
    grids = []
    for stride, layers in groupby(design.strides):
        rows, columns = np.mgrid[: design.side // stride, : design.side // stride]
        centres = (np.stack([columns.ravel(), rows.ravel()], axis=1) + 0.5) * stride
        grids.append(centres.repeat(design.anchors_per_stride * len(list(layers)), axis=0))
    return np.concatenate(grids, dtype=np.float32)


def _design_of(model: Model) -> _Design | None:
    shapes = [spec.shape[1:] for spec in (*model.inputs, *model.outputs)]
    for design in _DESIGNS:
        count = len(_anchors(design))
        if shapes == [(design.side, design.side, 3), (count, 4 + 2 * design.points), (count, 1)]:
            return design
    return None
