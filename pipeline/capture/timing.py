"""`Synchroniser`: for each of the first source's frames, the other sources' frames around its time."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from vulcam.pipeline.frame import USUAL_INTERVAL
from vulcam.pipeline.result import Result

# In seconds:
_PATIENCE = 0.1  # a live source that is this late, and over two frames, has stalled
_OPENING = 1.0  # for so long, takes wait for the first source to begin
_BRIDGED_GAP = 0.11  # frames this far apart are interpolated between, even where some were dropped
_LONGEST_GAP = 0.5  # and those of a slow source up to this
_ROUNDING = 1e-4


class _TimedResult(NamedTuple):
    time: float  # on the clock that all sources share
    interval: float  # what is usual between its source's frames by then
    result: Result


class ViewSample(NamedTuple):
    """One view at a moment: its nearest frame, moved by `share` of the way to the `other`."""

    nearest: Result | None
    is_current: bool = False  # If not, it is too far away in time to be measured.
    other: Result | None = None
    share: float = 0.0  # below 0 to extrapolate


class Instant(NamedTuple):
    time: float  # on the shared clock
    frame: int  # the first source's index
    timestamp: float  # on the first source's
    samples: list[ViewSample]


class Synchroniser:
    """`offsets` are the seconds to add to each view's timestamps. Without them, frames go by their arrival.

    A file's frame waits for each view's next one. A live frame waits only for each view's nearest, and for
    no view that has stalled. While the first has, the next gives the times.
    """

    def __init__(self, count: int, offsets: Sequence[float] | None, *, is_live: bool) -> None:
        self._is_live, self._by_arrival = is_live, offsets is None
        self._offsets = list(offsets or [0.0] * count)
        self._frames = [deque[_TimedResult]() for _ in range(count)]
        self._gaps = [deque([USUAL_INTERVAL], maxlen=5) for _ in range(count)]
        self._ended: set[int] = set()
        self._began, self._newest = math.inf, -math.inf
        self._shift = 0.0  # keeps live timestamps rising, as when the first source opens late
        self._last = Instant(-math.inf, -1, -math.inf, [])

    def add(self, view: int, result: Result) -> None:
        frames, gaps = self._frames[view], self._gaps[view]
        if self._by_arrival and result.arrival is not None:
            self._offsets[view] = result.arrival - result.timestamp
            if not self._frames[0]:  # Until the first source has a clock, this one's stands in.
                self._offsets[0] = self._offsets[0] or self._offsets[view]
        time = result.timestamp + self._offsets[view]
        if frames:
            time = max(time, frames[-1].time + _ROUNDING)
            gaps.append(time - frames[-1].time)
        frames.append(_TimedResult(time, median(gaps), result))
        self._began, self._newest = min(self._began, time), max(self._newest, time)

    def end(self, view: int) -> None:
        self._ended.add(view)

    def due(self) -> Iterator[Instant]:
        """The moments for which no further frame is awaited."""
        while lead := self._lead():
            view, (time, _, result) = lead
            if not all(self._is_ready(each, time) for each in range(len(self._frames))):
                return
            samples = [self._sample(each, time) for each in range(len(self._frames))]
            samples[view] = ViewSample(result, True)
            index, timestamp = (result.index, result.timestamp) if view == 0 else (0, time - self._offsets[0])
            if self._is_live:
                index = max(index, self._last.frame + 1)
                if timestamp + self._shift <= self._last.timestamp:
                    self._shift = self._last.timestamp + time - self._last.time - timestamp
                timestamp += self._shift
            self._last = Instant(time, index, timestamp, samples)
            yield self._last
        if 0 in self._ended and not self._is_live:
            for frames in self._frames:
                frames.clear()

    def _lead(self) -> tuple[int, _TimedResult] | None:
        """The frame that gives the next moment its time, and its view."""
        for view, frames in enumerate(self._frames):
            for frame in frames:
                if frame.time > self._last.time + (frame.interval / 2 if view else 0):
                    return view, frame
            is_opening = not frames and self._newest - self._began < _OPENING
            if not (self._is_live and (view in self._ended or (self._has_stalled(view) and not is_opening))):
                break
        return None

    def _has_stalled(self, view: int) -> bool:
        frames = self._frames[view]
        time, interval = frames[-1][:2] if frames else (self._began, USUAL_INTERVAL)
        return self._newest - time > max(_PATIENCE, 2.5 * interval)

    def _reaches(self, frame: _TimedResult, time: float) -> bool:
        """Whether no later frame of its view is needed for this time."""
        return frame.time >= time - (frame.interval / 2 if self._is_live else _ROUNDING)

    def _is_ready(self, view: int, time: float) -> bool:
        frames = self._frames[view]
        if view in self._ended or (frames and self._reaches(frames[-1], time)):
            return True
        return self._is_live and self._has_stalled(view)

    def _sample(self, view: int, time: float) -> ViewSample:
        """It also drops the frames that no later moment needs."""
        frames = self._frames[view]
        while len(frames) > 2 and not self._reaches(frames[1], time):
            frames.popleft()
        if not frames:
            return ViewSample(None)
        near, *others = sorted(
            [frames[0]] if len(frames) == 1 or self._reaches(frames[0], time) else [frames[0], frames[1]],
            key=lambda frame: abs(frame.time - time),
        )
        is_near = abs(near.time - time) <= min(near.interval, _LONGEST_GAP) / 2 + _ROUNDING
        for other in others:
            share = (time - near.time) / (other.time - near.time)
            is_bridged = abs(other.time - near.time) <= min(
                max(_BRIDGED_GAP, 2 * near.interval), _LONGEST_GAP
            )
            if is_bridged and (is_near or share > 0) and abs(near.time - time) > _ROUNDING:
                return ViewSample(near.result, True, other.result, share)
        return ViewSample(near.result, is_near)
