"""The two stages of `top_down.py`, for a model whose own landmarks say where its next crop lies.

Such a crop is aligned better than a detector's, so what is being followed keeps its own, and the detector
only adds newcomers. Findings carry these extras:

    next_box, angle   the next crop: a square, and the angle by which it is turned
    is_followed       whether it was found in a crop that the previous frame gave
    rightness         of a hand: the chance that it is a right one
    mask, to_source   of a body, until the frame's mask is made: the crop's mask, and the map onto the frame
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from vulcam.models.crop_model import AlignedModel, aligns
from vulcam.models.detections import NOTHING, Detections, Floats, boxes_of, grown, joined, overlaps, points_of
from vulcam.models.geometry import Affine, Extent
from vulcam.models.skeleton import numbered
from vulcam.pipeline.effects.maps import Grid, Maps, resolutions_for
from vulcam.pipeline.inference.crops import SAME_POSE, CropEstimator
from vulcam.pipeline.inference.finder import FrameFinder
from vulcam.pipeline.inference.full_pass import FullFramePass, inside
from vulcam.pipeline.inference.scene import FrameTiming, Scene
from vulcam.pipeline.inference.suppression import oks_nms
from vulcam.pipeline.inference.tasks import Steps, meanwhile
from vulcam.pipeline.regions.region import Edge, square
from vulcam.pipeline.regions.table import Regions, table_of
from vulcam.pipeline.tracking.parts import anchors_of

# In a crop's sides: a detection whose crop lies this near is no newcomer. Two bodies lie further apart.
_SAME_PLACE = 0.1
_SUSPECTED, _CONFIRMED = 0.1, 0.7  # the detector's scores in the whole frame, and then in a close-up
_MOST_CLOSE_UPS = 4
_LIKE_SIZE = 0.5
_SAME_JOINT, _SAME_PART = (
    0.25,
    0.25,
)  # two hands or faces are one with joints this near, and boxes that overlap
_MASK_SIDE = 512  # of the frame, as the crops' masks are pasted into it


@dataclass
class AlignedFinder(CropEstimator, FrameFinder):
    """With `masks`, it also gives the frame's mask."""

    family: AlignedModel
    kind: str = "poses"
    masks: bool = False
    #: For hands and faces of which only the owned ones are wanted: the whole frame need not be searched.
    is_only_on_bodies: bool = False

    def find(self, scene: Scene) -> Steps[None]:
        yield from self.follow(scene)
        if self.is_only_on_bodies:
            return
        # Even with no room, it looks for newcomers: the limit must say that it leaves them out.
        if (scene.timing.detects or self.kind in scene.lost) and (
            self.has_room(scene) or not self.decoding.single
        ):
            yield from self.add(scene, (yield from self.detect([scene]))[0])
            if self.decoding.quality != "plain" and not self.family.attachment and self.has_room(scene):
                yield from self.add(scene, (yield from self._look_closer(scene)))
        if self.masks:
            self._paste_masks(scene)

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        return [] if self.is_only_on_bodies else super().opening(timing)

    def follow(self, scene: Scene) -> Steps[None]:
        """Put into the scene what the previous frame's crops still hold."""
        before = scene.notes_before.get(key := (self.family, self.kind), NOTHING)
        found = yield from self._landmarks(scene, _next_crops(before), is_followed=True)
        if len(found) < len(before) or key not in scene.notes_before:
            scene.lost.add(self.kind)
        self._note(scene, (yield from self._shown(found, scene)))

    def has_room(self, scene: Scene) -> bool:
        return len(scene.found[self.kind]) < self.decoding.max_count

    def add(self, scene: Scene, detected: Detections) -> Steps[None]:
        """Add to the scene those of the detector's findings that are not there yet, and that prove real."""
        if not detected:
            return
        rule = self.family.crop
        if self._is_aligned:
            crops = turned_crops(*rule.squares(detected))
        else:
            crops = turned_crops(
                grown(boxes_of(detected), (rule.margin - 1) / 2 if self.detector else 0),
                np.zeros(len(detected)),
            )
        yield from self.add_crops(scene, crops, is_aligned=self._is_aligned)

    def add_crops(self, scene: Scene, crops: Detections, *, is_aligned: bool) -> Steps[None]:
        """Likewise what these crops hold. `is_aligned` says that they lie as the network was trained."""
        known = scene.found[self.kind]
        crops = crops.where(~_is_near(boxes_of(crops), known))
        # A first look aligns the crop for the second. It may score low for being out of line.
        if not is_aligned or self.decoding.quality == "best":
            crops = _next_crops((yield from self._landmarks(scene, crops, keeps_all=True)))
        if fresh := (yield from self._landmarks(scene, crops)):
            self._note(scene, self._distinct(joined([known, (yield from self._shown(fresh, scene))])))

    def _note(self, scene: Scene, found: Detections) -> None:
        scene.found[self.kind] = scene.notes[self.family, self.kind] = found

    @property
    def _is_aligned(self) -> bool:
        """Whether the detector has the keypoints that the family's `crop` rule is written for."""
        return self.detector is not None and aligns(self.detector.detector, self.family)

    def _look_closer(self, scene: Scene) -> Steps[Detections]:
        """BlazePose's detector favours one person. Show it a close-up of others whom it only suspects.

        They must be of a like size: magnified enough, a table's foot passes for a person.
        """
        detector, rule, known = self.detector, self.family.crop, scene.found[self.kind]
        if not (detector and known and self._is_aligned):
            return NOTHING
        outputs, decoding = (yield from scene.outputs(detector)), self.detecting
        if not (
            suspects := detector.detections(
                scene.picture.extent, outputs, decoding._replace(min_score=_SUSPECTED)
            )
        ):
            return NOTHING
        boxes = rule.squares(suspects)[0]
        is_new = (suspects.scores < decoding.min_score) & ~_is_near(boxes, known)
        is_new &= _widths(boxes) >= _LIKE_SIZE * _widths(known.extras["next_box"]).max()
        if not (regions := [*map(square, boxes[is_new][:_MOST_CLOSE_UPS].tolist())]):
            return NOTHING
        return (
            yield from detector.close_ups(scene.picture, regions, decoding._replace(min_score=_CONFIRMED))
        )

    def _landmarks(
        self, scene: Scene, crops: Detections, *, is_followed: bool = False, keeps_all: bool = False
    ) -> Steps[Detections]:
        """What the crops hold, with all of the network's keypoints."""
        if not crops:
            return NOTHING
        found = yield from self.estimate([scene], crops)
        if not (found := found if keeps_all else found.where(found.scores >= self.decoding.min_score)):
            return NOTHING
        if found.world is not None:  # It is as the crop shows it, so turn it back.
            points_of(found.world)[:] *= np.exp(1j * found.extras["angle"])[:, None]
        boxes, angles = self.family.next_crop.squares(found)
        own = {"next_box": boxes, "angle": angles, "is_followed": np.full(len(found), is_followed)}
        return found.changed(boxes=None, extras={**found.extras, **own})

    def _regions(self, boxes: Detections, size: Extent, zoom: float, flipped: bool) -> Regions:
        """The square that holds each box. No margin is added: the crop rule has included it in the box."""
        skips_pixels = self.family.skips_pixels and self.decoding.quality == "plain"
        squares = map(square, boxes_of(boxes).tolist(), boxes.extras["angle"].tolist())
        return table_of(
            [each._replace(edge=Edge.REPEATED, skips_pixels=skips_pixels) for each in squares], size
        )

    def _shown(self, found: Detections, scene: Scene) -> Steps[Detections]:
        """With the keypoints of the model's skeleton alone, and a box around them."""
        if found.keypoints is None or not found:
            return NOTHING
        family, rows = self.family, self.family.shown_keypoints
        world = None if found.world is None else found.world.take(rows, axis=1)
        found = found.changed(
            keypoints=found.keypoints.take(rows, axis=1), world=world, skeleton=family.skeleton
        )
        found = self._distinct(inside(found.changed(boxes=boxes_of(found)), scene.picture.extent))
        interpret = partial(family.interpret, found, scene.picture.extent, self.network.run_on_cpu)
        return (yield from meanwhile(interpret)) if family.interprets_slowly else interpret()

    def _distinct(self, found: Detections) -> Detections:
        """Best first. Of two that are the same, the one that was followed stays."""
        if len(found) < 2 or found.skeleton is None:
            return found
        # Two crops of one face agree less closely than a face's own sigmas ask.
        ranked = found.changed(
            scores=found.scores + found.extras["is_followed"],
            skeleton=numbered(len(found.skeleton)),
            extras={"row": np.arange(len(found))},
        )
        ranked = oks_nms(ranked, SAME_POSE)
        if self.family.attachment and len(ranked) > 1:  # Two crops of a blurred hand agree only on its wrist.
            anchors, sizes = anchors_of(ranked, self.family.attachment)
            is_same = np.abs(anchors - anchors[:, None]) < _SAME_JOINT * np.minimum(sizes, sizes[:, None])
            is_same &= overlaps(boxes_of(ranked), boxes_of(ranked)) > _SAME_PART
            ranked = ranked.where(~np.tril(is_same, -1).any(axis=1))
        return found.take(self.decoding.limited(ranked).extras["row"]).best_first()

    def _paste_masks(self, scene: Scene) -> None:
        source, found = scene.picture.extent, scene.found[self.kind]
        scene.maps = scene.maps or Maps(resolutions_for(source, _MASK_SIDE, 1, self.decoding.quality))
        scene.maps.mask = [_fused(found, source, scene.maps.resolutions.field)]
        kept = {name: values for name, values in found.extras.items() if name != "mask"}
        self._note(scene, found.changed(extras=kept))


