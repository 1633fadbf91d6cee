"""Filters over time for blend shapes, heads and gestures.

They are filtered by themselves, and not worked out from smoothed landmarks: a blink moves an eyelid by a few
pixels for a tenth of a second, which a filter of points would take for noise.
"""

from collections.abc import Mapping
from math import exp, radians, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Detections, Floats
from vulcam.models.families.mediapipe.head_pose import nearest_rotations

Columns = Mapping[str, NDArray[Any]]

_FILTERED = ("blendshapes", "head", "gesture")
_RESTING_SECONDS = 0.15  # a value that does not change is averaged over this long
# The change at which a value goes half of the way at once. Twice as much passes almost whole.
_BLENDSHAPE_STEP = 0.1
_TURN_STEP = sqrt(2) * radians(3)  # as the distance between two rotation matrices
_SHIFT_STEP = 0.02  # of the head's distance from the camera
_GESTURE_SECONDS = 0.1  # a hand must keep a new gesture for this long


class ExpressionFilter:
    """Serves one kind of thing in one stream. A large change, such as a blink, passes at once."""

    def __init__(self) -> None:
        self._rows: dict[int, int] = {}  # by id, in `_last`
        self._last: Columns = {}
        self._clock = 0.0

    def filtered(self, ids: list[int], found: Detections, clock: float) -> Detections:
        """The things of the next frame, `clock` seconds into the stream. A new id's pass unchanged."""
        now = {name: found.extras[name] for name in _FILTERED if name in found.extras}
        seconds, self._clock = clock - self._clock, clock
        if not now:
            self._rows = {}
            return found
        if "gesture" in now:  # The classifier's latest answer, and for how long it has been giving it.
            now |= {"candidate": now["gesture"], "held": np.zeros(len(ids))}
        known = [row for row, id in enumerate(ids) if id in self._rows]
        if known and now.keys() == self._last.keys():
            before = {
                name: each[[self._rows[ids[row]] for row in known]] for name, each in self._last.items()
            }
            changed = _advanced(before, {name: each[known] for name, each in now.items()}, seconds)
            for name, values in changed.items():
                now[name] = now[name].astype(np.result_type(now[name], values))  # a copy, with room for texts
                now[name][known] = values
        self._rows, self._last = {id: row for row, id in enumerate(ids)}, now
        return found.changed(extras={name: now.get(name, each) for name, each in found.extras.items()})


def expressions_between(start: Detections, end: Detections, share: float) -> Columns:
    """The extras of things that are this share of the way across a gap in their tracks."""
    pairs = {
        name: (start.extras[name], end.extras[name])
        for name in _FILTERED
        if name in start.extras and name in end.extras
    }
    between = {
        name: (first if share < 0.5 else last) if name == "gesture" else first + (last - first) * share
        for name, (first, last) in pairs.items()
    }
    if "head" in between:
        between["head"][:, :3, :3] = nearest_rotations(between["head"][:, :3, :3])
    return between


def _advanced(before: Columns, now: Columns, seconds: float) -> Columns:
    changed = {}
    if "blendshapes" in now:
        change = now["blendshapes"] - before["blendshapes"]
        changed["blendshapes"] = before["blendshapes"] + change * _share(change / _BLENDSHAPE_STEP, seconds)
    if "head" in now:
        changed["head"] = _heads(before["head"], now["head"], seconds)
    if "gesture" in now:
        changed["held"] = held = (before["held"] + seconds) * (now["gesture"] == before["candidate"])
        is_kept = held + seconds >= _GESTURE_SECONDS - 1e-3  # Its first frame counts too.
        changed["gesture"] = np.where(is_kept, now["gesture"], before["gesture"])
    return changed


def _heads(before: Floats, now: Floats, seconds: float) -> Floats:
    heads, change = before.copy(), (now - before)[:, :3]
    turns = np.linalg.norm(change[..., :3], axis=(1, 2), keepdims=True) / _TURN_STEP
    shifts = np.linalg.norm(change[..., 3], axis=1, keepdims=True) / (_SHIFT_STEP * now[:, 2:3, 3])
    heads[:, :3, :3] = nearest_rotations(before[:, :3, :3] + change[..., :3] * _share(turns, seconds))
    heads[:, :3, 3] += change[..., 3] * _share(shifts, seconds)
    return heads


def _share(steps: Floats, seconds: float) -> Floats:
    """An adaptive low-pass filter's share of a change of this many steps: small at rest, and 1 in motion."""
    odds = np.square(np.square(steps))
    return np.asarray((odds + 1 - exp(-seconds / _RESTING_SECONDS)) / (odds + 1))
