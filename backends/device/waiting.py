"""Waiting for the GPU without blocking it.

wgpu's own blocking wait holds a lock that every submit needs, so we poll instead.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import wgpu

from vulcam.backends.device import native
from vulcam.backends.job import call_back
from vulcam.errors import DeviceError

# A sleep overshoots by about 0.1 ms, which only a short wait would feel.
_SPIN_SECONDS = 0.002
_SHORTEST_NAP, _LONGEST_NAP = 0.00005, 0.001


@dataclass(frozen=True)
class Submission:
    """Commands on their way through the GPU, and the buffers to be mapped after them."""

    device: wgpu.GPUDevice
    signals: list[native.Signal]

    def done(self) -> bool:
        if not all(signal.fired for signal in self.signals):
            native.poll(self.device)
        return all(signal.fired for signal in self.signals)

    def wait(self, timeout: float | None = None) -> bool:
        """Return whether the commands finished within `timeout` seconds."""
        start = time.perf_counter()
        while not self.done():
            waited = time.perf_counter() - start
            if timeout is not None and waited >= timeout:
                return False
            if waited > _SPIN_SECONDS:
                _nap(waited)
        if any(signal.failed for signal in self.signals):
            raise DeviceError("The GPU did not finish its work. Restart the program, or use the cpu backend.")
        return True


def _nap(waited: float) -> None:
    time.sleep(min(max(waited / 32, _SHORTEST_NAP), _LONGEST_NAP))


class Watcher:
    """Calls back when submissions finish, oldest first, on a thread that lives while any is watched."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watched: list[tuple[Submission, Callable[[], object]]] = []

    def watch(self, submission: Submission, callback: Callable[[], object]) -> None:
        with self._lock:
            self._watched.append((submission, callback))
            is_first = len(self._watched) == 1
        if is_first:
            threading.Thread(target=self._run, name="vulcam-watcher").start()

    def _run(self) -> None:
        start = time.perf_counter()
        while True:
            with self._lock:
                entry = min(self._watched, key=lambda entry: entry[0].signals[0].ticket)
            submission, callback = entry
            if not submission.done():
                _nap(time.perf_counter() - start)
                continue
            call_back(callback)
            start = time.perf_counter()
            with self._lock:
                self._watched.remove(entry)
                if not self._watched:
                    return
