"""`ViewKeypoints`: all views' keypoints at one moment, as arrays in normalised coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.skeleton import SURE_SCORE
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.triangulation import reproject
from vulcam.pipeline.capture.layout import JointLayout
from vulcam.pipeline.capture.timing import ViewSample
from vulcam.pipeline.result import Result

#: Views x people: the row of each person in each view, or -1.
Groups = NDArray[np.intp]
#: Metres. It stands for the miss of a point that is unknown, or behind the camera.
FAR = 1e3


class ViewKeypoints(NamedTuple):
    """V views have up to N people each, with K columns. The last row is empty, so that -1 is nobody."""

    extrinsics: Array  # V x 3 x 4
    points: Array  # V x N x K x 2
    scores: Array  # V x N x K, and 0 where a point is unsure
    ids: list[list[int]]  # each view's own, by row

    @classmethod
    def of(
        cls, samples: Sequence[ViewSample], cameras: Sequence[CameraModel], layout: JointLayout
    ) -> "ViewKeypoints":
        views = [_interpolated(each, layout) for each in samples]
        table = np.zeros((len(views), 1 + max(map(len, views)), layout.count, 3))
        for rows, people, camera in zip(table, views, cameras, strict=True):
            if people:
                own = rows[: len(people)]
                own[:] = [*people.values()]
                own[..., :2] = camera.undistorted(own[..., :2])
        table[~(np.isfinite(table.sum(axis=-1)) & (table[..., 2] >= SURE_SCORE))] = 0
        extrinsics = np.array([camera.extrinsics for camera in cameras])
        return cls(extrinsics, table[..., :2], np.minimum(table[..., 2], 1), [[*each] for each in views])

    def grouped(self, groups: Groups) -> "ViewKeypoints":
        """With a row for each of these people, which is the same in every view."""
        views = np.arange(len(groups))[:, None]
        return self._replace(points=self.points[views, groups], scores=self.scores[views, groups], ids=[])

    def midpoints(self, layout: JointLayout) -> "ViewKeypoints":
        """With a column for each of `layout.side_pairs`. A side seen alone stands in, and counts less."""
        points, scores = self.points[:, :, layout.side_pairs], self.scores[:, :, layout.side_pairs]
        left, right = scores[..., 0], scores[..., 1]
        is_whole = left * right > 0
        middles = (points[..., 0, :] + points[..., 1, :]) / (1 + is_whole)[..., None]
        return self._replace(points=middles, scores=np.where(is_whole, left * right, (left + right) / 20))


def misses(extrinsics: Array, points: Array, places: Array) -> Array:
    """By how many metres the views' rays (V x ... x 2) pass places in the room (... x 3)."""
    projected, depths = reproject(extrinsics, places)
    apart = points - projected
    return np.asarray(np.fmin(np.hypot(apart[..., 0], apart[..., 1]) * depths, FAR))


def mean_by(values: Array, weights: Array) -> Array:
    """The weighted mean along the last axis, or 0 where nothing has a weight."""
    return np.asarray((values * weights).sum(axis=-1) / (weights.sum(axis=-1) + 1e-12))


def _interpolated(sample: ViewSample, layout: JointLayout) -> dict[int, Array]:
    if sample.nearest is None or not sample.is_current:
        return {}
    people = _pixels(sample.nearest, layout)
    for id, other in _pixels(sample.other, layout).items() if sample.other else ():
        if (own := people.get(id)) is not None:
            own[:, :2] += np.where(other[:, 2:] >= SURE_SCORE, (other[:, :2] - own[:, :2]) * sample.share, 0)
    return people


def _pixels(result: Result, layout: JointLayout) -> dict[int, Array]:
    """By id, K x (x, y, score) as the camera saw them. What tracking has bridged, it did not see."""
    people = {}
    for pose in result.poses:
        if not pose.bridged:
            people[pose.id] = own = np.zeros((layout.count, 3))
            own[: len(layout.body)] = pose.keypoints
    for hand in result.hands if layout.hands else ():
        if hand.owner in people and hand.side and not hand.bridged:
            people[hand.owner][layout.hands[hand.side]] = hand.keypoints
    for own in people.values() if result.mirrored else ():
        own[:, 0] = result.width - 1 - own[:, 0]
    return people
