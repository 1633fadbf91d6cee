"""Runs a network over a whole frame, perhaps at several scales, and maps its outputs to the frame."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, lru_cache, partial
from math import isfinite, pi

import numpy as np

from vulcam.models.detections import NOTHING, Detections, boxes_of, joined
from vulcam.models.detector import COEFFICIENTS, Detector
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.pipeline.inference.merging import merge
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.ops import Picture, Run
from vulcam.pipeline.inference.suppression import box_nms, with_neighbours_averaged
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.regions.passes import Pass, passes_for
from vulcam.pipeline.regions.region import Region
from vulcam.pipeline.settings import Size

#: The extra that says which pass's prototypes a detection's coefficients weigh.
PASS_NUMBER = "pass"
_FIRST_CANDIDATES = 3000  # Suppression is quadratic, so it gets the rest only if these give too few results.
_OVERLAP_BETWEEN_PASSES = 0.6  # for a family that needs no suppression within one
TILE_BORDER = 2  # input pixels: a box this near to a tile's inner edge has been cut by it


class FullFramePass:
    def __init__(
        self,
        network: Network,
        size: Size | None,
        quality: str,
        warn: Callable[[str], None],
        *,
        averages_boxes: bool = False,
    ) -> None:
        """`warn` is told of each limit that cuts its results."""
        self.warn, self.averages_boxes = warn, averages_boxes
        self.network, self.family, self.quality = network, network.family, quality
        self.size = size or self.family.default_size
        detects, masks = any(kind in network.needs for kind in self.family.kinds), "mask" in network.needs
        self.has_prototypes = isinstance(self.family, Detector) and self.family.has_prototypes
        if self.has_prototypes:  # Its mask comes from its detections.
            detects, masks = True, False
        #: The classes to keep where people are sought. With no class of that name, all are taken for people.
        self.person_classes = ["person"] if "person" in self.family.labels else None
        plan = partial(passes_for, self.family, size=self.size, quality=quality, detects=detects, masks=masks)
        #: The passes over a frame of a given size.
        self.passes = lru_cache(64)(plan)

    @cached_property
    def detector(self) -> Detector:
        """Its family, for a pass that gives detections."""
        assert isinstance(self.family, Detector)
        return self.family

    @property
    def takes_parts(self) -> bool:
        """Whether `in_regions` may show it parts of a frame."""
        return self.detector.takes_tiles and not self.has_prototypes and not self.network.feeds

    def runs(self, picture: Picture) -> list[Run]:
        return [
            Run.on(picture, self.network, each.size, [each.region]) for each in self.passes(picture.extent)
        ]

    def detections(
        self,
        source: Extent,
        outputs: Sequence[Outputs],
        decoding: Decoding,
        classes: Collection[str | int] | None = None,
    ) -> Detections:
        """The best `decoding.max_count` detections, of these classes or of all, in pixels of the frame."""
        passes = [pair for pair in zip(self.passes(source), outputs, strict=True) if pair[0].detects]
        if len(passes) == 1:
            found = self._decode(source, *passes[0], decoding, classes)
        elif self.detector.votes:  # A faint pose in one pass may support a good one in another.
            found = merge(
                [self._decode(source, *pair, decoding._replace(min_score=0), classes) for pair in passes]
            )
            found = found.where(found.scores >= decoding.min_score)
        else:
            found = joined([self._decode(source, *pair, decoding, classes) for pair in passes])
            found = box_nms(found, self.detector.overlap or _OVERLAP_BETWEEN_PASSES)
        return inside(found.first(decoding.max_count), source)

    def close_ups(self, picture: Picture, regions: Sequence[Region], decoding: Decoding) -> Steps[Detections]:
        """What the network finds in these square parts of a frame, in place of the whole."""
        size = self.family.input_size((1, 1), self.size, self.quality)
        return joined((yield from self.in_regions(picture, regions, size, decoding)))

    def in_regions(
        self,
        picture: Picture,
        regions: Sequence[Region],
        size: Extent,
        decoding: Decoding,
        classes: Collection[str | int] | None = None,
    ) -> Steps[list[Detections]]:
        """For each region, what the network finds in an input of this size, in pixels of the frame."""
        outputs = yield [Run.on(picture, self.network, size, regions)]
        passes = zip((Pass(region, size, True, False) for region in regions), outputs, strict=True)
        return [
            self._decode(picture.extent, *pair, decoding, classes).first(decoding.max_count)
            for pair in passes
        ]

    def _decode(
        self,
        source: Extent,
        seen: Pass,
        outputs: Outputs,
        decoding: Decoding,
        classes: Collection[str | int] | None,
    ) -> Detections:
        found = self.detector.decode(outputs, seen.size, decoding)
        if not found:
            return NOTHING
        found, limit = found.where(found.scores >= decoding.min_score), self.detector.candidate_limit(outputs)
        is_full = len(found) == limit
        if found.keypoints is None:
            found = found.changed(labels=found.labels or self.family.labels)
            if classes is not None:
                found = found.of_classes(classes)
        if found.boxes is not None and not isfinite(np.vdot(found.boxes, found.boxes)):
            found = found.where(np.isfinite(found.boxes).all(axis=1))
        if self.detector.overlap is not None:
            found = self._suppressed(found, self.detector.overlap, decoding.max_count)
        elif self.family.card.nms is not None:  # The card has turned off the suppression, which also sorts.
            found = found.best_first()
        if is_full and len(found) < decoding.max_count:
            name = self.family.model.name
            self.warn(f"Some things may be left out, since {name} gives only its {limit} best candidates.")
        if COEFFICIENTS in found.extras:
            numbers = np.full(len(found), self.passes(source).index(seen))
            found = found.changed(extras={**found.extras, PASS_NUMBER: numbers})
        if seen.is_tile:
            found = found.where(~_is_cut(boxes_of(found), source, seen))
        found = found.moved(seen.region.to_source(seen.size), from_corners=self.family.keypoints_from_corners)
        return found.with_sides_swapped([seen.region.flipped] * len(found))

    def _suppressed(self, found: Detections, overlap: float, max_count: int) -> Detections:
        tries_best = max_count < _FIRST_CANDIDATES < len(found)
        kept = box_nms(found.best_first().first(_FIRST_CANDIDATES) if tries_best else found, overlap)
        if tries_best and len(kept) < max_count:
            kept = box_nms(found, overlap)
        return (
            with_neighbours_averaged(kept.first(max_count), found) if self.averages_boxes and kept else kept
        )


def inside(found: Detections, source: Extent) -> Detections:
    """With its boxes clipped to the frame."""
    if found.boxes is None:
        return found
    return found.changed(boxes=np.minimum(np.maximum(found.boxes, 0), np.array(source * 2, np.float32)))


def _is_cut(boxes: np.ndarray, source: Extent, tile: Pass) -> np.ndarray:
    """Whether each box ends at an edge of the tile beyond which the frame goes on."""
    x, y, width, height = tile.region[:4]
    goes_on = [
        x - width / 2 > 0,
        y - height / 2 > 0,
        x + width / 2 < source[0] - 1,
        y + height / 2 < source[1] - 1,
    ]
    gaps = np.hstack([boxes[:, :2], tile.size - boxes[:, 2:]])
    gaps = np.roll(gaps, round(tile.region.angle / (pi / 2)), axis=1)  # A square may be turned by quarters.
    return np.asarray(((gaps < TILE_BORDER) & goes_on).any(axis=1))
