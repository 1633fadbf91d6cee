"""Between YUV, BGR and a network's channels. The YUV matrices serve OpenCV as well as the shaders."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from vulcam.models.card import Card
from vulcam.pipeline.frame import Matrix

_RED_AND_BLUE_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}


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
