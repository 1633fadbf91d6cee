"""Finding peaks in the heatmaps, and walking a pose from each. The counterpart of posenet/candidates.wgsl."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from vulcam.models.card import Head
from vulcam.models.detections import Floats, Points, sigmoid
from vulcam.models.families.posenet.cells import Cells, Indices, vectors
from vulcam.models.families.posenet.tree import KEYPOINT_COUNT, ROUTES, STEP_ENDS
from vulcam.models.family import Decoding

ROOT_LOGIT = math.log(0.3 / 0.7)  # a candidate pose starts from a peak that scores at least 0.3
VOTE_SPREAD = 0.5  # in cells: how far from a keypoint a neighbouring cell's vote still counts

_EVERY = np.arange(KEYPOINT_COUNT)
_AROUND = np.arange(-1, 2).reshape(3, 1)


class Candidates(NamedTuple):
    """Poses walked from the peaks of one picture, in network pixels. Most are duplicates."""

    keypoints: Floats  # N x 17 x (x, y, score)
    roots: Indices  # the keypoint that each was walked from


def max_roots(decoding: Decoding) -> int:
    """How many candidates may start from each kind of keypoint."""
    return 1 if decoding.single else 32 if decoding.max_count <= 24 else 128


def find_candidates(heads: Mapping[Head, Floats], cells: Cells, decoding: Decoding) -> Candidates:
    """A keypoint always lies where one short offset points, so it is held as that offset's flat index."""
    logits = heads["heatmaps"].reshape(-1, KEYPOINT_COUNT)
    targets = cells.targets(heads["offsets"])
    if decoding.single:
        roots = _EVERY[:1]
        offsets = scored = logits.argmax(axis=0)[None] * KEYPOINT_COUNT + _EVERY
    else:
        peaks = _peaks(heads["heatmaps"], max_roots(decoding))
        roots, landings = peaks % KEYPOINT_COUNT, cells.nearest(targets)
        steps = np.hstack([vectors(heads["forward"]), vectors(heads["backward"])])
        offsets = _walk(peaks, steps, targets, landings, cells)
        scored = landings.take(offsets) * KEYPOINT_COUNT + _EVERY
        scored[np.arange(len(roots)), roots] = peaks
    points = targets.take(offsets) if decoding.quality == "plain" else _vote(offsets, logits, targets, cells)
    scores = sigmoid(logits.take(scored))
    return Candidates(np.stack([points.real, points.imag, scores], axis=-1, dtype=np.float32), roots)


def _peaks(heatmaps: Floats, max_count: int) -> Indices:
    """The `max_count` highest peaks of each keypoint."""
    import cv2  # Loading a model must not wait for it.

    highest = np.maximum(cv2.dilate(heatmaps, np.ones((3, 3), np.uint8)), ROOT_LOGIT)
    peaks = np.flatnonzero(heatmaps >= highest)
    peaks = peaks[np.lexsort((-heatmaps.take(peaks), peaks % KEYPOINT_COUNT))]
    roots = peaks % KEYPOINT_COUNT
    return peaks[np.arange(len(roots)) - roots.searchsorted(roots) < max_count]


def _walk(peaks: Indices, steps: Points, targets: Points, landings: Indices, cells: Cells) -> Indices:
    """Fill in every keypoint, a ring of neighbours at a time, outwards from each root."""
    roots = peaks % KEYPOINT_COUNT
    offsets = peaks.repeat(KEYPOINT_COUNT)
    for ring in _RINGS:
        wanted = ring.take(roots, axis=0).ravel()
        (goals,) = (wanted >= 0).nonzero()
        step, keypoints = wanted.take(goals), goals % KEYPOINT_COUNT
        start = offsets.take(goals - keypoints + _STEP_STARTS.take(step))
        point = targets.take(start) + steps.take(landings.take(start) * len(STEP_ENDS) + step)
        settled = landings.take(cells.nearest(point) * KEYPOINT_COUNT + keypoints)
        offsets[goals] = settled * KEYPOINT_COUNT + keypoints
    return offsets.reshape(-1, KEYPOINT_COUNT)


def _rings() -> Indices:
    """[n, root, keypoint]: the step that reaches the keypoint, if it is the nth from the root, or -1."""
    rings = np.full((KEYPOINT_COUNT, *ROUTES.shape), -1)
    for root, goal in np.argwhere(ROUTES >= 0):
        keypoint, count = root, 0
        while STEP_ENDS[step := ROUTES[keypoint, goal]] != goal:
            keypoint, count = STEP_ENDS[step], count + 1
        rings[count, root, goal] = step
    return rings[(rings >= 0).any(axis=(1, 2))]


_RINGS = _rings()
_STEP_STARTS = np.roll(STEP_ENDS, len(STEP_ENDS) // 2)


def _vote(offsets: Indices, logits: Floats, targets: Points, cells: Cells) -> Points:
    """Move each keypoint to the weighted mean of where the nine cells around it say that it is."""
    # One person's candidates share most of their keypoints.
    distinct = np.flatnonzero(np.bincount(offsets.ravel()))
    points = targets.take(distinct)
    columns, rows = cells.coordinates(points)
    columns, rows = columns + _AROUND, rows + _AROUND[:, None]
    inside = ((rows >= 0) & (rows < cells.height)) & ((columns >= 0) & (columns < cells.width))
    index = (rows * cells.width + columns) * KEYPOINT_COUNT + distinct % KEYPOINT_COUNT
    pulls = targets.take(index, mode="clip") - points
    nearness = np.exp(np.abs(pulls) ** 2 * (-0.5 / (VOTE_SPREAD * cells.stride) ** 2))
    weights = sigmoid(logits.take(index, mode="clip")) * nearness * inside
    moves = (pulls * weights).sum(axis=(0, 1)) / (weights.sum(axis=(0, 1)) + 1e-9)
    return np.asarray((points + moves).take(distinct.searchsorted(offsets)), np.complex64)
