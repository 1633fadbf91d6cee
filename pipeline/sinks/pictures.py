"""Finished pictures and masks as picture files."""

import os
import re
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from isal import isal_zlib

from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.backlog import Backlog
from vulcam.pipeline.sinks.file import FileSink, check_suffix, partial_name, writing

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")
_TRANSPARENT_SUFFIXES = (".png", ".webp")
_NUMBERED = re.compile(r"(.*)_\d{6,}", re.DOTALL)
_PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
_PNG_FILTER_UP = 2
_MASK_THREADS = min(os.cpu_count() or 1, 8)


def numbered_name(stem: str, index: int) -> str:
    return f"{stem}_{index:06d}.png"


def series_of(stem: str) -> str | None:
    """`clip` for `clip_000012`, and None for a stem that has no frame number."""
    match = _NUMBERED.fullmatch(stem)
    return match[1] if match else None


def is_numbered_mask(path: Path) -> bool:
    """Whether Vulcam wrote this file, under this name, as the mask of a video's frame."""
    stamp = _stamp(path.name)
    return _beginning(path, _PNG_HEADER_BYTES + len(stamp))[_PNG_HEADER_BYTES:] == stamp


def is_grey_png(path: Path) -> bool:
    """Whether it is an 8-bit grey PNG, as every mask is."""
    header = _beginning(path, _PNG_HEADER_BYTES)
    return header.startswith(b"\x89PNG") and header[24:26] == b"\x08\x00"


def _beginning(path: Path, length: int) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(length)
    return b""


def _stamp(name: str) -> bytes:
    """A PNG text chunk that tells a numbered mask from a photo with such a name, like IMG_20240131.png."""
    return _chunk(b"tEXt", b"Software\0Vulcam mask %08x" % zlib.crc32(os.fsencode(name)))


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _grey_png(pixels: Pixels, extra_chunk: bytes = b"") -> bytes:
    """Five times as fast as libpng, which would limit a run. Each row is stored less the one above."""
    height, width = pixels.shape
    rows = np.empty((height, 1 + width), np.uint8)
    rows[:, 0], rows[0, 1:] = _PNG_FILTER_UP, pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])
    header = _chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0))
    data = _chunk(b"IDAT", isal_zlib.compress(rows.data, 1))
    return b"".join((b"\x89PNG\r\n\x1a\n", header, extra_chunk, data, _chunk(b"IEND", b"")))


def check_picture_name(path: Path, transparent: bool) -> None:
    kind = "a transparent picture" if transparent else "a picture"
    check_suffix(path, kind, _TRANSPARENT_SUFFIXES if transparent else _SUFFIXES)


def _encoded(pixels: Pixels, path: Path) -> bytes:
    """In the format that the path's suffix names. `cv2.imwrite` fails on Windows outside the code page."""
    if pixels.ndim == 2 and path.suffix.lower() == ".png":
        return _grey_png(pixels)
    import cv2

    with writing(path, cv2.error):
        encoded, content = cv2.imencode(path.suffix, pixels)
        if not encoded:
            raise OSError(f"{path.suffix} cannot hold it")
        return content.tobytes()


def _save(content: bytes, path: Path) -> None:
    with writing(path):
        try:
            path.write_bytes(content)
        except OSError:
            path.unlink(missing_ok=True)
            raise


class PictureSink(FileSink):
    """One picture: the field of a result that `layer` names."""

    def __init__(
        self, path: str | os.PathLike[str], layer: str = "rendered", *, overwrite: bool = False
    ) -> None:
        super().__init__(path, overwrite=overwrite)
        self._layer = layer

    def write(self, source: str, result: Result) -> None:
        _save(_encoded(getattr(result, self._layer), self.path), self.partial)


class SeriesSink(FileSink):
    """`masks/clip` stands for `masks/clip_000000.png` and so on, which wait in `masks/clip.partial/`."""

    def __init__(self, path: str | os.PathLike[str], layer: str = "mask", *, overwrite: bool = False) -> None:
        super().__init__(path, overwrite=overwrite)
        self._layer = layer
        self._backlog = Backlog(threads=_MASK_THREADS, limit=2 * _MASK_THREADS)
        with writing(self.partial):
            for leftover in self._waiting(".png") + self._waiting(".png.partial"):
                leftover.unlink()

    def write(self, source: str, result: Result) -> None:
        self._backlog.add(self._save, getattr(result, self._layer), result.index)

    def _renames(self) -> dict[Path, Path]:
        return {file: self.path.with_name(file.name) for file in self._waiting(".png")}

    def _waiting(self, suffix: str) -> list[Path]:
        """The files of this series in the partial folder."""
        files = sorted(self.partial.glob(f"*{suffix}"))
        return [file for file in files if series_of(file.name.removesuffix(suffix)) == self.path.name]

    def _save(self, pixels: Pixels, index: int) -> None:
        file = self.partial / numbered_name(self.path.name, index)
        with writing(self.partial):
            self.partial.mkdir(exist_ok=True)
            _save(_grey_png(pixels, _stamp(file.name)), partial_name(file))
            partial_name(file).replace(file)

    def _names(self) -> tuple[Path, ...]:
        return (self.partial,)

    def _stop(self, finished: bool) -> None:
        self._backlog.finish()
