"""Several sources at once: each is read on its own thread, and the frames that are ready make a round."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from vulcam.errors import without_secrets
from vulcam.pipeline.frame import Frames
from vulcam.pipeline.programs import ProgramCache
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.rounds import Arrival, Ending, Participant, in_rounds
from vulcam.pipeline.stream import Stream
from vulcam.threads import LONGEST_WAIT

logger = logging.getLogger(__name__)

T = TypeVar("T")

_FRAMES_AHEAD = 8  # of a file or a list


class OpenFootage(NamedTuple):
    stream: Stream
    frames: Frames
    source: Any  # the iterable that they come from
    is_stored: bool  # whether it is a file


#: Opens a source, and gives the stack what would wake a thread that is waiting for its next frame.
Opener = Callable[[ExitStack], OpenFootage]


class _NamedStream(Participant):
    def __init__(self, name: Any, stream: Stream, reader: "_Reader") -> None:
        super().__init__(stream)
        self.name, self._reader = name, reader

    def note_uploaded(self) -> None:
        self._reader.note_uploaded()


class _Reader:
    """Reads one source. The garbage collector may close an abandoned one anywhere, so it has no lock."""

    def __init__(self, name: Any, opener: Opener, news: SimpleQueue[None], failures: list[Exception]) -> None:
        #: None stands for a source that could not be opened.
        self.ready: deque[Arrival | None] = deque()
        self._name, self._news, self._failures = name, news, failures
        self._room, self._taken = SimpleQueue[int](), 0
        self._wakers, self._is_closed = ExitStack(), False
        threading.Thread(target=self._read, args=(opener,), name="vulcam-reader", daemon=True).start()

    def note_uploaded(self) -> None:
        """Waking the thread costs more than reading a stored frame, so it makes up for several at once."""
        self._taken += 1
        if len(self.ready) <= _FRAMES_AHEAD // 4:
            self._room.put(self._taken)
            self._taken = 0

    def close(self) -> None:
        self._is_closed = True
        self._room.put(1)
        self._wakers.close()

    def _read(self, opener: Opener) -> None:
        named = None
        try:
            with self._wakers:
                stream, frames, source, is_stored = opener(self._wakers)
                named, room = (
                    _NamedStream(self._name, stream, self),
                    _FRAMES_AHEAD if is_stored or isinstance(source, Sequence) else 1,
                )
                with closing(frames):
                    for frame in frames:
                        self._give((named, frame))
                        room = room - 1 or self._room.get()
                        if self._is_closed:
                            break
        except Exception as error:
            if not self._is_closed:
                logger.error("The source %s has failed: %s", without_secrets(str(self._name)), error)
                self._failures.append(error)
        self._give((named, Ending()) if named else None)

    def _give(self, arrival: Arrival | None) -> None:
        self.ready.append(arrival)
        if self._news.empty():
            self._news.put(None)


def interleaved(
    programs: ProgramCache, openers: Mapping[T, Opener]
) -> Generator[tuple[T, Result], None, None]:
    """A source that fails is logged, and the first such failure is raised when all the others have ended."""
    news, failures = SimpleQueue[None](), list[Exception]()
    with ExitStack() as stack:
        readers = [stack.enter_context(closing(_Reader(*each, news, failures))) for each in openers.items()]
        for named, outcome in in_rounds(programs, _ready_rounds(readers, news)):
            if isinstance(outcome, Result):
                yield named.name, outcome
            elif outcome.error:  # A failure of the model or the GPU would meet the others too.
                raise outcome.error
    if failures:
        raise failures[0]


def _ready_rounds(readers: list[_Reader], news: SimpleQueue[None]) -> Iterator[Iterator[Arrival]]:
    """Takes each reader out of the list at its end."""

    def taken(ready: list[_Reader]) -> Iterator[Arrival]:
        for reader in ready:
            arrival = reader.ready.popleft()
            if arrival is None or isinstance(arrival[1], Ending):
                readers.remove(reader)
            if arrival:
                yield arrival

    is_idle = True
    while readers:
        ready = [reader for reader in readers if reader.ready]
        if ready or not is_idle:
            is_idle = not ready
            yield taken(ready)
        else:
            with suppress(Empty):
                news.get(timeout=LONGEST_WAIT)
