"""Ids that follow people from frame to frame, through crossings and short losses."""

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.frame import Floats
from vulcam.pipeline.poses.people import points_of, sizes_of
from vulcam.pipeline.poses.smoothing import MOTION, advance, at_rest

MEMORY_SECONDS = 1.5  # how long a lost person keeps their id
# How far from where they were expected a person may turn up, in their own sizes.
_REACH, _REACH_PER_SECOND, _LONGEST_REACH = 0.4, 1.5, 1.0
_LOST_PENALTY = 0.1  # in sizes a second: someone just seen has the better claim
_TRACK = np.dtype([("id", np.int64), ("unseen", np.float32), ("motion", MOTION)])


class Tracker:
    def __init__(self) -> None:
        self._tracks = np.zeros(0, _TRACK)
        self._next_id = 1

    def forget(self) -> None:
        """Start afresh. No id is ever given twice."""
        self._tracks = self._tracks[:0]

    def follow(self, keypoints: Floats, seconds: float) -> tuple[list[int], Floats]:
        """The ids and smoothed keypoints of a frame's people, `seconds` after the frame before."""
        tracks = self._tracks
        tracks["unseen"] += seconds
        tracks = self._tracks = tracks[tracks["unseen"] <= max(MEMORY_SECONDS, np.float32(seconds))]
        if not len(keypoints):
            return [], keypoints
        sizes = sizes_of(keypoints)
        people, known = _match(tracks, keypoints, sizes)
        current = np.zeros(len(keypoints), _TRACK)
        at_rest(current["motion"], keypoints)
        if known:
            before = tracks[known]
            current["id"][people] = before["id"]
            current["motion"][people] = advance(
                before["motion"], keypoints[people], sizes[people], before["unseen"]
            )
        for person in sorted(set(range(len(keypoints))) - set(people)):
            current["id"][person], self._next_id = self._next_id, self._next_id + 1
        lost = [track for track in range(len(tracks)) if track not in known]
        self._tracks = np.concatenate([current, tracks[lost]], dtype=_TRACK) if lost else current
        smoothed = keypoints.copy()
        points_of(smoothed)[:] = current["motion"]["smoothed"]
        return current["id"].tolist(), smoothed


def _match(tracks: NDArray[np.void], keypoints: Floats, sizes: Floats) -> tuple[list[int], list[int]]:
    """Pair people with tracks, nearest first."""
    motion, unseen = tracks["motion"], tracks["unseen"]
    expected = motion["seen"] + (motion["drift"] * unseen)[:, None]
    weights = keypoints[:, None, :, 2] * motion["scores"] + 1e-12
    distances = np.abs(points_of(keypoints)[:, None] - expected)
    costs = (distances * weights).sum(axis=2) / (weights.sum(axis=2) * sizes[:, None])
    near = np.nonzero(costs <= np.minimum(_REACH + _REACH_PER_SECOND * unseen, _LONGEST_REACH))
    people: list[int] = []
    known: list[int] = []
    ranks = (costs + _LOST_PENALTY * unseen)[near]
    for _, person, track in sorted(zip(ranks.tolist(), near[0].tolist(), near[1].tolist(), strict=True)):
        if person not in people and track not in known:
            people.append(person)
            known.append(track)
    return people, known
