"""The kernels that read a network's outputs. Their twins are in cpu/candidates.py and cpu/masks.py."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Span
from vulcam.backends.device.tensor import GpuTensor
from vulcam.models.card import Card, Head
from vulcam.pipeline.body import KEYPOINT_COUNT, ROUTES, STEP_ENDS
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.geometry import Extent, View
from vulcam.pipeline.gpu.kernel import Array, Given, Kernel
from vulcam.pipeline.plan import Recipe, mask_head
from vulcam.pipeline.settings import MOST_POSES
from vulcam.pipeline.stages import Candidates

_PEAK_THREADS = 256


@dataclass(frozen=True)
class Heads:
    """The outputs of one pass."""

    gpu: Gpu
    card: Card
    view: View
    tensors: Mapping[str, GpuTensor]

    def candidates(self, recipe: Recipe) -> Kernel:
        heads: list[Head] = ["heatmaps", "offsets"]
        reads: dict[str, Array] = {}
        if not recipe.single:
            heads += ["forward", "backward"]
            routes = np.stack([ROUTES, STEP_ENDS[ROUTES]], axis=-1).astype(np.int32)
            reads["routes"] = Array(Span.whole(self.gpu.buffer(routes)), "vec2i")
        return Kernel(
            "candidates",
            (KEYPOINT_COUNT * _PEAK_THREADS, 1),
            reads | {head: self._array(head) for head in heads},
            {"candidates": Array.new(self.gpu, "f32", KEYPOINT_COUNT, recipe.roots, KEYPOINT_COUNT, 3)},
            self._cells("heatmaps"),
            {
                "layout": self.card.layout,
                "ranks": recipe.roots,
                "single": recipe.single,
                "votes": recipe.quality != "plain",
            },
            workgroup=(_PEAK_THREADS, 1),
        )

    def probability(self, chance: Array, extent: Extent, share: float, *, first: bool) -> Kernel:
        """Add this pass's `share` to `chance`, or start it."""
        head = mask_head(self.card)
        options = {
            "layout": self.card.layout,
            "channels": self._channels(head),
            "person": self.card.person_class if head == "classes" else 0,
            "scores": self.card.scores,
            "first": first,
        }
        given = {**self._sampling(head, extent), "share": share}
        return Kernel(
            "probability", extent, {"scores": self._array(head)}, {"chance": chance}, given, options
        )

    def labels(self, head: Head, extent: Extent) -> Kernel:
        options = {
            "layout": self.card.layout,
            "channels": self._channels(head),
            "first": int(head == "parts"),
        }
        writes = {"labels": Array.new(self.gpu, "u32", *extent)}
        return Kernel(
            "labels", extent, {"scores": self._array(head)}, writes, self._sampling(head, extent), options
        )

    def ends(self) -> Kernel:
        columns, rows = self._grid("long_offsets")
        return Kernel(
            "ends",
            (KEYPOINT_COUNT, columns * rows),
            {"long_offsets": self._array("long_offsets")},
            {"ends": Array.new(self.gpu, "vec2f", KEYPOINT_COUNT, columns, rows)},
            self._cells("long_offsets"),
            {"layout": self.card.layout},
            workgroup=(KEYPOINT_COUNT, 15),
        )

    def people(self, ends: Array, figures: Array, extent: Extent) -> list[Kernel]:
        """Label each pixel with its pose. These read nothing of the network's, so they may run later."""
        grid = self._grid("long_offsets")
        claims = Array.new(self.gpu, "f32", MOST_POSES, *grid)
        stride = float(self.view.network_from_grid(grid).scale[0])
        return [
            Kernel(
                "claims", grid, {"ends": ends, "figures": figures}, {"claims": claims}, {"stride": stride}
            ),
            Kernel(
                "labels",
                extent,
                {"scores": claims, "figures": figures},
                {"labels": Array.new(self.gpu, "u32", *extent)},
                self._sampling("long_offsets", extent),
                {"layout": "nchw", "channels": None, "first": 1},
            ),
        ]

    def _grid(self, head: Head) -> Extent:
        shape = self.tensors[self.card.heads[head]].shape
        rows, columns = shape[1:3] if self.card.layout == "nhwc" else shape[-2:]
        return columns, rows

    def _sampling(self, head: Head, extent: Extent) -> Given:
        return {"grid": self._grid(head), "to_grid": self.view.grid_from(extent, self._grid(head))}

    def _cells(self, head: Head) -> Given:
        to_network = self.view.network_from_grid(self._grid(head))
        return {"grid": self._grid(head), "to_network": to_network, "to_grid": to_network.inverse()}

    def _array(self, head: Head) -> Array:
        return Array.of(self.tensors[self.card.heads[head]])

    def _channels(self, head: Head) -> int:
        return math.prod(self.tensors[self.card.heads[head]].shape) // math.prod(self._grid(head))


def read_candidates(data: Pixels, recipe: Recipe) -> Candidates:
    """Take the used rows out of what the candidates kernel wrote."""
    places = _root_scores(recipe.roots)
    values = data.view(np.float32)[: len(places) * KEYPOINT_COUNT * 3]
    if recipe.single:
        return Candidates(values[places[:, None] + (-2, -1, 0)][None], np.zeros(1, np.intp))
    (used,) = values.take(places).nonzero()
    return Candidates(values.reshape(-1, KEYPOINT_COUNT, 3).take(used, axis=0), used // recipe.roots)


@cache
def _root_scores(ranks: int) -> NDArray[np.intp]:
    rows = np.arange(KEYPOINT_COUNT * ranks)
    return (rows * KEYPOINT_COUNT + rows // ranks) * 3 + 2
