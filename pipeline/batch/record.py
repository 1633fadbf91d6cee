"""A run's record of what it has written, from which a later run learns what to skip and what it may replace.

It lives in the cache folder, under a name made from the outputs' paths, so that output folders stay clean.
It is JSON Lines: a heading with the format's version and the run's description, then an entry for each
finished input, in the order of the tables' rows.
"""

import hashlib
import json
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from vulcam.models.folders import cache_folder
from vulcam.pipeline.batch.description import ModelDescription, RunDescription
from vulcam.pipeline.batch.migration import from_0_1, from_0_2
from vulcam.pipeline.sinks.table import TableSection, is_stream

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_UNREADABLE = (OSError, ValueError, TypeError, KeyError, AttributeError)


@dataclass(frozen=True)
class RecordEntry:
    """One finished input and the files made from it, recorded just before they get their final names."""

    input: str  # its real path, or "" for the tables, which belong to all inputs
    version: list[int] = field(default_factory=list)  # from `version_of`; empty if it must be done again
    sections: dict[str, TableSection] = field(default_factory=dict)  # its lines in each table
    files: int = 0
    # The range of the files' times of change, which renaming keeps. It tells them from other people's.
    oldest: int = 0
    newest: int = 0
    name: str = ""  # the file name under which the input was found, which a link makes differ from its path
    sample: int | None = None  # from `sample_of`, to recognise the input after a move
    damage: str | None = None  # what was wrong with a video that could be read only in part
    summaries: dict[str, list[str]] = field(default_factory=dict)  # the lines of each `Summary`, by its key

    def with_files(self, files: Iterable[Path]) -> "RecordEntry":
        times = [path.stat().st_mtime_ns for path in files]
        return replace(self, files=len(times), oldest=min(times, default=0), newest=max(times, default=0))

    def wrote(self, path: Path) -> bool:
        return self.files > 0 and self.oldest <= path.lstat().st_mtime_ns <= self.newest


class ResumeRecord:
    """The record of the runs that write to `places`."""

    def __init__(self, places: dict[str, Path]) -> None:
        outputs = json.dumps(
            {name: os.path.realpath(place) for name, place in places.items() if not is_stream(place)}
        )
        self.path = cache_folder() / "runs" / f"{hashlib.sha256(outputs.encode()).hexdigest()[:32]}.jsonl"
        self._heading = ""  # this run's, for as long as the record can be written

    def description(self, pipeline: "Pipeline", now: RunDescription) -> RunDescription | None:
        """The last run's, or None if none can be read. That of an earlier release needs the present one's."""
        with suppress(*_UNREADABLE), self.path.open("rb") as lines:
            heading = json.loads(lines.readline())
            if isinstance(heading, str):
                return from_0_2(from_0_1(heading, pipeline.models, now), pipeline, now)
            if heading.pop("version") == FORMAT_VERSION:
                run = RunDescription([ModelDescription(**one) for one in heading.pop("models")], **heading)
                return run if "old_defaults" in heading else from_0_2(run, pipeline, now)
        return None

    def entries(self) -> list[RecordEntry]:
        """What the last run finished. Whatever follows a damaged line is forgotten, and so is done again."""
        entries = []
        with suppress(*_UNREADABLE), self.path.open("rb") as lines:
            lines.readline()
            for entry in map(json.loads, lines):
                sections = {name: TableSection(*section) for name, section in entry["sections"].items()}
                name = Path(entry["input"]).name  # 0.1.0 recorded none.
                entries.append(RecordEntry(**{"name": name, **entry, "sections": sections}))
        return entries

    def begin(self, description: RunDescription, entries: Iterable[RecordEntry]) -> None:
        """Replace the record with this run's, which starts with the entries that it takes over."""
        self._heading = json.dumps({"version": FORMAT_VERSION, **asdict(description)}) + "\n"
        draft = self.path.with_suffix(f".{os.getpid()}")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(self._heading + "".join(map(_line, entries)), "utf-8")
            draft.replace(self.path)
        except OSError as error:
            self._give_up(error)

    def add(self, entry: RecordEntry) -> None:
        if self._heading:
            try:
                with self.path.open("a+", encoding="utf-8") as file:
                    file.seek(0)
                    # A run with other options may be filling the same folder, and have taken the record over.
                    if file.readline() == self._heading:
                        file.write(_line(entry))
            except OSError as error:
                self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self._heading = ""
        logger.warning(
            "%s cannot be written (%s), so this run cannot be resumed. Set VULCAM_CACHE to another folder.",
            self.path.parent,
            error.strerror,
        )


def _line(entry: RecordEntry) -> str:
    return json.dumps(asdict(entry)) + "\n"
