"""Carries a source's sound into an output video: copied where players accept it, else encoded anew."""

import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from math import inf

import av
from av.container import OutputContainer
from av.stream import Discard

from vulcam.pipeline.sinks.resampling import Resampler
from vulcam.pipeline.sinks.timeline import Timeline
from vulcam.pipeline.sources.clock import Packet, continuous_packets, is_broadcast_format, may_restart
from vulcam.pipeline.sources.ffmpeg import main_video, open_media
from vulcam.pipeline.sources.video import VideoSource

_SAMPLE_RATE = 48_000
_BITS_A_CHANNEL = 96_000
_NOTICEABLE_LOSS = 0.25  # seconds of sound. A recording that begins in mid-packet loses less.
_NO_VORBIS_COMMENTS = b"\x03vorbis" + bytes(8) + b"\x01"


def _can_copy(codec: av.AudioCodecContext, accepted: tuple[str, ...]) -> bool:
    name = codec.codec.canonical_name
    if name == "aac" and not codec.extradata:  # A fragmented file needs its header.
        return False
    if name == "mp3" and codec.sample_rate < 16_000:  # From a dashcam; MP4 has no place for such rates.
        return False
    return name in accepted


def _without_vorbis_comments(headers: bytes) -> bytes:
    """Vorbis keeps its tags in the second of three headers, which follow their lengths in Xiph's lacing."""
    lacing = re.match(rb"\x02\x1e(\xff*[^\xff])", headers)
    if not lacing:
        return headers
    comments = lacing.end() + 30  # The first header is always this long.
    identification, setup = headers[lacing.end() : comments], headers[comments + sum(lacing[1]) :]
    return bytes([2, 30, len(_NO_VORBIS_COMMENTS)]) + identification + _NO_VORBIS_COMMENTS + setup


class _AudioTrack:
    def __init__(
        self,
        heard: av.AudioStream,
        output: OutputContainer,
        accepted: tuple[str, ...],
        encoder: str,
        zero: float,
    ) -> None:
        self._decoder = codec = heard.codec_context
        self._copies = _can_copy(codec, accepted)
        if self._copies:
            self._stream = output.add_stream_from_template(heard)
            if codec.codec.canonical_name == "vorbis":
                self._stream.codec_context.extradata = _without_vorbis_comments(codec.extradata or b"")
        else:
            layout = {1: "mono", 6: "5.1"}.get(codec.channels, "stereo")
            bit_rate = _BITS_A_CHANNEL * av.AudioLayout(layout).nb_channels
            stream = output.add_stream(encoder, _SAMPLE_RATE, layout=layout, bit_rate=bit_rate)
            assert isinstance(stream, av.AudioStream)
            self._stream = stream
            self._resampler = Resampler(stream.codec_context)
        self.lost_seconds = 0.0
        # Of its tags only a language's code is kept. Free text, such as a title, often names the speaker.
        self._stream.metadata.clear()
        if language := re.match(r"[a-z]{2,3}(?=-|$)", heard.metadata.get("language", "")):
            self._stream.metadata["language"] = language[0]
        # AVI counts whole packets, which is too coarse to shift by.
        self._time_base = Fraction(1, heard.time_base.denominator if heard.time_base else codec.sample_rate)
        self._timeline = Timeline(self._time_base, zero, may_overlap=not self._copies)
        self._guessed_tick: int | None = None  # where the demuxer would wrongly put the next packet

    def retime(self, packet: Packet, time: float, duration: float) -> float:
        """Move a packet to the output's clock, and return its new time."""
        packet.pts = packet.dts = tick = self._timeline.tick(time, duration)
        packet.time_base, packet.duration = self._time_base, self._timeline.ticks(duration)
        return float(tick * self._time_base)

    def convert(self, packet: Packet) -> list[Packet]:
        if self._copies:
            packet.stream = self._stream
            return [packet]
        try:
            frames = [frame for decoded in self._decode(packet) for frame in self._resampler.convert(decoded)]
        except av.FFmpegError:  # A damaged packet is a moment of silence.
            self.lost_seconds += float((packet.duration or 0) * self._time_base)
            return []
        return self._encode(frames)

    def flush(self) -> list[Packet]:
        return [] if self._copies else self._encode([*self._resampler.flush(), None])

    def _decode(self, packet: Packet) -> list[av.AudioFrame]:
        """Frames whose time is only the demuxer's wrong guess get none, and so follow the frame before.

        A broadcast gives one time for several packets. The demuxer spaces the rest by the sample rate that it
        found at the file's start, even after the rate has changed.
        """
        frames = self._decoder.decode(packet)
        tick, length = packet.pts or 0, packet.duration or 0
        if self._guessed_tick is not None and abs(tick - self._guessed_tick) <= 2:  # Each is rounded.
            for frame in frames:
                frame.pts = None
        true_length = sum(frame.samples / frame.sample_rate for frame in frames) / float(self._time_base)
        self._guessed_tick = tick + length if frames and abs(true_length - length) > 2 else None
        return frames

    def _encode(self, frames: Iterable[av.AudioFrame | None]) -> list[Packet]:
        return [packet for frame in frames for packet in self._stream.encode(frame)]


