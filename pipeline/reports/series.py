"""Angles over the whole of one input, and from them each repetition's times and range."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from vulcam.models.angles import TRUNK
from vulcam.models.vectors import Array
from vulcam.pipeline.measuring.joint_poses import angles_at, jointed_things
from vulcam.pipeline.measuring.joints import count_specs, named_joints
from vulcam.pipeline.measuring.repetitions import (
    STEADYING_SECONDS,
    Measured,
    Movement,
    RepetitionCounter,
)

_RESTING_LOW = (TRUNK, "_shoulder", "_ankle")  # Other joints are usually straight at rest.
_LEAST_REST_SHARE = 0.45  # of the time, on the side of the range that is taken for rest
# A joint leaves rest so gently that noise hides the moment. So the times at which it is these shares of the
# way out are found instead, and the line through them is followed back.
_NEAR, _FURTHER = 0.1, 0.3
_NOISE_MARGIN = 3  # standard deviations, to which the first of those is raised in a noisy clip
_SETTLING_SECONDS = 1.0  # the least time after the half-way point in which the rest angle is sought


class Repetition(NamedTuple):
    start: float  # seconds, on leaving the rest angle
    turn: float  # at the farthest
    end: float  # on coming back, or else when the person was last measured
    lowest: float  # degrees
    highest: float
    farthest: float  # one of those two


class AngleSeries(NamedTuple):
    """One person's angle at one joint, in the frames where it was sure."""

    frames: Array  # counted among the results that were added, so a step of more than 1 is a gap
    seconds: Array
    degrees: Array


class AngleLog:
    """Keeps the angles that the settings `angle` and `count` name, for one input. `angles` holds no "all"."""

    def __init__(self, angles: Iterable[str] = (), counts: Sequence[str] = ()) -> None:
        self.counters = {name: RepetitionCounter(*spec) for name, spec in count_specs(counts).items()}
        self._rows: dict[str, dict[int, array[float]]] = {joint: {} for joint in named_joints(angles, counts)}
        self._frames = 0
        #: The first and the last result's time.
        self.span = 0.0, 0.0

    @property
    def joints(self) -> list[str]:
        return list(self._rows)

    def add(self, result: Measured) -> None:
        things, seconds = jointed_things(result), result.timestamp
        angles = {joint: angles_at(joint, things) for joint in self._rows}
        for joint, rows in self._rows.items():
            for id, degrees in angles[joint].items():
                rows.setdefault(id, array("d")).extend((self._frames, seconds, degrees))
        for counter in self.counters.values():
            counter.add(seconds, angles[counter.joint])
        self.span = self.span[0] if self._frames else seconds, seconds
        self._frames += 1

    def ids(self, joint: str) -> list[int]:
        return sorted(self._rows[joint])

    def series(self, joint: str, id: int) -> AngleSeries:
        return AngleSeries(*np.array(self._rows[joint].get(id, ()), float).reshape(-1, 3).T)

    def repetitions(self, name: str, id: int) -> list[Repetition]:
        """Those of a counter, by its name in `counters`."""
        counter = self.counters[name]
        if not counter.counts[id]:
            return []
        return _repetitions(counter.joint, self.series(counter.joint, id), counter.movements[id])


def _repetitions(joint: str, series: AngleSeries, movement: Movement) -> list[Repetition]:
    seconds = np.maximum.accumulate(series.seconds)
    degrees = _steadied(seconds, series.degrees)
    # From here on, `away` grows as the joint leaves rest.
    away = degrees if movement.rests_low else -degrees
    turns = np.searchsorted(seconds, movement.turns).clip(max=len(seconds) - 1).tolist()
    rests = _rests(away, turns)
    if movement.rests_low != joint.endswith(_RESTING_LOW) and (
        last := _rest_after_a_first_half(seconds, away, turns, rests, movement.thresholds.way_back)
    ):
        away, rests = -away, [*turns, last]
    repetitions, noise = [], _noise(series.degrees)
    for before, after in pairwise(rests):
        turn = before + int(away[before : after + 1].argmax())
        start = turn - _steps_to_rest(-seconds[before : turn + 1][::-1], away[before : turn + 1][::-1], noise)
        end = turn + _steps_to_rest(seconds[turn : after + 1], away[turn : after + 1], noise)
        if after == rests[-1] and away[after] - away[start] > _FURTHER * (away[turn] - away[start]):
            end = len(seconds) - 1  # It never came back.
        within = degrees[start : end + 1]
        numbers = *seconds[[start, turn, end]], within.min(), within.max(), degrees[turn]
        repetitions.append(Repetition(*map(float, numbers)))
    return repetitions


def _steadied(seconds: Array, degrees: Array) -> Array:
    """The counter's median, but centred, so that it does not lag."""
    firsts = np.searchsorted(seconds, seconds - STEADYING_SECONDS / 2).tolist()
    stops = np.searchsorted(seconds, seconds + STEADYING_SECONDS / 2, "right").tolist()
    values = degrees.tolist()
    return np.array([median(values[first:stop]) for first, stop in zip(firsts, stops, strict=True)])


def _noise(degrees: Array) -> float:
    """Its standard deviation. For white noise, the median second difference is 1.65 times that."""
    return float(np.median(np.abs(np.diff(degrees, 2)))) / 1.65 if len(degrees) > 2 else 0.0


def _rests(away: Array, turns: list[int]) -> list[int]:
    """Where the joint is nearest to rest: before the first turn, between each two, and after the last."""
    bounds = pairwise([0, *turns, len(away) - 1])
    return [first + int(away[first : last + 1].argmin()) for first, last in bounds]


def _rest_after_a_first_half(
    seconds: Array, away: Array, turns: list[int], rests: list[int], way_back: float
) -> int | None:
    """For a clip that begins at the wrong end of the movement, as at the bottom of a squat: its last rest.

    The counter takes the end that it sees first for rest. If the clip stops at the other end, and the person
    stays there as long, then as many repetitions begin there. Otherwise this gives None.
    """
    last = rests[-1] + int(away[rests[-1] :].argmax())
    middle = (np.median(away[turns]) + np.median(away[rests[1:]])) / 2
    if away[rests[-1]] >= middle or away[last] - away[rests[-1]] <= way_back:
        return None
    is_far = away[: last + 1] > middle
    cycles = slice(rests[0] + int(is_far[rests[0] :].argmax()), int(np.flatnonzero(~is_far)[-1]) + 1)
    lengths = np.gradient(seconds)[cycles]
    return last if lengths[is_far[cycles]].sum() >= _LEAST_REST_SHARE * lengths.sum() else None


def _steps_to_rest(seconds: Array, away: Array, noise: float) -> int:
    """How many samples lie between a turn and rest. They run from the turn to a point of rest."""

    def time_at(share: float, rest: float) -> float:
        level = rest + share * (away[0] - rest)
        after = int((away <= level).argmax())
        around = [after, max(after - 1, 0)]
        return float(np.interp(level, away[around], seconds[around]))

    # The rest angle is the one next to this repetition: later in a long pause, the person may stand taller.
    half_way = time_at(0.5, away[-1])
    rest = away[seconds <= half_way + max(2 * (half_way - seconds[0]), _SETTLING_SECONDS)].min()
    if rest >= away[0]:
        return 0
    share, step = np.clip(_NOISE_MARGIN * noise / (away[0] - rest), _NEAR, _FURTHER), _FURTHER - _NEAR
    near, further = time_at(share, rest), time_at(share + step, rest)
    return int(np.abs(seconds - (near + (near - further) * share / step)).argmin())
