"""Copying large arrays on several cores. One core moves about 7 GB/s, far less than the bus carries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Waking a thread costs about as much as copying this many bytes.
_BYTES_PER_THREAD = 300_000
_MOST_THREADS = 8
_CACHE_LINE = 64


def copy_array(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy into a contiguous array of the same shape and type."""
    threads = min(_MOST_THREADS, target.nbytes // _BYTES_PER_THREAD)
    if threads < 2 or not source.flags.c_contiguous:
        np.copyto(target, source)
        return
    # Python's threads would queue for the GIL. OpenCV's pool has no plain copy, but it does have this
    # one: keep every byte that is above zero. A thread takes a row.
    import cv2

    target, source = target.reshape(-1).view(np.uint8), source.reshape(-1).view(np.uint8)
    end = len(source) - len(source) % (threads * _CACHE_LINE)
    rows = threads, end // threads
    cv2.threshold(source[:end].reshape(rows), 0, 0, cv2.THRESH_TOZERO, target[:end].reshape(rows))
    target[end:] = source[end:]
