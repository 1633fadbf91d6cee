"""From the paths, folders and patterns that a user gives to a list of files, each with a name of its own."""

import glob
import os
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from vulcam.errors import SourceError, source_name
from vulcam.pipeline.sinks.clashes import identity
from vulcam.pipeline.sinks.pictures import series_of
from vulcam.pipeline.sources import is_picture, is_url
from vulcam.pipeline.sources.source import ANIMATION_SUFFIXES, PICTURE_SUFFIXES

# What a folder is searched for. A file that is named outright may be anything that FFmpeg reads.
VIDEO_SUFFIXES = ANIMATION_SUFFIXES | frozenset({
    ".3g2", ".3gp", ".avi", ".dv", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg",
    ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m",
})  # fmt: skip
_SAMPLE_BYTES = 2**16


@dataclass(frozen=True)
class InputFile:
    path: Path  # as the user would write it
    stem: Path  # what its outputs are named after, within an output folder

    @cached_property
    def is_picture(self) -> bool:
        return is_picture(self.path)

    @cached_property
    def key(self) -> str:
        """Its real path, which is the same by whatever name or link the file is reached."""
        return os.path.realpath(self.path)


def version_of(path: Path) -> list[int]:
    """A file's size and time of change, or an empty list if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]


def sample_of(path: Path) -> int | None:
    """A checksum of some bytes from the middle of a file. None for a pipe, which reading would drain."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - _SAMPLE_BYTES, 0) // 2)
                return zlib.crc32(file.read(_SAMPLE_BYTES))
    return None


def find_inputs(
    requests: Iterable[str | os.PathLike[str]],
    outputs: Collection[Path] = (),
    is_earlier_output: Callable[[Path], bool] = lambda path: False,
) -> tuple[list[InputFile], list[SourceError]]:
    """Return each file once, in order, and an error for each request that gave none.

    Folders are searched to any depth, leaving out hidden files and the `outputs` that lie inside them.
    Where outputs lie among the inputs, `is_earlier_output` tells them apart. A file named outright is kept.
    """
    files: dict[str, Path] = {}
    roots = []
    failures: list[SourceError] = []
    left_out = set(map(identity, outputs))
    for request in requests:
        try:
            root, found = _expand(os.fspath(request), left_out, failures)
        except SourceError as error:
            failures.append(error)
            continue
        roots.append(os.path.abspath(root))  # noqa: PTH100 (names follow links' places, not their targets')
        for path in found:
            if path == Path(request) or not is_earlier_output(path):
                files.setdefault(os.path.realpath(path), path)
    paths = list(files.values())
    stems = output_stems(_relative_paths(paths, roots), list(map(is_picture, paths))) if paths else []
    return [InputFile(path, stem) for path, stem in zip(paths, stems, strict=True)], failures


def _expand(request: str, left_out: set[Hashable], failures: list[SourceError]) -> tuple[Path, list[Path]]:
    """The folder that names are relative to, and the files."""
    path = Path(request)
    if os.path.isdir(path):  # noqa: PTH112 (Path's version raises for a name that is too long)
        root, found = path, list(_search(path, left_out, failures))
    elif os.path.lexists(path):
        return path.parent, [path]
    elif request == "-":
        raise SourceError("Standard input cannot be read. Give a file or a named pipe.")
    elif is_url(request) or request.isdigit():
        raise SourceError(
            f"{source_name(request)} is not a file. For a camera or a stream, use `vulcam live`."
        )
    elif _is_pattern(request):
        root = Path(*takewhile(lambda part: not _is_pattern(part), path.parts))
        found = []
        for match in map(Path, sorted(glob.glob(request, recursive=True))):  # noqa: PTH207 (may be absolute)
            if not left_out.intersection(map(identity, _places_below(root, match))):
                found += _search(match, left_out, failures) if match.is_dir() else filter(is_media, [match])
    else:
        raise SourceError(f"{request} does not exist. Check the path.")
    if not found:
        raise SourceError(f"There is no video or picture in {request}. Check the path, or name a file.")
    return root, found


def _places_below(root: Path, path: Path) -> list[Path]:
    return [place for place in (path, *path.parents) if len(place.parts) > len(root.parts)]


def _search(folder: Path, left_out: set[Hashable], failures: list[SourceError]) -> Iterator[Path]:
    def report(error: OSError) -> None:
        failures.append(SourceError(f"{error.filename} cannot be searched ({error.strerror})."))

    def is_wanted(path: Path) -> bool:
        is_ours = path.suffix == ".partial" or identity(path) in left_out
        return not path.name.startswith(".") and not is_ours

    for parent, folders, names in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if is_wanted(Path(parent, name)))
        yield from filter(is_wanted, filter(is_media, (Path(parent, name) for name in sorted(names))))


def is_media(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES or path.suffix.lower() in VIDEO_SUFFIXES


def _is_pattern(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def _relative_paths(paths: list[Path], roots: list[str]) -> list[Path]:
    try:
        common = os.path.commonpath(roots)
    except ValueError:  # Windows drives share no folder, so each becomes one.
        return [Path(path.drive.strip(":\\"), *path.parts[1:]) for path in map(Path.resolve, paths)]
    return [Path(os.path.relpath(path, common)) for path in paths]


def output_stems(paths: list[Path], are_pictures: list[bool]) -> list[Path]:
    """Each path without its extension, unless outputs would then collide. Case is ignored in that."""
    stems = [path.with_suffix("") for path in paths]
    while True:
        names = [str(stem).casefold() for stem in stems]
        counts = Counter(names)
        videos = {name for name, is_still in zip(names, are_pictures, strict=True) if not is_still}
        # A picture called clip_000001 would also take the name of one of the masks of the video clip.
        widened = [
            path if counts[name] > 1 or (is_still and series_of(name) in videos) else stem
            for path, stem, name, is_still in zip(paths, stems, names, are_pictures, strict=True)
        ]
        if widened == stems:
            return stems
        stems = widened
