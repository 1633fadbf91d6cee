"""Model cards: how to feed a picture to a network, and what its outputs mean."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from vulcam.errors import ModelError

if TYPE_CHECKING:
    from vulcam.models.model import Model

FORMAT_VERSION = 1

Layout = Literal["nhwc", "nchw"]
Head = Literal["heatmaps", "offsets", "forward", "backward", "person", "parts", "long_offsets", "classes"]


@dataclass(frozen=True)
class Card:
    """A complete description, checked against its model. The outputs have the input's layout."""

    input: str  # the name of the model's picture input
    layout: Layout
    channel_order: Literal["rgb", "bgr"]
    mean: tuple[float, float, float]  # the input is (v - mean) / std for v in 0..255, in `channel_order`
    std: tuple[float, float, float]
    heads: Mapping[Head, str]  # meaning -> output name
    size: tuple[int, int] | None = None  # (width, height), where the model takes only one
    stride: int | None = None  # network pixels per output cell; always known for pose heads
    # "corners": sides are k * stride + 1, and cell c sits on network pixel c * stride.
    # "centres": sides are multiples of the stride, if any, and the cells tile the input as pixels do.
    alignment: Literal["corners", "centres"] = "centres"
    scores: Literal["logits", "probabilities"] = "logits"  # what `person` and `classes` hold
    labels: tuple[str, ...] = ()  # one for each channel of `classes`
    person_class: int | None = None  # the channel of `classes` that is the person
    half_is_safe: bool = False


def require_card(model: "Model") -> Card:
    """The model's card; without one, an error that shows the card to write."""
    if model.card is not None:
        return model.card
    outputs = ", ".join(f"{spec.name!r} {list(spec.shape)}" for spec in model.outputs)
    first = json.dumps(model.outputs[0].name)  # a JSON string is a TOML string
    raise ModelError(
        f"""{model.name} has no model card, and normalisation is never guessed. \
Save this as {Path(model.name).stem}.toml beside it, with the values that it was trained with:

version = {FORMAT_VERSION}
channel_order = "rgb"  # or "bgr"
mean = [0, 0, 0]       # the network gets (value - mean) / std, for values in 0..255
std = [255, 255, 255]  # ImageNet: mean [123.675, 116.28, 103.53], std [58.395, 57.12, 57.375]
# scores = "logits"    # or "probabilities"; needed unless the network ends in a sigmoid or softmax
# person_class = 15    # for a class map: the person's channel

[outputs]              # it has {outputs}
person = {first}  # a one-channel mask; for a class map, write classes = {first}"""
    )
