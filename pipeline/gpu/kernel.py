"""One shader of the pipeline with its bindings, each declared once for the host and for WGSL."""

import math
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import wgpu
from numpy.typing import NDArray

from vulcam import wgsl
from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Span, Step
from vulcam.backends.device.tensor import GpuTensor
from vulcam.backends.sizes import ceil_div
from vulcam.models.cache_files import CacheFiles, cache_key
from vulcam.models.geometry import Affine, Extent
from vulcam.pipeline.effects import constants
from vulcam.threads import ThreadPool

Value = int | float | Extent | Affine | NDArray[Any]
Given = Mapping[str, Value]

ELEMENT_BYTES = {"f32": 4, "i32": 4, "u32": 4, "vec2i": 8, "vec4f": 16, "vec4u": 16}
_CONSTANTS = {name: value for name, value in vars(constants).items() if name.isupper()}
_ROW_OF_THREADS = 4096


class Array(NamedTuple):
    """GPU memory, and the WGSL type of its elements. The name of a struct stands for one uniform of it."""

    span: Span
    type: str

    @classmethod
    def new(cls, gpu: Gpu, element: str, *shape: int) -> "Array":
        return cls(Span.whole(gpu.buffer(ELEMENT_BYTES[element] * math.prod(shape))), element)

    @classmethod
    def of(cls, tensor: GpuTensor) -> "Array":
        return cls(tensor.span, "f32" if tensor.dtype.kind == "f" else "i32")

    def declaration(self, access: str) -> tuple[str, str]:
        """Its address space and its type."""
        return (
            ("uniform", self.type)
            if self.type[0].isupper()
            else (f"storage, {access}", f"array<{self.type}>")
        )


@dataclass(frozen=True)
class Kernel:
    """stages/`name`.wgsl on a grid of `threads`. `given` is read as it runs; `options` shape its source."""

    name: str
    threads: Extent
    reads: Mapping[str, Array]
    writes: Mapping[str, Array]
    given: Given = field(default_factory=dict)
    options: Mapping[str, object] = field(default_factory=dict)
    workgroup: Extent = (32, 4)

    @cached_property
    def uniforms(self) -> dict[str, tuple[str, bytes]]:
        """The WGSL type and the bytes of each given value."""
        return {name: _uniform(value) for name, value in {"threads": self.threads, **self.given}.items()}

    @cached_property
    def template_values(self) -> dict[str, object]:
        """All that its source depends on. No size is among them, so one shader serves every size."""
        bindings = [(name, *array.declaration("read")) for name, array in self.reads.items()]
        bindings += [(name, *array.declaration("read_write")) for name, array in self.writes.items()]
        given = {name: kind for name, (kind, _) in self.uniforms.items()}
        return {"given": given, "bindings": bindings, "workgroup": self.workgroup, **self.options}


class ShaderCache:
    """Turns kernels into steps, and keeps every shader that it has compiled. Thread-safe."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._compiled: dict[str, tuple[str, wgpu.GPUComputePipeline]] = {}

    def steps(self, steps: Iterable[Kernel | Step]) -> list[Step]:
        keyed = [
            (each, f"{each.name} {each.template_values}" if isinstance(each, Kernel) else "")
            for each in steps
        ]
        if new := {
            key: each for each, key in keyed if isinstance(each, Kernel) and key not in self._compiled
        }:
            with ThreadPool(name="vulcam-compile") as threads:
                self._compiled.update(zip(new, threads.map(self._compile, new.values()), strict=True))
        return [
            self._dispatch(each, self._compiled[key][0]) if isinstance(each, Kernel) else each
            for each, key in keyed
        ]

    def _compile(self, kernel: Kernel) -> tuple[str, wgpu.GPUComputePipeline]:
        """Its source is cached, since parsing the templates would be a twentieth of a start."""
        values, files = {**_CONSTANTS, **kernel.template_values}, CacheFiles()
        key = cache_key(kernel.name, values)
        try:
            source = str(files.read(key), "utf-8")
        except KeyError:
            source = wgsl.render(f"stages/{kernel.name}.wgsl", **values)
            files.write({key: source.encode})
        return source, self.gpu.pipeline(source)

    def _dispatch(self, kernel: Kernel, source: str) -> Step:
        packed = b"".join(content.ljust(16, b"\0") for _, content in kernel.uniforms.values())
        given = self.gpu.buffer(np.frombuffer(packed, np.uint8), wgpu.BufferUsage.UNIFORM)
        spans = [array.span for array in (*kernel.reads.values(), *kernel.writes.values())]
        grid = [ceil_div(count, group) for count, group in zip(kernel.threads, kernel.workgroup, strict=True)]
        return self.gpu.dispatch(kernel.name, source, [given, *spans], grid)


def stretching(picture: Extent, **smaller: Extent) -> Given:
    """For each smaller picture, its size and, as `to_` its name, the map onto it."""
    return {**smaller, **{f"to_{name}": Affine.resizing(picture, size) for name, size in smaller.items()}}


def threads_for(count: int) -> Extent:
    """A grid of at least this many threads, for a kernel that goes by their index. Rows are long and few."""
    return min(count, _ROW_OF_THREADS), ceil_div(count, _ROW_OF_THREADS)


def _uniform(value: Value) -> tuple[str, bytes]:
    if isinstance(value, Affine):
        return "vec4f", struct.pack("4f", value.xx, value.yy, value.x0, value.y0)
    if isinstance(value, np.ndarray):
        rows = np.zeros((len(value), 4), np.float32)
        rows[:, : value.shape[1]] = value
        return f"array<vec4f, {len(rows)}>", rows.tobytes()
    if isinstance(value, tuple):
        return "vec2i", struct.pack("2i", *value)
    return ("i32", struct.pack("i", value)) if isinstance(value, int) else ("f32", struct.pack("f", value))
