"""Which detection is which track: a cost for each pair that is near enough, and the cheapest assignment.

A cost is roughly a negative log-likelihood, so the costs of motion, overlap, keypoints and colours add up.
"""

from collections.abc import Sequence
from math import log
from operator import itemgetter
from typing import NamedTuple

import lap
import numpy as np

from vulcam.models.detections import Detections, Floats, Points, boxes_of, intersections, points_of
from vulcam.pipeline.tracking.thumbnail import BANDS, Thumbnail
from vulcam.pipeline.tracking.track import PLACE_NOISE, Track

_MOST_COST = 11.0  # past this, a newcomer is the likelier
_MOST_OPEN_COST = 20.0  # likewise, where there is nobody else about
_CLEAR = 0.1  # the share of a box that others may cover there
_KNOWN = 3  # sightings
_REACH = 30  # squared standard deviations: farther pairs, unless their boxes touch, are not even weighed
_OVERLAP_COST = 2.0  # of boxes that do not overlap at all
_SIZE_COST = 1.0  # of areas that differ by a factor of e
_POSE_COST, _MOST_POSE_COST = 8.0, 2.0  # of keypoints that differ by the thing's whole size
_COLOUR_LEVELS = 10.0  # the mean difference that costs 1
_MOST_COLOUR_COST = 5.0  # so that a flash parts no pair
_CLASS_COST = 6.0  # a car may be called a truck for a frame, if all else agrees
_WEAK_COST = 3.0
_MISSED_COST = 1.0  # someone who was hidden in the last frame is probably hidden still
_NEWCOMER_COST = 2.0  # over the number of sightings: a track of one frame may be a phantom's
_LEAST_SIDE = 0.01  # of the frame's long side
COLOURS = 3 * BANDS

_Pair = tuple[float, int, int, complex]  # its cost, and then as `match` returns it


class Sightings(NamedTuple):
    """One frame's detections, as the tracker compares them. The weak ones come last."""

    centres: Points
    sides: Points
    class_ids: list[int]
    #: A row each: the colours, then the keypoints' x and y from the centre, and then their weights.
    looks: Floats
    strong: int  # how many are not weak
    is_clear: list[bool]  # whether no other box, but for weak ones, covers any of it to speak of

    @classmethod
    def of(cls, found: Detections, weak: Detections, thumbnail: Thumbnail, long_side: int) -> "Sightings":
        parts = [part for part in (found, weak) if part]
        boxes = np.concatenate([boxes_of(part) for part in parts], dtype=np.float32)
        corners = boxes.view(np.complex64)
        centres = (corners[:, 0] + corners[:, 1]) / 2
        sides = np.maximum(boxes[:, 2:] - boxes[:, :2], _LEAST_SIDE * long_side).view(np.complex64)[:, 0]
        looks = thumbnail.colours(boxes)
        if poses := [part.keypoints for part in parts if part.keypoints is not None]:
            keypoints = np.concatenate(poses, dtype=np.float32)
            shapes = (points_of(keypoints) - centres[:, None]).view(np.float32)
            looks = np.concatenate([looks, shapes, keypoints[..., 2] ** 2 + 1e-6], axis=1)
        classes = [[0] * len(part) if part.class_ids is None else part.class_ids.tolist() for part in parts]
        shared = intersections(boxes, boxes[: len(found)])
        np.fill_diagonal(shared, 0)
        is_clear = (shared.max(axis=1, initial=0) < _CLEAR * sides.real * sides.imag).tolist()
        return cls(centres, sides, [each for part in classes for each in part], looks, len(found), is_clear)


def match(
    tracks: Sequence[Track], looks: Floats, seen: Sightings, seconds: float
) -> list[tuple[int, int, complex]]:
    """For each pair: the track's row, the sighting's row, and how far it lies from where it was expected."""
    expected = np.array([_expectation(track, seconds) for track in tracks], np.float32)
    centres, reaches = expected[:, :2].view(np.complex64), expected[:, 8:]
    old, new = (np.abs(seen.centres - centres) < reaches).nonzero()
    if not len(old):
        return []
    expected, then, now = expected.take(old, 0), looks.take(old, 0), seen.looks.take(new, 0)
    areas, variances, priors, class_ids = expected[:, 4:8].T
    misses, sides = seen.centres.take(new) - centres.take(old), seen.sides.take(new)

    costs = priors + _box_costs(expected[:, 2:4], _pairs(sides), _pairs(misses), areas)
    colours = np.abs(now[:, :COLOURS] - then[:, :COLOURS]).sum(axis=1)
    costs += np.minimum(colours * (1 / COLOURS / _COLOUR_LEVELS), _MOST_COLOUR_COST)
    if now.shape[1] > COLOURS:
        offsets, differences = _pose_differences(then, now)
        misses += offsets
        costs += np.minimum(differences * _POSE_COST / np.sqrt(areas), _MOST_POSE_COST)
    # Student's t with four degrees of freedom, since people also stop and turn at once.
    costs += 3 * np.log1p(np.abs(misses) ** 2 / (4 * variances))
    if any(seen.class_ids) or class_ids.any():
        costs += _CLASS_COST * (np.take(seen.class_ids, new) != class_ids)
    if seen.strong < len(seen.centres):
        costs += _WEAK_COST * (new >= seen.strong)
    pairs = [*zip(costs.tolist(), old.tolist(), new.tolist(), misses.tolist(), strict=True)]
    chosen = _cheapest([pair for pair in pairs if pair[0] < _MOST_COST], _MOST_COST)
    if len(chosen) < min(len(tracks), len(seen.centres)):
        chosen += _cheapest(_in_the_open(pairs, chosen, tracks, seen), _MOST_OPEN_COST)
    return [pair[1:] for pair in chosen]


