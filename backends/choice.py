"""The one function that turns `backend`, `adapter` and `device` into a backend and a GPU."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from vulcam.errors import DeviceError, UsageError

if TYPE_CHECKING:
    import wgpu

    from vulcam.backends.device.gpu import Gpu

BACKENDS = ("auto", "gpu", "compute", "pixel", "cpu")
PRECISIONS = ("auto", "f32", "f16")

DRIVER_HINT = (
    "Install your GPU's driver (on Linux its Vulkan driver, such as mesa-vulkan-drivers); "
    "`vulcam devices` lists what was found."
)

_lock = threading.Lock()
_gpus: WeakValueDictionary[int, Gpu] = WeakValueDictionary()


@dataclass(frozen=True)
class Choice:
    """`compute` or `pixel` with their GPU, or `cpu` with the reason if it was not asked for."""

    backend: str
    gpu: Gpu | None = None
    reason: str = ""

    def __str__(self) -> str:
        if self.gpu is not None:
            return f"{self.backend} on {self.gpu.name}"
        return f"cpu (onnxruntime). {self.reason}" if self.reason else "cpu (onnxruntime)"


def choose(
    backend: str = "auto", adapter: str | int | None = None, device: wgpu.GPUDevice | None = None
) -> Choice:
    """Resolve a backend. `adapter` is a number from `vulcam devices`, or part of a name.

    `auto` passes over software adapters, which are far slower than onnxruntime, unless the caller
    names one or brings a device.
    """
    if backend not in BACKENDS:
        raise UsageError(f"Unknown backend {backend!r}. Choose from {', '.join(BACKENDS)}.")
    if adapter is not None and device is not None:
        raise UsageError("Give either an adapter or a device, not both.")
    if backend == "cpu":
        return Choice("cpu")

    from vulcam.backends.device.adapters import has_compute, is_hardware

    with _lock:
        candidates = [device.adapter] if device else _matching(adapter)
        if backend == "gpu" or (backend == "auto" and adapter is None and device is None):
            candidates = [each for each in candidates if is_hardware(each)]
        if backend == "compute":
            candidates = [each for each in candidates if has_compute((device or each).limits)]
        if candidates:
            gpu = _share(device) if device else _open(candidates[0])
            return Choice("compute" if gpu.has_compute and backend != "pixel" else "pixel", gpu)
    wanted = {"compute": "GPU with compute shaders", "pixel": "GPU"}.get(backend, "hardware GPU")
    problem = f"No {wanted} was found. {DRIVER_HINT}"
    if backend == "auto":
        return Choice("cpu", reason=problem)
    raise DeviceError(problem)


def _matching(wanted: str | int | None) -> list[wgpu.GPUAdapter]:
    from vulcam.backends.device.adapters import adapters, describe

    if wanted is None:
        return list(adapters())
    text = str(wanted).lower()
    by_number = [each for number, each in enumerate(adapters()) if text == str(number)]
    # A lone digit is always a number: "1" must not pick an "H100".
    by_name = [each for each in adapters() if len(text) > 1 and text in describe(each).lower()]
    if not (by_number or by_name):
        raise DeviceError(f"No adapter matches {wanted!r}. `vulcam devices` lists them.")
    return by_number or by_name


@cache
def _open(adapter: wgpu.GPUAdapter) -> Gpu:
    from vulcam.backends.device.adapters import open_device

    return _share(open_device(adapter))


def _share(device: wgpu.GPUDevice) -> Gpu:
    """One `Gpu` for a device, so that its workers share compiled shaders."""
    from vulcam.backends.device.gpu import Gpu

    return _gpus.get(id(device)) or _gpus.setdefault(id(device), Gpu(device))
