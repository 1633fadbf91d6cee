"""Uploading a frame, and halving it, into the layout that stages/picture.wgsl reads."""

import struct
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vulcam.backends.device.steps import Span
from vulcam.models.geometry import Extent
from vulcam.pipeline.frame import MAX_SIDE, Format, Frame, Matrix, Orientation, Pixels
from vulcam.pipeline.gpu.kernel import Kernel, threads_for
from vulcam.pipeline.gpu.workspace import Call, Stage, Workspace, rounded_up
from vulcam.pipeline.inference.ops import Ops
from vulcam.pipeline.pixels.colour import bgr_from_yuv
from vulcam.pipeline.regions.region import halvings

_MOST_LEVELS = len(halvings((MAX_SIDE, 1)))
# What each picture and each `Ops` will give back when it is dropped. Unless that is also held from here, the
# garbage collector frees its GPU objects along with a borrower that is in a cycle, and their next use aborts.
_lent: WeakKeyDictionary[object, object] = WeakKeyDictionary()


class _Placement(NamedTuple):
    """Where a frame goes in its buffer. Frames of about one size have the same, and share commands."""

    planes: tuple[int, ...]  # the bytes set aside for each
    levels: int  # with the frame itself


class UploadedPicture:
    """A frame on the GPU. Its buffers go back to the workspace when this object is dropped."""

    def __init__(self, ops: Ops, workspace: Workspace, frame: Frame) -> None:
        self.ops, self.format = ops, frame.format
        self.extent = frame.width, frame.height
        #: How often each network has run on it. Every run keeps its outputs in another place.
        self.runs: Counter[object] = Counter()
        stored = frame.planes[0].shape[1], frame.planes[0].shape[0]
        placement, size, header = _plan(
            frame.format, stored, frame.orientation, frame.matrix, frame.full_range
        )
        self.buffers, self.workspace = workspace.buffers(size), workspace
        _lent[self], _lent[ops] = self.buffers, workspace
        self._placement = placement
        upload = self.buffers.stage(placement.planes, self._upload_stage)
        described = self.buffers.stage(
            "header", lambda: Stage((), [self.buffers.header.span], lifetime="buffers")
        )
        self.buffers.begin([(upload, frame.planes), (described, [header])])

    def keep(self) -> None:
        self.buffers.submit([])

    def halving_calls(self, level: int = _MOST_LEVELS) -> list[Call]:
        """What must be submitted before a kernel reads the halved copies up to this one."""
        count = self._placement.planes[0] // (3 if self.format == "bgr" else 1)

        def make() -> list[Call]:
            return [
                (Stage([self._halver(count, each)], lifetime="frame"), ())
                for each in range(1, self._placement.levels)
            ]

        return self.buffers.stage((self.format, self._placement), make)[:level]

    def __del__(self) -> None:
        if hasattr(self, "workspace"):
            self.buffers.deferred = []
            self.workspace.spare.append(self.buffers)

    def read_by(self, kernel: Kernel) -> Kernel:
        """Give a kernel this picture. It may not depend on the picture's size, only on its format."""
        pixels = {} if "picture" in kernel.writes else {"picture": self.buffers.pixels}
        reads = {"frame": self.buffers.header, **pixels, **kernel.reads}
        return replace(
            kernel,
            reads=reads,
            options={"format": self.format, "MOST_LEVELS": _MOST_LEVELS, **kernel.options},
        )

    def _upload_stage(self) -> Stage:
        sizes = self._placement.planes
        places = zip(accumulate(sizes, initial=0), sizes, strict=False)
        return Stage((), [Span(self.buffers.pixels.span.buffer, *place) for place in places])

    def _halver(self, pixels: int, level: int) -> Kernel:
        threads, writes = threads_for(pixels // 4**level + 1), {"picture": self.buffers.pixels}
        return self.read_by(Kernel("halve", threads, {}, writes, {"level": level}, workgroup=(128, 1)))


@lru_cache(256)
def _plan(
    format: Format, stored: Extent, orientation: Orientation, matrix: Matrix, full_range: bool
) -> tuple[_Placement, int, Pixels]:
    """A frame's placement, the bytes that its buffer needs, and its header."""
    luma, chroma = stored[0] * stored[1], ((stored[0] + 1) // 2) * ((stored[1] + 1) // 2)
    sizes = {"bgr": [3 * luma], "nv12": [luma, 2 * chroma], "i420": [luma, chroma, chroma]}[format]
    planes = tuple(map(rounded_up, sizes))
    levels = halvings(stored[::-1] if orientation.turns % 2 else stored)
    *firsts, words = accumulate((width * height for width, height in levels[1:]), initial=sum(planes) // 4)
    table = np.zeros((_MOST_LEVELS, 4), np.int32)
    table[: len(levels), :2], table[1 : len(levels), 2] = levels, firsts
    chroma_starts = planes[0], planes[0] + 1 if format == "nv12" else sum(planes[:2])
    header = (
        _header(stored, chroma_starts, orientation)
        + bgr_from_yuv(matrix, full_range).astype(np.float32).tobytes()
    )
    # The last BGR pixel is read with the word after it.
    return (
        _Placement(planes, len(levels)),
        rounded_up(4 * words + 4),
        np.frombuffer(header + table.tobytes(), np.uint8),
    )


def _header(stored: Extent, chroma_starts: tuple[int, int], orientation: Orientation) -> bytes:
    """The first fields of `Frame` in stages/picture.wgsl."""
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]  # clockwise
    directions = [(1, 0), (0, 1), (-1, 0), (0, -1)]  # from each corner to the next
    first = -orientation.turns % 4
    across, down = directions[first], directions[(first + 1) % 4]
    if orientation.reflected:
        first, across = (first + 1) % 4, directions[(first + 2) % 4]
    return struct.pack("10i8x", *stored, *chroma_starts, *corners[first], *across, *down)
