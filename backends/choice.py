"""Turning a caller's wishes into a backend, a GPU and a precision."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from vulcam.errors import DeviceError, UnsupportedModelError, UsageError
from vulcam.threads import ThreadPool

if TYPE_CHECKING:
    import wgpu

    from vulcam.backends.device.gpu import Gpu
    from vulcam.models.model import Model

BACKENDS = ("auto", "gpu", "compute", "pixel", "cpu")
PRECISIONS = ("auto", "f32", "f16")

DRIVER_HINT = (
    "Install your GPU's driver (on Linux its Vulkan driver, such as mesa-vulkan-drivers); "
    "`vulcam devices` lists what was found."
)

_lock = threading.Lock()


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

    import wgpu

    from vulcam.backends.device import native
    from vulcam.backends.device.adapters import has_compute, is_hardware
    from vulcam.backends.device.gpu import Gpu

    if device is not None and not isinstance(device, wgpu.GPUDevice):
        raise UsageError(f"device must be a wgpu device, not {device!r}. To pick a GPU by name, use adapter.")
    if native.is_forked() and backend == "auto" and device is None:
        return Choice("cpu", reason=native.FORKED)
    native.refuse_if_forked()
    with _lock:
        candidates = [device.adapter] if device else _matching(adapter)
        if backend == "gpu" or (backend == "auto" and adapter is None and device is None):
            candidates = [each for each in candidates if is_hardware(each)]
        if backend == "compute":
            candidates = [each for each in candidates if has_compute((device or each).limits)]
        if candidates:
            gpu = Gpu.of(device) if device else _open(candidates[0])
            return Choice("compute" if gpu.has_compute and backend != "pixel" else "pixel", gpu)
    wanted = {"compute": "GPU with compute shaders", "pixel": "GPU"}.get(backend, "hardware GPU")
    problem = f"No {wanted} was found. {DRIVER_HINT}"
    if backend == "auto":
        return Choice("cpu", reason=problem)
    raise DeviceError(problem)


def open_ahead(backend: str, adapter: str | int | None) -> None:
    """Start opening the GPU on a thread, which takes a quarter of a second. `choose` reports any failure."""
    if backend != "cpu":
        import_module("vulcam.backends.device.gpu")  # Two threads must not both be halfway through NumPy.
        ThreadPool(1, "vulcam-opener").submit(choose, backend, adapter)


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
    from vulcam.backends.device.adapters import is_hardware, open_device
    from vulcam.backends.device.gpu import Gpu
    from vulcam.backends.device.submit_thread import SubmitThread

    gpu = Gpu.of(open_device(adapter))
    if is_hardware(adapter):  # a software driver leaves no core idle for it
        gpu.submit_thread = SubmitThread()
    return gpu


def wants_half(precision: str, model: Model) -> bool:
    if precision not in PRECISIONS:
        raise UsageError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
    return precision == "f16" or (precision == "auto" and model.half_is_safe)


def choose_precision(precision: str, choice: Choice, model: Model, *, strict: bool) -> str:
    """Resolve a precision. With `strict`, f16 is never forced on a model that may not bear it."""
    gpu, half = choice.gpu, wants_half(precision, model)
    if gpu is None:
        return "f32"
    if choice.backend == "pixel" and gpu.is_opengl:
        if not half and (strict or precision == "f32"):
            raise UnsupportedModelError(f"{gpu.name} stores tensors in f16 only. Ask for precision f16.")
        return "f16"
    if choice.backend == "compute" and not gpu.has_half:
        if precision == "f16":
            raise DeviceError(f"{gpu.name} lacks shader-f16. Ask for precision f32 or auto.")
        return "f32"
    return "f16" if half else "f32"
