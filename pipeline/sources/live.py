"""`LiveSource`: a capture thread that keeps only the newest frame, and reconnects after a failure."""

import logging
import math
import threading
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from vulcam.errors import SourceError
from vulcam.pipeline.frame import Frame, Frames
from vulcam.pipeline.sources.source import Source
from vulcam.threads import LONGEST_WAIT

logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
_MOST_STUCK_THREADS = 4
_CLOCK_JUMP_SECONDS = 10


class LiveSource(Source):
    """Gives the newest frame, never the same one twice, and reconnects for as long as it is open.

    Opening waits for the first frame, and raises if none comes; with `wait=False`, reading does. A frame's
    index counts dropped frames too.
    """

    is_live = True
    #: Seconds without a frame after which the capture thread is taken to be stuck, and is replaced.
    patience = math.inf

    def __init__(self, name: str) -> None:
        self.name = name
        self.rate = 30.0
        self.size = (0, 0)
        self.encoding = ""
        #: Frames that were replaced before being read. Start-up and pauses do not count.
        self.dropped = 0
        #: A message while the connection is lost, and otherwise None.
        self.trouble: str | None = None
        #: What has ended it, if anything has gone wrong.
        self.failure: Exception | None = None
        self._changed = threading.Condition()
        self._newest: Frame | None = None
        self._captured = 0
        self._has_ended = False
        self._closed = threading.Event()
        self._wanted = threading.Event()  # set while the reader is taking frames
        self._threads: list[threading.Thread] = []
        self._opened = self._heartbeat = time.perf_counter()
        self._time_offset = 0.0  # added to timestamps
        self._zero_time = self._opened  # when the timestamp was 0, judging by the newest frame

    @abstractmethod
    def _connect(self) -> Frames:
        """Yield frames as they arrive. A SourceError asks for a new connection; returning is the end."""

    @property
    def has_opened(self) -> bool:
        return self._captured > 0

    @property
    def state(self) -> str | None:
        """None while frames arrive, and otherwise "opening", "reconnecting", "ended" or "failed"."""
        if self._has_ended:
            return "failed" if self.failure else "ended"
        return "reconnecting" if self.trouble else None if self.has_opened else "opening"

    def __str__(self) -> str:
        return f"{self.name}: {self.size[0]}x{self.size[1]} at {self.rate:.4g} fps {self.encoding}".strip()

    def __iter__(self) -> Iterator[Frame]:
        while frame := self._wait():
            yield frame
            self._wanted.set()

    def hold(self) -> None:
        """Pause until the next frame is taken: a file's clock stops, and dropped frames are not counted."""
        self._wanted.clear()

    def wait_until_open(self) -> None:
        """For a source made with `wait=False`. It returns at once if the source is closed."""
        self._wait(take=False)

    def take_over_from(self, other: "LiveSource") -> None:
        """Close `other`, and go on with its frame numbers and its clock, so that neither runs backwards."""
        other.close()
        with self._changed:
            self._newest, self._captured, self.dropped = None, other._captured, other.dropped
            self._time_offset += self._zero_time - other._zero_time

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()
        self._end()
        if self._threads:
            self._threads[-1].join(0.3)  # A read may never return.

    def _start(self, wait: bool = True) -> None:
        """Start capturing, and `wait` for the first frame. A subclass calls this last in its constructor."""
        self._start_thread()
        try:
            if wait:
                self.wait_until_open()
        except BaseException:
            self.close()
            raise

    def _start_thread(self) -> None:
        self._heartbeat = time.perf_counter()
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) < _MOST_STUCK_THREADS:
            self._threads.append(threading.Thread(target=self._capture, name="vulcam-capture", daemon=True))
            self._threads[-1].start()

    def _wait(self, take: bool = True) -> Frame | None:
        with self._changed:
            while self._newest is None and not self._has_ended:
                if time.perf_counter() - self._heartbeat > self.patience:
                    self._report_loss(SourceError(f"{self.name} does not answer. Check its connection."))
                    self._start_thread()
                self._changed.wait(LONGEST_WAIT)
            if self._closed.is_set():
                return None
            frame = self._newest
            if frame is None and self.failure:
                raise self.failure
            if take:
                self._newest = None
            return frame

    def _capture(self) -> None:
        def is_current() -> bool:
            return self._threads[-1] is threading.current_thread() and not self._has_ended

        while is_current():
            self._heartbeat = time.perf_counter()
            try:
                with closing(self._connect()) as frames:
                    for frame in frames:
                        if not is_current():
                            return
                        self._publish(frame)
                self._end()
            except Exception as error:
                if is_current():
                    self._recover(error)

    def _recover(self, error: Exception) -> None:
        """Wait before reconnecting if the source has worked before. Otherwise end with `error`."""
        if isinstance(error, SourceError) and self.has_opened and not self._is_file():
            self._report_loss(error)
            self._closed.wait(RETRY_SECONDS)
        else:
            self._end(error)

    def _is_file(self) -> bool:
        """Whether a new connection would only play it again from its start."""
        return False

    def _report_loss(self, error: SourceError) -> None:
        if not self.has_opened:
            raise error
        if not self.trouble:
            self.trouble = f"Lost {self.name}. Reconnecting."
            logger.warning("%s", self.trouble)
        logger.debug("%s", error)

    def _publish(self, frame: Frame) -> None:
        self._heartbeat = time.perf_counter()
        self.size = (frame.width, frame.height)
        if self.trouble:
            self.trouble = None
            logger.info("Reconnected to %s", self)
        with self._changed:
            self.dropped += self._newest is not None and self._wanted.is_set()
            timestamp = frame.timestamp + self._time_offset
            self._newest = replace(frame, index=self._captured, timestamp=timestamp, arrival=self._heartbeat)
            self._zero_time = self._heartbeat - timestamp
            self._captured += 1
            self._changed.notify_all()

    def _end(self, failure: Exception | None = None) -> None:
        with self._changed:
            self.failure, self._has_ended = self.failure or failure, True
            self._changed.notify_all()

    def _now(self) -> float:
        """Seconds since opening, which timestamp the frames of cameras and streams."""
        return time.perf_counter() - self._opened

    def _in_real_time(self, frames: Iterable[Frame]) -> Frames:
        """Hold each frame back until its timestamp is due. The clock runs only while frames are wanted."""
        due, previous = 0.0, None
        for frame in frames:
            if previous is None:
                due = time.perf_counter()
            else:
                step = frame.timestamp - previous
                due += step if 0 <= step < _CLOCK_JUMP_SECONDS else 1 / self.rate
                self._closed.wait(due - time.perf_counter())
                # Decoding that has fallen far behind carries on from here rather than racing to catch up.
                if not self._wanted.is_set() or time.perf_counter() - due > 1:
                    self._wanted.wait()
                    due = time.perf_counter()
            previous = frame.timestamp
            yield frame
