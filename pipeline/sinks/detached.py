"""Puts a sink on a thread of its own, so that however slow it is, its writer never waits."""

import logging
import math
import threading
import time
from collections import deque

from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.sink import Sink

logger = logging.getLogger(__name__)

_CLOSING_SECONDS = 0.8  # for a sink that may hang


class DetachedSink:
    """Up to `room` results wait, and then the oldest is dropped. A failure is raised by the next call.

    Closing writes all that are waiting, however long it takes. Only a sink that `may_hang`, such as a pipe
    that nobody reads, is left behind if it does not close in time.
    """

    def __init__(self, name: str, sink: Sink, room: int, *, may_hang: bool = False) -> None:
        self.name = name
        self.written = self.dropped = 0
        self._sink, self._may_hang = sink, may_hang
        self._waiting: deque[tuple[str, Result]] = deque(maxlen=room)
        self._changed = threading.Condition()
        self._deadline = math.inf
        self._finished = True
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="vulcam-output", daemon=True)
        self._thread.start()

    @property
    def is_done(self) -> bool:
        """Whether it has failed or has finished stopping, so that `close` will not wait."""
        return not self._thread.is_alive()

    def write(self, source: str, result: Result) -> None:
        if self._failure:
            raise self._failure
        with self._changed:
            self._count_dropped(len(self._waiting) == self._waiting.maxlen)
            self._waiting.append((source, result))
            self._changed.notify()

    def stop(self, *, finished: bool = True) -> None:
        """Begin to close, without waiting."""
        with self._changed:
            if self._deadline == math.inf:
                self._deadline, self._finished = time.monotonic() + _CLOSING_SECONDS, finished
            self._changed.notify()

    def close(self, *, finished: bool = True) -> None:
        self.stop(finished=finished)
        self._thread.join(self._deadline - time.monotonic() if self._may_hang else None)
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            while item := self._next():
                self._sink.write(*item)
                self.written += 1
        except Exception as error:
            self._failure = error
        try:
            self._sink.close(finished=self._finished and self.written > 0 and not self._failure)
        except Exception as error:
            self._failure = self._failure or error

    def _next(self) -> tuple[str, Result] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._deadline < math.inf)
            if self._may_hang and time.monotonic() > self._deadline:
                self._count_dropped(len(self._waiting))
                return None
            return self._waiting.popleft() if self._waiting else None

    def _count_dropped(self, count: int) -> None:
        if count and not self.dropped:
            logger.warning("%s cannot keep up, and is missing some frames.", self.name)
        self.dropped += count
