"""One view's keypoints over time, as arrays that can be read at any moment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from vulcam.models.skeleton import SURE_SCORE
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.result import Pose, Result

_LONGEST_GAP = 0.26  # seconds between two frames, beyond which nothing is known of the time between them
_STRIDE = 0.2  # seconds over which motion is measured: long enough for it to exceed the keypoints' noise


def sure_points(pose: Pose, names: Sequence[str]) -> Array:
    """The named keypoints' pixels, with NaN for those that are unsure."""
    keypoints = pose.keypoints[[pose.skeleton.index(name) for name in names]].astype(np.float64)
    return np.where(keypoints[:, 2:] >= SURE_SCORE, keypoints[:, :2], np.nan)


@dataclass(frozen=True, eq=False)
class Trajectories:
    """`points` is frames x people x keypoints x 2, with NaN for what is unseen or unsure.

    A person keeps their place on the second axis for as long as they keep their id.
    """

    times: Array
    points: Array

    @classmethod
    def of(cls, results: Sequence[Result], names: Sequence[str]) -> Self:
        """The named keypoints of everyone, in pixels."""
        places: dict[int, int] = {}
        times: list[float] = []
        found = []
        for result in results:
            if times and result.timestamp <= times[-1]:
                continue
            poses = [pose for pose in result.with_private().poses if not pose.bridged]
            taken = set(places.values())  # A place rests for a frame, so that two people are never blended.
            free = (place for place in range(len(taken) + len(poses)) if place not in taken)
            places = {pose.id: places[pose.id] if pose.id in places else next(free) for pose in poses}
            found += [(len(times), places[pose.id], pose) for pose in poses]
            times.append(result.timestamp)
        count = max((place for _, place, _ in found), default=0) + 1
        points = np.full((len(times), count, len(names), 2), np.nan)
        for frame, place, pose in found:
            points[frame, place] = sure_points(pose, names)
        return cls(np.array(times), points)

    def at(self, times: Array) -> Array:
        """... x people x keypoints x 2, interpolated between frames."""
        if len(self.times) < 2:
            return np.full((*times.shape, *self.points.shape[1:]), np.nan)
        before = np.clip(np.searchsorted(self.times, times) - 1, 0, len(self.times) - 2)
        gaps = self.times[before + 1] - self.times[before]
        shares = (times - self.times[before]) / gaps
        shares = np.where((shares >= 0) & (shares <= 1) & (gaps < _LONGEST_GAP), shares, np.nan)
        return np.asarray(self.points[before] + shares[..., None, None, None] * self._steps[before])

    def through(self, camera: CameraModel) -> Self:
        """From pixels to that camera's normalised coordinates."""
        return replace(self, points=camera.undistorted(self.points))

    @cached_property
    def size(self) -> float:
        """The usual distance of a keypoint from its person's middle, about a quarter of their height."""
        poses = self.points[np.isfinite(self.points[..., 0]).sum(axis=-1) > 2]
        return float(np.median(np.sqrt(np.nanvar(poses, axis=1).sum(axis=-1)))) if len(poses) else np.nan

    @cached_property
    def motion(self) -> Array:
        """Frames x people: how far the keypoints move around each frame, on average. 0 where unseen."""
        steps = self.at(self.times + _STRIDE / 2) - self.at(self.times - _STRIDE / 2)
        lengths = np.linalg.norm(steps, axis=-1)
        # Whoever walks up to a camera to stop it crosses many pixels, and must not outweigh the rest.
        return np.asarray(np.nansum(np.minimum(lengths, self.size), axis=-1) / self.points.shape[2])

    def moments(self, count: int) -> tuple[Array, Array]:
        """Times and poses (count x keypoints x 2), spread evenly over the motion rather than over time.

        They fall between frames, as those of another view will, so that both are smoothed alike.
        """
        travelled = np.cumsum(self.motion.T)
        rows = np.searchsorted(travelled, (np.arange(count) + 0.5) / count * travelled[-1])
        people, frames = np.divmod(rows, len(self.times))
        shares = np.arange(count) * 0.618034 % 1 - 0.5  # The golden ratio spreads them evenly.
        times = np.interp(frames + shares, np.arange(len(self.times)), self.times)
        return times, self.at(times)[np.arange(count), people]

    @cached_property
    def _steps(self) -> Array:
        return np.diff(self.points, axis=0)
