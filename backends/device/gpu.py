"""A wgpu device, with what the engine and the pipeline's stages need from it."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
import wgpu
from numpy.typing import NDArray

from vulcam.backends.device import native
from vulcam.backends.device.adapters import describe, has_compute, has_sound_timestamps, is_opengl
from vulcam.backends.device.steps import Dispatch, Span, Step, aligned, record
from vulcam.backends.device.submit_thread import SubmitThread
from vulcam.backends.device.waiting import Submission, Watcher
from vulcam.errors import DeviceError, UnsupportedModelError, UsageError

logger = logging.getLogger(__name__)

Resource: TypeAlias = wgpu.GPUBuffer | Span | wgpu.GPUTextureView | wgpu.GPUSampler

_gpus: WeakValueDictionary[int, "Gpu"] = WeakValueDictionary()

#: The most that wgpu allows in a query set.
MAX_TIMESTAMPS = 4096

_COPYABLE = wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
# What a dispatch that states no cost is assumed to do for each workgroup.
_WORK_PER_GROUP = 50_000


class Gpu:
    """Makes buffers and steps, and submits them. Thread-safe."""

    def __init__(self, device: wgpu.GPUDevice) -> None:
        self.device = device
        self.name = describe(device.adapter)
        self.has_compute = has_compute(device.limits)
        self.is_opengl = is_opengl(device.adapter)
        self.has_half = "shader-f16" in device.features
        self.has_timestamps = has_sound_timestamps(device)
        self.watcher = Watcher()
        #: Only a hardware GPU that Vulcam opened has one, and only there are commands recorded ahead. On a
        #: caller's device, a late submit could meet its destruction, which aborts the process.
        self.submit_thread: SubmitThread | None = None
        #: Held around every submit. Configuring a window's surface during one is fatal.
        self.submitting = threading.Lock()
        #: Pipelines live as long as a step uses them. Those of one-off steps are kept here.
        self.kept: set[object] = set()
        self._pipelines: WeakValueDictionary[object, Any] = WeakValueDictionary()
        self._query_sets: WeakValueDictionary[str, wgpu.GPUQuerySet] = WeakValueDictionary()

    @classmethod
    def of(cls, device: wgpu.GPUDevice) -> "Gpu":
        """The one `Gpu` of a device, so that all its users share shaders and a watcher."""
        return _gpus.get(id(device)) or _gpus.setdefault(id(device), cls(device))

    def buffer(
        self, content: int | NDArray[Any], usage: int = wgpu.BufferUsage.STORAGE, spare: int = 0
    ) -> wgpu.GPUBuffer:
        """A buffer that can be copied both ways: `content` zero bytes, or an array's, then `spare` zeros."""
        size = aligned(max(content if isinstance(content, int) else content.nbytes, 1), 16) + spare
        limits = self.device.limits
        limit = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"])
        if size > limit:
            raise DeviceError(
                f"A buffer of {size / 2**20:.0f} MiB is over the {limit / 2**20:.0f} MiB that {self.name} "
                "allows. Use a smaller input, or the cpu backend."
            )
        buffer = self.allocate(size, usage | _COPYABLE, mapped=not isinstance(content, int))
        if not isinstance(content, int):
            native.mapped_bytes(buffer)[: content.nbytes] = content.reshape(-1).view(np.uint8)
            buffer.unmap()
        return buffer

    def allocate(self, size: int, usage: int, *, mapped: bool = False) -> wgpu.GPUBuffer:
        """A buffer with exactly this size and usage."""
        native.refuse_if_forked()
        try:
            return self.device.create_buffer(size=size, usage=usage, mapped_at_creation=mapped)
        except wgpu.GPUError as error:
            raise DeviceError(
                f"{self.name} has no room for {size / 2**20:.0f} MiB more. Use a smaller input."
            ) from error

    def timestamp_queries(self) -> wgpu.GPUQuerySet:
        """The device's one query set, as drivers may allow few. Resolve it in the commands that write it."""
        return self._query_sets.get("timestamp") or self._query_sets.setdefault(
            "timestamp",
            native.weakly_shared(self.device.create_query_set(type="timestamp", count=MAX_TIMESTAMPS)),
        )

    def require_own(self, resource: wgpu.GPUBuffer | wgpu.GPUTexture) -> None:
        """Refuse a caller's buffer or texture if it belongs to another device."""
        if native.device_of(resource) is not self.device:
            raise UsageError(
                "The buffer or texture is on another device. Give the worker that one as device=."
            )

    def pipeline(self, source: str) -> wgpu.GPUComputePipeline:
        """Compile a shader whose entry point is `main`. Steps with the same source share the result."""
        pipeline: wgpu.GPUComputePipeline | None = self._pipelines.get(source)
        if pipeline is None:
            with self._compiling(source) as module:
                pipeline = self.device.create_compute_pipeline(
                    layout="auto", compute={"module": module, "entry_point": "main"}
                )
            self._pipelines[source] = native.weakly_shared(pipeline)
        return pipeline

    def render_pipeline(self, source: str, texture_format: str) -> wgpu.GPURenderPipeline:
        """Compile a fragment shader `main` that includes engine/cover.wgsl, for a `Draw`."""
        pipeline: wgpu.GPURenderPipeline | None = self._pipelines.get((source, texture_format))
        if pipeline is None:
            with self._compiling(source) as module:
                pipeline = self.device.create_render_pipeline(
                    layout="auto",
                    vertex={"module": module, "entry_point": "cover"},
                    fragment={
                        "module": module,
                        "entry_point": "main",
                        "targets": [{"format": texture_format}],
                    },
                )
            self._pipelines[source, texture_format] = native.weakly_shared(pipeline)
        return pipeline

    @contextmanager
    def _compiling(self, source: str) -> Iterator[wgpu.GPUShaderModule]:
        """Gives the shader's module. A refusal, there or in the block, is an `UnsupportedModelError`."""
        native.refuse_if_forked()
        try:
            yield self.device.create_shader_module(code=source)
        except (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError) as error:
            logger.debug("The driver refused a shader: %s", error)
            raise UnsupportedModelError(
                f"{self.name} cannot compile a shader. Use the cpu backend."
            ) from error

    def bind(
        self, pipeline: wgpu.GPUComputePipeline | wgpu.GPURenderPipeline, resources: Sequence[Resource]
    ) -> wgpu.GPUBindGroup:
        """Bind `resources` to group 0, numbered in order. The shader must use every one."""
        entries: list[Any] = [
            {"binding": number, "resource": vars(each) if isinstance(each, Span) else each}
            for number, each in enumerate(resources)
        ]
        return self.device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def dispatch(
        self,
        label: str,
        source: str,
        resources: Sequence[Resource],
        grid: Sequence[int],
        *,
        work: float | None = None,
        splittable: bool = False,
    ) -> Dispatch:
        """A step that runs `source` over a grid of one to three workgroup counts."""
        x, y, z = map(int, (*grid, 1, 1)[:3])
        if max(x, y, z) > self.device.limits["max-compute-workgroups-per-dimension"]:
            raise DeviceError(f"{label} needs more workgroups than {self.name} allows. Use a smaller input.")
        pipeline = self.pipeline(source)
        work = work or math.prod(grid) * _WORK_PER_GROUP
        return Dispatch(label, pipeline, self.bind(pipeline, resources), (x, y, z), work, splittable)

    def submit(
        self, commands: Sequence[wgpu.GPUCommandBuffer], then_map: Sequence[wgpu.GPUBuffer] = ()
    ) -> Submission:
        """Queue commands, after all that were given to `submit_soon`. `then_map` is mapped when they end."""
        native.refuse_if_forked()
        if self.submit_thread:
            self.submit_thread.wait()
        return Submission(self.device, self._send(commands, then_map))

    def submit_soon(
        self, commands: Callable[[], Sequence[wgpu.GPUCommandBuffer]], then_map: Sequence[wgpu.GPUBuffer] = ()
    ) -> Submission:
        """Like `submit`, but the commands are made and queued on the submit thread, if there is one."""
        native.refuse_if_forked()
        if not self.submit_thread:
            return self.submit(commands(), then_map)
        submission = Submission(self.device, [sent := native.Signal()])

        def send() -> None:
            try:
                submission.signals.extend(self._send(commands(), then_map))
            finally:
                sent.failed, sent.fired = len(submission.signals) == 1, True

        self.submit_thread.post(send)
        return submission

    def _send(
        self, commands: Sequence[wgpu.GPUCommandBuffer], then_map: Sequence[wgpu.GPUBuffer]
    ) -> list[native.Signal]:
        with self.submitting:
            finished = native.submit(self.device, commands)
        return [finished, *map(native.request_map, then_map)]

    def run(self, steps: Sequence[Step]) -> Submission:
        """Record and submit steps once. A `CommandSequence` is faster for steps that run every frame."""
        return self.submit([record(self.device, steps)])
