"""Copying large arrays on several cores. One core moves about 7 GB/s, far less than the bus carries.

The threads are OpenCV's, since they need no GIL: Python's own would each queue for it twice a copy, for
5 ms a time beside a busy thread. OpenCV's settings are never changed, so `cv2.setNumThreads` rules.
After a copy its threads poll briefly for more work, yielding their cores meanwhile, and then sleep.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Waking a thread costs about as much as copying the first of these. Once awake, it is worth the second.
_BYTES_PER_THREAD, _BYTES_PER_WOKEN_THREAD = 300_000, 120_000
_MOST_THREADS = 8
_CACHE_LINE = 64

Bytes = NDArray[np.uint8]


def copy_into(memories: Iterable[Bytes], arrays: Iterable[NDArray[Any]]) -> None:
    """Copy each array, in row order whatever its strides, to the start of its memory."""
    share = _BYTES_PER_THREAD
    for memory, array in zip(memories, arrays, strict=True):
        threads = min(_MOST_THREADS, array.nbytes // share)
        if threads < 2 or not array.flags.c_contiguous:
            np.copyto(np.ndarray(array.shape, array.dtype, memory), array)
        else:
            _copy_on_threads(memory[: array.nbytes], array.reshape(-1).view(np.uint8), threads)
            share = _BYTES_PER_WOKEN_THREAD


def copies_of(memories: Sequence[Bytes]) -> list[Bytes]:
    copy_into(copies := [np.empty_like(each) for each in memories], memories)
    return copies


def _copy_on_threads(target: Bytes, source: Bytes, threads: int) -> None:
    """OpenCV has no parallel copy, but keeping every byte that is above zero is one. A thread takes a row."""
    import cv2

    end = len(source) - len(source) % (threads * _CACHE_LINE)
    rows = threads, end // threads
    cv2.threshold(source[:end].reshape(rows), 0, 0, cv2.THRESH_TOZERO, target[:end].reshape(rows))
    target[end:] = source[end:]
