"""`Smoother`: an adaptive low-pass filter for keypoints and boxes, strong at rest and off during motion.

Each point's noise is measured from its third differences, which real motion hardly has. In a file the
point is also fitted to the frames on both sides of it, and motion is seen coming, so nothing is late.

It works on a run of frames at once. Arrays have a row for each thing of each frame, and a column for each
point. No row's arithmetic depends on how the frames are divided into runs.
"""

from collections.abc import Sequence
from copy import copy
from itertools import accumulate, groupby, pairwise
from math import exp
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import Floats, Points
from vulcam.models.families.mediapipe.filters import ExpressionFilter
from vulcam.pipeline.frame import USUAL_INTERVAL
from vulcam.pipeline.tracking.lookahead import Aheads
from vulcam.pipeline.tracking.tracked import Tracked, moved_to, points_in

#: How far, and how many frames, a file's smoothing may see after each.
LOOK_AHEAD_SECONDS, MOST_AHEAD = 0.25, 8
_RESTING_SECONDS = 1.0  # a point that does not move is averaged over this long
_NOISE_SECONDS = 1.0  # and its noise over this long
_DRIFT_SECONDS = 0.15  # misses are averaged over this long, which shows motion that is slower than the noise
_ALERT_SECONDS = 0.1  # the evidence of motion fades over this long, and so outlasts a turn
# In long sides of the frame: a network's noise follows the pixels of its input, not the size of the person.
_LEAST_NOISE, _FIRST_NOISE, _MOST_NOISE = 0.0003, 0.003, 0.008
_FIRST_NOISE_FRAMES = 2  # how many measurements that first guess is worth
_MOVING = 16.0  # squared noises: with this much evidence, a point goes half of the way
_MOST_EVIDENCE = 10 * _MOVING  # so that a jump is soon forgotten
_SPREAD_WEIGHT = 3.0  # a mean over many frames is better evidence than one miss
_FIT_SECONDS = 0.034  # the standard deviation of the fit's weights, at which 4 Hz keeps 95% of its size
_MOST_PAST = 7  # frames
_OFFSETS = np.arange(-_MOST_PAST, MOST_AHEAD + 1)
_MOST_FITTED = 9.0  # squared noises: a fit that strays further has been pulled by a jump


class _FilterState(NamedTuple):
    """For each point of the last frame."""

    path: Points  # where it was seen, and its first and second differences
    motion: Points  # its drift, and where it was shown
    noise: Floats  # squared
    evidence: Floats  # that it moves
    ages: list[int]  # of each thing, in frames


