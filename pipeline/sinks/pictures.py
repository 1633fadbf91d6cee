"""Finished pictures and masks as picture files."""

import os
import re
import shutil
from pathlib import Path

from vulcam.errors import UsageError
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.backlog import Backlog
from vulcam.pipeline.sinks.file import FileSink, writing

# Suffix -> whether it keeps transparency.
PICTURE_FORMATS = {
    ".png": True,
    ".jpg": False,
    ".jpeg": False,
    ".webp": True,
    ".tif": False,
    ".tiff": False,
    ".bmp": False,
}

_NUMBERED = re.compile(r"(.*)_\d{6,}", re.DOTALL)


def numbered_name(stem: str, index: int) -> str:
    return f"{stem}_{index:06d}.png"


def series_of(stem: str) -> str | None:
    """`clip` for `clip_000012`, and None for a stem that has no frame number."""
    match = _NUMBERED.fullmatch(stem)
    return match[1] if match else None


def check_picture_name(path: Path, transparent: bool) -> None:
    suffixes = [suffix for suffix, has_alpha in PICTURE_FORMATS.items() if has_alpha or not transparent]
    if path.suffix.lower() not in suffixes:
        kind = "a transparent picture" if transparent else "a picture"
        raise UsageError(f"{path} cannot hold {kind}. End its name in one of {' '.join(suffixes)}")


def _save(pixels: Pixels, suffix: str, path: Path) -> None:
    import cv2

    with writing(path, cv2.error):
        encoded, content = cv2.imencode(suffix, pixels)  # imwrite fails on Windows outside the code page.
        if not encoded:
            raise OSError(f"{suffix} cannot hold it")
        try:
            path.write_bytes(content.data)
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
        _save(getattr(result, self._layer), self.path.suffix, self.partial)

    def _stop(self, finished: bool) -> None:
        """Nothing waits."""


class SeriesSink(FileSink):
    """`masks/clip` stands for `masks/clip_000000.png` and so on, which wait in `masks/clip.partial/`."""

    def __init__(self, path: str | os.PathLike[str], layer: str = "mask", *, overwrite: bool = False) -> None:
        super().__init__(path, overwrite=overwrite)
        self._layer = layer
        self._backlog = Backlog(threads=4, limit=8)
        with writing(self.partial):
            if self.partial.exists():
                shutil.rmtree(self.partial)

    def write(self, source: str, result: Result) -> None:
        self._backlog.add(
            self._save, getattr(result, self._layer), numbered_name(self.path.name, result.index)
        )

    def renames(self) -> dict[Path, Path]:
        return {file: self.path.with_name(file.name) for file in sorted(self.partial.glob("*.png"))}

    def publish(self) -> None:
        super().publish()
        shutil.rmtree(self.partial, ignore_errors=True)

    def _save(self, pixels: Pixels, name: str) -> None:
        unfinished = self.partial / f"{name}.partial"
        with writing(self.partial):
            self.partial.mkdir(exist_ok=True)
            _save(pixels, ".png", unfinished)
            unfinished.replace(self.partial / name)

    def _names(self) -> tuple[Path, ...]:
        return (self.partial,)

    def _stop(self, finished: bool) -> None:
        self._backlog.finish()
