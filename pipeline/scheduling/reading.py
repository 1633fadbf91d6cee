"""Reading sources on threads, and dealing their frames into batches."""

import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import pairwise
from queue import Empty, SimpleQueue

from vulcam.pipeline.frame import Frame
from vulcam.pipeline.stream import Ending, PendingFrame, Stream, UploadedFrame, Window
from vulcam.threads import LONGEST_WAIT

_PATIENCE, _FILE_WAIT = 0.5, 0.001  # seconds
# Seconds. A batch waits at most the first for cameras whose frames are due within the second.
_GATHERING, _DUE_SOON = 0.003, 0.001
# A decoder gives its frames in bursts, and its threads idle until the last of a burst has been taken.
_LEAST_STORED_ROOM = 4

#: Opens a source on its reader's thread, and sets the stream's flags. It may give the stack what would wake
#: that thread from a wait for the next frame.
Opener = Callable[[ExitStack], AbstractContextManager[Iterable[Frame]]]


class SourceReader:
    """A thread that decodes and uploads one stream's frames, a little ahead of the loop.

    The garbage collector may close an abandoned one at any moment, on any thread, so it takes no lock.
    """

    def __init__(self, stream: Stream, opener: Opener, news: SimpleQueue[None], room: float) -> None:
        """It stays `room` ahead, in `Frame.weight`. A source that may be live stays only one frame ahead."""
        self.stream, self._news, self.room = stream, news, max(room, _LEAST_STORED_ROOM)
        self.ready: deque[UploadedFrame | Ending] = deque()
        self._read = self._taken = 0  # Each is written by one thread.
        self._arrivals = deque[float](maxlen=3)  # of a live source's last frames
        self._wake_ups, self._wakers, self._is_closed = SimpleQueue[None](), ExitStack(), False
        self._thread = threading.Thread(target=self._run, args=(opener,), name="vulcam-reader", daemon=True)
        self._thread.start()

    def take(self) -> Window:
        """Admit the oldest of the `ready` arrivals. Returns the window that it completes, if it does."""
        arrival = self.ready.popleft()
        window = self.stream.add(arrival)
        if isinstance(arrival, UploadedFrame) and arrival.frame.arrival:
            self._arrivals.append(arrival.frame.arrival)
        self._taken += _weight(arrival)
        # Waking the thread costs about as much as a frame, so it then makes up for several.
        if self._read - self._taken <= self.room / 2 and self._wake_ups.empty():
            self._wake_ups.put(None)
        return window

    def is_due(self, now: float) -> bool:
        """Whether a live source's next frame should be here by now. One that has stalled is not."""
        # The shorter interval, since a longer one has had a frame dropped.
        interval = min([later - earlier for earlier, later in pairwise(self._arrivals)], default=0)
        return interval > 0 and -_DUE_SOON < now - self._arrivals[-1] - interval < interval

    def close(self) -> None:
        """A thread that is stuck in a stalled source closes that source when it comes back."""
        self._is_closed = True
        self._wake_ups.put(None)
        self._wakers.close()

    def join(self, deadline: float) -> None:
        # At exit a daemon thread is frozen, and would never be joined.
        if not sys.is_finalizing() and threading.current_thread() is not self._thread:
            self._thread.join(max(deadline - time.monotonic(), 0))

    def _run(self, opener: Opener) -> None:
        stream = self.stream
        try:
            with self._wakers, opener(self._wakers) as frames:
                if stream.is_live or stream.reuses_memory:
                    self.room = 1
                for arrival in stream.arrivals(frames):
                    if stream.is_closed:  # It has failed further on.
                        arrival = Ending(stream)
                    if isinstance(arrival, Ending):
                        break
                    self._give(arrival)
                    while self._read - self._taken >= self.room and not self._is_closed:
                        self._wake_ups.get()
                    if self._is_closed:
                        return
        except BaseException as error:  # A generator's `sys.exit` must reach the caller too.
            arrival = Ending(stream, error, is_source_error=isinstance(error, Exception))
        self._give(arrival)

    def _give(self, arrival: UploadedFrame | Ending) -> None:
        self._read += _weight(arrival)
        self.ready.append(arrival)
        if self._news.empty():
            self._news.put(None)


class Intake:
    """Takes frames from each of its readers in turn, until a batch is full.

    With `waits`, as for files, it waits for each reader, so batches are full and follow from the files alone.
    Otherwise a batch holds what is ready, and no source delays another by more than a moment.
    """

    def __init__(self, batch_weight: float, *, waits: bool) -> None:
        #: Those that have not ended.
        self.readers: deque[SourceReader] = deque()
        self._batch_weight, self._waits, self._news = batch_weight, waits, SimpleQueue[None]()

    def open(self, stream: Stream, opener: Opener, share: float = 1.0) -> None:
        """Start reading a source, which may read this `share` of a batch ahead."""
        self.readers.append(SourceReader(stream, opener, self._news, share * self._batch_weight))

    def batches(self, top_up: Callable[[], object] = lambda: None) -> Iterator[Window | None]:
        """As `FrameLoop.run` takes them. `top_up` may open further sources."""
        top_up()
        while self.readers:
            if any(reader.ready for reader in self.readers):
                self._wait_for_due()
            batch = yield from self._next_batch(top_up)
            yield batch
            if not batch and not any(reader.ready for reader in self.readers):
                self._wait(LONGEST_WAIT)

    def close(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        for reader in self.readers:
            reader.close()
        for reader in self.readers:
            reader.join(deadline)

    def _wait_for_due(self) -> None:
        """Cameras that run in step then share a batch, which takes half as long as two in turn."""
        began = time.perf_counter()
        for reader in self.readers:
            while not reader.ready and reader.is_due(began):
                if (left := began + _GATHERING - time.perf_counter()) <= 0:
                    return
                self._wait(left)

    def _next_batch(self, top_up: Callable[[], object]) -> Generator[None, None, Window]:
        batch: Window = []
        weight = idle_readers = 0
        while idle_readers < len(self.readers) and weight < self._batch_weight:
            reader = self.readers[0]
            turn = yield from self._turn_of(reader, min(reader.room, self._batch_weight - weight))
            self.readers.rotate(-1)
            batch += turn
            weight += sum(map(_weight, turn))
            # A camera's next frame would only be there by chance.
            idle_readers = 0 if turn and not reader.stream.is_live else idle_readers + 1
            if turn and isinstance(turn[-1], Ending):
                self.readers.pop()
                top_up()
        return batch

    def _turn_of(self, reader: SourceReader, weight: float) -> Generator[None, None, Window]:
        """Whole windows of about this weight. With long turns, few readers compete for the GIL at a time."""
        turn: Window = []
        while weight > 0 and (reader.ready or self._waits):
            if not reader.ready:
                self._wait(_FILE_WAIT)
            elif window := reader.take():
                turn += window
                weight -= math.inf if isinstance(window[-1], Ending) else sum(map(_weight, window))
            yield None
        return turn

    def _wait(self, seconds: float) -> None:
        with suppress(Empty):
            self._news.get(timeout=seconds)


def _weight(arrival: UploadedFrame | PendingFrame | Ending) -> int:
    return 0 if isinstance(arrival, Ending) else arrival.frame.weight
