"""The family itself: its catalogue, how its files are recognised, and which outputs each job needs."""

import re
from collections.abc import Collection

import numpy as np

from vulcam.models.card import Head
from vulcam.models.card_settings import CardSettings
from vulcam.models.coco import COCO
from vulcam.models.detections import Detections, Floats, points_of
from vulcam.models.detector import Detector
from vulcam.models.families.posenet.candidates import find_candidates, max_roots
from vulcam.models.families.posenet.cells import Cells, cells_of
from vulcam.models.families.posenet.selection import select
from vulcam.models.families.segmenter import Segmenter
from vulcam.models.family import CatalogueEntry, Decoding, Outputs
from vulcam.models.geometry import Extent
from vulcam.models.model import Model
from vulcam.models.skeleton import SURE_SCORE
from vulcam.models.structure import VIEWS

#: A GPU walks the candidates itself, and gives them under this name in place of the heads that they need.
CANDIDATES = "vulcam/candidates"

# Relu6 bounds every MobileNet activation, which makes f16 safe; nothing bounds ResNet50's.
_MOBILENET = {"channel_order": "rgb", "mean": 127.5, "std": 127.5, "half_is_safe": True}
_RESNET50 = {"channel_order": "rgb", "mean": [123.15, 115.90, 103.06], "std": 1}
_GOOGLE = "https://storage.googleapis.com/tfjs-models/savedmodel"
_PINS = {
    "bodypix/mobilenet/quant2/075": {
        "group1-shard1of1.bin": "e215c9546b9db0e1e06c23c759ed48ccaf2aad68c656d0130b5757bc0479ac77",
        "model-stride16.json": "7c9b3bd68f86004b75e739255b9b823c4d8f409fabe6dd753b76c0fdd90a357e",
    },
    "posenet/mobilenet/quant2/050": {
        "group1-shard1of1.bin": "ad074e69cd58ec5a5efb209b2ee7061689ab4e1e07c39b13671fe59a6edfb9d3"
    },
}
HEAD_CHANNELS: dict[Head, int] = {
    "heatmaps": 17,
    "offsets": 34,
    "forward": 32,
    "backward": 32,
    "person": 1,
    "parts": 24,
    "long_offsets": 34,
}
# The names that each output goes by.
_NAMES: dict[Head, str] = {
    "heatmaps": "heatmaps|heatmap_2",
    "offsets": "short_offsets|offset_2",
    "forward": "displacement_fwd(_2)?",
    "backward": "displacement_bwd(_2)?",
    "person": "segments",
    "parts": "part_heatmaps",
    "long_offsets": "long_offsets",
}
_LONG_OFFSET_HOPS = 10
_TRAITS = {
    "mobilenet/quant2/050": "fastest",
    "mobilenet/quant2/075": "in one pass",
    "mobilenet/quant2/100": "a larger network",
    "resnet50/quant2": "on a GPU",
}
_MEGABYTES = {
    "bodypix/mobilenet/quant2/050": 1.3,
    "bodypix/mobilenet/quant2/075": 2.7,
    "posenet/mobilenet/quant2/050": 1.2,
    "posenet/mobilenet/quant2/075": 2.7,
}


def _entries(model: str, gives: str, use: str) -> dict[str, CatalogueEntry]:
    def entry(network: str, strides: tuple[int, int], card: CardSettings) -> CatalogueEntry:
        folder = f"{model}/{network}"
        files: dict[int | None, str] = {stride: f"model-stride{stride}.json" for stride in strides}
        url, pins = f"{_GOOGLE}/{folder}", _PINS.get(folder, {})
        purpose, megabytes = f"{use}, {_TRAITS[network]}", _MEGABYTES.get(folder)
        return CatalogueEntry(gives, folder, files, url, card, pins, purpose=purpose, megabytes=megabytes)

    return {
        **{
            f"{model}-mobilenet-{width}": entry(f"mobilenet/quant2/{width}", (8, 16), _MOBILENET)
            for width in ("050", "075", "100")
        },
        f"{model}-resnet50": entry("resnet50/quant2", (16, 32), _RESNET50),
    }


def pose_heads(single: bool) -> list[Head]:
    """With one person, each keypoint is simply taken from its best cell, so nothing is walked."""
    return ["heatmaps", "offsets"] if single else ["heatmaps", "offsets", "forward", "backward"]


