"""`RoomTracker`: people's ids over time, and the lengths of their bones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vulcam.models.detections import greedy_pairs
from vulcam.models.vectors import Array
from vulcam.pipeline.capture.keypoints import ViewKeypoints, mean_by
from vulcam.pipeline.capture.layout import RIGID_BONES, JointLayout
from vulcam.pipeline.capture.matching import Links
from vulcam.pipeline.tracking.id_tracker import MEMORY_SECONDS

_REACH, _SPEED = 0.5, 1.5  # A person is sought within so many metres, and so many more for each second.
_LINK_WORTH = 0.4  # metres: what it counts for that all views have kept their ids for someone
_EXPECTED_SECONDS = 0.11  # for how long a person's motion tells where their joints will be
_LENGTH_SECONDS = 10.0  # A bone's length is averaged over this long,
_LENGTH_SPREAD = 0.03  # and a measurement that is this many metres off counts half.
#: The variance of a bone's length, in that of one view's ray. It is not 0, since a network's joints slide.
_BONE_VARIANCE = 0.25
#: Likewise. Without it, a short bone would stretch far along a line that two facing cameras share.
_LEAST_PRECISION = 0.3


@dataclass
class _RoomTrack:
    id: int
    links: Links
    time: float  # when two views last saw them
    glimpsed: float  # and when one did
    places: Array
    velocities: Array
    lengths: Array  # of the rigid bones
    evidence: Array  # for each length, in seconds


class RoomTracker:
    """Matches each moment's people to earlier ones by where they are, and by the views' own ids."""

    def __init__(self, first_id: int) -> None:
        self._next_id = first_id
        self._tracks: dict[int, _RoomTrack] = {}

    def expect(self, places: Array, links: Sequence[Links], time: float) -> None:
        """Fill in where these people's joints should be, as far as they have just been seen."""
        for row, own in enumerate(links):
            for track in self._tracks.values():
                if len(own & track.links) > 1 and time - track.time < _EXPECTED_SECONDS:
                    places[row, : len(track.places)] = track.places + track.velocities * (time - track.time)

    def ids(self, seen: ViewKeypoints, links: Sequence[Links], places: Array, time: float) -> list[int]:
        """Take the next moment's people in. Someone keeps their id for as long as one view follows them."""
        for track in self._tracks.values():
            if any(id in seen.ids[view] for view, id in track.links):
                track.glimpsed = time
        tracks = [each for each in self._tracks.values() if time - each.glimpsed < MEMORY_SECONDS]
        self._tracks = {track.id: track for track in tracks}
        same = {track.links: row for row, track in enumerate(tracks) if track.links}
        known = {row: same[own] for row, own in enumerate(links) if own in same}
        if tracks and len(known) < len(links):
            known = dict(greedy_pairs(self._likeness(tracks, links, places, time), 0))
        ids = []
        for row, (own, place) in enumerate(zip(links, places, strict=True)):
            if row in known:
                track = tracks[known[row]]
                step = place - track.places if place.shape == track.places.shape else np.zeros_like(place)
                track.velocities = np.where(np.isnan(step), 0, step) / max(time - track.time, 1e-3)
                track.links, track.time, track.glimpsed, track.places = own, time, time, place
            else:
                lengths, evidence = np.zeros((2, len(RIGID_BONES)))
                track = _RoomTrack(
                    self._next_id, own, time, time, place, np.zeros_like(place), lengths, evidence
                )
                self._tracks[track.id], self._next_id = track, track.id + 1
            ids.append(track.id)
        taken = frozenset().union(*links)
        for track in tracks:
            if track.id not in ids:
                track.links -= taken
        return ids

    def with_steady_bones(
        self, ids: Sequence[int], places: Array, precisions: Array, layout: JointLayout, seconds: float
    ) -> Array:
        """The likeliest places, given the views and the lengths that these people's bones have had so far.

        It is one update of a Kalman filter, so each joint gives way where the views fix it least.
        """
        tracks, (starts, ends) = [self._tracks[id] for id in ids], layout.bones.T
        vectors = places[:, starts] - places[:, ends]
        measured = np.sqrt(np.vecdot(vectors, vectors))
        is_known = measured > 0
        lengths, evidence = np.array([(track.lengths, track.evidence) for track in tracks]).swapaxes(0, 1)
        errors = np.where(is_known, measured - lengths, 0)
        # The first moments are averaged plainly, since the very first may be the outlier.
        news = is_known * seconds / (1 + np.square(errors / _LENGTH_SPREAD) * np.minimum(evidence, 1))
        evidence = np.minimum(evidence + news, _LENGTH_SECONDS)
        steps = errors * news / (evidence + 1e-12)
        for track, *own in zip(tracks, lengths + steps, evidence, strict=True):
            track.lengths, track.evidence = own
        directions = np.where(is_known[..., None], vectors / (measured[..., None] + 1e-12), 0)
        columns = layout.bone_columns
        # People x joints x bones x 3: how each length changes with each joint.
        slopes = layout.bone_signs[..., None] * directions[:, None]
        gains = slopes @ np.linalg.inv(precisions[:, columns] + _LEAST_PRECISION * np.eye(3))
        variances = (gains @ slopes.swapaxes(2, 3)).sum(axis=1) + _BONE_VARIANCE * np.eye(len(starts))
        pulls = np.linalg.solve(variances, (errors - steps)[..., None])
        places = places.copy()
        places[:, columns] -= (pulls[:, None] * gains).sum(axis=2)
        return places

    def _likeness(
        self, tracks: Sequence[_RoomTrack], links: Sequence[Links], places: Array, time: float
    ) -> Array:
        """People x tracks, above 0 for those that may be the same."""
        count = min(len(track.places) for track in tracks)  # Hands may have been asked for since.
        apart = places[:, None, :count] - np.array([track.places[:count] for track in tracks])
        distances = np.sqrt(np.vecdot(apart, apart))
        is_common = np.isfinite(distances)
        means = np.where(is_common.any(axis=2), mean_by(np.fmin(distances, 1e3), is_common), _REACH)
        gaps = np.array([time - track.time for track in tracks])
        kept = np.array([[len(own & track.links) / len(own) for track in tracks] for own in links])
        is_possible = means < _REACH + _SPEED * np.where(kept > 0, gaps, np.minimum(gaps, MEMORY_SECONDS))
        return np.asarray((is_possible | (kept == 1)) * np.exp(_LINK_WORTH * kept - means))
