"""Searching a frame for everybody in it: at any size, any way up, and however many there are.

The detector and the pose model see upright people best. A *turn* is the number of clockwise quarter turns of
the region that one of them is shown. Boxes and poses here have these extras:

    turn       at which the detector saw the person
    region     the number of the region in which it did: 0 for the whole frame, and then the tiles
    box_score  the detector's score; a pose's own score is the mean of its head's and shoulders' keypoints
"""

import sys
from collections.abc import Collection, Sequence
from math import pi

import numpy as np
from numpy.typing import NDArray

from vulcam.models.crop_model import CropModel
from vulcam.models.detections import NOTHING, Detections, areas, boxes_of, intersections, joined
from vulcam.models.detector import HEAD_LABELS
from vulcam.models.family import Decoding
from vulcam.models.geometry import Extent
from vulcam.pipeline.inference.full_pass import FullFramePass, inside
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.ops import Picture, Run
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.suppression import box_nms
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.inference.turns import FACE, SHOULDERS, upright_turns
from vulcam.pipeline.regions.passes import tile_pyramid
from vulcam.pipeline.regions.region import Region, square
from vulcam.pipeline.regions.table import around_boxes, maps_of

#: For both models, whatever the settings are.
DECODING = Decoding("refined", min_score=0.05, max_count=sys.maxsize, favours_people=True)
# Tiles are scaled down no more than a 720p frame is. A person too large for the tiles' overlap is still some
# 40 pixels tall at the next level.
_FINEST_SHRINK, _LEVEL_STEP = 2.25, 3.2
_FINEST_HEAD_SHRINK = 1.5  # for a detector of heads, which are smaller
_SAME_BOX = 0.6  # the overlap at which boxes of two regions are one person
_CLEAR_POSE, _CLEAR_BOX = 0.6, 0.3  # with both scores, there is no doubt that somebody is there
_PROBE_SIDE = 384  # of the input that tries a doubtful region at the other turns
_MARGIN = 1.15  # of a crop around its box


class PeopleSearch:
    """Serves one frame."""

    def __init__(self, picture: Picture, detector: FullFramePass, pose_network: Network) -> None:
        self._picture, self._detector, self._network = picture, detector, pose_network
        (self._side, _), tiles = _tiles(detector, picture.extent)
        self._regions = [square([0, 0, *picture.extent]), *tiles]

    def everybody(self, whole: Detections, *, probes_all: bool) -> Steps[Detections]:
        """A pose for each box, however faint. `whole` has the boxes of the upright, whole frame.

        Tiles find those who are too small for that. Regions that leave a doubt are then probed at the other
        turns, in a small input, and searched in full at each turn at which somebody has been found. Somebody
        who lies may leave no doubt, since they get no box at all: `probes_all` looks for them everywhere.
        """
        regions = range(len(self._regions))
        tiled = yield from self._detect([(region, 0) for region in regions[1:]], self._side)
        poses = yield from self.poses_in(joined([tagged(whole), tiled]))
        is_upright = (poses.scores >= _CLEAR_POSE) & (upright_turns(poses) == 0)
        if is_upright.all() and _clear(poses) and not probes_all:  # as in most frames
            return poses
        doubtful = regions if probes_all else _doubtful_regions(poses, is_upright, len(regions))
        views = [(region, turn) for region in doubtful for turn in (1, 2, 3)]
        probed = yield from self._detect(views, _PROBE_SIDE)
        probed = yield from self.poses_in(probed.where(probed.scores >= _CLEAR_BOX), poses)
        poses = joined([poses, _clear(_not_upright(probed))])
        clear = _clear(poses)
        turns = upright_turns(clear)
        if not turns.any():
            return poses
        # Where one person is turned, others may be. If most are, so is the frame.
        wanted = {*zip(clear.extras["region"].tolist(), turns.tolist(), strict=True)}
        wanted |= {(region, int(np.bincount(turns).argmax())) for region in regions}
        turned = yield from self._detect(sorted(view for view in wanted if view[1]), self._side)
        return joined([poses, _not_upright((yield from self.poses_in(turned, poses)))])

    def poses_in(self, boxes: Detections, known: Detections = NOTHING) -> Steps[Detections]:
        """The pose in each `tagged` box, but for the boxes of those who are clear among the `known` poses."""
        boxes = _new_boxes(inside(boxes, self._picture.extent), _clear(known))
        if not boxes:
            return NOTHING
        family = self._network.family
        assert isinstance(family, CropModel)
        size = family.input_size((3, 4), family.default_size, DECODING.quality)
        regions = around_boxes(boxes_of(boxes), size, _MARGIN, boxes.extras["turn"] * pi / 2)
        outputs = yield [Run(self._network, size, [self._picture] * len(boxes), regions)]
        poses = family.decode_crops(outputs, size, DECODING).moved(maps_of(regions))
        assert poses.keypoints is not None
        scores = poses.keypoints[:, FACE + SHOULDERS, 2].mean(axis=1)
        return poses.changed(scores=scores, boxes=boxes.boxes, extras=boxes.extras)

    def _detect(self, views: Sequence[tuple[int, int]], side: int) -> Steps[Detections]:
        """The boxes in each view, which is a region's number and a turn."""
        if not views:
            return NOTHING
        regions = [self._regions[number]._replace(angle=turn * pi / 2) for number, turn in views]
        parts = yield from self._detector.in_regions(
            self._picture, regions, (side, side), DECODING, self._detector.person_classes
        )
        return joined([tagged(boxes, *view) for boxes, view in zip(parts, views, strict=True)])


