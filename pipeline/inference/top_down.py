"""Poses in two stages: boxes around people, and then a small model on a crop of each.

In a stream the boxes come from the frame before, moved on by their motion. The detector runs only to
find newcomers, or when somebody has been lost. `aligned.py` extends this to models that place their
own next crop.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import pi

import numpy as np

from vulcam.models.detections import NOTHING, Detections, Floats, boxes_of, joined
from vulcam.models.family import Decoding
from vulcam.models.geometry import Extent
from vulcam.pipeline.inference.following import expected_boxes, with_motion, with_newcomers
from vulcam.pipeline.inference.merging import averaged
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.ops import Run
from vulcam.pipeline.inference.scan import Scan, inside
from vulcam.pipeline.inference.scene import Moment, Scene
from vulcam.pipeline.inference.suppression import without_twins
from vulcam.pipeline.inference.tasks import Steps, together
from vulcam.pipeline.regions.region import Region, around_box, snapped

_FAINTEST_BOX = 0.05
_SPARE_BOXES = 2  # for each pose that is wanted, since some boxes hold nobody
SAME_POSE = 0.6  # the keypoint similarity at which two poses are one person
# The zoom of each further crop that `best` averages, and whether it is mirrored.
_FURTHER_VIEWS = ((1, True), (1.15, False), (1.15, True), (0.87, False), (0.87, True))
_TURNS = (pi / 2, pi, -pi / 2)
# A crop is tried at other turns if the detector is fairly sure of its box, and either its best five keypoints
# are doubtful, or the box lies on its side and the pose is less than clear.
_TRUSTED_BOX, _DOUBTFUL, _CLEAR, _LYING = 0.3, 0.75, 0.8, 1.2
_TURN_GAIN = 1.15  # by how much a turned crop must score higher


@dataclass
class TopDownFinder:
    """Its boxes and poses carry the extras that `following.py` lists."""

    network: Network
    detector: Scan | None  # None: the whole frame is the one box
    how: Decoding
    kind: str = "poses"

    @property
    def networks(self) -> Sequence[Network]:
        return [self.network, self.detector.network] if self.detector else [self.network]

    @property
    def detecting(self) -> Decoding:
        """What is asked of the detector."""
        least, weight = self.how.min_score, self.network.family.box_weight
        if weight:  # A fainter box could not give a pose that reaches the least score.
            least **= 1 / weight
        elif self.detector:  # Its own threshold, lowered in step with the setting.
            share = min(least / self.network.family.min_score, 1)
            least = share * self.detector.family.default_min_score(self.how.quality)
        return Decoding(self.how.quality, max(least, _FAINTEST_BOX), _SPARE_BOXES * self.how.most)

    def opening(self, moment: Moment) -> Sequence[Scan]:
        return [self.detector] if self.detector and moment.detects else []

    def find(self, scene: Scene) -> Steps[None]:
        before, seconds = scene.before.get(self.kind, NOTHING), scene.moment.seconds
        followed = expected_boxes(before, seconds)
        poses = None if scene.moment.detects else (yield from self._poses(scene, followed, tries_turns=False))
        if poses is None or len(poses) < len(followed):
            boxes = with_newcomers(followed, (yield from self._detect(scene)))
            # Nothing is known of how a user's own model scores a crop that is the wrong way up.
            tries_turns = self.how.quality != "plain" and self.network.family.crop is not None
            poses = yield from self._poses(scene, boxes, tries_turns=tries_turns)
        scene.found[self.kind] = inside(with_motion(poses, before, seconds), scene.picture.extent)

    def _detect(self, scene: Scene) -> Steps[Detections]:
        source = scene.picture.extent
        if self.detector is None:
            return Detections(scores=np.ones(1, np.float32), boxes=np.array([[0, 0, *source]], np.float32))
        outputs = yield from scene.outputs(self.detector)
        return self.detector.detections(source, outputs, self.detecting, self.detector.person_classes)

    def _poses(self, scene: Scene, boxes: Detections, *, tries_turns: bool) -> Steps[Detections]:
        if not boxes:
            return NOTHING
        is_best = self.how.quality == "best"
        if is_best and not tries_turns:  # All the crops are known, so they can share a batch.
            estimates = [self._estimate(scene, boxes), self._estimate(scene, boxes, _FURTHER_VIEWS)]
            poses = averaged(*(yield from together(estimates)))
        else:
            poses = yield from self._estimate(scene, boxes)
        if tries_turns and poses:
            poses = yield from self._turned_upright(scene, poses)
            if is_best:
                poses = poses.changed(extras={**poses.extras, "row": np.arange(len(poses))})
                poses = averaged(poses, (yield from self._estimate(scene, poses, _FURTHER_VIEWS)))
        if not poses:
            return NOTHING
        poses = poses.changed(
            scores=poses.scores * poses.extras["box_score"] ** self.network.family.box_weight
        )
        poses = without_twins(poses.where(poses.scores >= scene.weakest(self.how)), SAME_POSE)
        return scene.without_weak(self.kind, self.how.limited(poses), self.how)

    def _estimate(
        self, scene: Scene, boxes: Detections, views: Sequence[tuple[float, bool]] = ((1, False),)
    ) -> Steps[Detections]:
        """The pose in each view of each box, with the box and its extras. `extras["row"]` is its box's."""
        family = self.network.family
        size = family.input_size((3, 4), family.default_size, self.how.quality)
        crops = [*zip(boxes_of(boxes).tolist(), boxes.extras["angle"].tolist(), strict=True)]
        regions = [self._region(*crop, size, zoom, flipped) for zoom, flipped in views for crop in crops]
        if scene.moment.view and not family.next_crop:  # A model's own rule for its crops is kept exactly.
            regions = [*map(snapped, regions)]
        outputs = yield [Run(self.network, scene.picture, region, size) for region in regions]
        poses = family.decode_crops(outputs, size, self.how)
        if poses.keypoints is None or not poses:
            return NOTHING
        if len(poses) < len(regions):
            regions = [regions[number] for number in poses.extras["crop"]]
        rows = poses.extras.get("crop", np.arange(len(poses))) % len(boxes)
        boxes = boxes if len(views) == 1 and len(poses) == len(boxes) else boxes.take(rows)
        maps = [region.to_source(size) for region in regions]
        poses = poses.changed(boxes=None).moved(maps, from_corners=family.keypoints_from_corners)
        extras = {**poses.extras, **boxes.extras, "row": rows}
        if "mask" in extras:
            extras["to_source"] = np.array(maps)
        return poses.changed(boxes=boxes.boxes, extras=extras).with_sides_swapped(
            [each.flipped for each in regions]
        )

    def _region(self, box: list[float], angle: float, size: Extent, zoom: float, flipped: bool) -> Region:
        margin = self.network.family.margin(self.how.quality) if self.detector else 1
        return around_box(box, size, margin / zoom, angle, flipped)

    def _turned_upright(self, scene: Scene, poses: Detections) -> Steps[Detections]:
        """A model sees upright people best. Try each doubtful crop at the other quarter turns too."""
        sureness = _sureness(poses)
        assert poses.keypoints is not None
        best_five = np.sort(poses.keypoints[..., 2], axis=1)[:, -5:].mean(axis=1)
        widths, heights = np.diff(boxes_of(poses).reshape(-1, 2, 2), axis=1)[:, 0].T
        is_turned = np.abs(np.sin(poses.extras["angle"])) > 0.5
        is_lying = np.where(is_turned, heights > _LYING * widths, widths > _LYING * heights)
        is_doubtful = (best_five < _DOUBTFUL) | (is_lying & (sureness < _CLEAR))
        (doubtful,) = (is_doubtful & (poses.extras["box_score"] > _TRUSTED_BOX)).nonzero()
        if not len(doubtful):
            return poses
        owners = doubtful.repeat(len(_TURNS))
        boxes = poses.take(owners)
        angles = boxes.extras["angle"] + np.resize(_TURNS, len(owners))
        turned = yield from self._estimate(scene, boxes.changed(extras={**boxes.extras, "angle": angles}))
        if not turned:
            return poses
        best, bars = np.arange(len(poses)), sureness * _TURN_GAIN
        for number, (owner, score) in enumerate(
            zip(owners[turned.extras["row"]], _sureness(turned), strict=True)
        ):
            if score > bars[owner]:
                best[owner], bars[owner] = len(poses) + number, score
        return joined([poses, turned]).take(best)


def _sureness(poses: Detections) -> Floats:
    assert poses.keypoints is not None
    return np.asarray(poses.keypoints[..., 2].mean(axis=1))
