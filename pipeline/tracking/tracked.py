"""`Tracked`: one frame's things of one kind, with their ids."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from vulcam.models.cropping import Attachment
from vulcam.models.detections import NOTHING, Detections, Floats, Points, points_of
from vulcam.models.geometry import Extent
from vulcam.models.skeleton import Skeleton

_METRES_ACROSS = 2  # world points are smoothed as if the frame's long side were this long


class TrackingRules(NamedTuple):
    """What the settings ask of tracking and smoothing."""

    max_counts: Mapping[str, int]  # for each kind that is found
    #: The kind whose ids are the people's, and the one whose people borrow them, if that is found too.
    lead: str
    borrower: str | None
    attachments: Mapping[str, Attachment]  # of the hands and faces
    attaches: bool  # whether those are sought on the poses' bodies, and get owners
    single: bool
    smooth: bool
    feet: Skeleton | None = None  # that of the poses with their feet, if those are wanted

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(self.max_counts)


class Tracked(NamedTuple):
    ids: list[int]
    found: Detections
    clock: float  # seconds into the stream
    extent: Extent
    #: What scored too little to be shown, and the id of each, or 0. Gaps are bridged with it.
    weak: Detections = NOTHING
    weak_ids: Sequence[int] = ()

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
    if (keypoints := joined_field(frames, "keypoints")) is not None:
        parts.append(points_of(keypoints))
    if (boxes := joined_field(frames, "boxes")) is not None:
        parts.append(boxes.view(np.complex64))
    if (world := joined_field(frames, "world")) is not None:
        world *= max(frames[0].extent) / _METRES_ACROSS
        parts += [points_of(world), world[..., 2]]
    return np.concatenate(parts, axis=1, dtype=np.complex64)


def moved_to(frames: Sequence[Tracked], points: Points) -> list[Tracked]:
    """The same things, with these in place of their `points_in`."""
    first, extent, changes = frames[0].found, frames[0].extent, {}
    if (keypoints := joined_field(frames, "keypoints")) is not None:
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


def joined_field(frames: Sequence[Tracked], field: str) -> Floats | None:
    """A new array with one field's rows of all the frames."""
    parts = [getattr(each.found, field) for each in frames]
    if parts[0] is None:
        return None
    return np.ascontiguousarray(np.concatenate(parts, dtype=np.float32))
