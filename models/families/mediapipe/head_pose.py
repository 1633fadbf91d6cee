"""The pose of a head: the turn and shift that bring MediaPipe's canonical face onto the landmarks.

This follows MediaPipe's face geometry pipeline. Its axes are x right, y up and z towards the viewer, in
centimetres, and it takes every camera to have the same field of view.
"""

from math import radians, tan

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format
from numpy.typing import ArrayLike, NDArray

from vulcam.errors import ModelError
from vulcam.models.detections import Floats
from vulcam.models.vectors import Array

_MESH_POINTS = 468  # the canonical face has no irises
_VIEW_HEIGHT = 2 * tan(radians(63) / 2)  # of the picture, at a distance of 1
_TO_WORLD_AXES = np.array([1, -1, -1])
# The fields of MediaPipe's GeometryPipelineMetadata that are needed. A vertex is x, y, z, u and v.
_SCHEMA = """
    name: "geometry.proto"
    message_type { name: "Mesh"
        field { name: "vertices" number: 3 type: TYPE_FLOAT label: LABEL_REPEATED } }
    message_type { name: "Landmark"
        field { name: "row" number: 1 type: TYPE_UINT32 }
        field { name: "weight" number: 2 type: TYPE_FLOAT } }
    message_type { name: "Geometry"
        field { name: "mesh" number: 1 type_name: "Mesh" }
        field { name: "basis" number: 2 type_name: "Landmark" label: LABEL_REPEATED } }
"""


class CanonicalFace:
    """Those points of an average face that expressions hardly move, each with its weight in the fit."""

    def __init__(self, metadata: bytes) -> None:
        """`metadata` is the content of a bundle's `geometry_pipeline_metadata_landmarks.binarypb`."""
        schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())
        parser = message_factory.GetMessages([schema], descriptor_pool.DescriptorPool())["Geometry"]
        try:
            geometry = parser.FromString(metadata)
            self._rows = [landmark.row for landmark in geometry.basis]
            weights = np.array([landmark.weight for landmark in geometry.basis])
            points = np.reshape(geometry.mesh.vertices, (_MESH_POINTS, 5))[self._rows, :3]
            if not (
                np.isfinite(points).all() and 0 < weights.sum() < np.inf and np.ptp(points, axis=0).all()
            ):
                raise ValueError
        except (message.DecodeError, ValueError, IndexError):
            raise ModelError("its canonical face is damaged; download the bundle again") from None
        self._weights = weights / weights.sum()
        self._centre = self._weights @ points
        self._weighted = (points - self._centre) * self._weights[:, None]
        self._variance = np.vdot(self._weighted, points - self._centre)

    def poses(self, landmarks: Floats, source: ArrayLike) -> Floats:
        """N x 4 x 4, in metres and the axes of `Pose.world`. A head that faces the camera has no rotation.

        `landmarks` are N x K x (x, y, z) in pixels, and `source` is their frame's size, or each one's.
        """
        sizes = np.reshape(source, (-1, 1, 2))
        per_pixel = _VIEW_HEIGHT / sizes[..., 1:]
        across = (landmarks[:, self._rows, :2] + 0.5 - sizes / 2) * per_pixel * _TO_WORLD_AXES[:2]
        depths = landmarks[:, :_MESH_POINTS, 2:]
        depths = (depths[:, self._rows] - depths.mean(axis=1, keepdims=True)) * per_pixel
        # The face's size in the picture gives its distance, by which the perspective is undone, twice over.
        scales = self._fit(np.concatenate([across, -depths], axis=2))[1]
        rays = np.concatenate([across, -np.ones_like(depths)], axis=2) * (depths + 1)
        scales *= self._fit(rays / scales)[1]
        points = rays / scales
        rotations, scales = self._fit(points)
        shifts = self._weights @ points - (scales * rotations) @ self._centre
        poses = np.tile(np.eye(4, dtype=np.float32), (len(landmarks), 1, 1))
        poses[:, :3, :3] = rotations * np.outer(_TO_WORLD_AXES, _TO_WORLD_AXES)
        poses[:, :3, 3] = shifts * _TO_WORLD_AXES / 100
        return poses

    def _fit(self, points: Array) -> tuple[Array, Array]:
        """Weighted Procrustes analysis: the rotation, and the scale (N x 1 x 1), from this face to each."""
        covariances = points.mT @ self._weighted
        rotations = nearest_rotations(covariances)
        return rotations, (rotations * covariances).sum(axis=(1, 2), keepdims=True) / self._variance


def nearest_rotations(matrices: NDArray[np.floating]) -> Array:
    """For each 3 x 3 matrix, the rotation that differs least from it. It is never a reflection."""
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    return np.asarray(left @ right, np.float64)
