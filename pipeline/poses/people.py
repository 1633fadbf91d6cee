"""The forms in which the host steps hold poses."""

from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.body import KEYPOINT_COUNT
from vulcam.pipeline.constants import SURE_SCORE
from vulcam.pipeline.frame import Floats
from vulcam.pipeline.geometry import View
from vulcam.pipeline.result import Pose

Points = NDArray[np.complex64]  # x + iy, so that one call gives a distance
_LEAST_SIZE = 16  # pixels


class People(NamedTuple):
    scores: list[float]
    keypoints: Floats  # N x 17 x (x, y, score)


NOBODY = People([], np.zeros((0, KEYPOINT_COUNT, 3), np.float32))


def points_of(keypoints: Floats) -> Points:
    """A view of x and y."""
    return keypoints[..., :2].view(np.complex64)[..., 0]


class Sighting(NamedTuple):
    """One pose in plain Python."""

    points: list[complex]
    weights: list[float]  # adding up to 1; unsure keypoints count for little
    centre: complex
    size: float  # about the height of what can be seen of the person


def sightings(keypoints: Floats) -> list[Sighting]:
    found = []
    for points, scores in zip(points_of(keypoints).tolist(), keypoints[..., 2].tolist(), strict=True):
        squares = [score * score + 1e-12 for score in scores]
        total = sum(squares)
        weights = [square / total for square in squares]
        centre = sum(map(mul, points, weights))
        spread = sum(map(mul, [abs(point - centre) for point in points], weights))
        found.append(Sighting(points, weights, centre, max(4 * spread, _LEAST_SIZE)))
    return found


def anchors(poses: list[Pose], view: View) -> Floats:
    """N x 17 x (x, y, weight) in network pixels: the keypoints by which each pose claims its pixels.

    A pose's sure keypoints, or its best one if it has none, share a weight of 1.
    """
    to_network = view.network_from(view.source)
    marks = np.array([pose.keypoints for pose in poses]) * (*to_network.scale, 1) + (*to_network.offset, 0)
    scores = marks[..., 2]
    sure = scores >= np.minimum(scores.max(axis=1, keepdims=True), SURE_SCORE)
    marks[..., 2] = sure / sure.sum(axis=1, keepdims=True)
    return np.asarray(marks, np.float32)
