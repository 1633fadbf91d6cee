"""`HeadTracks`: heads followed from frame to frame, so that a cover outlasts a detection that is lost.

These tracks are not the people's. No setting reaches them, and they take in what is too faint to get an id.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import greedy_pairs
from vulcam.pipeline.inference.scene import FrameTiming
from vulcam.pipeline.privacy.heads import HEAD, MOST_SIZE_RATIO, NO_HEADS, Grade, Heads
from vulcam.pipeline.privacy.pairs import Rows

Pairs = tuple[Rows, Rows]

#: How long a track lasts once its head is lost.
HOLD_SECONDS = 0.6
_DUPLICATE_HOLD_SECONDS = 0.2  # for one that has never been clear apart from another: probably the same head
_PERSON_SECONDS = 3.0  # for so long after a head was clear, whatever continues its track is that head
# A head is sought within so many radii of where it is expected, and more for each second that it is unseen.
_REACH, _REACH_GROWTH, _MOST_REACH = 1.0, 10.0, 3.5
_VELOCITY_SECONDS = 0.15  # over which it is averaged
_MOST_MISPLACED = 0.25  # radii
_RADIUS_SECONDS = 0.3  # A cover is at least as large as its mean over this time, so that it pulses less.
_DRIFT = 0.5  # radii for each second from a head's nearest detection, by which its cover grows
# A cover's radius takes at least so long to halve. On a track it can about double at once, so this is as far
# as a file's covers look ahead.
_HALVING_SECONDS = 0.5


class HeadTracks(NamedTuple):
    """Those of one frame. It never changes, so a frame can be started again."""

    heads: Heads = NO_HEADS  # A lost one is where it is expected.
    #: Those that have become a person's in this frame, with no `age` and no velocity, and those that are
    #: seen again. Their `unseen` says how many seconds back their covers reach.
    arrivals: Heads = NO_HEADS
    ended: Heads = NO_HEADS  # people's that have been given up in this frame
    has_failed: bool = False  # whether a detector has, so that nobody can tell where the heads are

    def expected(self, seconds: float) -> Heads:
        """Its heads after so long, if none is seen."""
        heads = self.heads.copy()
        heads["radius"] = heads["usual_radius"]
        heads["cover_radius"] *= share_left(seconds)
        heads["centre"] += heads["velocity"] * min(seconds, HOLD_SECONDS)
        for name in ("age", "unseen", "unsure", "unlikely", "steady"):
            heads[name] += seconds
        return heads


def share_left(seconds: float) -> float:
    """The least share of its radius that a cover has so long afterwards, and in a file so long before."""
    return float(0.5 ** (seconds / _HALVING_SECONDS))


def widen_covers(heads: Heads) -> None:
    """Make each cover hold its head, with a margin for the time that it is unseen."""
    needed = heads["radius"] * (1 + _DRIFT * np.minimum(heads["unseen"], HOLD_SECONDS))
    heads["cover_radius"] = np.maximum(heads["cover_radius"], needed)


def is_person(heads: Heads) -> NDArray[np.bool_]:
    return np.asarray(heads["unsure"] <= _PERSON_SECONDS)


def is_held(heads: Heads) -> NDArray[np.bool_]:
    """Whether each keeps its cover when it is lost. One that was faint when last seen does not."""
    return np.asarray(is_person(heads) & (heads["grade"] > Grade.FAINT))


def matches(expected: Heads, seen: Heads) -> Pairs:
    """The rows of the tracks that are continued, and those of the heads that continue them."""
    ratios = expected["radius"][:, None] / seen["radius"]
    reaches = np.minimum(_REACH + _REACH_GROWTH * expected["unseen"], _MOST_REACH) * expected["radius"]
    nearness = 1 - np.abs(expected["centre"][:, None] - seen["centre"]) / reaches[:, None]
    is_near = (nearness > 0) & (ratios < MOST_SIZE_RATIO) & (ratios > 1 / MOST_SIZE_RATIO)
    # Among those within reach, like goes with like: a faint box beside a head must not take its track.
    likeness = (nearness + 1 + 0.25 * expected["grade"][:, None] * seen["grade"]) * is_near
    old, new = np.array(greedy_pairs(likeness, 0), np.intp).reshape(-1, 2).T
    return old, new


def tracks_after(
    expected: Heads, seen: Heads, pairs: Pairs, timing: FrameTiming, first_track: int
) -> HeadTracks:
    """`seen` are a frame's heads, and `pairs` their `matches`. New tracks are numbered from `first_track`."""
    old, new = pairs
    heads, before = seen.copy(), expected[old]
    heads["track"] = first_track + np.arange(len(heads))
    heads["usual_radius"], heads["hold"] = heads["radius"], _DUPLICATE_HOLD_SECONDS
    heads["steady"] = np.inf if timing.is_first else 0
    for name, grade in (("unsure", Grade.CLEAR), ("unlikely", Grade.LIKELY)):
        heads[name] = np.inf
        heads[name][new] = before[name]
        heads[name][heads["grade"] >= grade] = 0
    # A faint head may be misplaced, so it is covered beside a person's track, and does not end its hold.
    goes_on = (heads["grade"][new] > Grade.FAINT) | ~is_held(before)
    old, new, before = old[goes_on], new[goes_on], before[goes_on]
    heads[new] = _continued(before, heads[new], timing.seconds)
    touches = _touch_others(heads)
    heads["steady"][touches], heads["hold"][~touches & (heads["grade"] == Grade.CLEAR)] = 0, HOLD_SECONDS

    missed = np.full(len(heads), np.inf, np.float32)
    missed[new] = np.where(is_held(before), before["unseen"], np.inf)
    arrivals = heads[is_arrival := is_held(heads) & (missed > 1.5 * timing.seconds)]
    is_first, arrivals["radius"] = np.isinf(missed[is_arrival]), arrivals["usual_radius"]
    arrivals["age"][is_first] = arrivals["velocity"][is_first] = 0
    arrivals["unseen"] = np.minimum(missed[is_arrival], arrivals["hold"])
    is_lost = np.ones(len(expected), bool)
    is_lost[old] = False
    lost = expected[is_lost]
    # One that has no cover to hold is remembered too, or a box that comes and goes would always be new.
    is_over = lost["unseen"] > np.where(is_held(lost), lost["hold"], HOLD_SECONDS)
    heads = np.concatenate([heads, lost[~is_over]], dtype=HEAD)
    widen_covers(heads)
    return HeadTracks(
        heads, arrivals, lost[is_over & is_held(lost) & (lost["hold"] > _DUPLICATE_HOLD_SECONDS)]
    )


