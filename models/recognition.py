"""Making a whole card from what was written about a model and what its graph shows."""

import logging
from dataclasses import fields, replace
from typing import Any

from vulcam.errors import ModelError
from vulcam.models.card import Card, Layout
from vulcam.models.card_settings import CardSettings
from vulcam.models.class_ids import with_class_scores
from vulcam.models.extra_inputs import picture_input
from vulcam.models.families import FAMILIES
from vulcam.models.families.classifier import Classifier
from vulcam.models.families.posenet.family import PoseNet
from vulcam.models.heads import kind_of_scores, with_heads
from vulcam.models.model import Model, TensorSpec

logger = logging.getLogger(__name__)

_NORMALISATION = ("channel_order", "mean", "std")
_COPIED = (
    "channel_order",
    "stride",
    "half_is_safe",
    "family",
    "decoder",
    "fit",
    "padding",
    "nms",
    "state",
    "constants",
)


def with_card(model: Model, written: CardSettings) -> Model:
    """It stays without one if nothing was written and it cannot be recognised."""
    known = _recognised(model, written)
    if not written and "mean" not in known:
        return model
    settings = known | written
    for key in _NORMALISATION:
        if key not in settings:
            raise ModelError(
                f"its card lacks `{key}`, which is never guessed. A card needs channel_order (rgb or bgr), "
                "mean and std: write them in its file, or give each as --card KEY=VALUE "
                "(see docs/own-models.md)"
            )
    supplied = FAMILIES[settings["family"]].supplied_inputs if settings.get("family") else ()
    picture = picture_input(model, settings, supplied)
    layout = _layout(picture, settings.get("layout"))
    card = Card(
        input=picture.name,
        layout=layout,
        mean=_colour(settings["mean"]),
        std=_colour(settings["std"]),
        heads={},
        size=_size(picture, layout, settings.get("size")),
        labels=tuple(settings.get("labels", ())),
        **{key: settings[key] for key in _COPIED if key in settings},
    )
    if settings.get("outputs"):
        model, settings = with_class_scores(model, settings, layout)
        card = with_heads(card, model, settings)
    elif card.family == Classifier.name:
        card = replace(card, scores=settings.get("scores") or kind_of_scores(model, model.outputs[0].name))
    return replace(model, card=card)


def settings_of(card: Card) -> CardSettings:
    """What would have to be written to get this card."""
    values = {field.name: getattr(card, field.name) for field in fields(card) if field.name != "input"}
    return {"outputs" if key == "heads" else key: value for key, value in values.items() if value is not None}


def _recognised(model: Model, written: CardSettings) -> CardSettings:
    """The keys that the model's family supplies, less those that the written ones overrule."""
    if written.get("family", "") not in ("", *FAMILIES):
        raise ModelError(f"there is no family {written['family']!r}; choose from {', '.join(FAMILIES)}")
    for name, family in FAMILIES.items():
        if written.get("family", name) != name or (known := family.recognise(model)) is None:
            continue
        if "outputs" in known:  # Its heads say what it is, and its normalisation is only likely.
            if "mean" in known and not all(key in written for key in _NORMALISATION):
                logger.info(
                    "%s looks like a %s model: %s input, mean %s, std %s; a model card overrides that",
                    *(model.name, name, known["channel_order"].upper(), known["mean"], known["std"]),
                )
            if "outputs" in written:
                known = {key: value for key, value in known.items() if key not in ("outputs", "scores")}
            # PoseNet's card needs no family: its heads say that, in whichever file they are found.
            return known if family is PoseNet else {"family": name, **known}
        return {} if written.get("outputs") and "family" not in written else {"family": name, **known}
    return {}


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
