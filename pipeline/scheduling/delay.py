"""`Delay`: a file's frames wait between tracking and drawing, so that smoothing can see what comes next."""

from collections import deque

from vulcam.pipeline.flow import PendingFrame
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.result import Result
from vulcam.pipeline.stream import Stream

LOOK_AHEAD_SECONDS = 0.25
MOST_WAITING_FRAMES = 8
_MOST_WAITING_PIXELS = 8 * 3840 * 2160


class Delay:
    """Serves one stream, under any schedule: `add` its frames in order, and `end` it after the last.

    After each call, take `next_result` until that gives None. A stream that does not look ahead, or has
    nothing to smooth, waits for nothing.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._waiting: deque[PendingFrame] = deque()
        self._error: Exception | None = None
        self._last_frame: Frame | None = None  # kept alive, so that a notebook can show its result on it
        #: Whether it takes no more frames. A frame that fails ends it too.
        self.has_ended = False

    def add(self, pending: PendingFrame) -> None:
        self._waiting.append(pending)

    def end(self, error: Exception | None = None) -> None:
        """An `error` is raised by `next_result`, once the frames before it have come out."""
        self.has_ended, self._error = True, error or self._error

    def next_result(self) -> Result | None:
        """That of the oldest frame, under the present settings, if enough frames have followed it."""
        self.track()
        if not self._waiting:
            if self._error:
                raise self._error
            return None
        later = self._frames_to_see()
        if later is None:
            return None
        pending = self._waiting.popleft()
        self._last_frame = pending.frame
        pending.settle(later)
        return pending.collect()

    def track(self) -> None:
        """Track the newest frame; or all of them again, if the settings now ask for other findings."""
        request, is_redone = self._stream.request(), False
        for place, pending in enumerate(self._waiting):
            if pending.request is request and pending.tracked is not None and not is_redone:
                continue
            try:
                is_redone = pending.catch_up(after_redone=is_redone)
                pending.track()
            except Exception as error:
                while len(self._waiting) > place:
                    self._waiting.pop()
                self.end(error)
                return

    def _frames_to_see(self) -> list[PendingFrame] | None:
        """Those after the oldest that it looks at, or None if more must come first."""
        first, *others = self._waiting
        if not self._stream.waits(first.request):
            return []
        most = min(_MOST_WAITING_PIXELS // (first.frame.width * first.frame.height), MOST_WAITING_FRAMES)
        for count, pending in enumerate(others, 1):
            if count >= most or pending.moment.clock - first.moment.clock >= LOOK_AHEAD_SECONDS:
                return others[:count]
        return others if self.has_ended else None
