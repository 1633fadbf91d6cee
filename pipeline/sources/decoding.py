"""Decodes video with FFmpeg, and notices where a file is damaged or cut off."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer

from vulcam.errors import SourceError, without_secrets
from vulcam.pipeline.frame import Frame, check_size
from vulcam.pipeline.sources.clock import Packet, continuous_packets, is_broadcast_format, may_restart
from vulcam.pipeline.sources.conversion import Converter
from vulcam.pipeline.sources.deinterlacing import deinterlaced
from vulcam.pipeline.sources.ffmpeg import as_fraction, main_video, open_media
from vulcam.pipeline.sources.playlist import missing_part
from vulcam.pipeline.sources.reader import DecodedFrame, FrameReader
from vulcam.pipeline.sources.span import seconds_in

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


class VideoDecoder:
    """Decodes the main video of a file or a network stream. Raises SourceError if there is none."""

    def __init__(self, name: object, container: InputContainer, thread_type: str) -> None:
        stream = main_video(container)
        if stream is None or container.format.name == "tty":  # FFmpeg can play a text file.
            content = "only sound" if container.streams.audio else "no video"
            raise SourceError(f"{name} holds {content}. Give a video or a picture.")
        if stream.codec_context is None:
            raise SourceError(f"{name} uses a codec that FFmpeg cannot decode. Convert it to H.264.")
        check_size(name, stream.codec_context.width, stream.codec_context.height)
        self.stream, self.convert = stream, Converter(name, as_fraction(stream.sample_aspect_ratio))
        self._codec = _codec_for(stream)
        self._codec.thread_type = thread_type

    def pictures(
        self, packets: Iterable["Packet | None"], on_damage: Callable[[], None] = lambda: None
    ) -> Iterator[av.VideoFrame]:
        """Progressive pictures. A packet that cannot be decoded is passed over, and None is the end."""

        def decoded() -> Iterator[av.VideoFrame]:
            for packet in packets:
                try:
                    frames = self._codec.decode(packet)
                except av.FFmpegError:
                    on_damage()
                    continue
                if any(frame.is_corrupt for frame in frames):
                    on_damage()
                yield from frames

        return deinterlaced(decoded(), self.stream.codec_context)


def _codec_for(stream: av.VideoStream) -> av.VideoCodecContext:
    """The stream's own decoder, or libvpx for VP8 and VP9 with alpha, which FFmpeg's decoders ignore."""
    own = stream.codec_context
    has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
    if not has_alpha or own.name not in _ALPHA_DECODERS:
        return own
    decoder = av.CodecContext.create(_ALPHA_DECODERS[own.name], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.colorspace, decoder.color_range = own.colorspace, own.color_range
    decoder.color_primaries, decoder.color_trc = own.color_primaries, own.color_trc
    return decoder


class VideoReader(FrameReader):
    def __init__(self, path: Path, end: float) -> None:
        """`end` is the time up to which a playlist's parts are needed."""
        self._container = open_media(path)
        try:
            self._decoder = VideoDecoder(path, self._container, "AUTO")
        except SourceError:
            self.close()
            raise
        self._stream = self._decoder.stream
        self.rate = as_fraction(self._stream.guessed_rate) or Fraction(25)
        self.time_base = as_fraction(self._stream.time_base) or 1 / self.rate
        self.beginning = float((self._stream.start_time or 0) * self.time_base)
        own_length = float((self._stream.duration or 0) * self.time_base)
        self.seconds = own_length or (self._container.duration or 0) / av.time_base
        self.frame_count = self._stream.frames or float(self.seconds * self.rate)
        self.has_sound = bool(self._container.streams.audio)
        self._states_length = not is_broadcast_format(self._container)
        if self._stream.duration and self._states_length:
            self.ending = self.beginning + self.seconds
        # AVI stores frames in decoding order and no times, so FFmpeg's guesses at them come out shuffled.
        self._has_display_times = self._container.format.name != "avi"
        self._passed_over = self._packets = 0
        self._reached = self.beginning  # the latest time that any packet covers
        self._is_playlist = self._container.format.name == "hls"
        if self._is_playlist and (part := missing_part(path, self._stream, end)):
            self.damage = without_secrets(f"lacks its part {part}")

    def frames(self, start: float) -> Iterator[DecodedFrame]:
        packets, expected_time = self._demux(), self.beginning
        first = self._skip_to(start, packets) if start > self.beginning and self._has_display_times else []
        pictures = self._decoder.pictures(chain(first, packets, [None]), self._note_damage)
        for count, decoded in enumerate(pictures):
            stamp = decoded.pts if self._has_display_times else decoded.dts
            time = expected_time if stamp is None else float(stamp * self.time_base)
            duration = float(decoded.duration * self.time_base or 1 / self.rate)
            expected_time = time + duration
            yield DecodedFrame(partial(self._convert, decoded), self._passed_over + count, time, duration)
        if self._states_length or (self._is_playlist and not self.damage):
            self._check_for_early_end()
        self.seconds = max(self._reached, expected_time) - self.beginning

    def close(self) -> None:
        self._container.close()

    def _convert(self, decoded: av.VideoFrame, **details: object) -> Frame:
        frame = self._decoder.convert(decoded, **details)
        self.flaw = self._decoder.convert.flaw
        return frame

    def _demux(self) -> Iterator[Packet]:
        """The video's packets. Corrupt ones count as damage only at the end: at a join they are fine."""
        waiting: list[Packet] = []
        packets: Iterator[Packet] = (
            continuous_packets(self._container, self._stream)
            if may_restart(self._container)
            else self._container.demux(self._stream)
        )
        try:
            for packet in filter(lambda packet: packet.size, packets):
                is_video = packet.stream_index == self._stream.index
                if not packet.is_corrupt and (is_video or self._is_playlist):  # Its length counts the sound.
                    end = ((packet.pts or 0) + (packet.duration or 0)) * float(packet.time_base)
                    self._reached = max(self._reached, end)
                waiting += [packet] * is_video
                if is_video and not packet.is_corrupt:
                    self._packets += len(waiting)
                    yield from waiting
                    waiting.clear()
        except av.FFmpegError:
            self._note_damage()
        if waiting:
            self._note_damage()

    def _skip_to(self, start: float, packets: Iterator[Packet]) -> list[Packet]:
        """Read on to `start` without decoding, and return the packets since the last keyframe.

        A seek would be quicker still, but would lose count of the frames.
        """
        group: list[Packet] = []
        for packet in packets:
            if packet.pts is None or packet.pts * self.time_base >= start:
                return [*group, packet]
            if packet.is_keyframe:
                self._passed_over += sum(not earlier.is_discard for earlier in group)
                group = [packet]
            elif group and packet.pts > (group[0].pts or 0):
                group.append(packet)
            else:  # It is shown before its keyframe, and leans on the group before.
                self._passed_over += not packet.is_discard
        return group

    def _check_for_early_end(self) -> None:
        """Demuxers stop quietly where a file is cut off, so compare with what its header promises."""
        if self._stream.frames and self._packets >= self._stream.frames:
            return
        if self._stream.duration or self._is_playlist:
            promised = self.beginning + self.seconds
        elif length := self._stream.metadata.get("DURATION"):  # Matroska's
            promised = seconds_in(length)
        else:  # The container's length is the video's only if there is no sound to outlast it.
            promised = self.seconds if len(self._container.streams) == 1 else 0
        # A playlist may round each part's length.
        if self._reached < promised - (1 + self.seconds / 20 if self._is_playlist else 3 / self.rate):
            self.damage = f"is cut off at {self._reached:.2f} s of {promised:.2f} s"
