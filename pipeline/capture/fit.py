"""`FitCheck`: which views do not fit their cameras, as after a bump or when two were exchanged."""

import logging
import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from vulcam.errors import and_list
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.triangulation import poor_pair, reproject, triangulate
from vulcam.pipeline.capture.keypoints import Groups, ViewKeypoints, mean_by, misses
from vulcam.pipeline.capture.layout import HIPS, SHOULDERS, JointLayout
from vulcam.pipeline.capture.matching import OUTLIER

logger = logging.getLogger(__name__)

# A view's doubt, in seconds, grows while it disagrees, and shrinks half as fast while it agrees.
_LEFT_OUT, _MOST_DOUBT = 0.4, 0.6
_LEAST_PAIRS = 4  # A pose with fewer may find no partner in a view that fits.
_TURN_SECONDS = 2.0  # the evidence for a turn is averaged over this long
# Metres by which a turn may move a view's rays at the people. A mediocre calibration has 0.06. Two views
# tell it less exactly than more do.
_MOST_SHIFT, _MOST_PAIR_SHIFT = 0.09, 0.14
_BACK = 0.75  # the share of that under which a view fits again
#: A turn that changes the misses by less than a twentieth of what it moves the rays cannot be told from the
#: network's own errors. This is that share squared, and damps the estimate.
_LEAST_EVIDENCE = 0.0025
_AS_LIKELY = 0.93  # A turn of another camera that explains this share as much may be the true one.
_INSIDE = 0.8  # of the way from a picture's middle to its edge


class FitCheck:
    """It logs a warning when it begins to distrust a view, and trusts it again once it fits."""

    def __init__(self, names: Sequence[str], *, is_quiet: bool = False) -> None:
        self._names, self._is_quiet = names, is_quiet
        self.trusted = np.ones(len(names), bool)
        #: Whose pictures have shifted since they began.
        self.moved = np.zeros(len(names), bool)
        self._doubts, self._fitted = np.zeros((2, len(names)))  # in seconds
        self._sums: list[Array] = []  # of `_turn_equations`
        self._warned_pairs: set[str] = set()

    def distrust(self, views: NDArray[np.bool], timestamp: float) -> None:
        self._doubts[views] = _MOST_DOUBT
        self._conclude(timestamp)

    def doubted_throughout(self) -> NDArray[np.bool]:
        """The views that are not trusted, and never fitted for long."""
        return ~self.trusted & (self._fitted < _LEFT_OUT)

    def note_move(self, view: int, has_moved: bool, timestamp: float) -> None:
        self.moved[view] = has_moved
        self._conclude(timestamp)

    def see(
        self,
        seen: ViewKeypoints,
        groups: Groups,
        layout: JointLayout,
        cameras: Sequence[CameraModel],
        seconds: float,
        timestamp: float,
    ) -> None:
        """Judge one moment, which stands for so many seconds."""
        middles = seen.midpoints(layout)
        has_people = (np.count_nonzero(middles.scores, axis=2) >= _LEAST_PAIRS).any(axis=1)
        people = middles.grouped(groups)
        judges = self.trusted | (self.trusted.sum() < 2)
        places = triangulate(seen.extrinsics, people.points, people.scores * judges[:, None, None])
        is_placed = np.isfinite(places[..., 0]).any(axis=1)
        is_real = is_placed & ~_is_mirrored(seen.grouped(groups), layout)
        is_matched = (groups[:, is_real] >= 0).any(axis=1)
        centres = np.nanmean(places[is_real], axis=1)
        if len(centres):  # A view that shows somebody else may not have these people in its picture.
            is_lost = has_people & ~is_matched & [_shows(camera, centres) for camera in cameras]
        else:
            is_lost = has_people & (np.count_nonzero(has_people & judges) - judges > 0)
        is_turned = self._turned(people, places, judges, seconds) & is_matched
        changes = np.where(is_lost | is_turned, 1, -0.5 * is_matched)
        self._fitted += (changes < 0) * seconds
        self._doubts = np.clip(self._doubts + changes * seconds, 0, _MOST_DOUBT)
        self._conclude(timestamp)
        if len(centres):
            self._check_pairs(cameras, centres.mean(axis=0))

    def _turned(
        self, people: ViewKeypoints, places: Array, judges: NDArray[np.bool], seconds: float
    ) -> NDArray[np.bool]:
        """Those whose misses are explained by a turn of their camera.

        Level cameras' rays meet somewhere however they are panned, so the misses alone would not show it.
        """
        kept = math.exp(-seconds / _TURN_SECONDS)
        news = _turn_equations(people, places, judges)
        self._sums = (
            [kept * old + new for old, new in zip(self._sums, news, strict=True)] if self._sums else news
        )
        normals, gradients, metrics, weights = self._sums
        damped = normals + _LEAST_EVIDENCE * metrics + 1e-9 * np.eye(3)
        turns = np.linalg.solve(damped, gradients[..., None])[..., 0]
        shifts = np.sqrt(np.vecdot(turns, (metrics @ turns[..., None])[..., 0]) / (weights + 1e-9))
        is_pair = np.count_nonzero(judges & (weights > weights.max() / 10)) == 2
        most = np.where(judges & is_pair, _MOST_PAIR_SHIFT, _MOST_SHIFT)
        is_far = shifts > most * np.where(self.trusted, 1, _BACK)
        gains = np.vecdot(turns, gradients) * judges
        # Of two views, nothing tells which one it was.
        is_likely = judges & (is_pair | (gains >= _AS_LIKELY * gains.max()))
        return np.asarray(is_far & ~judges | is_likely & (is_far & is_likely).any())

    def _conclude(self, timestamp: float) -> None:
        trusted = np.where(self.trusted, self._doubts < _LEFT_OUT, self._doubts == 0) & ~self.moved
        lost, back = self.trusted & ~trusted, trusted & ~self.trusted
        if not (lost.any() or back.any()):
            return
        self.trusted = trusted
        self._doubts[lost] = _MOST_DOUBT
        if trusted.sum() > 1:  # Other views are the judges now.
            self._sums = []
        if self._is_quiet:
            return
        outcome = "Left out" if trusted.sum() > 1 else "Nobody can be measured"
        for views, fault in (
            (lost & self.moved, "the camera has moved. Put it back, or calibrate again"),
            (
                lost & ~self.moved,
                "the people seen do not fit the calibration. A camera may have been moved, or sources "
                "exchanged or out of step. Check their order and names, or calibrate again",
            ),
        ):
            if views.any():
                logger.warning("%s: %s. %s from %.1f s on.", self.named(views), fault, outcome, timestamp)
        if back.any():
            logger.info("%s: in use again from %.1f s on.", self.named(back), timestamp)

    def named(self, views: NDArray[np.bool]) -> str:
        return and_list([name for name, is_meant in zip(self._names, views, strict=True) if is_meant])

    def _check_pairs(self, cameras: Sequence[CameraModel], point: Array) -> None:
        """Warns once, if no two of the cameras in use see this point from good angles."""
        used = [camera for camera, is_trusted in zip(cameras, self.trusted, strict=True) if is_trusted]
        faults = (poor_pair(*pair, point) for pair in combinations(used, 2))
        key = " ".join(camera.name for camera in used)
        if (
            not self._is_quiet
            and key not in self._warned_pairs
            and (first := next(faults, None))
            and all(faults)
        ):
            self._warned_pairs.add(key)
            logger.warning("%s", first)


