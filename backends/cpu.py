"""The `cpu` backend: onnxruntime, with a thread for jobs."""

import concurrent.futures as futures
import ctypes
import os
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, Self
from weakref import WeakSet

from numpy.typing import NDArray

from vulcam.backends.job import MAX_JOBS_IN_FLIGHT, Job, call_back
from vulcam.errors import JobCancelledError, JobTimeoutError, ModelError, UsageError
from vulcam.models.model import Model
from vulcam.models.passes import check_limits
from vulcam.threads import ThreadPool

Arrays = dict[str, NDArray[Any]]


class CpuRunner:
    """The CPU half of a `Worker`: an onnxruntime session, and a thread that runs submitted jobs in order."""

    def __init__(self, model: Model, threads: int | None = None) -> None:
        self._model, self._threads = model, threads
        self._session = self._open()
        self._check_limits = lru_cache(64)(lambda shapes: check_limits(model, dict(shapes)))
        self._thread = ThreadPool(1, "vulcam-cpu")
        # A callback may wait for another job, so it must not hold up the thread that runs them.
        self._caller = ThreadPool(1, "vulcam-callbacks")
        self._room = threading.Semaphore(MAX_JOBS_IN_FLIGHT)
        _runners.add(self)

    def _open(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # Its Windows build does not read ORT_DISABLE_TELEMETRY.
        model = self._model
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors reach the caller as exceptions
        options.intra_op_num_threads = self._threads or 0  # 0 is one for each core
        # Its threads would otherwise spin between frames, on cores that the other stages need.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            return onnxruntime.InferenceSession(
                model.proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its exception classes share no base
            raise ModelError(f"onnxruntime cannot load {model.name}: {_one_line(error)}") from error

    def forget_parent(self) -> None:
        """Called in a forked child, which has none of the threads of the session or of the jobs."""
        # Freeing the session would wait for those threads for ever, so it is never freed, even at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None
        self._room = threading.Semaphore(MAX_JOBS_IN_FLIGHT)

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
        self._check_limits(tuple((name, array.shape) for name, array in inputs.items()))
        names = [spec.name for spec in self._model.outputs]
        self._session = self._session or self._open()
        try:
            return dict(zip(names, self._session.run(names, inputs), strict=True))
        except Exception as error:
            raise UsageError(f"{self._model.name} cannot run on these inputs: {_one_line(error)}") from error

    def submit(self, inputs: Mapping[str, NDArray[Any]], *, sliced: bool) -> Job[Arrays]:
        """A thread cannot be stepped, so a `sliced` job runs like any other."""
        copies = {name: array.copy() for name, array in inputs.items()}
        self._room.acquire()
        future = self._thread.submit(self.run, copies)
        future.add_done_callback(lambda _: self._room.release())
        return ThreadJob(future, self._caller)


_runners: WeakSet[CpuRunner] = WeakSet()


def _after_fork() -> None:
    for runner in _runners:
        runner.forget_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class ThreadJob(Job[Arrays]):
    """Runs by itself, so `step` has nothing to do."""

    def __init__(self, future: futures.Future[Arrays], caller: futures.Executor) -> None:
        self._future, self._caller = future, caller
        self._cancelled = False

    def done(self) -> bool:
        return self._cancelled or self._future.done()

    def result(self, timeout: float | None = None) -> Arrays:
        try:
            if not self._cancelled:
                self._future.exception(timeout)
        except TimeoutError:
            raise JobTimeoutError from None
        except futures.CancelledError:
            pass
        if self._cancelled:
            raise JobCancelledError
        return self._future.result()

    def cancel(self) -> bool:
        # onnxruntime finishes a run that has begun, and its result is dropped.
        if not self.done():
            self._cancelled = True
            self._future.cancel()
        return self._cancelled

    def cancelled(self) -> bool:
        return self._cancelled

    @property
    def progress(self) -> float:
        return float(self._future.done() and not self._cancelled)

    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        self._future.add_done_callback(lambda _: self._caller.submit(call_back, partial(callback, self)))

    def _advance(self, steps: int, budget_ms: float | None) -> None:
        pass


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
