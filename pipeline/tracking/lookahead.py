"""`FilterStage`: a filter over tracked frames, for which those of a file wait until it sees enough."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Protocol, Self, TypeVar

from vulcam.pipeline.tracking.tracked import Tracked, TrackingRules

#: In `Frame.weight`: the most of a file that waits at any one step.
MOST_WAITING_WEIGHT = 32

#: One frame's things, by kind.
Findings = Mapping[str, Tracked]
#: For each frame that is due, how many of those after it may be seen. None: all are due, and see none.
Aheads = Sequence[int] | None


class Filter(Protocol):
    """It never changes, so a stream can go back to it. How frames are divided into runs changes nothing."""

    def after(
        self, frames: Sequence[Findings], aheads: Aheads, rules: TrackingRules
    ) -> tuple[Self, list[Findings]]:
        """The filter after the frames that are due, and what it makes of them."""


class KindFilter(Protocol):
    """Likewise, for one kind of thing."""

    def after(self, frames: Sequence[Tracked], aheads: Aheads) -> tuple[Self, list[Tracked]]: ...


@dataclass(frozen=True)
class EachKind:
    """A `Filter` that gives each kind a filter of its own. With `smooth` off, it changes nothing."""

    start: Callable[[str, TrackingRules], KindFilter]
    filters: Mapping[str, KindFilter] = field(default_factory=dict)
    rules: TrackingRules | None = None  # under which they were started

    def after(
        self, frames: Sequence[Findings], aheads: Aheads, rules: TrackingRules
    ) -> tuple["EachKind", list[Findings]]:
        filters, due = {}, [{**each} for each in frames[: len(frames if aheads is None else aheads)]]
        for kind in rules.kinds * rules.smooth:
            is_kept = (
                kind in self.filters and self.rules and self.rules.max_counts[kind] == rules.max_counts[kind]
            )
            own = self.filters[kind] if is_kept else self.start(kind, rules)
            filters[kind], filtered = own.after([each[kind] for each in frames], aheads)
            for things, tracked in zip(due, filtered, strict=True):
                things[kind] = tracked
        return EachKind(self.start, filters, rules), [*due]


class Passing(Protocol):
    """A frame, as a stage sees it."""

    things: Findings
    #: For each stage that it has passed, a function that takes the stage back to before it.
    undo: list[Callable[[], None]]

    @property
    def clock(self) -> float: ...

    @property
    def weight(self) -> int: ...


Item = TypeVar("Item", bound=Passing)


class FilterStage(Generic[Item]):
    def __init__(self, first: Filter, seconds: float = 0.0, max_ahead: int = 0) -> None:
        """In a file, the filter sees so many seconds ahead, but no more frames than `max_ahead`."""
        self._filter, self._seconds, self._max_ahead = first, seconds, max_ahead
        self.waiting: list[Item] = []

    def release(self, rules: TrackingRules, *, waits: bool, has_ended: bool) -> list[Item]:
        """Filter and return those of the waiting frames that enough frames have followed."""
        aheads = look_aheads(self.waiting, self._seconds, self._max_ahead, has_ended) if waits else None
        if not (due := self.waiting[: len(self.waiting if aheads is None else aheads)]):
            return []
        before, frames = self._filter, [each.things for each in self.waiting]

        def go_back(count: int) -> None:
            """Filters work on whole runs, so the one after part of a run is worked out only when needed."""
            seen = frames[:count] if aheads is None else frames
            self._filter = before.after(seen, aheads and aheads[:count], rules)[0] if count else before

        self._filter, filtered = before.after(frames, aheads, rules)
        for place, (item, things) in enumerate(zip(due, filtered, strict=True)):
            item.things = things
            item.undo.append(partial(go_back, place))
        del self.waiting[: len(due)]
        return due


def look_aheads(frames: Sequence[Passing], seconds: float, max_ahead: int, has_ended: bool) -> list[int]:
    """For each frame that enough have followed, how many of those lie within this time."""
    clocks, aheads = [each.clock for each in frames], []
    for place, frame in enumerate(frames):
        within = bisect_left(clocks, clocks[place] + seconds) - place
        ahead = min(within, max_ahead, MOST_WAITING_WEIGHT // frame.weight)
        if place + ahead >= len(clocks) and not has_ended:
            break
        aheads.append(ahead)
    return aheads
