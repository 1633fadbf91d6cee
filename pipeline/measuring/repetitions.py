"""Counting repetitions of a movement, such as squats, by the angle at one joint."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple, Protocol

from vulcam.pipeline.measuring.joint_poses import angles_at, jointed_things, shows_joint, with_joint
from vulcam.pipeline.measuring.joints import check_thresholds, count_specs
from vulcam.pipeline.result import Result, Things

LEAST_RANGE = 40  # degrees: only a larger movement gives thresholds of its own
STEADYING_SECONDS = 0.11  # the angle is the median over this long, so that a stray frame counts for nothing
_RANGE_SECONDS, _RANGE_FRAMES = 0.21, 3  # likewise for the range, which one stray frame would spoil for good
_PEAK = 5  # degrees by which a true peak may stand out from that median
_RETURN = 2 / 3
_OWN_MARGIN = 0.3  # how far inside either end of a person's range their thresholds lie, as a share of it

Counts = Mapping[str, Mapping[int, int]]  # repetitions so far, by joint and then by id


class Measured(Protocol):
    """A `Result`, or a take of several cameras. Its poses, and any hands and faces, have `id` and `angle`."""

    @property
    def timestamp(self) -> float: ...

    @property
    def poses(self) -> Things: ...


class Thresholds(NamedTuple):
    """In degrees. A repetition counts once the joint has come back by `way_back` from its farthest."""

    low: float
    high: float
    way_back: float

    @classmethod
    def between(cls, low: float, high: float) -> "Thresholds":
        return cls(low, high, _RETURN * (high - low))


USUAL_THRESHOLDS = Thresholds.between(120, 150)


class Sample(NamedTuple):
    seconds: float
    degrees: float


class _Reading(NamedTuple):
    seconds: float
    degrees: float
    steadied: float


@dataclass
class _Hysteresis:
    """Counts the round trips of an angle, from the threshold that it passes first to the other one."""

    rests_low: bool | None = None  # None until the angle has passed either threshold
    farthest: Sample | None = None  # since it last passed the far threshold, if it is not yet back at rest
    is_counted: bool = False
    turns: list[float] = field(default_factory=list)  # for each repetition, the time of its farthest angle

    def step(self, now: Sample, thresholds: Thresholds) -> bool:
        """Whether this finishes a repetition."""
        low, high, way_back = thresholds
        if self.rests_low is None:
            self.rests_low = None if low <= now.degrees <= high else now.degrees < low
            return False
        sign, near, far = (1, low, high) if self.rests_low else (-1, high, low)
        if sign * (now.degrees - (self.farthest.degrees if self.farthest else far)) > 0:
            self.farthest = now
        finishes = False
        if self.farthest and not self.is_counted and sign * (self.farthest.degrees - now.degrees) > way_back:
            finishes = self.is_counted = True
            self.turns.append(self.farthest.seconds)
        if self.is_counted and sign * (near - now.degrees) > 0:
            self.farthest, self.is_counted = None, False
        return finishes


class Movement:
    """One person's repetitions at one joint.

    Without `given` thresholds, the usual ones and those of the person's range count side by side. A
    repetition counts if either finds it, so the count is never less than the usual ones give.
    """

    def __init__(self, given: Thresholds | None) -> None:
        self._fixed_thresholds, self._adapts = given or USUAL_THRESHOLDS, given is None
        self._own_thresholds: Thresholds | None = None
        self._fixed, self._own = _Hysteresis(), _Hysteresis()  # The second takes in what the first counts.
        self._recent: deque[_Reading] = deque()
        self._landmarks: list[Sample] = []  # the first angle, the lowest and the highest

    @property
    def turns(self) -> list[float]:
        """For each repetition, the time at which the joint was farthest from rest."""
        return self._own.turns

    @property
    def rests_low(self) -> bool:
        return bool(self._own.rests_low)

    @property
    def is_adapted(self) -> bool:
        """Whether the person's own range has counted what the fixed thresholds have not."""
        return len(self._own.turns) > len(self._fixed.turns)

    @property
    def thresholds(self) -> Thresholds:
        return (self.is_adapted and self._own_thresholds) or self._fixed_thresholds

    def add(self, seconds: float, degrees: float) -> None:
        recent = self._recent
        if recent and seconds <= recent[-1].seconds:
            recent.clear()
        latest = [each.degrees for each in recent if seconds - each.seconds <= STEADYING_SECONDS]
        now = Sample(seconds, median([*latest, degrees]))
        recent.append(_Reading(seconds, degrees, now.degrees))
        while len(recent) > _RANGE_FRAMES and seconds - recent[0].seconds > _RANGE_SECONDS:
            recent.popleft()
        if self._adapts and len(recent) >= _RANGE_FRAMES:
            self._widen_range()
        if self._fixed.step(now, self._fixed_thresholds):
            self._take_in_fixed()
        if self._own_thresholds:
            # The movement that has shown the range is gone through again, so that it counts too.
            for sample in (*(sorted(self._landmarks) if self._own.rests_low is None else ()), now):
                self._own.step(sample, self._own_thresholds)

    def _widen_range(self) -> None:
        """By the middle one of the recent readings, as far as the others bear it out."""
        middle, usual = self._recent[len(self._recent) // 2], median(each.degrees for each in self._recent)
        now = Sample(middle.seconds, min(max(middle.steadied, usual - _PEAK), usual + _PEAK))
        first, lowest, highest = self._landmarks or (now, now, now)
        lowest = now if now.degrees < lowest.degrees else lowest
        highest = now if now.degrees > highest.degrees else highest
        self._landmarks = [first, lowest, highest]
        if (span := round(highest.degrees - lowest.degrees, 2)) > LEAST_RANGE:
            margin, way_back = _OWN_MARGIN * span, max(USUAL_THRESHOLDS.way_back, span / 3)
            self._own_thresholds = Thresholds(lowest.degrees + margin, highest.degrees - margin, way_back)

    def _take_in_fixed(self) -> None:
        """The fixed thresholds have just counted a repetition."""
        fixed, own, limits = self._fixed, self._own, self._own_thresholds
        lead = len(fixed.turns) - len(own.turns)
        if limits is None or own.rests_low in (None, fixed.rests_low):
            if lead > 0 or not own.is_counted:
                own.turns.append(fixed.turns[-1])
                own.rests_low, own.is_counted = fixed.rests_low, True
            return
        # They disagree on which end is rest. A clip that began at one end of the range settles a tie.
        first = self._landmarks[0].degrees
        began_at_rest = first < limits.low if own.rests_low else first > limits.high
        if lead > 0 or (lead == 0 and not began_at_rest):
            self._own = replace(fixed, turns=fixed.turns.copy())


class RepetitionCounter:
    """Counts, for each person, how often a joint goes from one threshold to the other and back.

    The joint is bent under `low` degrees (120) and straight over `high` (150). A repetition counts on its way
    back, once it has returned by two thirds of their difference. The next begins only past the first
    threshold. If neither is given, a movement that these miss is counted by the person's own range.
    """

    def __init__(self, joint: str, low: float | None = None, high: float | None = None) -> None:
        self.joint = joint
        self.low = USUAL_THRESHOLDS.low if low is None else low
        self.high = USUAL_THRESHOLDS.high if high is None else high
        check_thresholds(self.low, self.high)
        self._given = None if low is None and high is None else Thresholds.between(self.low, self.high)
        #: By id, for everyone whose joint has been measured. Any other id gives 0.
        self.counts: Counter[int] = Counter()
        self.movements: dict[int, Movement] = {}
        self._is_checked = False

    @property
    def total(self) -> int:
        """The repetitions of everyone together."""
        return self.counts.total()

    def thresholds(self, id: int) -> tuple[float, float]:
        """The low and the high angle by which this person is counted."""
        return self.movements[id].thresholds[:2] if id in self.movements else (self.low, self.high)

    def update(self, result: Measured) -> list[int]:
        """Take a stream's next result. Returns the ids of those who have just finished a repetition."""
        if isinstance(result, Result) and not self._is_checked:
            self._is_checked = shows_joint(result, self.joint)
        return self.add(result.timestamp, angles_at(self.joint, jointed_things(result)))

    def add(self, seconds: float, angles: Mapping[int, float]) -> list[int]:
        """As `update`, for angles by id."""
        finished = []
        for person, degrees in angles.items():
            if person not in self.movements:
                self.movements[person] = Movement(self._given)
            self.movements[person].add(seconds, degrees)
            count = len(self.movements[person].turns)
            finished += [person] * (count - self.counts[person])
            self.counts[person] = count
        return finished


class Counters:
    """A stream's counter for each text of the setting `count`."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.by_name = {name: RepetitionCounter(*spec) for name, spec in count_specs(texts).items()}

    def update(self, seconds: float, things: Mapping[str, Things]) -> Counts:
        """Take a frame's things, by kind. Returns the counts of those whose joint has ever been measured."""
        counts = {}
        for name, counter in self.by_name.items():
            counter.add(seconds, angles_at(counter.joint, things))
            ids = [thing.id for thing in with_joint(counter.joint, things)]
            counts[name] = {id: counter.counts[id] for id in ids if id in counter.counts}
        return counts
