"""Commands that run once, with all their uploads in one staging buffer and all their downloads in another.

A `CommandSequence` suits steps that run again and again. This suits a mix that is different each time.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import wgpu
from numpy.typing import NDArray

from vulcam.backends.device import native
from vulcam.backends.device.copying import copies_of, copy_into
from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.staging import Bytes, readable_buffer, writable_buffer
from vulcam.backends.device.steps import Copy, Span, Step, aligned, record
from vulcam.backends.device.waiting import Submission

# Of each direction. With more uploads than this under way, the next one waits.
_MOST_BUFFERS = 3
_HEADROOM = 1.25  # so that a slightly larger transfer fits the same buffer


class StagingPool:
    """Keeps staging buffers between transfers. It needs no lock."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        #: Oldest first, each with the submission after which it is mapped again.
        self.writable: deque[tuple[wgpu.GPUBuffer, Submission]] = deque()
        self.readable: deque[wgpu.GPUBuffer] = deque(maxlen=_MOST_BUFFERS)

    def take_writable(self, size: int) -> wgpu.GPUBuffer:
        try:
            buffer, submission = self.writable.popleft()
        except IndexError:
            return writable_buffer(self.gpu, self._roomy(size))
        if not submission.wait(None if len(self.writable) + 1 >= _MOST_BUFFERS else 0):
            self.writable.appendleft((buffer, submission))
        elif buffer.size >= size:
            return buffer
        return writable_buffer(self.gpu, self._roomy(size))

    def take_readable(self, size: int) -> wgpu.GPUBuffer:
        try:
            if (buffer := self.readable.popleft()).size >= size:
                return buffer
        except IndexError:
            pass
        return readable_buffer(self.gpu, self._roomy(size))

    def _roomy(self, size: int) -> int:
        return max(size, min(aligned(int(size * _HEADROOM)), self.gpu.device.limits["max-buffer-size"]))


class _Staged(NamedTuple):
    """A copy between a span and a staging buffer that has not been chosen yet."""

    span: Span
    offset: int
    is_upload: bool


class Transfer:
    """`add` to it, `send` it, and take its `downloads`. One thread uses it."""

    def __init__(self, pool: StagingPool) -> None:
        self._pool = pool
        self._steps: list[Step | _Staged] = []
        self._arrays: dict[int, NDArray[Any]] = {}  # by offset
        self._reads: list[_Staged] = []
        self._upload_size = self._download_size = 0
        self._sent: tuple[Submission, wgpu.GPUBuffer] | None = None
        self._downloads: list[Bytes] = []

    @property
    def size(self) -> int:
        """The bytes that it carries, both ways."""
        return self._upload_size + self._download_size

    def add(
        self, uploads: Sequence[tuple[Span, NDArray[Any]]], steps: Sequence[Step], downloads: Sequence[Span]
    ) -> slice:
        """Fill spans from arrays, run steps, and read spans back. Returns their place among all downloads."""
        for span, array in uploads:
            self._arrays[self._upload_size] = array
            self._steps.append(_Staged(span, self._upload_size, True))
            self._upload_size += aligned(span.size)
        self._steps += steps
        first = len(self._reads)
        for span in downloads:
            self._reads.append(_Staged(span, self._download_size, False))
            self._download_size += aligned(span.size)
        self._steps += self._reads[first:]
        return slice(first, len(self._reads))

    def send(self) -> None:
        """If this fails, the staging buffers are dropped, since nobody knows whether they are mapped."""
        pool, gpu = self._pool, self._pool.gpu
        upload = [pool.take_writable(self._upload_size)] if self._arrays else []
        download = [pool.take_readable(self._download_size)] if self._reads else []

        def bound(step: Step | _Staged) -> Step:
            if not isinstance(step, _Staged):
                return step
            span, offset, is_upload = step
            if is_upload:
                return Copy(Span(upload[0], offset, span.size), span)
            return Copy(span, Span(download[0], offset, span.size))

        for buffer in upload:
            mapped = native.mapped_bytes(buffer)
            copy_into([mapped[offset:] for offset in self._arrays], self._arrays.values())
            native.unmap(buffer)
        commands = record(gpu.device, map(bound, self._steps))
        submission = gpu.submit([commands], upload + download)
        # Leave out the download's signal, which fails if this is dropped unread.
        pool.writable += [(buffer, Submission(gpu.device, submission.signals[:2])) for buffer in upload]
        self._sent = (submission, download[0]) if download else None
        self._steps, self._arrays = [], {}

    def downloads(self) -> list[Bytes]:
        """Wait for them, in ordinary memory that the caller may keep."""
        if self._sent:
            submission, buffer = self._sent
            submission.wait()
            mapped = native.mapped_bytes(buffer)
            self._downloads = copies_of([mapped[at : at + span.size] for span, at, _ in self._reads])
            self._sent = None
            native.unmap(buffer)
            self._pool.readable.append(buffer)
        return self._downloads
