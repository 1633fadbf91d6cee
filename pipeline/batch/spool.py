"""Results that must wait for those of earlier inputs. Past a small number, they wait on disk."""

import os
import pickle
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vulcam.pipeline.batch.jobs import FileEvent, FileOutcome
from vulcam.pipeline.result import Result
from vulcam.pipeline.settings import MAPS
from vulcam.pipeline.sinks.file import writing

_HELD_EVENTS = 64
_NO_PICTURES: dict[str, Any] = dict.fromkeys((*MAPS, "rendered", "i420", "on_gpu"))


def without_pictures(event: FileEvent) -> FileEvent:
    return replace(event, **_NO_PICTURES) if isinstance(event, Result) else event


class Spool:
    """A queue of events, most of which are in a temporary file. It is true while it holds any."""

    def __init__(self) -> None:
        self._held: list[FileEvent] = []
        self._parts: deque[tuple[int, int]] = deque()  # the offset and the size of each pickled list
        self._path: Path | None = None

    def __bool__(self) -> bool:
        return bool(self._parts or self._held)

    def add(self, event: FileEvent) -> None:
        self._held.append(without_pictures(event))
        if len(self._held) >= _HELD_EVENTS and not isinstance(event, FileOutcome):
            self.add_pickled(pickle.dumps(self._held))
            self._held = []

    def add_pickled(self, events: bytes) -> None:
        with writing(tempfile.gettempdir()):
            if self._path is None:
                descriptor, name = tempfile.mkstemp(".results", "vulcam-")
                os.close(descriptor)
                self._path = Path(name)
            with self._path.open("ab") as file:
                self._parts.append((file.tell(), file.write(events)))

    def take(self) -> list[FileEvent]:
        """Remove and return some of the oldest."""
        if not (self._path and self._parts):
            held, self._held = self._held, []
            return held
        offset, size = self._parts.popleft()
        with writing(self._path), self._path.open("rb") as file:
            file.seek(offset)
            events: list[FileEvent] = pickle.loads(file.read(size))
        if not self._parts:
            self.discard()
        return events

    def discard(self) -> None:
        """Delete the file, with the events that are in it."""
        if self._path:
            self._path.unlink(missing_ok=True)
        self._path, self._parts = None, deque()


def in_order(events: Iterable[tuple[int, FileEvent]]) -> Iterator[FileEvent]:
    """Sort events by their file's number, which counts from 0. Those of the first file pass straight on."""
    first, waiting = 0, defaultdict[int, Spool](Spool)
    try:
        for number, event in events:
            if number != first:
                waiting[number].add(event)
                continue
            yield event
            while isinstance(event, FileOutcome):
                waiting.pop(first, None)
                first += 1
                if not waiting.get(first):
                    break
                while waiting[first]:
                    for event in waiting[first].take():
                        yield event
    finally:
        for spool in waiting.values():
            spool.discard()
