"""Running a detector on views of a batch's frames: whole or in tiles, upright or turned.

A *turn* is a number of clockwise quarter turns of the region that the detector is shown. Boxes here span the
batch, and have these extras:

    frame      the position of the box's scene in the batch
    region     the number of the region in which the detector saw it: 0 for the whole frame, then the tiles
    turn       at which it did
    box_score  the detector's score
"""

import sys
from collections.abc import Collection, Sequence
from functools import lru_cache
from math import inf, pi
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import NOTHING, Detections, Floats, areas, boxes_of, joined
from vulcam.models.detector import HEAD_LABELS, PERSON_DETECTOR_SIZE, Detector
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.pipeline.inference.full_pass import TILE_BORDER, FullFramePass
from vulcam.pipeline.inference.ops import Run
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.suppression import box_nms
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.privacy.pairs import Rows, pairs_in_groups, shared_areas
from vulcam.pipeline.regions.passes import tile_pyramid
from vulcam.pipeline.regions.region import Region, square, whole_frame
from vulcam.pipeline.regions.table import Regions, maps_of, table_of

#: For the detectors and the pose model, whatever the settings are.
DECODING = Decoding("refined", min_score=0.05, max_count=sys.maxsize, favours_people=True)
# Tiles are scaled down no more than a 720p frame is. A person too large for the tiles' overlap is still some
# 40 pixels tall at the next level.
_FINEST_SHRINK, _LEVEL_STEP = 2.25, 3.2
_FINEST_HEAD_SHRINK = 1.5  # for a detector of heads, which are smaller
_FACE_SIDES = 640, 1280  # of the face detector's input. The larger spares a 1080p frame its tiles.
_PROBE_SIDE = 384
_NEAR_MATCH = 0.6  # the overlap from which a candidate counts towards a box's mean


class RegionView(NamedTuple):
    frame: int
    region: int
    turn: int = 0
    is_probe: bool = False  # whether it is a quick look, in a small input


class _Input(NamedTuple):
    size: Extent
    regions: Regions  # one row
    #: x0, y0, x1, y1: a box that passes these ends at a tile's edge, beyond which the frame goes on.
    bounds: Floats


class ViewDetector:
    """For YOLOX or YuNet. Only their `decode` runs for each view, and all else in arrays that span them."""

    def __init__(self, full_pass: FullFramePass, min_score: float = DECODING.min_score) -> None:
        self._network, self._family = full_pass.network, full_pass.detector
        self._decoding = DECODING._replace(min_score=min_score)

    def regions(self, scene: Scene) -> range:
        return range(len(_regions(self._family, scene.picture.extent)))

    def upright_views(self, scenes: Sequence[Scene]) -> list[RegionView]:
        return [
            RegionView(frame, region) for frame, scene in enumerate(scenes) for region in self.regions(scene)
        ]

    def detect(self, scenes: Sequence[Scene], views: Sequence[RegionView]) -> Steps[Detections]:
        """The boxes, clipped to their frames. One thing may be in several views.

        A view in which the network has failed gives one box of its whole frame, whose score is infinite.
        """
        if not views:
            return NOTHING
        pictures = [scenes[view.frame].picture for view in views]
        inputs = [
            _input(self._family, each.extent, *view[1:]) for each, view in zip(pictures, views, strict=True)
        ]
        outputs = yield [
            Run(self._network, each.size, [picture], each.regions)
            for each, picture in zip(inputs, pictures, strict=True)
        ]
        parts = [
            self._family.decode(output, each.size, self._decoding)
            for output, each in zip(outputs, inputs, strict=True)
        ]
        found = self._in_frames(parts, inputs)
        if failed := [number for number, output in enumerate(outputs) if has_failed(output)]:
            everything = np.tile(np.array([0, 0, inf, inf], np.float32), (len(failed), 1))
            scores = np.full(len(failed), inf, np.float32)
            found = joined([found, Detections(scores=scores, boxes=everything, class_ids=np.array(failed))])
        if not found:
            return NOTHING
        frames, regions, turns, _ = np.array(views)[found.class_ids].T
        extents = np.array([picture.extent * 2 for picture in pictures], np.float32)[found.class_ids]
        boxes = np.minimum(np.maximum(boxes_of(found), 0), extents)
        return tagged(found.changed(boxes=boxes), frames, regions, turns)

    def _in_frames(self, parts: Sequence[Detections], inputs: Sequence[_Input]) -> Detections:
        """Each view's candidates, suppressed and in pixels of the frame. Their class is the view's number."""
        numbers = np.arange(len(parts)).repeat([len(part) for part in parts])
        candidates = joined(parts).changed(class_ids=numbers)
        candidates = candidates.where(np.isfinite(boxes_of(candidates).sum(axis=1)))
        if not candidates:
            return NOTHING
        kept = _averaged(box_nms(candidates, self._family.overlap or 1), candidates)
        kept = kept.moved(maps_of(np.concatenate([each.regions for each in inputs]))[kept.class_ids])
        bounds = np.array([each.bounds for each in inputs])[kept.class_ids]
        margins = (boxes_of(kept) - bounds) * (1, 1, -1, -1)
        return kept.where(margins.min(axis=1) >= 0)


