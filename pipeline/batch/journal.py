"""A run's record of what it has written, from which a later run learns what to skip and what it may replace.

It lives in the cache folder, under a name made from the outputs' paths, so that output folders stay clean.
"""

import hashlib
import json
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from vulcam.models.folders import cache_folder
from vulcam.pipeline.sinks.table import Section, is_stream

logger = logging.getLogger(__name__)


def version_of(path: Path) -> list[int]:
    """What changes when a file does."""
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]


@dataclass(frozen=True)
class Entry:
    """Files that were complete and about to get their final names."""

    input: str  # its key, or "" for the tables, which belong to all inputs
    version: list[int] = field(default_factory=list)
    sections: dict[str, Section] = field(default_factory=dict)  # its lines in each table
    files: int = 0
    # The range of the files' times of change, which renaming keeps. It tells them from other people's.
    oldest: int = 0
    newest: int = 0

    def with_files(self, files: Iterable[Path]) -> "Entry":
        times = [path.stat().st_mtime_ns for path in files]
        return replace(self, files=len(times), oldest=min(times, default=0), newest=max(times, default=0))

    def wrote(self, path: Path) -> bool:
        return self.files > 0 and self.oldest <= path.lstat().st_mtime_ns <= self.newest


class Journal:
    """JSON Lines: the run's options, then an entry for each finished input, in the tables' order."""

    def __init__(self, places: dict[str, Path], options: str) -> None:
        outputs = json.dumps(
            {name: os.path.realpath(place) for name, place in places.items() if not is_stream(place)}
        )
        self._path = cache_folder() / "runs" / f"{hashlib.sha256(outputs.encode()).hexdigest()[:32]}.jsonl"
        self._heading = json.dumps(options)
        self._is_kept = True

    def read(self) -> list[Entry] | None:
        """What the last run with these outputs recorded, or None if there was none with these options."""
        entries = None
        # Whatever follows a damaged line is forgotten, and so is done again.
        with (
            suppress(OSError, ValueError, TypeError, KeyError, AttributeError),
            self._path.open("rb") as lines,
        ):
            if lines.readline().rstrip() == self._heading.encode():
                entries = []
                for record in map(json.loads, lines):
                    sections = {name: Section(*section) for name, section in record["sections"].items()}
                    entries.append(Entry(**{**record, "sections": sections}))
        return entries

    def begin(self, entries: Iterable[Entry]) -> None:
        draft = self._path.with_suffix(f".{os.getpid()}")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(self._heading + "\n" + "".join(map(_line, entries)), "utf-8")
            draft.replace(self._path)
        except OSError as error:
            self._give_up(error)

    def add(self, entry: Entry) -> None:
        if self._is_kept:
            try:
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(_line(entry))
            except OSError as error:
                self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self._is_kept = False
        logger.warning(
            "%s cannot be written (%s), so this run cannot be resumed. Set VULCAM_CACHE to another folder.",
            self._path.parent,
            error.strerror,
        )


def _line(entry: Entry) -> str:
    return json.dumps(asdict(entry)) + "\n"
