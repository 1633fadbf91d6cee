"""Where frames come from. A new kind of source is a subclass of `Source` and a row in `_KINDS`."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vulcam.errors import SourceError, UsageError, source_name
from vulcam.pipeline.sources.source import PICTURE_SUFFIXES, Source
from vulcam.pipeline.sources.span import WHOLE, TimeSpan

if TYPE_CHECKING:
    from vulcam.pipeline.frame import Frame


def is_picture(source: Any) -> bool:
    """Whether `source` names a still picture. An animated one is a video, which only its header tells."""
    if not _is_path(source) or Path(source).suffix.lower() not in PICTURE_SUFFIXES:
        return False
    from vulcam.pipeline.sources.animation import animation_format  # Videos start sooner without Pillow.

    return animation_format(Path(source)) is None


def is_url(source: Any) -> bool:
    return isinstance(source, str) and re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", source) is not None


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


# The first row that accepts the source wins. Its module is imported only then, so arrays never need PyAV.
_KINDS: list[tuple[Callable[[Any], bool], str, str]] = [
    (lambda source: type(source) is int, "camera", "Camera"),
    (is_url, "network", "NetworkStream"),
    (is_picture, "picture", "PictureSource"),
    (_is_path, "video", "VideoSource"),
]


def open_source(source: Any, span: TimeSpan = WHOLE) -> Source:
    """Open a file, a camera or a stream. A `Source` that is already open is returned as it is.

    A video file, which can seek, reads only `span`. The result's `span` says whether it took it.
    """
    if isinstance(source, Source):
        return source
    for accepts, module, name in _KINDS:
        if accepts(source):
            kind = getattr(import_module(f"{__name__}.{module}"), name)
            opened: Source = kind(source, span) if module == "video" else kind(source)
            return opened
    raise UsageError(f"Cannot read frames from {source!r}. Give a path, a camera number or a stream URL.")


def still_frame(picture: Any) -> "Frame":
    """The frame of a picture file, a PIL image or a BGR array."""
    from vulcam.pipeline.frame import as_frame  # `--help` must not wait for NumPy.

    if not _is_path(picture) and not hasattr(picture, "getexif"):
        return as_frame(picture)
    from vulcam.pipeline.sources.picture import PictureSource, frame_of_image

    if not _is_path(picture):
        return frame_of_image(picture)
    if is_url(picture):
        raise SourceError(
            f"{source_name(picture)} is not a file. Download the picture, or give a stream to stream()."
        )
    return replace(PictureSource(picture).frame, is_kept=True)
