"""The only file that touches wgpu's private names.

wgpu-py's public API is too slow for two things. A dispatch recorded through it costs several
microseconds of Python, and a pending `map_async` promise makes the next submit wait for the GPU to
go idle. So we record and map through its cffi layer, and poll without blocking. A buffer mapped
here must never be mapped through a promise as well.
"""

import copy
import ctypes
import itertools
import os
import threading
from collections.abc import Sequence
from types import TracebackType
from typing import Any, TypeVar

import numpy as np
import wgpu
from numpy.typing import NDArray
from wgpu.backends.wgpu_native import _helpers
from wgpu.backends.wgpu_native._api import GPUCommandBuffer, GPUCommandEncoder, GPUObjectBase, libf
from wgpu.backends.wgpu_native._ffi import ffi, lib, lib_path, lib_version_info

from vulcam.backends.device.c_types import learn_types
from vulcam.errors import DeviceError

learn_types(ffi)

Owned = TypeVar("Owned", bound=wgpu.GPUObjectBase)

FORKED = (
    "A forked process cannot use the GPU once its parent has. "
    "Start it with multiprocessing's spawn method, or use the cpu backend."
)
_is_forked = False


def is_forked() -> bool:
    """Whether this process was forked after wgpu had loaded the drivers, whose threads a fork loses."""
    return _is_forked


def refuse_if_forked() -> None:
    if _is_forked:
        raise DeviceError(FORKED)


def _after_fork() -> None:
    global _is_forked
    if _helpers._the_instance is not None:
        _is_forked = True
        # The objects are the parent's. Freeing one here could hang, or free the parent's GPU memory.
        GPUObjectBase._release = lambda _: None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

_pending: dict[int, "Signal"] = {}
_interrupts: dict[int, BaseException] = {}
_tickets = itertools.count(1)


class Signal:
    """Says that the GPU has finished some work, or mapped a buffer.

    It becomes `fired` during a later `poll`, on whichever thread polls. Older ones have lower tickets.
    """

    __slots__ = ("failed", "fired", "ticket")

    def __init__(self) -> None:
        self.ticket = next(_tickets)
        self.fired = self.failed = False


def _fire(status: int, _message: object, ticket: object, _unused: object) -> None:
    number = int(ffi.cast("uintptr_t", ticket))
    if signal := _pending.get(number):
        signal.failed = status != lib.WGPUMapAsyncStatus_Success  # the same number in both enums
        signal.fired = True
        del _pending[number]


def _fire_after_interrupt(_kind: object, error: BaseException, traceback: TracebackType) -> None:
    """cffi would swallow a Ctrl-C that lands in `_fire`. Finish the call, and leave the error for `poll`."""
    arguments = traceback.tb_frame.f_locals
    _fire(arguments["status"], None, arguments["ticket"], None)
    _interrupts[threading.get_ident()] = error


_on_mapped = ffi.callback("WGPUBufferMapCallback", _fire, onerror=_fire_after_interrupt)
_on_work_done = ffi.callback("WGPUQueueWorkDoneCallback", _fire, onerror=_fire_after_interrupt)


def _callback_info(signal: Signal, callback: object) -> tuple[object, ...]:
    _pending[signal.ticket] = signal
    ticket = ffi.cast("void *", signal.ticket)
    return ffi.NULL, lib.WGPUCallbackMode_AllowSpontaneous, callback, ticket, ffi.NULL


def poll(device: wgpu.GPUDevice) -> None:
    """Fire the signals of finished work. Never waits."""
    refuse_if_forked()
    lib.wgpuDevicePoll(device._internal, False, ffi.NULL)
    if _interrupts and (error := _interrupts.pop(threading.get_ident(), None)):
        raise error


def submit(device: wgpu.GPUDevice, commands: Sequence[wgpu.GPUCommandBuffer]) -> Signal:
    """Queue the commands. The signal fires when the GPU has run them."""
    queue, signal = device.queue._internal, Signal()
    lib.wgpuQueueSubmit(queue, len(commands), [each._internal for each in commands])
    lib.wgpuQueueOnSubmittedWorkDone(queue, _callback_info(signal, _on_work_done))
    return signal


def request_map(buffer: wgpu.GPUBuffer) -> Signal:
    """Map a whole staging buffer as soon as the GPU has finished with it."""
    mode = lib.WGPUMapMode_Read if buffer.usage & wgpu.BufferUsage.MAP_READ else lib.WGPUMapMode_Write
    signal = Signal()
    lib.wgpuBufferMapAsync(buffer._internal, mode, 0, buffer.size, _callback_info(signal, _on_mapped))
    return signal


def mapped_bytes(buffer: wgpu.GPUBuffer) -> NDArray[np.uint8]:
    """A view of a mapped buffer. It must not outlive the next `unmap`."""
    refuse_if_forked()
    pointer = lib.wgpuBufferGetMappedRange(buffer._internal, 0, buffer.size)
    return np.frombuffer(ffi.buffer(pointer, buffer.size), np.uint8)


