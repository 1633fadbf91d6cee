"""The PyAV plumbing that sources and sinks share."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar, cast

import av
import av.filter
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.plane import VideoPlane
from numpy.typing import NDArray

from vulcam.errors import SourceError
from vulcam.pipeline.sources.source import opening

# Values of AVColorSpace, which PyAV does not name.
MATRIX_BT709 = 1
MATRIX_UNSPECIFIED = 2
MATRICES_BT601 = (5, 6)
MATRIX_BT2020 = 9

#: An option of the `scale` filter.
SCALING = "flags=bicubic+accurate_rnd+full_chroma_int"
#: A filter. PyAV frees the name of a colour profile twice if it is among the side data that is looked at.
WITHOUT_PROFILE = "sidedata=mode=delete:type=ICC_PROFILE"

# Titles and comments are often not UTF-8. PyAV 18, the last for Python 3.11, refuses such files unless it is
# told otherwise. PyAV 19 takes them, and no longer has the option.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}

# FFmpeg takes a playlist that was never finished for a live one: it starts near the end, and waits there.
_STORED_PLAYLIST = {"live_start_index": "0", "m3u8_hold_counters": "2"}
_MOST_GRAPHS = 8

Filtered = TypeVar("Filtered")
Sample = TypeVar("Sample", bound=np.generic)


def file_url(path: Path) -> str:
    """The path as a URL for FFmpeg, which would read the `12:` of `12:30.mp4` as a protocol."""
    return f"file:{path}"


def open_media(path: Path) -> InputContainer:
    options = _STORED_PLAYLIST if path.suffix.lower() == ".m3u8" else {}
    try:
        with opening(path):
            container: InputContainer = av.open(file_url(path), container_options=options, **ANY_METADATA)
            return container
    except av.FFmpegError:
        raise SourceError(
            f"{path} is damaged, or is not a video or picture. Check that it opens elsewhere."
        ) from None


def as_fraction(ratio: Any) -> Fraction:
    """PyAV 18 gives a Fraction or None, and PyAV 19 a type of its own. What is unknown becomes 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def main_video(container: InputContainer) -> av.VideoStream | None:
    """The stream that a player would show: no cover art, and a HEIF's sequence rather than its still."""
    streams = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    return max(streams, key=lambda s: (s.frames != 1, Disposition.default in s.disposition), default=None)


def tags_of(frame: av.VideoFrame) -> tuple[int, ...]:
    return frame.colorspace, frame.color_range, frame.color_trc, frame.color_primaries


def kind_of(frame: av.VideoFrame) -> object:
    """A frame's size, pixel format and colour tags. One filter graph serves frames that share them."""
    return frame.width, frame.height, frame.format.name, tags_of(frame)


def view_of(plane: VideoPlane, sample: type[Sample], *channels: int) -> NDArray[Sample]:
    """The plane's own memory, without the padding at the end of its rows."""
    size = np.dtype(sample).itemsize
    strides = (plane.line_size, *(size * count for count in channels), size)
    return np.ndarray(
        (plane.height, plane.width, *channels), sample, cast(memoryview, plane), strides=strides
    )


def ready_frames(pull: Callable[[], Filtered]) -> Iterator[Filtered]:
    """Pull frames from a filter graph until it needs more input."""
    try:
        while True:
            yield pull()
    except (av.BlockingIOError, av.EOFError):
        return


class Filters:
    """Passes frames through the FFmpeg filters, each written `name=arguments`, that `plan` names for them.

    A graph serves one size, format and set of tags. The last few are kept: streams return to their sizes, and
    PyAV frees a graph, with its pictures and threads, only when the garbage collector gets round to it.
    """

    def __init__(self, plan: Callable[[av.VideoFrame], list[str]]) -> None:
        self._plan = plan
        self._graphs: dict[object, av.filter.Graph | None] = {}

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        kind = kind_of(frame)
        if kind not in self._graphs:
            if len(self._graphs) == _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            filters = self._plan(frame)
            self._graphs[kind] = video_graph(frame, filters) if filters else None
        if (graph := self._graphs[kind]) is None:
            return frame
        graph.vpush(frame)
        return graph.vpull()


def video_graph(example: av.VideoFrame, filters: list[str]) -> av.filter.Graph:
    graph = av.filter.Graph()
    source = graph.add(
        "buffer",
        video_size=f"{example.width}x{example.height}",
        pix_fmt=example.format.name,
        time_base=str(example.time_base or Fraction(1, 1000)),
        colorspace=str(example.colorspace),
        range=str(example.color_range),
    )
    steps = [graph.add(*text.split("=", 1)) for text in filters]
    graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
    return graph
