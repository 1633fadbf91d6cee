"""Where frames come from. A new kind of source is a subclass of `Source` and a row in `_KINDS`."""

import os
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from vulcam.errors import UsageError
from vulcam.pipeline.sources.source import Source

PICTURE_SUFFIXES = frozenset(
    {".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif"}
)


def is_picture(source: Any) -> bool:
    return _is_path(source) and Path(source).suffix.lower() in PICTURE_SUFFIXES


def is_url(source: Any) -> bool:
    return isinstance(source, str) and re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", source) is not None


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


# The first row that accepts the source wins. Its module is imported only then, so arrays never need PyAV.
_KINDS: list[tuple[Callable[[Any], bool], str, str]] = [
    (lambda source: type(source) is int, "camera", "Camera"),
    (is_url, "stream", "Stream"),
    (is_picture, "picture", "PictureSource"),
    (_is_path, "video", "VideoSource"),
]


def open_source(source: Any) -> Source:
    """Open a file, a camera or a stream. A `Source` that is already open is returned as it is."""
    if isinstance(source, Source):
        return source
    for accepts, module, name in _KINDS:
        if accepts(source):
            opened: Source = getattr(import_module(f"{__name__}.{module}"), name)(source)
            return opened
    raise UsageError(f"Cannot read frames from {source!r}. Give a path, a camera number or a stream URL.")
