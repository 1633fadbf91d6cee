"""Model cards: how to feed a picture to a network, and what its outputs mean."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from vulcam.errors import ModelError

if TYPE_CHECKING:
    from vulcam.models.model import Model

Head = Literal["heatmaps", "offsets", "forward", "backward", "person", "parts", "long_offsets", "classes"]


@dataclass(frozen=True)
class Card:
    """A complete description, checked against its model. The outputs have the input's layout."""

    input: str  # the name of the model's picture input
    layout: Literal["nhwc", "nchw"]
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
    labels: tuple[str, ...] = field(default=())  # one for each channel of `classes`
    person_class: int | None = None  # the channel of `classes` that is the person
    half_is_safe: bool = False


def require_card(model: "Model") -> Card:
    if model.card is None:
        raise ModelError(f"{model.name} has no model card")
    return model.card
