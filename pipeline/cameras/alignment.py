"""How far apart views of one scene start, by the motion in them.

Two views of one moment obey the epipolar constraint: a joint in one lies on a line in the other. The offset
is the shift in time at which they obey it best. Calibrated cameras give the lines; without them, a
fundamental matrix is fitted at each shift.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import COCO, LIMB_JOINTS
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.trajectories import Trajectories
from vulcam.pipeline.result import Result

_LONGEST_SHIFT = 60.0  # seconds
_STEP = 1 / 15  # seconds between the shifts that are tried first
_SLACK = 0.15  # seconds by which an offset from sound may be off: sound is slow, and phones skew their tracks
_ASIDE = 0.3  # seconds from the best shift, at which the fit must be clearly worse
_CLEARLY = 1.25  # times the best misfit
_ROUGH, _FINE, _FINAL = 32, 200, 600  # poses compared: at every shift, at the best few, and at the best
_LEAST_OVERLAP = 0.4  # of the motion in the view that has less
_OUTLIER = 0.15  # of `Trajectories.size`: a keypoint that is further from its line counts as this far
# Shares of `_OUTLIER`. Views of one motion have a misfit of 0.1 to 0.25. A calibration's own error adds to
# that, and a fitted matrix takes from that of unrelated views.
_MOST_MISFIT, _MOST_FITTED_MISFIT = 0.6, 0.4
_CHUNK = 1 << 14  # keypoints at a time, which fit in the CPU's cache


class TimeShift(NamedTuple):
    seconds: float  # to add to the second view's times to get the first's
    misfit: float  # from 0 to 1


def motion_offsets(
    views: Sequence[Sequence[Result]],
    cameras: Sequence[CameraModel],
    known: Sequence[float | None] | None = None,
) -> list[float | None]:
    """Seconds to add to each view's timestamps to get the first's, with any number of people in them.

    `known` offsets, as from sound, are only corrected a little. None is for a view whose motion does not
    tell: nobody moves, the motion repeats exactly, or the camera does not fit what it sees.
    """
    paths = [_normalised(view, camera) for view, camera in zip(views, cameras, strict=True)]

    def between(first: int, second: int, near: float | None) -> TimeShift | None:
        return time_shift(paths[first], paths[second], _essential(cameras[first], cameras[second]), near)

    offsets = chained_offsets(between, [0.0, *(known or [None] * len(views))[1:]])
    return [offsets.get(number) for number in range(len(views))]


def chained_offsets(
    between: Callable[[int, int, float | None], TimeShift | None],
    hints: Sequence[float | None],
    root: int = 0,
) -> dict[int, float]:
    """By view, the offsets of those that can be aligned with the root, directly or through others.

    `between` compares two views, near the shift that their hints give. Where it fails, the hint serves.
    """
    if hints[root] is None:
        hints = [None] * len(hints)
    offsets, waiting = {root: hints[root] or 0.0}, [root]
    while waiting:
        first = waiting.pop(0)
        for second, hint in enumerate(hints):
            near = None if hint is None else hint - offsets[first]
            if second not in offsets and (shift := between(first, second, near)):
                offsets[second] = offsets[first] + shift.seconds
                waiting.append(second)
        for number, hint in enumerate(hints):
            if not waiting and hint is not None and number not in offsets:
                offsets[number] = hint
                waiting.append(number)
    return offsets


def fitted_cameras(cameras: Sequence[CameraModel], views: Sequence[Sequence[Result]]) -> list[CameraModel]:
    """The cameras at the size of their views' pictures.

    Other tools calibrate a phone as its sensor lies, and Vulcam turns its footage upright. No file says
    which way, so of the two quarter turns this takes the one at which the views agree better.
    """
    sizes = [(view[0].width, view[0].height) if view else None for view in views]
    choices = [camera.fitted_to(size or camera.size) for camera, size in zip(cameras, sizes, strict=True)]
    if all(len(each) == 1 for each in choices):
        return [each[0] for each in choices]

    def misfit(first: CameraModel, second: CameraModel, number: int) -> float:
        pair = _Pair(
            _normalised(views[0], first), _normalised(views[number], second), _essential(first, second)
        )
        return float(pair.misfits(pair.shifts(), _ROUGH).min(initial=1.0))

    totals = []
    for first in choices[0]:
        best = [
            min(((misfit(first, second, number), second) for second in choices[number]), key=lambda x: x[0])
            for number in range(1, len(views))
        ]
        totals.append((sum(each[0] for each in best), [first, *(each[1] for each in best)]))
    return min(totals, key=lambda total: total[0])[1]


def time_shift(
    first: Trajectories, second: Trajectories, essential: Array | None = None, near: float | None = None
) -> TimeShift | None:
    """The one shift at which two views agree, if there is one. Without `essential`, each has one person."""
    pair = _Pair(first, second, essential)
    shifts = pair.shifts() if near is None else near + np.linspace(-_SLACK, _SLACK, 7)
    misfits = pair.misfits(shifts, _ROUGH)
    found: list[TimeShift] = []
    while len(found) < 4 and misfits.min(initial=1.0) < 1:
        rough = shifts[misfits.argmin()]
        misfits[np.abs(shifts - rough) < _ASIDE + _STEP] = 1
        found.append(pair.refined(rough, 1.5 * _STEP, _FINE))
    best, *others = sorted(found, key=lambda shift: shift.misfit) or [TimeShift(0.0, 1.0)]
    beside = pair.misfits(best.seconds + np.array([-_ASIDE, _ASIDE]), _FINE)
    rival = min(*beside, *(each.misfit for each in others if abs(each.seconds - best.seconds) > _ASIDE))
    most = _MOST_FITTED_MISFIT if essential is None else _MOST_MISFIT
    if best.misfit < most and rival > _CLEARLY * best.misfit + 0.005:
        return pair.refined(best.seconds, _STEP / 3, _FINAL)
    return None


class _Pair:
    """Compares moments of the view that has less motion with the other view, at many shifts."""

    def __init__(self, first: Trajectories, second: Trajectories, essential: Array | None) -> None:
        def amount(view: Trajectories) -> float:
            return float((view.motion > 0).any(axis=1) @ np.gradient(view.times)) if view.motion.any() else 0

        self._sign = 1 if amount(first) <= amount(second) else -1
        self._sampled, self._other = (first, second)[:: self._sign]
        self._essential = essential if essential is None or self._sign > 0 else essential.T
        self._is_empty = not (first.motion.any() and second.motion.any())

    def shifts(self) -> Array:
        """All at which the views overlap."""
        if self._is_empty:
            return np.zeros(0)
        ours, theirs = self._sampled.times, self._other.times
        middle = ours[0] - theirs[0]  # Not every file's clock starts at 0.
        low = max(ours[0] - theirs[-1], middle - _LONGEST_SHIFT)
        return self._sign * np.arange(low, min(ours[-1] - theirs[0], middle + _LONGEST_SHIFT), _STEP)

    def refined(self, rough: float, reach: float, count: int) -> TimeShift:
        """The best shift within reach, from the parabola through the best of a few and its neighbours."""
        shifts, step = np.linspace(rough - reach, rough + reach, 9, retstep=True)
        misfits = self.misfits(shifts, count)
        best = int(np.clip(misfits.argmin(), 1, 7))
        before, at, after = misfits[best - 1 : best + 2]
        aside = np.clip((before - after) / (2 * max(before + after - 2 * at, 1e-9)), -1, 1)
        return TimeShift(float(shifts[best] + aside * step), float(misfits.min()))

    def misfits(self, shifts: Array, count: int) -> Array:
        """For each shift, how far `count` poses lie from their epipolar lines. 1 if the overlap is short."""
        if self._is_empty or not len(shifts):
            return np.ones(len(shifts))
        times, poses = self._sampled.moments(count)
        chunks = np.array_split(shifts, 1 + len(shifts) * count * self._other.points[0].size // 2 // _CHUNK)
        others = (self._other.at(times - self._sign * chunk[:, None]) for chunk in chunks if len(chunk))
        return np.concatenate([self._misfits(poses[:, None], each) for each in others])

    def _misfits(self, ours: Array, theirs: Array) -> Array:
        """`theirs` is shifts x moments x people x keypoints x 2."""
        is_seen = np.isfinite(ours[..., 0] + theirs[..., 0])
        a, b = (
            np.concatenate([np.nan_to_num(points), np.ones_like(points[..., :1])], axis=-1)
            for points in (np.broadcast_to(ours, theirs.shape), theirs)
        )
        a, b = a.reshape(len(a), -1, 3), b.reshape(len(b), -1, 3)
        if self._essential is None:
            distances = self._fitted_distances(a, b, is_seen.reshape(len(a), -1))
        else:
            distances = self._distances(a, b, self._essential)
        errors = np.minimum(distances.reshape(is_seen.shape) / _OUTLIER, 1)
        counts = is_seen.sum(axis=-1)
        by_person = np.where(counts > 3, (errors * is_seen).sum(axis=-1) / np.maximum(counts, 1), np.inf)
        by_moment = by_person.min(axis=-1)
        has_partner = np.isfinite(by_moment)
        means = np.where(has_partner, by_moment, 0).sum(axis=1) / np.maximum(has_partner.sum(axis=1), 1)
        return np.asarray(np.where(has_partner.mean(axis=1) >= _LEAST_OVERLAP, means, 1.0))

    def _distances(self, a: Array, b: Array, matrices: Array) -> Array:
        """Sampson's distances, in people's sizes."""
        in_b, in_a = a @ np.swapaxes(matrices, -1, -2), b @ matrices
        slopes = (in_a[..., 0] ** 2 + in_a[..., 1] ** 2) * self._sampled.size**2
        slopes += (in_b[..., 0] ** 2 + in_b[..., 1] ** 2) * self._other.size**2
        return np.asarray(np.abs(np.einsum("...i,...i", in_b, b)) / np.sqrt(slopes + 1e-24))

    def _fitted_distances(self, a: Array, b: Array, is_seen: NDArray[np.bool]) -> Array:
        """Taubin's fit of a fundamental matrix, for all shifts at once, reweighted against outliers.

        It minimises the sum of (b . F a)^2 over the sum of its squared slopes. The plain eight-point
        algorithm leaves the slopes out, and a few swapped limbs then lead it to a matrix that has none.
        """
        rows = (b[..., :, None] * a[..., None, :]).reshape(len(a), -1, 9)
        weights, flat = is_seen.astype(np.float64), np.diag([1.0, 1, 0])
        for reach in (1, 1 / 2, 1 / 3, 1 / 3):
            scatter = (rows * weights[..., None]).transpose(0, 2, 1) @ rows + 1e-9 * np.eye(9)
            of_a, of_b = scatter[:, 6:, 6:], scatter[:, 2::3, 2::3]  # since each point's third number is 1
            slopes = np.kron(of_b, flat) * self._sampled.size**2 + np.kron(flat, of_a) * self._other.size**2
            whitening = np.linalg.inv(np.linalg.cholesky(scatter))
            best = np.linalg.eigh(whitening @ slopes @ whitening.transpose(0, 2, 1))[1][:, None, :, -1]
            distances = self._distances(a, b, (best @ whitening).reshape(-1, 3, 3))
            weights = is_seen / (1 + (distances / (reach * _OUTLIER)) ** 2) ** 2
        return distances


def _normalised(view: Sequence[Result], camera: CameraModel) -> Trajectories:
    skeleton = next((pose.skeleton for result in view for pose in result.with_private().poses), COCO)
    names = LIMB_JOINTS if {*LIMB_JOINTS} <= {*skeleton.names} else skeleton.names
    return Trajectories.of(view, names).through(camera)


def _essential(first: CameraModel, second: CameraModel) -> Array:
    """E, for which b . E a = 0 where `first` sees a point at a and `second` at b."""
    baseline = second.orientation @ (first.centre - second.centre)
    return np.asarray(np.cross(np.eye(3), baseline) @ second.orientation @ first.orientation.T, np.float64)
