"""Checking and completing what a card says about outputs that are grids: masks, class maps and heatmaps."""

from dataclasses import replace
from itertools import zip_longest
from typing import Literal, NamedTuple

from vulcam.errors import ModelError
from vulcam.models.card import Card, Head
from vulcam.models.card_settings import CardSettings
from vulcam.models.families.posenet.family import HEAD_CHANNELS
from vulcam.models.geometry import Extent
from vulcam.models.model import Model, TensorSpec
from vulcam.models.structure import VIEWS, infer_types

_PROBE_SIDE = 257  # one more than a multiple of every stride
# A grid covers the picture, so its cells are about square. A table of boxes, read as one, is far from that.
_MOST_STRETCH = 2.5


class _GridSize(NamedTuple):
    """None stands for what cannot be told."""

    channels: int | None
    columns: int | None = None
    rows: int | None = None


def with_heads(card: Card, model: Model, settings: CardSettings) -> Card:
    """The card with its `[outputs]`, and all that follows from them."""
    heads = dict(settings["outputs"])
    is_pose_grid = bool(heads.keys() - {"person", "classes"})
    alignment = settings.get("alignment", "corners" if is_pose_grid else "centres")
    side = _PROBE_SIDE - (alignment == "centres")
    size = card.size or (side, side)
    grids = _grid_sizes(model, card, size)
    for head, name in heads.items():
        if name not in grids:
            raise ModelError(f"its card names the output {name!r}; it has {', '.join(map(repr, grids))}")
        _check_grid(head, name, grids[name], card, size)
    cells = grids[next(iter(heads.values()))].columns
    classes = grids[heads["classes"]].channels if "classes" in heads else None
    return replace(
        card,
        heads=heads,
        stride=_corner_stride(size[0], cells, settings) if alignment == "corners" else card.stride,
        alignment=alignment,
        scores=settings.get("scores") or kind_of_scores(model, heads.get("person") or heads.get("classes")),
        person_class=_person_class(settings, card.labels, classes) if "classes" in heads else None,
    )


def _check_grid(head: Head, name: str, grid: _GridSize, card: Card, size: Extent) -> None:
    expected = len(card.labels) if head == "classes" else HEAD_CHANNELS[head]
    if grid.channels == 0 or (grid.columns and grid.rows and not _could_cover(grid.columns, grid.rows, size)):
        raise ModelError(
            f"{name!r} is not a picture of its {size[0]}x{size[1]} input, so it cannot be `{head}`; "
            "boxes and keypoints need a decoder (see docs/own-models.md)"
        )
    if expected and grid.channels not in (expected, None):
        raise ModelError(
            f"`{head}` needs {expected} channels, and {name!r} has {grid.channels} in {card.layout}; "
            "correct its card's labels or outputs (`classes` takes a channel for each class)"
        )


def _could_cover(columns: int, rows: int, size: Extent) -> bool:
    stretch = columns / size[0] / (rows / size[1])
    return 1 / _MOST_STRETCH <= stretch <= _MOST_STRETCH


def _grid_sizes(model: Model, card: Card, size: Extent) -> dict[str, _GridSize]:
    """Of each output, for an input of this size."""
    types = infer_types(model.proto, {card.input: card.input_shape(size)})
    grids = {}
    for output in model.outputs:
        inferred = TensorSpec.of(types[output.name]).shape if output.name in types else ()
        candidates = zip_longest(inferred, output.shape)
        shape = tuple(next((size for size in pair if isinstance(size, int)), 0) for pair in candidates)
        if len(shape) in (3, 4):
            rows, columns, channels = (size or None for size in card.grid_shape(shape))
            grids[output.name] = _GridSize(channels, columns, rows)
        else:
            grids[output.name] = _GridSize(0 if shape else None)
    return grids


def _corner_stride(width: int, cells: int | None, settings: CardSettings) -> int:
    """Strides are powers of two, so the nearest one is right even where the width is not k * stride + 1."""
    measured = (
        min((2**n for n in range(7)), key=lambda n: abs((width - 1) // n + 1 - cells)) if cells else None
    )
    stride: int | None = settings.get("stride", measured)
    if stride is None:
        raise ModelError("its stride cannot be told from its graph; add `stride` to its card")
    if cells and abs((width - 1) // stride + 1 - cells) > 1:
        raise ModelError(
            f"{width} pixels give {cells} cells, so its stride is not {stride}; correct `stride`"
        )
    return stride


def kind_of_scores(model: Model, output: str | None) -> Literal["logits", "probabilities"]:
    """For a card that does not say: probabilities after a sigmoid or softmax, and otherwise an error."""
    if output is None:
        return "logits"
    for node in reversed(model.proto.graph.node):
        if output in node.output:
            if node.op_type in ("Sigmoid", "Softmax"):
                return "probabilities"
            if node.op_type not in (*VIEWS, "Resize", "Upsample"):
                break
            output = node.input[0]
    raise ModelError('its card lacks `scores`; add scores = "logits", or "probabilities" for values in 0..1')


def _person_class(settings: CardSettings, labels: tuple[str, ...], channels: int | None) -> int:
    person = settings.get("person_class", "person")
    if person in labels:
        return labels.index(person)
    if isinstance(person, int) and person >= 0 and (channels is None or person < channels):
        return person
    raise ModelError(
        f"it has no class {person!r}; set its card's `person_class` to a label or a channel number"
    )
