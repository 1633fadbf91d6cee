"""`FrameReader`: the interface between `VideoSource` and a decoder, which is FFmpeg or Pillow."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from fractions import Fraction
from math import inf
from typing import NamedTuple

from vulcam.pipeline.frame import Frame


class DecodedFrame(NamedTuple):
    """A frame that has not been converted yet, since a span may leave it out. Times are in seconds."""

    convert: Callable[..., Frame]  # takes its index, timestamp and duration; valid until the next frame
    number: int
    time: float
    duration: float


class FrameReader(ABC):
    rate: Fraction
    time_base: Fraction
    #: The time of the first frame.
    beginning: float = 0.0
    #: The time at which the last frame is cut short, as by an edit list.
    ending: float = inf
    #: Roughly how long the file lasts and how many frames it has, or 0 where it does not say.
    seconds: float = 0.0
    frame_count: float = 0
    has_sound: bool = False
    #: Why frames are missing, as a phrase that follows the file's name: "is cut off at 2.00 s".
    damage: str | None = None
    #: Why colours may be wrong, as such a phrase: "has a damaged colour profile".
    flaw: str | None = None

    @abstractmethod
    def frames(self, start: float) -> Iterator[DecodedFrame]:
        """The frames in order. Those before the time `start` may be left out."""

    @abstractmethod
    def close(self) -> None: ...

    def _note_damage(self) -> None:
        self.damage = self.damage or "is damaged or cut off"
