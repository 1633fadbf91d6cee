"""Makes a file's timestamps continuous where they restart or jump, as where recordings were joined."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import Any, TypeAlias

import av
from av.container import InputContainer
from av.format import Flags

Packet: TypeAlias = "av.Packet[Any]"

# In seconds. The first two are the limits that the ffmpeg program goes by.
_JITTER = 0.1  # A shorter step is no break in the clock.
LONGEST_GAP = 10.0  # A shorter gap is a lost signal, and keeps its length.
_REORDERING = 1.0  # how far a frame that is no keyframe may be stored out of order
_PACKETS_AT_A_JOIN = 200  # for each track: more than muxers let one track run ahead of another


def is_broadcast_format(container: InputContainer) -> bool:
    """Whether files can be cut and joined anywhere, as MPEG-TS can, and so state no length of their own."""
    return bool(container.format.flags & Flags.ts_discont.value)


def may_restart(container: InputContainer) -> bool:
    """MP4 and AVI store how long each packet lasts and not its time, so their clocks cannot go back."""
    return container.format.name.split(",")[0] not in ("mov", "avi")


def continuous_packets(container: InputContainer, video: av.VideoStream) -> Iterator[Packet]:
    """The packets of `video` and of all sound, retimed so that each part follows the one before.

    All tracks of a part move by the same time, which keeps them in step. The times depend on the file alone,
    so the readers of its frames and of its sound agree.
    """
    streams = (video, *container.streams.audio)
    # An empty packet that has a time repeats a frame, and so is no gap.
    packets = (packet for packet in container.demux(streams) if packet.size or packet.dts is not None)
    return _Clock(video.index, [s.index for s in streams], is_broadcast_format(container)).retime(packets)


@dataclass
class _TrackTimes:
    """The latest timestamps of one track, in seconds."""

    last: float | None = None  # on the file's clock: when the latest packet is decoded
    expected: float = 0.0  # on the file's clock: when the next one should be
    offset: float = 0.0  # from the file's clock to the continuous one
    end: float = -inf  # on the continuous clock


@dataclass
class _Step:
    """A packet, and whether its timestamp continues its track's or begins a new recording."""

    packet: Packet
    is_smooth: bool = True
    begins_part: bool = False


class _Clock:
    def __init__(self, video: int, tracks: list[int], is_broadcast: bool) -> None:
        self._video, self._is_broadcast = video, is_broadcast
        self._tracks = {index: _TrackTimes() for index in tracks}

    def retime(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        """At a join, packets are held back until it is known where every track ends and begins again."""
        held: list[_Step] = []
        try:
            for step in map(self._compare, packets):
                is_next_join = step.begins_part and step.packet.stream_index in _restarted(held)
                if is_next_join or len(held) == _PACKETS_AT_A_JOIN * len(self._tracks):
                    yield from self._join(held)
                    held = []
                if held or step.begins_part:
                    held.append(step)
                else:
                    yield self._move(step)
        except av.FFmpegError:
            yield from self._join(held)
            raise
        yield from self._join(held)

    def _compare(self, packet: Packet) -> _Step:
        # Only broadcast formats store decoding times. Elsewhere, keyframes alone are sure to be in order.
        stamp = packet.dts if self._is_broadcast else packet.pts
        if stamp is None:
            return _Step(packet)
        track, time = self._tracks[packet.stream_index], _seconds(packet, stamp)
        last, gap = track.last, time - track.expected
        track.last, track.expected = time, time + _seconds(packet, packet.duration)
        if last is None:
            return _Step(packet, is_smooth=False)
        leeway = _JITTER if packet.is_keyframe else _REORDERING if self._is_broadcast else inf
        # In other formats a long gap is meant, as when a recorded screen stands still.
        leaps = self._is_broadcast and gap > LONGEST_GAP
        return _Step(packet, abs(gap) <= _JITTER, time < last - leeway or leaps)

    def _join(self, held: list[_Step]) -> Iterator[Packet]:
        """Make the new part's earliest track begin where the old part's longest one ends."""
        begun: set[int] = set()
        old: list[_Step] = []
        new: list[_Step] = []
        for step in held:
            if step.begins_part:
                begun.add(step.packet.stream_index)
            (new if step.packet.stream_index in begun else old).append(step)
        yield from (self._move(step) for step in old if step.packet.stream_index in begun)
        starts = [_seconds(step.packet, step.packet.pts) for step in new if step.packet.pts is not None]
        end = max((self._tracks[index].end for index in begun), default=-inf)
        if self._video in begun and starts and end > -inf:
            self._tracks[self._video].offset = end - min(starts)
        yield from map(self._move, new)
        # A track that did not restart comes last, since it may have paused and resumed in the new part.
        yield from (self._move(step) for step in old if step.packet.stream_index not in begun)

    def _move(self, step: _Step) -> Packet:
        packet = step.packet
        track = self._tracks[packet.stream_index]
        if not step.is_smooth:  # Sound that runs on without a break is still of the part that it began in.
            track.offset = self._tracks[self._video].offset
        if track.offset:
            ticks = round(track.offset / _seconds(packet, 1))
            packet.pts, packet.dts = (t if t is None else t + ticks for t in (packet.pts, packet.dts))
        if packet.pts is not None:
            track.end = max(track.end, _seconds(packet, packet.pts + (packet.duration or 1)))
        return packet


def _restarted(held: list[_Step]) -> set[int]:
    return {step.packet.stream_index for step in held if step.begins_part}


def _seconds(packet: Packet, ticks: int | None) -> float:
    return (ticks or 0) * float(packet.time_base)
