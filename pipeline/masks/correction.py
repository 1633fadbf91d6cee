"""Corrects a selfie model's mask, which takes furniture for people, and loses their forearms.

BodyPix knows better what a person is, but its edges are coarse, and it too loses hair and faces. So it is
asked, and believed, only where there is a second reason for doubt: the mask spills out of the detector's box,
or it disagrees with how the room is known to look. That takes a frame which the detector sees. What is found
to be furniture then stays hidden wherever the picture stays the same.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Floats, areas, boxes_of, grown, sigmoid
from vulcam.models.family import Decoding
from vulcam.models.geometry import Extent
from vulcam.models.vectors import Flags
from vulcam.pipeline.effects.maps import covered, pixel_boxes
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.ops import Run
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.masks.field import field_of, placed
from vulcam.pipeline.regions.region import square
from vulcam.pipeline.tracking.thumbnail import planes_of, recoloured

_SIZE, _MARGIN = (257, 257), 0.125  # of BodyPix's input, and around the box in it
_BOX_ERROR = 0.03  # how far a person may reach beyond the detector's box without raising doubt
_UPPER = 0.5  # Beside this upper share of a box, what the detector has left out is more often an arm.
# BodyPix's logits: it has seen the person at all, it accepts a place, and it rejects one.
_SEEN, _ACCEPTED, _REJECTED = 3.0, 0.0, -1.0
_EDGE, _STEEPNESS = 0.3, 3  # the logit at its outline, and the factor that makes that as sharp as selfie's
# In a person's size, the root of their box's area: the radius of the thinnest piece that is judged, and the
# side of the least area that must be in doubt.
_THINNEST, _LEAST_DOUBT = 0.015, 0.045
_RIMS = 3, 12  # in that radius: how far around a piece it is hidden, and is kept from appearing
_FAINT, _FAINT_ODDS = 0.1, 9  # a limb's least probability, and the factor that lifts it to one half
_LIMB_PAUSE = 0.5  # seconds after a vain search for limbs, since a shadow also looks as if one were missing
_NEW_VIEW = 0.3  # the share of the room that changes with the light or with the camera's place
_HAND_HELD = (
    *("book", "bottle", "cell phone", "cup", "remote", "scissors", "teddy bear", "toothbrush", "wine glass"),
    *("apple", "banana", "donut", "hot dog", "orange", "sandwich", "fork", "knife", "spoon"),
    *("baseball bat", "baseball glove", "frisbee", "handbag", "sports ball", "tennis racket", "umbrella"),
)
_HAND_HELD_SCORE, _MOST_HAND_HELD = 0.25, 16
_GRIP = 0.15  # the share of such a thing's box that must be a person for it to be held
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Correction(NamedTuple):
    """What the last frame that was corrected leaves for those after it."""

    ceiling: Floats | None = None  # on the field: the highest probability that each pixel may have
    planes: Floats | None = None  # its thumbnail's. A lone picture has none.
    room: Floats | None = None  # likewise, as it was when nothing showed there, and NaN where never
    has_added: bool = False  # whether BodyPix had to add a limb, which it cannot do for later frames
    limbs_due: float = 0.0  # by the stream's clock: from when BodyPix may be asked for limbs again

    def apply(self, probability: Floats, planes: Floats) -> None:
        """Correct a later frame's field in place. `planes` is that frame's thumbnail's."""
        assert self.planes is not None and self.room is not None
        if self.ceiling is not None:
            is_same = ~_resized(recoloured(planes, self.planes), probability)
            np.minimum(probability, self.ceiling, out=probability, where=is_same)
        _lift_faint_limbs(probability, recoloured(planes, self.room))


