"""Working memory that all of a pipeline's networks and input shapes share."""

from typing import Any
from weakref import WeakSet

import wgpu

from vulcam.backends.device.native import weakly_shared
from vulcam.backends.device.steps import Span
from vulcam.backends.engine.compute import ZEROS
from vulcam.backends.engine.instance import Instance
from vulcam.backends.engine.program import Program
from vulcam.backends.engine.target import StoredTensor

_HEADROOM = 1.25  # so that a slightly larger shape fits the same buffers


class SharedMemory:
    """A GPU runs submits one after another, so instances can work in the same buffers.

    Each run must then fill its inputs and take its outputs within one submit. It takes no lock.
    """

    def __init__(self) -> None:
        self._buffers: WeakSet[wgpu.GPUBuffer] = WeakSet()

    def instance(self, program: Program[Any]) -> Instance:
        gpu, compiled = program.target.gpu, program.compiled
        max_bytes = min(
            gpu.device.limits[name] for name in ("max-storage-buffer-binding-size", "max-buffer-size")
        )
        free = sorted(self._buffers, key=lambda buffer: buffer.size)
        memory: dict[StoredTensor, Span] = {}
        for group in compiled.memory_groups:
            size = group[0].layout.nbytes + ZEROS
            buffer = next((each for each in free if each.size >= size), None)
            if buffer is None:
                buffer = gpu.buffer(max(size, min(int(size * _HEADROOM), max_bytes - ZEROS)))
                self._buffers.add(weakly_shared(buffer))
            else:
                free.remove(buffer)
            memory |= dict.fromkeys(group, Span.whole(buffer))
        return Instance(program, memory=memory)
