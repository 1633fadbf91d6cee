"""Host-visible buffers through which arrays reach the GPU and come back."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import wgpu
from numpy.typing import NDArray

from vulcam.backends.device import native
from vulcam.backends.device.copying import Bytes as Bytes
from vulcam.backends.device.copying import copies_of, copy_into
from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Port, Span, aligned
from vulcam.backends.device.waiting import Submission


def writable_buffer(gpu: Gpu, size: int) -> wgpu.GPUBuffer:
    """A new staging buffer for uploads, which is mapped."""
    buffer = gpu.allocate(size, wgpu.BufferUsage.MAP_WRITE | wgpu.BufferUsage.COPY_SRC)
    # Mapping a buffer that the GPU has never used waits for nothing.
    Submission(gpu.device, [native.request_map(buffer)]).wait()
    return buffer


def readable_buffer(gpu: Gpu, size: int) -> wgpu.GPUBuffer:
    """A new staging buffer for downloads, which is not mapped."""
    return gpu.allocate(size, wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST)


class _Staging:
    """One buffer with a span for each port. There is no buffer if there are no ports."""

    def __init__(self, gpu: Gpu, ports: Sequence[Port], new: Callable[[Gpu, int], wgpu.GPUBuffer]) -> None:
        *offsets, size = accumulate((aligned(port.size) for port in ports), initial=0)
        self._buffers = [new(gpu, size)] if ports else []
        self._is_mapped = False
        self.spans = [Span(self._buffers[0], at, port.size) for at, port in zip(offsets, ports, strict=True)]

    def _views(self) -> list[Bytes]:
        mapped = [native.mapped_bytes(buffer) for buffer in self._buffers]
        return [mapped[0][span.offset : span.offset + span.size] for span in self.spans]

    def to_map(self) -> list[wgpu.GPUBuffer]:
        """The buffers, which the caller now asks wgpu to map."""
        self._is_mapped = True
        return self._buffers

    def unmap(self) -> None:
        if self._is_mapped:
            self._is_mapped = False
            for buffer in self._buffers:
                native.unmap(buffer)


class Upload(_Staging):
    """Carries arrays to the GPU. It is mapped, and so writable, whenever no submission uses it."""

    def __init__(self, gpu: Gpu, ports: Sequence[Port]) -> None:
        super().__init__(gpu, ports, writable_buffer)
        self.steps = [port.copy_from(span) for port, span in zip(ports, self.spans, strict=True)]
        self._is_mapped = True

    def write(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Copy each array, in row order whatever its strides, to the start of its span."""
        copy_into(self._views(), arrays)


class Download(_Staging):
    """Carries bytes back from the GPU. It is mapped from the end of a submission until it has been read."""

    def __init__(self, gpu: Gpu, ports: Sequence[Port]) -> None:
        super().__init__(gpu, ports, readable_buffer)
        self.steps = [port.copy_to(span) for port, span in zip(ports, self.spans, strict=True)]

    def read(self) -> list[Bytes]:
        """The bytes of each span, in ordinary memory that the caller may keep."""
        return copies_of(self._views())
