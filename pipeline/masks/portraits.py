"""The mask for calls, from a small model that was trained on close-ups.

Such a model does well on a person who fills its input, and invents people in an empty room. So it is run on
a crop around each person who does not fill the frame, and is believed only inside the guard's boxes.
correction.py then corrects it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Floats, areas, boxes_of, greedy_pairs, grown, joined, overlaps
from vulcam.models.geometry import Affine, Extent
from vulcam.pipeline.effects.maps import Grid, Maps, Resolutions, covered, pixel_boxes, resolutions_for
from vulcam.pipeline.inference.finder import FrameFinder
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.ops import Run
from vulcam.pipeline.inference.scene import FrameTiming, Scene
from vulcam.pipeline.inference.tasks import Steps, outputs_of, together
from vulcam.pipeline.masks.correction import Correction, Corrector
from vulcam.pipeline.masks.field import FIELD_SIDE, field_of, placed
from vulcam.pipeline.masks.guard import GROWTH, Guard, GuardState
from vulcam.pipeline.regions.region import Region
from vulcam.pipeline.tracking.thumbnail import planes_of, recoloured

_CLOSE_UP = 0.4  # the share of the picture from which a person's box needs no crop
_CROP_GROWTH = 0.05  # like the guard's, for a person in a lone picture who gets a crop
# A detector's box often ends below a raised hand. Where the mask crosses the top of the box, over at most the
# first share of its width, the top is raised by the second share of the box's height: about a forearm.
_ARM_WIDTH, _ARM_REACH = 0.3, 0.2
_SOLID = 0.85  # a place that is less likely than this, and that the person surrounds, is a hole
_LARGEST_HOLE = 0.02  # of the area around it. A larger one is room, as between an arm and the body.
# Silhouettes are compared on every fourth pixel. The detector is asked again when this share of one has
# changed since the frame before, or when so many pixels of the field have come to the edge of a place.
_STEP, _CHANGED, _STRAYS = 4, 0.3, 3
_STIRRED = 0.005  # the share of an empty room that must change for the detector to be asked
_SAME_PERSON = 0.5  # the overlap of two frames' boxes
_STILL_THERE = 0.7  # the overlap with their last silhouette at which an undetected person stays

Silhouette = NDArray[np.bool]


class _CropPlan(NamedTuple):
    """Where the network looks, for as long as the people's boxes stay."""

    boxes: Floats
    places: Floats  # the wider box in which each person may show
    has_close_up: bool  # whether somebody's mask comes from the whole frame
    crops: list[tuple[Region, list[int]]]  # the others' regions, with their places on the field
    is_outside: NDArray[np.bool]  # of the places that come from the whole frame, on the field

    @staticmethod
    def of(boxes: Floats, source: Extent, crop_growth: float) -> "_CropPlan":
        is_cropped, field = areas(boxes) < _CLOSE_UP * source[0] * source[1], field_of(source)
        places = np.where(is_cropped[:, None], grown(boxes, crop_growth), grown(boxes, GROWTH))
        small = places[is_cropped]
        pairs = zip(small.tolist(), pixel_boxes(small, source, field).tolist(), strict=True)
        crops = [(_crop(place, source), on) for place, on in pairs if on[2] > on[0] and on[3] > on[1]]
        is_outside = ~covered(places[~is_cropped], source, field[::-1])
        return _CropPlan(boxes, places, not is_cropped.all(), crops, is_outside)


class _Notes(NamedTuple):
    """What one frame leaves for the next. All but `silhouette` are from the detector's last frame."""

    guard_state: GuardState
    layout: _CropPlan
    correction: Correction
    is_settled: bool  # whether the detector can wait for the next keyframe
    edge: NDArray[np.intp]  # the pixels of the field at which the mask would be cut off, and was not
    silhouette: Silhouette


