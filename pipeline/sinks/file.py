"""Files that cannot be mistaken for finished: each has a partial name until its end."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from vulcam.errors import OutputError
from vulcam.pipeline.result import Result


def partial_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def refuse_to_replace(path: Path) -> OutputError:
    if path.suffix == ".partial":
        return OutputError(
            f"{path} is left from an unfinished run. Add --resume, or --overwrite to start again."
        )
    return OutputError(f"{path} exists already. Choose another name, or add --overwrite.")


@contextmanager
def writing(path: object, *also: type[Exception]) -> Iterator[None]:
    """Report a failure of the file system, or of the other kinds given, as an OutputError."""
    failures: tuple[type[Exception], ...] = (OSError, *also)
    try:
        yield
    except failures as error:
        reason = getattr(error, "strerror", None) or error
        raise OutputError(
            f"{path} cannot be written ({reason}). Check the path and the free space."
        ) from error


class FileSink(ABC):
    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        self.path = Path(path)
        self.partial = partial_name(self.path)
        self._overwrite = overwrite
        self._is_open = True
        with writing(self.path):
            self._require_free(*self._names())
            self.path.parent.mkdir(parents=True, exist_ok=True)

    @abstractmethod
    def write(self, source: str, result: Result) -> None: ...

    @abstractmethod
    def _stop(self, finished: bool) -> None:
        """Write out what is waiting, and let go of the partial file."""

    def close(self, *, finished: bool = True) -> None:
        if self._is_open:
            self.stop(finished=finished)
            if finished:
                self.publish()

    def stop(self, *, finished: bool = True) -> None:
        """The first half of `close`: everything is written, but still has its partial name."""
        self._is_open = False
        with writing(self.path):
            self._stop(finished)

    def renames(self) -> dict[Path, Path]:
        """Each partial file, with the name that it gets."""
        return {self.partial: self.path} if self.partial.exists() else {}

    def publish(self) -> None:
        """The second half of `close`."""
        with writing(self.path):
            for partial, final in self.renames().items():
                self._require_free(final)
                partial.replace(final)

    def _names(self) -> tuple[Path, ...]:
        return self.path, self.partial

    def _require_free(self, *paths: Path) -> None:
        for path in paths:
            if not self._overwrite and os.path.lexists(path):
                raise refuse_to_replace(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        self.close(finished=failure is None)
