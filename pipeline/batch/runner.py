"""`BatchRunner`: writes the shared tables and the resume record, and gives files their final names."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from vulcam.errors import DeviceError, OutputError, SourceError, UnknownPersonError, VulcamError
from vulcam.pipeline.batch.jobs import FileEvent, FileJob, FileOutcome, FileProgress
from vulcam.pipeline.batch.plan import FileTask
from vulcam.pipeline.batch.record import RecordEntry, ResumeRecord
from vulcam.pipeline.batch.resumption import ResumeState
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.file import publish, writing
from vulcam.pipeline.sinks.sink import Sink
from vulcam.pipeline.sinks.table import TableSink

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    """Where a run stands. When the run has ended, this is its report."""

    inputs: int = 0
    done: int = 0  # including inputs that were skipped or that failed
    skipped: int = 0
    failures: list[VulcamError] = field(default_factory=list)
    frames: int = 0  # of all inputs together
    current: Path | None = None
    current_frames: int = 0
    current_length: int | None = None  # in frames, roughly
    pipeline: "Pipeline | None" = field(default=None, repr=False)  # with the settings that the run uses

    def fail(self, error: VulcamError) -> None:
        logger.error("%s", error)
        self.failures.append(error)


class Summary(Protocol):
    """A few lines about each input of a batch. The resume record keeps them, to show when it is skipped."""

    #: Names it in the record, with its options. An input that was finished without it is done again.
    key: str

    def check(self, pipeline: "Pipeline") -> None:
        """Raise UsageError if the pipeline's results cannot give it."""

    def add(self, result: Result) -> None: ...

    def take(self) -> list[str]:
        """The lines for the results that were added since the last call."""

    def show(self, source: str, lines: list[str]) -> None: ...


@dataclass
class BatchRunner:
    """Takes in the events of one input after another, and records each input once it is finished."""

    record: ResumeRecord
    earlier: ResumeState
    tables: dict[str, TableSink]
    other_sinks: Sequence[Sink]
    summaries: Sequence[Summary]
    progress: Progress
    on_progress: Callable[[Progress], None]

    def skip_finished(self, tasks: Iterable[FileTask]) -> None:
        """Count the inputs that an earlier run finished, and say again what it said of them."""
        for task in tasks:
            if entry := self.earlier.finished(task):
                self.progress.skipped += 1
                self.progress.done += 1
                self._show_summaries(task, entry)
                if entry.damage:
                    self.progress.fail(
                        SourceError(f"{task.input.path} {entry.damage}. Copy it again for the rest.")
                    )

    def run(self, jobs: Iterable[FileJob], events: Iterator[FileEvent]) -> None:
        for job in jobs:
            self._take(job, events)
            self.progress.done += 1
        if self.progress.frames or self.progress.skipped:
            renames = {old: new for table in self.tables.values() for old, new in table.stop().items()}
            self._publish(RecordEntry(""), renames, overwrite=True)

    def _take(self, job: FileJob, events: Iterator[FileEvent]) -> None:
        progress, path, frames_before = self.progress, job.task.input.path, self.progress.frames
        progress.current, progress.current_frames, progress.current_length = path, 0, None
        for table in self.tables.values():
            table.begin_section()
        outcome = self._write_rows(path.as_posix(), events)
        summaries = {summary.key: summary.take() for summary in self.summaries}
        if outcome.entry:
            try:
                for table in self.tables.values():
                    table.end_section()
                self._finish(job, replace(outcome.entry, summaries=summaries), outcome.renames)
            except OutputError as error:
                outcome = FileOutcome.failed(error, has_begun=True)
        if failure := outcome.failure:
            if outcome.ends_the_run or not isinstance(failure, VulcamError):
                raise failure
            for table in self.tables.values():
                table.roll_back()
            progress.frames = frames_before
            if isinstance(failure, DeviceError):  # Its message does not name the input, nor does the next.
                failure = DeviceError(f"{path}: {failure}")
            elif isinstance(failure, UnknownPersonError):
                advice = " Its outputs stay as .partial files, which --overwrite replaces."
                failure = UnknownPersonError(f"{path}: {failure}{advice * bool(job.task.outputs)}")
            progress.fail(failure)

    def _write_rows(self, name: str, events: Iterator[FileEvent]) -> FileOutcome:
        progress, sinks, written = self.progress, [*self.tables.values(), *self.other_sinks], 0
        while not isinstance(event := next(events), FileOutcome):
            if isinstance(event, FileProgress):
                progress.current_length = event.length
                if event.frames > progress.current_frames:
                    progress.current_frames = event.frames
                    self.on_progress(progress)
                continue
            for summary in self.summaries:
                summary.add(event)
            try:
                for sink in sinks:
                    sink.write(name, event)
            except OutputError as error:
                outcome = FileOutcome.failed(error, has_begun=True)
                while not (outcome.ends_the_run or isinstance(next(events), FileOutcome)):
                    pass
                return outcome
            written += 1
            progress.frames += 1
            progress.current_frames = max(progress.current_frames, written)
            self.on_progress(progress)
        return event

    def _finish(self, job: FileJob, entry: RecordEntry, renames: dict[Path, Path]) -> None:
        task, sections = job.task, {name: table.section for name, table in self.tables.items()}
        stale = self.earlier.stale_files(task, renames.values())
        self._publish(replace(entry, sections=sections), renames, job.overwrite, stale)
        self._show_summaries(task, entry)
        if entry.damage:  # The source has said so already.
            self.progress.failures.append(SourceError(f"{task.input.path} {entry.damage}."))

    def _show_summaries(self, task: FileTask, entry: RecordEntry) -> None:
        for summary in self.summaries:
            summary.show(task.input.path.as_posix(), entry.summaries[summary.key])

    def _publish(
        self, entry: RecordEntry, renames: dict[Path, Path], overwrite: bool, stale: Iterable[Path] = ()
    ) -> None:
        """Record the files before renaming them, so that a crash leaves none unrecorded."""
        with writing("An output"):
            self.record.add(entry.with_files(renames))
            for path in stale:
                path.unlink(missing_ok=True)
        publish(renames, overwrite=overwrite)
