"""The second stage: a network that places the landmarks of the one body, hand or face in an aligned crop."""

import logging
from collections.abc import Collection, Sequence
from copy import copy
from math import prod
from typing import ClassVar, Self

import numpy as np

from vulcam.models.card_settings import CardSettings
from vulcam.models.coco import COCO, SIDES
from vulcam.models.crop_model import AlignedModel
from vulcam.models.cropping import RIGHT, Attachment, CropRule
from vulcam.models.detections import Detections, Floats, points_of, sigmoid
from vulcam.models.extension import Extension
from vulcam.models.families.mediapipe import heatmaps
from vulcam.models.families.mediapipe.files import HANDS, entry
from vulcam.models.families.mediapipe.skeletons import BODY, FACE, HAND
from vulcam.models.families.mediapipe.world import mend_limbs
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model
from vulcam.models.skeleton import Skeleton

logger = logging.getLogger(__name__)


class Landmarker(AlignedModel):
    """What the three have in common. A file is recognised by the sizes of its input and its outputs."""

    side: ClassVar[int]
    #: What each of the file's outputs holds, in their order, and its shape here.
    layout: ClassVar[dict[str, tuple[int, ...]]]
    #: Whether the output that says if the crop holds one at all is a logit.
    presence_is_logit = False
    has_world = False
    #: For a family whose `interpret` needs depth: how many of the crop's pixels a unit of its z is.
    depth_scale: float | None = None

    skeleton: Skeleton
    min_score = 0.5
    skips_pixels = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if self.recognise(model) is None:
            self.refuse()
        self._tensors = {role: output.name for role, output in zip(self.layout, model.outputs, strict=True)}
        self.shown_keypoints = np.arange(len(self.skeleton))
        for companion in model.companions.values():
            if companion.card:  # Of a bundle's other networks, only the detector reads pictures.
                self.bundled_detector = companion
            elif companion.name.endswith("_detector.tflite"):
                logger.warning("%s is not recognised, so %s takes its place", companion.name, self.detector)

    @classmethod
    def recognise(cls, model: Model) -> CardSettings | None:
        sizes = [prod(n if isinstance(n, int) else 0 for n in spec.shape[1:]) for spec in model.outputs]
        takes = [spec.shape[1:] for spec in model.inputs]
        if takes == [(cls.side, cls.side, 3)] and sizes == [*map(prod, cls.layout.values())]:
            return {"channel_order": "rgb", "mean": 0, "std": 255}
        return None

    def network(self, needs: Collection[str], single: bool) -> Model:
        """The mask is computed only if it is needed, and of the heatmaps only a few cells are read back."""
        graph, tensors = Extension(self.model), dict(self._tensors)
        if (mask := tensors.pop("mask", None)) and "mask" in needs:
            tensors["mask"] = graph.add("Sigmoid", mask)
        if "heatmaps" in tensors:
            tensors |= heatmaps.windows(graph, tensors.pop("heatmaps"), tensors["landmarks"])
        return graph.finish((), **tensors)

    def decode_crops(self, crops: Sequence[Outputs], size: Extent, decoding: Decoding) -> Detections:
        def read(role: str) -> Floats | None:
            if (name := Extension.output(role)) not in crops[0]:
                return None
            values = np.concatenate([each[name] for each in crops], dtype=np.float32)
            return values.reshape(len(crops), *self.layout.get(role, values.shape[1:]))

        landmarks, scores, cells, windows = map(read, ("landmarks", "presence", "cells", "windows"))
        assert landmarks is not None and scores is not None
        scores = sigmoid(scores) if self.presence_is_logit else scores
        keypoints = landmarks[..., :3].copy()  # A landmark is x, y, z, and on a body two logits.
        keypoints[..., 2] = sigmoid(landmarks[..., 3]) if landmarks.shape[2] > 3 else scores[:, None]
        if cells is not None and windows is not None:
            heatmaps.refine(keypoints, cells, windows)
        keypoints[..., :2] -= 0.5  # The network counts from the corner.
        extras = {role: values for role in ("mask", "rightness") if (values := read(role)) is not None}
        if self.depth_scale:  # As a share of the thing's size, it is the same in the frame as in the crop.
            extras["depth"] = landmarks[..., 2] * self.depth_scale / _radii(keypoints)
        found = Detections(
            scores=scores,
            keypoints=keypoints,
            world=read("world") if self.has_world else None,
            extras={**extras, "crop": np.arange(len(crops))},
        )
        return found.where(np.isfinite((keypoints + landmarks[..., :3]).sum(axis=(1, 2)) + scores))


