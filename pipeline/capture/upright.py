"""`Uprighting`: up and the floor, for a calibration that may have any way up."""

from collections.abc import Sequence

import cv2
import numpy as np

from vulcam.models.skeleton import Skeleton
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.floor import find_floor
from vulcam.pipeline.capture.take import FROM_Z_UP

_MOST_POSES = 256  # after which the floor stays as it is
# A calibration's own Z and floor are kept where the people agree with them this well.
_MOST_LEAN, _MOST_LIFT = np.radians(12), 0.1
_CAMERA_HEIGHT = 1.2  # metres: a guess, for as long as no feet have been seen
_Z = np.array([0.0, 0.0, 1.0])


class Uprighting:
    """Finds the floor from people's poses, anew each time that their number has doubled."""

    def __init__(self) -> None:
        self._poses: list[Array] = []
        self._next_count, self._is_settled = 1, False
        self._transform: Array | None = None

    def transform(self, cameras: Sequence[CameraModel]) -> Array:
        """As `Take.upright`. Until people tell, the cameras are taken to stand upright."""
        if self._transform is not None:
            return self._transform
        up = -np.mean([camera.orientation[1] for camera in cameras], axis=0)
        up = up / length if (length := np.linalg.norm(up)) else _Z
        centre = np.mean([camera.centre for camera in cameras], axis=0)
        return FROM_Z_UP if up[2] > 0.7 and centre[2] > 0 else _transform(up, up @ centre - _CAMERA_HEIGHT)

    def add(self, places: Array, skeleton: Skeleton) -> None:
        """People x keypoints x 3, with NaN where unknown."""
        if len(self._poses) < _MOST_POSES and not self._is_settled:
            self._poses += [*places[:, : len(skeleton)]]
            if len(self._poses) >= self._next_count:
                self._next_count = min(2 * len(self._poses), _MOST_POSES)
                self._estimate(skeleton)

    def settle(self, skeleton: Skeleton) -> None:
        """Keep the floor that the poses so far give, if they give one."""
        if self._poses and self._estimate(skeleton):
            self._is_settled = True

    def _estimate(self, skeleton: Skeleton) -> bool:
        poses = np.array(self._poses)
        if (floor := find_floor(poses, skeleton)) is None:
            self._poses, self._next_count = [], min(self._next_count, _MOST_POSES // 8)
            return False
        up, level = floor
        middle = np.median(poses[np.isfinite(poses[..., 0])], axis=0)
        lift = middle[2] - (middle @ up - level) * up[2]  # the Z of the floor under the people
        is_as_given = up[2] > np.cos(_MOST_LEAN) and abs(lift) < _MOST_LIFT
        self._transform = FROM_Z_UP if is_as_given else _transform(up, level)
        return True


def _transform(up: Array, level: float) -> Array:
    """By the least turn that takes `up` to Z."""
    axis = np.cross(up, _Z)
    sine = float(np.linalg.norm(axis))
    to_z_up = np.eye(4)
    axis = axis / sine if sine > 1e-9 else np.eye(3)[0]
    to_z_up[:3, :3] = cv2.Rodrigues(axis * np.arctan2(sine, up[2]))[0]
    to_z_up[2, 3] = -level
    return np.asarray(FROM_Z_UP @ to_z_up)
