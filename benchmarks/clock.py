"""Timing one call over and over."""

import time
from collections.abc import Callable

CAMERA_PERIOD = 1 / 30


def time_calls(
    call: Callable[[], object], seconds: float, period: float = 0, settling: float = 0
) -> list[float]:
    """Milliseconds of each call, begun `period` seconds apart, after `settling` seconds of the same.

    A GPU's clock takes up to two seconds to follow a change of load, in either direction.
    """
    if settling:
        time_calls(call, settling, period)
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while (began := time.perf_counter()) < end or not samples:
        call()
        elapsed = time.perf_counter() - began
        samples.append(elapsed * 1000)
        if elapsed < period:
            time.sleep(period - elapsed)
    return samples
