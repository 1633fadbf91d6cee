"""The effects of lines, dots and labels. Each function draws one pose or object, in that thing's colour."""

import cmath
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from vulcam.models.angles import ALL_ANGLES, TRUNK, angle_at, angle_between, is_lean, trunk_ends
from vulcam.models.skeleton import SURE_SCORE, Skeleton
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.effects.palette import packed_colour
from vulcam.pipeline.measuring.joint_poses import with_joint
from vulcam.pipeline.result import DetectedObject, Pose, Things

_WHITE = 0xFFFFFF
_THINNEST = 0.8  # a radius, in pixels
_JOINT_SCALE = 1.7  # a joint's radius over a bone's
_MESH_SIGMA = 0.01  # where all keypoints are finer, their dots would cover a face: only bones are drawn
_ARC_RADIUS, _LEG_LENGTH = 0.25, 0.4  # as shares of the shorter of the joint's two bones
_STRAIGHT = 2.6  # radians
_PROFILE = 0.25  # how near a joint is to its opposite in profile, as a share of its shorter bone
_ARC_LINES = 6
_RADII_ALONG_A_PERSON = 90
_ROOMY_LIMB = 4  # in heights of text: a shorter one would be hidden by its label
_DARK = 120  # a brightness, of 255
_BESIDE = 0.12  # from a head to its count, as a share of the person's size
_RIGHT_EDGE = 0.75  # of the picture's width: past it, a count stands to the left
_COUNT_SCALE, _CHOSEN_SCALE = 1.8, 1.4  # of labels, where one person is kept and so there is room
_LONGEST_LABEL = 40  # characters
_EDGES = np.array([[0, 1, 2, 1], [2, 1, 2, 3], [2, 3, 0, 3], [0, 3, 0, 1]])


def draw_skeleton(draw: DrawList, pose: Pose, colour: int) -> None:
    """Bones between sure keypoints, and a white joint on each. A hand's gesture is named."""
    ends, is_joint, scales = _bones_and_joints(pose.skeleton)
    keypoints = pose.keypoints.take(ends, axis=0)
    (sure,) = (keypoints[..., 2] >= SURE_SCORE).all(axis=1).nonzero()
    radius = draw.radius
    if draw.settings.joints:  # Whoever measures a small person must see their limbs under the lines.
        radius = min(radius, float((pose.box[2:] - pose.box[:2]).max()) / _RADII_ALONG_A_PERSON)
    radii = np.maximum(scales[sure] * radius, _THINNEST)
    draw.lines(keypoints[sure, :, :2], np.where(is_joint[sure], _WHITE, colour), radii)
    if pose.gesture:
        _draw_name(draw, pose, colour)