@dataclass
class PortraitFinder(FrameFinder):
    """Between keyframes, a frame usually takes one call of the selfie model, and no other network."""

    full_pass: FullFramePass  # its network's outputs are read back
    guard: Guard
    corrector: Corrector

    @property
    def essential_networks(self) -> Sequence[Network]:
        return [self.full_pass.network, self.guard.detector.network]

    @property
    def networks(self) -> Sequence[Network]:
        return [*self.essential_networks, *filter(None, [self.corrector.network])]

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        return [self.guard.detector] if timing.detects else []

    def find(self, scene: Scene) -> Steps[None]:
        notes: _Notes | None = scene.notes_before.get(PortraitFinder)
        if notes and notes.is_settled and not scene.timing.detects and scene.timing.view:
            probability, planes = (
                (yield from self._fused(scene, notes.layout)),
                planes_of(scene.timing.view.thumbnail),
            )
            notes.correction.apply(probability, planes)
            if _is_steady(probability, planes, notes, scene.picture.extent):
                return self._finish(scene, probability, notes._replace(silhouette=_silhouette(probability)))
        return (yield from self._detect(scene, notes))

    def _detect(self, scene: Scene, notes: _Notes | None) -> Steps[None]:
        source, before = scene.picture.extent, notes.guard_state if notes else GuardState()
        guard_state = yield from self.guard.look(scene, before)
        boxes, growth = boxes_of(guard_state.people), GROWTH if scene.timing.view else _CROP_GROWTH
        wide = _with_last_shape(boxes, notes, source) if notes else boxes
        probability = yield from self._fused(scene, layout := _CropPlan.of(wide, source, growth))
        if rows := _with_raised_arms(
            probability, pixel_boxes(layout.places, source, field_of(source)).tolist()
        ):
            boxes, wide, reaches = boxes.copy(), wide.copy(), _ARM_REACH * (boxes[rows, 3] - boxes[rows, 1])
            boxes[rows, 1] = wide[rows, 1] = boxes[rows, 1] - reaches
            probability = yield from self._fused(scene, layout := _CropPlan.of(wide, source, growth))
        pictures, earlier = boxes_of(guard_state.pictures), notes.correction if notes else Correction()
        correction = yield from self.corrector.correct(
            scene, probability, boxes, layout.places, pictures, earlier
        )
        silhouette = _silhouette(probability)
        if notes and (is_missed := guard_state.people.extras["unseen"] > 0).any():
            stays = ~is_missed | _are_alike(silhouette, notes.silhouette, _coarse_boxes(boxes, source))
            guard_state = guard_state._replace(
                figures=joined([guard_state.people.where(stays), guard_state.pictures])
            )
            layout = _CropPlan.of(wide[stays], source, growth)
        has_new_figure = len(pictures) > len(before.pictures)  # perhaps a person who has had no time to move
        is_settled = not (has_new_figure or correction.has_added or guard_state.people.extras["unseen"].any())
        edge = _free_edge(layout.places, probability, source)
        self._finish(
            scene, probability, _Notes(guard_state, layout, correction, is_settled, edge, silhouette)
        )

    def _fused(self, scene: Scene, layout: _CropPlan) -> Steps[Floats]:
        """The probabilities on the field. They are 0 outside people's places."""
        source, card = scene.picture.extent, self.full_pass.family.card
        passes, regions = self.full_pass.passes(source), [region for region, _ in layout.crops]
        runs = [Run.on(scene.picture, self.full_pass.network, passes[0].size, regions)] if regions else []
        tasks = [outputs_of(runs)] * bool(runs) + [scene.outputs(self.full_pass)] * layout.has_close_up
        outputs = yield from together(tasks)
        if layout.has_close_up:
            views = [
                placed(card, own, each.region, each.size, source)
                for each, own in zip(passes, outputs[-1], strict=True)
            ]
            probability = views[0] if len(views) == 1 else np.mean(views, axis=0)
            np.copyto(probability, 0, where=layout.is_outside)
        else:
            probability = np.zeros(layout.is_outside.shape, np.float32)
        for row, (region, window) in enumerate(layout.crops):
            part = probability[window[1] : window[3], window[0] : window[2]]
            np.maximum(part, placed(card, outputs[0][row], region, passes[0].size, source, window), out=part)
        return probability

    def _finish(self, scene: Scene, probability: Floats, notes: _Notes) -> None:
        source, field = scene.picture.extent, (probability.shape[1], probability.shape[0])
        scene.notes[PortraitFinder] = notes
        _fill_holes(probability)
        matte, _, coarse, is_guided, _ = resolutions_for(source, FIELD_SIDE, 1, self.full_pass.quality)
        grid = Grid(probability[..., None], Affine.resizing(source, field))
        scene.maps = Maps(Resolutions(matte, field, coarse, is_guided), [grid], guard=notes.layout.places)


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


