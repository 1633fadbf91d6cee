"""Dropping detections that repeat a better one."""

from typing import Any, cast

import numpy as np

from vulcam.models.detections import Detections, areas, boxes_of, overlaps, points_of

_NEAR_MATCH = 0.6  # an overlap


def box_nms(found: Detections, overlap: float) -> Detections:
    """Best first, less each box that overlaps a better one of its class by more than `overlap`."""
    if len(found) < 2:
        return found
    import cv2  # A GPU that only finds PoseNet's poses starts sooner without it.

    boxes = boxes_of(found).astype(np.float64)
    boxes[:, 2:] -= boxes[:, :2]
    scores = found.scores + np.float32(1e-12)  # OpenCV drops scores of 0.
    if found.class_ids is not None and np.count_nonzero(found.class_ids):
        # Move each class clear of the others.
        boxes[:, 0] += found.class_ids * (np.ptp(boxes[:, 0]) + boxes[:, 2].max() + 1)
    return found.take(cv2.dnn.NMSBoxes(cast(Any, boxes), cast(Any, scores), 0, overlap))


def with_neighbours_averaged(kept: Detections, candidates: Detections) -> Detections:
    """Each kept box as the mean of the candidates that nearly match it, by their scores. That is steadier."""
    boxes = boxes_of(candidates)
    weights = (overlaps(boxes_of(kept), boxes) > _NEAR_MATCH) * (candidates.scores + np.float32(1e-12))
    totals = weights.sum(axis=1, keepdims=True)
    return kept.changed(boxes=np.divide(weights @ boxes, totals, out=boxes_of(kept).copy(), where=totals > 0))


def oks_nms(poses: Detections, likeness: float, frames: np.ndarray | None = None) -> Detections:
    """Best first, less each pose whose keypoints lie on a better one's, by COCO's keypoint similarity (OKS).

    Poses of several `frames` come frame by frame, and only those of one frame are compared.
    """
    if len(poses) < 2:
        return poses
    frames = np.zeros(len(poses), np.intp) if frames is None else frames
    order = np.lexsort((-poses.scores, frames))
    if poses.keypoints is None or poses.skeleton is None:
        return poses.take(order)
    frames, boxes = frames[order], boxes_of(poses)[order]
    # Each pose with every better one of its frame, as positions in `order`.
    starts = frames.searchsorted(frames)
    ranks = np.arange(len(order)) - starts
    worse = np.arange(len(order)).repeat(ranks)
    better = np.arange(len(worse)) - (ranks.cumsum() - ranks - starts).repeat(ranks)
    first, second = poses.keypoints[order[better]], poses.keypoints[order[worse]]
    sizes = 0.5 * areas(boxes) + 1  # a person fills about half of their box
    room = (sizes[better] + sizes[worse])[:, None] * poses.skeleton.tolerances.astype(np.float32) ** 2
    closeness = np.exp(-(np.abs(points_of(first) - points_of(second)) ** 2) / room)
    is_duplicate = np.vecdot(closeness - likeness, first[..., 2] * second[..., 2] + 1e-9) > 0
    is_kept = np.ones(len(order), bool)
    for pose, duplicate in zip(better[is_duplicate].tolist(), worse[is_duplicate].tolist(), strict=True):
        is_kept[duplicate] &= not is_kept[pose]
    return poses.take(order[is_kept])
