"""Which file each result goes to, settled and checked before any work is done."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from vulcam.errors import OutputError, UsageError
from vulcam.pipeline.batch.inputs import InputFile, is_media
from vulcam.pipeline.sinks.claims import claim_outputs
from vulcam.pipeline.sinks.clashes import check_distinct, check_spares, folded
from vulcam.pipeline.sinks.file import check_not_held, partial_name
from vulcam.pipeline.sinks.mot import MotSink
from vulcam.pipeline.sinks.pictures import check_picture_name, series_of
from vulcam.pipeline.sinks.table import TableSink, is_stream
from vulcam.pipeline.sinks.tables import CocoSink, CsvSink, JsonLinesSink, coco_image_id
from vulcam.pipeline.sinks.video import video_format

Place = str | os.PathLike[str] | None

TABLES: dict[str, type[TableSink]] = {"json": JsonLinesSink, "csv": CsvSink, "coco": CocoSink, "mot": MotSink}


@dataclass(frozen=True)
class Destinations:
    """Where results go, as the options of `vulcam run` with the same names say."""

    output: Place = None
    json: Place = None
    csv: Place = None
    coco: Place = None
    masks: Place = None
    mask_kind: str = "mask"
    mot: Place = None
    angles: tuple[str, ...] = ()  # the joints that get a column in `csv`

    def __post_init__(self) -> None:
        if self.angles and not self.csv:
            raise UsageError("--angle adds columns to a CSV file. Add --csv, or use --effect angles.")

    @property
    def places(self) -> dict[str, Path]:
        return {name: Path(place) for name in ("output", *TABLES, "masks") if (place := getattr(self, name))}


@dataclass(frozen=True)
class FileTask:
    """One input, and the outputs that are its alone."""

    input: InputFile
    picture: Path | None  # a video or a picture, as the input is
    masks: Path | None  # a picture's mask, or what the names of a video's masks begin with
    tracks: Path | None = None  # its MOTChallenge text, where each input has a file of its own

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.picture, self.masks, self.tracks) if path]


class OutputPaths:
    """A task for each input, and the tables that all of them share."""

    def __init__(
        self, inputs: list[InputFile], to: Destinations, *, is_one_file: bool, transparent: bool
    ) -> None:
        places = {name: _through_link(place) for name, place in to.places.items()}
        for place in places.values():
            with suppress(FileNotFoundError):
                place.lstat()  # raises now for a name that is too long, or that leads through a file
        self._tracks = None
        if "mot" in places and _has_file_for_each(places["mot"], to.mot, len(inputs), is_one_file):
            self._tracks = places.pop("mot")
        self.tables = {name: places[name] for name in TABLES if name in places}
        for name in self.tables:
            if _ends_in_slash(given := getattr(to, name)):
                raise UsageError(f"--{name} names one file for all inputs, not a folder such as {given}.")
        self._output, self._masks = places.get("output"), places.get("masks")
        self._transparent = transparent
        self._is_folder = self._output is not None and _means_folder(self._output, to.output, is_one_file)
        self.tasks = [
            FileTask(
                file,
                self._picture_for(file),
                self._masks_for(file),
                self._tracks and self._tracks / f"{file.stem}.txt",
            )
            for file in inputs
        ]
        self._series: dict[Path, dict[str | None, list[Path]]] = {}
        if "coco" in places:
            _check_coco(inputs)
        singles = [path for task in self.tasks for path in self._single_files(task)]
        check_distinct([*self.tables.values(), *singles])
        self._occupied: set[FileTask] = set()

    def claim(self) -> ExitStack:
        """Keep other runs off these outputs until the returned stack is closed, and note which exist."""
        tables = [path for path in self.tables.values() if not is_stream(path)]
        own = [path for task in self.tasks for path in task.paths]
        folders = filter(None, (self._output if self._is_folder else None, self._masks, self._tracks))
        with claim_outputs([*tables, *own], folders) as claims:
            self._occupied = {task for task in self.tasks if self.existing(task) or self.leftovers(task)}
            return claims.pop_all()

    def check_not_held(self, tasks: Iterable[FileTask]) -> None:
        """Refuse now, not after the work, if another program keeps a table or these tasks' files open."""
        tables = [path for path in self.tables.values() if not is_stream(path)]
        own = [path for task in tasks for path in (*self.existing(task), *self.leftovers(task))]
        check_not_held([*tables, *map(partial_name, tables), *own])

    def was_occupied(self, task: FileTask) -> bool:
        """Whether any of the task's outputs, whole or partial, existed when they were claimed."""
        return task in self._occupied

    def existing(self, task: FileTask) -> list[Path]:
        """The files named as the task's outputs are, with any frame number, whoever wrote them."""
        found = [path for path in self._single_files(task) if os.path.lexists(path)]
        if task.masks and not task.input.is_picture:
            found += self._series_in(task.masks.parent).get(folded(task.masks.name), [])
        return found

    def leftovers(self, task: FileTask) -> list[Path]:
        """The task's partial outputs from an earlier run."""
        partials = (partial_name(path) for path in task.paths)
        return [path for path in partials if os.path.lexists(path)]

    def check_spares(self, protected: Iterable[Path]) -> None:
        """Refuse to write over any of `protected`, under whatever name or link."""
        tables = [path for path in self.tables.values() if not is_stream(path)]
        outputs = [path for task in self.tasks for path in self.existing(task)] + tables
        for path in outputs:
            if path.is_dir():
                raise OutputError(f"{path} is a folder. Choose another name for the output.")
        leftovers = [path for task in self.tasks for path in self.leftovers(task)]
        check_spares([*outputs, *leftovers, *map(partial_name, tables)], protected)

    def _picture_for(self, file: InputFile) -> Path | None:
        if self._output is None:
            return None
        if not self._is_folder:
            (check_picture_name if file.is_picture else video_format)(self._output, self._transparent)
            return self._output
        if not file.is_picture:
            suffix = ".webm" if self._transparent else ".mp4"
        else:
            suffix = (
                ".jpg" if file.path.suffix.lower() in (".jpg", ".jpeg") and not self._transparent else ".png"
            )
        return self._output / f"{file.stem}{suffix}"

    def _masks_for(self, file: InputFile) -> Path | None:
        return self._masks and self._masks / f"{file.stem}{'.png' if file.is_picture else ''}"

    def _single_files(self, task: FileTask) -> list[Path]:
        return [path for path in task.paths if task.input.is_picture or path is not task.masks]

    def _series_in(self, folder: Path) -> dict[str | None, list[Path]]:
        """Each folder is listed once: it may hold the masks of thousands of videos."""
        if folder not in self._series:
            self._series[folder] = defaultdict(list)
            for path in folder.glob("*.png"):
                self._series[folder][series_of(folded(path.stem))].append(path)
        return self._series[folder]