class Smoother:
    """A `KindFilter`."""

    def __init__(self) -> None:
        self._past: list[Tracked] = []
        self._state: _FilterState | None = None
        self._expressions = ExpressionFilter()

    def after(self, frames: Sequence[Tracked], aheads: Aheads) -> tuple["Smoother", list[Tracked]]:
        other = copy(self)  # Arrays are shared, since none is changed.
        other._expressions = copy(self._expressions)
        return other, other._smoothed(frames, aheads)

    def _smoothed(self, frames: Sequence[Tracked], aheads: Aheads) -> list[Tracked]:
        first, timeline = len(self._past), [*self._past, *frames]
        stop = first + len(frames if aheads is None else aheads)
        smoothed: list[Tracked] = []
        for layout, alike in groupby(range(first, stop), lambda place: timeline[place].layout):
            places = [*alike]
            own = aheads and aheads[places[0] - first : places[-1] + 1 - first]
            smoothed += self._filtered(timeline, places, own) if layout else [timeline[at] for at in places]
        self._past = timeline[max(stop - _MOST_PAST, 0) : stop]
        return [
            each._replace(found=self._expressions.filtered(each.ids, each.found, each.clock))
            for each in smoothed
        ]

    def _filtered(self, timeline: list[Tracked], places: list[int], aheads: Aheads) -> list[Tracked]:
        """The frames at these places, which follow one another and have one layout."""
        run, before = [timeline[place] for place in places], timeline[places[0] - 1] if places[0] else None
        seen, long_side = points_in(run), max(run[0].extent)
        state = self._state if before and before.layout == run[0].layout else None
        known = len(state.ages) if state else 0
        previous, ages = _previous_rows(
            run, before.ids if before and state else [], state.ages if state else []
        )
        # Tables hold the last frame's rows, and then the run's. Those of a newcomer begin at rest.
        path = np.zeros((3, len(ages), seen.shape[1]), np.complex64)
        motion = np.zeros((2, len(ages), seen.shape[1]), np.complex64)
        noise, evidence = np.zeros((2, *path.shape[1:]), np.float32)
        path[0, known:], motion[1, known:], noise[known:] = seen, seen, (_FIRST_NOISE * long_side) ** 2
        if state:
            path[:, :known], motion[:, :known], noise[:known], evidence[:known] = state[:4]
        clocks = [before.clock if before else run[0].clock - USUAL_INTERVAL, *(each.clock for each in run)]
        counts = [len(each.ids) for each in run]
        rates = np.array([_rates(now - then) for then, now in pairwise(clocks)], np.float32)
        max_noise, noise_shares, drift_shares, alertness, resting_shares = rates.repeat(counts, 0).T[
            ..., None
        ]
        new_ages = np.array(ages[known:], np.float32)[:, None]
        # For each frame: its rows in the run, its rows in the tables, and the rows that they follow.
        steps = [
            (slice(start, stop), slice(known + start, known + stop), previous[start:stop])
            for start, stop in pairwise(accumulate(counts, initial=0))
        ]

        for order in (1, 2):
            path[order, known:] = path[order - 1, known:] - path[order - 1].take(previous, 0)
        # White noise comes out of a third difference with 20 times its power.
        roughness = np.minimum(
            _squared(path[2, known:] - path[2].take(previous, 0)) / 20, max_noise * long_side**2
        )
        shares = np.maximum(1 / (new_ages + _FIRST_NOISE_FRAMES), noise_shares)
        kept, added = 1 - shares, roughness * shares
        for own, rows, earlier in steps:
            noise[rows] = noise.take(earlier, 0) * kept[own] + added[own]
        precision = 1 / (noise[known:] + (_LEAST_NOISE * long_side) ** 2)

        moving = resting = seen  # where a point goes if it is moving, and if it is not
        if aheads is not None:
            change, to_mean, variance = _fits(timeline, places, aheads, seen)
            moving = seen + change / (1 + np.square(_squared(change) * precision / _MOST_FITTED))
            resting, spread_weights = seen + to_mean, _SPREAD_WEIGHT * precision
        drift_weights = 2 / drift_shares - 1
        # A newcomer is averaged over all the frames that it has had.
        resting_shares = np.maximum(1 / new_ages, resting_shares)
        for own, rows, earlier in steps:
            drift, shown = motion.take(earlier, 1)
            miss = moving[own] - shown
            to_rest = resting[own] - shown
            level = evidence.take(earlier, 0) * alertness[own]
            if aheads is not None:
                level = np.maximum(level, (variance[own] + _squared(to_rest)) * spread_weights[own])
            drift = motion[0, rows] = drift + (miss - drift) * drift_shares[own]
            innovation = (_squared(miss) + _squared(drift) * drift_weights[own]) * precision[own]
            level = evidence[rows] = np.minimum(np.maximum(level, innovation), _MOST_EVIDENCE)
            stillness = 1 / (1 + np.square(np.square(level / _MOVING)))
            motion[1, rows] = shown + miss + (to_rest * resting_shares[own] - miss) * stillness
        last = steps[-1][1]
        self._state = _FilterState(path[:, last], motion[:, last], noise[last], evidence[last], ages[last])
        return moved_to(run, motion[1, known:])


