"""Which frames of a video to read."""

from dataclasses import dataclass
from math import inf

from vulcam.errors import UsageError


@dataclass(frozen=True)
class Span:
    """Every `every`th frame from `start` up to but not including `end`, in seconds since the video began."""

    start: float = 0.0
    end: float = inf
    every: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise UsageError(f"start must be 0 or more and before end, not {self.start} with end {self.end}.")
        if self.every < 1:
            raise UsageError(f"every must be 1 or more, not {self.every}.")


WHOLE = Span()
