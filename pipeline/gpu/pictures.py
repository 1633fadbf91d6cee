"""Getting frames onto the GPU, and halving them, in the layout that stages/picture.wgsl reads.

A reader's thread copies each frame into staging memory. A batch's frames then share one `PictureBuffer`, so
that one dispatch halves all of them, and one samples all of their regions. Before that, one tone maps HDR.
"""

import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, count, groupby
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import wgpu
from numpy.typing import NDArray

from vulcam.backends.device.pool import BufferPool, rounded_up
from vulcam.backends.device.steps import Dispatch, Span, Step, aligned
from vulcam.backends.device.transfer import Commands, StagedData, StagingPool, Transfer
from vulcam.backends.sizes import ceil_div
from vulcam.models.geometry import Extent
from vulcam.pipeline.frame import MAX_SIDE, Format, Frame, Matrix, Orientation
from vulcam.pipeline.gpu.kernel import Array, Kernel, ShaderCache
from vulcam.pipeline.inference.cache import Cache
from vulcam.pipeline.pixels.colour import bgr_from_yuv
from vulcam.pipeline.regions.region import halvings

if TYPE_CHECKING:
    from vulcam.pipeline.pixels.colour_table import ColourTable

T = TypeVar("T")

MOST_FRAMES = 64  # in one buffer: their headers fill the 16 KiB that every GPU allows a uniform
HEADER_BYTES = 256
_START = 10  # the word of a header that holds `Frame.start`
_MOST_LEVELS = len(halvings((MAX_SIDE, 1)))
_MOST_BUFFER_BYTES, _MOST_IDLE_BYTES = 2**28, 2**29
_MOST_STAGES = 512
_STAGE_THREADS, _MOST_STAGE_GROUPS = 128, 2**15
_MOST_NUMBERS = 2**24  # of frames: a float in the table of regions holds no more


class _Layout(NamedTuple):
    """How one frame lies in memory, in bytes from its start."""

    planes: tuple[int, ...]  # where each begins among the uploaded bytes
    upload: slice  # where those go
    size: int  # with its halved copies
    header: NDArray[np.int32]


class PictureStore:
    """The GPU memory for a pipeline's frames, and for the grids that networks leave there. Thread-safe."""

    def __init__(self, shaders: ShaderCache, staging: StagingPool) -> None:
        self.gpu, self.shaders, self.staging = shaders.gpu, shaders, staging
        self.buffers = BufferPool[PictureBuffer](_MOST_IDLE_BYTES)
        self.grids = BufferPool[Any](_MOST_IDLE_BYTES)
        # With a fifth to spare for `rounded_up`.
        self._max_bytes = min(
            _MOST_BUFFER_BYTES, self.gpu.device.limits["max-storage-buffer-binding-size"] * 0.8
        )
        self._numbers = count(0, MOST_FRAMES)
        self._tables: WeakKeyDictionary[ColourTable, Array] = WeakKeyDictionary()

    def gather(self, pictures: Sequence["UploadedPicture"]) -> None:
        """Put those that have no buffer yet into as few as possible. `submit` sends their copies."""
        waiting = sorted((each for each in pictures if each.buffer is None), key=_encoding)
        for _, alike in groupby(waiting, _encoding):
            group, size = list[UploadedPicture](), 0
            for picture in alike:
                if group and (size + picture.layout.size > self._max_bytes or len(group) == MOST_FRAMES):
                    self._buffer(size).fill(group)
                    group, size = [], 0
                group.append(picture)
                size += picture.layout.size
            self._buffer(size).fill(group)

    def nodes_of(self, table: "ColourTable") -> Array:
        """A word for each of its nodes."""
        if table not in self._tables:
            words = np.pad(table.nodes, [(0, 0), (0, 0), (0, 1)])
            self._tables[table] = Array(Span.whole(self.gpu.buffer(words)), "u32")
        return self._tables[table]

    def _buffer(self, size: int) -> "PictureBuffer":
        return self.buffers.take(size) or PictureBuffer(self, size, next(self._numbers) % _MOST_NUMBERS)


def _encoding(picture: "UploadedPicture") -> tuple[Format, int]:
    return picture.format, id(picture.table)


