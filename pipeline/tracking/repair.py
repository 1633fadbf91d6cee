"""`Repairer`: mends what a network gets wrong for a few frames of a track: sides, jumps and gaps."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import NamedTuple

from vulcam.pipeline.tracking.bridging import SURE_SECONDS, bridged
from vulcam.pipeline.tracking.details import DETAILS
from vulcam.pipeline.tracking.jumps import Holds, returned_exchanged, without_jumps
from vulcam.pipeline.tracking.limbs import limbs_of
from vulcam.pipeline.tracking.lookahead import Aheads
from vulcam.pipeline.tracking.sides import Pairs, suspects_in, with_exchanged, wrong_sides
from vulcam.pipeline.tracking.steps import FrameStep, steps_to
from vulcam.pipeline.tracking.tracked import Tracked, TrackingRules

#: How far it sees in a file, which is also the longest gap that it fills. It remembers as many frames.
REPAIR_SECONDS, MOST_FRAMES = 0.75, 24


class Repairer(NamedTuple):
    """A `KindFilter`."""

    max_count: int
    longest_gap: float = REPAIR_SECONDS
    #: To the last frames as they were seen. So many are done, and the rest were only looked ahead to.
    steps: Sequence[FrameStep] = ()
    done: int = 0
    #: The last two frames as they were repaired, and what was done to the last.
    repaired: Sequence[Tracked] = ()
    exchanged: Pairs = frozenset()
    held: Holds = MappingProxyType({})

    @staticmethod
    def started(kind: str, rules: TrackingRules) -> "Repairer":
        """Only bodies get long gaps filled: a faint object that comes and goes is more often not there."""
        return Repairer(
            rules.max_counts[kind], REPAIR_SECONDS if kind in ("poses", *DETAILS) else SURE_SECONDS
        )

    def after(self, frames: Sequence[Tracked], aheads: Aheads) -> tuple["Repairer", list[Tracked]]:
        known = sum(
            [step.frame is frame for step, frame in zip(self.steps[self.done :], frames, strict=False)]
        )
        steps = [*self.steps[: self.done + known]]
        steps += steps_to(frames[known:], steps[-1].frame if steps else frames[0]._replace(ids=[]))
        suspects = suspects_in(steps)
        repaired, exchanged, held = [*self.repaired], self.exchanged, self.held
        for number, ahead in enumerate([0] * len(frames) if aheads is None else aheads):
            now, later, place = frames[number], frames[number + 1 : number + 1 + ahead], self.done + number
            first, last = max(place - MOST_FRAMES, 0), place + ahead
            pairs = exchanged.union(suspects.get(place, ()))
            fast = steps[place].fast
            if (pairs or fast or held) and (limbs := limbs_of(now.found.skeleton)):
                present = [pair for pair in pairs if pair[0] in now.ids]
                exchanged = wrong_sides(present, steps[first : last + 1], place - first, exchanged)
                if held:
                    exchanged |= returned_exchanged(held, limbs, repaired[-1], now)
                now = with_exchanged(now, limbs, exchanged)
                now, held = without_jumps(
                    fast, limbs, repaired[-2:], now, None if aheads is None else later, held
                )
            if repaired and later:
                now = bridged(repaired[-1], now, later, self.max_count, self.longest_gap)
            repaired.append(now)
        new = repaired[len(self.repaired) :]
        first = max(self.done + len(new) - MOST_FRAMES, 0)
        done = self.done + len(new) - first
        return Repairer(*self[:2], steps[first:], done, repaired[-2:], exchanged, held), new