class PoseNet(Segmenter, Detector):
    name = "posenet"
    catalogue = _entries("bodypix", "poses, mask, parts, people", "body parts") | _entries(
        "posenet", "poses", "rough poses"
    )
    kinds = ("poses",)
    skeleton = COCO
    overlap = None
    votes = True
    takes_tiles = False
    detection_scales = (1, 0.75, 1.5, 2, 2.5)  # Poses gain from large sizes, and masks from small ones.

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        heads = {
            head: output.name
            for head, names in _NAMES.items()
            for output in model.outputs
            if re.fullmatch(rf"(.*/)?(float_)?({names})(/BiasAdd)?(:0)?", output.name)
        }
        if heads.keys() >= {"heatmaps", "offsets"} or heads.keys() >= {"person", "parts"}:
            return {"outputs": heads, "scores": "logits", **_normalisation(model)}
        return None

    def gives(self, single: bool = False) -> tuple[str, ...]:
        gives = super().gives()
        if not self.card.heads.keys() >= {*pose_heads(single)}:
            return tuple(name for name in gives if name != "poses")
        return (*gives, "people") if "long_offsets" in self.card.heads and "mask" in gives else gives

    def default_min_score(self, quality: str) -> float:
        """What parts people from phantoms. `plain` scores a pose on another scale."""
        return 0.25 if quality == "plain" else 0.5

    def network(self, needs: Collection[str], single: bool) -> Model:
        heads = [*self.heads_for(needs), *(pose_heads(single) if "poses" in needs else [])]
        if "people" in needs:
            heads.append("long_offsets")
        return self.model.pruned(self.card.heads[head] for head in sorted(heads))

    def compiled_for(self, decoding: Decoding) -> object:
        return decoding.single, max_roots(decoding), decoding.quality == "plain"

    # An overflow is a saturated sigmoid, and `select` drops what a failed network gives.
    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def decode(self, outputs: Outputs, size: Extent, decoding: Decoding) -> Detections:
        if CANDIDATES in outputs:
            return select(outputs[CANDIDATES], decoding)
        heads = {head: self._grid(outputs, head) for head in pose_heads(decoding.single)}
        return select(find_candidates(heads, self._cells(heads["heatmaps"], size), decoding), decoding)

    @np.errstate(over="ignore", invalid="ignore")
    def ownership(self, outputs: Outputs, size: Extent, people: Detections) -> Floats:
        """How near to each person's keypoints a cell's long offsets lead."""
        long_offsets = self._grid(outputs, "long_offsets")
        cells = self._cells(long_offsets, size)
        assert people.keypoints is not None and people.skeleton is not None
        # Another model's skeleton may have more keypoints than COCO's, or fewer.
        shared = [name for name in COCO.names if name in people.skeleton.names]
        keypoints = people.keypoints.take([people.skeleton.index(name) for name in shared], axis=1)
        targets = cells.targets(long_offsets).take([COCO.index(name) for name in shared], axis=1)
        # For each cell and keypoint: where `targets` has that keypoint of the cell that it leads to.
        places = hops = cells.nearest(targets) * len(shared) + np.arange(len(shared))
        for _ in range(_LONG_OFFSET_HOPS - 2):
            places = hops.take(places)
        ends = targets.take(places)
        # A pose's sure keypoints count, or its best one if it has none.
        scores = keypoints[..., 2]
        sure = scores >= np.minimum(scores.max(axis=1, keepdims=True, initial=0), SURE_SCORE)
        misses = (np.abs(ends[:, None] - points_of(keypoints)) ** 2 * sure).sum(axis=2) / sure.sum(axis=1)
        return np.asarray(1 / (misses + cells.stride**2), np.float32).reshape(cells.height, cells.width, -1)

    def _grid(self, outputs: Outputs, head: Head) -> Floats:
        return self.card.as_grid(outputs[self.card.heads[head]])

    def _cells(self, grid: Floats, size: Extent) -> Cells:
        height, width = grid.shape[:2]
        return cells_of(self.card.cells_to_input((width, height), size), height, width)


def _normalisation(model: Model) -> CardSettings:
    """Google's, provided that the picture goes straight into one of Google's two networks."""
    graph = model.proto.graph
    picture = {spec.name for spec in model.inputs}
    for node in graph.node:
        if picture.intersection(node.input) and node.op_type not in ("Conv", "Shape"):
            if node.op_type not in (*VIEWS, "Pad"):
                return {}
            picture.update(node.output)
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    depthwise = sum(any(a.name == "group" and a.i > 1 for a in node.attribute) for node in convolutions)
    if depthwise == 13:
        return _MOBILENET
    return _RESNET50 if depthwise == 0 and 53 < len(convolutions) < 70 else {}
