"""Picture files, upright and opaque."""

import os
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from vulcam.errors import SourceError
from vulcam.pipeline.ffmpeg import open_media
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources.conversion import Converter, has_alpha
from vulcam.pipeline.sources.source import Source, check_size


class PictureSource(Source):
    frame_count = 1

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._frame = read_picture(Path(path))

    def __iter__(self) -> Iterator[Frame]:
        yield self._frame


def read_picture(path: Path) -> Frame:
    """An opaque picture has exactly the pixels that `cv2.imread` gives."""
    if path.suffix.lower() in (".heic", ".heif"):
        raise SourceError(f"{path} is in HEIC, which cannot be read. Export it as JPEG.")
    with open_media(path) as container:
        for stream in container.streams.video[:1]:
            # OpenCV tells nothing about a picture without decoding it, and drops its transparency.
            check_size(path, stream.width, stream.height)
            if not stream.width and stream.name != "tiff":  # FFmpeg knows fewer kinds of TIFF than OpenCV.
                raise SourceError(f"{path} is damaged, or far too large. Check that it opens elsewhere.")
            if stream.format and has_alpha(stream.format):
                try:
                    return Converter(path)(next(container.decode(stream)))
                except (av.FFmpegError, StopIteration):
                    raise _damaged(path) from None
    try:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise _damaged(path)
    check_size(path, pixels.shape[1], pixels.shape[0])
    return Frame((np.asarray(pixels, np.uint8),))


def _damaged(path: Path) -> SourceError:
    return SourceError(f"{path} is damaged, or is not a picture. Check that it opens elsewhere.")