def _in_the_open(
    pairs: list[_Pair], chosen: list[_Pair], tracks: Sequence[Track], seen: Sightings
) -> list[_Pair]:
    """Of the pairs that are left, those of a known thing and one that has appeared clear of all others.

    Nothing there could have hidden a newcomer, so it is the same thing after all, as in a fall or a flash.
    """
    taken_tracks, taken = {pair[1] for pair in chosen}, {pair[2] for pair in chosen}
    return [
        (cost, old, new, miss)
        for cost, old, new, miss in pairs
        if old not in taken_tracks and new not in taken and cost < _MOST_OPEN_COST and new < seen.strong
        if tracks[old].sightings >= _KNOWN and tracks[old].class_id == seen.class_ids[new]
        if seen.is_clear[new] and tracks[old].was_clear
    ]


def _expectation(track: Track, seconds: float) -> tuple[float, ...]:
    """Its centre, sides, area and variance, the cost of any pair with it, its class and its reach."""
    centre, sides = track.centre, track.sides
    area = sides.real * sides.imag
    vagueness = 1 + track.place_variance / (PLACE_NOISE**2 * area)
    variance = vagueness * PLACE_NOISE**2 * area
    # Someone who has just been seen has a better claim than someone who might be anywhere.
    prior = 0.5 * log(vagueness) + _NEWCOMER_COST / track.sightings + _MISSED_COST * (track.unseen > seconds)
    reach = (_REACH * variance) ** 0.5 + abs(sides) / 2
    return centre.real, centre.imag, sides.real, sides.imag, area, variance, prior, track.class_id, reach


def _pairs(points: Points) -> Floats:
    return points.view(np.float32).reshape(-1, 2)


def _box_costs(old_sides: Floats, new_sides: Floats, misses: Floats, old_areas: Floats) -> Floats:
    spans = np.minimum((old_sides + new_sides) / 2 - np.abs(misses), np.minimum(old_sides, new_sides))
    spans = np.maximum(spans, 0)
    shared, new_areas = spans[:, 0] * spans[:, 1], new_sides[:, 0] * new_sides[:, 1]
    overlaps = shared / (old_areas + new_areas - shared)
    return np.asarray(_OVERLAP_COST * (1 - overlaps) + _SIZE_COST * np.abs(np.log(new_areas / old_areas)))


def _pose_differences(then: Floats, now: Floats) -> tuple[Points, Floats]:
    """Of the keypoints that are sure in both: their mean move in the box, and their mean stray from it."""
    end = COLOURS + (now.shape[1] - COLOURS) // 3 * 2
    weights = now[:, end:] * then[:, end:]
    weights /= weights.sum(axis=1, keepdims=True)
    moves = (now[:, COLOURS:end] - then[:, COLOURS:end]).view(np.complex64)
    offsets = (moves * weights).sum(axis=1)
    return offsets, np.vecdot(np.abs(moves - offsets[:, None]), weights)


def _cheapest(pairs: list[_Pair], most: float) -> list[_Pair]:
    """Those of the pairs that cost least together, with no track or sighting in two."""
    favourites = {pair[2]: pair for pair in sorted(pairs, key=itemgetter(0), reverse=True)}.values()
    if len({pair[1] for pair in favourites}) == len(favourites):  # Each sighting can have its best track.
        return [*favourites]
    costs, old, new, _ = zip(*pairs, strict=True)
    gains = np.zeros((max(*old, *new) + 1,) * 2)
    gains[old, new] = np.subtract(costs, most)
    chosen = lap.lapjv(gains, return_cost=False)[0].tolist()
    return [pair for pair in pairs if chosen[pair[1]] == pair[2]]
