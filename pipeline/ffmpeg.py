"""The PyAV plumbing that sources and sinks share."""

from fractions import Fraction
from pathlib import Path

import av
import av.filter
from av.container import InputContainer

from vulcam.errors import SourceError
from vulcam.pipeline.sources.source import opening

# Values of AVColorSpace, which PyAV does not name.
MATRIX_BT709 = 1
MATRIX_UNSPECIFIED = 2
MATRICES_BT601 = (5, 6)


def file_url(path: Path) -> str:
    """A bare name such as `12:30.mp4` would be taken for a protocol and an address."""
    return f"file:{path}"


def open_media(path: Path) -> InputContainer:
    try:
        with opening(path):
            return av.open(file_url(path), metadata_errors="replace")
    except av.FFmpegError:
        raise SourceError(
            f"{path} is damaged, or is not a video or picture. Check that it opens elsewhere."
        ) from None


class FilterChain:
    """FFmpeg filters, each written `name=arguments`, for frames of the same size and format as `example`."""

    def __init__(self, example: av.VideoFrame, *filters: str) -> None:
        self._graph = av.filter.Graph()
        source = self._graph.add(
            "buffer",
            video_size=f"{example.width}x{example.height}",
            pix_fmt=example.format.name,
            time_base=str(example.time_base or Fraction(1, 1000)),
            colorspace=str(example.colorspace),
            range=str(example.color_range),
        )
        steps = [self._graph.add(*text.split("=", 1)) for text in filters]
        self._graph.link_nodes(source, *steps, self._graph.add("buffersink")).configure()

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        self._graph.vpush(frame)
        return self._graph.vpull()
