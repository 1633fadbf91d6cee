"""One submit whose mix of commands is new each time: uploads, then steps, then downloads.

A `CommandSequence` suits a mix that never changes. Here only those parts of it that repeat are recorded
ahead.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import wgpu
from numpy.typing import NDArray

from vulcam.backends.device import native
from vulcam.backends.device.copying import copies_of, copy_into
from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.pool import BufferPool, rounded_up
from vulcam.backends.device.staging import Bytes, readable_buffer, writable_buffer
from vulcam.backends.device.steps import Copy, Span, Step, aligned, record
from vulcam.backends.device.waiting import Submission

_MOST_IDLE_BYTES = 2**28  # of each direction
_MOST_AHEAD = 16  # command buffers of one `Recording`
_LEAST_BYTES = 2**16  # so that all small transfers share buffers


@dataclass(eq=False)
class StagedData:
    """The first `length` bytes of a staging buffer, ready to be copied to the GPU."""

    buffer: wgpu.GPUBuffer
    size: int  # of the buffer
    length: int = 0
    #: Since its last use: it is writable again once this has fired.
    mapping: native.Signal | None = None


class StagingPool:
    """Keeps staging buffers between transfers. Thread-safe."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.writable = BufferPool[StagedData](_MOST_IDLE_BYTES)
        self.readable = BufferPool[wgpu.GPUBuffer](_MOST_IDLE_BYTES)

    def stage(self, arrays: Sequence[NDArray[Any]], offsets: Sequence[int], length: int) -> StagedData:
        """Copy arrays into staging memory. The caller may then overwrite them."""
        size = max(length, _LEAST_BYTES)
        staged = self.writable.take(size, _is_mapped)
        if staged is None:
            native.poll(self.gpu.device)
            staged = self.writable.take(size, _is_mapped)
        staged = staged or StagedData(writable_buffer(self.gpu, rounded_up(size)), rounded_up(size))
        mapped = native.mapped_bytes(staged.buffer)
        copy_into([mapped[offset:] for offset in offsets], arrays)
        native.unmap(staged.buffer)
        staged.length = length
        return staged


def _is_mapped(staged: StagedData) -> bool:
    return staged.mapping is not None and staged.mapping.fired and not staged.mapping.failed


class Recording:
    """Steps that run again and again, such as a network's, with a command buffer ready for their next run.

    A command buffer runs only once. Where the same few steps come before and after them again, as happens
    with a camera's frames, one command buffer holds all three, since each costs as much as ten dispatches.
    """

    def __init__(self, gpu: Gpu, steps: Sequence[Step]) -> None:
        self.gpu, self.steps = gpu, steps
        self._spares: list[wgpu.GPUCommandBuffer] = []
        self._joined: dict[tuple[object, ...], list[wgpu.GPUCommandBuffer]] = {}
        self._taken: deque[tuple[Sequence[Step], list[wgpu.GPUCommandBuffer]]] = deque(maxlen=_MOST_AHEAD)

    def take(self, before: Sequence[Step], after: Sequence[Step]) -> list[wgpu.GPUCommandBuffer]:
        """The commands for one run, between these steps."""
        device, joined = self.gpu.device, self._joined.get(key := (*before, None, *after))
        if joined is None:
            if len(self._joined) >= _MOST_AHEAD:
                self._joined = {}
            self._joined[key] = []
        else:
            self._taken.append(([*before, *self.steps, *after], joined))
            with suppress(IndexError):
                return [joined.pop()]
        self._taken.append((self.steps, self._spares))
        try:
            own = self._spares.pop()
        except IndexError:
            return [record(device, [*before, *self.steps, *after])]
        return [record(device, before), own, *([record(device, after)] if after else [])]

    def replenish(self) -> None:
        """Record again what has been taken, while the GPU runs it. A thread would cost more in GIL waits."""
        with suppress(IndexError):
            while True:
                steps, spares = self._taken.popleft()
                spares.append(record(self.gpu.device, steps))


@dataclass
class Commands:
    """What a `Transfer` sends, in the order in which it runs."""

    #: Each span is filled from an array, from data that was staged earlier, or from another span.
    uploads: list[tuple[Span, NDArray[Any] | StagedData | Span]] = field(default_factory=list)
    before: list[Step] = field(default_factory=list)
    recording: Recording | None = None
    after: list[Step] = field(default_factory=list)
    downloads: Sequence[Span] = ()


class Transfer:
    """Submits commands when it is made. If that fails, data that was staged earlier can be sent again."""

    def __init__(self, pool: StagingPool, commands: Commands) -> None:
        self._pool, gpu = pool, pool.gpu
        copies, staged = _upload_steps(pool, commands)
        self._reads = _packed(commands.downloads)
        self._readable: list[wgpu.GPUBuffer] = []
        self._downloads: list[Bytes] = []
        after = list(commands.after)
        if self._reads:
            size = max(self._reads[-1].stop, _LEAST_BYTES)
            self._readable.append(
                buffer := pool.readable.take(size) or readable_buffer(gpu, rounded_up(size))
            )
            for span, place in zip(commands.downloads, self._reads, strict=True):
                after.append(Copy(span, Span(buffer, place.start, span.size)))
        if recording := commands.recording:
            buffers = recording.take([*copies, *commands.before], after)
        else:
            buffers = [record(gpu.device, [*copies, *commands.before, *after])]
        self._submission: Submission = gpu.submit(buffers, [each.buffer for each in staged] + self._readable)
        for each, signal in zip(staged, self._submission.signals[1:], strict=False):
            each.mapping = signal
        pool.writable.give(*staged)
        # Another thread may use those buffers from now on, so their signals are no longer this transfer's.
        del self._submission.signals[1 : 1 + len(staged)]
        if recording and gpu.submit_thread:  # See there for why only such a GPU records ahead.
            recording.replenish()

    def done(self) -> bool:
        """Whether `downloads` would return at once."""
        return not self._readable or self._submission.done()

    def downloads(self) -> list[Bytes]:
        """Wait for them, in ordinary memory that the caller may keep."""
        if self._readable:
            self._submission.wait()
            buffer = self._readable.pop()
            mapped = native.mapped_bytes(buffer)
            self._downloads = copies_of([mapped[place] for place in self._reads])
            native.unmap(buffer)
            self._pool.readable.give(buffer)
        return self._downloads


def _upload_steps(pool: StagingPool, commands: Commands) -> tuple[list[Step], list[StagedData]]:
    """The copies that fill the uploads' spans, and the staging buffers that they read. Arrays share one."""
    copies: list[Step] = []
    staged: list[StagedData] = []
    arrays: list[tuple[Span, NDArray[Any]]] = []
    for target, source in commands.uploads:
        if isinstance(source, StagedData):
            staged.append(source)
            copies.append(Copy(Span(source.buffer, 0, source.length), target))
        elif isinstance(source, Span):
            copies.append(Copy(source, target))
        else:
            arrays.append((target.start(aligned(source.nbytes, 4)), source))
    if arrays:
        targets, sources = zip(*arrays, strict=True)
        places = _packed(targets)
        staged.append(pool.stage(sources, [place.start for place in places], places[-1].stop))
        for target, place in zip(targets, places, strict=True):
            copies.append(Copy(Span(staged[-1].buffer, place.start, target.size), target))
    return copies, staged


def _packed(spans: Sequence[Span]) -> list[slice]:
    """Where each span's bytes lie in one staging buffer."""
    starts = accumulate([aligned(span.size) for span in spans], initial=0)
    return [slice(start, start + span.size) for start, span in zip(starts, spans, strict=False)]
