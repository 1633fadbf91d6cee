"""`TableSink`: the base of files of lines, which can be read wherever they stop, and later be continued."""

import errno
import os
import sys
import zlib
from abc import abstractmethod
from collections.abc import Generator, Iterable
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.file import FileSink, writing

STANDARD_OUTPUT = "-"


class TableSection(NamedTuple):
    """The count and the checksum of the lines that one input gave, by which `--resume` checks them."""

    lines: int = 0
    checksum: int = 0

    def extended(self, text: bytes) -> "TableSection":
        return TableSection(self.lines + text.count(b"\n"), zlib.crc32(text, self.checksum))


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether it is standard output, a pipe or a device, which are written to and never replaced."""
    exists = os.path.exists(path)  # noqa: PTH110 (Path's version raises for a name that is too long)
    return str(path) == STANDARD_OUTPUT or (exists and not Path(path).is_file() and not Path(path).is_dir())


class TableSink(FileSink):
    #: Whether its first line names the columns. That line is written with the first row.
    has_header = False
    #: The lines that have been written since `begin_section`.
    section: TableSection

    def __init__(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, earlier: Iterable[bytes] = ()
    ) -> None:
        """`earlier` are lines to begin with, with the header. They may come from the file it replaces."""
        self._is_stream = is_stream(path)
        super().__init__(path, overwrite=overwrite or self._is_stream)
        with writing(self.path):
            self._file = self._open_stream() if self._is_stream else self._open_partial(earlier)
        self._length = 0 if self._is_stream else self._file.tell()
        self.begin_section()

    @abstractmethod
    def lines(self, source: str, result: Result) -> bytes: ...

    def last_lines(self) -> bytes:
        """Those that have had to wait for the input's end. A second call gives none."""
        return b""

    def header(self) -> bytes:
        """For the lines that `lines` has given so far."""
        return b""

    @classmethod
    def read_back(cls, path: Path) -> Generator[bytes, None, None]:
        """The lines that were written to a file, whether it was finished or not."""
        with path.open("rb") as file:
            yield from file

    def write(self, source: str, result: Result) -> None:
        self._add(self.lines(source, result))

    def begin_section(self) -> None:
        """Call it before each input's first result."""
        self.section, self._section_start = TableSection(), self._length

    def end_section(self) -> None:
        """Call it after each input's last result. Closing does so too."""
        self._add(self.last_lines())

    def roll_back(self) -> None:
        """Take out the section's lines. Those sent to a stream stay sent."""
        self.last_lines()
        if not self._is_stream:
            with writing(self.path):
                self._length = self._file.truncate(self._section_start)

    def _add(self, text: bytes) -> None:
        self._append(self.header() + text if text and not self._length else text)
        self.section = self.section.extended(text)

    def _renames(self) -> dict[Path, Path]:
        return {} if self._is_stream else super()._renames()

    def _open_stream(self) -> FileIO:
        if str(self.path) == STANDARD_OUTPUT:
            return FileIO(sys.stdout.fileno(), "w", closefd=False)
        return FileIO(self.path, "w")

    def _open_partial(self, earlier: Iterable[bytes]) -> FileIO:
        self._rewrite(earlier)
        return FileIO(self.partial, "a")

    def _rewrite(self, lines: Iterable[bytes]) -> None:
        """Replace the partial file in one step."""
        draft = self.partial.with_name(f"{self.path.name}.{os.getpid()}.partial")
        try:
            with draft.open("wb") as file:
                file.writelines(lines)
            draft.replace(self.partial)
        finally:
            draft.unlink(missing_ok=True)

    def _append(self, text: bytes) -> None:
        """Unbuffered, so that a crash loses nothing; and all or nothing, so that a full disk cuts no line."""
        with writing("Standard output" if str(self.path) == STANDARD_OUTPUT else self.path):
            rest = memoryview(text)
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                if not self._is_stream:
                    self._file.truncate(self._length)
                elif error.errno == errno.EINVAL:  # Windows' word for a pipe whose reader has gone
                    raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
                raise
        self._length += len(text)

    def _stop(self, finished: bool) -> None:
        try:
            if finished:
                self.end_section()
                self._append(b"" if self._length else self.header())
        finally:
            self._file.close()
        if not finished and not self._is_stream and not self._length:
            self.partial.unlink()
