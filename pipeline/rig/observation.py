"""`Observation`: what one frame shows of one person, whether from one camera or from several."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import SIDES
from vulcam.models.lifting import MIDDLES, POINTS, SHOULDERS, SPINE, VECTORS, has_both_ends, point_rows
from vulcam.models.skeleton import Skeleton
from vulcam.models.vectors import Array, unit
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.rig.face import shapes_of
from vulcam.pipeline.rig.hands import HAND_POINTS, HAND_VECTORS
from vulcam.pipeline.rig.vector import Vector, vectors_of

ANKLES = [POINTS.index(f"{side}_ankle") for side in SIDES]
_HAND_SECONDS = 0.03, 0.03
_FURTHEST = 1e6  # in metres or pixels. A point beyond it is an error.


class Places(NamedTuple):
    """Where a person is seen, in metres."""

    middles: Array  # of the segments
    ankles: list[Vector]
    camera: Vector | None = None  # With only one, where it stands.
    ankle_level: float | None = None  # With only one, the height at which their ankles have usually stood.


class Observation(NamedTuple):
    """Y is up. `directions`, `is_seen` and `lengths` have an entry for each segment of `models.lifting`."""

    directions: list[Vector]
    is_seen: list[bool]
    places: Places | None  # None if too little is seen to tell
    hands: Array  # the `HAND_VECTORS` of the left and of the right, in any unit
    has_hands: list[bool]
    hand_seconds: Sequence[float]  # over which each hand needs averaging
    shapes: Array | None  # the face's blend shapes
    lengths: Array | None = None  # With several cameras, in metres, or 0 where unknown.

    @property
    def is_monocular(self) -> bool:
        """Whether it is from one camera, so that depths are guesses."""
        return self.lengths is None


class PointsInRoom(Protocol):
    """A person or a hand in a take."""

    @property
    def id(self) -> int: ...
    @property
    def skeleton(self) -> Skeleton: ...
    def y_up(self) -> NDArray[Any]: ...


class SeveralViews(Protocol):
    """What `Pipeline.capture` yields."""

    @property
    def index(self) -> int: ...
    @property
    def timestamp(self) -> float: ...
    @property
    def poses(self) -> Sequence[PointsInRoom]: ...
    @property
    def hands(self) -> Sequence[Any]: ...
    @property
    def views(self) -> Sequence[Result]: ...


def is_ordinary(numbers: Array) -> bool:
    """Whether none is NaN, infinite or absurdly large."""
    return bool(np.vdot(numbers, numbers) < _FURTHEST**2)


def usable(rows: NDArray[Any]) -> Array:
    """A copy in which each row that is not ordinary is all zeros."""
    copy = rows.astype(np.float64)
    return (
        copy if is_ordinary(copy) else np.where(np.abs(copy).max(axis=1, keepdims=True) < _FURTHEST, copy, 0)
    )


def observe_in_room(pose: PointsInRoom, take: SeveralViews, faces: Sequence[Pose]) -> Observation:
    """`faces` are those of all views. The one that is seen most squarely gives the expression."""
    rows = point_rows(pose.skeleton.names)
    points = usable(pose.y_up().take(rows, 0))
    vectors = VECTORS.dot(points[:, :3])
    lengths = np.sqrt(np.vecdot(vectors, vectors)) * has_both_ends((points[:, 3] > 0) & (rows >= 0))
    is_seen = (lengths > 1e-6).tolist()
    has_trunk = any(is_seen[SPINE : SHOULDERS + 1])
    places = Places(MIDDLES.dot(points[:, :3]), vectors_of(points[ANKLES, :3])) if has_trunk else None
    hands, has_hands = np.zeros((2, len(HAND_VECTORS), 3)), [False, False]
    for hand in take.hands:
        if hand.owner == pose.id and hand.side in SIDES and len(own := usable(hand.y_up())) == HAND_POINTS:
            side = SIDES.index(hand.side)
            hands[side] = HAND_VECTORS.dot(own[:, :3])
            has_hands[side] = bool(own[:, 3].all() and hands[side, 0].any())
    own_faces = (face for face in faces if face.owner == pose.id and face.head is not None)
    shapes = shapes_of(max(own_faces, key=lambda face: np.asarray(face.head)[2, 2], default=None))
    directions = vectors_of(unit(vectors))
    return Observation(directions, is_seen, places, hands, has_hands, _HAND_SECONDS, shapes, lengths)
