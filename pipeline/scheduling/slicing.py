"""`Slicing`: a stream under a time budget, whose networks get a slice of GPU time as each frame arrives."""

from collections.abc import Callable
from numbers import Real

from vulcam.errors import UsageError
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.loop import FrameLoop, results_of
from vulcam.pipeline.rendering import start_result
from vulcam.pipeline.result import Result
from vulcam.pipeline.stream import PendingFrame, Stream

#: Milliseconds of GPU time for each frame, or a function that is asked at each. None: the frame runs whole.
Budget = float | Callable[[], float | None] | None


def checked_budget(budget_ms: float | None) -> float | None:
    if budget_ms is not None and not (isinstance(budget_ms, Real) and float(budget_ms) > 0):
        raise UsageError(f"budget_ms must be a number above 0, not {budget_ms!r}.")
    return budget_ms and float(budget_ms)


class Slicing:
    """Works on one frame at a time, and shows the last findings on the frames that arrive meanwhile.

    Where the room or heads are hidden, a frame may be shown only with its own findings, so the others do not
    come out.
    """

    def __init__(self, stream: Stream, budget: Budget) -> None:
        self._stream, self._budget = stream, budget
        stream.is_live, stream.is_stored = True, False
        self._whole, self._sliced = FrameLoop("whole"), FrameLoop("sliced")
        self._running: PendingFrame | None = None
        self._finished: PendingFrame | None = None

    def offer(self, frame: Frame) -> list[Result]:
        """The results that can be shown, now that this frame has arrived."""
        budget_ms = checked_budget(self._budget() if callable(self._budget) else self._budget)
        if budget_ms is None or not self._can_show_on(frame):
            self._collect(None)  # It is out of date, but the stream's memory builds on it.
            self._stream.reuses_memory = False
            self._finished = self._stream.admit(self._stream.upload(frame))
            # Under a budget this also compiles the slices, and nothing could be shown meanwhile.
            return [*results_of((self._sliced if budget_ms else self._whole).run([[self._finished]]))]
        # On the CPU, a network runs on between frames.
        results = self._collect(frame) if self._running and self._sliced.step(0) else []
        if self._running is None:
            self._stream.reuses_memory = True
            self._running = self._stream.admit(self._stream.upload(frame))
            self._sliced.submit([self._running])
        if self._sliced.step(budget_ms):
            results += self._collect(frame)
        assert self._finished is not None
        if self._finished.resolved.render_spec.needs_own_frame:
            return results
        self._finished.shown_on = frame
        return results[-1:] or [start_result(self._finished)()]

    def flush(self) -> list[Result]:
        """At the source's end: the frame that is still running, if it has not been shown."""
        return (
            self._collect(None)
            if self._running and self._running.resolved.render_spec.needs_own_frame
            else []
        )

    def _can_show_on(self, frame: Frame) -> bool:
        last = self._finished
        if last is None or last.scene.picture.extent != (frame.width, frame.height):
            return False
        return last.resolved.layout_key == self._stream.newest_settings().layout_key

    def _collect(self, newest: Frame | None) -> list[Result]:
        """Finish the running frame, whose findings are then the ones that are shown."""
        if running := self._running:
            self._running, self._finished = None, running
            running.shown_on = newest
        return [*results_of(self._sliced.collect())]
