"""Model cards: how to feed a picture to a network, and what its outputs mean."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from vulcam.errors import ModelError
from vulcam.models.geometry import Affine, Extent

if TYPE_CHECKING:
    from vulcam.models.model import Model

FORMAT_VERSION = 1
_MOST_ASPECT = 2.5

Layout = Literal["nhwc", "nchw"]
Fit = Literal["centre", "corner", "stretch"]
#: Takes one picture's outputs by name, and the input's (width, height). Returns `Detections`.
Decoder = Callable[[dict[str, Any], Extent], Any]
Head = Literal["heatmaps", "offsets", "forward", "backward", "person", "parts", "long_offsets", "classes"]


@dataclass(frozen=True)
class Card:
    """A complete description, checked against its model. The outputs have the input's layout."""

    input: str  # the name of the model's picture input
    layout: Layout
    channel_order: Literal["rgb", "bgr"]
    mean: tuple[float, float, float]  # the input is (v - mean) / std for v in 0..255, in `channel_order`
    std: tuple[float, float, float]
    heads: Mapping[Head, str]  # meaning -> output name, for the outputs that are grids
    size: tuple[int, int] | None = None  # (width, height), where the model takes only one
    stride: int | None = None  # network pixels per output cell; always known for pose heads
    # "corners": sides are k * stride + 1, and cell c sits on network pixel c * stride.
    # "centres": sides are multiples of the stride, if any, and the cells tile the input as pixels do.
    alignment: Literal["corners", "centres"] = "centres"
    scores: Literal["logits", "probabilities"] = "logits"  # what `person` and `classes` hold
    labels: tuple[str, ...] = ()  # one for each channel of `classes`, or for each class of a detector
    person_class: int | None = None  # the channel of `classes` that is the person
    half_is_safe: bool = False
    family: str | None = None  # None where the heads or the decoder say it all
    decoder: str | Decoder | None = None  # a registered name, or a function
    fit: Fit | None = None  # where a picture of another shape goes in the input; None: as its family has it
    padding: int | None = None  # the grey level around it
    nms: float | Literal[False] | None = None  # the IoU over which boxes are one thing; False: never
    state: Mapping[str, str] | None = None  # input -> the output of the frame before that feeds it
    constants: Mapping[str, float | list[float]] | None = None  # input -> its value

    def input_shape(self, size: Extent, batch: int = 1) -> tuple[int, ...]:
        width, height = size
        return (batch, height, width, 3) if self.layout == "nhwc" else (batch, 3, height, width)

    def grid_shape(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        """The rows, columns and channels of a head that has this shape."""
        if len(shape) == 3:  # a mask without its channel axis
            return shape[1], shape[2], 1
        return (shape[1], shape[2], shape[3]) if self.layout == "nhwc" else (shape[2], shape[3], shape[1])

    def as_grid(self, output: NDArray[Any]) -> NDArray[np.float32]:
        """One picture's head as rows x columns x channels."""
        grid = output[0].transpose(1, 2, 0) if output.ndim == 4 and self.layout == "nchw" else output[0]
        return np.ascontiguousarray(grid, np.float32).reshape(self.grid_shape(output.shape))

    def cells_to_input(self, grid: Extent, size: Extent) -> Affine:
        """Where the cells of a head lie in an input of this size."""
        if self.alignment == "corners" and self.stride:
            return Affine(xx=self.stride, yy=self.stride)
        return Affine.resizing(grid, size)


def require_card(model: "Model") -> Card:
    """The model's card; without one, an error that shows the card to write."""
    if model.card is not None:
        return model.card
    raise ModelError(
        f"""{model.name} has no model card, and normalisation is never guessed. \
Save this as {Path(model.name).stem}.toml beside it, with the values that it was trained with:

version = {FORMAT_VERSION}
channel_order = "rgb"  # or "bgr"
mean = [0, 0, 0]       # the network gets (value - mean) / std, for values in 0..255
std = [255, 255, 255]  # ImageNet: mean [123.675, 116.28, 103.53], std [58.395, 57.12, 57.375]
{_likely_meaning(model)}"""
    )


def _likely_meaning(model: "Model") -> str:
    """The rest of a card for a model with such outputs: a classifier, a segmenter, or one for a decoder."""
    scores = '# scores = "logits"    # or "probabilities"; needed unless it ends in a sigmoid or softmax'
    if model.class_count:
        return f"""family = "classifier"
{scores}
# labels = ["cat", "dog"]  # a name for each of its {model.class_count} classes"""
    outputs = ", ".join(f"{spec.name!r} {list(spec.shape)}" for spec in model.outputs)
    decoded = "give a decoder: see docs/own-models.md. For a DETR, add nms = false."
    grids = [spec for spec in model.outputs if _may_be_grid(spec.shape)]
    if not grids or any(spec.shape[2:] == (4,) for spec in model.outputs):  # the latter are boxes
        return f"# It has {outputs}.\n# To turn those into boxes or keypoints, {decoded}"
    first = json.dumps(grids[0].name)  # a JSON string is a TOML string
    return f"""{scores}
# person_class = 15    # for a class map: the person's channel

[outputs]              # it has {outputs}
person = {first}  # a one-channel mask; for a class map, write classes = {first}
# If they are boxes or keypoints, leave [outputs] out and {decoded}"""


def _may_be_grid(shape: tuple[int | str | None, ...]) -> bool:
    """A table of boxes has three axes, as a mask without a channel axis has, but it is far from square."""
    if len(shape) == 3 and isinstance(shape[1], int) and isinstance(shape[2], int):
        return max(shape[1], shape[2]) <= _MOST_ASPECT * min(shape[1], shape[2])
    return len(shape) in (0, 3, 4)  # 0: it is not declared
