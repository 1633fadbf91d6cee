"""`Repairer`: mends what a network gets wrong for a few frames of a track.

    swaps   It calls the left legs, or arms, the right ones. They are exchanged again.
    jumps   It takes a neighbour's limb for this person's. The limb goes on as it was.
    gaps    It misses somebody. In a file, bridging.py fills them in.

Few frames need any of this. So each is first compared with the one before it, for a whole run at once, and
only the suspects that this gives are looked at one by one.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from math import copysign
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import Detections, Floats, boxes_of, points_of
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.tracking.bridging import SURE_SECONDS, bridged
from vulcam.pipeline.tracking.limbs import Limbs, heights, limbs_of
from vulcam.pipeline.tracking.lookahead import Aheads
from vulcam.pipeline.tracking.selection import PARTS
from vulcam.pipeline.tracking.tracked import Tracked, TrackingRules

#: How far it sees in a file, which is also the longest gap that it fills. It remembers as many frames.
REPAIR_SECONDS, MOST_FRAMES = 0.75, 24
# Lengths are in the person's heights.
_PASSING_SPEED = 2.0  # a second: limbs that are this close could have passed each other since the last frame
_HOLD_SECONDS = 3.0  # for each height between a pair's joints: how long it holds out against the network
_HYSTERESIS = 0.5
# A joint strays from its course by its noise, and by this acceleration: 150 m/s², as in a hard kick.
_NOISE, _MOST_ACCELERATION = 0.07, 90.0
_LIVE_SECONDS = 0.12  # for which a camera's jump is refused, with no way to tell whether it will last


class _Frame(NamedTuple):
    seen: Tracked
    seconds: float  # since the frame before
    #: By id, for arms and for legs: the evidence, in seconds, that the network gave them the same sides as
    #: in the frame before. It is negative where it has exchanged them.
    continuity: Mapping[int, Sequence[float]]
    swapping: frozenset[int]  # the ids with such a negative value
    fast: frozenset[int]  # the ids with a joint that has moved far


class Repairer(NamedTuple):
    """A `KindFilter`."""

    max_count: int
    longest_gap: float  # seconds
    #: The last frames as they were seen, of which `due` have been repaired.
    frames: Sequence[_Frame] = ()
    due: int = 0
    repaired: Sequence[Tracked] = ()  # the last two
    exchanged: frozenset[tuple[int, int]] = frozenset()  # in the last: each id and pair
    held: Mapping[tuple[int, int, int], float] = {}  # in the last: by id, pair and side, since when

    @staticmethod
    def started(kind: str, rules: TrackingRules) -> "Repairer":
        return Repairer(rules.max_counts[kind], SURE_SECONDS if kind in PARTS else REPAIR_SECONDS)

    def after(self, frames: Sequence[Tracked], aheads: Aheads) -> tuple["Repairer", list[Tracked]]:
        count = self.due + sum(
            old.seen is new for old, new in zip(self.frames[self.due :], frames, strict=False)
        )
        timeline = [*self.frames[:count]]
        timeline += _compared(timeline[-1].seen if timeline else None, frames[count - self.due :])
        seen, repaired = [each.seen for each in timeline], [*self.repaired]
        swaps = [(at, id) for at, each in enumerate(timeline) for id in each.swapping]
        exchanged, held, stop = (
            self.exchanged,
            self.held,
            self.due + len(frames if aheads is None else aheads),
        )
        for place in range(self.due, stop):
            first, last = max(place - MOST_FRAMES, 0), place + (aheads[place - self.due] if aheads else 0)
            now, later = seen[place], seen[place + 1 : last + 1]
            if limbs := now.ids and limbs_of(now.found.skeleton):
                if suspects := {id for at, id in swaps if first <= at <= last} | {id for id, _ in exchanged}:
                    window = timeline[first : last + 1]
                    exchanged = _exchanged(suspects.intersection(now.ids), window, place - first, exchanged)
                    now = _with_exchanged(now, limbs, exchanged)
                if suspects := {*timeline[place].fast, *(id for id, _, _ in held)}:
                    now, held = _without_jumps(
                        suspects, limbs, repaired[-2:], now, later if aheads else None, held
                    )
            if repaired and later:
                now = bridged(repaired[-1], now, later, self.max_count, self.longest_gap)
            repaired.append(now)
        first = max(stop - MOST_FRAMES, 0)
        after = Repairer(*self[:2], timeline[first:], stop - first, repaired[-2:], exchanged, held)
        return after, repaired[len(self.repaired) :]


def _compared(before: Tracked | None, frames: Sequence[Tracked]) -> list[_Frame]:
    """Each frame, with what has changed since the one before it."""
    pairs = [*pairwise([before or frames[0], *frames])] if frames else []
    compared = []
    for layout, alike in groupby(pairs, lambda pair: pair[0].layout == pair[1].layout and pair[0].layout):
        run = [*alike]
        if layout and (limbs := limbs_of(run[0][1].found.skeleton)):
            compared += _compared_bodies([run[0][0], *(now for _, now in run)], limbs)
        else:
            compared += [
                _Frame(now, now.clock - then.clock, {}, frozenset(), frozenset()) for then, now in run
            ]
    return compared


def _compared_bodies(frames: list[Tracked], limbs: Limbs) -> list[_Frame]:
    """For all but the first of these frames, which have one layout."""
    rows, previous, ids, seconds, count = dict[int, int](), [], [], [], 0
    for before, frame in pairwise([frames[0], *frames]):
        earlier, rows = rows, {id: row for row, id in enumerate(frame.ids, count)}
        previous += [earlier.get(id, -1) for id in rows]
        seconds += [frame.clock - before.clock] * len(rows)
        ids, count = ids + frame.ids, count + len(rows)
    joints = np.concatenate([each.found.keypoints for each in frames], dtype=np.float32)[:, limbs.joints]
    boxes = np.concatenate([boxes_of(each.found) for each in frames])
    sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)[:, None, None] + 1  # A height is no less.
    before, intervals = np.array(previous), np.array(seconds, np.float32)[:, None, None]
    points, is_sure = points_of(np.ascontiguousarray(joints)), joints[..., 2] >= SURE_SCORE
    counts = is_sure & is_sure[before] & (before >= 0)[:, None, None, None]
    # From each right joint to its left one. Of two such vectors, this is the shorter, signed by agreement.
    across = points[:, :, 0] - points[:, :, 1]
    agreement = (np.abs(across + across[before]) - np.abs(across - across[before])) / (2 * sizes)
    beyond = agreement - agreement.clip(-_PASSING_SPEED * intervals, _PASSING_SPEED * intervals)
    continuity = (beyond * (counts[:, :, 0] & counts[:, :, 1])).sum(axis=2) * _HOLD_SECONDS
    steps = (np.abs(points - points[before]) * counts).reshape(count, -1).max(axis=1)
    is_fast = (steps > (_reach(intervals) * sizes).ravel()).tolist()
    values, is_swapping = continuity.tolist(), (continuity < 0).any(axis=1).tolist()
    compared, start = [], len(frames[0].ids)
    for then, now in pairwise(frames):
        own = range(start, start := start + len(now.ids))
        swapping, fast = (
            frozenset([ids[row] for row in own if flags[row]]) for flags in (is_swapping, is_fast)
        )
        by_id = dict(zip(now.ids, values[own.start : own.stop], strict=True))
        compared.append(_Frame(now, now.clock - then.clock, by_id, swapping, fast))
    return compared


def _exchanged(
    ids: set[int], window: list[_Frame], place: int, before: frozenset[tuple[int, int]]
) -> frozenset[tuple[int, int]]:
    """The pairs of limbs whose sides are wrong in the frame at this place.

    It is min-sum belief propagation on two states. Each frame votes for the network's sides by its length,
    and `continuity` limits how many of those votes reach the next frame, and says whether they turn over.
    """
    wrong, none = set(), (0.0, 0.0)
    for id in ids:
        for pair in (0, 1):
            links = [(each.continuity.get(id, none)[pair], each.seconds) for each in window]
            past = future = 0.0
            for link, seconds in links[: place + 1]:
                past = _passed(past, link) + seconds
            for link, seconds in links[:place:-1]:
                future = _passed(future + seconds, link)
            habit = _HYSTERESIS * links[place][0] * (-1 if (id, pair) in before else 1)
            if past + future + habit < 0:
                wrong.add((id, pair))
    return frozenset(wrong)


def _passed(votes: float, link: float) -> float:
    return copysign(min(abs(votes), abs(link)), votes * link)


def _with_exchanged(frame: Tracked, limbs: Limbs, exchanged: frozenset[tuple[int, int]]) -> Tracked:
    if not exchanged:
        return frame
    found, arrays = _editable(frame.found)
    assert found.skeleton is not None
    for id, pair in exchanged:
        row, keypoints = frame.ids.index(id), [*limbs.rows[pair][0], *limbs.rows[pair][1]]
        for array in arrays:
            array[row, keypoints] = array[row, found.skeleton.opposites[keypoints]]
    return frame._replace(found=found)


def _without_jumps(
    ids: set[int],
    limbs: Limbs,
    past: Sequence[Tracked],
    now: Tracked,
    later: Sequence[Tracked] | None,
    held: Mapping[tuple[int, int, int], float],
) -> tuple[Tracked, dict[tuple[int, int, int], float]]:
    """The frame with each limb that has jumped put back, and since when each of those has been.

    In a file, a limb is put back only if it returns. A camera's is for a moment, unless it keeps moving.
    """
    if not past or past[-1].layout != now.layout:
        return now, {}
    last, holds = past[-1], {}
    found, arrays = _editable(now.found)
    for id in ids.intersection(now.ids, last.ids):
        row, old = now.ids.index(id), last.found.take([last.ids.index(id)])
        reach = float(_reach(now.clock - last.clock) * heights(old)[0])
        then, joints = _joints(last, id, limbs), _joints(now, id, limbs)
        course = (
            then - _joints(past[0], id, limbs) if id in past[0].ids and past[0].layout == now.layout else 0
        )
        shift = _shift(joints - then)
        steps = joints - then - shift
        strays = np.fmin(np.abs(steps), np.abs(joints - then - course))  # A limb may always stop dead.
        for pair, side in np.argwhere((strays > reach).any(axis=2)).tolist():
            since, share = held.get((id, pair, side), now.clock), 0.0
            target = old
            if later is None:
                if now.clock - since >= _LIVE_SECONDS:
                    continue
            elif end := _return(later, since, id, limbs, then, (pair, side), reach):
                target = end.found.take([end.ids.index(id)])
                share = (now.clock - last.clock) / (end.clock - last.clock)
            else:
                continue
            holds[id, pair, side], rows = since, limbs.rows[pair][side]
            for array, start, stop in zip(arrays, _editable(old)[1], _editable(target)[1], strict=True):
                array[row, rows] = start[0, rows] + (stop[0, rows] - start[0, rows]) * share
            if later is None:
                points_of(arrays[0])[row, rows] += shift
    return now._replace(found=found) if holds else now, holds


def _return(
    later: Sequence[Tracked],
    since: float,
    id: int,
    limbs: Limbs,
    then: np.ndarray,
    limb: tuple[int, int],
    reach: float,
) -> Tracked | None:
    """The first of the next frames in which a limb that has jumped is back near where it was."""
    for frame in later:
        if frame.clock - since > SURE_SECONDS or id not in frame.ids or not limbs_of(frame.found.skeleton):
            return None
        moves = _joints(frame, id, limbs) - then
        if (np.abs(moves - _shift(moves))[limb] < reach)[np.isfinite(then[limb])].all():
            return frame
    return None


def _reach(seconds: Floats | float) -> Floats | float:
    return _NOISE + _MOST_ACCELERATION * seconds**2


def _joints(frame: Tracked, id: int, limbs: Limbs) -> np.ndarray:
    """One person's large joints, as x + iy. Those that are unsure are NaN."""
    assert frame.found.keypoints is not None
    joints = frame.found.keypoints[frame.ids.index(id), limbs.joints]
    return np.where(joints[..., 2] >= SURE_SCORE, joints[..., 0] + 1j * joints[..., 1], np.nan)


def _shift(moves: np.ndarray) -> complex:
    """How the whole body has moved, by its shoulders and hips."""
    trunk = [each for each in moves[..., 0].ravel().tolist() if each == each]
    return complex(sum(trunk) / max(len(trunk), 1))


def _editable(found: Detections) -> tuple[Detections, list[Floats]]:
    """A copy, and those of its arrays that have a column for each keypoint."""
    arrays = {name: getattr(found, name) for name in ("keypoints", "world")}
    copies = {
        name: array.astype(np.float32, order="C") for name, array in arrays.items() if array is not None
    }
    return found.changed(**copies), [*copies.values()]