def unmap(buffer: wgpu.GPUBuffer) -> None:
    lib.wgpuBufferUnmap(buffer._internal)


def weakly_shared(resource: Owned) -> Owned:
    """Make a wgpu object safe to hand out through a weak reference.

    wgpu frees it in a finaliser, during which another thread can still follow that reference, and would get
    a dead object. So a counterpart frees it instead, once the object itself is gone.
    """
    counterpart: Any = copy.copy(resource)
    counterpart._nbytes = 0
    counterpart._ot.increase(type(counterpart).__name__, 0)
    vars(resource).update(_twin=counterpart, _release=lambda: None)
    return resource


def device_of(resource: wgpu.GPUBuffer | wgpu.GPUTexture) -> wgpu.GPUDevice:
    return resource._device


def milliseconds_per_tick(device: wgpu.GPUDevice) -> float:
    return float(lib.wgpuQueueGetTimestampPeriod(device.queue._internal)) / 1e6


# cffi gives up the GIL in every call, and beside a busy thread it takes 5 ms to come back. These three
# calls only add to a list, and there are hundreds of them a frame, so they keep it.
_keeping_gil = ctypes.PyDLL(lib_path)
_set_pipeline = _keeping_gil.wgpuComputePassEncoderSetPipeline
_set_bindings = _keeping_gil.wgpuComputePassEncoderSetBindGroup
_dispatch = _keeping_gil.wgpuComputePassEncoderDispatchWorkgroups


def _argument(pointer: object) -> object:
    return ctypes.c_void_p.from_param(int(ffi.cast("uintptr_t", pointer)))


def handles(pipeline: wgpu.GPUComputePipeline, bindings: wgpu.GPUBindGroup) -> tuple[object, object]:
    """For `Recorder.dispatch`. They keep neither object alive."""
    return _argument(pipeline._internal), _argument(bindings._internal)


def _free_when_dropped(commands: Any) -> None:
    """Make releasing a command buffer free it, whether or not it has been submitted.

    wgpu-native 29 frees one only if its `open` flag is set, and only a submit sets that. So commands
    that were recorded ahead and never needed would keep every buffer that they use, weights included.
    The flag has no other use, and follows a pointer and a 64-bit id in `WGPUCommandBufferImpl`. Any
    other version's memory is left alone, and the tests show whether that version leaks.
    """
    if lib_version_info == (29, 0, 1, 1):
        ffi.cast("uint8_t *", commands)[ctypes.sizeof(ctypes.c_void_p) + 8] = 1


class Recorder:
    """Records one command buffer, keeping neighbouring dispatches in one compute pass."""

    def __init__(self, device: wgpu.GPUDevice) -> None:
        refuse_if_forked()
        self._device = device
        self._encoder = GPUCommandEncoder(
            "", lib.wgpuDeviceCreateCommandEncoder(device._internal, ffi.NULL), device
        )
        self._pass: Any = None

    @property
    def encoder(self) -> wgpu.GPUCommandEncoder:
        """wgpu's own encoder, for any other kind of command."""
        if self._pass is not None:
            lib.wgpuComputePassEncoderEnd(self._pass)
            lib.wgpuComputePassEncoderRelease(self._pass)
            self._pass = None
        return self._encoder

    def dispatch(self, shader: tuple[object, object], x: int, y: int, z: int) -> None:
        if self._pass is None:
            self._pass = lib.wgpuCommandEncoderBeginComputePass(self._encoder._internal, ffi.NULL)
            self._pass_handle = _argument(self._pass)
        _set_pipeline(self._pass_handle, shader[0])
        _set_bindings(self._pass_handle, 0, shader[1], None, None)  # None is a zero as wide as size_t
        _dispatch(self._pass_handle, x, y, z)

    def copy(self, source: wgpu.GPUBuffer, start: int, target: wgpu.GPUBuffer, at: int, size: int) -> None:
        lib.wgpuCommandEncoderCopyBufferToBuffer(
            self.encoder._internal, source._internal, start, target._internal, at, size
        )

    def timestamp(self, queries: wgpu.GPUQuerySet, index: int) -> None:
        if self._pass is not None and "timestamp-query-inside-passes" in self._device.features:
            lib.wgpuComputePassEncoderWriteTimestamp(self._pass, queries._internal, index)
        else:
            lib.wgpuCommandEncoderWriteTimestamp(self.encoder._internal, queries._internal, index)

    def finish(self) -> wgpu.GPUCommandBuffer:
        """wgpu validates here, and raises, where an invalid submit would abort the process."""
        commands = libf.wgpuCommandEncoderFinish(self.encoder._internal, ffi.NULL)
        _free_when_dropped(commands)
        return GPUCommandBuffer("", commands, self._device)
