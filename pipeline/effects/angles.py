"""The geometry of the `angles` effect: an arc inside each joint, and a place for its number."""

import cmath
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from vulcam.models.angles import angle_between
from vulcam.pipeline.result import Pose

_ARC_RADIUS, _LEG_LENGTH = 0.25, 0.4  # as shares of the shorter of the joint's two bones
_STRAIGHT = 2.6  # radians
_ARC_LINES = 6


class AngleMark(NamedTuple):
    lines: list[tuple[complex, complex]]
    text: str
    joint: complex  # x + iy
    outwards: complex  # of length 1: towards where the text hides neither bone


def angle_marks(pose: Pose) -> Iterator[AngleMark]:
    """One for each joint that is sure. With world points, the number is the 3D angle and not the arc's."""
    places = [complex(x, y) for x, y, _ in pose.keypoints.tolist()]
    middle = sum(places).real / len(places)
    for rows in pose.skeleton.angles:
        degrees = angle_between(pose.keypoints, pose.world, rows)
        joint, first, second = [places[row] for row in rows]
        if degrees is None or not (length := min(abs(first - joint), abs(second - joint))) > 0:
            continue
        start, turn = cmath.phase(first - joint), cmath.phase((second - joint) / (first - joint))
        rays = [cmath.rect(length, start + turn * step / _ARC_LINES) for step in range(_ARC_LINES + 1)]
        legs = [(joint, joint + ray * _LEG_LENGTH) for ray in (rays[0], rays[-1])]
        arc = pairwise([joint + ray * _ARC_RADIUS for ray in rays])
        outwards = -cmath.rect(1, start + turn / 2)
        # A straight limb has room on both sides. Take the outer, or the two hips' numbers would meet.
        if abs(turn) > _STRAIGHT and outwards.real * (joint.real - middle) < 0:
            outwards = -outwards
        yield AngleMark([*legs, *arc], f"{degrees:.0f}°", joint, outwards)
