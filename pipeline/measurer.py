"""`Measurer`: what a stream works out from its finished poses, frame after frame."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vulcam.pipeline.measuring.repetitions import Counters, jointed_things
from vulcam.pipeline.result import Result
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.settings import Names, Settings


class Measurements(NamedTuple):
    """As a `Result` holds them."""

    counts: Mapping[str, Mapping[int, int]]
    bodies: Sequence[Body]


NO_MEASUREMENTS = Measurements({}, ())


class Measurer:
    """The counters and the rig each begin again when their own settings change."""

    def __init__(self) -> None:
        self._counted: Names = ()
        self._counters = Counters(())

    def measure(self, result: Result, settings: Settings, *, solves_rig: bool) -> Measurements:
        if settings.count != self._counted:
            self._counted, self._counters = settings.count, Counters(settings.count)
        return Measurements(self._counters.update(result.timestamp, jointed_things(result)), ())
