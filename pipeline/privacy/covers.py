"""The shapes that `anonymise` paints, and how they outlast a head that is lost.

A cover is a line with round ends: a row of x0, y0, x1, y1 and a radius, in pixels of the frame.
"""

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Detections, Floats, boxes_of, points_of
from vulcam.pipeline.inference.suppression import box_nms
from vulcam.pipeline.inference.turns import FACE, SHOULDERS
from vulcam.pipeline.masks.guard import HOLD_SECONDS

NO_TRACKS = np.zeros((0, 8), np.float32)
_USABLE = 0.3  # the score of a head's best keypoint, under which its place is not trusted
# A head's radius is at least each of these multiples: of its keypoints' reach, of the way from it to the
# shoulders, and of the long side of the person's box.
_BY_FACE, _BY_NECK, _BY_BOX = 2.0, 0.85, 0.1
_SAME_HEAD = 0.5  # the overlap of the squares around two discs
_HEADROOM = 1.0  # radii of the head: so much of a box above its pose may hold another head
_DRIFT = 0.5  # radii a second, by which a lost head's cover grows


def on_people(poses: Detections) -> Floats:
    """A cover for each pose, which has its detector's box and the `turn` of search.py.

    A box's top is covered if its head is unsure, is one that a better pose has too, or lies well below that
    top: where somebody stands behind another, the pose model often sees only the one in front.
    """
    if poses.keypoints is None:
        return NO_TRACKS[:, :5]
    (usable,) = (poses.keypoints[:, FACE, 2].max(axis=1) >= _USABLE).nonzero()
    discs = _on_heads(poses.keypoints[usable], boxes_of(poses)[usable])
    heads = Detections(
        scores=(poses.scores * poses.extras["box_score"])[usable],
        boxes=discs[:, :4] + discs[:, 4:] * np.array([-1, -1, 1, 1], np.float32),
        extras={"disc": discs, "pose": usable},
    )
    heads = box_nms(heads, _SAME_HEAD)
    rows, discs = heads.extras["pose"], heads.extras["disc"]
    is_unsure = np.ones(len(poses), bool)
    is_unsure[rows[_headroom(poses)[rows] < _HEADROOM * discs[:, 4]]] = False
    if not is_unsure.any():
        return discs
    return np.concatenate([discs, _on_tops(boxes_of(poses)[is_unsure], poses.extras["turn"][is_unsure])])


def _headroom(poses: Detections) -> Floats:
    """From each box's top down to its highest usable keypoint, as the detector saw it."""
    assert poses.keypoints is not None
    back, boxes = (-1j) ** poses.extras["turn"][:, None], boxes_of(poses)
    depths, is_usable = (points_of(poses.keypoints) * back).imag, poses.keypoints[..., 2] >= _USABLE
    tops = ((boxes[:, ::2] + 1j * boxes[:, 1::2]) * back).imag.min(axis=1)
    return np.asarray(depths.min(axis=1, where=is_usable, initial=np.inf) - tops)


def _on_heads(keypoints: Floats, boxes: Floats) -> Floats:
    """A disc on each head. From behind or in profile the keypoints lie close, so the body gives its size."""
    face, shoulders = keypoints[:, FACE], keypoints[:, SHOULDERS]
    counts = face[..., 2:] >= _USABLE / 2
    low = face[..., :2].min(axis=1, where=counts, initial=np.inf)
    high = face[..., :2].max(axis=1, where=counts, initial=-np.inf)
    centres = (low + high) / 2
    necks = np.hypot(*(shoulders[..., :2].mean(axis=1) - centres).T) * (
        shoulders[..., 2].min(axis=1) >= _USABLE
    )
    sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    radii = np.max([_BY_FACE * np.hypot(*(high - centres).T), _BY_NECK * necks, _BY_BOX * sizes], axis=0)
    return np.column_stack([centres, centres, radii])


def _on_tops(boxes: Floats, turns: NDArray[np.intp]) -> Floats:
    """A bar across the end of each box where its head is most likely to be, after so many quarter turns."""
    low, high = (boxes[:, ::2] + 1j * boxes[:, 1::2]).T
    rightwards, sides = 1j**turns, high - low
    widths, heights = np.where(turns % 2, [sides.imag, sides.real], [sides.real, sides.imag])
    # A standing person's head is a seventh of their height, and a close-up's is half of it or more.
    radii = np.minimum(np.maximum(0.35 * widths, 0.12 * heights), 0.5 * heights)
    reach, depth = np.maximum(widths / 2 - radii, 0), 1j * (0.7 * radii - heights / 2)
    start, end = ((low + high) / 2 + (depth + side) * rightwards for side in (-reach, reach))
    return np.column_stack([start.real, start.imag, end.real, end.imag, radii])


def on_boxes(boxes: Floats) -> Floats:
    """A disc that holds all of each box."""
    centres = _middles(boxes)
    return np.column_stack([centres, centres, np.hypot(*(boxes[:, 2:] - centres).T)])


def with_lost(covers: Floats, before: Floats, seconds: float) -> Floats:
    """This frame's covers, and those of heads that were lost a moment ago, drawn out the way they went.

    Each has three more columns: its velocity in x and y, and the seconds since its head was last seen.
    `before` is what this returned for the previous frame.
    """
    tracks = np.pad(covers, ((0, 0), (0, 3)))
    is_lost = before[:, 7] < HOLD_SECONDS
    # Each new cover carries on the nearest old one, and no other: a neighbour must not end a hold.
    rows, nearest = _nearest(_middles(covers), _middles(before), covers[:, 4])
    old = before[nearest]
    is_same = covers[rows, 4] > 0.7 * old[:, 4]
    is_lost[nearest[is_same]] = False
    is_followed = is_same & (old[:, 7] == 0)
    rows, old = rows[is_followed], old[is_followed]
    tracks[rows, 5:7] = 0.7 * old[:, 5:7] + 0.3 * (_middles(covers[rows]) - _middles(old)) / seconds
    lost = before[is_lost]
    elapsed = min(seconds, HOLD_SECONDS)
    lost[:, 2:4] += lost[:, 5:7] * elapsed
    lost[:, 4] *= 1 + _DRIFT * elapsed
    lost[:, 7] += seconds
    return np.concatenate([tracks, lost])


def _nearest(points: Floats, others: Floats, reaches: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of the points that have one of the others within their reach, and the row of the nearest.

    Only pairs that are within reach in x are compared, which in a crowd is a small share of all pairs.
    """
    order = others[:, 0].argsort(kind="stable")
    first, last = np.searchsorted(others[order, 0], [points[:, 0] - reaches, points[:, 0] + reaches])
    rows = np.arange(len(points)).repeat(last - first)
    columns = order[first[rows] + np.arange(len(rows)) - rows.searchsorted(rows)]
    gaps = np.hypot(*(points[rows] - others[columns]).T)
    (pairs,) = (gaps < reaches[rows]).nonzero()
    pairs = pairs[gaps[pairs].argsort(kind="stable")]
    matched, closest = np.unique(rows[pairs], return_index=True)
    return matched, columns[pairs[closest]]


def _middles(covers: Floats) -> Floats:
    return (covers[:, :2] + covers[:, 2:4]) / 2