def _previous_rows(run: list[Tracked], ids: list[int], ages: list[int]) -> tuple[np.ndarray, list[int]]:
    """Rows count from those of the frame before the run, which has these ids and ages.

    Returns the row that each of the run's follows, which for a newcomer is its own, and the ages of all rows.
    """
    rows, previous, ages = {id: row for row, id in enumerate(ids)}, [], [*ages]
    for frame in run:
        earlier, rows = rows, {id: row for row, id in enumerate(frame.ids, len(ages))}
        previous += [earlier.get(id, row) for id, row in rows.items()]
        ages += [ages[earlier[id]] + 1 if id in earlier else 1 for id in rows]
    return np.array(previous), ages


def _rates(seconds: float) -> tuple[float, ...]:
    """For frames this far apart: the most that counts as squared noise, and running averages' weights."""
    # At a low frame rate, motion shows in third differences too.
    max_noise = (_MOST_NOISE * min(USUAL_INTERVAL / seconds, 1) ** 1.5) ** 2
    noise, drift, alert, resting = (
        exp(-seconds / each) for each in (_NOISE_SECONDS, _DRIFT_SECONDS, _ALERT_SECONDS, _RESTING_SECONDS)
    )
    return max_noise, 1 - noise, 1 - drift, alert, 1 - resting


def _fits(
    timeline: list[Tracked], places: list[int], aheads: Sequence[int], seen: Points
) -> tuple[Points, Points, Floats]:
    """Of each point's neighbours in time: the ways to their parabola and their mean, and their variance."""
    start = max(places[0] - _MOST_PAST, 0)
    window, layout = timeline[start : places[-1] + MOST_AHEAD + 1], timeline[places[0]].layout
    usable = [place for place, each in enumerate(window) if each.layout == layout]
    alike = [window[place] for place in usable]
    ids, columns = np.unique([id for each in alike for id in each.ids], return_inverse=True)
    frames = np.repeat(usable, [len(each.ids) for each in alike])
    # The row of each id in each frame, or -1, which the frames before and after the window also get.
    table = np.full((len(window) + MOST_AHEAD + _MOST_PAST, len(ids)), -1)
    table[frames, columns] = np.where(
        [flag for each in alike for flag in each.bridged], -1, np.arange(len(frames))
    )
    own = frames.searchsorted(places[0] - start) + np.arange(len(seen))
    neighbours = frames[own, None] + _OFFSETS
    rows = table[neighbours, columns[own, None]]
    rows[:, _MOST_PAST] = own  # A bridged thing is nobody's neighbour but its own.
    clocks = np.array([each.clock for each in window])
    times = (clocks.take(neighbours, mode="clip") - clocks[frames[own], None]) / _FIT_SECONDS
    counts = (
        (rows >= 0) & (times > -3.5) & (np.take(aheads, frames[own] + start - places[0])[:, None] >= _OFFSETS)
    )
    weights = np.stack([_parabola_weights(times, counts), counts / counts.sum(axis=1, keepdims=True)], 1)
    weights = weights.astype(np.float32)
    moves = points_in(alike).take(np.where(counts, rows, own[:, None]), 0)
    moves -= seen[:, None]
    sums, squares = weights @ moves.view(np.float32), weights[:, 1:] @ np.square(moves.view(np.float32))
    to_fit, to_mean = sums.view(np.complex64).transpose(1, 0, 2)
    return to_fit, to_mean, squares[:, 0, ::2] + squares[:, 0, 1::2] - _squared(to_mean)


def _parabola_weights(times: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each row of times: the weights that give the value at time 0 of a least-squares parabola."""
    squares, bell = times * times, np.exp(-times * times / 2) * counts
    m0, m1, m2, m3, m4 = np.array(
        [bell, bell * times, bell * squares, bell * squares * times, bell * squares**2]
    ).sum(axis=2, keepdims=True)
    # With fewer than three times, the parabola passes through them all, and this picks the flattest.
    slope, bend = m2 + 1e-9, m4 + 1e-9
    # The first row of the inverse of the normal equations' matrix, by its cofactors.
    a, b, c = slope * bend - m3 * m3, m2 * m3 - m1 * bend, m1 * m3 - slope * m2
    return np.asarray((a + b * times + c * squares) * bell / (m0 * a + m1 * b + m2 * c))


def _squared(points: Points) -> Floats:
    return np.square(np.abs(points))
