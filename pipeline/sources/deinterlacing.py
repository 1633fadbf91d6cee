"""Interlaced video, made progressive by FFmpeg's bwdif: one whole picture for each frame."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import av

from vulcam.pipeline.sources.ffmpeg import kind_of, ready_frames, video_graph

_FIRST_FIELDS = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by AVFieldOrder, which PyAV does not name
_SMALLEST_SIDE = 8  # bwdif refuses planes of only a few rows.


def deinterlaced(frames: Iterable[av.VideoFrame], codec: av.VideoCodecContext) -> Iterator[av.VideoFrame]:
    """Progressive frames with the same timestamps. Interlaced video is delayed by one frame."""
    # Some of the codecs that tapes are captured with leave it to the container to mark the fields.
    first_field = _FIRST_FIELDS.get(codec.field_order) if codec.codec.intra_only else None
    for _, alike in groupby(frames, kind_of):
        for frame in alike:
            if (frame.interlaced_frame or first_field) and min(frame.width, frame.height) >= _SMALLEST_SIDE:
                marking = [] if frame.interlaced_frame else [f"setfield={first_field}"]
                graph = video_graph(frame, [*marking, "bwdif=mode=send_frame:deint=interlaced"])
                yield from _filtered(graph, chain([frame], alike))  # noqa: B031 (it takes the rest)
            else:
                yield frame


def _filtered(graph: av.filter.Graph, frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    waiting: deque[av.VideoFrame] = deque()
    for frame in chain(frames, [None]):
        if frame is not None:
            waiting.append(frame)
        graph.vpush(frame)
        for whole in ready_frames(graph.vpull):
            original = waiting.popleft()  # bwdif counts time in fields.
            whole.pts, whole.dts, whole.duration = original.pts, original.dts, original.duration
            if original.time_base:
                whole.time_base = original.time_base
            yield whole
