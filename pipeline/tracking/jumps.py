"""Limbs that move as no body can, as when a network takes a neighbour's arm for a few frames."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from vulcam.models.geometry import Affine
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.tracking.bridging import SURE_SECONDS
from vulcam.pipeline.tracking.limbs import Limbs, editable
from vulcam.pipeline.tracking.steps import Pair
from vulcam.pipeline.tracking.tracked import Tracked

_LIVE_SECONDS = 0.12  # for which a camera's jump is refused, with no way to tell whether it will last


class Hold(NamedTuple):
    since: float
    farthest: float  # as it was then


#: By a person's id, a pair of limbs and a side.
Holds = Mapping[tuple[int, int, int], Hold]
#: As x + iy, by the pair of limbs, the side, and the place along the limb.
_Joints = dict[tuple[int, int, int], complex]
_JOINTS = [*product(range(2), range(2), range(3))]


def without_jumps(
    suspects: Mapping[int, float],
    limbs: Limbs,
    past: Sequence[Tracked],
    now: Tracked,
    later: Sequence[Tracked] | None,
    held: Holds,
) -> tuple[Tracked, Holds]:
    """The frame, with each limb that has jumped put back. `past` are the last two frames.

    `suspects` has ids, each with the pixels by which that person's joints can leave their course.
    In a file, a limb is put back only if it returns, and it moves straight to there. From a camera, where
    `later` is None, it stays with its body for a moment.
    """
    holds = {}
    for id, farthest in {**suspects, **{id: hold.farthest for (id, _, _), hold in held.items()}}.items():
        last = past[-1]
        if not ((then := _joints(last, id, limbs)) and (joints := _joints(now, id, limbs))):
            continue
        earlier, shift = _joints(past[0], id, limbs), _trunk_move(then, joints)
        # A limb may keep its speed, or stop dead.
        strays = {
            joint: min(
                abs(place - then[joint] - shift),
                abs(place - 2 * then[joint] + earlier.get(joint, then[joint])),
            )
            for joint, place in joints.items()
            if joint in then
        }
        for limb in {joint[:2] for joint, stray in strays.items() if stray > farthest}:
            hold = held.get((id, *limb), Hold(now.clock, farthest))
            since, old = hold.since, last.found.take([last.ids.index(id)])
            if later is None and now.clock - since < _LIVE_SECONDS:
                target, share = old.moved(Affine(x0=shift.real, y0=shift.imag)), 1.0
            elif end := later and _return(later, since, id, limbs, then, limb, farthest):
                target, share = (
                    end.found.take([end.ids.index(id)]),
                    (now.clock - last.clock) / (end.clock - last.clock),
                )
            else:
                continue
            holds[id, *limb] = hold
            (found, arrays), rows = editable(now.found), limbs.rows[limb[0]][limb[1]]
            for array, start, stop in zip(arrays, editable(old)[1], editable(target)[1], strict=False):
                array[now.ids.index(id), rows] = start[0, rows] + (stop[0, rows] - start[0, rows]) * share
            now = now._replace(found=found)
    return now, holds


def returned_exchanged(held: Holds, limbs: Limbs, last: Tracked, now: Tracked) -> set[Pair]:
    """The pairs that were held in the last frame, and have come back with their sides exchanged.

    A network often puts both legs on one for a frame first, which hides the exchange from sides.py.
    """
    pairs = set()
    for id, pair, _ in held:
        then, joints = _joints(last, id, limbs), _joints(now, id, limbs)
        kept = exchanged = 0.0
        for side, place in product(range(2), range(3)):
            own, other = (pair, side, place), (pair, 1 - side, place)
            if own in joints and own in then and other in then:
                kept, exchanged = (
                    kept + abs(joints[own] - then[own]),
                    exchanged + abs(joints[own] - then[other]),
                )
        if 2 * exchanged < kept:
            pairs.add((id, pair))
    return pairs


def _return(
    later: Sequence[Tracked],
    since: float,
    id: int,
    limbs: Limbs,
    then: _Joints,
    limb: tuple[int, int],
    farthest: float,
) -> Tracked | None:
    """The first of the next frames in which a limb that has jumped is back near where it was `then`."""
    own = [joint for joint in then if joint[:2] == limb]
    for frame in later:
        if frame.clock - since > SURE_SECONDS or not (joints := _joints(frame, id, limbs)):
            break
        shift = _trunk_move(then, joints)
        if all(joint in joints and abs(joints[joint] - then[joint] - shift) < farthest for joint in own):
            return frame
    return None


def _joints(frame: Tracked, id: int, limbs: Limbs) -> _Joints:
    """One person's sure joints. For so few, plain Python is several times as fast as NumPy."""
    if id not in frame.ids or frame.found.keypoints is None or frame.found.skeleton != limbs.skeleton:
        return {}
    rows = frame.found.keypoints[frame.ids.index(id)].take(limbs.joints.ravel(), 0).tolist()
    return {
        joint: complex(x, y)
        for joint, (x, y, score) in zip(_JOINTS, rows, strict=True)
        if score >= SURE_SCORE
    }


def _trunk_move(then: _Joints, now: _Joints) -> complex:
    """The mean move of the shoulders and hips."""
    moves = [now[joint] - then[joint] for joint in _JOINTS[::3] if joint in now and joint in then]
    return sum(moves) / max(len(moves), 1)
