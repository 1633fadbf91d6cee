"""Cached files, which only save time: any of them may be missing, damaged or impossible to write."""

import hashlib
import logging
import os
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx

from vulcam.models.folders import cache_folder

logger = logging.getLogger(__name__)

#: Beyond this, the files that were used longest ago are deleted.
MAX_CACHE_BYTES = 2**29
# The folder may be one that the user chose, so no file without this ending is ever deleted.
_SUFFIX = ".vulcam-cache"
_CHECKSUM_BYTES = 4
# A network with fewer nodes is translated and compiled in a few milliseconds.
_FEWEST_NODES = 32


def _source_digest() -> str:
    """That of all the code that has a say in what is cached."""
    digest = hashlib.sha256(f"{np.__version__} {onnx.__version__}".encode())
    for package in ("backends", "models", "wgsl"):
        folder = Path(__file__).parent.with_name(package)
        for path in sorted([*folder.rglob("*.py"), *folder.rglob("*.wgsl")]):
            digest.update(path.read_bytes())
    return digest.hexdigest()


# Taken at import, as the files may be upgraded under a program that is running.
_SOURCE = _source_digest()


def cache_key(*inputs: object) -> str:
    """A file name for what this version of Vulcam makes of `inputs`, which are told apart by their `repr`."""
    return hashlib.sha256(repr((_SOURCE, inputs)).encode()).hexdigest()[:32]


def is_worth_caching(network: onnx.ModelProto) -> bool:
    return len(network.graph.node) >= _FEWEST_NODES


class CacheFiles:
    """Bytes by name. A file is a checksum and then its content. Threads and processes may share a folder."""

    def __init__(self) -> None:
        self._folder = cache_folder() / "compiled"

    def __contains__(self, name: str) -> bool:
        return os.path.isfile(self._folder / (name + _SUFFIX))  # noqa: PTH113 (it never raises)

    def read(self, name: str) -> memoryview:
        """Raises `KeyError` unless the file is there and whole. A damaged one is deleted."""
        path = self._folder / (name + _SUFFIX)
        with suppress(OSError):
            data = memoryview(path.read_bytes())
            if data[:_CHECKSUM_BYTES] == _checksum(name, data[_CHECKSUM_BYTES:]):
                _mark_used(path)
                return data[_CHECKSUM_BYTES:]
            path.unlink()
        raise KeyError(name)

    def write(self, contents: dict[str, Callable[[], bytes]]) -> None:
        """Make the files that do not exist yet, in order, and keep the folder within its size."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            for name, content in contents.items():
                if not _mark_used(self._folder / (name + _SUFFIX)):
                    self._write(name, content())
            self._trim()
        except OSError as error:
            logger.debug("Cannot write to the cache in %s: %s", self._folder, error)

    def _write(self, name: str, content: bytes) -> None:
        draft = self._folder / f"{uuid.uuid4().hex}{_SUFFIX}"
        try:
            with draft.open("xb") as file:
                file.writelines([_checksum(name, content), content])
            draft.replace(self._folder / (name + _SUFFIX))
        finally:
            draft.unlink(missing_ok=True)

    def _trim(self) -> None:
        files = []
        for path in self._folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):  # Another process may be trimming too.
                files.append((path.stat(), path))
        total = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            total += status.st_size
            if total > MAX_CACHE_BYTES:
                path.unlink(missing_ok=True)


def _checksum(name: str, content: bytes | memoryview) -> bytes:
    return zlib.crc32(content, zlib.crc32(name.encode())).to_bytes(_CHECKSUM_BYTES)


def _mark_used(path: Path) -> bool:
    """Give the file the present time, and say whether that worked."""
    try:
        os.utime(path)
    except OSError:
        return False
    return True
