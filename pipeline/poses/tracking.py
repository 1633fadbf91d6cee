"""Ids that follow people from frame to frame, through crossings and short losses."""

from typing import NamedTuple

import numpy as np

from vulcam.pipeline.body import KEYPOINT_COUNT
from vulcam.pipeline.frame import Floats
from vulcam.pipeline.poses.people import Points, points_of, sizes_of
from vulcam.pipeline.poses.smoothing import Motion, advance

MEMORY_SECONDS = 1.5  # how long a lost person keeps their id
# How far from where they were expected a person may turn up, in their own sizes.
_REACH, _REACH_PER_SECOND, _LONGEST_REACH = 0.4, 1.5, 1.0
_LOST_PENALTY = 0.1  # in sizes a second: someone just seen has the better claim


class _Track(NamedTuple):
    id: int
    time: float  # when last seen
    state: Points  # the rows of a Motion, then the keypoints' scores


class Tracker:
    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._time = 0.0
        self._next_id = 1

    def forget(self) -> None:
        """Start afresh. No id is ever given twice."""
        self._tracks = []

    def follow(self, keypoints: Floats, seconds: float, long_side: int) -> tuple[list[int], Floats]:
        """The ids and smoothed keypoints of a frame's people, `seconds` after the frame before."""
        oldest = min(self._time + seconds - MEMORY_SECONDS, self._time)
        tracks = self._tracks = [track for track in self._tracks if track.time >= oldest]
        self._time += seconds
        if not len(keypoints):
            return [], keypoints
        points = points_of(keypoints)
        states = np.zeros((len(Motion._fields) + 1, len(keypoints), KEYPOINT_COUNT), np.complex64)
        states[:2], states[-1] = points, keypoints[..., 2]
        known: dict[int, int] = {}
        if tracks:
            before = np.array([track.state for track in tracks]).swapaxes(0, 1)
            unseen = np.array([[self._time - track.time] for track in tracks], np.float32)
            known = _match(keypoints, Motion(*before[:-1]), before[-1].real, unseen)
            people, matches = np.array(list(known), np.intp), np.array(list(known.values()), np.intp)
            motion = Motion(*before[:-1].take(matches, axis=1))
            states[:-1, people] = advance(motion, points[people], unseen[matches], long_side)
        ids = [
            tracks[known[person]].id if person in known else self._new_id() for person in range(len(points))
        ]
        self._tracks = [_Track(each, self._time, states[:, person]) for person, each in enumerate(ids)]
        self._tracks += [track for track in tracks if track.id not in ids]
        smoothed = keypoints.copy()
        points_of(smoothed)[:] = states[1]
        return ids, smoothed

    def _new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1


def _match(keypoints: Floats, motion: Motion, scores: Floats, unseen: Floats) -> dict[int, int]:
    """The track of each person who has one, pairing the nearest first."""
    # The whole body's velocity: a limb's own says little about where it will be.
    drift = np.vecdot(scores, motion.velocity) / (scores.sum(axis=1) + 1e-12)
    distances = np.abs(points_of(keypoints)[:, None] - (motion.seen + drift[:, None] * unseen))
    weights = keypoints[:, None, :, 2] * scores + 1e-12
    costs = np.vecdot(distances, weights) / (weights.sum(axis=2) * sizes_of(keypoints)[:, None])
    waits = unseen.ravel().tolist()
    pairs = [
        (cost + _LOST_PENALTY * wait, person, track)
        for person, row in enumerate(costs.tolist())
        for track, (cost, wait) in enumerate(zip(row, waits, strict=True))
        if cost <= min(_REACH + _REACH_PER_SECOND * wait, _LONGEST_REACH)
    ]
    known: dict[int, int] = {}
    for _, person, track in sorted(pairs):
        if person not in known and track not in known.values():
            known[person] = track
    return known