def _turn_equations(people: ViewKeypoints, places: Array, judges: NDArray[np.bool]) -> list[Array]:
    """One step of bundle adjustment for each view's turn alone, with the points eliminated, in metres.

    By view: the normal matrix, the gradient, the matrix that tells how far a turn moves the rays, and the
    points' total weight.
    """
    views = len(judges)
    projected, depths = reproject(people.extrinsics, places.reshape(-1, 3))
    errors = (people.points.reshape(views, -1, 2) - projected) * depths[..., None]
    is_used = np.vecdot(errors, errors) < OUTLIER**2
    roots = np.sqrt(people.scores.reshape(views, -1) * is_used)[..., None, None]
    errors, projected = np.where(is_used[..., None], (errors, projected), 0)
    x, y = projected[..., 0], projected[..., 1]
    by_turn = np.stack([-x * y, 1 + x * x, -y, -1 - y * y, x * y, x], -1).reshape(views, -1, 2, 3)
    by_turn *= roots * np.where(is_used, depths, 0)[..., None, None]
    axes = people.extrinsics[:, None, :, :3]
    by_place = (axes[:, :, :2] - projected[..., None] * axes[:, :, 2:]) * roots * judges[:, None, None, None]
    across = by_turn.swapaxes(2, 3) @ by_place
    covariances = np.linalg.inv((by_place.swapaxes(2, 3) @ by_place).sum(axis=0) + 1e-9 * np.eye(3))
    metrics = (by_turn.swapaxes(2, 3) @ by_turn).sum(axis=1)
    normals = metrics - (across @ covariances @ across.swapaxes(2, 3)).sum(axis=1)
    gradients = (by_turn * roots * errors[..., None]).sum(axis=(1, 2))
    return [normals, gradients, metrics, np.square(roots).sum(axis=(1, 2, 3))]


def _is_mirrored(people: ViewKeypoints, layout: JointLayout) -> NDArray[np.bool]:
    """Two cameras that stand alike still fit when they are exchanged, but give the mirror image of a person.

    The nose and the toes then point to where, by the person's left and their up, the back is.
    """
    is_pair = np.count_nonzero(people.scores.any(axis=2), axis=0) == 2
    if not is_pair.any():
        return np.asarray(is_pair)
    places = triangulate(people.extrinsics, people.points, people.scores)
    shoulders, hips = places[:, layout.side_pairs[SHOULDERS]], places[:, layout.side_pairs[HIPS]]
    ahead = np.cross(
        shoulders[:, 0] - shoulders[:, 1] + hips[:, 0] - hips[:, 1], (shoulders - hips).sum(axis=1)
    )
    is_backwards, is_forwards = np.zeros((2, len(places)), bool)
    for front, back in layout.forwards:
        pointer = places[:, front].mean(axis=1) - places[:, back].mean(axis=1)
        along, lengths = (
            np.vecdot(pointer, ahead),
            np.sqrt(np.vecdot(pointer, pointer) * np.vecdot(ahead, ahead)),
        )
        is_backwards |= along < -lengths / 2
        is_forwards |= along > 0
    if not (is_suspect := is_pair & is_backwards & ~is_forwards).any():
        return np.asarray(is_suspect)
    # One view's swapped sides may look mirrored too. Then the rays meet better with them exchanged.
    is_first = (people.scores.any(axis=2).cumsum(axis=0) == 1)[..., None]
    crossed = np.where(is_first[..., None], people.points[:, :, layout.opposites], people.points)
    weights = people.scores * people.scores[..., layout.opposites]
    straight_misses, crossed_misses = (
        mean_by(
            np.minimum(
                misses(people.extrinsics, each, triangulate(people.extrinsics, each, weights)), OUTLIER
            ),
            weights,
        ).sum(axis=0)
        for each in (people.points, crossed)
    )
    return np.asarray(is_suspect & (straight_misses < crossed_misses))


def _shows(camera: CameraModel, points: Array) -> bool:
    middle = np.divide(camera.size, 2)
    return bool((np.abs(camera.project(points) - middle) < _INSIDE * middle).all(axis=1).any())
