"""The peer in benchmarks/pipeline.py: what a careful user writes with OpenCV and onnxruntime.

It shares no code with Vulcam's stages, runs only the heads that it needs, and blurs at low resolution.
"""

from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from vulcam.models.card import Head, require_card
from vulcam.models.families.posenet.tree import EDGES
from vulcam.models.model import Model

Array = NDArray[Any]
STRIDE = 16


class Script:
    def __init__(self, model: Model, size: tuple[int, int], interpolation: int, heads: list[Head]) -> None:
        card = require_card(model)
        self._input, self._outputs = card.input, [card.heads[head] for head in heads]
        proto = model.pruned(self._outputs).proto.SerializeToString()
        self._session = onnxruntime.InferenceSession(proto, providers=["CPUExecutionProvider"])
        self._size, self._interpolation = size, interpolation

    def poses(self, frame: Array) -> list[Array]:
        """The published multi-pose decoding."""
        (logits, offsets, forward, backward), scale, margin = self._run(frame)
        scores = 1 / (1 + np.exp(-logits))
        roots = np.argwhere((scores >= 0.3) & (scores >= cv2.dilate(scores, np.ones((3, 3), np.uint8))))
        poses: list[dict[int, tuple[float, float, float]]] = []

        def cell(x: float, y: float) -> tuple[int, int]:
            rows, columns = scores.shape[:2]
            return min(max(round(y / STRIDE), 0), rows - 1), min(max(round(x / STRIDE), 0), columns - 1)

        def point(row: int, column: int, k: int) -> tuple[float, float]:
            return column * STRIDE + offsets.item(row, column, 17 + k), row * STRIDE + offsets.item(
                row, column, k
            )

        walk = [(child, parent, backward, e) for e, (parent, child) in reversed(list(enumerate(EDGES)))]
        walk += [(parent, child, forward, e) for e, (parent, child) in enumerate(EDGES)]
        for row, column, k in roots[np.argsort(-scores[tuple(roots.T)])].tolist():
            x, y = point(row, column, k)
            if len(poses) == 10 or any((x - p[k][0]) ** 2 + (y - p[k][1]) ** 2 <= 400 for p in poses):
                continue
            pose = {k: (x, y, scores.item(row, column, k))}
            for start, end, steps, e in walk:
                if start in pose and end not in pose:
                    x, y, _ = pose[start]
                    at = cell(x, y)
                    x, y = point(*cell(x + steps.item(*at, 16 + e), y + steps.item(*at, e)), end)
                    x, y = point(*cell(x, y), end)
                    pose[end] = x, y, scores.item(*cell(x, y), end)
            poses.append(pose)
        return [(np.array([pose[k] for k in range(17)]) - (*margin, 0)) / (scale, scale, 1) for pose in poses]

    def blur(self, frame: Array) -> Array:
        (logits,), scale, (left, top) = self._run(frame)
        extent = frame.shape[1], frame.shape[0]
        to_grid = np.array([[scale, 0, left], [0, scale, top]]) / STRIDE
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        mask = cv2.warpAffine(1 / (1 + np.exp(-logits)), to_grid, extent, flags=flags)
        small = cv2.resize(frame, None, fx=1 / 8, fy=1 / 8, interpolation=self._interpolation)
        room = cv2.resize(cv2.GaussianBlur(small, (0, 0), 4), extent)
        return cv2.blendLinear(frame, room, mask, 1 - mask)

    def _run(self, frame: Array) -> tuple[list[Array], float, tuple[int, int]]:
        (width, height), scale = self._size, min(np.divide(self._size, frame.shape[1::-1]))
        small = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=self._interpolation)
        spare_x, spare_y = width - small.shape[1], height - small.shape[0]
        left, top = spare_x // 2, spare_y // 2
        boxed = cv2.copyMakeBorder(small, top, spare_y - top, left, spare_x - left, cv2.BORDER_CONSTANT)
        tensor = cv2.cvtColor(boxed, cv2.COLOR_BGR2RGB).astype(np.float32)
        tensor *= 1 / 127.5
        tensor -= 1
        outputs = self._session.run(self._outputs, {self._input: tensor[None]})
        return [output[0] for output in outputs], scale, (left, top)
