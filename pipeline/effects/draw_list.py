"""`DrawList`: lines, dots and labels as plain data, which cpu/ and gpu/ both paint."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vulcam.models.detections import Floats
from vulcam.models.geometry import Extent
from vulcam.pipeline.effects.label_layout import LabelLayout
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

    def __init__(
        self, extent: Extent, settings: Settings, counts: Mapping[str, Mapping[int, int]] | None = None
    ) -> None:
        """`counts` are as in a `Result`."""
        self.extent, self.settings, self.counts = extent, settings, counts or {}
        #: Half the width of a usual line, in pixels. It grows with the picture.
        self.radius = max(1, round(max(extent) / 480)) + 0.5
        #: A usual label's letters are this many pixels high.
        self.text_size = min(max(max(extent) // 64, 11), 64)
        self._wanted: list[tuple[Label, tuple[float, float]]] = []  # each with the point that it names
        self._placed: tuple[list[Label], Floats] | None = None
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

    def label(
        self,
        text: str,
        x: float,
        y: float,
        colour: int,
        anchor: tuple[float, float] = (0, 1),
        scale: float = 1,
        names: tuple[float, float] | None = None,
    ) -> None:
        """`anchor` is its point at x, y, in shares of its width and height. `scale` enlarges it.

        It is kept inside the picture, and moved off other labels. With no room nearby, it is left out.
        If it ends up away from the point that it `names` (by default x, y), a line leads there.
        """
        ink = _ink(text, round(scale * self.text_size))
        left, top = round(x - anchor[0] * ink.shape[1]), round(y - anchor[1] * ink.shape[0])
        self._wanted.append((Label(left, top, ink, colour, text), names or (x, y)))
        self._placed = None

    @property
    def labels(self) -> list[Label]:
        """Each in its final place."""
        return self._laid_out()[0]

    def _laid_out(self) -> tuple[list[Label], Floats]:
        """The labels, and a line back to its point from each that stands apart."""
        if self._placed is None:
            layout, labels, leaders = LabelLayout(self.extent, len(self._wanted)), [], []
            # People keep their colours from frame to frame, unlike their order, so the same ones give way.
            for label, point in sorted(self._wanted, key=lambda each: (-len(each[0].ink), each[0].colour)):
                height, width = label.ink.shape
                if corner := layout.place(label[:2], (width, height)):
                    labels.append(label._replace(left=corner[0], top=corner[1]))
                    (x, y), (left, top) = point, corner
                    nearest = min(max(x, left), left + width), min(max(y, top), top + height)
                    if math.dist(point, nearest) > height / 2:
                        leaders.append([*point, *nearest, max(self.radius / 3, 0.8), label.colour])
            self._placed = labels, np.array(leaders, np.float32).reshape(-1, 6)
        return self._placed

    def strokes(self) -> Floats:
        """N x (x0, y0, x1, y1, radius, colour). A dot is a line of no length."""
        strokes = np.concatenate([*self._strokes, self._laid_out()[1]])
        strokes[:, :4].clip(-_FAR, _FAR, out=strokes[:, :4])
        return strokes


@lru_cache(512)
def _ink(text: str, size: int) -> Pixels:
    from PIL import Image, ImageDraw, ImageFont

    font, margin = ImageFont.load_default(size), size // 4
    picture = Image.new("L", (round(font.getlength(text)) + 2 * margin, size + margin + 1))
    ImageDraw.Draw(picture).text((margin, 0), text, 255, font)
    return np.asarray(picture)
