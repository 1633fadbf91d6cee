"""`IdTracker`: ids that follow one kind of thing from frame to frame, through crossings and short losses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import NOTHING, Detections, Floats
from vulcam.pipeline.tracking.matching import COLOURS, Sightings, match
from vulcam.pipeline.tracking.thumbnail import Thumbnail
from vulcam.pipeline.tracking.track import Track

MEMORY_SECONDS = 1.5  # how long something that is lost keeps its id
#: An optional extra of detections: a number that is equal for those which are known to be of one person,
#: as are the crops that stem from one box of a detector. Only new numbers need to be matched.
PERSON = "person"
_MOST_LOST = 200  # tracks: a model that finds other things in every frame must not fill the memory
_COLOUR_SECONDS = 1.0  # over which a track's colours are averaged, so that a passer-by leaves little trace

#: Chooses a newcomer's id, from the least that is free and those that are in use.
IdChooser = Callable[[int, Iterable[int]], int]


class View(NamedTuple):
    """What the tracker needs to know of a frame."""

    seconds: float  # since the frame before
    long_side: int
    thumbnail: Thumbnail
    shift: complex = 0j  # of the whole picture, by the camera's motion


class IdTracker(NamedTuple):
    """It never changes: each frame gives a new one, so a stream can go back to an earlier frame."""

    next_id: int = 1
    tracks: Sequence[Track] = ()
    looks: Floats = np.zeros((0, 0), np.float32)  # a row for each track, as in `Sightings`
    #: The id of each of the last matched frame's `PERSON` numbers.
    ids: Mapping[int, int] = MappingProxyType({})
    #: The seconds, and the camera's shift, of the frames since then.
    elapsed: float = 0.0
    shift: complex = 0j
    #: The things of the last of those frames, and its thumbnail.
    skipped: tuple[Detections, Thumbnail] | None = None

    def afresh(self) -> "IdTracker":
        """With everyone forgotten. No id is ever given twice."""
        return IdTracker(self.next_id)

    def after(
        self,
        found: Detections,
        weak: Detections,
        view: View,
        choose_id: IdChooser = lambda least, taken: least,
    ) -> tuple["IdTracker", list[int]]:
        """The tracker after a frame, and the ids of `found`. What is `weak` can only keep a track alive."""
        people = [
            number
            for part in (found, weak)
            if PERSON in part.extras
            for number in part.extras[PERSON].tolist()
        ]
        ids = [self.ids.get(number, 0) for number in people[: len(found)]]
        if ids and all(ids) and len(people) == len(found) + len(weak):
            elapsed, shift = self.elapsed + view.seconds, self.shift + view.shift
            return self._replace(elapsed=elapsed, shift=shift, skipped=(found, view.thumbnail)), ids
        since = View(self.elapsed + view.seconds, view.long_side, view.thumbnail, self.shift + view.shift)
        tracker, ids = self._matched(found, weak, since, choose_id)
        if self.skipped and tracker.next_id != self.next_id and {*self.ids.values()}.difference(ids, [0]):
            # It may be somebody who has jumped since the tracks were last moved, so move them first.
            last, thumbnail = self.skipped
            tracker, _ = self._matched(
                last, NOTHING, View(self.elapsed, view.long_side, thumbnail, self.shift), None
            )
            tracker, ids = tracker._matched(found, weak, view, choose_id)
        return tracker._replace(ids=dict(zip(people, ids, strict=False))), ids[: len(found)]

    def ids_of(self, weak: Detections) -> list[int]:
        """Of the last frame's weak detections: the ids whose tracks they keep alive, or 0."""
        numbers = weak.extras[PERSON].tolist() if PERSON in weak.extras else [-1] * len(weak)
        return [self.ids.get(number, 0) for number in numbers]

    def _matched(
        self, found: Detections, weak: Detections, view: View, choose_id: IdChooser | None
    ) -> tuple["IdTracker", list[int]]:
        """It also gives the ids of the weak ones, which are 0 where no track takes them.

        With no way to choose ids, it starts no tracks.
        """
        tracks = [track.predicted(view.seconds, view.shift, view.long_side) for track in self.tracks]
        if not (found or (weak and tracks)):
            return self._keeping(self.next_id, tracks, self.looks), []
        seen = Sightings.of(found, weak, view.thumbnail, view.long_side)
        if seen.looks.shape[1] != self.looks.shape[1]:  # They have another skeleton.
            tracks = []
        looks = np.concatenate([self.looks, seen.looks]) if tracks else seen.looks
        rows, first_seen = [*range(len(tracks))], len(tracks)  # of each track in `looks`
        centres, sides = seen.centres.tolist(), seen.sides.tolist()
        ids, next_id = [0] * len(centres), self.next_id
        pairs = match(tracks, self.looks, seen, view.seconds) if tracks else []
        for old, new, miss in pairs:
            tracks[old] = tracks[old].corrected(
                miss, centres[new], sides[new], seen.class_ids[new], seen.is_clear[new]
            )
            ids[new] = tracks[old].id
            if new < seen.strong:
                rows[old] = first_seen + new
        for new in range(seen.strong):
            if choose_id and not ids[new]:
                ids[new] = choose_id(next_id, (track.id for track in tracks))
                tracks.append(
                    Track.started(ids[new], seen.class_ids[new], centres[new], sides[new], view.long_side)
                )
                rows.append(first_seen + new)
                next_id = ids[new] + 1
        looks = looks.take(rows, 0)
        if pairs:
            least = view.seconds / (view.seconds + _COLOUR_SECONDS)
            shares = np.array(
                [[max(1 / track.sightings, least)] for track in tracks[:first_seen]], np.float32
            )
            before = self.looks[:, :COLOURS]
            looks[:first_seen, :COLOURS] = before + (looks[:first_seen, :COLOURS] - before) * shares
        return self._keeping(next_id, tracks, looks), ids

    def _keeping(self, next_id: int, tracks: list[Track], looks: Floats) -> "IdTracker":
        """A tracker of those tracks that have not been lost for too long."""
        lost = sorted(track.unseen for track in tracks if track.unseen)
        limit = min(lost[_MOST_LOST], MEMORY_SECONDS) if len(lost) > _MOST_LOST else MEMORY_SECONDS
        if not lost or lost[-1] < limit:
            return IdTracker(next_id, tracks, looks)
        rows = [row for row, track in enumerate(tracks) if track.unseen < limit]
        return IdTracker(next_id, [tracks[row] for row in rows], looks[rows])
