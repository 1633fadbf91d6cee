"""Running generators that ask for networks' outputs.

Finders are written as straight code: `outputs = yield runs`. How and when those runs reach a backend is
decided here, so the same code serves every schedule, and all that is asked for at one time shares batches.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import accumulate, islice
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from vulcam.models.family import Outputs
from vulcam.pipeline.inference.network import load_side_by_side
from vulcam.pipeline.inference.ops import Inference, Run, Schedule
from vulcam.threads import ThreadPool

T = TypeVar("T")
#: Yields the runs that it needs next, is sent the outputs for each of their regions, and returns a T.
Steps = Generator[list[Run], list[Outputs], T]

_MOST_STARTED = 16  # calls of networks, which bounds the memory of a crowd's inputs
_helpers = ThreadPool(2, "vulcam-helper")


def together(tasks: Sequence[Steps[T]]) -> Steps[list[T]]:
    """Run several generators side by side, so that the runs which they ask for at one time share batches."""
    if len(tasks) == 1:
        return [(yield from tasks[0])]
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while True:
        asked = {}
        for number, answer in answers.items():
            try:
                asked[number] = tasks[number].send(answer)
            except StopIteration as stop:
                results[number] = stop.value
        if not asked:
            return [results[number] for number in range(len(tasks))]
        outputs = iter((yield [run for runs in asked.values() for run in runs]))
        answers = {number: list(islice(outputs, _count(runs))) for number, runs in asked.items()}


def outputs_of(runs: list[Run]) -> Steps[list[Outputs]]:
    """Steps that only run these."""
    return (yield runs)


def until(condition: Callable[[], object]) -> Steps[None]:
    """Steps that let other steps, or an earlier task, go on until the condition holds."""
    while not condition():
        yield []


def meanwhile(work: Callable[[], T]) -> Steps[T]:
    """Steps that do `work` on a thread while others take their turn. It should soon give up the GIL."""
    begun = SimpleQueue[None]()

    def run() -> T:
        begun.put(None)
        return work()

    future = _helpers.submit(run)
    begun.get()  # Otherwise the thread would get the GIL only when the others had finished.
    yield []
    return future.result()


class Task:
    """Drives `steps`. Nothing runs until one of its methods is called."""

    def __init__(self, steps: Steps[None], schedule: Schedule, *, is_live: bool = False) -> None:
        """`is_live` is as for `Network.batches`."""
        self._steps, self._schedule, self._is_live = steps, schedule, is_live
        self._outputs: Any = None  # of the runs that were last asked for
        self._waiting: Iterator[tuple[Sequence[int], Inference]] = iter(())
        self._started: deque[tuple[Sequence[int], Inference]] = deque()
        self.is_done = False

    def advance(self) -> None:
        """Wait for the oldest call of a network. After the last, start those that the steps ask for next."""
        if self._started:
            places, inference = self._started.popleft()
            for place, outputs in zip(places, inference.outputs(), strict=True):
                self._outputs[place] = outputs
            self._started += islice(self._waiting, 1)
        if not (self._started or self.is_done):
            try:
                runs = self._steps.send(self._outputs)
            except StopIteration:
                self.is_done, runs = True, []
            self._outputs = [None] * _count(runs)
            self._waiting = _start_batches(runs, self._schedule, self._is_live)
            # A sliced call may use the same working memory as the one before it, so it waits for that.
            self._started += islice(self._waiting, 1 if self._schedule == "sliced" else _MOST_STARTED)

    def poll(self) -> None:
        """Advance as far as that takes no waiting."""
        if not self._started:
            self.advance()
        while self._started and self._started[0][1].step(0):
            self.advance()

    def step(self, budget_ms: float) -> None:
        """Under the sliced schedule, work for about this long on the GPU. With 0, only take what is ready."""
        started, left = time.perf_counter(), budget_ms
        while not self.is_done and (not self._started or self._started[0][1].step(left)):
            self.advance()
            # This included the wait for the last slice, so it is at least the GPU's time.
            left = budget_ms - 1000 * (time.perf_counter() - started)


def _count(runs: Sequence[Run]) -> int:
    return sum([len(run.pictures) for run in runs])


def _start_batches(
    runs: list[Run], schedule: Schedule, is_live: bool
) -> Iterator[tuple[Sequence[int], Inference]]:
    """Start each call of a network, and give it with its regions' places among those of all the runs."""
    plans = [
        (run, places, run.network.batches(len(places), run.size, is_live=is_live))
        for run, places in _merged(runs)
    ]
    load_side_by_side([(run.network, run.size, sizes[0]) for run, _, sizes in plans])
    for run, places, sizes in plans:
        for batch, first in zip(sizes, accumulate(sizes, initial=0), strict=False):
            rows = slice(first, first + batch)
            part = run._replace(pictures=run.pictures[rows], regions=run.regions[rows])
            yield places[rows], part.pictures[0].ops.infer(part, batch, schedule)


def _merged(runs: list[Run]) -> Iterator[tuple[Run, list[int]]]:
    """One run for each network and input size. A recurrent network's runs stay apart, as their states do."""
    groups: dict[object, tuple[list[Run], list[int]]] = {}
    for run, first in zip(runs, accumulate([len(run.pictures) for run in runs], initial=0), strict=False):
        if run.pictures:
            key = first if run.network.feeds else (run.network, run.size, type(run.pictures[0]))
            group, places = groups.setdefault(key, ([], []))
            group.append(run)
            places += range(first, first + len(run.pictures))
    for group, places in groups.values():
        pictures = [picture for run in group for picture in run.pictures]
        regions = np.concatenate([run.regions for run in group])
        yield group[0]._replace(pictures=pictures, regions=regions), places
