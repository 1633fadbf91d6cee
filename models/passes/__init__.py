"""From a model to the static graph that an engine compiles."""

from collections.abc import Mapping

from vulcam.errors import ModelError
from vulcam.models.graph import Array, Graph, Shape
from vulcam.models.limits import LimitError
from vulcam.models.model import Model
from vulcam.models.passes.folding import fold
from vulcam.models.passes.heads import merge_heads
from vulcam.models.passes.rewrites import drop_unused, fold_affine, fold_pads, gather_shuffles, pair_bounds
from vulcam.models.passes.siblings import merge_branches, merge_projections

PASSES = (
    drop_unused,
    pair_bounds,
    fold_pads,
    fold_affine,
    gather_shuffles,
    drop_unused,
    merge_branches,
    drop_unused,
    merge_projections,
    merge_heads,
    drop_unused,
)


def specialise(model: Model, shapes: Mapping[str, Shape], values: Mapping[str, Array] | None = None) -> Graph:
    """The graph of `model` for inputs of these shapes. Inputs in `values` become constants.

    Every convolution and pool has explicit `strides`, `dilations` and `pads`, and convolutions have a `group`
    and no `kernel_shape`. `Identity` remains only where it gives a graph output its name.
    """
    graph = fold(model, shapes, values or {})
    for rewrite in PASSES:
        graph = rewrite(graph)
    return graph


def check_limits(model: Model, shapes: Mapping[str, Shape]) -> None:
    """Refuse oversized tensors, for a backend that does not `specialise`. Other faults are left to it."""
    try:
        fold(model, shapes, {})
    except LimitError:
        raise
    except ModelError:
        return
