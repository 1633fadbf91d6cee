"""`TrackingState`: the ids of a stream's things, arranged so that a person has one id in every list.

One kind of thing *leads*: the poses, or the objects where only those were asked for. Its ids depend on no
other kind, so an effect that adds a kind changes none of them. The other of the two borrows them.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import NOTHING, Detections, boxes_of, greedy_pairs, overlaps
from vulcam.models.geometry import Extent
from vulcam.pipeline.tracking.details import DETAILS, POSE_ROW, WITH_FEET, with_feet
from vulcam.pipeline.tracking.id_tracker import MEMORY_SECONDS, PERSON, IdChooser, IdTracker, View
from vulcam.pipeline.tracking.lookahead import Aheads, Findings
from vulcam.pipeline.tracking.parts import around_wrists
from vulcam.pipeline.tracking.selection import Subject, people_in
from vulcam.pipeline.tracking.tracked import Tracked, TrackingRules

#: The leading kind and the one that borrows its ids take turns at blocks of so many, so that none clash.
ID_BLOCK = 1000
_SAME_PERSON = 0.5  # the overlap of a pose's box and a person's box
_STILL_SAME_PERSON = 0.25  # likewise, for two that were paired before
_HYSTERESIS = 0.05  # by how much more those count as overlapping


class TrackingState(NamedTuple):
    """It never changes: each frame gives a new one, so a stream can go back to an earlier frame."""

    first_id: int
    choose_id: IdChooser
    trackers: Mapping[str, IdTracker] = MappingProxyType({})
    #: Whom `single` keeps.
    subject: Subject | None = None

    def afresh(self) -> "TrackingState":
        """With everyone forgotten. No id is ever given twice."""
        trackers = {kind: tracker.afresh() for kind, tracker in self.trackers.items()}
        return TrackingState(self.first_id, self.choose_id, trackers)

    def after(
        self,
        rules: TrackingRules,
        found: Mapping[str, Detections],
        weak: Mapping[str, Detections],
        view: View | None,
        clock: float,
        extent: Extent,
    ) -> tuple["TrackingState", dict[str, Tracked]]:
        """The state after a frame, and that frame's things by kind. A lone picture has no `view`."""
        # A kind that is not looked for meanwhile loses its tracks, but goes on with its ids.
        trackers = {kind: each.afresh() for kind, each in self.trackers.items() if kind not in rules.kinds}
        tracked: dict[str, Tracked] = {}
        for kind in rules.kinds:
            own = found.get(kind, NOTHING)
            if kind in DETAILS:
                tracked[kind] = _detail(kind, tracked["poses"], found, rules)
                continue
            if view is None:
                first = 1 + len(found.get(rules.lead, ())) * (kind == rules.borrower)
                ids = [*range(first, first + len(own))]
            else:
                tracker = self.trackers.get(kind) or IdTracker(self.first_id)
                choose_id = partial(self._new_id, block=int(kind == rules.borrower))
                is_hands = kind == "hands" and kind in rules.attachments
                seen = around_wrists(own, rules.attachments[kind]) if is_hands else own
                trackers[kind], ids = tracker.after(seen, weak.get(kind, NOTHING), view, choose_id)
            if PERSON in own.extras:  # They were only the finder's, and would be copied at each later step.
                own = own.changed(extras={})
            faint = weak.get(kind, NOTHING)
            tracked[kind] = Tracked(
                ids, own, clock, extent, faint, trackers[kind].ids_of(faint) if view and faint else ()
            )
        subject = None
        if rules.single and rules.lead in tracked:
            alive = {track.id for track in trackers[rules.lead].tracks} if view else ()
            subject = Subject.after(self.subject, people_in(tracked[rules.lead]), alive)
        return TrackingState(self.first_id, self.choose_id, trackers, subject), tracked

    def _new_id(self, least: int, taken: Iterable[int], block: int) -> int:
        """The first suitable id from `least` on, in the even or the odd blocks."""
        taken = [*taken]
        while ((id := self.choose_id(least, taken)) - self.first_id) // ID_BLOCK % 2 != block:
            least = id + ID_BLOCK - (id - self.first_id) % ID_BLOCK
        return id


def _detail(kind: str, poses: Tracked, found: Mapping[str, Detections], rules: TrackingRules) -> Tracked:
    """It has no tracker, but the ids of the poses that it belongs to."""
    if kind == WITH_FEET and rules.feet:
        own = found.get("poses", NOTHING)
        return poses._replace(found=with_feet(own, rules.feet), weak=with_feet(poses.weak, rules.feet))
    ids = [poses.ids[row] for row in found[kind].extras[POSE_ROW].tolist()]
    return Tracked(ids, found[kind].changed(extras={}), poses.clock, poses.extent)


class SharedIds(NamedTuple):
    """A `Filter` that gives the borrowing kind's people the leading kind's ids. It sees no frame ahead."""

    #: By the ids that its own tracker gives: the person's id, and when the two were last paired.
    borrowed: Mapping[int, tuple[int, float]] = {}

    def after(
        self, frames: Sequence[Findings], aheads: Aheads, rules: TrackingRules
    ) -> tuple["SharedIds", list[Findings]]:
        borrowed, shared = self.borrowed, list(frames)
        assert rules.borrower is not None
        for place, things in enumerate(frames):
            own, lead = things[rules.borrower], people_in(things[rules.lead])
            before = {
                id: person for id, (person, clock) in borrowed.items() if own.clock - clock < MEMORY_SECONDS
            }
            paired, extra = _paired(people_in(own), lead, before)
            # One that the leading kind has missed for a moment keeps the id, unless another has taken it.
            taken = {*paired.values()}
            borrowed = {id: borrowed[id] for id, person in before.items() if person not in taken}
            borrowed |= {id: (person, own.clock) for id, person in paired.items()}
            shared[place] = renamed = {**things}
            for kind in things.keys() & {rules.borrower, *DETAILS * (rules.borrower == "poses")}:
                ids = [borrowed[id][0] if id in borrowed else id for id in things[kind].ids]
                renamed[kind] = (
                    things[kind]._replace(ids=ids).where([id not in extra for id in things[kind].ids])
                )
        return SharedIds(borrowed), shared


def _paired(own: Tracked, lead: Tracked, before: Mapping[int, int]) -> tuple[dict[int, int], set[int]]:
    """For its own ids, those of the people. And the ids of bridged ones that would show somebody twice."""
    if not own.ids or not lead.ids:
        return {}, set()
    likeness = overlaps(boxes_of(own.found), boxes_of(lead.found))
    was_paired = np.equal.outer([before.get(id, 0) for id in own.ids], lead.ids)
    is_possible = likeness > np.where(was_paired, _STILL_SAME_PERSON, _SAME_PERSON)
    pairs = greedy_pairs((likeness + _HYSTERESIS * was_paired) * is_possible, 0)
    paired = {own.ids[row]: lead.ids[column] for row, column in pairs}
    is_spare = np.logical_and(is_possible.any(axis=1), own.bridged)
    return paired, {id for id, spare in zip(own.ids, is_spare, strict=True) if spare and id not in paired}
