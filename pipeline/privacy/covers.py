"""Which of a frame's heads are covered, and which places are in doubt. A file's later frames have a say."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Floats
from vulcam.models.geometry import Extent
from vulcam.pipeline.inference.scene import FrameTiming, Scene
from vulcam.pipeline.privacy.heads import NO_HEADS, Heads
from vulcam.pipeline.privacy.pairs import pairs_in_groups
from vulcam.pipeline.privacy.tracks import (
    HOLD_SECONDS,
    HeadTracks,
    is_held,
    is_person,
    share_left,
    widen_covers,
)
from vulcam.pipeline.privacy.uncovering import bare_head
from vulcam.pipeline.result import Doubt
from vulcam.pipeline.tracking.tracked import Tracked

_VELOCITY_SECONDS = 0.2  # of a track's beginning, from which it is followed backwards
_LONGEST_INTERVAL = 0.26  # seconds. Between frames that are further apart, a track says little.


class Covers(NamedTuple):
    discs: Floats  # N x (x, y, radius), the smallest first
    doubts: tuple[Doubt, ...]


def covers_in(
    scene: Scene, later: Sequence[Scene], uncover: tuple[int, Tracked] | None, mirror: bool
) -> Covers:
    """In pixels of the finished picture. `uncover` is an id to leave bare, and the frame's people."""
    tracks, (width, height) = scene.notes[HeadTracks], scene.picture.extent
    if tracks.has_failed:
        whole = (width - 1) / 2, (height - 1) / 2, float(np.hypot(width, height)) / 2
        return Covers(np.array([whole], np.float32), (Doubt("failed", 0, *whole, 1),))
    heads, coming = tracks.heads, _coming(scene, later)
    is_seen, is_sure = heads["unseen"] == 0, is_person(heads)
    if len(coming):
        is_sure |= np.isin(heads["track"], coming["track"])
    is_new = (heads["age"] < HOLD_SECONDS) & (not _can_wait(scene.timing, later))
    is_covered = np.where(is_seen, is_sure | is_new | (heads["unlikely"] < HOLD_SECONDS), is_held(heads))
    doubts = {}
    if len(coming):  # A track that is seen already needs no second cover.
        coming = coming[~np.isin(coming["track"], heads["track"][is_seen])]
        begun = coming[~np.isin(coming["track"], heads["track"])]
        doubts["begins"] = begun[_in_mid_picture(begun, scene.picture.extent)]
    if len(tracks.ended):
        doubts["ends"] = tracks.ended[_in_mid_picture(tracks.ended, scene.picture.extent)]
    if (is_weak := is_seen & ~is_sure).any():
        doubts |= {"weak": heads[is_weak & is_covered], "dropped": heads[is_weak & ~is_covered]}
    if uncover and (row := bare_head(scene, is_covered, coming, *uncover)) is not None:
        is_covered[row], doubts["bare"] = False, heads[row : row + 1]
    covered = np.concatenate([heads[is_covered], coming]) if len(coming) else heads[is_covered]
    _grow_early(covered, scene, later)
    flip = width - 1 if mirror else None
    discs = _discs(covered, flip)
    # The largest lie on top, so that a small cover's finer cells show nothing of a large head.
    return Covers(discs[discs[:, 2].argsort(kind="stable")], _listed(doubts, flip))


def _can_wait(timing: FrameTiming, later: Sequence[Scene]) -> bool:
    """Whether later frames can show if a faint head is a person's. A camera's or a slide show's cannot."""
    return timing.is_stored and timing.seconds < _LONGEST_INTERVAL and bool(later or not timing.is_first)


def _coming(scene: Scene, later: Sequence[Scene]) -> Heads:
    """The people's heads that are not seen until a later frame, each where it would be in this one."""
    parts = []
    for place, other in enumerate(later):
        if len(arrivals := other.notes[HeadTracks].arrivals):
            seconds = other.timing.clock - scene.timing.clock
            heads = arrivals[arrivals["unseen"] > seconds + scene.timing.seconds / 2]
            if not len(heads):
                continue
            _set_first_velocities(heads, later[place:])
            heads["centre"] -= heads["velocity"] * seconds
            heads["unseen"], heads["cover_radius"] = seconds, 0
            widen_covers(heads)
            parts.append(heads)
    return np.concatenate(parts) if parts else NO_HEADS


def _set_first_velocities(heads: Heads, scenes: Sequence[Scene]) -> None:
    """Heads that are new in the first of these scenes have no velocity yet, so they take the next frames'."""
    began = scenes[0].timing.clock
    soon = next((each for each in scenes if each.timing.clock - began >= _VELOCITY_SECONDS), scenes[-1])
    then = soon.notes[HeadTracks].heads
    is_same = (heads["track"][:, None] == then["track"]) & (then["unseen"] == 0)
    rows, others = (is_same & (heads["age"] == 0)[:, None]).nonzero()
    seconds = max(soon.timing.clock - began, _VELOCITY_SECONDS / 2)
    heads["velocity"][rows] = (then["centre"][others] - heads["centre"][rows]) / seconds


def _grow_early(heads: Heads, scene: Scene, later: Sequence[Scene]) -> None:
    """Enlarge covers towards their sizes in later frames, so that they grow as slowly as they shrink."""
    if not (len(heads) and later):
        return
    ahead = [other.notes[HeadTracks].heads for other in later]
    shares = [share_left(other.timing.clock - scene.timing.clock) for other in later]
    radii = np.concatenate([each["cover_radius"] * share for each, share in zip(ahead, shares, strict=True)])
    rows, others = pairs_in_groups(heads["track"], np.concatenate([each["track"] for each in ahead]))
    np.maximum.at(heads["cover_radius"], rows, radii[others])


def _in_mid_picture(heads: Heads, extent: Extent) -> NDArray[np.bool_]:
    x, y = heads["centre"].real, heads["centre"].imag
    return np.asarray(np.minimum.reduce([x, y, extent[0] - x, extent[1] - y]) > heads["radius"])


def _discs(heads: Heads, flip: int | None) -> Floats:
    x, y = heads["centre"].real, heads["centre"].imag
    return np.array([x if flip is None else flip - x, y, heads["cover_radius"]], np.float32).T


def _listed(doubts: dict[str, Heads], flip: int | None) -> tuple[Doubt, ...]:
    return tuple(
        Doubt(reason, track, x, y, radius, score)
        for reason, heads in doubts.items()
        if len(heads)
        for track, (x, y, radius), score in zip(
            heads["track"].tolist(), _discs(heads, flip).tolist(), heads["score"].tolist(), strict=True
        )
    )
