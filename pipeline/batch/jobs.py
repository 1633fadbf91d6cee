"""The plain values that go to and from the work on one input file, wherever that is done."""

import errno
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from vulcam.errors import DeviceError, OutputError, SourceError, UnknownPersonError
from vulcam.pipeline.batch.plan import FileTask
from vulcam.pipeline.batch.record import RecordEntry
from vulcam.pipeline.result import Result
from vulcam.pipeline.sources.span import TimeSpan


class FileJob(NamedTuple):
    task: FileTask
    span: TimeSpan
    mask_kind: str
    overwrite: bool  # whether what stands under its outputs' names has been cleared for replacing
    mute: bool = False
    options: Mapping[str, Mapping[str, Any]] = {}  # further keywords of sinks, by their keys in `SINKS`


class FileProgress(NamedTuple):
    """How far the work on a file has come, ahead of its results."""

    length: int | None = None  # in frames, roughly
    frames: int = 0


@dataclass(frozen=True)
class FileOutcome:
    """The file's own outputs still have their partial names: only the run itself publishes them."""

    entry: RecordEntry | None = None  # but for its sections and its files; None if it failed
    renames: dict[Path, Path] = field(default_factory=dict)
    failure: Exception | None = None
    ends_the_run: bool = False

    @classmethod
    def failed(cls, error: Exception, *, has_begun: bool) -> "FileOutcome":
        """The run goes on after a bad input. It cannot after a lost GPU, a full disk or a faulty model."""
        if isinstance(error, DeviceError):
            spares_others = not has_begun
        elif isinstance(error, OutputError) and isinstance(error.__cause__, OSError):
            spares_others = error.__cause__.errno in (None, errno.ENAMETOOLONG)
        else:
            spares_others = isinstance(error, SourceError | OutputError | UnknownPersonError)
        return cls(failure=error, ends_the_run=not spares_others)


#: What the work on a file reports: any number of the first two, and then its outcome.
FileEvent = FileProgress | Result | FileOutcome
