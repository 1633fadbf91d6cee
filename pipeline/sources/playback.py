"""Playing a file in real time, as if it were a camera, and in a loop."""

import os
from collections.abc import Iterator
from dataclasses import replace

from vulcam.pipeline.frame import USUAL_INTERVAL, Frame, Frames
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.live import LiveSource


class Playback(LiveSource):
    """Plays a video or a picture in real time. Timestamps are the file's own, and run on through a loop."""

    def __init__(self, path: str | os.PathLike[str], loop: bool = False, *, wait: bool = True) -> None:
        super().__init__(os.fspath(path))
        self._loop = loop
        self._start(wait)

    def _connect(self) -> Frames:
        return self._in_real_time(self._read())

    def _is_file(self) -> bool:
        return True

    def _read(self) -> Iterator[Frame]:
        with open_source(self.name) as file:
            self.rate = float(getattr(file, "rate", self.rate))
            for frame in file:
                yield frame
        if self._loop:
            yield from looped(self.name, _end_of(frame))


def looped(path: str | os.PathLike[str], start: float = 0.0) -> Frames:
    """The file's frames over and over, with timestamps that begin at `start` and keep rising."""
    while True:
        with open_source(path) as file:  # It gives a frame or raises.
            for frame in file:
                if not frame.index:
                    offset = start - frame.timestamp
                yield replace(frame, timestamp=frame.timestamp + offset)
        start = _end_of(frame) + offset


def _end_of(frame: Frame) -> float:
    return frame.timestamp + (frame.duration or USUAL_INTERVAL)
