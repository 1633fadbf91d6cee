"""What a run inherits from the last one: the inputs to skip, their lines, and the right to replace files."""

import logging
import os
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import reduce
from itertools import compress, islice
from pathlib import Path

from vulcam.errors import OutputError
from vulcam.pipeline.batch.description import RunDescription
from vulcam.pipeline.batch.inputs import sample_of, version_of
from vulcam.pipeline.batch.plan import FileTask, OutputPaths
from vulcam.pipeline.batch.record import RecordEntry
from vulcam.pipeline.sinks.file import partial_name, refuse_to_replace
from vulcam.pipeline.sinks.pictures import is_grey_png, is_numbered_mask, series_of
from vulcam.pipeline.sinks.registry import SINKS, sink_class
from vulcam.pipeline.sinks.table import TableSection

logger = logging.getLogger(__name__)


class ResumeState:
    """Compares the last run's `entries` with the files as they are now.

    They count only if that run's description, `before`, equals this one's. An entry "stands" if its input is
    unchanged, and all of its rows, files and `summaries` are still there.
    """

    def __init__(
        self,
        plan: OutputPaths,
        entries: list[RecordEntry],
        before: RunDescription | None,
        now: RunDescription,
        summaries: set[str],
        *,
        resume: bool,
    ) -> None:
        self._plan, self._summaries, self._differences = plan, summaries, before and before.differences(now)
        is_same = before is not None and not self._differences
        self._wants_to_resume, self._is_resuming = resume, resume and is_same
        tasks = {task.input.key: task for task in plan.tasks}
        entries = _after_moves(entries, tasks)
        self._recorded = _by_input(entries)
        self._entries = entries if is_same else []
        if not resume:  # Tables begin anew, but a folder may be filled by several runs.
            self._entries = [entry for entry in self._entries if not plan.tables and entry.input not in tasks]
        self._by_input = _by_input(self._entries)
        self._tables = plan.table_files
        intact = [self._intact_sections(name) for name in self._tables]
        # An input that this run does not name keeps its lines: they are results too.
        self._stands = [
            bool(entry.version)
            and all(table[place] for table in intact)
            and (entry.input not in tasks or self._is_current(entry, tasks[entry.input]))
            for place, entry in enumerate(self._entries)
        ]
        self._finished = {entry.input: entry for entry in compress(self._entries, self._stands)}

    def finished(self, task: FileTask) -> RecordEntry | None:
        """The task's entry, if it stands."""
        return self._finished.get(task.input.key)

    def stale_files(self, task: FileTask, new: Collection[Path]) -> list[Path]:
        """Vulcam's earlier masks and people's files that this run has left out. Warns of others so named."""
        recorded, own, foreign = self._recorded[task.input.key], list[Path](), list[Path]()
        for path in sorted(set(self._plan.existing(task)).difference(new)):
            is_recorded = any(entry.wrote(path) for entry in recorded)
            is_recorded &= path.suffix != ".png" or is_grey_png(path)  # by 0.1.0
            (own if is_recorded or is_numbered_mask(path) else foreign).append(path)
        if foreign:
            logger.warning(
                "Not from this run, but named like its outputs: %s. Vulcam deletes only what it knows to be "
                "its own, so remove them if they are old.",
                ", ".join(map(str, foreign))
                if len(foreign) <= 3
                else f"{len(foreign)} files, {foreign[0]} to {foreign[-1]}",
            )
        return own

    def entries(self) -> list[RecordEntry]:
        """The entries for the new record. One that no longer stands still shows which files are ours."""
        judged = zip(self._entries, self._stands, strict=True)
        return [entry if stands else replace(entry, version=[], sections={}) for entry, stands in judged]

    def lines(self, table: str) -> Iterator[bytes]:
        """The lines of the finished inputs, after the table's header if there are any."""
        if table in self._tables and any(self._stands):
            header = list(next(sections := self._sections(table)))
            for lines, stands in zip(sections, self._stands, strict=True):
                for line in lines if stands else ():
                    yield from (*header, line)
                    header = []

    def check_free(self) -> None:
        """Refuse to replace any file that the run being resumed did not write."""
        obstacle = next(self._obstacles(), None)
        if obstacle and self._wants_to_resume and self._differences:
            raise OutputError(
                f"{obstacle} is from a run that was begun with {self._differences}. "
                "Resume it with the same, or add --overwrite to start again."
            )
        if obstacle and self._wants_to_resume:
            reason = (
                "has changed since the last run"
                if self._is_resuming
                else "is not from a run with these options"
            )
            raise OutputError(f"{obstacle} {reason}, so it cannot be resumed. Add --overwrite to replace it.")
        if obstacle:
            raise refuse_to_replace(obstacle, can_resume=True)

    def _obstacles(self) -> Iterator[Path]:
        for path in self._tables.values():
            if os.path.lexists(path) and not self._wrote("", path):
                yield path
            if os.path.lexists(partial_name(path)) and not self._is_resuming:
                yield partial_name(path)
        for task in self._plan.tasks:
            if not self.finished(task):
                yield from (
                    path for path in self._plan.existing(task) if not self._wrote(task.input.key, path)
                )
                if not self._is_resuming:
                    yield from self._plan.leftovers(task)

    def _wrote(self, key: str, path: Path) -> bool:
        return any(entry.wrote(path) for entry in self._by_input[key])

    def _is_current(self, entry: RecordEntry, task: FileTask) -> bool:
        files = self._plan.existing(task)
        # Among a video's masks may lie other people's files with such names.
        outputs_stand = sum(map(entry.wrote, files)) == entry.files
        is_unchanged = entry.version == version_of(task.input.path)
        return outputs_stand and is_unchanged and self._summaries <= entry.summaries.keys()

    def _intact_sections(self, table: str) -> list[bool]:
        _, *sections = (reduce(TableSection.extended, each, TableSection()) for each in self._sections(table))
        return [
            each == entry.sections.get(table) for each, entry in zip(sections, self._entries, strict=True)
        ]

    def _sections(self, table: str) -> Iterator[Iterator[bytes]]:
        """The header of the table's latest file, and then the lines that stand in each entry's place."""
        final, writer = self._tables[table], sink_class(SINKS[table].writer)
        latest = next((path for path in (partial_name(final), final) if path.is_file()), Path(os.devnull))
        counts = [entry.sections.get(table, TableSection()).lines for entry in self._entries]
        with closing(writer.read_back(latest)) as lines:
            for count in (writer.has_header, *counts):
                yield (section := islice(lines, count))
                deque(section, 0)  # Pass over what the caller did not want.


