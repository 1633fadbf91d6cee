"""What `replace` puts behind people: a colour, a picture or a looping video."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from vulcam.errors import UsageError
from vulcam.models.geometry import Extent, centred, fitted
from vulcam.pipeline.frame import Frame, Pixels, as_frame
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.playback import looped

_KEYING_GREEN = (0, 255, 0)  # CSS's green is half as bright
_LONGEST_SKIP = 1.0  # seconds; a gap in the source must not mean decoding hours of background


class Background:
    """Thread-safe. A video is played by each stream for itself, with a `BackgroundPlayer`."""

    def __init__(self, given: object) -> None:
        #: The file, if it has more than one frame.
        self.video: Path | None = None
        colour = _KEYING_GREEN if given is None else _colour(given)
        if colour is not None:
            first = as_frame(np.array([[colour]], np.uint8))
        elif isinstance(given, np.ndarray):
            first = as_frame(given.copy())
        elif isinstance(given, str | os.PathLike) and os.path.isfile(given):  # noqa: PTH113 (long names)
            with open_source(given) as source:  # It gives a frame or raises.
                first, *more = islice(source, 2)
            self.video = Path(given) if more else None
        else:
            raise UsageError(
                f"The background {given!r} is neither a file nor a colour. "
                "Give a picture, a video, #rrggbb or a name such as green."
            )
        #: Its first picture, cropped to fill a frame of a given size.
        self.first = lru_cache(4)(partial(_filling, first))


class BackgroundPlayer:
    """One stream's place in a background."""

    def __init__(self, background: Background) -> None:
        self.background = background
        self._time = 0.0
        self._frames: Iterator[Frame] | None = None
        self._shown: list[Frame] = []  # the present frame and the next, once the video has moved
        self._fill = lru_cache(1)(_filling)

    def advance(self, extent: Extent, seconds: float) -> Pixels:
        """The picture `seconds` after the last one, cropped to fill `extent`."""
        self._time += min(seconds, _LONGEST_SKIP)
        if self.background.video is None or not self._time:
            return self.background.first(extent)
        if self._frames is None:
            self._frames = looped(self.background.video)
            self._shown = list(islice(self._frames, 2))
        while self._shown[1].timestamp <= self._time + 1e-6:
            self._shown = [self._shown[1], next(self._frames)]
        return self._fill(self._shown[0], extent)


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


def _filling(frame: Frame, extent: Extent) -> Pixels:
    from vulcam.pipeline.regions.resizing import reduced  # OpenCV is slow to load.

    picture = frame.to_bgr()
    whole = picture.shape[1], picture.shape[0]
    kept = fitted(extent, whole)
    left, top = centred(kept, whole)
    return reduced(picture[top : top + kept[1], left : left + kept[0]], extent)
