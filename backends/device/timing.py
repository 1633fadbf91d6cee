"""Measuring the GPU time of steps."""

import time
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import wgpu

from vulcam.backends.device import native
from vulcam.backends.device.gpu import MAX_TIMESTAMPS, Gpu
from vulcam.backends.device.steps import Piece, Step

#: A submission needs one timestamp at its start, and one after each group of pieces.
MAX_TIMED_GROUPS = MAX_TIMESTAMPS - 1
# A timestamp takes about 6 microseconds, more than many a step, so short steps repeat between two.
_REPEATS, _SHORT_STEP_MS = 12, 0.3


class Stopwatch:
    """Timestamps around groups of pieces, for one submission at a time.

    All stopwatches write the same queries. The GPU runs submissions in order, and each one copies its
    timestamps out before the next begins.
    """

    def __init__(self, gpu: Gpu, groups: int) -> None:
        count = groups + 1
        self._tick = native.milliseconds_per_tick(gpu.device)
        self._queries = gpu.timestamp_queries()
        self._resolved = gpu.allocate(8 * count, wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC)
        self._count = 0
        #: To be mapped after the submission.
        self.buffer = gpu.allocate(8 * count, wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST)

    def mark(self, recorder: native.Recorder) -> None:
        """Record a timestamp at this point."""
        recorder.timestamp(self._queries, self._count)
        self._count += 1

    def resolve(self, recorder: native.Recorder) -> None:
        """Record the copy of all timestamps into `buffer`, after the last `mark`."""
        recorder.encoder.resolve_query_set(self._queries, 0, self._count, self._resolved, 0)
        recorder.copy(self._resolved, 0, self.buffer, 0, 8 * self._count)

    def read(self) -> list[float]:
        """Milliseconds from each mark to the next. The stopwatch can then be used again."""
        ticks = native.mapped_bytes(self.buffer)[: 8 * self._count].view(np.int64).tolist()
        native.unmap(self.buffer)
        self._count = 0
        return [max(end - start, 1) * self._tick for start, end in pairwise(ticks)]


def record_groups(
    gpu: Gpu, steps: Sequence[Step], groups: Sequence[Sequence[Piece]], stopwatch: Stopwatch | None
) -> wgpu.GPUCommandBuffer:
    """Record the pieces in order, with a mark before and after each group."""
    recorder = native.Recorder(gpu.device)
    if stopwatch:
        stopwatch.mark(recorder)
    for group in groups:
        for position, first, stop in group:
            steps[position].record(recorder, first, stop)
        if stopwatch:
            stopwatch.mark(recorder)
    if stopwatch:
        stopwatch.resolve(recorder)
    return recorder.finish()


def time_steps(gpu: Gpu, steps: Sequence[Step], seconds: float = 0.8) -> list[float]:
    """The median milliseconds of each step, from running them in turn for about `seconds`.

    The first half of that time lets the GPU's clock rise, which can take 0.35 s. Steps must bear being run
    twice in a row.
    """
    measure = _by_timestamps if gpu.has_timestamps else _by_completion
    runs: list[list[float]] = []
    end, repeats = time.perf_counter() + seconds, 1
    while len(runs) < 2 or time.perf_counter() < end:
        groups = [[Piece(position, 0, step.parts)] * repeats for position, step in enumerate(steps)]
        batches = (
            groups[start : start + MAX_TIMED_GROUPS] for start in range(0, len(groups), MAX_TIMED_GROUPS)
        )
        runs.append([each / repeats for batch in batches for each in measure(gpu, steps, batch)])
        repeats = _REPEATS if np.median(runs[-1]) < _SHORT_STEP_MS else 1
    return list(map(float, np.median(runs[len(runs) // 2 :], axis=0)))


def _by_timestamps(gpu: Gpu, steps: Sequence[Step], groups: Sequence[Sequence[Piece]]) -> list[float]:
    stopwatch = Stopwatch(gpu, len(groups))
    gpu.submit([record_groups(gpu, steps, groups, stopwatch)], [stopwatch.buffer]).wait()
    return stopwatch.read()


def _by_completion(gpu: Gpu, steps: Sequence[Step], groups: Sequence[Sequence[Piece]]) -> list[float]:
    times = []
    for group in groups:
        commands, start = record_groups(gpu, steps, [group], None), time.perf_counter()
        gpu.submit([commands]).wait()
        times.append((time.perf_counter() - start) * 1000)
    return times
