"""Video files that play in browsers and QuickTime, and that stay playable if the writing never ends."""

import os
from contextlib import ExitStack
from fractions import Fraction
from functools import partial
from math import ceil, inf
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from vulcam.errors import UsageError
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.backlog import Backlog
from vulcam.pipeline.sinks.file import FileSink, check_suffix, writing
from vulcam.pipeline.sinks.soundtrack import Soundtrack
from vulcam.pipeline.sinks.timeline import Timeline
from vulcam.pipeline.sources.ffmpeg import MATRIX_BT709, Filters, file_url
from vulcam.pipeline.sources.video import VideoSource


class Encoder(NamedTuple):
    name: str
    pixel_format: str
    options: dict[str, str]


class VideoFormat(NamedTuple):
    muxer: str
    opaque: Encoder
    transparent: Encoder | None
    copied_sound: tuple[str, ...]
    sound_encoder: str


# Without B-frames a frame's duration is the gap to the next, which keeps variable rates exact in every muxer.
# Equal runs must give equal files. With the macroblock tree on they may not, probably owing to AVX-512.
H264 = Encoder("libx264", "yuv420p", {"preset": "veryfast", "crf": "20", "bf": "0", "mbtree": "0"})
_VP9_OPTIONS = {"crf": "26", "deadline": "realtime", "cpu-used": "7", "row-mt": "1", "lag-in-frames": "0"}
_VP9 = Encoder("libvpx-vp9", "yuv420p", _VP9_OPTIONS)
_VP9_ALPHA = Encoder("libvpx-vp9", "yuva420p", _VP9_OPTIONS)
# A fixed quantiser, here 4, spares ProRes its slow search for one. FFmpeg counts 118 to each step.
_PRORES_OPTIONS = {"profile": "4444", "global_quality": str(4 * 118), "alpha_bits": "8"}
_PRORES_ALPHA = Encoder("prores_ks", "yuva444p10le", _PRORES_OPTIONS)

_MP4 = VideoFormat("mp4", H264, None, ("aac", "mp3"), "aac")
VIDEO_FORMATS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": VideoFormat("mov", H264, _PRORES_ALPHA, ("aac",), "aac"),
    ".webm": VideoFormat("webm", _VP9, _VP9_ALPHA, ("opus", "vorbis"), "libopus"),
    ".mkv": VideoFormat("matroska", H264, _VP9_ALPHA, ("aac", "mp3", "opus", "vorbis", "flac", "ac3"), "aac"),
}

_LONGEST_LEAD_IN = 60  # seconds. A later start is a broadcast's clock, which players would show as blank.
ENCODER_THREADS = min(os.cpu_count() or 1, 8)  # Each holds several pictures.


def video_format(path: Path, transparent: bool) -> VideoFormat:
    suffixes = [suffix for suffix, known in VIDEO_FORMATS.items() if known.transparent or not transparent]
    check_suffix(path, "a transparent video" if transparent else "a video", suffixes)
    return VIDEO_FORMATS[path.suffix.lower()]


def _muxer_options(muxer: str, time_base: Fraction) -> dict[str, str]:
    """Options that bring everything to the disk within about a second, in pieces that need no index."""
    shared = {
        "max_interleave_delta": "500000",
        "flush_packets": "1",
        "fflags": "bitexact",  # no random ids, so that equal runs give equal files
    }
    if muxer in ("matroska", "webm"):
        return {**shared, "cluster_time_limit": "500"}
    ticks = time_base.denominator
    return {
        **shared,
        "movflags": "hybrid_fragmented+delay_moov",  # Closing turns the fragments into an ordinary file.
        "frag_duration": "500000",
        # MP4 says when each track begins on this clock: exactly for the video, and finely for the sound.
        "movie_timescale": str(ticks * ceil(10_000 / ticks)),
    }