@dataclass
class _Person:
    """One person's place on the field. All its arrays are views of that part."""

    window: list[int]
    size: float
    probability: Floats
    ceiling: Floats
    is_suspect: Flags  # there is a reason to take it for room
    is_foreground: Flags  # the room looked otherwise there, so it is no furniture

    def __post_init__(self) -> None:
        self._kernel = np.ones((2 * max(round(_THINNEST * self.size), 1) + 1,) * 2, np.uint8)
        self._least = (_LEAST_DOUBT * self.size) ** 2

    def may_show_room(self) -> bool:
        return self._is_much(self._cores((self.probability > 0.5) > self.is_foreground) & self.is_suspect)

    def may_lack_limbs(self) -> bool:
        return self._is_much(self._cores(self.is_foreground > (self.probability > 0.5)))

    def hide_furniture(self, logits: Floats, things: NDArray[np.intp]) -> None:
        """Hide each piece that only the selfie model accepts, if enough of it is suspect."""
        cores = self._cores((self.probability > 0.5) & (logits < _ACCEPTED) & ~self.is_foreground)
        count, labels = cv2.connectedComponents(cores)
        pieces = labels.astype(np.intp)
        votes = np.bincount(pieces[self.is_suspect & (logits < _REJECTED)], minlength=count)
        votes[0] = 0
        if not (is_furniture := votes > self._least).any():
            return
        furniture = is_furniture[pieces].view(np.uint8)
        is_hidden, is_around = (cv2.dilate(furniture, self._kernel, iterations=n) > 0 for n in _RIMS)
        # In the frames that follow, the selfie model will take a little more of it.
        is_hidden |= is_around & (self.probability <= _FAINT) & (logits < _REJECTED)
        for x0, y0, x1, y1 in (things - self.window[:2] * 2).clip(0).tolist():
            is_hand = logits[y0:y1, x0:x1] > _ACCEPTED
            if np.count_nonzero(is_hand) > _GRIP * is_hand.size:
                is_hidden[y0:y1, x0:x1] = False
        np.minimum(self.ceiling, _sharpened(logits), out=self.ceiling, where=is_hidden > self.is_foreground)

    def add_limbs(self, logits: Floats) -> bool:
        """Show each piece of the foreground that only BodyPix accepts. True if there is one."""
        cores = self._cores((self.probability <= 0.5) & (logits > _ACCEPTED) & self.is_foreground)
        if not self._is_much(cores):
            return False
        is_limb = cv2.dilate(cores, self._kernel, iterations=2).view(bool) & self.is_foreground
        np.maximum(self.probability, _sharpened(logits), out=self.probability, where=is_limb)
        return True

    def _is_much(self, cores: NDArray[np.uint8]) -> bool:
        return bool(np.count_nonzero(cores) > self._least)

    def _cores(self, bits: Flags) -> NDArray[np.uint8]:
        """Without the thin rims in which any two masks differ."""
        return cast(NDArray[np.uint8], cv2.erode(bits.view(np.uint8), self._kernel))


