"""The sources of a capture, as the pipeline reads them: watched for bumps, and files kept in step."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from vulcam.pipeline.frame import Frame
from vulcam.pipeline.scheduling.streams import Footage, frames_within
from vulcam.pipeline.sources.source import Source
from vulcam.pipeline.sources.span import WHOLE, TimeSpan

_SLACK = 0.3  # seconds by which a file may be read ahead of the slowest
# Seconds before the first source's frames, and after them, in which the others are read too.
_MARGIN = 0.5

Step = Callable[[Iterator[Frame]], Iterable[Frame]]


class Lockstep:
    """Holds each reader back until all others are about as far, so that no view's results pile up."""

    def __init__(self, offsets: Sequence[float], slow: float) -> None:
        """They are the seconds to add to each view's results' timestamps to get the first's."""
        self._offsets, self._slow, self._changed = offsets, slow, threading.Condition()
        self._times = [-math.inf] * len(offsets)
        self._start, self._end = -math.inf, math.inf  # of the first source

    def paced(self, view: int, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Without those of another view that lie well outside the first's time."""
        time = -math.inf
        try:
            for frame in frames:
                time = frame.timestamp / self._slow + self._offsets[view]
                if view == 0 and self._start == -math.inf:
                    self._start = time
                self._reach(view, time)
                if time > self._end + _MARGIN:
                    return
                if time >= self._start - _MARGIN:
                    yield frame
        finally:
            if view == 0:
                self._end = min(self._end, time)
            self._reach(view, math.inf)

    def close(self) -> None:
        """Ends all readers, also those that are waiting."""
        with self._changed:
            self._end = -math.inf
            self._changed.notify_all()

    def _reach(self, view: int, time: float) -> None:
        with self._changed:
            self._times[view] = time
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: time <= min(self._times) + _SLACK or time == math.inf or time > self._end + _MARGIN
            )


class ViewFeed:
    """The frames of an open source within a span, passed through `step`. It tells when they have ended."""

    def __init__(self, source: Any, step: Step, span: TimeSpan) -> None:
        self._source, self._step = source, step
        self._span = WHOLE if getattr(source, "span", WHOLE) == span else span
        self.is_live, self.is_stored = getattr(source, "is_live", False), getattr(source, "is_stored", False)
        #: How many frames it has given, once it has ended.
        self.total: int | None = None

    def __iter__(self) -> Iterator[Frame]:
        count = 0
        try:
            for frame in self._step(frames_within(self._source, self._span)):
                yield frame
                count += 1
        finally:
            self.total = count


class SourceFeed(ViewFeed, Source):
    """For a source whose frames stay as they are, which the pipeline then need not copy."""


def feed_of(source: Footage, step: Step, span: TimeSpan) -> ViewFeed:
    return (SourceFeed if isinstance(source, Source | Sequence) else ViewFeed)(source, step, span)
