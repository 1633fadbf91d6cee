"""Copying large arrays on several cores. One core moves about 7 GB/s, far less than the bus carries.

The threads are OpenCV's, since they need no GIL: Python's own would each queue for it twice a copy, for
5 ms a time beside a busy thread. OpenCV's settings are never changed, so `cv2.setNumThreads` rules.
After a copy its threads poll briefly for more work, yielding their cores meanwhile, and then sleep.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Waking a thread costs about as much as copying this many bytes.
_BYTES_PER_THREAD = 300_000
_MOST_THREADS = 8
_CACHE_LINE = 64


def like(array: NDArray[Any], memory: NDArray[np.uint8]) -> NDArray[Any]:
    """The start of `memory`, with the array's shape and type."""
    return np.ndarray(array.shape, array.dtype, memory)


def copy_of(source: NDArray[Any]) -> NDArray[Any]:
    copy_array(target := np.empty_like(source), source)
    return target


def copy_array(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy into a contiguous array of the same shape and type."""
    threads = min(_MOST_THREADS, target.nbytes // _BYTES_PER_THREAD)
    if threads < 2 or not source.flags.c_contiguous:
        np.copyto(target, source)
        return
    # OpenCV has no parallel copy, but keeping every byte that is above zero is one. A thread takes a row.
    import cv2

    target, source = target.reshape(-1).view(np.uint8), source.reshape(-1).view(np.uint8)
    end = len(source) - len(source) % (threads * _CACHE_LINE)
    rows = threads, end // threads
    cv2.threshold(source[:end].reshape(rows), 0, 0, cv2.THRESH_TOZERO, target[:end].reshape(rows))
    target[end:] = source[end:]
