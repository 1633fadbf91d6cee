"""Telling when two names mean one file, so that no output replaces an input or another output."""

import os
import sys
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path

from vulcam.errors import OutputError, UsageError

IGNORES_CASE = sys.platform in ("win32", "darwin")  # as their file systems do by default


def folded(name: str) -> str:
    return name.casefold() if IGNORES_CASE else name


def identity(path: str | Path) -> Hashable:
    """Equal for all the names and links of one file, whether or not it exists yet."""
    with suppress(OSError):
        status = Path(path).stat()
        if status.st_ino:  # Some of Windows' network drives give every file 0.
            return status.st_dev, status.st_ino
    return _place(path)


def check_spares(outputs: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    spared = set(map(identity, inputs))
    for path in outputs:
        if identity(path) in spared:
            raise OutputError(f"{path} is an input, and inputs are never overwritten. Choose another name.")


def check_distinct(outputs: Iterable[Path]) -> None:
    """Hard links do not clash, since each is replaced by a file of its own."""
    seen = set()
    for path in outputs:
        if (place := _place(path)) in seen:
            raise UsageError(f"Two outputs would both go to {path}. Give each its own name or folder.")
        seen.add(place)


def _place(path: str | Path) -> str:
    return folded(os.path.realpath(path))