def at_any_size(
    scene: Scene, detector: FullFramePass, decoding: Decoding, classes: Collection[str] | None
) -> Steps[Detections]:
    """What a detector finds in the whole frame, and in tiles if that is large. One thing may come twice."""
    source = scene.picture.extent
    found = [detector.detections(source, (yield from scene.outputs(detector)), decoding, classes)]
    size, tiles = _tiles(detector, source)
    if tiles and detector.takes_parts:
        found += yield from detector.in_regions(scene.picture, tiles, size, decoding, classes)
    return joined([*map(tagged, found)])


def has_turned_people(poses: Detections) -> bool:
    return bool(upright_turns(_clear(poses)).any())


def _tiles(detector: FullFramePass, source: Extent) -> tuple[Extent, list[Region]]:
    """The detector's input for a tile, and the tiles."""
    size = detector.family.input_size((1, 1), detector.size, DECODING.quality)
    finest = _FINEST_HEAD_SHRINK if HEAD_LABELS.intersection(detector.family.labels) else _FINEST_SHRINK
    return size, tile_pyramid(source, min(size), finest, _LEVEL_STEP)


def tagged(found: Detections, region: int = 0, turn: int = 0) -> Detections:
    """A detector's boxes alone, with the extras of this module."""
    extras = {"region": np.full(len(found), region), "turn": np.full(len(found), turn)}
    return Detections(
        scores=found.scores, boxes=boxes_of(found), extras={**extras, "box_score": found.scores}
    )


def _new_boxes(boxes: Detections, known: Detections) -> Detections:
    """Less those that repeat a known pose's, or a better one of their turn.

    The turns do not compete, since the detector may be surest of a person whom it sees upside down.
    """
    if not boxes:
        return NOTHING
    turns = boxes.extras["turn"]
    if not known and not turns.any():
        return box_nms(boxes, _SAME_BOX)
    winners = tagged(known).changed(scores=np.full(len(known), 2, np.float32))
    groups = [joined([boxes.where(turns == turn), winners]) for turn in np.unique(turns)]
    kept = joined([box_nms(group, _SAME_BOX) for group in groups])
    return kept.where(kept.scores <= 1)


def _doubtful_regions(poses: Detections, is_upright: NDArray[np.bool_], count: int) -> list[int]:
    """Those with a box that no upright pose accounts for, or all `count` if nobody is clear and upright."""
    if not _clear(poses.where(is_upright)):
        return list(range(count))
    boxes, regions, doubtful = boxes_of(poses), poses.extras["region"], []
    for region in np.unique(regions[~is_upright]).tolist():
        upright, others = (boxes[(regions == region) & rows] for rows in (is_upright, ~is_upright))
        if (intersections(others, upright).max(axis=1, initial=0) < areas(others) / 2).any():
            doubtful.append(region)
    return doubtful


def _not_upright(poses: Detections) -> Detections:
    """In a turned view, a row of upright people can look like one person. They have been found already."""
    return poses.where((poses.scores < _CLEAR_POSE) | (upright_turns(poses) != 0))


def _clear(poses: Detections) -> Detections:
    if not poses:
        return NOTHING
    return poses.where((poses.scores >= _CLEAR_POSE) & (poses.extras["box_score"] >= _CLEAR_BOX))
