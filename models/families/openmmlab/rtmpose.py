"""RTMPose and RTMW (Jiang and others, 2023 and 2024): the keypoints of the one person in a crop.

For each keypoint, `simcc_x` scores every half pixel across the input, and `simcc_y` every half pixel down.
`plain` is MMPose's decoding. The other qualities place peaks between those bins, and set the scores so that
the usual thresholds suit them: 0.5 for a pose, and `SURE_SCORE` for a keypoint.
"""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from math import isfinite
from typing import Self

import numpy as np
import onnx

from vulcam.errors import ModelError
from vulcam.models.card_settings import CardSettings
from vulcam.models.coco import COCO
from vulcam.models.crop_model import CropModel
from vulcam.models.detections import Detections, Floats
from vulcam.models.extension import Extension
from vulcam.models.families.openmmlab.files import entry
from vulcam.models.families.openmmlab.graphs import kernel_shapes, nodes_of, output_names
from vulcam.models.families.openmmlab.skeletons import skeleton_of
from vulcam.models.family import IMAGENET, Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model
from vulcam.models.skeleton import Skeleton

_AXES = ("simcc_x", "simcc_y")
# These are safe in f16 only as `network` prepares them, with an f32 head, so their cards cannot say so.
_MEASURED_IN_HALF = ("rtmpose-s",)
_PEAKS = Extension.output("peaks")
_BINS_PER_PIXEL = 2
_SEEN = 0.2  # MMPose scores a pose by the mean of the keypoints above this
_FACE = slice(COCO.index("left_shoulder"))
_TRUNK = [row for row, name in enumerate(COCO.names) if name.endswith(("shoulder", "elbow", "hip", "knee"))]
_TELLING = 7  # a head and shoulders have this many keypoints
# A peak is refined to the mean of these bins around it, weighted by the softmax that training uses.
_WINDOW, _TRAINING_SHARPNESS = np.arange(-16, 17, dtype=np.float32), 10
# RTMW's files of this size have peaks of up to about 6. MMPose's `decode_visibility` scores them by a
# softmax, sharpened by its `decode_beta` times each axis' sigma.
_VISIBILITY_SIZE, _VISIBILITY_SHARPNESS = (288, 384), (150 * 6.0, 150 * 6.93)


