"""Maps HLG and PQ to standard range. FFmpeg maps a lattice of colours once, and frames look theirs up."""

import threading
from functools import lru_cache
from typing import Any

import av
import numpy as np

from vulcam.models.cache_files import CacheFiles, cache_key
from vulcam.pipeline.frame import Frame, Pixels
from vulcam.pipeline.pixels.colour import bgr_from_yuv
from vulcam.pipeline.pixels.colour_table import LATTICE_SHAPE, ColourTable, lattice
from vulcam.pipeline.pixels.planes import to_bgr
from vulcam.pipeline.sources.ffmpeg import SCALING, WITHOUT_PROFILE, Filters, kind_of, tags_of, view_of

_TONE_MAPPING = [
    f"scale={SCALING}:out_transfer=bt709:out_primaries=bt709:intent=perceptual",
    "format=bgr24",
    # The default intent burns out a sky. The perceptual one keeps it, but shows paper white at about 0.7.
    "curves=all=0/0 0.15/0.14 0.4/0.5 0.7/0.88 1/1:interp=pchip",
]
_DOT = [WITHOUT_PROFILE, "scale=2:2:flags=neighbor"]
_LATTICE_CANVAS = ["format=yuv444p10le", f"pad={LATTICE_SHAPE[1]}:{LATTICE_SHAPE[0]}"]


class ToneMapper:
    """Maps the frames of one stream, which are RGB, yuv420p10le, yuv422p10le or yuv444p10le."""

    def __init__(self) -> None:
        self._dot, self._directly = Filters(lambda frame: _DOT), Filters(lambda frame: _TONE_MAPPING)
        self._kind: object = None
        self._table: ColourTable | None = None

    def __call__(self, picture: av.VideoFrame, **details: Any) -> Frame:
        """`details` are further fields of the frame."""
        if picture.key_frame or kind_of(picture) != self._kind:  # Metadata lasts until the next keyframe.
            self._kind, self._table = kind_of(picture), _table_for(self._dot(picture))
        if self._table is None:
            return Frame((np.asarray(self._directly(picture).to_ndarray(), np.uint8),), **details)
        table, planes = self._table, tuple[Any, ...](view_of(plane, np.uint16) for plane in picture.planes)
        if picture.format.name == "yuv420p10le":  # A GPU looks its colours up itself.
            return Frame(
                planes, "i420", matrix=table.matrix, full_range=table.full_range, table=table, **details
            )
        luma, *chroma = table(*planes)
        return Frame((to_bgr(luma, chroma, bgr_from_yuv(table.matrix, table.full_range)),), **details)


def _table_for(example: av.VideoFrame) -> ColourTable | None:
    """The table for frames with these tags and this metadata, or None if FFmpeg must map every pixel."""
    # FFmpeg gives RGB slightly other hues than the same colours in YUV. The curve of HDR10+ keeps changing.
    if example.format.is_rgb or example.side_data.get("DYNAMIC_HDR_PLUS") is not None:
        return None
    display = example.side_data.get("MASTERING_DISPLAY_METADATA")  # FFmpeg follows its peak and its gamut.
    source = tags_of(example), None if display is None else bytes(display)
    return _stored_table(cache_key(av.library_versions, _TONE_MAPPING, LATTICE_SHAPE, source)).get(example)


class _StoredTable:
    """A table whose mapped lattice is kept in the cache folder: FFmpeg takes seconds to get ready."""

    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Lock()
        self._table: ColourTable | None = None

    def get(self, example: av.VideoFrame) -> ColourTable:
        with self._lock:  # Videos that start together build it once.
            self._table = self._table or ColourTable(self._read_or_make(example))
            return self._table

    def _read_or_make(self, example: av.VideoFrame) -> Pixels:
        files = CacheFiles()
        try:
            return np.frombuffer(files.read(self._name), np.uint8).reshape(*LATTICE_SHAPE, 3)
        except KeyError:
            mapped = _mapped_lattice(example)
        files.write({self._name: mapped.tobytes})
        return mapped


_stored_table = lru_cache(maxsize=4)(_StoredTable)  # Each takes 28 MB.


def _mapped_lattice(example: av.VideoFrame) -> Pixels:
    """PyAV cannot give a new frame metadata, so the lattice is painted over an enlarged copy of `example`."""
    canvas = Filters(lambda frame: _LATTICE_CANVAS)(example)
    for plane, levels in zip(canvas.planes, lattice(), strict=True):
        view_of(plane, np.uint16)[:] = levels
    return np.asarray(Filters(lambda frame: _TONE_MAPPING)(canvas).to_ndarray(), np.uint8)
