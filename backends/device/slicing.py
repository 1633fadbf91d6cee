"""Submitting a list of steps a slice at a time, and learning what they cost on the way."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from functools import partial

import wgpu

from vulcam.backends.device.costs import Costs
from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Piece, Step
from vulcam.backends.device.timing import MAX_TIMED_PIECES, Stopwatch, record_pieces
from vulcam.backends.device.waiting import Submission

# Slices beyond this many on the GPU at once go untimed.
_STOPWATCHES = 3


class Slicer:
    """Serves every job that runs steps like `steps`, so that each learns from those before it."""

    def __init__(self, gpu: Gpu, steps: Sequence[Step]) -> None:
        self._gpu = gpu
        self._costs = Costs(steps)
        self._lock = threading.Lock()
        size = min(len(steps), MAX_TIMED_PIECES)
        self._idle = [Stopwatch(gpu, size) for _ in range(_STOPWATCHES if gpu.has_timestamps else 0)]
        self._running: deque[tuple[Submission, Stopwatch, Sequence[Piece]]] = deque()
        self._last_completion = 0.0
        #: Milliseconds of GPU time that the latest timed slices took, oldest first.
        self.history: deque[float] = deque(maxlen=1024)

    def plan(self, position: int, first: int, budget_ms: float) -> list[Piece]:
        self.catch_up()
        with self._lock:
            return self._costs.plan(position, first, budget_ms)

    def catch_up(self) -> None:
        """Learn from the slices that have finished."""
        with self._lock:
            while self._running and self._running[0][0].done():
                submission, stopwatch, pieces = self._running.popleft()
                submission.wait()
                self._learn(pieces, stopwatch.read())
                self._idle.append(stopwatch)

    def submit(
        self, steps: Sequence[Step], pieces: Sequence[Piece], then_map: Sequence[wgpu.GPUBuffer]
    ) -> Submission:
        gpu = self._gpu
        self.catch_up()
        with self._lock:
            stopwatch = self._idle.pop() if self._idle and len(pieces) <= MAX_TIMED_PIECES else None
            commands = record_pieces(gpu, steps, pieces, stopwatch)
            start = time.perf_counter()
            submission = gpu.submit([commands], [*then_map, stopwatch.buffer] if stopwatch else then_map)
            if stopwatch:
                self._running.append((submission, stopwatch, pieces))
        if not gpu.has_timestamps:
            gpu.watcher.watch(submission, partial(self._completed, pieces, start))
        return submission

    def _completed(self, pieces: Sequence[Piece], submitted: float) -> None:
        """Without timestamps only the whole slice has a time. Share it out as we expected it to fall."""
        now = time.perf_counter()
        with self._lock:
            total = (now - max(submitted, self._last_completion)) * 1000
            self._last_completion = now
            expected = [self._costs.expected(piece) for piece in pieces]
            scale = total / sum(expected)
            self._learn(pieces, [each * scale for each in expected])

    def _learn(self, pieces: Sequence[Piece], milliseconds: Sequence[float]) -> None:
        self._costs.learn(pieces, milliseconds)
        self.history.append(sum(milliseconds))
