"""`DrawList`: lines, dots and labels as plain data, which cpu/ and gpu/ both paint."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vulcam.models.detections import Floats
from vulcam.models.geometry import Extent
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.settings import Settings

_FAR = 2**20  # pixels: coordinates are clipped to this, so that they fit every integer that draws them


class Label(NamedTuple):
    """Black text on a coloured rectangle."""

    left: int
    top: int
    ink: Pixels  # rows x columns: how much of each pixel the text covers
    colour: int
    text: str


class DrawList:
    """Places are as for keypoints, and colours are 0xRRGGBB. Later shapes lie on top, and labels over all."""

    def __init__(self, extent: Extent, settings: Settings) -> None:
        self.extent, self.settings = extent, settings
        #: Half the width of a usual line, in pixels. It grows with the picture.
        self.radius = max(1, round(max(extent) / 480)) + 0.5
        self.labels: list[Label] = []
        self._strokes = [np.zeros((0, 6), np.float32)]

    def lines(self, ends: ArrayLike, colour: ArrayLike, radius: ArrayLike) -> None:
        """N x (x0, y0, x1, y1), with round ends. The colour and the radius are one for all, or one each."""
        ends = np.reshape(ends, (-1, 4))
        strokes = np.empty((len(ends), 6), np.float32)
        strokes[:, :4], strokes[:, 4], strokes[:, 5] = ends, radius, colour
        self._strokes.append(strokes)

    def dots(self, centres: ArrayLike, colour: ArrayLike, radius: ArrayLike) -> None:
        """N x (x, y)."""
        self.lines(np.tile(np.reshape(centres, (-1, 2)), 2), colour, radius)

    def label(self, text: str, x: float, y: float, colour: int, anchor: tuple[float, float] = (0, 1)) -> None:
        """It is kept inside the picture. `anchor` is its point at x, y, in shares of its width and height."""
        ink = _ink(text, min(max(max(self.extent) // 64, 11), 64))
        height, width = ink.shape
        left = max(min(round(x - anchor[0] * width), self.extent[0] - width), 0)
        top = max(min(round(y - anchor[1] * height), self.extent[1] - height), 0)
        self.labels.append(Label(left, top, ink, colour, text))

    def strokes(self) -> Floats:
        """N x (x0, y0, x1, y1, radius, colour). A dot is a line of no length."""
        strokes = np.concatenate(self._strokes)
        strokes[:, :4].clip(-_FAR, _FAR, out=strokes[:, :4])
        return strokes


@lru_cache(512)
def _ink(text: str, size: int) -> Pixels:
    from PIL import Image, ImageDraw, ImageFont

    font, margin = ImageFont.load_default(size), size // 4
    picture = Image.new("L", (round(font.getlength(text)) + 2 * margin, size + margin + 1))
    ImageDraw.Draw(picture).text((margin, 0), text, 255, font)
    return np.asarray(picture)
