"""Which file each result goes to, settled and checked before any work is done."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vulcam.errors import OutputError, UsageError
from vulcam.pipeline.batch.inputs import InputFile, is_media
from vulcam.pipeline.sinks.clashes import check_distinct, check_spares, folded
from vulcam.pipeline.sinks.file import partial_name
from vulcam.pipeline.sinks.locks import lock_outputs
from vulcam.pipeline.sinks.people_files import main_name, people_files_in
from vulcam.pipeline.sinks.pictures import check_picture_name, series_of
from vulcam.pipeline.sinks.registry import SINKS, sink_class
from vulcam.pipeline.sinks.table import TableSink, is_stream
from vulcam.pipeline.sinks.table_formats import coco_image_id
from vulcam.pipeline.sinks.video import video_format

Place = str | os.PathLike[str] | None

#: The outputs that depend on the settings `angle` and `count`.
SHOWING_ANGLES, SHOWING_COUNTS = ("csv", "plot", "output"), ("reps", "plot", "output")


class Destinations:
    """Where results go: a keyword for each of `SINKS`, like the options of `vulcam run` with those names.

    `angles` add to the pipeline's setting `angle`. With `mute`, videos are written without their sound.
    """

    def __init__(
        self,
        output: Place = None,
        *,
        mask_kind: str = "mask",
        angles: tuple[str, ...] = (),
        mute: bool = False,
        **others: Place,
    ) -> None:
        given = {"output": output, **others}
        if unknown := given.keys() - SINKS.keys():
            raise UsageError(f"There is no output {unknown.pop()!r}. Choose from {', '.join(SINKS)}.")
        self.places = {name: Path(place) for name in SINKS if (place := given.get(name))}
        #: The outputs whose names end in a slash.
        self.folders = {name for name in self.places if str(given[name]).endswith(("/", os.sep))}
        self.mask_kind, self.angles = mask_kind if "masks" in self.places else "mask", angles
        self.mute = mute and "output" in self.places
        if angles:
            self.require_use_for_angles()

    def require_use_for_angles(self) -> None:
        if self.places.keys().isdisjoint(SHOWING_ANGLES):
            raise UsageError("--angle has nowhere to go. Add --csv, --plot or -o.")


class FileTask(NamedTuple):
    """One input, and the outputs that are its alone."""

    input: InputFile
    outputs: dict[str, Path]  # by their keys in `SINKS`

    @property
    def series(self) -> Path | None:
        """What the names of a video's masks begin with."""
        return None if self.input.is_picture else self.outputs.get("masks")

    @property
    def files(self) -> list[Path]:
        """The outputs that are one file each."""
        return [path for path in self.outputs.values() if path is not self.series]

    @property
    def people_files(self) -> list[Path]:
        """The outputs `a.bvh` beside which further people get `a-ID.bvh`."""
        return [path for name, path in self.outputs.items() if SINKS[name].per_person]