def _through_link(path: Path) -> Path:
    """An output that is a link is written where it points, as any program would."""
    return path.resolve() if path.is_symlink() and not is_stream(path) else path


def _ends_in_slash(place: Place) -> bool:
    return str(place).endswith(("/", os.sep))


def _means_folder(output: Path, as_given: Place, is_one_file: bool) -> bool:
    if str(output) == "-":
        raise UsageError("Videos and pictures cannot go to standard output. Give -o a file or a folder.")
    if output.is_dir() or _ends_in_slash(as_given) or not output.suffix:
        return True
    if not is_one_file and is_media(output):
        raise UsageError(f"With several inputs, -o names a folder, not a file such as {output}.")
    return not is_one_file


def _has_file_for_each(place: Path, as_given: Place, inputs: int, is_one_file: bool) -> bool:
    """Whether --mot names a folder. The format cannot tell one video from another within a file."""
    if place.is_dir() or _ends_in_slash(as_given):
        return True
    is_file = bool(place.suffix) or is_stream(place) or place.is_file()
    if is_file and inputs > 1:
        raise UsageError(f"With several inputs, --mot names a folder, not a file such as {place}.")
    return not (is_file or is_one_file)


def _check_coco(inputs: list[InputFile]) -> None:
    owners: dict[int, Path] = {}
    for file in inputs:
        if not file.is_picture:
            raise UsageError(f"COCO results are for pictures, and {file.path} is a video. Use --json.")
        owner = owners.setdefault(coco_image_id(file.path), file.path)
        if owner != file.path:
            raise UsageError(f"{owner} and {file.path} have the same COCO image id. Rename one of them.")