class VideoSink(FileSink):
    """Encodes `result.i420`, or else `result.rendered`, on a thread of its own.

    The first frame sets the size. The file that the frames come from, `original`, gives its clock and its
    sound, unless `mute` is set. Without one, the video is silent and begins at 0.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        original: VideoSource | None = None,
        *,
        rate: Fraction = Fraction(30),
        mute: bool = False,
        overwrite: bool = False,
    ) -> None:
        video_format(Path(path), transparent=False)
        super().__init__(path, overwrite=overwrite)
        self._original, self._mute = original, mute
        self._rate = original.rate if original else rate
        self._backlog = Backlog(threads=1, limit=4)
        self._movie: _Movie | None = None

    def write(self, source: str, result: Result) -> None:
        duration = result.duration if self._original and result.duration else 1 / self._rate
        self._backlog.add(self._encode, _picture(result), result.timestamp * result.slow, float(duration))

    def _encode(self, picture: av.VideoFrame, time: float, duration: float) -> None:
        with writing(self.path, av.FFmpegError):
            if self._movie is None:
                form = video_format(self.path, transparent=picture.format.name == "bgra")
                self._movie = _Movie(
                    self.partial, form, picture, time, self._rate, self._original, self._mute
                )
            self._movie.add(picture, time, duration)

    def _stop(self, finished: bool) -> None:
        try:
            self._backlog.finish()
        finally:
            if self._movie:
                with writing(self.path, av.FFmpegError):
                    self._movie.close(finished)


def _picture(result: Result) -> av.VideoFrame:
    if result.rendered is not None and (result.i420 is None or result.rendered.shape[2] == 4):
        height, width, channels = result.rendered.shape
        even = np.pad(result.rendered, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        return av.VideoFrame.from_numpy_buffer(even, "bgra" if channels == 4 else "bgr24")
    if result.i420 is None:
        raise UsageError("The result has no picture to encode. Give the pipeline an effect.")
    picture = av.VideoFrame.from_numpy_buffer(result.i420, "yuv420p")
    picture.colorspace, picture.color_range = MATRIX_BT709, ColorRange.MPEG
    return picture


class _Movie:
    """An open container with its encoder."""

    def __init__(
        self,
        path: Path,
        form: VideoFormat,
        first: av.VideoFrame,
        first_time: float,
        rate: Fraction,
        original: VideoSource | None,
        mute: bool,
    ) -> None:
        self._time_base = original.time_base if original else Fraction(1, 90_000)
        is_excerpt = not original or original.span.start > 0
        zero = first_time if is_excerpt or not 0 <= first_time <= _LONGEST_LEAD_IN else 0
        self._timeline = Timeline(self._time_base, zero)
        self._keeps_all_sound = original is not None and original.span.end == inf
        self._durations: dict[int | None, int] = {}  # of the frames inside the encoder
        self._end = 0.0
        options = _muxer_options(form.muxer, self._time_base)
        self._container = av.open(file_url(path), "w", form.muxer, container_options=options)
        self._resources = ExitStack()
        self._resources.enter_context(self._container)
        encoder = (first.format.name == "bgra" and form.transparent) or form.opaque
        self._stream = self._add_video(encoder, first, rate / original.span.every if original else rate)
        self._fit = Filters(partial(_fitting, first.width, first.height, encoder.pixel_format))
        self._sound = None
        if (
            original and original.has_sound and original.is_stored and not mute
        ):  # A pipe cannot be read twice.
            start = first_time if is_excerpt else -inf
            self._sound = Soundtrack(
                original, self._container, form.copied_sound, form.sound_encoder, zero, start
            )
            self._resources.callback(self._sound.close)

    def add(self, picture: av.VideoFrame, time: float, duration: float) -> None:
        picture = self._fit(picture)
        picture.pts = tick = self._timeline.tick(time, duration)
        picture.time_base = self._time_base
        self._durations[tick] = self._timeline.ticks(duration)
        self._end = float(tick * self._time_base) + duration
        self._encode(picture)

    def close(self, finished: bool) -> None:
        with self._resources:
            self._encode(None)
            if self._sound:
                self._sound.write_until(inf if finished and self._keeps_all_sound else self._end)
                self._sound.flush()

    def _add_video(self, encoder: Encoder, first: av.VideoFrame, rate: Fraction) -> av.VideoStream:
        stream = self._container.add_stream(encoder.name, rate, encoder.options, time_base=self._time_base)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = first.width, first.height
        codec.pix_fmt = encoder.pixel_format
        codec.thread_type, codec.thread_count = "AUTO", ENCODER_THREADS
        codec.sample_aspect_ratio = Fraction(1)
        codec.colorspace, codec.color_range = MATRIX_BT709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        return stream

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts, 0)
            if self._sound:
                self._sound.write_until(float((packet.pts or 0) * self._time_base))
            self._container.mux(packet)


def _fitting(width: int, height: int, pixel_format: str, picture: av.VideoFrame) -> list[str]:
    """What brings a picture to the encoder's size and format. Another shape gets bars."""
    if (picture.width, picture.height, picture.format.name) == (width, height, pixel_format):
        return []
    return [
        f"scale={width}:{height}:force_original_aspect_ratio=decrease:force_divisible_by=2"
        ":out_color_matrix=bt709:out_range=tv:flags=bicubic+accurate_rnd",
        f"format={pixel_format}",
        f"pad={width}:{height}:-1:-1:color=black@0",
        "setsar=1",
    ]