class Soundtrack:
    """Every sound track of `original` from the time `start` on. The time `zero` becomes the output's 0."""

    def __init__(
        self,
        original: VideoSource,
        output: OutputContainer,
        accepted: tuple[str, ...],
        encoder: str,
        zero: float,
        start: float = -inf,
    ) -> None:
        self._original, self._output = original, output
        self._input = open_media(original.path)  # Its own reader keeps the sound out of the frames' way.
        # Where a clock may restart, the video's packets are needed to find the same joins as its reader does.
        self._video = main_video(self._input) if may_restart(self._input) else None
        self._is_broadcast = is_broadcast_format(self._input)
        if self._is_broadcast:  # Its sound may change at any packet, which a copied track could not say.
            accepted = ()
        self._tracks: dict[int, _AudioTrack] = {}
        for stream in self._input.streams:
            # A broadcast's sample rate is unknown until the sound begins, which may be late.
            if (
                isinstance(stream, av.AudioStream)
                and stream.codec_context
                and (stream.codec_context.sample_rate or self._is_broadcast)
            ):
                self._tracks[stream.index] = _AudioTrack(stream, output, accepted, encoder, zero)
            elif stream.type == "audio":
                original.report("has a sound track that FFmpeg cannot read", "The output is without it.")
            elif self._video is None:
                stream.discard = Discard.all
        self._packets = self._read(start)
        self._next = next(self._packets, None)

    def write_until(self, time: float) -> None:
        """Write the sound that begins before `time`, on the output's clock."""
        while self._next and self._next[0] < time:
            packet = self._next[1]
            self._output.mux(self._tracks[packet.stream_index].convert(packet))
            self._next = next(self._packets, None)

    def flush(self) -> None:
        for track in self._tracks.values():
            self._output.mux(track.flush())
            if track.lost_seconds > _NOTICEABLE_LOSS:
                loss = f"has {track.lost_seconds:.1f} s of sound that cannot be decoded"
                self._original.report(loss, "The output is silent there.")

    def close(self) -> None:
        self._input.close()

    def _read(self, start: float) -> Iterator[tuple[float, Packet]]:
        if not self._tracks:
            return
        streams = tuple(stream for stream in self._input.streams.audio if stream.index in self._tracks)
        packets = continuous_packets(self._input, self._video) if self._video else self._input.demux(streams)
        ends: dict[int, float] = {}  # of each track's latest packet
        try:
            for packet in packets:
                index = packet.stream_index
                # Where broadcasts are joined, good packets are marked as corrupt.
                if (
                    not packet.size
                    or index not in self._tracks
                    or (packet.is_corrupt and not self._is_broadcast)
                ):
                    continue
                time = ends.get(index) if packet.pts is None else float(packet.pts * packet.time_base)
                if time is not None:
                    duration = float((packet.duration or 0) * packet.time_base)
                    ends[index] = time + duration
                    if time >= start:
                        yield self._tracks[index].retime(packet, time, duration), packet
        except av.FFmpegError:  # The video's reader reports the damage.
            return