@lru_cache(16)
def _bones_and_joints(skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bone and then each joint: its two keypoints, whether it is a joint, and its thickness."""
    is_mesh = skeleton.bones and max(skeleton.sigmas) < _MESH_SIGMA
    ends = np.array([*skeleton.bones, *((row, row) for row in range(0 if is_mesh else len(skeleton)))])
    is_joint = np.arange(len(ends)) >= len(skeleton.bones)
    # Keypoints that are placed very exactly, as on a face or a finger, lie close together. Draw them finer.
    fineness = np.clip(np.array(skeleton.sigmas)[ends].min(axis=1) / 0.025, 0.3, 1)
    return ends, is_joint, fineness * np.where(is_joint, _JOINT_SCALE, 1)


def draw_angles(draw: DrawList, pose: Pose, colour: int) -> None:
    """An arc and a number at each sure joint, or at those that the settings `angle` and `count` name.

    With world points, the number is the angle in 3D.
    """
    skeleton, named = pose.skeleton, draw.settings.joints or (ALL_ANGLES,)
    places = [complex(x, y) for x, y, _ in pose.keypoints.tolist()]
    colour = _readable(colour)
    scale = _CHOSEN_SCALE if _keeps_one(draw) and len(named) <= 2 and ALL_ANGLES not in named else 1
    for rows in skeleton.angles:
        if ALL_ANGLES not in named and skeleton.names[rows[0]] not in named:
            continue
        degrees = angle_between(pose.keypoints, pose.world, rows)
        joint, first, second = [places[row] for row in rows]
        if degrees is None or not (length := min(abs(first - joint), abs(second - joint))) > 0:
            continue
        start, turn = _draw_arc(draw, joint, first, second)
        outwards = -cmath.rect(1, start + turn / 2)  # to where the text hides neither bone
        # A straight limb has room on both sides. Take the outer, or the two hips' numbers would meet.
        # In profile, the two sides lie together, and noise must not choose: the skeleton's order does.
        opposite = skeleton.opposites[rows[0]]
        outer = (joint - places[opposite]).real + _PROFILE * length * (1 if rows[0] <= opposite else -1)
        if abs(turn) > _STRAIGHT and outwards.real * outer < 0:
            outwards = -outwards
        # On a small person, it stands further off, so that they can still be seen.
        distance = max(_ROOMY_LIMB * scale * draw.text_size - length, 0) / 3
        _draw_callout(draw, f"{degrees:.0f}°", joint, outwards, distance, colour, scale)
    if TRUNK in named and is_lean(skeleton, TRUNK):
        _draw_lean(draw, pose, colour, scale)


def _draw_lean(draw: DrawList, pose: Pose, colour: int, scale: float) -> None:
    degrees = angle_at(pose.skeleton, TRUNK, pose.keypoints, pose.world)
    if degrees is None or (ends := trunk_ends(pose.skeleton, pose.keypoints)) is None:
        return
    hips, shoulders = (complex(*each) for each in ends.tolist())
    if (length := abs(shoulders - hips)) > 0:
        _draw_arc(draw, hips, shoulders, hips - 1j * length)
        text, distance = f"lean {degrees:.0f}°", length / 2 + draw.text_size / 2
        _draw_callout(draw, text, hips + (shoulders - hips) * _LEG_LENGTH, -1, distance, colour, scale)


def _draw_arc(draw: DrawList, joint: complex, first: complex, second: complex) -> tuple[float, float]:
    """Returns the direction in which it starts, and how far it turns, in radians."""
    length = min(abs(first - joint), abs(second - joint))
    start, turn = cmath.phase(first - joint), cmath.phase((second - joint) / (first - joint))
    rays = [cmath.rect(length, start + turn * step / _ARC_LINES) for step in range(_ARC_LINES + 1)]
    lines = [(joint, joint + ray * _LEG_LENGTH) for ray in (rays[0], rays[-1])]
    lines += pairwise([joint + ray * _ARC_RADIUS for ray in rays])
    draw.lines(np.array(lines).view(float), _WHITE, max(draw.radius / 2, _THINNEST))
    return start, turn


def _draw_callout(
    draw: DrawList, text: str, point: complex, direction: complex, distance: float, colour: int, scale: float
) -> None:
    """A label at about `distance` from the point that it names."""
    place = point + direction * distance
    anchor = 0.5 - 0.7 * direction.real, 0.5 - 0.9 * direction.imag
    draw.label(text, place.real, place.imag, colour, anchor, scale, names=(point.real, point.imag))


@lru_cache(64)
def _readable(colour: int) -> int:
    """Lighter, if black text on it would be hard to read."""
    red, green, blue = colour.to_bytes(3)
    is_dark = 0.3 * red + 0.59 * green + 0.11 * blue < _DARK
    return int.from_bytes((each * 3 + 510) // 5 for each in (red, green, blue)) if is_dark else colour


def _keeps_one(draw: DrawList) -> bool:
    return bool(draw.settings.single or draw.settings.person)


def draw_counts(draw: DrawList, things: Mapping[str, Things]) -> None:
    """Each person's repetitions so far, beside their head. In a group, with their id."""
    is_alone = _keeps_one(draw)
    for row, (name, counts) in enumerate(draw.counts.items()):
        for pose in with_joint(name.partition(":")[0], things):
            if (count := counts.get(pose.id)) is None:
                continue
            text = f"{count} rep{'s' * (count != 1)}"
            text = f"{name.replace('_', ' ')}: {text}" if len(draw.counts) > 1 else text
            # The box follows every move of an arm, so the first keypoint (a body's nose) gives the place.
            left, top, right, bottom = pose.box.tolist()
            x, y, score = pose.keypoints[0].tolist()
            x, y = (x, y) if score >= SURE_SCORE else ((left + right) / 2, top)
            size = max(right - left, bottom - top)
            side = -1 if x > _RIGHT_EDGE * draw.extent[0] else 1
            x, anchor = x + side * _BESIDE * size, (0.5 - side / 2, 1 - 1.1 * row)
            label = text if is_alone or row else f"#{pose.id}: {text}"
            draw.label(label, x, y, _readable(_colour_of(pose)), anchor, _COUNT_SCALE if is_alone else 1)


def draw_box(draw: DrawList, thing: Pose | DetectedObject, colour: int) -> None:
    """With its label and id above its left corner."""
    draw.lines(thing.box[_EDGES] - 0.5, colour, draw.radius - 0.25)
    _draw_name(draw, thing, colour)


def _draw_name(draw: DrawList, thing: Pose | DetectedObject, colour: int) -> None:
    name = (thing.label if isinstance(thing, DetectedObject) else thing.gesture or "")[:_LONGEST_LABEL]
    draw.label(" ".join([*name.split(), str(thing.id)]), thing.box[0] - draw.radius, thing.box[1], colour)


#: By the effect's name in effect_table.py, which says what kinds of thing it is given.
OVERLAYS: dict[str, Callable[[DrawList, Any, int], None]] = {
    "skeleton": draw_skeleton,
    "angles": draw_angles,
    "boxes": draw_box,
}


def draw_overlays(draw: DrawList, things: Mapping[str, Things], drawn: Mapping[str, Sequence[str]]) -> None:
    """`drawn` gives the kinds that each effect shows. The best thing is on top. Any effect shows counts."""
    if drawn:
        draw_counts(draw, things)
    for effect in filter(OVERLAYS.__contains__, drawn):
        for thing in reversed([thing for kind in drawn[effect] for thing in things.get(kind, ())]):
            OVERLAYS[effect](draw, thing, _colour_of(thing))


def _colour_of(thing: Pose | DetectedObject) -> int:
    person = getattr(thing, "owner", None) or thing.id  # A hand or a face has its owner's colour.
    return packed_colour(person)
