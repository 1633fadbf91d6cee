"""One calibrated camera, in OpenCV's conventions."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from vulcam.errors import UsageError
from vulcam.models.geometry import Extent
from vulcam.models.vectors import Array

_CODEC_BLOCK = 16  # Encoders round a picture's sides to this many pixels, as from 1080 to 1088.
# OpenCV's default of five iterations leaves a wide lens's corners several pixels off.
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 5 has merged the two.
_RADII = np.tan(np.radians(np.linspace(0, 89.5, 1000)))  # normalised; at these a lens is tabulated
_NEAR_ENOUGH = 0.05  # pixels, between a point and the projection of its ray
_REFINEMENTS = 8


@dataclass(frozen=True, eq=False)
class CameraModel:
    """A point of the room is at `orientation @ point + translation` for it: x right, y down, z ahead.

    Normalised coordinates are x / z and y / z. The top left pixel's centre is (0, 0).
    """

    name: str
    size: Extent
    matrix: Array = field(repr=False)  # 3 x 3, in pixels
    distortions: Array = field(repr=False)  # k1, k2, p1, p2, perhaps k3 to k6; for a fisheye, k1 to k4
    rotation: Array  # a Rodrigues vector
    translation: Array
    fisheye: bool = False

    def __post_init__(self) -> None:
        for name in ("matrix", "distortions", "rotation", "translation"):
            object.__setattr__(self, name, np.array(getattr(self, name), np.float64))

    @classmethod
    def pinhole(cls, name: str, size: Extent, fov: float) -> Self:
        """At the origin, with no distortion, and with its axis through the picture's middle."""
        focal = max(size) / 2 / np.tan(np.radians(fov) / 2)
        matrix = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
        return cls(name, size, matrix, np.zeros(5), np.zeros(3), np.zeros(3))

    @cached_property
    def orientation(self) -> Array:
        """`rotation` as a matrix. Its rows are the camera's right, down and ahead, in the room."""
        return np.asarray(cv2.Rodrigues(self.rotation)[0], np.float64)

    @cached_property
    def extrinsics(self) -> Array:
        """3 x 4: from the room's homogeneous points to the camera's axes."""
        return np.column_stack([self.orientation, self.translation])

    @cached_property
    def centre(self) -> Array:
        """Where it stands in the room."""
        return np.asarray(-self.translation @ self.orientation)

    @cached_property
    def focal(self) -> float:
        """Pixels for each unit of normalised coordinates."""
        return float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    @property
    def fov(self) -> float:
        """Degrees across the picture's long side."""
        ends = np.tile(self.matrix[:2, 2], (2, 1))
        ends[:, np.argmax(self.size)] = -0.5, max(self.size) - 0.5
        radii = np.linalg.norm(self.undistorted(ends), axis=1)
        if self._is_distorted:
            radii = np.fmin(radii, self._radial_table[0][-1])
        return float(np.degrees(np.arctan(radii).sum()))

    def project(self, points: ArrayLike) -> Array:
        """Pixels (... x 2) of points of the room (... x 3).

        NaN for what is not in front of the camera, or is farther from its axis than its distortions hold.
        """
        local = np.asarray(points, np.float64) @ self.orientation.T + self.translation
        local = local / np.where(local[..., 2:] > 0, local[..., 2:], np.nan)
        if not self._is_distorted or not local.size:
            return np.asarray(local @ self.matrix[:2].T)
        is_within = np.hypot(local[..., :1], local[..., 1:2]) <= self._radial_table[0][-1]
        return np.where(is_within, self._distorted(local[..., :2]), np.nan)

    def undistorted(self, pixels: ArrayLike) -> Array:
        """Normalised coordinates (... x 2) of pixels (... x 2). NaN stays, and is for a pixel with no ray."""
        points = np.ascontiguousarray(pixels, np.float64)
        if not self._is_distorted or not points.size:
            return (points - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        found = self._opencvs_rays(points)
        if not self._suits_opencv and (is_wrong := self._misses(found, points)).any():
            found[is_wrong] = self._tabulated_rays(points[is_wrong])
        return found

    def resized(self, size: Extent) -> Self:
        """The same camera for footage that was scaled, or that an encoder padded or trimmed.

        Raises `UsageError` for another shape of picture, of which nothing tells how it was cropped.
        """
        if tuple(size) == tuple(self.size):
            return self
        if not self.has_shape_of(size):
            raise UsageError(
                f"Camera {self.name} was calibrated at {self.size[0]}x{self.size[1]}, and its footage has "
                f"another shape, {size[0]}x{size[1]}. Film in the calibrated shape, or calibrate again."
            )
        # Padding is at the right or the bottom, so it moves no pixel.
        scale = self._scale_to(size)
        zoom = np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]])
        return replace(self, size=size, matrix=zoom @ self.matrix)

    def fitted_to(self, size: Extent) -> list[Self]:
        """As `resized`; but footage that is turned by a quarter, which may be either way, gives two."""
        is_turned = not self.has_shape_of(size) and self.has_shape_of((size[1], size[0]))
        return [self.turned(quarters).resized(size) for quarters in ((1, 3) if is_turned else (0,))]

    def has_shape_of(self, size: Extent) -> bool:
        """Whether `resized` can give this size."""
        scale = self._scale_to(size)
        return bool(np.abs(np.multiply(self.size, scale) - size).max() < _CODEC_BLOCK * max(scale, 1))

    def turned(self, quarters: int) -> Self:
        """The same camera for footage that was turned clockwise by this many quarters, as a phone's is."""
        if not quarters % 4:
            return self
        (fx, _, cx), (_, fy, cy), _ = self.matrix
        width, height = self.size
        distortions = self.distortions.copy()
        if not self.fisheye:  # The tangential terms have a direction.
            distortions[2:4] = distortions[3], -distortions[2]
        matrix = np.array([[fy, 0, height - 1 - cy], [0, fx, cx], [0, 0, 1]])
        turn = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
        camera = replace(self, size=(height, width), matrix=matrix, distortions=distortions)
        return camera.placed(turn @ self.extrinsics).turned(quarters - 1)

    def placed(self, extrinsics: Array) -> Self:
        """The same lens with other extrinsics."""
        rotation = np.asarray(cv2.Rodrigues(np.ascontiguousarray(extrinsics[:, :3]))[0], np.float64)
        return replace(self, rotation=rotation.ravel(), translation=extrinsics[:, 3])

    def scaled(self, factor: float) -> Self:
        """In other units of length: 0.001 turns millimetres into metres."""
        return replace(self, translation=self.translation * factor)

    def transformed(self, transform: Array) -> Self:
        """In other axes of the room, to which this rigid 4 x 4 matrix takes the present ones."""
        return self.placed(self.extrinsics @ np.linalg.inv(transform))

    def _scale_to(self, size: Extent) -> float:
        """By the long side: the usual ones (1280, 1920, 3840) are multiples of the codec's block."""
        side = int(self.size[1] > self.size[0])
        return size[side] / self.size[side]

    @cached_property
    def _is_distorted(self) -> bool:
        return self.fisheye or bool(self.distortions.any())

    def _distorted(self, rays: Array) -> Array:
        """Pixels (... x 2) of normalised coordinates (... x 2)."""
        project = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints
        local = np.ones((rays.size // 2, 1, 3))
        local[:, 0, :2] = rays.reshape(-1, 2)
        pixels, _ = project(local, np.zeros(3), np.zeros(3), self.matrix, self.distortions)
        return np.asarray(pixels, np.float64).reshape(rays.shape)

    @cached_property
    def _radial_table(self) -> tuple[Array, Array]:
        """Normalised radii before and after distortion, for as long as both grow.

        Beyond that the polynomial turns back, and would put what is beside the camera into its picture.
        """
        rays = _RADII[:, None] * (1, 0)
        # The tangential terms shift opposite points alike, so they cancel here.
        after = (self._distorted(rays) - self._distorted(-rays))[:, 0] / (2 * self.matrix[0, 0])
        count = 1 + np.logical_and.accumulate(np.diff(after) > 0).sum()
        return _RADII[:count], after[:count]

    def _opencvs_rays(self, pixels: Array) -> Array:
        """Where its iteration does not converge, OpenCV returns wrong rays without saying so."""
        undistort = cv2.fisheye.undistortPoints if self.fisheye else _undistort
        rows = pixels.reshape(-1, 1, 2)
        found = undistort(rows, self.matrix, self.distortions, R=None, P=None, criteria=_UNTIL_EXACT)
        return np.where(np.isnan(pixels), np.nan, found.reshape(pixels.shape))

    @cached_property
    def _suits_opencv(self) -> bool:
        """Whether its rays are right in the picture and a little around it, and so need no check."""
        pixels = np.mgrid[-0.05:1.05:23j, -0.05:1.05:23j].reshape(2, -1).T * self.size
        return not self._misses(self._opencvs_rays(pixels), pixels).any()

    def _tabulated_rays(self, pixels: Array) -> Array:
        """N x 2. The table undoes the radial terms, and each round corrects for what that leaves."""
        (before, after), focals = self._radial_table, self.matrix.diagonal()[:2]
        aims = (pixels - self.matrix[:2, 2]) / focals
        for _ in range(_REFINEMENTS):
            radii = np.linalg.norm(aims, axis=1, keepdims=True).clip(1e-12)
            rays = aims * np.interp(radii, after, before) / radii
            aims += (pixels - self._distorted(rays)) / focals
        return np.where(self._misses(rays, pixels)[:, None], np.nan, rays)

    def _misses(self, rays: Array, pixels: Array) -> NDArray[np.bool_]:
        """For each pixel that is not NaN, whether this is not its ray."""
        is_near = np.linalg.norm(self._distorted(rays) - pixels, axis=-1) < _NEAR_ENOUGH
        is_within = np.linalg.norm(rays, axis=-1) < self._radial_table[0][-1]
        return np.asarray(np.isfinite(pixels).all(axis=-1) & ~(is_near & is_within))
