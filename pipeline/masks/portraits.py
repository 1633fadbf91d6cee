"""The mask for calls, from a small model that was trained on close-ups.

Such a model does well on a person who fills its input, and invents people in an empty room. So it is run on
a crop around each person who does not fill the frame, and is believed only inside the guard's boxes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Detections, Floats, areas, boxes_of, grown
from vulcam.models.family import Outputs
from vulcam.models.geometry import Affine, Extent, at_most
from vulcam.pipeline.effects.maps import Grid, Maps, Resolutions, pixel_boxes, resolutions_for
from vulcam.pipeline.inference.finder import FrameFinder
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.ops import Run
from vulcam.pipeline.inference.scene import FrameTiming, Scene
from vulcam.pipeline.inference.tasks import Steps, outputs_of, together
from vulcam.pipeline.masks.guard import GROWTH, NOBODY, Guard
from vulcam.pipeline.regions.region import Region

_FIELD_SIDE = 384  # the long side of the fused mask
_CLOSE_UP = 0.4  # the share of the picture from which a person's box needs no crop
_CROP_GROWTH = 0.05  # like the guard's, for a person who gets a crop
# A detector's box often ends below a raised hand. Where the mask crosses the top of the box, over at most the
# first share of its width, the top is raised by the second share of the box's height: about a forearm.
_ARM_WIDTH, _ARM_REACH = 0.3, 0.2
_SOLID = 0.85  # a place that is less likely than this, and that the person surrounds, is a hole
_LARGEST_HOLE = 0.02  # of the area around it. A larger one is room, as between an arm and the body.
# Silhouettes are compared on every fourth pixel. The detector is asked again when these shares of one have
# appeared outside the boxes, or have changed anywhere.
_STEP, _STRAYED, _CHANGED = 4, 0.01, 0.15
_STILL_THERE = 0.7  # the overlap with their last silhouette at which an undetected person stays

Silhouette = NDArray[np.bool]


class _Notes(NamedTuple):
    """What one frame leaves for the next."""

    people: Detections
    boxes: Floats  # theirs, with room for raised arms
    silhouette: Silhouette
    when_detected: Silhouette  # of the last frame that the detector saw


@dataclass
class PortraitFinder(FrameFinder):
    full_pass: FullFramePass  # its network's outputs are read back
    guard: Guard

    @property
    def networks(self) -> Sequence[Network]:
        return [self.full_pass.network, self.guard.detector.network]

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        return [self.full_pass, self.guard.detector] if timing.detects else []

    def find(self, scene: Scene) -> Steps[None]:
        source = scene.picture.extent
        field = at_most(source, _FIELD_SIDE)
        notes: _Notes | None = scene.notes_before.get(PortraitFinder)
        if notes and not scene.timing.detects and not notes.people.extras["unseen"].any():
            chance, places = yield from self._fused(scene, notes.boxes)
            silhouette = _silhouette(chance)
            if _is_steady(silhouette, notes.when_detected, _coarse_boxes(notes.boxes, source, field)):
                return self._finish(scene, chance, places, notes._replace(silhouette=silhouette))
        people = yield from self.guard.people(scene, notes.people if notes else NOBODY)
        boxes = boxes_of(people)
        chance, places = yield from self._fused(scene, boxes)
        if rows := _with_raised_arms(chance, pixel_boxes(places, source, field).tolist()):
            boxes = boxes.copy()
            boxes[rows, 1] -= _ARM_REACH * (boxes[rows, 3] - boxes[rows, 1])
            chance, places = yield from self._fused(scene, boxes)
        silhouette = _silhouette(chance)
        if notes and (is_missed := people.extras["unseen"] > 0).any():
            stays = ~is_missed | _are_alike(silhouette, notes.silhouette, _coarse_boxes(boxes, source, field))
            people, boxes, places = people.where(stays), boxes[stays], places[stays]
        return self._finish(scene, chance, places, _Notes(people, boxes, silhouette, silhouette))

    def _fused(self, scene: Scene, boxes: Floats) -> Steps[tuple[Floats, Floats]]:
        """The whole frame's probabilities with those of the crops set in, and the box that each may show.

        If the whole frame has not been run yet, it shares a batch with the crops.
        """
        source = scene.picture.extent
        field, passes = at_most(source, _FIELD_SIDE), self.full_pass.passes(source)
        is_cropped = areas(boxes) < _CLOSE_UP * source[0] * source[1]
        places = np.where(is_cropped[:, None], grown(boxes, _CROP_GROWTH), grown(boxes, GROWTH))
        regions = [_crop(box, source) for box in places[is_cropped].tolist()]
        runs = [Run.on(scene.picture, self.full_pass.network, passes[0].size, regions)]
        wholes, outputs = yield from together([scene.outputs(self.full_pass), outputs_of(runs)])
        views = [
            self._placed(own, each.region, source, field) for each, own in zip(passes, wholes, strict=True)
        ]
        whole = views[0] if len(views) == 1 else np.mean(views, axis=0)
        if not regions:
            return whole, places
        chance, cells = whole.copy(), pixel_boxes(places, source, field)
        for x0, y0, x1, y1 in cells[is_cropped].tolist():
            chance[y0:y1, x0:x1] = 0
        for x0, y0, x1, y1 in cells[~is_cropped].tolist():
            chance[y0:y1, x0:x1] = whole[y0:y1, x0:x1]
        for (x0, y0, x1, y1), region, each in zip(cells[is_cropped].tolist(), regions, outputs, strict=True):
            if (part := chance[y0:y1, x0:x1]).size:
                np.maximum(part, self._placed(each, region, source, field, (x0, y0, x1, y1)), out=part)
        return chance, places

    def _placed(
        self, outputs: Outputs, region: Region, source: Extent, field: Extent, box: Sequence[int] = ()
    ) -> Floats:
        """One run's probabilities on the field, or on a box of it. Where the network failed, they are 0."""
        card = self.full_pass.family.card
        values = card.as_grid(outputs[card.heads["person"]])[..., 0]
        if not isfinite(np.vdot(values, values)):
            values = np.nan_to_num(values, posinf=0, neginf=0)
        if region.letterbox == (0, 0, *values.shape[::-1]):  # the usual case, which is quicker
            return cast(Floats, cv2.resize(values[:, ::-1] if region.flipped else values, field))
        x0, y0, x1, y1 = box or (0, 0, *field)
        to_field = region.to_source(values.shape[::-1]).then(Affine.resizing(source, field))
        to_box = np.reshape(to_field.then(Affine(x0=-x0, y0=-y0)), (2, 3))
        return cast(
            Floats, cv2.warpAffine(values, to_box, (x1 - x0, y1 - y0), borderMode=cv2.BORDER_REPLICATE)
        )

    def _finish(self, scene: Scene, chance: Floats, places: Floats, notes: _Notes) -> None:
        source, field = scene.picture.extent, (chance.shape[1], chance.shape[0])
        scene.notes[PortraitFinder] = notes
        _fill_holes(chance)
        matte, _, coarse, is_guided, _ = resolutions_for(source, _FIELD_SIDE, 1, self.full_pass.quality)
        grid = Grid(chance[..., None], Affine.resizing(source, field))
        scene.maps = Maps(Resolutions(matte, field, coarse, is_guided), [grid], guard=places)


