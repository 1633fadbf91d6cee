"""Robust Video Matting (Lin and others, 2021): a soft matte, from a network that remembers earlier frames."""

from collections.abc import Collection

import numpy as np
import onnx

from vulcam.models.card_settings import CardSettings
from vulcam.models.extension import Extension
from vulcam.models.families.segmenter import Segmenter
from vulcam.models.family import CatalogueEntry
from vulcam.models.geometry import Extent, at_most
from vulcam.models.model import Model

_FILE = "rvm_mobilenetv3_fp32.onnx"
_RATIO = "downsample_ratio"
_STATE = {f"r{number}i": f"r{number}o" for number in (1, 2, 3, 4)}
_NORMALISATION = {"channel_order": "rgb", "mean": 0, "std": 255}
_LONGEST_INNER_SIDE = 512  # of the smaller copy in which the network finds people


class Rvm(Segmenter):
    """It finds people in a smaller copy of its input, and refines their edges at the input's own size."""

    name = "rvm"
    catalogue = {
        "rvm": CatalogueEntry(
            "mask",
            "rvm",
            {None: _FILE},
            "https://github.com/PeterL1n/RobustVideoMatting/releases/download/v1.0.0",
            _NORMALISATION,
            {_FILE: "88d4531297118f595bf2fd60f6f566aec2e559393802d1f436c380f0cbbd2828"},
            licence="GPL-3.0",
            purpose="hair and soft edges, on a GPU",
            megabytes=15.0,
        )
    }
    supplied_inputs = (_RATIO,)
    gives_matte = True
    default_size = 1920
    fit = "stretch"

    @staticmethod
    def recognise(model: Model) -> CardSettings | None:
        inputs, outputs = ({spec.name for spec in specs} for specs in (model.inputs, model.outputs))
        if inputs != {"src", _RATIO, *_STATE} or not outputs >= {"pha", *_STATE.values()}:
            return None
        matte = {"outputs": {"person": "pha"}, "scores": "probabilities"}
        return _NORMALISATION | matte | {"layout": "nchw", "state": _STATE}

    def network(self, needs: Collection[str], single: bool) -> Model:
        """Unless the card fixes the ratio, the graph works it out from its input's shape, as a constant.

        It is the most eighths that bring the long side to 512 or less.
        """
        model = super().network(needs, single)
        if _RATIO in (self.card.constants or ()):
            return model
        graph = Extension(model)
        long_side, _ = graph.largest(graph.floats(graph.add("Shape", self.card.input)), axis=0)
        limit, one, eight = (np.array([each], np.float32) for each in (8 * _LONGEST_INNER_SIDE, 1, 8))
        eighths = graph.add("Max", graph.add("Floor", graph.add("Div", limit, long_side)), one)
        ratio = graph.add("Div", graph.add("Min", eighths, eight), eight)
        # The new nodes feed the old ones, so they must come before them.
        old, nodes = len(model.proto.graph.node), list(graph.proto.graph.node)
        feeding = onnx.helper.make_node("Identity", [ratio], [_RATIO])
        graph.proto.graph.ClearField("node")
        graph.proto.graph.node.extend([*nodes[old:], feeding, *nodes[:old]])
        graph.proto.graph.input.remove(next(each for each in graph.proto.graph.input if each.name == _RATIO))
        return graph.finish(keep=[spec.name for spec in model.outputs])

    def input_size(self, source: Extent, size: int | Extent, quality: str) -> Extent:
        """A picture is never enlarged: that would add no detail to its matte."""
        return self.fixed_size or (at_most(source, size) if isinstance(size, int) else size)
