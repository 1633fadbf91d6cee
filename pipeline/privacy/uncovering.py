"""The one head that `uncover` leaves bare. Any doubt about whose it is keeps it covered."""

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Detections, boxes_of, points_of
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.privacy.heads import Grade, Heads
from vulcam.pipeline.privacy.tracks import HeadTracks
from vulcam.pipeline.tracking.selection import people_in
from vulcam.pipeline.tracking.tracked import Tracked

# After a head was lost or touched another, its id may be the other's until the tracker has seen more.
_STEADY_SECONDS = 0.3


def bare_head(
    scene: Scene, is_covered: NDArray[np.bool_], coming: Heads, id: int, people: Tracked
) -> int | None:
    """The row, among the scene's heads, of this person's. `coming` are those that only later frames show.

    The tracks that have been seen beside the bare head are noted as other people's. So if an id passes to
    somebody else where two cross, nobody is left bare.
    """
    heads, key = scene.notes[HeadTracks].heads, (bare_head, id)
    strangers = scene.notes_before.get(key, frozenset()).intersection(heads["track"].tolist())
    row = _own_head(heads, is_covered & (heads["grade"] > Grade.FAINT), coming, id, people_in(people))
    if row is None or heads["track"][row] in strangers:
        scene.notes[key] = strangers
        return None
    beside = heads["track"][_is_sure(heads)]
    scene.notes[key] = strangers.union(beside[beside != heads["track"][row]].tolist())
    return row


def _own_head(heads: Heads, counts: NDArray[np.bool_], coming: Heads, id: int, people: Tracked) -> int | None:
    """Of the heads that count, the one that is this person's and can be nobody else's."""
    if id not in people.ids or people.bridged[person := people.ids.index(id)]:
        return None
    owns = _owns(people.found, heads)
    (rows,) = (owns[person] & counts).nonzero()
    if len(rows) != 1 or owns[:, rows].sum() != 1 or not _is_sure(heads[rows]):
        return None
    # Another that is lost, or not found yet, may be anywhere near its cover. It is among these itself.
    head, others = heads[rows[0]], np.concatenate([heads[counts], coming])
    is_near = np.abs(others["centre"] - head["centre"]) < np.maximum(others["radius"], head["radius"])
    return int(rows[0]) if is_near.sum() == 1 else None


def _is_sure(heads: Heads) -> NDArray[np.bool_]:
    is_clear = (heads["grade"] == Grade.CLEAR) & (heads["unseen"] == 0)
    return np.asarray(is_clear & (heads["steady"] >= _STEADY_SECONDS))


def _owns(people: Detections, heads: Heads) -> NDArray[np.bool_]:
    """For each person and each head: whether its disc holds their nose, or else their box its centre."""
    centres = heads["centre"]
    if people.keypoints is not None and people.skeleton and "nose" in people.skeleton.names:
        noses = points_of(people.keypoints)[:, people.skeleton.index("nose")]
        return np.asarray(np.abs(noses[:, None] - centres) < heads["radius"])
    x0, y0, x1, y1 = boxes_of(people).T[..., None]
    return np.asarray((x0 < centres.real) & (centres.real < x1) & (y0 < centres.imag) & (centres.imag < y1))
