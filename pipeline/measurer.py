"""`Measurer`: the counts and the bodies that a stream, or a capture, works out from its finished poses."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vulcam.pipeline.measuring.joint_poses import jointed_things
from vulcam.pipeline.measuring.repetitions import Counters
from vulcam.pipeline.result import Result
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.observation import SeveralViews
from vulcam.pipeline.rig.rig import Rig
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
        self._scale: tuple[float | None, float | None] | None = None
        self._rig: Rig

    def measure(self, result: Result | SeveralViews, settings: Settings, *, solves_rig: bool) -> Measurements:
        if settings.count != self._counted:
            self._counted, self._counters = settings.count, Counters(settings.count)
        if (scale := (settings.height, settings.fov)) != self._scale:
            self._scale, self._rig = scale, Rig(*scale)
        counts = self._counters.update(result.timestamp, jointed_things(result))
        return Measurements(counts, self._rig.solve(result) if solves_rig else ())