def at_any_size(
    scenes: Sequence[Scene],
    frame: int,
    detector: FullFramePass,
    decoding: Decoding,
    classes: Collection[str] | None,
) -> Steps[Detections]:
    """What a detector of any family finds in one frame, and in tiles if that is large."""
    scene, size = scenes[frame], detector.family.input_size((1, 1), detector.size, DECODING.quality)
    source = scene.picture.extent
    found = [detector.detections(source, (yield from scene.outputs(detector)), decoding, classes)]
    if (tiles := _tiles(detector.detector, source, min(size))) and detector.takes_parts:
        found += yield from detector.in_regions(scene.picture, tiles, size, decoding, classes)
    return joined([tagged(each, *np.full((3, len(each)), [[frame], [0], [0]])) for each in found])


def tagged(found: Detections, frames: Rows, regions: Rows, turns: Rows) -> Detections:
    """A detector's boxes alone, with the extras of this module."""
    extras: dict[str, np.ndarray] = {
        "frame": frames,
        "region": regions,
        "turn": turns,
        "box_score": found.scores,
    }
    return Detections(scores=found.scores, boxes=boxes_of(found), extras=extras)


def has_failed(outputs: Outputs) -> bool:
    """Whether a network has given NaN, which its least value then is."""
    arrays = [each for each in outputs.values() if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
    return any(np.isnan(each.min(initial=0)) for each in arrays)


def _averaged(kept: Detections, candidates: Detections) -> Detections:
    """Each kept box as the mean of the candidates of its class that nearly match it. That is steadier."""
    assert kept.class_ids is not None and candidates.class_ids is not None
    rows, others = pairs_in_groups(kept.class_ids.astype(np.intp), candidates.class_ids.astype(np.intp))
    own, boxes = boxes_of(kept)[rows], boxes_of(candidates)[others]
    shared = shared_areas(own, boxes)
    weights = (shared >= _NEAR_MATCH * (areas(own) + areas(boxes) - shared)) * candidates.scores[others]
    starts = rows.searchsorted(np.arange(len(kept)))
    sums = np.add.reduceat(boxes * weights[:, None], starts)
    return kept.changed(boxes=sums / np.add.reduceat(weights, starts)[:, None])


def _side(family: Detector, source: Extent) -> int:
    if not HEAD_LABELS.intersection(family.labels):
        return PERSON_DETECTOR_SIZE
    return _FACE_SIDES[max(source) > _FINEST_HEAD_SHRINK * _FACE_SIDES[0]]


def _tiles(family: Detector, source: Extent, side: int) -> list[Region]:
    finest = _FINEST_HEAD_SHRINK if HEAD_LABELS.intersection(family.labels) else _FINEST_SHRINK
    return tile_pyramid(source, side, finest, _LEVEL_STEP)


@lru_cache(64)
def _regions(family: Detector, source: Extent) -> list[Region]:
    return [square([0, 0, *source]), *_tiles(family, source, _side(family, source))]


@lru_cache(1024)
def _input(family: Detector, source: Extent, number: int, turn: int, is_probe: bool) -> _Input:
    side = _PROBE_SIDE if is_probe else _side(family, source)
    size, region = (side, side), _regions(family, source)[number]._replace(angle=turn * pi / 2)
    if not (number or turn):  # An input of the frame's own shape has less padding.
        size = family.input_size(source, side, DECODING.quality)
        region = whole_frame(source, size, family.fit)
    outwards, reach = np.array([-1, -1, 1, 1]), region.width / 2
    edges = np.array(region[:2] * 2) + 0.5 + outwards * reach
    goes_on = (outwards * (edges - (0.5, 0.5, source[0] - 0.5, source[1] - 0.5)) < 0) & bool(number)
    bounds = np.where(goes_on, edges - outwards * TILE_BORDER * region.width / side, outwards * inf)
    return _Input(size, table_of([region], size), bounds)