class RtmPose(CropModel):
    name = "rtmpose"
    catalogue = {
        "rtmpose-s": entry("poses", "rtmpose-s_halpe26", "poses with feet, near or far", 22.8),
        "rtmpose-m": entry("poses", "rtmpose-m_halpe26", "better poses, on a GPU", None),
    }
    kinds = ("poses",)
    skeleton: Skeleton
    min_score = 0.5

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if (count := _keypoint_count(model)) is None or not self.fixed_size:
            raise ModelError(
                f"{model.name} is not laid out as RTMPose is, with an input of one size and the outputs "
                "simcc_x and simcc_y. Export it again with MMDeploy, or give it a decoder."
            )
        self.skeleton = skeleton_of(count)
        is_rtmw = bool(nodes_of(model, "DepthToSpace"))  # Only its head has a pixel shuffle.
        self._decodes_visibility = is_rtmw and self.fixed_size == _VISIBILITY_SIZE

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        return dict(IMAGENET) if output_names(model) == set(_AXES) else None

    def in_coco_points(self, *, keeps_all: bool = False) -> Self:
        other = copy(self)
        other.skeleton, other.full_skeleton = COCO, self.skeleton if keeps_all else None
        return other

    def margin(self, quality: str) -> float:
        return super().margin(quality) if quality == "plain" else 1.15  # The person is then seen larger.

    def default_min_score(self, quality: str) -> float:
        return 0.3 if quality == "plain" else self.min_score

    def box_exponent(self, quality: str) -> float:
        return 1.0 if quality == "plain" else 0.5

    def network(self, needs: Collection[str], single: bool) -> Model:
        """Six numbers are read back for each keypoint: for each axis, its best bin, a shift and a score."""
        assert self.fixed_size
        graph, columns = Extension(self.model), []
        for name, side, sharpness in zip(_AXES, self.fixed_size, _VISIBILITY_SHARPNESS, strict=True):
            logits = graph.part(graph.floats(name), 1, 0, len(self.full_skeleton or self.skeleton))
            scores = _softmax(graph, logits, sharpness) if self._decodes_visibility else logits
            score, best = graph.largest(scores, axis=2)
            best = graph.floats(best)
            columns += [best, _shift(graph, logits, best, side * _BINS_PER_PIXEL), score]
        for last in nodes_of(self.model, "Conv")[-1:]:  # Most of f16's error would arise in the head.
            graph.keep_precise(last.output[0])
        network = graph.finish(peaks=graph.add("Concat", *columns, axis=2))
        is_safe = self.card.half_is_safe or self.model.name in _MEASURED_IN_HALF
        return replace(network, card=replace(self.card, half_is_safe=is_safe))

    def decode_crops(self, crops: Sequence[Outputs], size: Extent, decoding: Decoding) -> Detections:
        peaks = np.concatenate([each[_PEAKS] for each in crops])
        if not isfinite(np.vdot(peaks, peaks)):
            peaks = np.nan_to_num(peaks, posinf=0, neginf=0)
        x, shift_x, height_x, y, shift_y, height_y = np.ascontiguousarray(peaks.transpose(2, 0, 1))
        heights = np.minimum(height_x, height_y) if self._decodes_visibility else (height_x + height_y) / 2
        heights = np.minimum(np.maximum(heights, 0), 1)
        if decoding.quality == "plain":
            is_seen = heights > _SEEN
            scores = (heights * is_seen).sum(axis=1) / is_seen.sum(axis=1, dtype=np.float32).clip(1)
        else:
            x, y = x + shift_x, y + shift_y
            heights = heights if self._decodes_visibility else _calibrated(heights)
            # The mean of all would score a close-up too low. Only the body's count, so that a pose has one
            # score whether or not its feet are asked for.
            scores = np.sqrt(np.sort(heights[:, : len(COCO)])[:, -_TELLING:].sum(axis=1) / _TELLING)
            scores *= _bodily(heights) if self.skeleton.names[: len(COCO)] == COCO.names else 1
        keypoints = np.array([x / _BINS_PER_PIXEL, y / _BINS_PER_PIXEL, heights]).transpose(1, 2, 0).copy()
        return Detections(scores=scores, keypoints=keypoints, skeleton=self.full_skeleton or self.skeleton)


def _bodily(heights: Floats) -> Floats:
    """Up to 1, by how clearly a face or a trunk shows. A hand alone gets a few peaks too."""
    clearest = np.maximum(heights[:, _FACE].mean(axis=1), heights[:, _TRUNK].max(axis=1))
    return np.asarray(np.minimum(2 * clearest, 1) ** 2)


def _calibrated(heights: Floats) -> Floats:
    """An S-curve through 0.5. A hidden joint's peak is about 0.3 high, and a clear one's only 0.7."""
    centred = heights - 0.5
    return 0.5 + 2 * centred * (1 - np.abs(centred))


def _shift(graph: Extension, logits: str, best: str, count: int) -> str:
    """From the best of `count` bins to the peak's centre. A second peak, further away, has no say."""
    limits = (np.array(each, np.float32) for each in (0, count - 1))
    bins = graph.add("Clip", graph.add("Add", best, _WINDOW), *limits)
    window = graph.add("GatherElements", logits, graph.add("Cast", bins, to=onnx.TensorProto.INT64), axis=2)
    return graph.add("MatMul", _softmax(graph, window, _TRAINING_SHARPNESS), _WINDOW[:, None])


def _softmax(graph: Extension, logits: str, sharpness: float) -> str:
    """Over the bins of one axis."""
    return graph.add("Softmax", graph.add("Mul", logits, np.array(sharpness, np.float32)), axis=2)


def _keypoint_count(model: Model) -> int | None:
    """MMDeploy leaves that axis unnamed, but the last convolution has a channel for each keypoint."""
    shapes = [spec.shape for spec in model.outputs if spec.name in _AXES]
    if [len(shape) for shape in shapes] != [3, 3]:
        return None
    if isinstance(shapes[0][1], int):
        return shapes[0][1]
    kernels = kernel_shapes(model, nodes_of(model, "Conv"))
    return kernels[-1][0] if kernels else None
