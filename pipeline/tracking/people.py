"""`TrackingState`: the ids of a stream's things, arranged so that a person has one id in every list.

One kind of thing *leads*: the poses, or the objects where only those were asked for. Its ids depend on no
other kind, so an effect that adds a kind changes none of them. The other of the two borrows them.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from vulcam.models.detections import NOTHING, Detections, boxes_of, greedy_pairs, overlaps
from vulcam.models.geometry import Extent
from vulcam.pipeline.tracking.id_tracker import IdChooser, IdTracker, View
from vulcam.pipeline.tracking.parts import around_wrists
from vulcam.pipeline.tracking.selection import Subject, people_in
from vulcam.pipeline.tracking.tracked import Tracked, TrackingRules

#: The leading kind and the one that borrows its ids take turns at blocks of so many, so that none clash.
ID_BLOCK = 1000
_SAME_PERSON = 0.5  # the overlap of a pose's box and a person's box
_STILL_SAME_PERSON = 0.25  # likewise, for two that were paired before


class TrackingState(NamedTuple):
    """It never changes: each frame gives a new one, so a stream can go back to an earlier frame."""

    first_id: int
    choose_id: IdChooser
    trackers: Mapping[str, IdTracker] = MappingProxyType({})
    #: For the borrowing kind: from the ids that its own tracker gives, to those of the people.
    borrowed: Mapping[int, int] = MappingProxyType({})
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
        tracked = {}
        for kind in rules.kinds:
            own = found.get(kind, NOTHING)
            if view is None:
                first = 1 + len(found.get(rules.lead, ())) * (kind == rules.borrower)
                ids = [*range(first, first + len(own))]
            else:
                tracker = self.trackers.get(kind) or IdTracker(self.first_id)
                choose_id = partial(self._new_id, block=int(kind == rules.borrower))
                is_hands = kind == "hands" and kind in rules.attachments
                seen = around_wrists(own, rules.attachments[kind]) if is_hands else own
                trackers[kind], ids = tracker.after(seen, weak.get(kind, NOTHING), view, choose_id)
            tracked[kind] = Tracked(ids, own, clock, extent)
            if view and kind != rules.borrower and (faint := weak.get(kind)):
                tracked[kind] = Tracked(ids, own, clock, extent, faint, trackers[kind].ids_of(faint))
        borrowed, subject = self.borrowed, None
        if rules.borrower:
            own_ids = tracked[rules.borrower].ids
            borrowed = _borrowed_ids(tracked[rules.borrower], tracked[rules.lead], borrowed)
            ids = [borrowed.get(id, id) for id in own_ids]
            tracked[rules.borrower] = tracked[rules.borrower]._replace(ids=ids)
            alive = {track.id for track in trackers[rules.borrower].tracks} if view else ()
            borrowed = {id: person for id, person in borrowed.items() if id in alive}
        if rules.single and rules.lead in tracked:
            alive = {track.id for track in trackers[rules.lead].tracks} if view else ()
            subject = Subject.after(self.subject, people_in(tracked[rules.lead]), alive)
        return TrackingState(self.first_id, self.choose_id, trackers, borrowed, subject), tracked

    def _new_id(self, least: int, taken: Iterable[int], block: int) -> int:
        """The first suitable id from `least` on, in the even or the odd blocks."""
        taken = [*taken]
        while ((id := self.choose_id(least, taken)) - self.first_id) // ID_BLOCK % 2 != block:
            least = id + ID_BLOCK - (id - self.first_id) % ID_BLOCK
        return id


def _borrowed_ids(own: Tracked, lead: Tracked, before: Mapping[int, int]) -> Mapping[int, int]:
    """For its own ids, those of the people. One stays while the leading kind misses that person."""
    own, lead = people_in(own), people_in(lead)
    if not own.ids or not lead.ids:
        return before
    likeness = overlaps(boxes_of(own.found), boxes_of(lead.found))
    for row, id in enumerate(own.ids):
        if before.get(id) in lead.ids:
            likeness[row, lead.ids.index(before[id])] += _SAME_PERSON - _STILL_SAME_PERSON
    paired = {own.ids[row]: lead.ids[column] for row, column in greedy_pairs(likeness, _SAME_PERSON)}
    taken = {*paired.values()}
    return {id: person for id, person in before.items() if person not in taken} | paired
