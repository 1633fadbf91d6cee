"""`Take`: what several cameras show of one moment, and `RoomPose`: one person in it, in metres."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.models.angles import angle_at, angle_between
from vulcam.models.coco import COCO
from vulcam.models.detections import Floats
from vulcam.models.skeleton import Keypoint, Skeleton
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.result import Result
from vulcam.pipeline.rig.body import Body

#: The id, in `Take.views`, of someone whom no second camera confirms.
UNMATCHED = 0
#: `Take.upright` for a calibration with Z up and the floor at 0. It gives (y, z, x), as Pose2Sim does.
FROM_Z_UP = np.eye(4)[[1, 2, 0, 3]]
_DECIMALS, _TIME_DECIMALS = 4, 6


@dataclass(frozen=True, eq=False)
class RoomPose:
    """One person or hand, whichever cameras see them."""

    id: int
    score: float
    #: K x (x, y, z, score): metres, in the calibration's axes. A row is all zeros where it is unknown.
    room: Floats = field(repr=False)
    skeleton: Skeleton = COCO
    side: str | None = None  # of a hand: "left" or "right", the person's own
    owner: int | None = None  # of a hand: its person's id
    #: As in its take.
    upright: NDArray[np.float64] = field(default_factory=FROM_Z_UP.copy, repr=False)

    def __getitem__(self, keypoint: Keypoint) -> Floats:
        """The x, y, z and score of a keypoint, by its name or its row."""
        return np.asarray(self.room[self.skeleton.index(keypoint)])

    def y_up(self) -> Floats:
        """K x (x, y, z, score) like `room`, but with Y up and the floor at 0."""
        turned = self.room.copy()
        turned[:, :3] = self.room[:, :3] @ self.upright[:3, :3].T + self.upright[:3, 3]
        turned[self.room[:, 3] == 0] = 0
        return turned

    def angle(self, joint: Keypoint, between: tuple[Keypoint, Keypoint] | None = None) -> float | None:
        """Degrees at a joint in 3D, from 0 to 180 (straight), as for a `Pose`. None if it is unknown."""
        if between is None:
            return angle_at(
                self.skeleton, joint, self.room[:, 1:], self.room[:, :3], self.upright[1, :3].tolist()
            )
        rows = (self.skeleton.index(joint), *self.skeleton.pair(between))
        return angle_between(self.room[:, 1:], self.room[:, :3], rows)

    def to_dict(self) -> dict[str, Any]:
        room = self.room.astype(float).round(_DECIMALS).tolist()
        record = {"id": self.id, "score": round(self.score, _DECIMALS), "room": room}
        return record if self.side is None else record | {"side": self.side, "owner": self.owner}


@dataclass(frozen=True, eq=False)
class Take:
    """The people at the time of one of the first source's frames."""

    index: int
    timestamp: float
    #: Each source's nearest frame, in the sources' order. Its people have the ids of `poses`, or `UNMATCHED`.
    #: A source that has no frame near this time gives its nearest picture, with nothing found in it.
    views: Sequence[Result] = field(default=(), repr=False)
    poses: list[RoomPose] = field(default_factory=list)  # by id
    hands: list[RoomPose] = field(default_factory=list)
    #: Of each view: its source's name, and its camera, in metres and at the size of its frames.
    names: Sequence[str] = field(default=(), repr=False)
    cameras: Sequence[CameraModel] = field(default=(), repr=False)
    #: 4 x 4, a turn and a shift: from the calibration's axes to ones with Y up and the floor at 0.
    upright: NDArray[np.float64] = field(default_factory=FROM_Z_UP.copy, repr=False)
    bodies: Sequence[Body] = field(default_factory=list, repr=False)  # with the setting `rig`
    #: With the setting `count`: by joint and then by id, the repetitions so far.
    counts: Mapping[str, Mapping[int, int]] = field(default_factory=dict, repr=False)
    everyone: Sequence[int] = field(default=(), repr=False)  # ids, also those that `person` leaves out
    #: By source, why its view was not used, in a few words.
    left_out: Mapping[str, str] = field(default_factory=dict)
    #: Those of the poses and, if they were asked for, the hands, even where there are none.
    skeletons: Mapping[str, Skeleton] = field(default_factory=dict, repr=False)
    duration: float | None = field(default=None, repr=False)  # of the first source's frame
    arrival: float | None = field(default=None, repr=False)  # of the last of its live frames to come

    @property
    def skeleton(self) -> Skeleton:
        """That of the poses, even where there are none."""
        return self.skeletons.get("poses", COCO)

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers, lists and text: a line of `--json`."""
        record: dict[str, Any] = {"frame": self.index, "time": round(self.timestamp, _TIME_DECIMALS)}
        record["poses"] = [pose.to_dict() for pose in self.poses]
        if "hands" in self.skeletons:
            record["hands"] = [hand.to_dict() for hand in self.hands]
        if (skeleton := self.skeleton).names != COCO.names:
            bones = [list(bone) for bone in skeleton.bones]
            record["skeleton"] = {"name": skeleton.name, "names": list(skeleton.names), "bones": bones}
        return record
