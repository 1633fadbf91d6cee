"""`Tracked`: one frame's things of one kind, with their ids, and the bridging of gaps between such frames."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import Detections, Floats, Points, joined, points_of
from vulcam.models.families.mediapipe.filters import expressions_between
from vulcam.models.geometry import Extent

_METRES_ACROSS = 2  # world points are smoothed as if the frame's long side were this long


class Tracked(NamedTuple):
    ids: list[int]
    found: Detections
    clock: float  # seconds into the stream
    extent: Extent

    @property
    def layout(self) -> tuple[object, ...]:
        """Equal for frames whose things have the same points. Empty where there is no thing."""
        found = self.found
        if not self.ids:
            return ()
        keypoints = 0 if found.keypoints is None else found.keypoints.shape[1]
        return keypoints, found.boxes is None, found.world is None, self.extent

    @property
    def bridged(self) -> list[bool]:
        flags = self.found.extras.get("bridged")
        return [False] * len(self.ids) if flags is None else list(flags.tolist())

    def where(self, is_kept: Sequence[bool]) -> "Tracked":
        if all(is_kept):
            return self
        rows = [row for row, keeps in enumerate(is_kept) if keeps]
        return self._replace(ids=[self.ids[row] for row in rows], found=self.found.take(rows))


def points_in(frames: Sequence[Tracked]) -> Points:
    """For frames of one layout, a row for each thing: its keypoints, box corners and world points."""
    parts: list[np.ndarray] = []
    if (keypoints := _joined(frames, "keypoints")) is not None:
        parts.append(points_of(keypoints))
    if (boxes := _joined(frames, "boxes")) is not None:
        parts.append(boxes.view(np.complex64))
    if (world := _joined(frames, "world")) is not None:
        world *= max(frames[0].extent) / _METRES_ACROSS
        parts += [points_of(world), world[..., 2]]
    return np.concatenate(parts, axis=1, dtype=np.complex64)


def moved_to(frames: Sequence[Tracked], points: Points) -> list[Tracked]:
    """The same things, with these in place of their `points_in`."""
    first, extent, changes = frames[0].found, frames[0].extent, {}
    if (keypoints := _joined(frames, "keypoints")) is not None:
        changes["keypoints"] = keypoints
        points_of(keypoints)[:], points = points[:, : keypoints.shape[1]], points[:, keypoints.shape[1] :]
    if first.boxes is not None:
        boxes, points = points[:, :2].view(np.float32), points[:, 2:]
        changes["boxes"] = np.minimum(np.maximum(boxes, 0), extent * 2, dtype=np.float32)
    if first.world is not None:
        across, deep = np.split(points / (max(extent) / _METRES_ACROSS), 2, axis=1)
        changes["world"] = np.stack([across.real, across.imag, deep.real], axis=-1)
    bounds = pairwise(accumulate([len(each.ids) for each in frames], initial=0))
    return [
        each._replace(found=each.found.changed(**{name: rows[start:stop] for name, rows in changes.items()}))
        for each, (start, stop) in zip(frames, bounds, strict=True)
    ]


def _joined(frames: Sequence[Tracked], field: str) -> Floats | None:
    """A new array with one field's rows of all the frames."""
    parts = [getattr(each.found, field) for each in frames]
    if parts[0] is None:
        return None
    return np.ascontiguousarray(np.concatenate(parts, dtype=np.float32))


def bridged(before: Tracked, now: Tracked, later: Sequence[Tracked], max_count: int) -> Tracked:
    """`now`, filled up to `max_count` with whatever it lacks that was there before and will be again.

    Such a thing moves in a straight line across its gap, and has `extras["bridged"]`.
    """
    missing = {*before.ids}.difference(now.ids)
    if not missing or now.layout not in ((), before.layout):
        return now
    ids, parts = [*now.ids], []
    for row, id in enumerate(before.ids):
        ends = (
            [each for each in later if id in each.ids and each.layout == before.layout]
            if id in missing
            else ()
        )
        if ends and len(ids) < max_count:
            end, share = ends[0], (now.clock - before.clock) / (ends[0].clock - before.clock)
            parts.append(_between(before.found.take([row]), end.found.take([end.ids.index(id)]), share))
            ids.append(id)
    if not parts:
        return now
    found = joined([now.found, *parts] if now.ids else parts)
    found = found.changed(extras={**found.extras, "bridged": np.arange(len(ids)) >= len(now.ids)})
    order = (-found.scores).argsort(kind="stable")
    return Tracked([ids[row] for row in order], found.take(order), now.clock, now.extent)


def _between(start: Detections, end: Detections, share: float) -> Detections:
    pairs = {name: (getattr(start, name), getattr(end, name)) for name in ("boxes", "keypoints", "world")}
    moved = {
        name: first + (last - first) * share for name, (first, last) in pairs.items() if first is not None
    }
    if start.keypoints is not None and end.keypoints is not None:  # A joint is only as sure as at both ends.
        moved["keypoints"][..., 2] = np.minimum(start.keypoints[..., 2], end.keypoints[..., 2])
    extras = {**end.extras, **expressions_between(start, end, share)}
    return end.changed(**moved, scores=np.minimum(start.scores, end.scores), extras=extras)