def earlier_outputs(entries: list[RecordEntry], folders: Iterable[Path]) -> Callable[[Path], bool]:
    """A test of whether a file is one that an earlier run wrote into `folders`, and so is no input."""
    roots = {Path(os.path.realpath(folder)) for folder in folders}
    inputs = {entry.input for entry in entries}
    by_stem: dict[str | None, list[RecordEntry]] = defaultdict(list)
    for entry in entries:
        for stem in {entry.name, Path(entry.name).stem}:
            by_stem[stem].append(entry)

    def is_earlier_output(path: Path) -> bool:
        real = Path(os.path.realpath(path))
        if roots.isdisjoint(real.parents) or str(real) in inputs:
            return False
        named_after = [*by_stem.get(path.stem, ()), *by_stem.get(series_of(path.stem), ())]
        return any(entry.wrote(path) for entry in named_after) or is_numbered_mask(path)

    return is_earlier_output


def _by_input(entries: list[RecordEntry]) -> dict[str, list[RecordEntry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.input].append(entry)
    return groups


def _after_moves(entries: list[RecordEntry], tasks: dict[str, FileTask]) -> list[RecordEntry]:
    """Give each entry whose input has been moved or renamed its new path, so that its rows are not doubled.

    A new input is such a file if it has its size and sampled bytes, and its name or its time of change.
    Under a new file name it is done again, since outputs and COCO ids are named after it.
    """
    finished = [entry for entry in entries if entry.version]
    unmoved = {entry.input for entry in finished if version_of(Path(entry.input)) == entry.version}
    left = [entry for entry in finished if entry.input not in unmoved]
    newcomers: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for key, task in tasks.items():
        if left and key not in unmoved and (version := version_of(task.input.path)):
            name, sample = task.input.path.name, sample_of(task.input.path)
            for traits in ((*version, name, None), (version[0], name, sample), (*version, sample)):
                newcomers[traits].append(key)
    moved: dict[int, RecordEntry] = {}
    taken: set[str] = set()
    for entry in left:
        if entry.sample is None:  # 0.1.0 took no sample, so all else must be equal.
            candidates = newcomers[*entry.version, entry.name, None]
        else:
            candidates = (
                newcomers[entry.version[0], entry.name, entry.sample]
                + newcomers[*entry.version, entry.sample]
            )
        if match := next((key for key in candidates if key not in taken), None):
            taken.add(match)
            version = entry.version if tasks[match].input.path.name == entry.name else []
            moved[id(entry)] = replace(entry, input=match, version=version)
    return [moved.get(id(entry), entry) for entry in entries]
