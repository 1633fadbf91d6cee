"""Making a whole card from what was written about a model and what its graph shows."""

import logging
import re
from dataclasses import asdict, replace
from itertools import zip_longest
from typing import Any, Literal

from vulcam.errors import ModelError
from vulcam.models.card import Card, Head, Layout
from vulcam.models.card_settings import Settings
from vulcam.models.catalogue import MOBILENET, RESNET50
from vulcam.models.class_ids import with_class_scores
from vulcam.models.model import Model, TensorSpec
from vulcam.models.structure import infer_types

logger = logging.getLogger(__name__)

# The channels of each PoseNet and BodyPix output, and the names that it goes by.
KNOWN_HEADS: dict[Head, tuple[int, str]] = {
    "heatmaps": (17, "heatmaps|heatmap_2"),
    "offsets": (34, "short_offsets|offset_2"),
    "forward": (32, "displacement_fwd(_2)?"),
    "backward": (32, "displacement_bwd(_2)?"),
    "person": (1, "segments"),
    "parts": (24, "part_heatmaps"),
    "long_offsets": (34, "long_offsets"),
}
NORMALISATION = ("channel_order", "mean", "std")
VIEWS = ("Cast", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
PROBE_SIDE = 257  # one more than a multiple of every stride


def with_card(model: Model, written: Settings) -> Model:
    """It stays without one if nothing was written and it cannot be recognised."""
    heads = _recognise_heads(model)
    known = _recognise_backbone(model, quiet=all(key in written for key in NORMALISATION)) if heads else {}
    if not written and not known:
        return model
    if "outputs" not in written and heads:
        known |= {"outputs": heads, "scores": "logits"}
    settings = known | written
    for key in (*NORMALISATION, "outputs"):
        if settings.get(key, {}) == {}:
            raise ModelError(f"its card lacks `{key}`, which is never guessed; add it (see docs/models.md)")
    if len(model.inputs) != 1 or len(model.inputs[0].shape) != 4:
        raise ModelError("a card needs a model whose one input is a picture with four axes; use a Worker")
    layout = _layout(model.inputs[0], settings.get("layout"))
    model, settings = with_class_scores(model, settings, layout)
    return replace(model, card=_complete(model, settings, layout))


def settings_of(card: Card) -> Settings:
    """What would have to be written to get this card."""
    settings = {key: value for key, value in asdict(card).items() if value is not None and key != "input"}
    return {"outputs" if key == "heads" else key: value for key, value in settings.items()}


def _recognise_heads(model: Model) -> dict[Head, str]:
    heads = {
        head: output.name
        for head, (_, names) in KNOWN_HEADS.items()
        for output in model.outputs
        if re.fullmatch(rf"(.*/)?(float_)?({names})(/BiasAdd)?(:0)?", output.name)
    }
    return heads if heads.keys() >= {"heatmaps", "offsets"} or heads.keys() >= {"person", "parts"} else {}


def _recognise_backbone(model: Model, *, quiet: bool) -> Settings:
    """Google's normalisation, provided that the picture goes straight into one of Google's two networks."""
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
        name, settings = "MobileNetV1", MOBILENET
    elif depthwise == 0 and 53 < len(convolutions) < 70:
        name, settings = "ResNet50", RESNET50
    else:
        return {}
    if not quiet:
        logger.info(
            "%s looks like PoseNet or BodyPix on %s: RGB input, mean %s, std %s; a model card overrides that",
            *(model.name, name, settings["mean"], settings["std"]),
        )
    return dict(settings)


def _complete(model: Model, settings: Settings, layout: Layout) -> Card:
    picture, heads = model.inputs[0], dict(settings["outputs"])
    size = _size(picture, layout, settings.get("size"))
    is_pose_grid = bool(heads.keys() - {"person", "classes"})
    alignment = settings.get("alignment", "corners" if is_pose_grid else "centres")
    width, height = size or (PROBE_SIDE - (alignment == "centres"),) * 2
    grids = _output_grids(model, layout, width, height)
    labels = tuple(settings.get("labels", ()))
    for head, name in heads.items():
        if name not in grids:
            raise ModelError(f"its card names the output {name!r}; it has {', '.join(map(repr, grids))}")
        expected = KNOWN_HEADS[head][0] if head in KNOWN_HEADS else len(labels)
        if expected and grids[name][0] not in (expected, None):
            raise ModelError(
                f"`{head}` needs {expected} channels, and {name!r} has {grids[name][0]} in {layout}; "
                "correct its card's labels or outputs (`classes` takes a channel for each class)"
            )
    _, cells = grids[next(iter(heads.values()))]
    classes = grids[heads["classes"]][0] if "classes" in heads else None
    return Card(
        input=picture.name,
        layout=layout,
        channel_order=settings["channel_order"],
        mean=_colour(settings["mean"]),
        std=_colour(settings["std"]),
        heads=heads,
        size=size,
        stride=_corner_stride(width, cells, settings) if alignment == "corners" else settings.get("stride"),
        alignment=alignment,
        scores=settings.get("scores") or _scores(model, heads.get("person") or heads.get("classes")),
        labels=labels,
        person_class=_person_class(settings, labels, classes) if "classes" in heads else None,
        half_is_safe=settings.get("half_is_safe", False),
    )


def _colour(value: Any) -> tuple[float, float, float]:
    first, second, third = value if isinstance(value, list | tuple) else (value,) * 3
    return float(first), float(second), float(third)


def _layout(picture: TensorSpec, written: str | None) -> Layout:
    channels: dict[Layout, Any] = {"nhwc": picture.shape[3], "nchw": picture.shape[1]}
    possible = [layout for layout, count in channels.items() if count == 3] or [
        layout for layout, count in channels.items() if not isinstance(count, int)
    ]
    chosen = [layout for layout in possible if written in (layout, None)]
    if len(chosen) != 1:
        advice = (
            f"set layout to {' or '.join(map(repr, possible))}" if possible else "it needs three channels"
        )
        raise ModelError(f"its input has the shape {picture.shape}; {advice}")
    return chosen[0]


def _size(picture: TensorSpec, layout: str, written: list[int] | None) -> tuple[int, int] | None:
    height, width = picture.shape[1:3] if layout == "nhwc" else picture.shape[2:]
    if written is None and isinstance(width, int) and isinstance(height, int):
        return width, height
    fixed = [(axis, side) for axis, side in enumerate((width, height)) if isinstance(side, int)]
    if any(written is None or written[axis] != side for axis, side in fixed):
        raise ModelError(
            f"its input is {width} by {height}; give its card a size = [width, height] that agrees"
        )
    return (written[0], written[1]) if written else None


def _output_grids(
    model: Model, layout: str, width: int, height: int
) -> dict[str, tuple[int | None, int | None]]:
    """The channels and the width of each output, where they can be told, for an input of this size."""
    shape = (1, height, width, 3) if layout == "nhwc" else (1, 3, height, width)
    types = infer_types(model.proto, {model.inputs[0].name: shape})
    grids = {}
    for output in model.outputs:
        inferred = TensorSpec.of(types[output.name]).shape if output.name in types else ()
        candidates = zip_longest(inferred, output.shape)
        sizes = [next((size for size in pair if isinstance(size, int)), None) for pair in candidates]
        if len(sizes) == 4:
            grids[output.name] = (sizes[3], sizes[2]) if layout == "nhwc" else (sizes[1], sizes[3])
        else:  # a mask may come without its channel axis
            grids[output.name] = (1, sizes[2]) if len(sizes) == 3 else (0 if sizes else None, None)
    return grids


def _corner_stride(width: int, cells: int | None, settings: Settings) -> int:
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


def _scores(model: Model, output: str | None) -> Literal["logits", "probabilities"]:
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


def _person_class(settings: Settings, labels: tuple[str, ...], channels: int | None) -> int:
    person = settings.get("person_class", "person")
    if person in labels:
        return labels.index(person)
    if isinstance(person, int) and person >= 0 and (channels is None or person < channels):
        return person
    raise ModelError(
        f"it has no class {person!r}; set its card's `person_class` to a label or a channel number"
    )
