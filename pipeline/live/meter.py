"""Running rates and averages, for a display."""

import statistics
import time
from collections import deque

_SPAN_SECONDS = 2.0


class Meter:
    """Counts events, each with an optional value. One thread may add while another reads."""

    def __init__(self) -> None:
        self.count = 0
        self._events: deque[tuple[float, float]] = deque(maxlen=240)

    def add(self, value: float = 0.0) -> None:
        self.count += 1
        self._events.append((time.perf_counter(), value))

    @property
    def rate(self) -> float:
        """Events a second, over the last two seconds."""
        times, recent = [when for when, _ in self._events.copy()], len(self._recent())
        # From the event before them, since those of several sources come in bursts.
        times = times[-recent - 1 :]
        return (len(times) - 1) / (times[-1] - times[0]) if len(set(times)) > 1 else 0.0

    @property
    def mean(self) -> float:
        return statistics.fmean([value for _, value in self._recent()] or [0])

    def _recent(self) -> list[tuple[float, float]]:
        since = time.perf_counter() - _SPAN_SECONDS
        return [event for event in self._events.copy() if event[0] > since]
