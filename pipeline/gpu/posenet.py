"""PoseNet's accelerator: a shader walks the candidate poses, so that its large grids are never read back.

No other family has one. The NumPy counterpart is models/families/posenet/candidates.py.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Span
from vulcam.backends.device.tensor import GpuTensor
from vulcam.models.card import Card
from vulcam.models.families.posenet.candidates import ROOT_LOGIT, VOTE_SPREAD, Candidates, max_roots
from vulcam.models.families.posenet.family import pose_heads
from vulcam.models.families.posenet.tree import EDGES, KEYPOINT_COUNT, ROUTES, STEP_ENDS
from vulcam.models.family import Decoding
from vulcam.models.geometry import Extent
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.gpu.kernel import Array, Kernel

_PEAK_THREADS = 256


def candidates_kernel(
    gpu: Gpu, card: Card, outputs: Mapping[str, GpuTensor], size: Extent, decoding: Decoding
) -> Kernel:
    reads: dict[str, Array] = {
        head: Array.of(outputs[card.heads[head]]) for head in pose_heads(decoding.single)
    }
    routes = {}
    if not decoding.single:
        steps = np.stack([ROUTES, STEP_ENDS[ROUTES]], axis=-1).astype(np.int32)
        routes["routes"] = Array(Span.whole(gpu.buffer(steps)), "vec2i")
    shape, ranks = outputs[card.heads["heatmaps"]].shape, max_roots(decoding)
    rows, columns, _ = card.grid_shape(shape)
    to_network = card.cells_to_input((columns, rows), size)
    return Kernel(
        "posenet/candidates",
        (KEYPOINT_COUNT * _PEAK_THREADS, shape[0]),
        {**routes, **reads},
        {"candidates": Array.new(gpu, "f32", shape[0], KEYPOINT_COUNT, ranks, KEYPOINT_COUNT, 3)},
        {"grid": (columns, rows), "to_network": to_network, "to_grid": to_network.inverse()},
        {
            **{
                "layout": card.layout,
                "ranks": ranks,
                "single": decoding.single,
                "votes": decoding.quality != "plain",
            },
            **{
                "KEYPOINT_COUNT": KEYPOINT_COUNT,
                "EDGES": EDGES,
                "ROOT_LOGIT": ROOT_LOGIT,
                "VOTE_SPREAD": VOTE_SPREAD,
            },
        },
        workgroup=(_PEAK_THREADS, 1),
    )


def read_candidates(data: Pixels, row: int, decoding: Decoding) -> Candidates:
    """Take one picture's candidates out of what the kernel wrote."""
    places = _root_scores(max_roots(decoding))
    count = len(places) * KEYPOINT_COUNT * 3
    values = data.view(np.float32)[row * count : (row + 1) * count]
    if decoding.single:
        return Candidates(values[places[:, None] + (-2, -1, 0)][None], np.zeros(1, np.intp))
    (used,) = values.take(places).nonzero()
    return Candidates(values.reshape(-1, KEYPOINT_COUNT, 3).take(used, axis=0), used // max_roots(decoding))


@cache
def _root_scores(ranks: int) -> NDArray[np.intp]:
    rows = np.arange(KEYPOINT_COUNT * ranks)
    return (rows * KEYPOINT_COUNT + rows // ranks) * 3 + 2
