"""Shares a picture out among people, by drawing a rough figure on each pose and measuring from it."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import cv2
import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.detections import Detections, Floats, boxes_of, grown, points_of
from vulcam.models.geometry import Affine, Extent, with_long_side
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.effects.maps import covered

_SIDE = 256  # the long one, of the picture on which figures are drawn
_FACE = ("nose", "left_eye", "right_eye", "left_ear", "right_ear")
# Lengths are in trunks, from the shoulders to the hips. A limb has its two joints, its length and its radius.
_LEGS = (("hip", "knee", 0.85, 0.16), ("knee", "ankle", 0.8, 0.11))
_ARMS = (("shoulder", "elbow", 0.6, 0.1), ("elbow", "wrist", 0.5, 0.08))
_SHOULDERS, _FACE_WIDTH, _HEAD_RADIUS, _TRUNK_RADIUS = 0.7, 0.3, 0.23, 0.14
_EXTREMITY = 0.3  # how far a hand or a foot goes on, as a share of the limb before it
_UNSEEN_TRUNK = 1.3  # how far down a body goes where its hips are not seen
_REACH = 0.15  # how far from their figure a person may show outside their box
_LEAST_REACH = 2  # in pixels of the figures' picture
_BOX_GROWTH = 0.05
_CORE_RADIUS = 0.2  # of a box's shorter side
_FRACTION_BITS = 4


class _Shape(NamedTuple):
    """The convex hull of some points, widened by a radius."""

    points: list[complex]
    radius: float
    is_head: bool = False


def nearness(people: Detections, source: Extent) -> tuple[Floats, Floats]:
    """On a small picture of the frame: a score for the first person, and one for all else."""
    extent = with_long_side(source, _SIDE)
    people = people.moved(Affine.resizing(source, extent))
    boxes, sizes = boxes_of(people), []
    shapes: list[tuple[int, float, int, _Shape]] = []
    is_bridged = people.extras.get("bridged", np.zeros(len(people), bool))
    for row, box in enumerate(boxes):
        joints = _sure_joints(people, row)
        sizes.append(size := _trunk_length(joints))
        figure = _figure(joints, size) if size else _core(box)
        # A head that was found is in view. Otherwise, whoever reaches further down is usually in front.
        # Somebody who is only filled in is probably behind the others.
        shapes += [(-1 if is_bridged[row] else shape.is_head, float(box[3]), row, shape) for shape in figure]
    owners = np.zeros(extent[::-1], np.uint8)
    for *_, row, shape in sorted(shapes, key=lambda each: each[:3]):
        _draw(owners, shape, 2 if row else 1)
    own, others = _distances(owners == 1), _distances(owners == 2)
    # Somebody who has not been found must not show either. But a face or a hand does not bound its body.
    if people.keypoints is None or people.skeleton is None or "left_shoulder" in people.skeleton.names:
        is_outside = ~covered(grown(boxes[:1], _BOX_GROWTH), extent, owners.shape)
        np.minimum(others, max(_REACH * sizes[0], _LEAST_REACH), out=others, where=is_outside)
    return -own, -others


def _sure_joints(people: Detections, row: int) -> dict[str, complex]:
    if people.keypoints is None or people.skeleton is None:
        return {}
    keypoints = people.keypoints[row]
    named = zip(people.skeleton.names, points_of(keypoints).tolist(), keypoints[:, 2].tolist(), strict=True)
    return {name: point for name, point, score in named if score >= SURE_SCORE}


def _pair(joints: dict[str, complex], joint: str) -> list[complex]:
    return [joints[name] for side in SIDES if (name := f"{side}_{joint}") in joints]


def _trunk_length(joints: dict[str, complex]) -> float:
    """The second largest estimate, since any part may be foreshortened or misplaced. 0 if there is none."""
    bones = [("shoulder", "hip", 1.0, 0.0), *_LEGS, *_ARMS]
    spans = [
        (f"{side}_{start}", f"{side}_{end}", length) for start, end, length, _ in bones for side in SIDES
    ]
    spans += [("left_shoulder", "right_shoulder", _SHOULDERS), ("left_ear", "right_ear", _FACE_WIDTH)]
    spans += [("left_eye", "right_eye", _FACE_WIDTH * 0.4)]
    spans += [("nose", f"{side}_ear", _FACE_WIDTH * 0.8) for side in SIDES]
    sizes = [
        abs(joints[start] - joints[end]) / length
        for start, end, length in spans
        if {start, end} <= joints.keys()
    ]
    return sorted(sizes)[-2:][0] if sizes else 0.0


def _figure(joints: dict[str, complex], size: float) -> Iterator[_Shape]:
    face, shoulders = [joints[name] for name in _FACE if name in joints], _pair(joints, "shoulder")
    face += _pair(joints, "ear")  # They count twice, since they lie nearer to the head's middle.
    head = [sum(face) / len(face)] if face else []
    if head:
        yield _Shape(head, _HEAD_RADIUS * size, is_head=True)
    top = shoulders or [
        each + size * complex(side * _SHOULDERS / 2, 0.5) for each in head for side in (-1, 1)
    ]
    if top:
        hips = _pair(joints, "hip") or [each + 1j * _UNSEEN_TRUNK * size for each in top]
        yield _Shape([*top, *hips], _TRUNK_RADIUS * size)
        yield _Shape([*head, sum(top) / len(top)], _TRUNK_RADIUS * size)
    for limb in (_LEGS, _ARMS):
        for side in SIDES:
            for (first, last, _, radius), further in zip(limb, (0, _EXTREMITY), strict=True):
                start, end = joints.get(f"{side}_{first}"), joints.get(f"{side}_{last}")
                if start is not None and end is not None:
                    yield _Shape([start, end + further * (end - start)], radius * size)


def _core(box: Floats) -> Iterator[_Shape]:
    """For somebody without a pose: the middle of their box."""
    x0, y0, x1, y1 = box.tolist()
    radius, middle = _CORE_RADIUS * min(x1 - x0, y1 - y0), complex(x0 + x1, y0 + y1) / 2
    half = (1j * (y1 - y0) / 2 - 1j * radius) if y1 - y0 > x1 - x0 else (x1 - x0) / 2 - radius
    yield _Shape([middle - half, middle + half], radius)


def _draw(canvas: np.ndarray, shape: _Shape, value: int) -> None:
    corners = np.array(shape.points).view(float).reshape(-1, 2)
    corners = np.fmin(np.fmax(corners, -4 * _SIDE), 4 * _SIDE)  # This also replaces NaN.
    hull = cv2.convexHull(np.rint(corners * 2**_FRACTION_BITS).astype(np.int32))
    width = min(max(round(2 * shape.radius), 1), 2 * _SIDE)
    cv2.fillConvexPoly(canvas, hull, [value], shift=_FRACTION_BITS)
    cv2.polylines(canvas, [hull], True, [value], width, shift=_FRACTION_BITS)


def _distances(is_inside: np.ndarray) -> Floats:
    """To the nearest pixel that is inside."""
    distances = cv2.distanceTransform((~is_inside).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    return cast(Floats, np.minimum(distances, 2 * _SIDE))
