"""From poses and boxes to the discs that hold heads, each with a grade of how sure it is."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import COCO
from vulcam.models.detections import Detections, Floats, boxes_of, points_of
from vulcam.pipeline.inference.turns import FACE, SHOULDERS
from vulcam.pipeline.privacy.pairs import Rows, pairs_in_groups
from vulcam.pipeline.privacy.search import is_clear


class Grade(IntEnum):
    FAINT = 0  # most such are furniture
    LIKELY = 1
    CLEAR = 2


#: Places are x + iy, in pixels of the frame. The fields from `track` on are filled in by tracks.py.
HEAD = np.dtype(
    [
        ("frame", np.intp),  # its scene's position in the batch
        ("centre", np.complex64),
        ("radius", np.float32),
        ("nose", np.complex64),
        ("grade", np.int8),
        ("score", np.float32),
        ("box", np.float32, 4),  # of the body; zeros if no pose gave the head
        ("angle", np.float32),  # that turns a crop of the body upright
        ("track", np.int64),
        ("velocity", np.complex64),  # a second
        ("usual_radius", np.float32),
        ("cover_radius", np.float32),  # at least `radius`, and slow to shrink
        ("hold", np.float32),  # for how many seconds its cover reaches beyond a detection
        ("age", np.float32),  # seconds since its track began
        ("unseen", np.float32),  # since it was last seen
        ("unsure", np.float32),  # since it was last clear; infinite if it never was
        ("unlikely", np.float32),  # and since it was last more than faint
        ("steady", np.float32),  # since it was last lost, or touched another head
    ],
    align=True,
)
Heads = NDArray[Any]
NO_HEADS: Heads = np.zeros(0, HEAD)

#: The least score of a face that is covered at all, and those from which it is likely and clear.
FACE_SCORES = 0.3, 0.5, 0.8
# A face of so many pixels has detail enough for a high score: a weaker one is a chest, a hand or a wall.
_LARGE_FACE, _LARGE_FACE_SCORES = 128, (0.8, 0.8, 0.9)
# Any of these is enough: a pose's score, its box's, or their geometric mean.
_LIKELY_POSE, _LIKELY_BOX, _LIKELY_BOTH = 0.5, 0.3, 0.2
_EARS = slice(3, 5)  # of `FACE`
_KNEES = [COCO.index("left_knee"), COCO.index("right_knee")]
_USABLE = 0.3  # the score of a head's best keypoint, under which its place is not trusted
# A head's radius is at least each of these multiples: of its keypoints' reach, of the way from it to the
# shoulders, and of the long side of the person's box.
_BY_FACE, _BY_NECK, _BY_BOX = 1.9, 0.8, 0.1
_MOST_BY_BOX = 0.2  # and at most this one of the last, if the body is seen down to a knee
_BY_FACE_BOX = 1.0  # and without a pose, of the long side of the face's box, which in profile is at its front
# Of the smaller radius: centres that are nearer, or a nose and a face's centre, are one head's.
_SAME_HEAD, _SAME_NOSE = 0.55, 0.35
MOST_SIZE_RATIO = 2.0  # of two discs on one head
_CORE = 0.65  # of a disc's radius: what must stay covered when it is merged into another
_NEIGHBOUR_SIZE = 1.3  # radii of a pose's head: the most that another in its box is taken to have
_HEADROOM = 1.4  # radii of the head: so much of a box above its pose may hold another head


def heads_in(poses: Detections, boxes: Detections) -> Heads:
    """In the order of their frames. `poses` are those of search.py, and `boxes` hold a face or a head each.

    A box's top is covered if its head is unsure, is one that a better pose has too, or lies well below that
    top: where somebody stands behind another, the pose model often sees only the one in front.
    """
    on_poses, usable = on_keypoints(poses)
    order = (-on_poses["score"]).argsort(kind="stable")
    order = order[usable[order]]
    heads, rows = _merged(np.concatenate([on_poses[order], _on_boxes(boxes)]))
    if poses:
        rows = order[rows[rows < len(order)]]
        is_unsure = np.ones(len(poses), bool)
        is_unsure[rows] = _headroom(poses)[rows] >= _HEADROOM * on_poses["radius"][rows]
        # A turned view may hold an upright person, and then its top is their side.
        is_unsure &= ~usable | (poses.extras["turn"] == 0)
        if is_unsure.any():
            limits = np.where(usable, _NEIGHBOUR_SIZE * on_poses["radius"], np.inf)
            heads = np.concatenate([heads, _on_tops(poses.where(is_unsure), limits[is_unsure])])
    heads["grade"][_span_clear_heads(heads)] = Grade.FAINT
    return heads[heads["frame"].argsort(kind="stable")]


@np.errstate(invalid="ignore")  # A pose that is not a number is not usable.
def on_keypoints(poses: Detections) -> tuple[Heads, NDArray[np.bool_]]:
    """A disc on each pose's head, and whether its keypoints are sure enough to go by.

    From behind or in profile the keypoints lie close, so the body gives the size.
    """
    if poses.keypoints is None or not poses:
        return NO_HEADS, np.zeros(0, bool)
    face, shoulders, boxes = poses.keypoints[:, FACE], poses.keypoints[:, SHOULDERS], boxes_of(poses)
    best = face[np.arange(len(face)), face[..., 2].argmax(axis=1)]
    lengths = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    # Where people overlap, one pose may take keypoints from two heads. A body's length shows that.
    has_knee = poses.keypoints[:, _KNEES, 2].max(axis=1) >= _LIKELY_POSE
    limits = np.where(has_knee, _MOST_BY_BOX * lengths, np.inf)
    is_near = np.abs(points_of(face) - points_of(best)[:, None]) <= limits[:, None]
    counts = (is_near & (face[..., 2] >= best[:, 2:] / 3))[..., None]
    low = face[..., :2].min(axis=1, where=counts, initial=np.inf) @ (1, 1j)
    high = face[..., :2].max(axis=1, where=counts, initial=-np.inf) @ (1, 1j)
    # In profile the keypoints lie in the front half of the head, and the ears are nearer to its middle.
    centres = (low + high) / 2
    centres += (points_of(face[:, _EARS].mean(axis=1)) - centres) * counts[:, _EARS].all(axis=(1, 2)) / 2
    necks = points_of(shoulders.mean(axis=1)) - centres
    sizes = [
        _BY_FACE * np.abs(high - low) / 2,
        _BY_NECK * np.abs(necks) * (shoulders[..., 2].min(axis=1) >= _USABLE),
        _BY_BOX * lengths,
    ]
    radii, box_scores = np.minimum(np.max(sizes, axis=0), limits), poses.extras["box_score"]
    both = np.sqrt(poses.scores * box_scores)
    is_likely = (poses.scores >= _LIKELY_POSE) | (box_scores >= _LIKELY_BOX) | (both >= _LIKELY_BOTH)
    heads = _heads(poses, centres, radii, is_likely.astype(int) + is_clear(poses))
    heads["score"], heads["box"], heads["angle"] = both, boxes, np.angle(necks / 1j)
    heads["nose"] = points_of(face)[:, 0]
    return heads, best[:, 2] >= _USABLE


def has_body(heads: Heads) -> NDArray[np.bool_]:
    return np.asarray(heads["box"].any(axis=1))


def _heads(found: Detections, centres: np.ndarray, radii: Floats, grades: np.ndarray) -> Heads:
    heads = np.zeros(len(found), HEAD)
    heads["frame"], heads["score"] = found.extras["frame"], found.scores
    heads["centre"], heads["radius"], heads["grade"] = centres, np.maximum(radii, 1), grades
    heads["nose"] = centres
    return heads


def _on_boxes(found: Detections) -> Heads:
    """Best first, a disc that holds all of each box, and the hair around a face."""
    if not found:
        return NO_HEADS
    found = found.best_first()
    low, high = (boxes_of(found)[:, ::2] + 1j * boxes_of(found)[:, 1::2]).T
    radii = _BY_FACE_BOX * np.maximum((high - low).real, (high - low).imag)
    bounds = np.where(radii[:, None] < _LARGE_FACE, FACE_SCORES, _LARGE_FACE_SCORES).astype(np.float32)
    grades = (found.scores[:, None] >= bounds).sum(axis=1) - 1
    return np.asarray(_heads(found, (low + high) / 2, radii, grades)[grades >= Grade.FAINT])


def _merged(heads: Heads) -> tuple[Heads, Rows]:
    """Less those that repeat an earlier one, which grows to hold them. Also gives the rows that are kept."""
    centres, radii = heads["centre"], heads["radius"]
    first, second = pairs_in_groups(heads["frame"], heads["frame"])
    gaps = np.abs(centres[first] - centres[second])
    is_face = ~has_body(heads)
    nose_gaps = np.where(is_face[second], np.abs(heads["nose"][first] - heads["nose"][second]), np.inf)
    apart = np.minimum(gaps / _SAME_HEAD, nose_gaps / _SAME_NOSE)
    smaller, larger = np.sort([radii[first], radii[second]], axis=0)
    is_duplicate = (first < second) & (apart < smaller) & (larger < MOST_SIZE_RATIO * smaller)
    first, second, gaps = first[is_duplicate], second[is_duplicate], gaps[is_duplicate]
    is_kept = np.ones(len(heads), bool)
    is_kept[second] = False
    # Each goes into the best of its duplicates alone, and never into one that may go itself.
    (pairs,) = is_kept[first].nonzero()
    pairs = pairs[np.unique(second[pairs], return_index=True)[1]]
    first, second, gaps = first[pairs], second[pairs], gaps[pairs]
    is_kept[:] = True
    is_kept[second] = False
    # A weaker pose's size is not to be trusted over a better one's.
    counts = is_face[second] | (heads["grade"][second] >= heads["grade"][first])
    np.maximum.at(radii, first, (gaps + _CORE * radii[second]) * counts)
    np.maximum.at(heads["grade"], first, heads["grade"][second])
    return heads[is_kept], is_kept.nonzero()[0]


def _span_clear_heads(heads: Heads) -> Rows:
    """The likely ones that have a far smaller, clear head well inside them, and so cannot be heads too."""
    (likely,), (clear,) = ((heads["grade"] == grade).nonzero() for grade in (Grade.LIKELY, Grade.CLEAR))
    first, second = pairs_in_groups(heads["frame"][likely], heads["frame"][clear])
    outer, inner, centres, radii = likely[first], clear[second], heads["centre"], heads["radius"]
    is_inside = np.abs(centres[outer] - centres[inner]) < _CORE * radii[outer]
    return np.asarray(outer[is_inside & (radii[outer] > MOST_SIZE_RATIO * radii[inner])])


def _headroom(poses: Detections) -> Floats:
    """From each box's top down to its highest usable keypoint, as the detector saw it."""
    assert poses.keypoints is not None
    back, boxes = (-1j) ** poses.extras["turn"][:, None], boxes_of(poses)
    depths, is_usable = (points_of(poses.keypoints) * back).imag, poses.keypoints[..., 2] >= _USABLE
    tops = ((boxes[:, ::2] + 1j * boxes[:, 1::2]) * back).imag.min(axis=1)
    return np.asarray(depths.min(axis=1, where=is_usable, initial=np.inf) - tops)


def _on_tops(poses: Detections, most_radii: Floats) -> Heads:
    """A disc at the end of each box where its head is most likely to be, as the detector saw it."""
    boxes, turns, scores = boxes_of(poses), poses.extras["turn"], poses.extras["box_score"]
    low, high = (boxes[:, ::2] + 1j * boxes[:, 1::2]).T
    sides = high - low
    widths, heights = np.where(turns % 2, [sides.imag, sides.real], [sides.real, sides.imag])
    # A standing person's head is a seventh of their height, and a close-up's is half of it or more.
    radii = np.minimum(np.maximum(0.35 * widths, 0.12 * heights), np.minimum(0.5 * heights, most_radii))
    centres = (low + high) / 2 + 1j * (0.7 * radii - heights / 2) * 1j**turns
    return _heads(poses.changed(scores=scores / 2), centres, radii, scores >= _LIKELY_BOX)
