"""`Tracker`: a stream for those who have a loop of their own, as in a game."""

import math
import threading
import time
import weakref
from collections import deque
from dataclasses import replace
from itertools import count
from numbers import Real
from typing import Self

import numpy as np

from vulcam.errors import UsageError
from vulcam.pipeline.frame import USUAL_INTERVAL, Frame, Pixels
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.slicing import Budget, Slicing
from vulcam.pipeline.sources import still_frame
from vulcam.pipeline.stream import Stream
from vulcam.threads import ThreadPool


class Tracker:
    """One camera's ids and smoothing. Make one with `Pipeline.tracker`.

    Either wait for each frame with `process`, or hand frames over with `submit` and look at `latest`.
    """

    def __init__(self, stream: Stream, budget: Budget) -> None:
        self._stream, self._budget, self._indices = stream, budget, count()
        self._slicing = Slicing(stream, budget)
        self._thread, self._working = ThreadPool(1, "vulcam-tracker"), threading.Lock()
        self._began = time.perf_counter()
        self._newest: deque[Frame] = deque(maxlen=1)  # the one frame that waits for the thread
        self._spare_memory: deque[bytearray] = deque(maxlen=3)  # of frames that nothing refers to any more
        self._is_scheduled = False  # whether the thread will look for it
        self._latest: Result | None = None
        self._failure: Exception | None = None

    def process(self, frame: Pixels | Frame, timestamp: float | None = None) -> Result:
        """Wait for a BGR frame's result. Without a `timestamp` in seconds, frames count as 30 a second.

        Under a budget, an effect that hides something repeats its last result until the next is done.
        """
        index = next(self._indices)
        return self._process(self._as_frame(frame, index, timestamp, index * USUAL_INTERVAL))

    def submit(self, frame: Pixels | Frame, timestamp: float | None = None) -> None:
        """Copy a frame for a thread to work on, in place of any that is still waiting, and return at once.

        Without a `timestamp`, it is the time of this call.
        """
        self._raise_failure()
        frame = self._as_frame(frame, next(self._indices), timestamp, time.perf_counter() - self._began)
        self._newest.append(replace(frame, planes=tuple(map(self._copy_of, frame.planes))))
        if not self._is_scheduled:
            self._is_scheduled = True
            self._thread.submit(self._work)

    def latest(self) -> Result | None:
        """The newest finished result, or None before the first. It never waits."""
        self._raise_failure()
        return self._latest

    def close(self) -> None:
        """Wait for the frame that is being worked on, and give back the stream's memory."""
        self._thread.shutdown(cancel_futures=True)
        with self._working:
            self._stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._stream.is_closed:
            raise UsageError("This tracker is closed, or has failed. Make a new one.")

    def _as_frame(
        self, picture: Pixels | Frame, index: int, timestamp: float | None, default: float
    ) -> Frame:
        self._require_open()
        if timestamp is not None and not (isinstance(timestamp, Real) and math.isfinite(timestamp)):
            raise UsageError(f"A timestamp is a number of seconds, not {timestamp!r}.")
        frame = (
            picture
            if isinstance(picture, Frame)
            else replace(still_frame(picture), index=index, timestamp=default)
        )
        return frame if timestamp is None else replace(frame, timestamp=float(timestamp))

    def _copy_of(self, plane: Pixels) -> Pixels:
        """It reuses memory, since the first write to new pages can take longer than the copy does."""
        memory = self._spare_memory.popleft() if self._spare_memory else bytearray()
        memory = memory if len(memory) == plane.nbytes else bytearray(plane.nbytes)
        # Unlike NumPy's copies, this one keeps the GIL, for which the caller could wait milliseconds.
        memoryview(memory)[:] = np.ascontiguousarray(plane).data.cast("B")
        weakref.finalize(copy := np.frombuffer(memory, np.uint8), self._spare_memory.append, memory)
        return copy.view(plane.dtype).reshape(plane.shape)

    def _process(self, frame: Frame) -> Result:
        with self._working:
            self._require_open()
            try:
                results = self._slicing.offer(frame)
            except KeyboardInterrupt:  # A notebook goes on after its stop button.
                self._stream.abandon_frames()
                self._slicing = Slicing(self._stream, self._budget)
                raise
            if results:
                self._latest = results[-1]
                return self._latest
            assert self._latest is not None  # The first frame always runs whole.
            return replace(self._latest, fresh=False)

    def _work(self) -> None:
        self._is_scheduled = False
        try:
            if self._newest and not self._stream.is_closed:
                self._process(self._newest.pop())
        except Exception as error:
            self._failure = error

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure
