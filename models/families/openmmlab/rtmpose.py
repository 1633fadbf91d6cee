"""RTMPose and RTMW (Jiang and others, 2023 and 2024): the keypoints of the one person in a crop.

For each keypoint, `simcc_x` scores every half pixel across the input, and `simcc_y` every half pixel down.
"""

from collections.abc import Collection, Sequence

import numpy as np

from vulcam.errors import ModelError
from vulcam.models.card_settings import CardSettings
from vulcam.models.cropping import CropRule
from vulcam.models.detections import Detections
from vulcam.models.extension import Extension
from vulcam.models.families.openmmlab.files import entry
from vulcam.models.families.openmmlab.graphs import kernel_shapes, nodes_of, output_names
from vulcam.models.families.openmmlab.skeletons import skeleton_of
from vulcam.models.family import IMAGENET, Decoding, Family, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model

_AXES = ("simcc_x", "simcc_y")
_PEAKS = Extension.output("peaks")
_BINS_PER_PIXEL = 2
_SEEN = 0.2  # MMPose scores a pose by the mean of the keypoints above this
# RTMW's files of this size have peaks of up to about 6. MMPose's `decode_visibility` scores them by a
# softmax, sharpened by its `decode_beta` times each axis' sigma.
_VISIBILITY_SIZE, _VISIBILITY_SHARPNESS = (288, 384), (150 * 6.0, 150 * 6.93)


class RtmPose(Family):
    name = "rtmpose"
    catalogue = {
        "rtmpose-s": entry("poses", "rtmpose-s_halpe26", "poses with feet, near or far", 22.8),
        "rtmpose-m": entry("poses", "rtmpose-m_halpe26", "better poses, on a GPU", None),
    }
    kinds = ("poses",)
    min_score = 0.3
    crop = CropRule(margin=1.25)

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

    def network(self, needs: Collection[str], single: bool) -> Model:
        """Four numbers are read back for each keypoint: the best bin of each axis, and their scores."""
        graph = Extension(self.model)
        axes = [graph.floats(name) for name in _AXES]
        if self._decodes_visibility:
            axes = [_softmax(graph, *pair) for pair in zip(axes, _VISIBILITY_SHARPNESS, strict=True)]
        scores, bins = zip(*(graph.largest(each, axis=2) for each in axes), strict=True)
        return graph.finish(peaks=graph.add("Concat", *map(graph.floats, bins), *scores, axis=2))

    def decode_crops(self, crops: Sequence[Outputs], size: Extent, how: Decoding) -> Detections:
        peaks = np.concatenate([each[_PEAKS] for each in crops])
        keypoints = peaks[..., :3] / np.float32(_BINS_PER_PIXEL)
        heights = peaks[..., 2:].min(axis=2) if self._decodes_visibility else peaks[..., 2:].mean(axis=2)
        keypoints[..., 2] = heights = np.where(np.isfinite(heights), heights, 0).clip(0, 1)
        is_seen = heights > _SEEN
        scores = (heights * is_seen).sum(axis=1) / is_seen.sum(axis=1, dtype=np.float32).clip(1)
        return Detections(scores=scores, keypoints=keypoints, skeleton=self.skeleton)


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
