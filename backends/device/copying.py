"""Copying large arrays on several cores. One core moves about 12 GB/s, far less than the bus carries."""

import math
import os
import threading
from functools import cache
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.sizes import ceil_div

# Waking a thread costs as much as copying this many bytes.
_BYTES_PER_WAKE = 250_000
_MOST_THREADS = min(6, (os.cpu_count() or 1) // 2)

_Task = tuple[NDArray[Any], NDArray[Any], SimpleQueue[None]]


def copy_array(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy into a contiguous array of the same shape and type."""
    threads = min(_MOST_THREADS, math.isqrt(target.nbytes // _BYTES_PER_WAKE))
    if threads < 2:
        np.copyto(target, source)
        return
    if source.flags.c_contiguous:
        target, source = target.reshape(-1), source.reshape(-1)
    target, source = target.squeeze(), source.squeeze()
    rows, finished = ceil_div(len(target), threads), SimpleQueue[None]()
    others = range(rows, len(target), rows)
    for start in others:
        _tasks().put((target[start : start + rows], source[start : start + rows], finished))
    np.copyto(target[:rows], source[:rows])
    for _ in others:
        finished.get()


@cache
def _tasks() -> SimpleQueue[_Task]:
    """Plain queues, because an executor's futures would take longer than the copy."""
    tasks = SimpleQueue[_Task]()
    for _ in range(_MOST_THREADS - 1):
        threading.Thread(target=_serve, args=[tasks], name="vulcam-copy", daemon=True).start()
    return tasks


def _serve(tasks: SimpleQueue[_Task]) -> None:
    while True:
        target, source, finished = tasks.get()
        np.copyto(target, source)
        finished.put(None)
        del target, source  # or the caller's array would stay alive until the next copy
