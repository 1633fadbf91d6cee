"""From a frame's planes to an upright BGR picture, and from that to an encoder's planes."""

from typing import cast

import cv2
import numpy as np

from vulcam.pipeline.colour import bgr_from_yuv, yuv_from_bgr
from vulcam.pipeline.frame import Frame, Orientation, Pixels

_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}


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