class PictureBuffer:
    """Frames of one format and table, end to end. One thread uses it, until all have been released."""

    def __init__(self, store: PictureStore, size: int, first_number: int) -> None:
        self._shaders, self.size = store.shaders, rounded_up(size)
        #: What the table of regions calls its first frame.
        self.first_number = first_number
        self.pixels = Array.new(store.gpu, "u32", self.size // 4)
        self.headers = new_headers(store)
        #: Whatever is bound to it, such as the stages that draw. It lasts from one batch to the next.
        self.stages = Cache(_MOST_STAGES)
        self._tone_mappers = Cache(2)  # Each keeps its table on the GPU.
        self._samplers: WeakKeyDictionary[object, dict[Format, Step]] = WeakKeyDictionary()
        self.format: Format = "bgr"
        #: How many of its pictures have not been released.
        self.users = 0
        self._count, self._largest = 0, (0, 0)  # of its pictures
        self._uploads: list[Any] = []  # that have not been sent yet
        self._nodes: Array | None = None  # of the table that is to be applied after them
        self._level = 0  # up to which the halved copies have been made

    def fill(self, pictures: Sequence["UploadedPicture"]) -> None:
        self.format, self.users, self._level = pictures[0].format, len(pictures), 0
        self._count, self._largest = len(pictures), max({each.extent for each in pictures}, key=max)
        starts = [*accumulate([each.layout.size for each in pictures[:-1]], initial=0)]
        headers = np.array([each.layout.header for each in pictures])
        headers[:, _START] = [start // 4 for start in starts]
        self._uploads = [(self.headers.span, headers)]
        self._nodes = pictures[0].store.nodes_of(pictures[0].table) if pictures[0].table else None
        for row, (picture, start) in enumerate(zip(pictures, starts, strict=True)):
            picture.buffer, picture.number, picture.header = self, self.first_number + row, headers[row]
            target = Span(self.pixels.span.buffer, start + picture.layout.upload.start, picture.staged.length)
            self._uploads.append((target, picture.staged))

    def prepare(self, commands: Commands, level: int) -> None:
        """Add what is still to do before the halved copies up to this one can be read. See `submit`."""
        commands.uploads += self._uploads
        if self._uploads and self._nodes:
            commands.before.append(self._on_each(self._tone_mapper(self._nodes), self._largest))
        for each in range(self._level + 1, min(level + 1, len(halvings(self._largest)))):
            commands.before.append(self._on_each(self._halver(each), halvings(self._largest)[each]))

    def note_prepared(self, level: int) -> None:
        self._uploads, self._level = [], max(self._level, level)

    def sampler(self, instance: object, make: Callable[["PictureBuffer"], Kernel]) -> Step:
        """The step that fills this network's input from the buffer. It does not keep the network alive."""
        steps = self._samplers.setdefault(instance, {})
        if self.format not in steps:
            (steps[self.format],) = self._shaders.steps([self.read_by(make(self), self.headers)])
        return steps[self.format]

    def read_by(self, kernel: Kernel, headers: Array) -> Kernel:
        """Give a kernel these pictures. It may not depend on their sizes, only on their format."""
        pixels = {} if "picture" in kernel.writes else {"picture": self.pixels}
        options = {"format": self.format, "MOST_LEVELS": _MOST_LEVELS, "MOST_FRAMES": MOST_FRAMES}
        reads = {"frames": headers, **pixels, **kernel.reads}
        return replace(kernel, reads=reads, options={**options, **kernel.options})

    def _halver(self, level: int) -> Dispatch:
        halver: Dispatch = self.stages.get(
            (self.format, level), lambda: self._writing(Kernel("halve", (1, 1), {}, {}, {"level": level}))
        )
        return halver

    def _tone_mapper(self, nodes: Array) -> Dispatch:
        mapper: Dispatch = self._tone_mappers.get(nodes, lambda: self._writing(_tone_mapping(nodes)))
        return mapper

    def _writing(self, kernel: Kernel) -> Any:
        """The step of a kernel that writes into the pictures themselves."""
        kernel = replace(kernel, writes={"picture": self.pixels}, workgroup=(_STAGE_THREADS, 1))
        return self._shaders.steps([self.read_by(kernel, self.headers)])[0]

    def _on_each(self, stage: Dispatch, extent: Extent) -> Dispatch:
        """With a row of workgroups for each picture, and a thread for each pixel of this size."""
        groups = min(ceil_div(extent[0] * extent[1], _STAGE_THREADS), _MOST_STAGE_GROUPS)
        return replace(stage, grid=(groups, self._count, 1))


def _tone_mapping(nodes: Array) -> Kernel:
    from vulcam.pipeline.pixels.colour_table import NODES, STEP  # OpenCV is slow to load.

    return Kernel("tone_map", (1, 1), {"table": nodes}, {}, {"nodes": NODES}, {"STEP": STEP})


class UploadedPicture:
    """A frame in staging memory, and from `PictureStore.gather` on in a buffer."""

    def __init__(self, ops: Any, store: PictureStore, frame: Frame) -> None:
        self.ops, self.store, self.format = ops, store, frame.format
        self.extent, self.table = (frame.width, frame.height), frame.table
        stored = frame.planes[0].shape[1], frame.planes[0].shape[0]
        self.layout = _layout(
            frame.format, stored, frame.orientation, frame.matrix, frame.full_range, bool(frame.table)
        )
        length = self.layout.upload.stop - self.layout.upload.start
        self.staged: StagedData = store.staging.stage(frame.planes, self.layout.planes, length)
        self.buffer: Any = None  # a `PictureBuffer`
        self.number, self.header = 0, self.layout.header
        self._grids: list[wgpu.GPUBuffer] = []
        self._is_released = False

    @property
    def workspace(self) -> Any:
        """Its stream's `Workspace`."""
        return self.ops.workspace

    def stage(self, key: Hashable, make: Callable[[], T]) -> T:
        """A stage that works on it and in its stream's workspace. `key` holds all else that `make` reads."""
        made: T = self.buffer.stages.get((self.workspace.number, self.format, key), make)
        return made

    def read_by(self, kernel: Kernel) -> Kernel:
        """Give a kernel this picture alone. Whoever submits it uploads `header` to the workspace first."""
        bound: Kernel = self.buffer.read_by(kernel, self.workspace.headers)
        return bound

    def grid_memory(self, size: int) -> Span:
        """Room for a network's output, which lasts until the picture is released."""
        self._grids.append(self.store.grids.take(size) or self.store.gpu.buffer(rounded_up(size)))
        return Span(self._grids[-1], 0, size)

    def release(self) -> None:
        if self.buffer is not None and not self._is_released:
            self._is_released = True
            self.buffer.users -= 1
            if not self.buffer.users:
                self.store.buffers.give(self.buffer)
            while self._grids:
                self.store.grids.give(self._grids.pop())


def new_headers(store: PictureStore) -> Array:
    return Array(Span.whole(store.gpu.buffer(MOST_FRAMES * HEADER_BYTES, wgpu.BufferUsage.UNIFORM)), "Frames")


def submit(store: PictureStore, commands: Commands, levels: dict[PictureBuffer, int]) -> Transfer:
    """Send commands that read these buffers, each up to its level, after whatever those still lack."""
    before, commands.before = commands.before, []
    for buffer, level in levels.items():
        buffer.prepare(commands, level)
    commands.before += before
    transfer = Transfer(store.staging, commands)
    for buffer, level in levels.items():
        buffer.note_prepared(level)
    return transfer


@lru_cache(256)
def _layout(
    format: Format, stored: Extent, orientation: Orientation, matrix: Matrix, full_range: bool, is_deep: bool
) -> _Layout:
    luma, chroma = stored[0] * stored[1], ((stored[0] + 1) // 2) * ((stored[1] + 1) // 2)
    sizes = {"bgr": [3 * luma], "nv12": [luma, 2 * chroma], "i420": [luma, chroma, chroma]}[format]
    *planes, upload = accumulate(map(aligned, sizes), initial=0)
    levels = halvings(stored[::-1] if orientation.turns % 2 else stored)
    *firsts, words = accumulate((width * height for width, height in levels[1:]), initial=upload // 4)
    table = np.zeros((_MOST_LEVELS, 4), np.int32)
    table[: len(levels), :2], table[1 : len(levels), 2] = levels, firsts
    chroma_starts = (planes[1], planes[1] + 1) if format == "nv12" else (*planes[1:], 0, 0)[:2]
    to_bgr = bgr_from_yuv(matrix, full_range).astype(np.float32)
    size = aligned(4 * words + 4)  # The last BGR pixel is read with the word after it.
    fields = _header(stored, chroma_starts, orientation, size // 4) + to_bgr.tobytes() + table.tobytes()
    header = np.frombuffer(fields, np.int32)
    if is_deep:  # Its 10-bit planes come last.
        return _Layout(
            tuple(2 * at for at in planes), slice(size, size + 2 * upload), size + 2 * upload, header
        )
    return _Layout(tuple(planes), slice(0, upload), size, header)


def _header(stored: Extent, chroma_starts: Sequence[int], orientation: Orientation, deep_start: int) -> bytes:
    """The first fields of `Frame` in stages/picture.wgsl."""
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]  # clockwise
    directions = [(1, 0), (0, 1), (-1, 0), (0, -1)]  # from each corner to the next
    first = -orientation.turns % 4
    across, down = directions[first], directions[(first + 1) % 4]
    if orientation.reflected:
        first, across = (first + 1) % 4, directions[(first + 2) % 4]
    return struct.pack("10i4xi", *stored, *chroma_starts, *corners[first], *across, *down, deep_start)
