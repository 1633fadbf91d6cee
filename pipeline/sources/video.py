"""Video files and animated pictures: every frame in order, each with its own timestamp."""

import logging
import os
from collections.abc import Iterator
from itertools import dropwhile, islice, takewhile
from math import ceil
from pathlib import Path

from vulcam.errors import SourceError
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources.decoding import VideoReader
from vulcam.pipeline.sources.reader import DecodedFrame, FrameReader
from vulcam.pipeline.sources.source import ANIMATION_SUFFIXES, PICTURE_SUFFIXES, Source
from vulcam.pipeline.sources.span import WHOLE, TimeSpan

logger = logging.getLogger(__name__)

_ROUNDING = 1e-6  # seconds; keeps a frame at exactly `start` inside a span, and one at `end` outside


class VideoSource(Source):
    """A frame's index is its place in the whole file.

    A damaged file gives the frames that it can, and then a warning, which `damage` holds too.
    """

    def __init__(self, path: str | os.PathLike[str], span: TimeSpan = WHOLE) -> None:
        self.path, self.span = Path(path), span
        self.is_stored = self.path.is_file()
        self.damage: str | None = None
        self._reader = reader = _open_reader(self.path, span.end)
        self.rate, self.time_base, self.has_sound = reader.rate, reader.time_base, reader.has_sound
        if reader.seconds:
            share = max(0, min(span.end, reader.seconds) - span.start) / reader.seconds
            self.frame_count = ceil(reader.frame_count * share / span.every)

    def __iter__(self) -> Iterator[Frame]:
        stop = min(self._reader.beginning + self.span.end, self._reader.ending)
        given = 0
        for convert, index, time, duration in self._frames_in_span():
            shown = duration * self.span.every
            if 0 < stop - time < shown:  # An edit list or the span cuts the last frame short.
                shown = stop - time
            try:
                frame = convert(index=index, timestamp=time, duration=shown)
            except SourceError as error:
                if not given:
                    raise
                self.report(f"cannot be used from frame {index} on", str(error))
                return
            yield frame
            given += 1
        self._conclude(given)

    def report(self, damage: str, outcome: str) -> None:
        """Warn that the file cannot come out right. `damage` follows its name; `outcome` is a sentence."""
        logger.warning("%s %s. %s", self.path, damage, outcome)
        self.damage = self.damage or damage

    def close(self) -> None:
        self._reader.close()

    def _frames_in_span(self) -> Iterator[DecodedFrame]:
        start, end = (self._reader.beginning + time - _ROUNDING for time in (self.span.start, self.span.end))
        frames: Iterator[DecodedFrame] = takewhile(lambda frame: frame.time < end, self._reader.frames(start))
        if self.span.start:
            frames = dropwhile(lambda frame: frame.time < start, frames)
        return islice(frames, 0, None, self.span.every)

    def _conclude(self, frames: int) -> None:
        damage = self._reader.damage
        if not frames and self.span != WHOLE and not damage:
            length = f"{self._reader.seconds:.2f} s"
            raise SourceError(
                f"{self.path} lasts {length}, and has no frame in the span. Change its start or end."
            )
        if not frames:
            raise SourceError(f"{self.path} {damage or 'is damaged'}, with no frame to read. Copy it again.")
        if damage:
            self.report(damage, f"{frames} frames were read; copy it again for the rest.")
        if self._reader.flaw:
            self.report(self._reader.flaw, "Its colours may be wrong; export it again.")


def _open_reader(path: Path, end: float) -> FrameReader:
    if path.suffix.lower() in PICTURE_SUFFIXES | ANIMATION_SUFFIXES:  # Videos start sooner without Pillow.
        from vulcam.pipeline.sources.animation import PILLOW_ANIMATIONS, AnimationReader, animation_format

        if animation_format(path) in PILLOW_ANIMATIONS:
            return AnimationReader(path)
    return VideoReader(path, end)
