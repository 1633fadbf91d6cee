"""Dropping detections that repeat a better one."""

from typing import Any, cast

import numpy as np

from vulcam.models.detections import Detections, Floats, boxes_of, overlaps, points_of

_NEAR_MATCH = 0.6  # an overlap
_LEAST_SPREAD = 16  # pixels


def without_overlaps(found: Detections, overlap: float) -> Detections:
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


def without_twins(poses: Detections, likeness: float) -> Detections:
    """Best first, less each pose whose keypoints lie on a better one's, by COCO's keypoint similarity."""
    if len(poses) < 2:
        return poses
    if poses.keypoints is None or poses.skeleton is None:
        return poses.best_first()
    points, scores = points_of(poses.keypoints), poses.keypoints[..., 2]
    boxes = boxes_of(poses)
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    areas = 0.5 * widths * heights + 1  # a person fills about half of their box
    room = (areas[:, None] + areas)[..., None] * poses.skeleton.tolerances.astype(np.float32) ** 2
    weights = scores[:, None] * scores + 1e-9
    closeness = np.exp(-(np.abs(points[:, None] - points) ** 2) / room)
    is_twin = (np.vecdot(closeness - likeness, weights) > 0).tolist()
    kept: list[int] = []
    for pose in (-poses.scores).argsort(kind="stable").tolist():
        if not any(map(is_twin[pose].__getitem__, kept)):
            kept.append(pose)
    return poses.take(kept)


def spreads(keypoints: Floats) -> Floats:
    """About the height of what can be seen of each person. Unsure keypoints count for little."""
    points, weights = points_of(keypoints), keypoints[..., 2].astype(np.float64) ** 2 + 1e-12
    weights /= weights.sum(axis=1, keepdims=True)
    centres = (points * weights).sum(axis=1, keepdims=True)
    return np.asarray(np.maximum(4 * (np.abs(points - centres) * weights).sum(axis=1), _LEAST_SPREAD))