def _with_raised_arms(probability: Floats, boxes: list[list[int]]) -> list[int]:
    """The rows of the boxes whose top something narrow crosses. At another side it is often furniture."""
    is_own = probability > 0.5
    for x0, y0, x1, y1 in boxes:  # What lies inside a box is somebody else.
        is_own[y0 + 1 : y1, x0:x1] = False
    return [
        row
        for row, (x0, y0, x1, y1) in enumerate(boxes)
        if 0 < y0 < y1 and 0 < np.count_nonzero(is_own[y0, x0:x1]) <= _ARM_WIDTH * (x1 - x0)
    ]


def _with_last_shape(boxes: Floats, notes: _Notes, source: Extent) -> Floats:
    """A box keeps its old sides as far as the last mask went, since the detector often drops an arm."""
    wide, old, cell = boxes.copy(), notes.layout.boxes, _STEP * source[0] / field_of(source)[0]
    for row, old_row in greedy_pairs(overlaps(boxes, old), _SAME_PERSON):
        ((x0, y0, x1, y1),) = _coarse_boxes(old[old_row, None], source)
        if len(columns := np.flatnonzero(notes.silhouette[y0:y1, x0:x1].any(axis=0))):
            wide[row, 0] = min(boxes[row, 0], max((x0 + columns[0]) * cell, old[old_row, 0]))
            wide[row, 2] = max(boxes[row, 2], min((x0 + columns[-1]) * cell, old[old_row, 2]))
    return wide


def _free_edge(places: Floats, probability: Floats, source: Extent) -> NDArray[np.intp]:
    """The outermost pixels of the places that the mask is clear of, but for those at the frame's edge."""
    is_inside = covered(places, source, probability.shape).view(np.uint8)
    return np.flatnonzero(
        (is_inside > cv2.erode(is_inside, np.ones((3, 3), np.uint8))) & (probability <= 0.5)
    )


def _fill_holes(probability: Floats) -> None:
    """Badges, prints and glasses are often taken for the room."""
    outlines, tree = cv2.findContours(
        (probability > _SOLID).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    if not outlines:
        return
    sizes = [cv2.contourArea(outline) for outline in outlines]
    for outline, area, parent in zip(outlines, sizes, tree[0, :, 3].tolist(), strict=True):
        if parent >= 0 and area < _LARGEST_HOLE * sizes[parent]:
            cv2.drawContours(probability, [outline], 0, [1], cv2.FILLED)


def _silhouette(probability: Floats) -> Silhouette:
    return probability[::_STEP, ::_STEP] > 0.5


def _coarse_boxes(boxes: Floats, source: Extent) -> list[list[int]]:
    """The people's boxes on a silhouette."""
    return cast(list[list[int]], (-(-pixel_boxes(boxes, source, field_of(source)) // _STEP)).tolist())


def _is_steady(probability: Floats, planes: Floats, notes: _Notes, source: Extent) -> bool:
    """Whether the last boxes will still do: nobody has gone, reached out, or entered an empty room."""
    if not len(notes.layout.places):
        return notes.correction.planes is not None and bool(
            recoloured(planes, notes.correction.planes).mean() < _STIRRED
        )
    changes = _silhouette(probability) ^ notes.silhouette
    return int(np.count_nonzero(probability.take(notes.edge) > 0.5)) < _STRAYS and all(
        np.count_nonzero(changes[y0:y1, x0:x1]) <= _CHANGED * np.count_nonzero(notes.silhouette[y0:y1, x0:x1])
        for x0, y0, x1, y1 in _coarse_boxes(notes.layout.places, source)
    )


def _are_alike(now: Silhouette, before: Silhouette, boxes: list[list[int]]) -> NDArray[np.bool]:
    """For each box, whether it holds about the same shape in both."""
    both, either = now & before, now | before
    parts = [np.s_[y0:y1, x0:x1] for x0, y0, x1, y1 in boxes]
    return np.array([both[part].sum() > _STILL_THERE * either[part].sum() for part in parts])
