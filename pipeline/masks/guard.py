"""Where the room is hidden, a mask may show only the places at which a detector sees a person."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import (
    Detections,
    Floats,
    areas,
    boxes_of,
    greedy_pairs,
    grown,
    intersections,
    joined,
    overlaps,
)
from vulcam.models.family import Decoding
from vulcam.pipeline.effects.constants import MOST_GUARD_BOXES
from vulcam.pipeline.inference.finder import FrameFinder
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.scene import FrameTiming, Scene
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.masks.stillness import MotionTest
from vulcam.pipeline.regions.region import square

HOLD_SECONDS = 0.6  # how long a person keeps their place after the detector last saw them
GROWTH = 0.1  # of a box on each side, as a share of its width or height
_SURE = 0.6  # the score from which a box needs no second look
_LIKELY = 0.3  # enough for somebody who is known already, or who is too near for a closer look
_FAINTEST = 0.08
_NEAR = 0.5  # the share of the picture from which a box is that near
_SAME_BOX = 0.4  # the overlap at which two boxes are one person
_JITTER = 0.04  # of a box's size: it stays where it is if no side moves further
_MOST_CANDIDATES = 2 * MOST_GUARD_BOXES  # since some boxes hold nobody
# The second look: its input's side, its margin around the box, and the score to pass.
_LOOK_SIDE, _LOOK_MARGIN, _CONFIRMED = 192, 1.5, 0.5


def _figures(scores: Floats, boxes: Floats) -> Detections:
    """Figures that have just been seen, and of which nothing else is known."""
    count = len(scores)
    extras = {"unseen": np.zeros(count), "is_alive": np.zeros(count, bool), "still_until": np.zeros(count)}
    return Detections(
        scores=scores,
        boxes=boxes,
        extras={**extras, "first_box": boxes.copy(), "shows": np.ones(count, bool)},
    )


class GuardState(NamedTuple):
    """What the guard knows after a frame. Its figures have these extras:

    unseen       the seconds since the detector last saw the figure
    is_alive     whether it has ever moved, or been too large for a picture on the wall
    first_box    where it was first seen, since the camera last moved
    still_until  up to when, by the stream's clock, it is taken for a picture although the camera moves
    shows        whether a mask may show it
    """

    figures: Detections = _figures(np.zeros(0, np.float32), np.zeros((0, 4), np.float32))
    motion: MotionTest | None = None  # A lone picture has none.

    @property
    def people(self) -> Detections:
        return self.figures.where(self.figures.extras["shows"])

    @property
    def pictures(self) -> Detections:
        """The figures that are taken for part of the room."""
        return self.figures.where(~self.figures.extras["shows"])


@dataclass
class Guard:
    """Finds the people whom a mask may show."""

    detector: FullFramePass

    def look(self, scene: Scene, before: GuardState) -> Steps[GuardState]:
        """Run the detector on this frame."""
        figures, motion = (yield from self._figures(scene, before.figures)), None
        if view := scene.timing.view:
            grey, clock = view.thumbnail.grey, scene.timing.clock
            motion = before.motion or MotionTest.starting(grey, clock)
            motion, figures = motion.after(figures, scene.picture.extent, grey, clock)
        shows, is_seen = figures.extras["shows"], figures.extras["unseen"] == 0
        if np.count_nonzero(shows & is_seen) > MOST_GUARD_BOXES or is_seen.sum() >= _MOST_CANDIDATES:
            self.detector.warn(
                f"Only {MOST_GUARD_BOXES} people show where the room is hidden. The others are hidden too."
            )
        return GuardState(figures.where(~shows | (shows.cumsum() <= MOST_GUARD_BOXES)), motion)

    def _figures(self, scene: Scene, known: Detections) -> Steps[Detections]:
        """Those whom the detector sees in this frame, and then the `known` ones whom it has just missed."""
        source, decoding = scene.picture.extent, Decoding(self.detector.quality, _FAINTEST, _MOST_CANDIDATES)
        outputs = yield from scene.outputs(self.detector)
        found = self.detector.detections(source, outputs, decoding, self.detector.person_classes)
        boxes, old = boxes_of(found), boxes_of(known)
        is_same = overlaps(boxes, old) >= _SAME_BOX
        is_near = areas(boxes) > _NEAR * source[0] * source[1]
        is_person = found.scores >= np.where(is_same.any(axis=1) | is_near, _LIKELY, _SURE)
        if len(doubtful := np.flatnonzero(~is_person)):
            is_person[doubtful] = yield from self._look_closer(scene, boxes[doubtful], decoding)
        # A doubtful box around somebody who has a better one is that person with their bed or sofa.
        is_person &= (found.scores >= _SURE) | ~np.tril(_surrounds(boxes) & is_person, -1).any(axis=1)
        seen = _figures(found.scores[is_person], _steadied(boxes[is_person], old))
        for row, old_row in greedy_pairs(overlaps(boxes[is_person], old), _SAME_BOX):
            for name in ("is_alive", "first_box", "still_until"):
                seen.extras[name][row] = known.extras[name][old_row]
        # One frame's miss is forgiven however long the frame lasts.
        is_held = ~is_same[is_person].any(axis=0) & (known.extras["unseen"] < HOLD_SECONDS)
        unseen = known.extras["unseen"] + scene.timing.seconds
        return joined([seen, known.changed(extras={**known.extras, "unseen": unseen}).where(is_held)])

    def _look_closer(self, scene: Scene, boxes: Floats, decoding: Decoding) -> Steps[NDArray[np.bool]]:
        """Whether each box holds a person. From close up, people score higher, and furniture lower.

        One look's score moves by a tenth with half a pixel, so it is averaged with the mirror image's.
        """
        size = self.detector.family.input_size((1, 1), _LOOK_SIDE, decoding.quality)
        squares = map(square, grown(boxes, (_LOOK_MARGIN - 1) / 2).tolist())
        regions = [each._replace(flipped=flipped) for each in squares for flipped in (False, True)]
        classes = self.detector.person_classes
        looks = yield from self.detector.in_regions(scene.picture, regions, size, decoding, classes)
        scores = [
            found.scores.max(initial=0, where=overlaps(box[None], boxes_of(found))[0] >= _SAME_BOX)
            for box, found in zip(boxes.repeat(2, axis=0), looks, strict=True)
        ]
        return np.asarray(np.reshape(scores, (-1, 2)).mean(axis=1) >= _CONFIRMED)


@dataclass
class GuardFinder(FrameFinder):
    """Guards a mask that another finder has made. That may be on the GPU, so it looks at every frame."""

    guard: Guard

    @property
    def networks(self) -> Sequence[Network]:
        return [self.guard.detector.network]

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        return [self.guard.detector]

    def find(self, scene: Scene) -> Steps[None]:
        sighting = yield from self.guard.look(scene, scene.notes_before.get(GuardFinder, GuardState()))
        scene.notes[GuardFinder] = sighting
        if scene.maps:
            scene.maps.guard = grown(boxes_of(sighting.people), GROWTH)


def _surrounds(boxes: Floats) -> NDArray[np.bool]:
    """For each pair of boxes, whether most of the second lies in the first."""
    return intersections(boxes, boxes) > 0.6 * areas(boxes)


def _steadied(boxes: Floats, old: Floats) -> Floats:
    """A box that has hardly moved keeps its old place, or the mask would flicker with each detection."""
    reach = np.tile(boxes[:, 2:] - boxes[:, :2], 2) * _JITTER
    rows, old_rows = (np.abs(boxes[:, None] - old) <= reach[:, None]).all(axis=2).nonzero()
    boxes[rows] = old[old_rows]
    return boxes
