"""Finding the machine's graphics adapters."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from ctypes.util import find_library
from functools import cache
from typing import Any

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

_KINDS = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
# Of one GPU's interfaces, the system's own on macOS, and then Vulkan: Direct3D compiles shaders slowly.
_INTERFACES = {"Metal": 0, "Vulkan": 1}
_USEFUL_FEATURES = {
    "shader-f16",
    "timestamp-query",
    "timestamp-query-inside-encoders",
    "timestamp-query-inside-passes",
}


@cache
def adapters() -> tuple[wgpu.GPUAdapter, ...]:
    """Every adapter that works, best first."""
    # By default wgpu checks indirect calls with a compute shader, and so cannot open an OpenGL device
    # that lacks them. The engine makes no such calls. It is too late if the caller has used wgpu already.
    with suppress(RuntimeError):
        set_instance_extras(flags=["DiscardHalLabels"], **_direct3d_compiler())
    with _quiet_wayland():
        found = wgpu.gpu.enumerate_adapters_sync()
    return tuple(sorted(filter(_is_sound, found), key=_rank))


def _direct3d_compiler() -> dict[str, Any]:
    """DXC, if it is on the PATH. Otherwise wgpu takes FXC, which is part of Windows but far slower."""
    path = find_library("dxcompiler") if sys.platform == "win32" else None
    return {"dx12_compiler": "Dxc", "dxc_path": path} if path else {}


def _is_sound(adapter: wgpu.GPUAdapter) -> bool:
    """Desktop OpenGL before 4.3 may offer compute as an extension, as NVIDIA's driver does.

    There wgpu's compute shaders do not compile, and fragment shaders with several textures give wrong
    results, probably because it writes GLSL of the older version.
    """
    version = re.match(r"(\d+)\.(\d+)", adapter.info["description"]) if is_opengl(adapter) else None
    is_old = version is not None and tuple(map(int, version.groups())) < (4, 3)
    return not (is_old and adapter.limits["max-compute-invocations-per-workgroup"] > 0)


def _rank(adapter: wgpu.GPUAdapter) -> tuple[int, ...]:
    interface = _INTERFACES.get(adapter.info["backend_type"], len(_INTERFACES))
    return not is_hardware(adapter), is_opengl(adapter), _KINDS.index(adapter.info["adapter_type"]), interface


def describe(adapter: wgpu.GPUAdapter) -> str:
    kind = "" if is_hardware(adapter) else ", software"
    return f"{adapter.info['device']} ({adapter.info['backend_type']}{kind})"


def is_hardware(adapter: wgpu.GPUAdapter) -> bool:
    return bool(adapter.info["adapter_type"] != "CPU")


def is_opengl(adapter: wgpu.GPUAdapter) -> bool:
    return bool(adapter.info["backend_type"].startswith("OpenGL"))


def has_compute(limits: Mapping[str, int]) -> bool:
    """Whether compute shaders reach WebGPU's default limits, which every kernel is written to fit."""
    return (
        limits["max-compute-invocations-per-workgroup"] >= 256
        and limits["max-storage-buffers-per-shader-stage"] >= 8
    )


def has_sound_timestamps(device: wgpu.GPUDevice) -> bool:
    """Whether the GPU's clock may be read between commands. Without it, work is timed by its completion.

    On Metal, such a timestamp can keep a submission from ever finishing (wgpu-native 624), and even a
    pass's own timestamps can read zero (wgpu 9414). On macOS, Vulkan and OpenGL run on Metal too.
    """
    return "timestamp-query-inside-encoders" in device.features and sys.platform != "darwin"


def open_device(adapter: wgpu.GPUAdapter) -> wgpu.GPUDevice:
    """A device with the adapter's full limits and the optional features that the engine uses."""
    return adapter.request_device_sync(required_features=sorted(_USEFUL_FEATURES & adapter.features))


@contextmanager
def _quiet_wayland() -> Iterator[None]:
    """Drivers probe for Wayland, whose library prints errors on a server with no runtime folder."""
    missing = "XDG_RUNTIME_DIR" not in os.environ
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    try:
        yield
    finally:
        if missing:
            del os.environ["XDG_RUNTIME_DIR"]
