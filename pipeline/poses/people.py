"""Poses as arrays, for the steps that treat everyone at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.body import KEYPOINT_COUNT
from vulcam.pipeline.constants import SURE_SCORE
from vulcam.pipeline.frame import Floats
from vulcam.pipeline.geometry import View
from vulcam.pipeline.result import Pose

Points = NDArray[np.complex64]  # x + iy, so that one call gives a distance
_TELLING = 5  # a head-and-shoulders view has at least this many keypoints
_LEAST_SIZE = 16  # pixels


class People(NamedTuple):
    scores: Floats  # N
    keypoints: Floats  # N x 17 x (x, y, score)


NOBODY = People(np.zeros(0, np.float32), np.zeros((0, KEYPOINT_COUNT, 3), np.float32))


def points_of(keypoints: Floats) -> Points:
    """A view of x and y."""
    return keypoints[..., :2].view(np.complex64)[..., 0]


def presence(scores: Floats, own: Floats) -> Floats:
    """The mean of the best few keypoints, times the share of the total that is a pose's `own`.

    Unlike the mean of all 17, this is high for a face alone, and low for a phantom on borrowed limbs.
    """
    best = np.sort(scores)[:, -_TELLING:].sum(axis=1)
    return np.asarray(best * own / (_TELLING * scores.sum(axis=1) + 1e-12), np.float32)


def sizes_of(keypoints: Floats) -> Floats:
    """About the height of what can be seen of each person. Unsure keypoints count for little."""
    points, weights = points_of(keypoints), keypoints[..., 2] ** 2 + 1e-12
    weights /= weights.sum(axis=1, keepdims=True)
    spread = np.abs(points - np.vecdot(weights, points)[:, None])
    return np.asarray(np.maximum(4 * np.vecdot(spread, weights), _LEAST_SIZE), np.float32)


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
