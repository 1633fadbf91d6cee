"""Which frames of a video to read."""

from dataclasses import dataclass
from math import inf
from numbers import Real

from vulcam.errors import UsageError


def seconds_in(text: str) -> float:
    """90.5 for "90.5", "1:30.5" and "00:01:30.500"."""
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(text.split(":"))))


@dataclass(frozen=True)
class TimeSpan:
    """Every `every`th frame from `start` up to but not including `end`, in seconds since the video began."""

    start: float = 0.0
    end: float = inf
    every: int = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.start, Real) and isinstance(self.end, Real)):
            raise UsageError(f"start and end are numbers of seconds, not {self.start!r} and {self.end!r}.")
        if not 0 <= self.start < self.end:
            raise UsageError(f"start must be 0 or more and before end, not {self.start} with end {self.end}.")
        if self.every < 1:
            raise UsageError(f"every must be 1 or more, not {self.every}.")


WHOLE = TimeSpan()
