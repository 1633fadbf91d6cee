"""Searching a batch's frames for everybody in them: at any size, any way up, and however many there are.

Poses here have the box and the extras of views.py. Their score is the mean of the head's and the shoulders'.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import pi

import numpy as np
from numpy.typing import NDArray

from vulcam.models.crop_model import CropModel
from vulcam.models.detections import NOTHING, Detections, areas, boxes_of, joined
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.ops import Run
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.suppression import box_nms
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.inference.turns import FACE, SHOULDERS, upright_turns
from vulcam.pipeline.privacy.pairs import pairs_in_groups, shared_areas
from vulcam.pipeline.privacy.views import DECODING, RegionView, ViewDetector, tagged
from vulcam.pipeline.regions.table import around_boxes, maps_of

_SAME_BOX = 0.6  # the overlap at which boxes of two regions are one person
_CLEAR_POSE, _CLEAR_BOX = 0.6, 0.3  # with both scores, there is no doubt that somebody is there
_MARGIN = 1.15  # of a crop around its box


@dataclass
class PeopleSearch:
    """Serves one batch."""

    scenes: Sequence[Scene]
    detector: ViewDetector
    pose_network: Network

    def __post_init__(self) -> None:
        #: The frames on which the detector has given no numbers.
        self.failed: set[int] = set()

    def everybody(self) -> Steps[Detections]:
        """A pose for each box, however faint.

        Regions that leave a doubt are probed at the other turns, and searched in full at each turn at which
        somebody has been found. Somebody who lies may leave no doubt, since they get no box at all: they are
        looked for everywhere on keyframes.
        """
        poses = yield from self.poses_in((yield from self.detect(self.detector.upright_views(self.scenes))))
        doubtful = sorted(self._doubtful_regions(poses))
        probed = yield from self.detect(
            [RegionView(*place, turn, True) for place in doubtful for turn in (1, 2, 3)]
        )
        probed = yield from self.poses_in(probed.where(probed.scores >= _CLEAR_BOX), poses)
        poses = joined([poses, _clear(_not_upright(probed))])
        turned = yield from self.detect(self._turned_views(_clear(poses)))
        return joined([poses, _not_upright((yield from self.poses_in(turned, poses)))])

    def detect(self, views: Sequence[RegionView], detector: ViewDetector | None = None) -> Steps[Detections]:
        found = yield from (detector or self.detector).detect(self.scenes, views)
        if (has_failed := np.isinf(found.scores)).any():
            self.failed.update(found.extras["frame"][has_failed].tolist())
        return found.where(~has_failed)

    def poses_in(self, boxes: Detections, known: Detections = NOTHING) -> Steps[Detections]:
        """The pose in each `tagged` box, but for the boxes of those who are clear among the `known` poses."""
        if not (boxes := _new_boxes(boxes, _clear(known))):
            return NOTHING
        return (yield from self.cropped(boxes, boxes.extras["turn"] * pi / 2))

    def cropped(self, boxes: Detections, angles: NDArray[np.floating]) -> Steps[Detections]:
        """The pose in each box, from a crop that is turned by its angle."""
        family = self.pose_network.family
        assert isinstance(family, CropModel)
        size = family.input_size((3, 4), family.default_size, DECODING.quality)
        regions = around_boxes(boxes_of(boxes), size, _MARGIN, angles)
        pictures = [self.scenes[frame].picture for frame in boxes.extras["frame"].tolist()]
        outputs = yield [Run(self.pose_network, size, pictures, regions)]
        poses = family.decode_crops(outputs, size, DECODING).changed(boxes=None).moved(maps_of(regions))
        assert poses.keypoints is not None
        scores = poses.keypoints[:, FACE + SHOULDERS, 2].mean(axis=1)
        return poses.changed(scores=scores, boxes=boxes.boxes, extras=boxes.extras)

    def _doubtful_regions(self, poses: Detections) -> set[tuple[int, int]]:
        """Frames and regions: those with a box that no upright pose accounts for, and all of a keyframe's.

        A live frame in which nobody is clear and upright is treated as a keyframe. In a file, the covers of
        the next keyframe reach back to it.
        """
        is_upright = (poses.scores >= _CLEAR_POSE) & (upright_turns(poses) == 0)
        upright, others = poses.where(is_upright), poses.where(~is_upright)
        occupied = {*clear.extras["frame"].tolist()} if (clear := _clear(upright)) else set()
        doubtful = {
            (frame, region)
            for frame, scene in enumerate(self.scenes)
            if scene.timing.detects or not (scene.timing.is_stored or frame in occupied)
            for region in self.detector.regions(scene)
        }
        if others and upright:
            rows, columns = pairs_in_groups(others.extras["frame"], upright.extras["frame"])
            boxes = boxes_of(others)[rows]
            is_accounted = np.zeros(len(others), bool)
            is_accounted[rows[shared_areas(boxes, boxes_of(upright)[columns]) >= areas(boxes) / 2]] = True
            others = others.where(~is_accounted)
        if others:
            doubtful.update(
                zip(others.extras["frame"].tolist(), others.extras["region"].tolist(), strict=True)
            )
        return doubtful

    def _turned_views(self, clear: Detections) -> list[RegionView]:
        """Where one person is turned, others may be. If most are, so is the frame."""
        if not (turns := upright_turns(clear)).any():
            return []
        frames, regions = clear.extras["frame"], clear.extras["region"]
        views = {*map(RegionView, frames.tolist(), regions.tolist(), turns.tolist())}
        for frame in {*frames[turns > 0].tolist()}:
            usual = int(np.bincount(turns[frames == frame]).argmax())
            views |= {
                RegionView(frame, region, usual) for region in self.detector.regions(self.scenes[frame])
            }
        return sorted(view for view in views if view.turn)


def is_clear(poses: Detections) -> NDArray[np.bool_]:
    return np.asarray((poses.scores >= _CLEAR_POSE) & (poses.extras["box_score"] >= _CLEAR_BOX))


def _clear(poses: Detections) -> Detections:
    return poses.where(is_clear(poses)) if poses else NOTHING


def _new_boxes(boxes: Detections, known: Detections) -> Detections:
    """Less those that repeat a known pose's, or a better one of their frame and turn.

    The turns do not compete, since the detector may be surest of a person whom it sees upside down.
    """
    if not boxes:
        return NOTHING
    if known:
        winners = known.take(np.arange(len(known)).repeat(4)).changed(
            scores=np.full(4 * len(known), 2, np.float32)
        )
        every_turn = np.arange(len(winners)) % 4
        boxes = joined(
            [boxes, tagged(winners, winners.extras["frame"], winners.extras["region"], every_turn)]
        )
    kept = box_nms(boxes.changed(class_ids=4 * boxes.extras["frame"] + boxes.extras["turn"]), _SAME_BOX)
    return kept.where(kept.scores <= 1).changed(class_ids=None)


def _not_upright(poses: Detections) -> Detections:
    """In a turned view, a row of upright people can look like one person. They have been found already."""
    return poses.where((poses.scores < _CLEAR_POSE) | (upright_turns(poses) != 0))
