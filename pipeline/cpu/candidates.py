"""Finding peaks in the heatmaps, and walking a pose from each. The twin of stages/candidates.wgsl."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.models.card import Head
from vulcam.pipeline.body import KEYPOINT_COUNT, ROUTES, STEP_ENDS
from vulcam.pipeline.constants import ROOT_LOGIT, VOTE_SPREAD
from vulcam.pipeline.cpu.grids import Cells, Indices, sigmoid, vectors
from vulcam.pipeline.frame import Floats
from vulcam.pipeline.geometry import View
from vulcam.pipeline.plan import Recipe
from vulcam.pipeline.poses.people import Points
from vulcam.pipeline.stages import Candidates

_EVERY = np.arange(KEYPOINT_COUNT)
_AROUND = np.arange(-1, 2).reshape(3, 1, 1)
_FAINTEST = -50  # the logarithm of a vote's weight: subnormal numbers are very slow


def find_candidates(heads: Mapping[Head, Floats], view: View, recipe: Recipe) -> Candidates:
    cells = Cells(view, heads["heatmaps"])
    logits = heads["heatmaps"].reshape(-1, KEYPOINT_COUNT)
    targets = cells.targets(heads["offsets"])
    if recipe.single:
        found, roots = logits.argmax(axis=0)[None], _EVERY[:1]
        points, scores = targets[found, _EVERY], logits[found, _EVERY]
    else:
        found, roots = _peaks(heads["heatmaps"], recipe.roots)
        steps = np.hstack([vectors(heads["forward"]), vectors(heads["backward"])])
        points = _walk(targets[found, roots], roots, steps, targets, cells)
        scores = logits[cells.nearest(points), _EVERY]
        scores[np.arange(len(roots)), roots] = logits[found, roots]
    if recipe.quality != "plain":
        points = _vote(points, logits, targets, cells)
    return Candidates(np.stack([points.real, points.imag, sigmoid(scores)], axis=-1, dtype=np.float32), roots)


def _peaks(heatmaps: Floats, most: int) -> tuple[Indices, Indices]:
    """The cells and keypoints of the `most` highest peaks of each keypoint."""
    highest = np.maximum(cv2.dilate(heatmaps, np.ones((3, 3), np.uint8)), ROOT_LOGIT)
    found = np.flatnonzero(heatmaps >= highest)
    found = found[np.lexsort((-heatmaps.take(found), found % KEYPOINT_COUNT))]
    cells, roots = np.divmod(found, KEYPOINT_COUNT)
    kept = np.arange(len(roots)) - roots.searchsorted(roots) < most
    return cells[kept], roots[kept]


def _walk(starts: Points, roots: Indices, steps: Points, targets: Points, cells: Cells) -> Points:
    """Fill in every keypoint, a ring of neighbours at a time, outwards from each root."""
    points = np.zeros((len(roots), KEYPOINT_COUNT), np.complex64)
    poses, known = np.arange(len(roots)), roots
    points[poses, known] = starts
    while len(poses):
        chosen, step = np.divmod(np.flatnonzero(_OUTWARDS[roots[poses], known]), len(STEP_ENDS))
        poses, start, known = poses[chosen], known[chosen], STEP_ENDS[step]
        point = points[poses, start]
        point = point + steps[cells.nearest(point), step]
        for _ in range(2):
            point = targets[cells.nearest(point), known]
        points[poses, known] = point
    return points


def _outwards() -> NDArray[np.bool_]:
    """[root, keypoint, step]: whether a walk from that root takes that step from that keypoint."""
    table = np.zeros((KEYPOINT_COUNT, KEYPOINT_COUNT, len(STEP_ENDS)), bool)
    for root, goal in np.ndindex(ROUTES.shape):
        keypoint = root
        while (step := ROUTES[keypoint, goal]) >= 0:
            table[root, keypoint, step], keypoint = True, STEP_ENDS[step]
    return table


_OUTWARDS = _outwards()


def _vote(points: Points, logits: Floats, targets: Points, cells: Cells) -> Points:
    """Move each keypoint to the weighted mean of where the nine cells around it say that it is."""
    columns, rows = cells.coordinates(points)
    columns, rows = columns + _AROUND, rows + _AROUND[:, None]
    inside = ((rows >= 0) & (rows < cells.height)) & ((columns >= 0) & (columns < cells.width))
    index = rows * (cells.width * KEYPOINT_COUNT) + (columns * KEYPOINT_COUNT + _EVERY)
    pulls = targets.take(index, mode="clip") - points
    nearness = np.exp(np.maximum(np.abs(pulls) ** 2 * (-0.5 / (VOTE_SPREAD * cells.stride) ** 2), _FAINTEST))
    weights = sigmoid(logits.take(index, mode="clip")) * nearness * inside
    moves = (pulls * weights).sum(axis=(0, 1)) / (weights.sum(axis=(0, 1)) + 1e-9)
    return np.asarray(points + moves, np.complex64)