def with_depth(found: Detections) -> tuple[Detections, Floats]:
    """Takes `extras["depth"]` out of the detections, and returns their keypoints as x, y and z in pixels."""
    assert found.keypoints is not None
    extras, points = dict(found.extras), found.keypoints.copy()
    points[..., 2] = extras.pop("depth") * _radii(points)
    return found.changed(extras=extras), points


def _radii(keypoints: Floats) -> Floats:
    """N x 1: the root mean square distance of each thing's keypoints from their centre."""
    return np.asarray(points_of(keypoints).std(axis=1, keepdims=True) + 1e-6)


class BlazePose(Landmarker):
    """Two landmarks after the body's 33 align the next crop: between the hips, and above the head."""

    name = "blazepose"
    catalogue = {
        "blazepose": entry("poses, mask", "pose_landmark_full", "a body in 3D, close up", 6.4),
        "blazepose-lite": entry("poses, mask", "pose_landmark_lite", "3D on a slow computer", 2.8),
        "blazepose-heavy": entry("poses, mask", "pose_landmark_heavy", "the best 3D, on a GPU", None),
    }
    kinds = ("poses",)
    skeleton = BODY
    has_world = True
    side = 256
    layout = {
        "landmarks": (39, 5),
        "presence": (),
        "mask": (256, 256),
        "heatmaps": (64, 64, 39),
        "world": (39, 3),
    }
    detector = "blazepose-detector"
    crop = CropRule(1.25, axis=(0, 1), around="circle")
    next_crop = CropRule(1.25, axis=(33, 34), around="circle")

    def gives(self, single: bool = False) -> tuple[str, ...]:
        return "poses", "mask"

    def decode_crops(self, crops: Sequence[Outputs], size: Extent, decoding: Decoding) -> Detections:
        found = super().decode_crops(crops, size, decoding)
        if decoding.quality != "plain" and found.world is not None and found.keypoints is not None:
            for world, keypoints in zip(found.world, found.keypoints, strict=True):
                mend_limbs(world[: len(BODY)], keypoints, self.side)
        return found

    def in_coco_points(self, *, keeps_all: bool = False) -> Self:
        """The same model, with poses in the form that the default's have: 17 keypoints, and no `world`."""
        other = copy(self)
        other.skeleton, other.full_skeleton, other.has_world = COCO, BODY if keeps_all else None, False
        other.shown_keypoints = np.array([BODY.index(name) for name in COCO.names])
        return other


class HandLandmarker(Landmarker):
    name = "hands"
    catalogue = {
        "hands": HANDS,
        "hands-lite": entry("hands", "hand_landmark_lite", "fingers on a slow computer", 2.1),
    }
    kinds = ("hands",)
    skeleton = HAND
    has_world = True
    side = 224
    # MediaPipe calls `rightness` the chance of a left hand, since it expects a mirrored picture.
    layout = {"landmarks": (21, 3), "presence": (), "rightness": (), "world": (21, 3)}
    detector = "hands-detector"
    crop = CropRule(2.6, axis=(0, 2), lift=0.5)
    # The fingers' outer joints are left out, so that the crop keeps its size as they bend.
    next_crop = CropRule(
        2.0, axis=(0, 9), around="keypoints", keypoints=(0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18), lift=0.1
    )
    attachment = Attachment({f"{side}_wrist": side for side in SIDES}, keypoint=0, reach=0.4)


class FaceLandmarker(Landmarker):
    name = "face"
    catalogue = {"face": entry("faces", "face_landmark", "a mesh of the face", 1.2)}
    kinds = ("faces",)
    skeleton = FACE
    side = 192
    layout = {"landmarks": (468, 3), "presence": ()}
    presence_is_logit = True
    detector = "face-detector"
    crop = CropRule(1.5, axis=(0, 1), heading=RIGHT)
    next_crop = CropRule(1.5, axis=(33, 263), heading=RIGHT, around="keypoints")
    attachment = Attachment({"nose": None}, keypoint=1, reach=0.4)
