"""The looks that a network takes at a whole frame: one, or at `best` several sizes, mirrored, and tiles."""

from math import ceil, log
from typing import NamedTuple

import numpy as np

from vulcam.models.detector import Detector
from vulcam.models.families.segmenter import Segmenter
from vulcam.models.family import Family
from vulcam.models.geometry import Extent, scaled
from vulcam.pipeline.regions.region import Edge, Region, square, whole_frame
from vulcam.pipeline.settings import SIZES, Size

_TILE_SHRINK = 1.5  # how far a tile is scaled down
_TILE_OVERLAP = 0.25
_MOST_TILES_ACROSS = 6


class Pass(NamedTuple):
    """One run of the network. The first of a frame's passes is the plain one."""

    region: Region
    size: Extent
    detects: bool
    masks: bool

    @property
    def is_tile(self) -> bool:
        return self.region.letterbox is None and not self.region.skips_pixels


def passes_for(
    family: Family, source: Extent, size: Size, quality: str, *, detects: bool, masks: bool
) -> list[Pass]:
    is_best = quality == "best" and not family.card.state  # A recurrent network remembers one view.

    def sizes(scales: tuple[float, ...]) -> list[Extent]:
        longest = size if isinstance(size, int) else max(size)
        factors = [min(scale, SIZES[-1] / longest) for scale in (scales if is_best else [1])]
        wanted = [
            round(size * factor) if isinstance(size, int) else scaled(size, factor) for factor in factors
        ]
        return [family.input_size(source, each, quality) for each in wanted]

    if quality == "plain" and family.skips_pixels:
        region = square([0, 0, *source])._replace(edge=Edge.BLENDED, skips_pixels=True)
        return [Pass(region, sizes((1,))[0], detects, masks)]
    detector = family if detects and isinstance(family, Detector) else None
    detecting = sizes(detector.detection_scales) if detector else []
    masking = sizes(family.mask_scales if isinstance(family, Segmenter) else (1,)) if masks else []
    passes = [
        Pass(whole_frame(source, each, family.fit), each, each in detecting, each in masking)
        for each in dict.fromkeys([*sizes((1,)), *detecting, *masking])
    ]
    if not is_best:
        return passes
    # A mirror image tells something new only where results are averaged.
    votes = detector is not None and detector.votes
    passes += [
        Pass(whole_frame(source, each.size, family.fit, True), each.size, each.detects and votes, each.masks)
        for each in passes
        if each.masks or (each.detects and votes)
    ]
    if detector and detector.takes_tiles:
        tile = family.input_size((1, 1), size, quality)
        passes += [Pass(region, tile, True, False) for region in _tiles(source, tile)]
    return passes


def _tiles(source: Extent, size: Extent) -> list[Region]:
    """Tiles for a frame so large that its small people vanish from one input."""
    whole = max(source[0] / size[0], source[1] / size[1])
    if whole < 1.5 * _TILE_SHRINK:
        return []
    return tiles(source, size, max(_TILE_SHRINK, whole / _span(_MOST_TILES_ACROSS)))


def tiles(source: Extent, size: Extent, shrink: float) -> list[Region]:
    """Overlapping regions that cover a frame. Each is `shrink` times as large as an input of this size."""
    width, height = size[0] * shrink, size[1] * shrink
    return [
        Region(x, y, width, height) for y in _centres(source[1], height) for x in _centres(source[0], width)
    ]


def tile_pyramid(source: Extent, side: int, finest: float, step: float) -> list[Region]:
    """Square tiles at every scale between one input of this `side` for the whole frame and a `finest` one.

    The finest tiles are scaled down by at most `finest`, and each coarser level by at most `step` times the
    one before. So the number of tiles is in proportion to the frame's area.
    """
    whole = max(source) / side
    if whole <= finest:
        return []
    # As small as the tiles can be without being more.
    shrink = max(length / side / _span(_count(length, side * finest)) for length in source)
    levels = np.geomspace(shrink, whole, ceil(log(whole / shrink, step)), endpoint=False)
    return [region for level in levels.tolist() for region in tiles(source, (side, side), level)]


def _span(count: int) -> float:
    """The length of a row of tiles, in sides of one."""
    return 1 + (count - 1) * (1 - _TILE_OVERLAP)


def _count(length: int, side: float) -> int:
    """How many tiles cover this length."""
    return 1 + ceil(max(length - side, 0) / (side * (1 - _TILE_OVERLAP)) - 1e-6)


def _centres(length: int, side: float) -> list[float]:
    spare = max(length - side, 0)
    return list((np.linspace(-spare, spare, _count(length, side)) + length - 1) / 2)