def turned_crops(boxes: Floats, angles: np.ndarray) -> Detections:
    return Detections(
        scores=np.ones(len(boxes), np.float32),
        boxes=boxes,
        extras={"angle": angles, "frame": np.zeros(len(boxes), np.intp)},
    )


def _next_crops(found: Detections) -> Detections:
    return turned_crops(found.extras["next_box"], found.extras["angle"]) if found else NOTHING


def _widths(boxes: Floats) -> Floats:
    return np.asarray(boxes[:, 2] - boxes[:, 0])


def _is_near(boxes: Floats, known: Detections) -> np.ndarray:
    """Whether each box has its middle near that of a known thing's next crop."""
    if not known:
        return np.zeros(len(boxes), bool)
    own, others = boxes.view(np.complex64), known.extras["next_box"].view(np.complex64)
    gaps = np.abs(own.mean(axis=1, keepdims=True) - others.mean(axis=1))
    return np.asarray((gaps < _SAME_PLACE * _widths(known.extras["next_box"])).any(axis=1))


def _fused(bodies: Detections, source: Extent, extent: Extent) -> Grid:
    """The crops' masks in one upright grid of this size, which covers the frame."""
    import cv2

    to_grid, chances = Affine.resizing(source, extent), np.zeros(extent[::-1], np.float32)
    for row in range(len(bodies)):
        matrix = np.reshape(Affine(*bodies.extras["to_source"][row]).then(to_grid), (2, 3))
        np.fmax(chances, cv2.warpAffine(bodies.extras["mask"][row], matrix, extent), out=chances)
    return Grid(chances[..., None], to_grid)
