"""From a frame to small upright pictures and network inputs. The twin of stages/picture.wgsl."""

from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from vulcam.models.card import Card
from vulcam.pipeline.cpu.conversion import separate_planes, to_bgr, upright, upright_bgr
from vulcam.pipeline.frame import Floats, Frame, Pixels
from vulcam.pipeline.geometry import Extent, View, halvings


class Pyramid:
    """A frame at any smaller size. Halving first is anti-aliased, and ten times as fast as INTER_AREA."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._levels: dict[Extent, Pixels] = {}

    def at(self, extent: Extent) -> Pixels:
        """The upright BGR picture, which may share the frame's memory."""
        return resized(self._level(halvings((self._frame.width, self._frame.height), extent)), extent)

    def _level(self, chain: list[Extent]) -> Pixels:
        extent = chain[-1]
        if extent not in self._levels:
            if len(chain) == 1:
                self._levels[extent] = upright_bgr(self._frame)
            elif len(chain) == 2:
                self._levels[extent] = _halved(self._frame)
            else:
                self._levels[extent] = resized(self._level(chain[:-1]), extent)
        return self._levels[extent]


def _halved(frame: Frame) -> Pixels:
    """Convert and turn a quarter of the pixels: chroma is at this size already."""
    height, width = frame.planes[0].shape[:2]
    half = resized(frame.planes[0], ((width + 1) // 2, (height + 1) // 2))
    if frame.format != "bgr":
        half = to_bgr([half, *separate_planes(frame)[1:]], frame)
    return upright(half, frame.orientation)


def resized(picture: Pixels, extent: Extent) -> Pixels:
    return picture if picture.shape[1::-1] == extent else cast(Pixels, cv2.resize(picture, extent))


def reduced(picture: Pixels, extent: Extent) -> Pixels:
    """What a pyramid gives, for a picture that is needed at one size only."""
    for level in (*halvings((picture.shape[1], picture.shape[0]), extent), extent):
        picture = resized(picture, level)
    return picture


def network_input(pyramid: Pyramid, view: View, card: Card) -> Floats:
    """The letterboxed, normalised batch of one, in the model's layout."""
    content = pyramid.at(view.content)
    if view.flipped:
        content = cast(Pixels, cv2.flip(content, 1))
    if card.channel_order == "rgb":
        content = cast(Pixels, cv2.cvtColor(content, cv2.COLOR_BGR2RGB))
    (left, top), (width, height) = view.margin, view.content
    boxed = np.zeros((view.network[1], view.network[0], 3), np.uint8)
    boxed[top : top + height, left : left + width] = content
    table = _normalising_table(card.mean, card.std)
    tensor = cast(Floats, cv2.LUT(boxed.reshape(len(boxed), -1, table.shape[2]), table)).reshape(boxed.shape)
    return tensor[None] if card.layout == "nhwc" else np.ascontiguousarray(tensor.transpose(2, 0, 1))[None]


@lru_cache(16)
def _normalising_table(mean: tuple[float, ...], std: tuple[float, ...]) -> Floats:
    """1 x 256 x channels. Where one channel serves for all, OpenCV shares the work among more threads."""
    table = (np.arange(256).reshape(1, 256, 1) - mean) / std
    return np.array(table[..., :1] if (table == table[..., :1]).all() else table, np.float32)
