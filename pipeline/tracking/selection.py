"""Keeping one person, for the settings `person` and `single`. Everybody is still found and tracked."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from vulcam.errors import UnknownPersonError
from vulcam.models.detections import Floats, areas, boxes_of, overlaps
from vulcam.pipeline.tracking.tracked import Tracked

#: How many of each part one person has.
PARTS = {"hands": 2, "faces": 1}
_SAME_PLACE = 0.4  # the overlap at which a newcomer is taken for the subject who was just lost there
_MOST_LISTED = 40  # ids, in a message


class Subject(NamedTuple):
    """The person whom `single` keeps: the most prominent, and then the same one while their track lasts."""

    id: int
    box: Floats  # where they were last seen
    newest_id: int  # the highest that had been given by then

    @staticmethod
    def after(before: "Subject | None", people: Tracked, alive: Collection[int]) -> "Subject | None":
        """`alive` has the ids of all tracks, also those that are lost for the moment."""
        is_awaited = before is not None and before.id in alive
        if not people.ids:
            return before if is_awaited else None
        boxes = boxes_of(people.found)
        if before is None or not is_awaited:
            row = int((np.sqrt(areas(boxes)) * people.found.scores).argmax())
        elif before.id in people.ids:
            row = people.ids.index(before.id)
        else:
            likeness = overlaps(before.box[None], boxes)[0] * (np.array(people.ids) > before.newest_id)
            if likeness[row := int(likeness.argmax())] < _SAME_PLACE:
                return before
        return Subject(people.ids[row], boxes[row], max(alive, default=0))


def people_in(things: Tracked) -> Tracked:
    """Poses and faces are all people's. Of objects, only those labelled so are."""
    if things.found.keypoints is not None or not things.ids:
        return things
    return things.where([label == "person" for label in things.found.label_names()])


def only(person: int | None, lead: str, tracked: Mapping[str, Tracked]) -> dict[str, Tracked]:
    """Without the other people, and their hands and faces. Objects that are no people stay."""
    kept = {}
    for kind, things in tracked.items():
        if kind == lead or kind not in PARTS:
            others = {*people_in(things).ids} - {person}
            things = things.where([id not in others for id in things.ids])
        elif (owners := things.found.extras.get("owner")) is not None:
            # A part that has no owner may be anybody's, unless there is nobody else.
            is_alone = {*tracked[lead].ids} <= {person} and (person is None or person in tracked[lead].ids)
            rows = [*np.flatnonzero(owners == person), *np.flatnonzero((owners < 0) & is_alone)]
            things = things.where(np.isin(np.arange(len(owners)), rows[: PARTS[kind]]).tolist())
        kept[kind] = things
    return kept


def first_absence(named: Iterable[int | None], seen: Collection[int]) -> UnknownPersonError | None:
    """The error for the first of the ids that settings have `named` which nobody has had, if there is one."""
    return next((absence(id, seen) for id in named if id and id not in seen), None)


def absence(person: int, seen: Collection[int]) -> UnknownPersonError:
    """The error for an id that a source does not have. `seen` are those that it has."""
    ids = sorted(seen)
    listed = ", ".join(map(str, ids[:_MOST_LISTED]))
    more = f" and {len(ids) - _MOST_LISTED} more, up to {ids[-1]}" if len(ids) > _MOST_LISTED else ""
    known = f"The ids are {listed}{more}; --effect boxes draws them." if ids else "Nobody was found."
    return UnknownPersonError(f"Nobody has the id {person}. {known}")
