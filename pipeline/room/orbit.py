"""The viewpoint of the 3D view. All is in metres, with Y up and the floor at 0."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from vulcam.models.geometry import Extent
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel

_UP = np.array([0.0, 1, 0])
_BODY_MIDDLE = 0.9  # metres above the floor
_USUAL_DISTANCE, _LEAST_RADIUS = 3.0, 2.0  # metres
_EYE_DISTANCE = 2.4  # in radii of the floor, so that none of it is ever behind the eye
# From the floor's centre, the corners of the space in which people are expected.
_WALKED = np.array([(x, y, z) for x in (-1.0, 1) for y in (0, 2) for z in (-1, 1)])
_FILLED = 0.85  # of the picture, which leaves room for labels
_RADIANS_A_PIXEL = 0.008
_STEEPEST = 1.55  # radians. Straight down, the picture would have no up.
_ZOOMS = (0.5, 8.0)


class Floor(NamedTuple):
    """The disc at which the cameras look, and on which they stand."""

    centre: Array
    radius: float

    @classmethod
    def under(cls, cameras: Sequence[CameraModel]) -> Self:
        places = np.array([camera.centre for camera in cameras])
        axes = np.array([camera.orientation[2] for camera in cameras])
        # The point nearest to all the cameras' axes. Parallel ones have none, so it is also drawn
        # a little towards a usual distance along each.
        weights = np.eye(3) - 0.98 * axes[:, :, None] * axes[:, None]
        targets = np.einsum("nij,nj->i", weights, places + _USUAL_DISTANCE * axes)
        centre = np.linalg.solve(weights.sum(axis=0), targets) * (1 - _UP)
        farthest = np.linalg.norm((places - centre) * (1 - _UP), axis=1).max()
        return cls(centre, max(float(farthest), _LEAST_RADIUS))


@dataclass(frozen=True)
class Orbit:
    """How the user has turned the view. It starts above the first camera, and a little to its side."""

    yaw: float = 0.45  # radians about the floor's centre, from the first camera
    pitch: float = 0.4  # radians above the floor
    zoom: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)  # pixels at a zoom of 1

    def turned(self, right: float, down: float) -> Self:
        """After a drag of so many pixels."""
        pitch = min(max(self.pitch + down * _RADIANS_A_PIXEL, 0.0), _STEEPEST)
        return replace(self, yaw=self.yaw - right * _RADIANS_A_PIXEL, pitch=pitch)

    def moved(self, right: float, down: float) -> Self:
        return replace(self, shift=(self.shift[0] + right / self.zoom, self.shift[1] + down / self.zoom))

    def zoomed(self, factor: float) -> Self:
        return replace(self, zoom=min(max(self.zoom * factor, _ZOOMS[0]), _ZOOMS[1]))

    def eye(self, floor: Floor, cameras: Sequence[CameraModel], extent: Extent) -> CameraModel:
        """The camera that takes a picture of `extent` from here.

        Its lens just holds the cameras and the middle of the floor at the start, so turning does not zoom.
        """
        lens = CameraModel("eye", extent, np.eye(3), np.zeros(5), np.zeros(3), np.zeros(3))
        at_start = lens.placed(Orbit()._extrinsics(floor, cameras[0]))
        seen = at_start.project([*(camera.centre for camera in cameras), *(floor.centre + _WALKED)])
        low, high = np.nanmin(seen, axis=0), np.nanmax(seen, axis=0)
        focal = _FILLED * (extent / (high - low)).min()
        matrix = np.diag([self.zoom * focal, self.zoom * focal, 1])
        matrix[:2, 2] = (extent - focal * (low + high)) / 2 + np.multiply(self.shift, self.zoom)
        return replace(lens, matrix=matrix).placed(self._extrinsics(floor, cameras[0]))

    def _extrinsics(self, floor: Floor, first: CameraModel) -> Array:
        x, _, z = first.centre - floor.centre
        yaw = np.arctan2(x, z) + self.yaw
        right = np.array([np.cos(yaw), 0, -np.sin(yaw)])
        ahead = -np.cos(self.pitch) * np.cross(right, _UP) - np.sin(self.pitch) * _UP
        orientation = np.array([right, np.cross(ahead, right), ahead])
        place = floor.centre + _BODY_MIDDLE * _UP - _EYE_DISTANCE * floor.radius * ahead
        return np.column_stack([orientation, -orientation @ place])
