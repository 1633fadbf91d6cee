"""`Drawing`: all that goes onto a finished picture, as plain shapes. Nothing after it knows of skeletons."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import Floats
from vulcam.models.geometry import Extent
from vulcam.models.skeleton import SURE_SCORE, Skeleton
from vulcam.pipeline.effects.angles import AngleMark, angle_marks
from vulcam.pipeline.effects.constants import PALETTE, colour_of
from vulcam.pipeline.effects.look import Look
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.result import DetectedObject, Pose
from vulcam.pipeline.settings import HIDING_EFFECTS, MAPS, hiding_effect

_WHITE = 0xFFFFFF
_COVER = 0x404040
_WIDEST_STROKE = 16_000  # as a radius in pixels; OpenCV draws none much wider
_JOINT_SCALE = 1.7  # a joint's radius over a bone's
_MESH_SIGMA = 0.01  # where all keypoints are finer, their dots would cover a face: only bones are drawn
_LONGEST_LABEL = 40  # characters
_FAR = 2**20  # pixels: coordinates are clipped to this, so that they fit every integer that draws them
_PACKED = PALETTE.astype(int) @ (1, 1 << 8, 1 << 16)
_EDGES = np.array([[0, 1, 2, 1], [2, 1, 2, 3], [2, 3, 0, 3], [0, 3, 0, 1]])


class Form(NamedTuple):
    """What is wanted of every frame. It is the key to all that is compiled for drawing."""

    maps: tuple[str, ...]  # those that are returned
    effects: tuple[str, ...]
    pictures: tuple[str, ...]
    mirror: bool

    @property
    def backdrop(self) -> str | None:
        return hiding_effect(self.effects)

    @property
    def needs_own_frame(self) -> bool:
        """Whether it hides something, and so must never be drawn from another frame's findings."""
        return self.backdrop is not None or "anonymise" in self.effects

    @property
    def maps_drawn(self) -> tuple[str, ...]:
        return with_mask([*self.effects, *["mask"] * bool(self.backdrop)])

    @property
    def maps_used(self) -> tuple[str, ...]:
        return with_mask([*self.maps, *self.maps_drawn])

    @property
    def shows_things(self) -> bool:
        """Whether the picture depends on the poses or objects that were found."""
        return any(effect == "people" or effect not in (*MAPS, *HIDING_EFFECTS) for effect in self.effects)


def with_mask(names: Collection[str]) -> tuple[str, ...]:
    """The maps among these names, after the mask if any of them is cut out by it."""
    is_masked = "parts" in names or "people" in names
    return tuple(name for name in MAPS if name in names or (name == "mask" and is_masked))


class Label(NamedTuple):
    """Black text on a coloured rectangle."""

    left: int
    top: int
    ink: Pixels  # rows x columns: how much of each pixel the text covers
    colour: int
    text: str


class Drawing(NamedTuple):
    """Colours are packed, with blue in the lowest byte. Later shapes lie over earlier ones."""

    form: Form
    #: N x (x0, y0, x1, y1, radius, colour): lines with round ends. One of no length is a dot.
    strokes: Floats
    labels: Sequence[Label]
    people_colours: Pixels  # B, G, R for each value of the `people` map
    background: Pixels | None  # at the frame's size; the same array for as long as it is unchanged
    look: Look


def drawing_for(
    form: Form,
    things: Mapping[str, Sequence[Pose | DetectedObject]],
    drawn: Mapping[str, Sequence[str]],
    extent: Extent,
    background: Pixels | None,
    look: Look,
    covers: Floats | None,
) -> Drawing:
    """`things` are by kind, and `drawn` gives the kinds that each effect shows. The best thing is on top."""
    radius = max(1, round(max(extent) / 480)) + 0.5

    def shown(effect: str) -> list[Pose | DetectedObject]:
        return [thing for kind in drawn.get(effect, ()) for thing in things.get(kind, ())][::-1]

    strokes = [_skeleton(pose, radius) for pose in shown("skeleton") if isinstance(pose, Pose)]
    strokes += [_strokes(thing.box[_EDGES] - 0.5, radius - 0.25, _colour(thing)) for thing in shown("boxes")]
    if covers is not None:
        strokes.insert(0, _covering(covers, extent, form.mirror))
    labels = [_label(thing, extent, radius) for thing in shown("boxes")]
    if marks := [
        (mark, pose) for pose in shown("angles") if isinstance(pose, Pose) for mark in angle_marks(pose)
    ]:
        lines = np.array([line for mark, _ in marks for line in mark.lines], np.complex64)
        strokes.append(_strokes(lines.view(np.float32), max(radius / 2, 0.8), _WHITE))
        labels += [_angle_label(mark, extent, _colour(pose)) for mark, pose in marks]
    people = colour_of([0, *(thing.id for thing in reversed(shown("people")))])
    return Drawing(form, _stacked(strokes), labels, people, background, look)


