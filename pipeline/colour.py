"""Between YUV, BGR and a network's channels. The matrices serve OpenCV here and the shaders on the GPU."""

from functools import cache
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.models.card import Card
from vulcam.pipeline.frame import Frame, Matrix, Orientation, Pixels

_RED_AND_BLUE_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}
_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}


@cache
def yuv_from_bgr(matrix: Matrix = "bt709", full_range: bool = False) -> NDArray[np.float64]:
    """The 3 x 4 affine map from B, G, R, 1 to Y, U, V, in 0..255."""
    red, blue = _RED_AND_BLUE_WEIGHTS[matrix]
    luma = np.array([blue, 1 - red - blue, red])
    rows = np.array([luma, ([1, 0, 0] - luma) / (2 - 2 * blue), ([0, 0, 1] - luma) / (2 - 2 * red)])
    if full_range:
        return np.column_stack([rows, [0, 128, 128]])
    return np.column_stack([rows * [[219], [224], [224]] / 255, [16, 128, 128]])


@cache
def bgr_from_yuv(matrix: Matrix, full_range: bool) -> NDArray[np.float64]:
    """The inverse of `yuv_from_bgr`."""
    square = np.vstack([yuv_from_bgr(matrix, full_range), [0, 0, 0, 1]])
    return np.linalg.inv(square)[:3].astype(np.float64)


def normalisation(card: Card) -> NDArray[np.float64]:
    """The 3 x 4 affine map from B, G, R, 1 to the network's three channels."""
    order = np.eye(3) if card.channel_order == "bgr" else np.eye(3)[::-1]
    return np.asarray(np.column_stack([order, np.negative(card.mean)]) / np.array(card.std)[:, None])


def upright_bgr(frame: Frame) -> Pixels:
    if frame.format == "bgr":
        return upright(frame.planes[0], frame.orientation)
    luma, *chroma = separate_planes(frame)
    height, width = luma.shape
    # Repeating chroma, unlike interpolating it, comes back unchanged from `to_i420`.
    doubled = [cv2.resize(plane, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) for plane in chroma]
    planes = [luma, *(cast(Pixels, plane[:height, :width]) for plane in doubled)]
    return upright(to_bgr(planes, frame), frame.orientation)


def separate_planes(frame: Frame) -> list[Pixels]:
    """Y, U and V."""
    if frame.format == "nv12":
        return [frame.planes[0], *cast(list[Pixels], cv2.split(frame.planes[1]))]
    return list(frame.planes)


def to_bgr(planes: list[Pixels], frame: Frame) -> Pixels:
    """Convert Y, U and V planes of one size, in the frame's matrix and range."""
    return cast(Pixels, cv2.transform(cv2.merge(planes), bgr_from_yuv(frame.matrix, frame.full_range)))


def upright(picture: Pixels, orientation: Orientation) -> Pixels:
    if turns := orientation.turns % 4:
        picture = cast(Pixels, cv2.rotate(picture, _TURNS[turns]))
    return cast(Pixels, cv2.flip(picture, 1)) if orientation.reflected else picture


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
