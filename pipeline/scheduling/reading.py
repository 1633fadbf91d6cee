"""Reading sources on threads, and dealing their frames into batches."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from queue import Empty, SimpleQueue

from vulcam.pipeline.frame import Frame
from vulcam.pipeline.stream import Ending, PendingFrame, Stream, Window
from vulcam.threads import LONGEST_WAIT

_PATIENCE = 0.5  # seconds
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
        self.stream, self._news, self._room = stream, news, max(room, _LEAST_STORED_ROOM)
        self.ready: deque[Window] = deque()
        self._read = self._taken = 0.0  # Each is written by one thread.
        self._wake_ups, self._wakers, self._is_closed = SimpleQueue[None](), ExitStack(), False
        self._thread = threading.Thread(target=self._run, args=(opener,), name="vulcam-reader", daemon=True)
        self._thread.start()

    def take(self) -> Window:
        """The oldest of the `ready` windows."""
        window = self.ready.popleft()
        self._taken += _weight(window)
        _nudge(self._wake_ups)
        return window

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
                room = 1e-3 if stream.is_live or stream.reuses_memory else self._room
                for window in stream.windows(frames):
                    if isinstance(window[-1], Ending):
                        break
                    if stream.is_closed:  # It has failed further on.
                        window.append(Ending(stream))
                        break
                    self._give(window)
                    while self._read - self._taken >= room and not self._is_closed:
                        self._wake_ups.get()
                    if self._is_closed:
                        return
        except Exception as error:
            window = [Ending(stream, error, is_the_sources=True)]
        self._give(window)

    def _give(self, window: Window) -> None:
        self._read += _weight(window)
        self.ready.append(window)
        _nudge(self._news)


class Intake:
    """Takes a window from each of its readers in turn, until a batch is full.

    With `waits`, as for files, it waits for each reader, so batches are full and follow from the files alone.
    Otherwise a batch holds what is ready, and no source delays another.
    """

    def __init__(self, batch_weight: float, *, waits: bool) -> None:
        #: Those that have not ended.
        self.readers: deque[SourceReader] = deque()
        self._batch_weight, self._waits, self._news = batch_weight, waits, SimpleQueue[None]()

    def open(self, stream: Stream, opener: Opener, share: float = 1.0) -> None:
        """Start reading a source, which may read this `share` of a batch ahead."""
        self.readers.append(SourceReader(stream, opener, self._news, share * self._batch_weight))

    def batches(self, top_up: Callable[[], object] = lambda: None) -> Iterator[Window]:
        """An empty batch comes before each wait for a live source. `top_up` may open further sources."""
        is_idle = True
        top_up()
        while self.readers:
            if (batch := self._next_batch(top_up)) or not is_idle:
                is_idle = not batch
                yield batch
            else:
                self._wait()

    def close(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        for reader in self.readers:
            reader.close()
        for reader in self.readers:
            reader.join(deadline)

    def _next_batch(self, top_up: Callable[[], object]) -> Window:
        batch: Window = []
        weight, idle_readers = 0.0, 0
        while idle_readers < len(self.readers) and weight < self._batch_weight:
            reader = self.readers[0]
            while self._waits and not reader.ready:
                self._wait()
            self.readers.rotate(-1)
            idle_readers += 1
            if reader.ready:
                batch += (window := reader.take())
                weight += _weight(window)
                if not reader.stream.is_live:  # A camera's next frame would only be early by chance.
                    idle_readers = 0
                if isinstance(window[-1], Ending):
                    self.readers.pop()
                    top_up()
        return batch

    def _wait(self) -> None:
        with suppress(Empty):
            self._news.get(timeout=LONGEST_WAIT)


def _weight(window: Window) -> float:
    return sum([item.frame.weight for item in window if isinstance(item, PendingFrame)])


def _nudge(queue: SimpleQueue[None]) -> None:
    if queue.empty():
        queue.put(None)
