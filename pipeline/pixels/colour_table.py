"""Any smooth change of colours, as a lookup table from 10-bit YUV to 8-bit YUV that OpenCV applies.

stages/tone_map.wgsl is its counterpart on the GPU.
"""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.pixels.colour import Matrix, Pixels, yuv_from_bgr

DeepPixels = NDArray[np.uint16]

_LEVELS = 1024
STEP = 8  # levels from node to node. Black and neutral chroma are nodes.
NODES = _LEVELS // STEP + 1
#: That of each plane of `lattice`. `cv2.remap` takes no table of more than 32,766 rows.
LATTICE_SHAPE = NODES * NODES, NODES
_EDGE = cv2.BORDER_REPLICATE
_MEANS = cv2.INTER_LINEAR_EXACT  # where it halves a side. Unlike INTER_LINEAR, it rounds alike at any size.
_NO_MAP = np.empty(0, np.uint16)


def lattice() -> list[DeepPixels]:
    """The Y, U and V planes of a picture of every node. Y changes slowest, and V fastest."""
    levels = np.minimum(np.arange(NODES) * STEP, _LEVELS - 1).astype(np.uint16)
    return [plane.reshape(LATTICE_SHAPE) for plane in np.meshgrid(levels, levels, levels, indexing="ij")]


class ColourTable:
    """Maps each colour as the `lattice` was mapped. Threads may share it, and its work releases the GIL.

    `cv2.remap` reads a picture, so the three axes are folded into two. A result depends mostly on its own
    kind of input. So luma is looked up by its exact level and the nearest chroma node, and chroma is
    interpolated in U and V at the nearest luma node, which 4:2:0 needs for only a quarter of the pixels.
    """

    #: How to read its results. Full range keeps all 256 greys.
    matrix: Matrix = "bt709"
    full_range = True

    def __init__(self, mapped_lattice: Pixels) -> None:
        """`mapped_lattice` is a BGR picture."""
        #: The Y, U and V that each node becomes.
        self.nodes = cv2.transform(mapped_lattice, yuv_from_bgr(self.matrix, self.full_range))
        luma, *self._chroma = cv2.split(self.nodes)
        # A row for each chroma node, and a column for each level of luma.
        self._luma = cv2.warpAffine(
            cv2.transpose(luma.reshape(NODES, -1)),
            np.array([[STEP, 0, 0], [0, 1, 0]], np.float64),
            (_LEVELS, NODES * NODES),
            borderMode=_EDGE,
        )

    def nearest(self, planes: NDArray[np.integer]) -> Pixels:
        """Map three stacked planes by their nearest nodes, which is quicker for a thumbnail's few pixels."""
        y, u, v = np.minimum(planes + STEP // 2, _LEVELS) // STEP
        colours = self.nodes.reshape(NODES, NODES, NODES, 3)[y, u, v]
        return np.ascontiguousarray(np.moveaxis(colours, -1, 0), np.uint8)

    def __call__(self, luma: DeepPixels, u: DeepPixels, v: DeepPixels) -> tuple[Pixels, ...]:
        """Map planes of 4:4:4, 4:2:2 or 4:2:0 to planes of the same sizes."""
        height, width = luma.shape
        luma_at_chroma, rows = luma, _rows(u, v, cv2.CV_16U)
        if u.shape != luma.shape:
            below, beside = -height % u.shape[0], -width % u.shape[1]  # 1 where an odd side was halved
            if below or beside:
                luma = cast(DeepPixels, cv2.copyMakeBorder(luma, 0, below, 0, beside, _EDGE))
            luma_at_chroma = cast(DeepPixels, cv2.resize(luma, u.shape[::-1], interpolation=_MEANS))
            rows = cv2.resize(rows, luma.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        places = cv2.merge([luma, rows]).view(np.int16)[:height, :width]
        mapped_luma = cv2.remap(self._luma, places, _NO_MAP, cv2.INTER_NEAREST, borderMode=_EDGE)
        columns, rows = _in_nodes(v, cv2.CV_32F), _rows(luma_at_chroma, u, cv2.CV_32F)
        chroma = [cv2.remap(each, columns, rows, cv2.INTER_LINEAR, borderMode=_EDGE) for each in self._chroma]
        return cast(tuple[Pixels, ...], (mapped_luma, *chroma))


def _in_nodes(plane: DeepPixels, depth: int) -> cv2.typing.MatLike:
    """Levels counted in nodes. An integer `depth` rounds to the nearest."""
    return cv2.addWeighted(plane, 1 / STEP, plane, 0, 0, dtype=depth)


def _rows(outer: DeepPixels, inner: DeepPixels, depth: int) -> cv2.typing.MatLike:
    """Where two axes that are folded into one meet: at `outer`'s nearest node, `inner`'s nodes further on."""
    return cv2.addWeighted(_in_nodes(outer, cv2.CV_16U), NODES, inner, 1 / STEP, 0, dtype=depth)
