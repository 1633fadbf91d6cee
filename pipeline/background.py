"""What `replace` puts behind people: a colour, a picture or a looping video."""

import os
import re
import threading
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import numpy as np

from vulcam.errors import SourceError, UsageError
from vulcam.pipeline.frame import USUAL_INTERVAL, Frame, Pixels, as_frame
from vulcam.pipeline.geometry import Extent, centred, fitted
from vulcam.pipeline.sources import is_picture, open_source

_KEYING_GREEN = (0, 255, 0)  # CSS's green is half as bright
_LONGEST_SKIP = 1.0  # seconds; a gap in the source must not mean decoding hours of background


class Background:
    """Thread-safe. A video is played by the clock of whichever stream is asking."""

    _next: Frame  # of a video

    def __init__(self, given: object) -> None:
        self._lock = threading.Lock()
        self._video: Generator[Frame, None, None] | None = None
        self._fitted: tuple[Frame, Extent, Pixels] | None = None
        colour = _KEYING_GREEN if given is None else _colour(given)
        if colour is not None:
            self._frame = as_frame(np.array([[colour]], np.uint8))
        elif isinstance(given, np.ndarray):
            self._frame = as_frame(given.copy())
        elif isinstance(given, str | os.PathLike) and os.path.isfile(given):  # noqa: PTH113 (long names)
            self._path = Path(given)
            self._rewind()
        else:
            raise UsageError(
                f"The background {given!r} is neither a file nor a colour. "
                "Give a picture, a video, #rrggbb or a name such as green."
            )

    def at(self, extent: Extent, elapsed: float | None) -> Pixels:
        """The picture `elapsed` seconds after the last, or the first one, cropped to fill `extent`."""
        with self._lock:
            if self._video is not None:
                if elapsed is None and self._time:
                    self._rewind()
                self._time += min(elapsed or 0, _LONGEST_SKIP)
                while self._next.timestamp <= self._time + 1e-6:
                    self._frame, self._next = self._next, next(self._video)
            if self._fitted is None or self._fitted[:2] != (self._frame, extent):
                self._fitted = self._frame, extent, _filling(self._frame.to_bgr(), extent)
            return self._fitted[2]

    def close(self) -> None:
        with self._lock:
            if self._video is not None:
                self._video.close()
                self._video = None

    def _rewind(self) -> None:
        frames = _looping(self._path)
        self._frame, self._time = next(frames), 0.0
        if not is_picture(self._path):
            self._video, self._next = frames, next(frames)


def _colour(given: object) -> tuple[int, ...] | None:
    """As B, G, R."""
    if isinstance(given, tuple | list) and len(given) == 3 and all(value in range(256) for value in given):
        return tuple(given)
    if not isinstance(given, str):
        return None
    if given.lower() == "green":
        return _KEYING_GREEN
    from PIL import ImageColor

    try:  # A shell takes an unquoted # for a comment, so it may be left out.
        levels = ImageColor.getrgb(f"#{given}" if re.fullmatch("[0-9a-fA-F]{6}", given) else given)
        return tuple(min(level, 255) for level in levels[2::-1])
    except ValueError:
        return None


def _looping(path: Path) -> Generator[Frame, None, None]:
    """The file's frames for ever, with times that start at 0 and always rise."""
    time, interval = 0.0, 0.0
    while True:
        previous = None
        with open_source(path) as source:
            for frame in source:
                if previous is not None and frame.timestamp > previous:
                    interval = frame.timestamp - previous
                time += interval
                yield replace(frame, timestamp=time)
                previous, interval = frame.timestamp, interval or USUAL_INTERVAL
        if previous is None:
            raise SourceError(f"The background {path} has no frames. Choose another file.")


def _filling(picture: Pixels, extent: Extent) -> Pixels:
    from vulcam.pipeline.cpu.resizing import reduced

    whole = picture.shape[1], picture.shape[0]
    kept = fitted(extent, whole)
    left, top = centred(kept, whole)
    return reduced(picture[top : top + kept[1], left : left + kept[0]], extent)
