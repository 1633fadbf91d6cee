"""Measuring the GPU time of steps."""

import time
from collections.abc import Sequence

import numpy as np
import wgpu

from vulcam.backends.device import native
from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Piece, Step

#: wgpu allows 4,096 queries in a set, and each piece needs one after it.
MAX_TIMED_PIECES = 4095


class Stopwatch:
    """Timestamps around each piece of one submission at a time."""

    def __init__(self, gpu: Gpu, pieces: int) -> None:
        count = pieces + 1
        self._tick = native.milliseconds_per_tick(gpu.device)
        self._queries = gpu.device.create_query_set(type="timestamp", count=count)
        self._resolved = gpu.allocate(8 * count, wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC)
        self._count = 0
        #: To be mapped after the submission.
        self.buffer = gpu.allocate(8 * count, wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST)

    def mark(self, recorder: native.Recorder) -> None:
        recorder.timestamp(self._queries, self._count)
        self._count += 1

    def resolve(self, recorder: native.Recorder) -> None:
        recorder.encoder.resolve_query_set(self._queries, 0, self._count, self._resolved, 0)
        recorder.copy(self._resolved, 0, self.buffer, 0, 8 * self._count)

    def read(self) -> list[float]:
        """Milliseconds from each mark to the next. The stopwatch can then be used again."""
        ticks = np.diff(native.mapped_bytes(self.buffer).view(np.int64)[: self._count])
        native.unmap(self.buffer)
        self._count = 0
        return [max(tick, 0) * self._tick for tick in ticks.tolist()]


def record_pieces(
    gpu: Gpu, steps: Sequence[Step], pieces: Sequence[Piece], stopwatch: Stopwatch | None
) -> wgpu.GPUCommandBuffer:
    recorder = native.Recorder(gpu.device)
    if stopwatch:
        stopwatch.mark(recorder)
    for position, first, stop in pieces:
        steps[position].record(recorder, first, stop)
        if stopwatch:
            stopwatch.mark(recorder)
    if stopwatch:
        stopwatch.resolve(recorder)
    return recorder.finish()


def time_steps(gpu: Gpu, steps: Sequence[Step], repeats: int = 9) -> list[float]:
    """The median milliseconds of each step, run in order `repeats` times after one warm-up."""
    batches = [steps[start : start + MAX_TIMED_PIECES] for start in range(0, len(steps), MAX_TIMED_PIECES)]
    measure = _by_timestamps if gpu.has_timestamps else _by_completion
    runs = [[each for batch in batches for each in measure(gpu, batch)] for _ in range(repeats + 1)]
    return list(map(float, np.median(runs[1:], axis=0)))


def _by_timestamps(gpu: Gpu, steps: Sequence[Step]) -> list[float]:
    stopwatch = Stopwatch(gpu, len(steps))
    pieces = [Piece(position, 0, step.parts) for position, step in enumerate(steps)]
    gpu.submit([record_pieces(gpu, steps, pieces, stopwatch)], [stopwatch.buffer]).wait()
    return stopwatch.read()


def _by_completion(gpu: Gpu, steps: Sequence[Step]) -> list[float]:
    times = []
    for step in steps:
        start = time.perf_counter()
        gpu.run([step]).wait()
        times.append((time.perf_counter() - start) * 1000)
    return times
