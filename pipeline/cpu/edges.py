"""A mask's edge at the source's size, worked out only along it. The counterpart of stages/edge.wgsl."""

from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.backends.sizes import ceil_div
from vulcam.models.detections import Floats
from vulcam.models.geometry import Affine, Extent
from vulcam.pipeline.effects import constants
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.regions.resizing import Pyramid, reduced

_ROW = 1024  # OpenCV takes the points to read as a picture, whose sides must be under 32,767
_PIXEL = np.dtype((np.void, 3))
_INNER_WEIGHTS = np.array(
    np.linspace(0, 1, 256) ** constants.INNER_POWER + constants.INNER_LEAST_WEIGHT, np.float32
)


class FineEdge:
    """The guided filter fitted the mask to the colours of `guide`, a small copy of the frame.

    Its `slopes` say how the mask changes with colour, so they turn the detail which that copy lacks into
    detail of the mask. Without them, the matte is only stretched.
    """

    def __init__(
        self, pyramid: Pyramid, matte: Pixels, guide: Pixels, slopes: list[Floats] | None, inner: Extent
    ) -> None:
        self._pyramid, self._matte, self._inner = pyramid, matte, inner
        self._picture = np.ascontiguousarray(pyramid.level(0))
        #: At the source's size.
        self.mask = cast(Pixels, cv2.resize(matte, pyramid.extent))
        self._edge = np.flatnonzero(cv2.inRange(self.mask, np.array(1), np.array(254)).view(np.int8) < 0)
        if slopes and len(self._edge):
            levels = self.mask.take(self._edge).astype(np.float32)
            small, fits = self._read(self._edge, guide, cv2.merge(slopes))
            detail = np.subtract(self._colours(self._edge), small, dtype=np.float32)
            taper = np.minimum(np.minimum(levels, 255 - levels), constants.EDGE_TAPER)
            levels += np.einsum("nc,nc->n", fits, detail) * taper * (255 / constants.EDGE_TAPER)
            self.mask.put(self._edge, (levels.clip(0, 255) + 0.5).astype(np.uint8))

    def cleared_picture(self) -> Pixels:
        """The frame, with the colours from just inside people on their edges.

        A pixel on the edge is a mix of person and room. Left as it is, it shows as a rim of the old room.
        """
        low, high = constants.OWN_COLOUR_LEVELS
        levels = self.mask.take(self._edge)
        is_mixed = (levels > constants.OPAQUE_LEVELS[0]) & (levels < high)
        rim, picture = self._edge[is_mixed], self._picture.copy()
        if len(rim):
            (inner,) = self._read(rim, self._inner_colours())
            own = ((levels[is_mixed] - np.float32(low)) / (high - low)).clip(0, 1)[None]
            mixed = cv2.blendLinear(self._colours(rim)[None], inner[None], own, 1 - own)
            picture.view(_PIXEL).put(rim, mixed.view(_PIXEL))
        return picture

    def _inner_colours(self) -> Pixels:
        """A small, blurred copy of the frame, in which only what is surely a person counts."""
        weight = cv2.LUT(reduced(self._matte, self._inner), _INNER_WEIGHTS)
        taps = constants.INNER_TAPS
        planes = [plane * weight for plane in cv2.split(self._pyramid.at(self._inner))]
        *sums, total = (
            cv2.sepFilter2D(each, -1, taps, taps, borderType=cv2.BORDER_REPLICATE)
            for each in (*planes, weight)
        )
        return cast(Pixels, cv2.convertScaleAbs(cv2.merge([each / total for each in sums])))

    def _colours(self, places: NDArray[np.intp]) -> Pixels:
        return self._picture.reshape(-1, 3).take(places, axis=0)

    def _read(self, places: NDArray[np.intp], *pictures: NDArray[Any]) -> list[NDArray[Any]]:
        """Read small pictures of the frame bilinearly, at these of the source's pixels."""
        source = self._pyramid.extent
        padded = np.zeros(ceil_div(len(places), _ROW) * _ROW, np.int32)
        padded[: len(places)] = places
        rows = padded // source[0]
        x, y = (each.astype(np.float32).reshape(-1, _ROW) for each in (padded - rows * source[0], rows))
        values = []
        for picture in pictures:
            to = Affine.resizing(source, (picture.shape[1], picture.shape[0]))
            points = x * to.xx + to.x0, y * to.yy + to.y0
            read = cv2.remap(picture, *points, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            values.append(read.reshape(-1, 3)[: len(places)])
        return values
