"""`RoomSmoother`: the pipeline's adaptive filter, on joints in metres."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import Detections, Floats
from vulcam.pipeline.capture.layout import JointLayout
from vulcam.pipeline.capture.matching import Links
from vulcam.pipeline.capture.timing import Instant
from vulcam.pipeline.tracking.smoothing import LOOK_AHEAD_SECONDS, MOST_AHEAD, Smoother
from vulcam.pipeline.tracking.tracked import Tracked

_MOST_COLUMNS = 1 << 16
_RUN = 8  # A file's moments are filtered this many at a time, which costs little more than one.


class Reconstruction(NamedTuple):
    """The people at one moment."""

    instant: Instant
    ids: list[int]
    links: list[Links]
    room: Floats  # people x columns x (x, y, z, score), and zeros where a joint is unknown
    left_out: dict[str, str]
    layout: JointLayout | None  # None until a view has shown which keypoints its poses have


class RoomSmoother:
    """With `waits`, as for files, a moment is held back until the filter has seen what follows it."""

    def __init__(self, *, waits: bool) -> None:
        self._waits, self._smoother = waits, Smoother()
        self._waiting: list[Reconstruction] = []
        self._frames: list[Tracked] = []

    def add(self, reconstruction: Reconstruction) -> list[Reconstruction]:
        """Those that are due. Their `room` is changed in place."""
        self._waiting.append(reconstruction)
        self._frames.append(_tracked(reconstruction))
        if not self._waits:
            return self._release(None)
        is_due = len(self._waiting) >= MOST_AHEAD + _RUN
        return self._release(self._aheads(has_ended=False)) if is_due else []

    def flush(self) -> list[Reconstruction]:
        return self._release(self._aheads(has_ended=True)) if self._waiting else []

    def _aheads(self, has_ended: bool) -> list[int]:
        """For each moment that is due, how many of those after it the filter may see."""
        clocks = np.array([each.clock for each in self._frames])
        within = clocks.searchsorted(clocks + LOOK_AHEAD_SECONDS) - np.arange(len(clocks))
        return [*np.minimum(within, MOST_AHEAD)[: len(clocks) if has_ended else -MOST_AHEAD].tolist()]

    def _release(self, aheads: Sequence[int] | None) -> list[Reconstruction]:
        self._smoother, frames = self._smoother.after(self._frames, aheads)
        due = self._waiting[: len(frames)]
        del self._waiting[: len(due)], self._frames[: len(due)]
        for reconstruction, frame in zip(due, frames, strict=True):
            if frame.found.world is not None:
                reconstruction.room[reconstruction.room[..., 3] > 0, :3] = frame.found.world[:, 0]
        return due


def _tracked(reconstruction: Reconstruction) -> Tracked:
    """Each known joint is a thing of its own, so that one which was unknown starts afresh."""
    room = reconstruction.room
    people, columns = room[..., 3].nonzero()
    ids = np.array(reconstruction.ids, np.int64)[people] * _MOST_COLUMNS + columns
    known = room[people, columns]
    return Tracked(
        ids.tolist(),
        Detections(scores=known[:, 3], world=known[:, None, :3]),
        reconstruction.instant.time,
        (2, 2),
    )
