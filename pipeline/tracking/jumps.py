"""Limbs that move as no body can, as when a network takes a neighbour's arm for a few frames."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from vulcam.models.detections import points_of
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.tracking.bridging import SURE_SECONDS
from vulcam.pipeline.tracking.limbs import Limbs, editable, heights
from vulcam.pipeline.tracking.steps import reach
from vulcam.pipeline.tracking.tracked import Tracked

_LIVE_SECONDS = 0.12  # for which a camera's jump is refused, with no way to tell whether it will last

#: By a person's id, a pair of limbs and a side: since when that limb has been held.
Holds = Mapping[tuple[int, int, int], float]


def without_jumps(
    ids: Collection[int],
    limbs: Limbs,
    past: Sequence[Tracked],
    now: Tracked,
    later: Sequence[Tracked] | None,
    held: Holds,
) -> tuple[Tracked, Holds]:
    """The frame, with each limb of these people that has jumped put back. `past` are the last two frames.

    In a file, a limb is put back only if it returns, and it moves straight to there. From a camera, where
    `later` is None, it stays with its body for a moment.
    """
    last, holds = past[-1], {}
    found, arrays = editable(now.found)
    for id in ids:
        then, joints = _joints(last, id, limbs), _joints(now, id, limbs)
        if then is None or joints is None:
            continue
        earlier, old = _joints(past[0], id, limbs), last.found.take([last.ids.index(id)])
        farthest, shift = reach(now.clock - last.clock) * float(heights(old)[0]), _trunk_move(joints - then)
        strays = np.abs(joints - then - shift)
        if earlier is not None:  # A limb may keep its speed, as well as stop dead.
            strays = np.fmin(strays, np.abs(joints - 2 * then + earlier))
        for pair, side in np.argwhere((strays > farthest).any(axis=2)).tolist():
            since, row, rows = (
                held.get((id, pair, side), now.clock),
                now.ids.index(id),
                limbs.rows[pair][side],
            )
            starts = editable(old)[1]
            if later is None and now.clock - since < _LIVE_SECONDS:
                points_of(starts[0])[:] += shift
                stops, share = starts, 0.0
            elif end := later and _return(later, since, id, limbs, then, (pair, side), farthest):
                stops = editable(end.found.take([end.ids.index(id)]))[1]
                share = (now.clock - last.clock) / (end.clock - last.clock)
            else:
                continue
            holds[id, pair, side] = since
            for array, start, stop in zip(arrays, starts, stops, strict=False):
                array[row, rows] = start[0, rows] + (stop[0, rows] - start[0, rows]) * share
    return now._replace(found=found) if holds else now, holds


def _return(
    later: Sequence[Tracked],
    since: float,
    id: int,
    limbs: Limbs,
    then: np.ndarray,
    limb: tuple[int, int],
    farthest: float,
) -> Tracked | None:
    """The first of the next frames in which a limb that has jumped is back near where it was `then`."""
    for frame in later:
        if frame.clock - since > SURE_SECONDS or (joints := _joints(frame, id, limbs)) is None:
            break
        strays = np.abs(joints - then - _trunk_move(joints - then))[limb]
        if (strays < farthest)[np.isfinite(then[limb])].all():
            return frame
    return None


def _joints(frame: Tracked, id: int, limbs: Limbs) -> np.ndarray | None:
    """One person's large joints, as x + iy, and NaN where unsure. None if they are not in the frame."""
    if id not in frame.ids or frame.found.keypoints is None or frame.found.skeleton != limbs.skeleton:
        return None
    joints = frame.found.keypoints[frame.ids.index(id), limbs.joints]
    return np.where(joints[..., 2] >= SURE_SCORE, joints[..., 0] + 1j * joints[..., 1], np.nan)


def _trunk_move(moves: np.ndarray) -> complex:
    """The mean move of the shoulders and hips that are sure."""
    trunk = moves[..., 0][np.isfinite(moves[..., 0])]
    return complex(trunk.sum() / max(len(trunk), 1))