class OutputPaths:
    """A task for each input, and the tables that all of them share."""

    def __init__(
        self, inputs: list[InputFile], to: Destinations, *, is_one_file: bool, transparent: bool
    ) -> None:
        self.tables: dict[str, Path] = {}
        self.tasks = [FileTask(file, {}) for file in inputs]
        self._folders: list[Path] = []
        for name, given in to.places.items():
            # An output that is a link is written where it points, as any program would.
            place = given.resolve() if given.is_symlink() and not is_stream(given) else given
            if parent := next(filter(Path.is_file, place.parents), None):
                raise OutputError(f"{place} cannot be written: {parent} is a file. Choose another name.")
            with suppress(FileNotFoundError):
                place.lstat()  # raises now for a name that is too long
            if _is_folder(name, place, name in to.folders, len(inputs), is_one_file):
                if place.is_file():
                    raise OutputError(
                        f"{place} cannot be written as a folder: it is a file. Choose another name."
                    )
                self._folders.append(place)
                for file, outputs in self.tasks:
                    outputs[name] = place / f"{file.stem}{_suffix(name, place, file, transparent)}"
            elif name != "output" and issubclass(sink_class(SINKS[name].writer), TableSink):
                self.tables[name] = place
            else:
                self.tasks[0].outputs[name] = place
                if name == "output":
                    (check_picture_name if inputs[0].is_picture else video_format)(place, transparent)
                SINKS[name].check_name(place)
        if "coco" in to.places:
            _check_coco(inputs)
        #: The tables that are not streams.
        self.table_files = {name: path for name, path in self.tables.items() if not is_stream(path)}
        check_distinct([*self.tables.values(), *(path for task in self.tasks for path in task.files)])
        _check_people_names([path for task in self.tasks for path in task.people_files])
        self._series: dict[Path, dict[str | None, list[Path]]] = {}
        self._people_files_in = cache(people_files_in)

    def lock(self) -> ExitStack:
        """Keep other runs off these outputs until the returned stack is closed."""
        own = [path for task in self.tasks for path in task.outputs.values()]
        return lock_outputs([*self.table_files.values(), *own], self._folders)

    def existing(self, task: FileTask) -> list[Path]:
        """The files named as the task's outputs are, with any frame number or id, whoever wrote them."""
        found = [path for path in task.files if os.path.lexists(path)]
        if series := task.series:
            found += self._series_in(series.parent).get(folded(series.name), [])
        return found + [path for path in self._other_people(task) if path.suffix != ".partial"]

    def leftovers(self, task: FileTask) -> list[Path]:
        """The task's partial outputs from an earlier run."""
        found = [path for path in map(partial_name, task.outputs.values()) if os.path.lexists(path)]
        return found + [path for path in self._other_people(task) if path.suffix == ".partial"]

    def replaced(self, tasks: Iterable[FileTask]) -> list[Path]:
        """All that doing these tasks would write over, with the tables' names."""
        own = [path for task in tasks for path in (*self.existing(task), *self.leftovers(task))]
        return [*self.table_files.values(), *map(partial_name, self.table_files.values()), *own]

    def check_spares(self, protected: Iterable[Path]) -> None:
        """Refuse to write over a folder, or over any of `protected` under whatever name or link."""
        paths = self.replaced(self.tasks)
        for path in paths:
            if path.suffix != ".partial" and path.is_dir():
                raise OutputError(f"{path} is a folder. Choose another name for the output.")
        check_spares(paths, protected)

    def _other_people(self, task: FileTask) -> list[Path]:
        mains = task.people_files
        return [path for main in mains for path in self._people_files_in(main.parent)[folded(main.name)]]

    def _series_in(self, folder: Path) -> dict[str | None, list[Path]]:
        """Each folder is listed once: it may hold the masks of thousands of videos."""
        if folder not in self._series:
            self._series[folder] = defaultdict(list)
            for path in folder.glob("*.png"):
                self._series[folder][series_of(folded(path.stem))].append(path)
        return self._series[folder]


def _is_folder(name: str, place: Path, has_slash: bool, inputs: int, is_one_file: bool) -> bool:
    """Whether each input gets a file of its own inside `place`. Raises UsageError if `place` cannot serve."""
    if SINKS[name].writer and not SINKS[name].suffix:
        if has_slash:
            raise UsageError(f"--{name} names one file for all inputs, not a folder such as {place}/.")
        return False
    if name == "output" and str(place) == "-":
        raise UsageError("Videos and pictures cannot go to standard output. Give -o a file or a folder.")
    if name == "masks" or has_slash or place.is_dir() or (name == "output" and not place.suffix):
        return True
    is_file = (
        is_media(place) if name == "output" else bool(place.suffix) or is_stream(place) or place.is_file()
    )
    if is_file and (inputs > 1 or (name == "output" and not is_one_file)):
        raise UsageError(f"With several inputs, --{name} names a folder, not a file such as {place}.")
    return not (is_file or is_one_file)


def _suffix(name: str, folder: Path, file: InputFile, transparent: bool) -> str:
    """That of an input's own output within a folder."""
    if name == "masks":
        return ".png" if file.is_picture else ""
    if name != "output":
        chosen = folder.suffix.lower()
        return chosen if chosen in SINKS[name].formats else SINKS[name].suffix
    if not file.is_picture:
        return ".webm" if transparent else ".mp4"
    return ".jpg" if file.path.suffix.lower() in (".jpg", ".jpeg") and not transparent else ".png"


def _check_people_names(paths: list[Path]) -> None:
    """The inputs `a.mp4` and `a-2.mp4` could both give `a-2.glb`."""
    places = {(path.parent, folded(path.name)) for path in paths}
    for path in paths:
        if (path.parent, main := main_name(folded(path.name))) in places:
            raise UsageError(
                f"{path} is also the name for a further person in {main}. "
                "Rename one of the two inputs, or run them into different folders."
            )


def _check_coco(inputs: list[InputFile]) -> None:
    owners: dict[int, Path] = {}
    for file in inputs:
        if not file.is_picture:
            raise UsageError(f"COCO results are for pictures, and {file.path} is a video. Use --json.")
        owner = owners.setdefault(coco_image_id(file.path), file.path)
        if owner != file.path:
            raise UsageError(f"{owner} and {file.path} have the same COCO image id. Rename one of them.")