def _crop(box: list[float], source: Extent) -> Region:
    """The box, widened half of the way to a square, and within the frame: the model has seen no padding."""
    x0, y0, x1, y1 = box
    width, height = max(x1 - x0, 1), max(y1 - y0, 1)
    reach_x, reach_y = ((side * max(width, height)) ** 0.5 / 2 for side in (width, height))
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    x0 = max(x - reach_x, 0)
    y0 = max(y - reach_y, 0)
    x1 = min(x + reach_x, source[0])
    y1 = min(y + reach_y, source[1])
    return Region((x0 + x1 - 1) / 2, (y0 + y1 - 1) / 2, x1 - x0, y1 - y0)


def _with_raised_arms(chance: Floats, boxes: list[list[int]]) -> list[int]:
    """The rows of the boxes whose top something narrow crosses. At another side it is often furniture."""
    is_own = chance > 0.5
    for x0, y0, x1, y1 in boxes:  # What lies inside a box is somebody else.
        is_own[y0 + 1 : y1, x0:x1] = False
    return [
        row
        for row, (x0, y0, x1, y1) in enumerate(boxes)
        if 0 < y0 < y1 and 0 < np.count_nonzero(is_own[y0, x0:x1]) <= _ARM_WIDTH * (x1 - x0)
    ]


def _fill_holes(chance: Floats) -> None:
    """Badges, prints and glasses are often taken for the room."""
    outlines, tree = cv2.findContours(
        (chance > _SOLID).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    if not outlines:
        return
    sizes = [cv2.contourArea(outline) for outline in outlines]
    for outline, area, parent in zip(outlines, sizes, tree[0, :, 3].tolist(), strict=True):
        if parent >= 0 and area < _LARGEST_HOLE * sizes[parent]:
            cv2.drawContours(chance, [outline], 0, [1], cv2.FILLED)


def _silhouette(chance: Floats) -> Silhouette:
    return chance[::_STEP, ::_STEP] > 0.5


def _coarse_boxes(boxes: Floats, source: Extent, field: Extent) -> list[list[int]]:
    """The people's boxes on a silhouette."""
    return cast(list[list[int]], (-(-pixel_boxes(boxes, source, field) // _STEP)).tolist())


def _is_steady(now: Silhouette, then: Silhouette, boxes: list[list[int]]) -> bool:
    """Whether the boxes that were found `then` will still do: nobody has come, gone, or reached out."""
    strays, area = now & ~then, 0
    for x0, y0, x1, y1 in boxes:
        part = np.s_[y0:y1, x0:x1]
        area += (own := int(np.count_nonzero(then[part])))
        if np.count_nonzero(now[part] ^ then[part]) > _CHANGED * own:
            return False
        strays[part] = False
    return bool(np.count_nonzero(strays) <= _STRAYED * area)


def _are_alike(now: Silhouette, before: Silhouette, boxes: list[list[int]]) -> NDArray[np.bool]:
    """For each box, whether it holds about the same shape in both."""
    both, either = now & before, now | before
    parts = [np.s_[y0:y1, x0:x1] for x0, y0, x1, y1 in boxes]
    return np.array([both[part].sum() > _STILL_THERE * either[part].sum() for part in parts])
