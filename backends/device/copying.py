"""Copying large arrays on several cores. One core moves about 7 GB/s, far less than the bus carries.

A single array is shared among OpenCV's threads, since they need no GIL: Python's own would each queue for it
twice a copy, for 5 ms a time beside a busy thread. OpenCV's settings are never changed, so
`cv2.setNumThreads` rules. After a copy its threads poll briefly for more work, and then sleep. Waking them
for each of many arrays would cost as much as it saves, so those are dealt out whole, to Python's threads.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.threads import ThreadPool

#: A contiguous target, and a source of the same shape and type.
Pair = tuple[NDArray[Any], NDArray[Any]]

# Waking a thread costs about as much as copying this many bytes.
_BYTES_PER_THREAD = 300_000
_MOST_THREADS = 8
_CACHE_LINE = 64
_COPIERS = min(os.cpu_count() or 1, int(os.environ.get("K", 6)))
MODE = os.environ.get("MODE", "overlap")

_copiers = ThreadPool(_COPIERS, "vulcam-copier")


def like(array: NDArray[Any], memory: NDArray[np.uint8]) -> NDArray[Any]:
    """The start of `memory`, with the array's shape and type."""
    return np.ndarray(array.shape, array.dtype, memory)


@contextmanager
def copying(pairs: Sequence[Pair]) -> Iterator[None]:
    """All are copied by the end of the block, and if there are many, while it runs."""
    large = sorted(
        (pair for pair in pairs if pair[0].nbytes >= _BYTES_PER_THREAD), key=lambda pair: pair[0].nbytes
    )
    if len(large) < _COPIERS or MODE == "cv2":
        for pair in pairs:
            copy_array(*pair)
        yield
        return
    _copy_each([pair for pair in pairs if pair[0].nbytes < _BYTES_PER_THREAD])
    shares = [_copiers.submit(_copy_each, large[first::_COPIERS]) for first in range(_COPIERS)]
    try:
        if MODE == "join":
            wait(shares)
        yield
    finally:
        wait(shares)
    for share in shares:
        share.result()


def _copy_each(pairs: Sequence[Pair]) -> None:
    for target, source in pairs:
        np.copyto(target, source)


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
