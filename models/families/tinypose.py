"""PP-TinyPose, from PaddleDetection: a heatmap for each keypoint of the one person in a crop."""

from collections.abc import Collection, Sequence
from functools import cache
from math import isfinite

import numpy as np

from vulcam.models.coco import COCO
from vulcam.models.crop_model import CropModel
from vulcam.models.detections import Detections, Floats
from vulcam.models.extension import Extension
from vulcam.models.family import GITHUB, IMAGENET, CatalogueEntry, Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model, may_be

_STRIDE = 4  # input pixels to a heatmap's cell
_TELLING = 5  # a head-and-shoulders view has at least this many keypoints
# Only the 7 x 7 cells around each peak are read back. Blurred, they leave the 5 x 5 that refining needs.
_AROUND = np.arange(-3, 4)
_BLUR_ROWS = np.array([np.convolve(row, (0.25, 0.5, 0.25)) for row in np.eye(5)], np.float32)
_BLUR = np.kron(_BLUR_ROWS, _BLUR_ROWS).T  # from a window's 49 cells to the 25


class TinyPose(CropModel):
    name = "tinypose"
    catalogue = {
        "tinypose": CatalogueEntry(
            "poses",
            "tinypose",
            {None: "tinypose_256x192.param"},
            f"{GITHUB}/FeiGeChuanShu/ncnn_Android_PP-TinyPose/1a8515f9039b0b01787bda4fc3f1545f3701c2d9"
            "/app/src/main/assets",
            IMAGENET | {"family": name, "size": [192, 256]},
            {
                "tinypose_256x192.param": "7e418f7ee6e8d4ab11b774cd879ddae22b5f91ea41e5142c2c652e04f3056e85",
                "tinypose_256x192.bin": "70fad87fa3004edcae4d628bcb0c6be1ba8b0f93991097b42cf8da6fe8c1968b",
            },
            purpose="poses from a small download",
            megabytes=2.7,
        )
    }
    kinds = ("poses",)
    skeleton = COCO
    min_score = 0.5
    has_small_layers = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if not (self.fixed_size and may_be(model.outputs[0].shape[1:], (len(COCO), *self._grid[::-1]))):
            self.refuse()

    def margin(self, quality: str) -> float:
        return super().margin(quality) if quality == "plain" else 1.15  # The person is then seen larger.

    def box_exponent(self, quality: str) -> float:
        return 0.5

    def network(self, needs: Collection[str], single: bool) -> Model:
        graph, columns, rows = Extension(self.model), *self._grid
        heatmaps = graph.add("Reshape", self.model.outputs[0].name, [0, 0, -1])
        peaks = graph.add("ArgMax", heatmaps, axis=2)
        window = (_AROUND[:, None] * columns + _AROUND).ravel()
        cells = graph.add("Mod", graph.add("Add", peaks, window % (rows * columns)), [rows * columns])
        return graph.finish(peaks=peaks, windows=graph.add("GatherElements", heatmaps, cells, axis=2))

    def decode_crops(self, crops: Sequence[Outputs], size: Extent, decoding: Decoding) -> Detections:
        peaks, windows = (
            np.concatenate([each[Extension.output(name)] for each in crops]) for name in ("peaks", "windows")
        )
        windows = windows.reshape(peaks.size, -1)
        if not isfinite(np.vdot(windows, windows)):
            windows = np.nan_to_num(windows, posinf=0, neginf=0)
        cells = _cells(self._grid).take(peaks.ravel(), 0)
        rows = np.empty((peaks.size, 3), np.float32)
        rows[:, :2] = (cells[:, :2] + _newton_steps(windows) * cells[:, 2:]) * _STRIDE
        rows[:, 2] = np.minimum(np.maximum(windows[:, windows.shape[1] // 2], 0), 1)
        keypoints = rows.reshape(len(crops), -1, 3)
        # The mean of all keypoints would score a close-up too low. With the box's root, this root makes a
        # geometric mean, in which a sure box makes up for a hidden face, and a clear pose for a faint box.
        scores = np.sqrt(np.sort(keypoints[..., 2], axis=1)[:, -_TELLING:].sum(axis=1) / _TELLING)
        return Detections(scores=scores, keypoints=keypoints, skeleton=COCO)

    @property
    def _grid(self) -> Extent:
        assert self.fixed_size
        return self.fixed_size[0] // _STRIDE, self.fixed_size[1] // _STRIDE


def _newton_steps(windows: Floats) -> Floats:
    """From each window's middle to the top of the log of its blurred heat: DARK (Zhang and others, 2020)."""
    heat = np.log(np.maximum(windows @ _BLUR, 1e-10))
    x, y, xx, yy, xy = _DERIVATIVES.T @ heat.T
    curvature = xx * yy - xy * xy
    steps = np.array([xy * y - yy * x, xy * x - xx * y]) / np.where(curvature > 1e-9, curvature, np.inf)
    return np.asarray(np.minimum(np.maximum(steps, -1), 1).T)


@cache
def _cells(grid: Extent) -> Floats:
    """For each cell of a heatmap: its column, its row, and 1 if it is far enough inside to be refined."""
    cells = np.mgrid[: grid[1], : grid[0]].reshape(2, -1)[::-1].T
    return np.column_stack([cells, ((cells >= 2) & (cells < np.subtract(grid, 2))).all(axis=1)]).astype(
        np.float32
    )


# Central differences over a 5 x 5 window: by x, by y, twice by x, twice by y, and by both.
_SAME, _SLOPE, _BEND = np.array([[0, 0, 4, 0, 0], [0, -2, 0, 2, 0], [1, 0, -2, 0, 1]], np.float32) / 4
_DERIVATIVES = np.stack(
    [
        np.outer(down, across).ravel()
        for down, across in (
            (_SAME, _SLOPE),
            (_SLOPE, _SAME),
            (_SAME, _BEND),
            (_BEND, _SAME),
            (_SLOPE, _SLOPE),
        )
    ],
    axis=1,
)
