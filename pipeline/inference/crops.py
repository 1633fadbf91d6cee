"""`CropEstimator`: a model of one person, hand or face, run on a crop around each of many boxes.

Boxes and poses here span a batch's frames, and have these extras:

    frame       the position of the row's scene among those that were given
    angle       by which the crop is turned, in radians
    box_score   the detector's score, from when it last saw the person
    own_score   of a pose: the model's, before that is weighed by `box_score`
    person      the number of that box of the detector's, which spares the tracker from matching its crops
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import pi
from typing import Any

import numpy as np

from vulcam.models.coco import COCO
from vulcam.models.crop_model import AlignedModel, CropModel
from vulcam.models.detections import NOTHING, Detections, Floats, boxes_around, boxes_of, joined, points_of
from vulcam.models.family import Decoding
from vulcam.models.geometry import Extent
from vulcam.models.skeleton import SURE_SCORE, Skeleton
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.merging import averaged
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.ops import Run
from vulcam.pipeline.inference.scene import FrameTiming, Scene, run_full_passes
from vulcam.pipeline.inference.second_look import with_second_look
from vulcam.pipeline.inference.suppression import oks_nms
from vulcam.pipeline.inference.tasks import Steps, together
from vulcam.pipeline.inference.turns import sureness, turns_to_try
from vulcam.pipeline.regions.table import Regions, around_boxes, maps_of
from vulcam.pipeline.tracking.details import ALL_KEYPOINTS
from vulcam.pipeline.tracking.id_tracker import PERSON

SAME_POSE = 0.6  # the keypoint similarity at which two poses are one person
_MOST_KEPT = 0.9  # of a box's score, each time that the detector misses it
_FAINTEST_BOX = 0.05
_SPARE_BOXES = 2  # for each pose that is wanted, since some boxes hold nobody
# The zoom of each further crop that `best` averages, and whether it is mirrored.
_FURTHER_VIEWS = ((1, True), (1.15, False), (1.15, True), (0.87, False), (0.87, True))


@dataclass
class CropEstimator:
    family: CropModel
    network: Network
    detector: FullFramePass | None  # None: the whole frame is the one box
    decoding: Decoding

    @property
    def networks(self) -> Sequence[Network]:
        return [self.network, self.detector.network] if self.detector else [self.network]

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        return [self.detector] if self.detector and timing.detects else []

    @cached_property
    def crop_input(self) -> tuple[Network, Extent]:
        return self.network, self.family.input_size((3, 4), self.family.default_size, self.decoding.quality)

    @property
    def detecting(self) -> Decoding:
        """What is asked of the detector."""
        least, weight = self.decoding.min_score, self.family.box_exponent(self.decoding.quality)
        if weight:  # A fainter box could not give a pose that reaches the least score.
            least **= 1 / weight
        elif self.detector:  # Its own threshold, lowered in step with the setting.
            share = min(least / self.family.min_score, 1)
            least = share * self.detector.family.default_min_score(self.decoding.quality)
        return Decoding(
            self.decoding.quality, max(least, _FAINTEST_BOX), _SPARE_BOXES * self.decoding.max_count
        )

    def detect(self, scenes: Sequence[Scene]) -> Steps[list[Detections]]:
        """The detector's people in each scene. They have none of the extras yet."""
        if (detector := self.detector) is None:
            boxes = [np.array([[0, 0, *scene.picture.extent]], np.float32) for scene in scenes]
            return [Detections(scores=np.ones(1, np.float32), boxes=box) for box in boxes]
        yield from run_full_passes([(scene, detector) for scene in scenes])
        decoding = self.detecting
        return (yield from together([self._people_in(scene, detector, decoding) for scene in scenes]))

    def _people_in(self, scene: Scene, detector: FullFramePass, decoding: Decoding) -> Steps[Detections]:
        # A second look would cost a stream another wait for the GPU on most keyframes.
        can_wait = decoding.quality == "best" or (decoding.quality == "refined" and not scene.timing.view)
        if can_wait and not isinstance(self.family, AlignedModel):
            return (yield from with_second_look(scene, detector, decoding))
        outputs = yield from scene.outputs(detector)
        return detector.detections(scene.picture.extent, outputs, decoding, detector.person_classes)

    def poses(self, scenes: Sequence[Scene], boxes: Detections, *, tries_turns: bool) -> Steps[Detections]:
        """The pose in each box, if it is strong enough to be tracked. Two may be of one person."""
        if not boxes:
            return NOTHING
        family, is_best = self.family, self.decoding.quality == "best"
        tries_turns &= self.decoding.quality != "plain" and family.prefers_upright
        if is_best and not tries_turns:  # All the crops are known, so they can share a batch.
            estimates = [self.estimate(scenes, boxes), self.estimate(scenes, boxes, _FURTHER_VIEWS)]
            poses = averaged(*(yield from together(estimates)))
        else:
            poses = yield from self.estimate(scenes, boxes)
        if tries_turns and poses:
            poses = yield from self._turned_upright(scenes, poses)
            if is_best:
                poses = with_extras(poses, row=np.arange(len(poses)))
                poses = averaged(poses, (yield from self.estimate(scenes, poses, _FURTHER_VIEWS)))
        if not poses:
            return NOTHING
        scores = poses.scores * poses.extras["box_score"] ** family.box_exponent(self.decoding.quality)
        weakest = np.array([scene.weakest(self.decoding) for scene in scenes], np.float32)
        poses = poses.changed(scores=scores, extras={**poses.extras, "own_score": poses.scores})
        return poses.where(scores >= weakest[poses.extras["frame"]])

    def estimate(
        self, scenes: Sequence[Scene], boxes: Detections, views: Sequence[tuple[float, bool]] = ((1, False),)
    ) -> Steps[Detections]:
        """The pose in each view of each box, with the box and its extras. `extras["row"]` is its box's."""
        family, count, (_, size) = self.family, len(boxes), self.crop_input
        regions = np.concatenate([self._regions(boxes, size, *view) for view in views])
        pictures = [scenes[frame].picture for frame in boxes.extras["frame"].tolist()]
        outputs = yield [Run(self.network, size, pictures * len(views), regions)]
        poses = family.decode_crops(outputs, size, self.decoding)
        if poses.keypoints is None or not poses:
            return NOTHING
        extras = dict(poses.extras)
        crops = extras.pop("crop", np.arange(len(poses)))
        if not len(crops) == len(regions) == count:
            boxes, regions = boxes.take(crops % count), regions[crops]
        extras |= {**boxes.extras, "row": crops % count}
        if "mask" in extras:
            extras["to_source"] = regions[:, :6]
        poses = poses.changed(boxes=None).moved(maps_of(regions), from_corners=family.keypoints_from_corners)
        mirrored = [views[view][1] for view in (crops // count).tolist()] if len(views) > 1 else []
        poses = poses.changed(boxes=boxes.boxes, extras=extras).with_sides_swapped(mirrored)
        return self._cut_down(poses, family.full_skeleton) if family.full_skeleton else poses

    def _cut_down(self, poses: Detections, full: Skeleton) -> Detections:
        """Put `ALL_KEYPOINTS` aside. An aligned model's keep theirs until they have placed the next crop."""
        assert poses.keypoints is not None
        whole = with_extras(poses, **{ALL_KEYPOINTS: poses.keypoints[:, : len(full)]})
        if isinstance(self.family, AlignedModel):
            return whole
        return whole.changed(keypoints=poses.keypoints[:, : len(COCO)].copy(), skeleton=COCO)

    def _regions(self, boxes: Detections, size: Extent, zoom: float, flipped: bool) -> Regions:
        margin = self.family.margin(self.decoding.quality) if self.detector else 1
        is_followed = "previous" in boxes.extras
        return around_boxes(
            boxes_of(boxes), size, margin / zoom, boxes.extras["angle"], flipped, snaps=is_followed
        )

    def _turned_upright(self, scenes: Sequence[Scene], poses: Detections) -> Steps[Detections]:
        """Each pose, or a better one from a turned crop of its box."""
        owners, turns, bars = turns_to_try(poses)
        if not len(owners):
            return poses
        boxes = poses.take(owners)
        angles = boxes.extras["angle"] + turns * (pi / 2)
        if not (turned := (yield from self.estimate(scenes, with_extras(boxes, angle=angles)))):
            return poses
        rows, scores, best = turned.extras["row"], sureness(turned), np.arange(len(poses))
        for number in scores.argsort().tolist():  # Of a pose's turns, the surest comes last.
            if scores[number] > bars[rows[number]]:
                best[owners[rows[number]]] = len(poses) + number
        return joined([poses, turned]).take(best)


def unconfirmed(poses: Detections) -> Floats:
    """The scores of their boxes at a keyframe on which the detector misses them.

    The detector is worst with unusual poses, so somebody of whom the pose model is sure lasts longer.
    """
    return np.asarray(poses.extras["box_score"] * np.minimum(poses.extras["own_score"] ** 2, _MOST_KEPT))


def with_extras(found: Detections, **extras: Any) -> Detections:
    return found.changed(extras={**found.extras, **extras})


def as_crops(detected: Detections, frame: int, scene: Scene) -> Detections:
    """A detector's findings in one frame, as upright boxes to be cropped."""
    count = len(detected)
    extras = {"frame": np.full(count, frame), "angle": np.zeros(count), "box_score": detected.scores}
    extras[PERSON] = scene.new_numbers(count)
    return Detections(scores=detected.scores, boxes=boxes_of(detected), extras=extras)


def distinct(poses: Detections) -> Detections:
    """Frame by frame and best first, with each person once in a frame."""
    return oks_nms(poses, SAME_POSE, poses.extras["frame"]) if poses else poses


def on_their_own(poses: Detections, expected: Floats) -> Detections:
    """Less the poses that have left their `expected` place for that of somebody who is still there.

    The crop of somebody who is hidden shows the one in front, who must not be given their id.
    """
    assert poses.keypoints is not None
    frames, scores = poses.extras["frame"], poses.keypoints[..., 2]
    rows, others = (frames[:, None] == frames).nonzero()
    misses = np.vecdot(np.abs(points_of(poses.keypoints)[rows] - points_of(expected)[others]), scores[rows])
    is_nearer = misses < misses[rows == others][rows]
    if not is_nearer.any():
        return poses
    strays, places = rows[is_nearer], others[is_nearer]
    return poses.where(~np.isin(np.arange(len(poses)), strays[~np.isin(places, strays)]))


def by_frame(poses: Detections, count: int) -> list[Detections]:
    """The rows of each of `count` frames, from poses that are in the frames' order."""
    if count == 1 or not poses:
        return [poses] * count
    starts = poses.extras["frame"].searchsorted(np.arange(count + 1)).tolist()
    return [poses.between(start, stop) for start, stop in pairwise(starts)]


def fitted_boxes(keypoints: Floats, earlier: Floats, boxes: Floats) -> tuple[Floats, Floats]:
    """Carry the boxes of `earlier` poses over to these. Also returns how far each has moved, in x and y."""
    # Only keypoints that are sure in both count, or a limb that appears would look like motion.
    is_sure = keypoints[..., 2] >= SURE_SCORE
    steady = is_sure & (earlier[..., 2] >= SURE_SCORE)
    counts = steady.sum(axis=1, keepdims=True, dtype=np.float32)
    moves = (steady[:, None] @ (keypoints - earlier))[:, 0, :2] / np.maximum(counts, 1)
    new, old, reach = boxes_around(
        np.array([keypoints, earlier, keypoints]), np.array([steady, steady, is_sure])
    )
    carried = boxes + (new - old) * (counts > 0)
    return np.concatenate(
        [np.minimum(carried, reach)[:, :2], np.maximum(carried, reach)[:, 2:]], axis=1
    ), moves