@dataclass
class Corrector:
    """Finds the people whose masks are in doubt, and asks BodyPix about those alone."""

    network: Network | None  # BodyPix, unless it could not be downloaded
    detector: FullFramePass

    def correct(
        self,
        scene: Scene,
        probability: Floats,
        boxes: Floats,
        places: Floats,
        pictures: Floats,
        before: Correction,
    ) -> Steps[Correction]:
        """Correct the field in place. People have `boxes` within `places`, and still figures `pictures`."""
        source, view = scene.picture.extent, scene.timing.view
        bounds, uppers = grown(boxes, _BOX_ERROR), places.copy()
        bounds[places[:, 3] >= source[1], 3] = source[1]  # A caller's box often ends short of the lower edge.
        is_beyond = ~covered(bounds, source, probability.shape)
        uppers[:, 3] = boxes[:, 1] + _UPPER * (boxes[:, 3] - boxes[:, 1])
        is_suspect = is_beyond > covered(uppers, source, probability.shape)
        is_foreground, ceiling = np.zeros(probability.shape, bool), np.ones_like(probability)
        if view:
            room = _known_room(before, planes := planes_of(view.thumbnail))
            is_foreground = _resized(has_changed := recoloured(planes, room), probability)
            is_bare = ~(_resized(np.isnan(room[0]), probability) | is_foreground)
            is_suspect |= is_bare
            _lift_faint_limbs(probability, has_changed)
            if len(pictures):
                is_picture = covered(grown(pictures, _BOX_ERROR), source, probability.shape)
                ceiling[
                    is_picture & (is_beyond | is_bare | _apart(probability, is_picture)) & ~is_foreground
                ] = 0
        people = _people(boxes, places, source, probability, ceiling, is_suspect, is_foreground)
        clock = scene.timing.clock
        lacking = [row for row, each in people.items() if clock >= before.limbs_due and each.may_lack_limbs()]
        doubted = {row: each for row, each in people.items() if row in lacking or each.may_show_room()}
        has_added = yield from self._ask(scene, boxes[[*doubted]], [*doubted.values()])
        np.minimum(probability, ceiling, out=probability)
        if not view:
            return Correction()
        is_shown = (
            cv2.resize(cv2.dilate(probability, _NEIGHBOURS, iterations=2), planes.shape[:0:-1]) > _FAINT
        )
        limbs_due = clock + _LIMB_PAUSE if lacking and not has_added else before.limbs_due
        room = np.where(is_shown, room, planes)
        return Correction(ceiling if ceiling.min() < 1 else None, planes, room, has_added, limbs_due)

    def _ask(self, scene: Scene, boxes: Floats, people: list[_Person]) -> Steps[bool]:
        """Run BodyPix on these people, and correct their masks. True if it adds a limb."""
        if not (people and self.network):
            return False
        source, regions = scene.picture.extent, [*map(square, grown(boxes, _MARGIN).tolist())]
        outputs = yield [Run.on(scene.picture, self.network, _SIZE, regions)]
        decoding = Decoding(self.detector.quality, _HAND_HELD_SCORE, _MOST_HAND_HELD)
        found = self.detector.detections(
            source, (yield from scene.outputs(self.detector)), decoding, _HAND_HELD
        )
        things, has_added = pixel_boxes(boxes_of(found), source, field_of(source)), False
        for person, region, each in zip(people, regions, outputs, strict=True):
            logits = placed(self.network.card, each, region, _SIZE, source, person.window)
            if logits.max() > _SEEN:
                person.hide_furniture(logits, things)
                has_added |= person.add_limbs(logits)
        return has_added


def _people(boxes: Floats, places: Floats, source: Extent, *fields: NDArray[Any]) -> dict[int, _Person]:
    """By row, those whose place covers some of the field."""
    field = field_of(source)
    sizes, people = np.sqrt(areas(boxes)) * (field[0] / source[0]), {}
    for row, window in enumerate(pixel_boxes(places, source, field).tolist()):
        x0, y0, x1, y1 = window
        if x1 > x0 and y1 > y0:
            people[row] = _Person(window, float(sizes[row]), *(each[y0:y1, x0:x1] for each in fields))
    return people


def _sharpened(logits: Floats) -> Floats:
    return sigmoid(_STEEPNESS * (logits.clip(-10, 10) - _EDGE))


def _lift_faint_limbs(probability: Floats, is_foreground: Flags) -> None:
    """Show what is faint over more than a soft edge's width, where the thumbnail says that it is not room."""
    cores = cv2.erode(cv2.inRange(probability, np.array(_FAINT), np.array(0.5)), _NEIGHBOURS)
    if cv2.countNonZero(cores):
        is_limb = cv2.dilate(cores * _resized(is_foreground, probability), _NEIGHBOURS, iterations=2) > 0
        faint = probability[is_limb]
        probability[is_limb] = faint * _FAINT_ODDS / (1 + faint * (_FAINT_ODDS - 1))


def _apart(probability: Floats, is_inside: Flags) -> Flags:
    """All but those pieces of the mask that lie mostly outside."""
    count, labels = cv2.connectedComponents((probability > 0.5).view(np.uint8))
    pieces = labels.astype(np.intp)
    is_apart = 2 * np.bincount(pieces[is_inside], minlength=count) > np.bincount(pieces.ravel())
    is_apart[0] = True
    return is_apart[pieces]


def _known_room(before: Correction, planes: Floats) -> Floats:
    """As it was, unless much of it has changed."""
    if before.room is not None:
        was_bare = np.all(before.room == before.planes, axis=0)
        if np.count_nonzero(recoloured(planes, before.room) & was_bare) <= _NEW_VIEW * np.count_nonzero(
            was_bare
        ):
            return before.room
    return np.full_like(planes, np.nan)


def _resized(bits: Flags, like: Floats) -> Flags:
    """From a thumbnail to the field. What is set spreads a little."""
    return cv2.resize(bits.view(np.uint8) * np.uint8(255), like.shape[::-1]) > 63