def _continued(before: Heads, heads: Heads, seconds: float) -> Heads:
    """The heads, with what they take over from their tracks."""
    gaps = before["unseen"]
    heads["track"], heads["age"], heads["hold"] = before["track"], before["age"], before["hold"]
    heads["cover_radius"] = before["cover_radius"]
    heads["steady"] = np.where(gaps < 1.5 * seconds, before["steady"], 0)
    # The miss over the gap is the error of the velocity. A young track's is averaged over its age.
    averaged = np.maximum(gaps, np.clip(before["age"], _VELOCITY_SECONDS / 2, _VELOCITY_SECONDS))
    misses = heads["centre"] - before["centre"]
    heads["velocity"] = before["velocity"] + misses / averaged
    # A head that is not where it was expected may be misplaced, so its cover takes in some of the way.
    radii = heads["radius"] + np.minimum(np.abs(misses) / 2, _MOST_MISPLACED * heads["radius"])
    share = seconds / np.minimum(before["age"] + seconds, _RADIUS_SECONDS + seconds)
    heads["usual_radius"] = before["radius"] + (heads["radius"] - before["radius"]) * share
    heads["radius"] = np.maximum(radii, heads["usual_radius"])
    return heads


def _touch_others(heads: Heads) -> NDArray[np.bool_]:
    """Whether each one's centre is in the disc of another that is more than faint, or that one's in its."""
    radii = heads["radius"]
    is_inside = np.abs(heads["centre"][:, None] - heads["centre"]) < np.maximum(radii[:, None], radii)
    np.fill_diagonal(is_inside, False)
    return np.asarray((is_inside & (heads["grade"] > Grade.FAINT)).any(axis=1))
