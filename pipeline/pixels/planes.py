"""From a frame's planes to an upright BGR picture, and from that to an encoder's planes."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.pixels.colour import Pixels, yuv_from_bgr

_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}


def to_bgr(luma: Pixels, chroma: Sequence[Pixels], matrix: NDArray[np.float64]) -> Pixels:
    """`chroma` is U and V, in two planes or interleaved in one. It is 4:4:4, 4:2:2 or 4:2:0."""
    planes = list(chroma) if len(chroma) == 2 else cast(list[Pixels], cv2.split(chroma[0]))
    if planes[0].shape != luma.shape:
        # Repeating chroma, unlike interpolating it, comes back unchanged from `to_i420`.
        fy = 1 if len(planes[0]) == len(luma) else 2
        doubled = [cv2.resize(plane, None, fx=2, fy=fy, interpolation=cv2.INTER_NEAREST) for plane in planes]
        planes = [cast(Pixels, plane[: luma.shape[0], : luma.shape[1]]) for plane in doubled]
    return cast(Pixels, cv2.transform(cv2.merge([luma, *planes]), matrix))


def upright(picture: Pixels, turns: int, reflected: bool) -> Pixels:
    if turns % 4:
        picture = cast(Pixels, cv2.rotate(picture, _TURNS[turns % 4]))
    return cast(Pixels, cv2.flip(picture, 1)) if reflected else picture


def to_i420(picture: Pixels) -> Pixels:
    """BT.709 limited-range planes, stacked. An odd side repeats its last pixel."""
    height, width = picture.shape[:2]
    if height % 2 or width % 2:
        picture = cast(Pixels, cv2.copyMakeBorder(picture, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE))
        height, width = picture.shape[:2]
    stacked = np.empty((height * 3 // 2, width), np.uint8)
    cv2.extractChannel(cv2.transform(picture, yuv_from_bgr()), 0, stacked[:height])
    halved = cv2.resize(picture, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    yuv = cv2.transform(halved, yuv_from_bgr())
    for channel, plane in enumerate(stacked[height:].reshape(2, height // 2, width // 2), start=1):
        cv2.extractChannel(yuv, channel, plane)
    return stacked