def _colour(thing: Pose | DetectedObject) -> int:
    """A hand or a face has its owner's."""
    owner = thing.owner if isinstance(thing, Pose) else None
    return int(_PACKED[(thing.id if owner is None else owner) % len(_PACKED)])


def _strokes(ends: Floats, radius: float, colour: int) -> Floats:
    strokes = np.empty((len(ends), 6), np.float32)
    strokes[:, :4], strokes[:, 4:] = ends, (radius, colour)
    return strokes


def _covering(covers: Floats, extent: Extent, mirror: bool) -> Floats:
    """The solid strokes of `anonymise`. Their soft edge lies outside the radius."""
    strokes = _strokes(covers[:, :4], 0, _COVER)
    strokes[:, 4] = (covers[:, 4] + 1).clip(max=_WIDEST_STROKE)
    if mirror:
        strokes[:, 0:4:2] = extent[0] - 1 - strokes[:, 0:4:2]
    return strokes


def _stacked(strokes: Iterable[Floats]) -> Floats:
    stacked = np.concatenate([np.zeros((0, 6), np.float32), *strokes])
    stacked[:, :4].clip(-_FAR, _FAR, out=stacked[:, :4])
    return stacked


def _skeleton(pose: Pose, radius: float) -> Floats:
    """Bones between sure keypoints, and a white joint on each."""
    ends, is_joint, scales = _parts_of(pose.skeleton)
    keypoints = pose.keypoints.take(ends, axis=0)
    strokes = np.empty((len(ends), 6), np.float32)
    strokes[:, :4] = keypoints[..., :2].reshape(-1, 4)
    strokes[:, 4] = np.maximum(scales * radius, 0.8)
    strokes[:, 5] = np.where(is_joint, _WHITE, _colour(pose))
    return strokes.compress((keypoints[..., 2] >= SURE_SCORE).all(axis=1), axis=0)


@lru_cache(16)
def _parts_of(skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bone and then each joint: its two keypoints, whether it is a joint, and its thickness."""
    is_mesh = skeleton.bones and max(skeleton.sigmas) < _MESH_SIGMA
    ends = np.array([*skeleton.bones, *((row, row) for row in range(0 if is_mesh else len(skeleton)))])
    is_joint = np.arange(len(ends)) >= len(skeleton.bones)
    # Keypoints that are placed very exactly, as on a face or a finger, lie close together. Draw them finer.
    fineness = np.clip(np.array(skeleton.sigmas)[ends].min(axis=1) / 0.025, 0.3, 1)
    return ends, is_joint, fineness * np.where(is_joint, _JOINT_SCALE, 1)


def _label(thing: Pose | DetectedObject, extent: Extent, radius: float) -> Label:
    """Above the box's left corner, or as near to that as the picture allows."""
    name = thing.label[:_LONGEST_LABEL] if isinstance(thing, DetectedObject) else ""
    text = " ".join([*name.split(), str(thing.id)])
    ink = _ink(text, _text_size(extent))
    height, width = ink.shape
    left = max(min(round(thing.box[0] - radius), extent[0] - width), 0)
    top = max(min(round(thing.box[1]) - height, extent[1] - height), 0)
    return Label(left, top, ink, _colour(thing), text)


def _angle_label(mark: AngleMark, extent: Extent, colour: int) -> Label:
    ink = _ink(mark.text, _text_size(extent))
    height, width = ink.shape
    left = round(mark.joint.real + (0.7 * mark.outwards.real - 0.5) * width)
    top = round(mark.joint.imag + (0.9 * mark.outwards.imag - 0.5) * height)
    left, top = max(min(left, extent[0] - width), 0), max(min(top, extent[1] - height), 0)
    return Label(left, top, ink, colour, mark.text)


def _text_size(extent: Extent) -> int:
    return min(max(max(extent) // 64, 11), 64)


@lru_cache(512)
def _ink(text: str, size: int) -> Pixels:
    from PIL import Image, ImageDraw, ImageFont

    font, margin = ImageFont.load_default(size), size // 4
    picture = Image.new("L", (round(font.getlength(text)) + 2 * margin, size + margin + 1))
    ImageDraw.Draw(picture).text((margin, 0), text, 255, font)
    return np.asarray(picture)
