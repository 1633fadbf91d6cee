"""Files that cannot be mistaken for finished: each has a partial name until its end."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from vulcam.errors import OutputError, UsageError
from vulcam.pipeline.result import Result

# Windows' errors for a file that another program has open: access denied, sharing and lock violation.
_HELD_OPEN = (5, 32, 33)


def partial_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def refuse_to_replace(path: Path, *, can_resume: bool = False) -> OutputError:
    if path.suffix == ".partial":
        options = "--resume, or --overwrite" if can_resume else "--overwrite"
        return OutputError(f"{path} is left from an unfinished run. Add {options} to start again.")
    return OutputError(f"{path} exists already. Choose another name, or add --overwrite.")


def check_suffix(path: Path, content: str, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path} cannot hold {content}. End its name in one of {' '.join(suffixes)}")


def publish(renames: dict[Path, Path], *, overwrite: bool) -> None:
    """Give partial files their final names, and remove a partial folder that this leaves empty."""
    for partial, final in renames.items():
        with writing(final):
            if not overwrite and os.path.lexists(final):
                raise refuse_to_replace(final)
            partial.replace(final)
    for folder in {partial.parent for partial, final in renames.items() if partial.parent != final.parent}:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def writing(path: object, *also: type[Exception]) -> Iterator[None]:
    """Report a failure of the file system, or of the other kinds given, as an OutputError."""
    failures: tuple[type[Exception], ...] = (OSError, *also)
    try:
        yield
    except failures as error:
        reason = getattr(error, "strerror", None) or error
        advice = "Check the path and the free space."
        if getattr(error, "winerror", None) in _HELD_OPEN:
            advice = (
                "If it is open in another program, such as Excel, close it there; else check its permissions."
            )
        raise OutputError(f"{path} cannot be written ({reason}). {advice}") from error


def check_not_held(paths: Iterable[Path]) -> None:
    """Raise OutputError for a file that cannot be replaced because another program has it open.

    Renaming a file to its own name changes nothing, but Windows refuses it for just such a file.
    """
    for path in filter(os.path.isfile, paths):
        with writing(path):
            path.replace(path)


class FileSink(ABC):
    """A sink that writes to `NAME.partial`, and renames that to `NAME` when it is closed as finished."""

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        self.path = Path(path)
        self.partial = partial_name(self.path)
        self._overwrite = overwrite
        self._is_open = True
        with writing(self.path):
            if not overwrite and (taken := next(filter(os.path.lexists, self._names()), None)):
                raise refuse_to_replace(taken)
            self.path.parent.mkdir(parents=True, exist_ok=True)

    @abstractmethod
    def write(self, source: str, result: Result) -> None: ...

    def close(self, *, finished: bool = True) -> None:
        if self._is_open:
            renames = self.stop(finished=finished)
            publish(renames if finished else {}, overwrite=self._overwrite)

    def stop(self, *, finished: bool = True) -> dict[Path, Path]:
        """Finish writing, but keep the partial names. Returns each with the final name that it is to get."""
        self._is_open = False
        with writing(self.path):
            self._stop(finished)
        return self._renames()

    def abandon(self) -> None:
        """Close it as unfinished, if it is open. Its own failure is hidden, so that the first one shows."""
        with suppress(OutputError):
            self.close(finished=False)

    def _stop(self, finished: bool) -> None:  # noqa: B027 (a sink that buffers nothing needs none)
        """Write out what is waiting, and close the partial file."""

    def _renames(self) -> dict[Path, Path]:
        return {self.partial: self.path} if self.partial.exists() else {}

    def _names(self) -> tuple[Path, ...]:
        return self.path, self.partial

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        (self.abandon if failure else self.close)()
