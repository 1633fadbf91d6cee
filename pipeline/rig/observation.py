"""`Observation`: what one frame shows of one person, whether from one camera or from several."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import SIDES
from vulcam.models.lifting import MIDDLES, POINTS, SHOULDERS, SPINE, VECTORS, has_both_ends, point_rows
from vulcam.models.skeleton import Skeleton
from vulcam.models.vectors import Array, Flags, unit
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.rig.face import shapes_of
from vulcam.pipeline.rig.hands import HAND_POINTS, HAND_VECTORS

ANKLES = [POINTS.index(f"{side}_ankle") for side in SIDES]
_FURTHEST = 1e6  # in metres or pixels. A point beyond it is an error.


class Places(NamedTuple):
    """Where a person is seen, in metres."""

    middles: Array  # of the segments
    ankles: Array
    camera: Array | None = None  # With only one, where it stands. Distances from it are then rough.
    ankle_level: float | None = None  # With only one, the height at which ankles have usually stood.


class Observation(NamedTuple):
    """Y is up. `directions`, `is_seen` and `lengths` have a row for each segment of `models.lifting`."""

    directions: Array
    is_seen: Flags
    hands: Array  # the `HAND_VECTORS` of the left and of the right, in any unit
    has_hands: Flags
    shapes: Array | None  # the face's blend shapes
    places: Places | None = None  # None if too little is seen to tell
    lengths: Array | None = None  # With several cameras, in metres, or 0 where unknown.
    hand_seconds: Array | None = None  # over which each hand needs averaging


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


def usable(rows: NDArray[Any]) -> Array:
    """A copy in which each row that holds something other than ordinary numbers is all zeros."""
    return np.where(np.abs(rows).max(axis=-1, keepdims=True) < _FURTHEST, rows, np.float64(0))


def face_shapes(face: Pose | None, *, mirrored: bool = False) -> Array | None:
    if face is None or not face.blendshapes:
        return None
    return usable(shapes_of(face.blendshapes, mirrored=mirrored))


def observe_in_room(pose: PointsInRoom, take: SeveralViews, faces: Sequence[Pose]) -> Observation:
    """`faces` are those of all views. The one that is seen most squarely gives the expression."""
    rows = point_rows(pose.skeleton)
    points = usable(pose.y_up()[rows])
    vectors = VECTORS @ points[:, :3]
    is_seen = has_both_ends((points[:, 3] > 0) & (rows >= 0)) & vectors.any(axis=1)
    hands, has_hands = np.zeros((2, HAND_POINTS, 3)), np.zeros(2, bool)
    for hand in take.hands:
        if hand.owner == pose.id and hand.side in SIDES and len(own := usable(hand.y_up())) == HAND_POINTS:
            hands[side := SIDES.index(hand.side)], has_hands[side] = own[:, :3], own[:, 3].all()
    own_faces = (face for face in faces if face.owner == pose.id and face.head is not None)
    face = max(own_faces, key=lambda face: np.asarray(face.head)[2, 2], default=None)
    has_trunk = is_seen[SPINE : SHOULDERS + 1].any()
    places = Places(MIDDLES @ points[:, :3], points[ANKLES, :3]) if has_trunk else None
    lengths = np.sqrt(np.vecdot(vectors, vectors)) * is_seen
    return Observation(
        unit(vectors), is_seen, HAND_VECTORS @ hands, has_hands, face_shapes(face), places, lengths
    )
