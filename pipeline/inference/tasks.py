"""Running generators that ask for networks' outputs.

The steps of a frame are written as straight code: `outputs = yield runs`. How and when those runs reach a
backend is decided here, so the same code serves every schedule, and many frames can share each batch.
"""

import time
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

from vulcam.models.family import Outputs
from vulcam.pipeline.inference.network import FEWEST_SIDE_BY_SIDE, prepare_side_by_side
from vulcam.pipeline.inference.ops import Inference, Run, Schedule

T = TypeVar("T")
#: Yields the runs that it needs next, is sent their outputs in the same order, and returns a T.
Steps = Generator[list[Run], list[Outputs], T]


def together(tasks: Sequence[Steps[T]]) -> Steps[list[T]]:
    """Run several generators side by side, so that the runs which they ask for at one time share batches."""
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
        answers = {number: list(islice(outputs, len(runs))) for number, runs in asked.items()}


def outputs_of(runs: list[Run]) -> Steps[list[Outputs]]:
    """Steps that only run these."""
    return (yield runs)


def no_steps(result: T) -> Steps[T]:
    """Steps that run nothing."""
    yield from ()
    return result


class Task(Generic[T]):
    """Starts the first runs that `steps` asks for at once. The rest happens as it is advanced."""

    def __init__(self, steps: Steps[T], schedule: Schedule, *, hurried: bool = False) -> None:
        """`hurried` is as for `Network.batches`."""
        self._steps, self._schedule, self._hurried = steps, schedule, hurried
        self._result: list[T] = []
        self._send(None)

    @property
    def is_done(self) -> bool:
        return bool(self._result)

    def advance(self) -> None:
        """Wait for the runs that are under way, and start the next ones."""
        while not self._result and not self._take_outputs():
            pass

    def result(self) -> T:
        while not self._result:
            self.advance()
        return self._result[0]

    def step(self, budget_ms: float) -> None:
        """Under the sliced schedule, work for about this long on the GPU. With 0, only take what is ready."""
        started, left = time.perf_counter(), budget_ms
        while not self._result and (not self._started or self._started[0][1].step(left)):
            self._take_outputs()
            # This included the wait for the last slice, so it is at least the GPU's time.
            left = budget_ms - 1000 * (time.perf_counter() - started)

    def _begin(self, runs: list[Run]) -> None:
        self._outputs: list[Any] = [None] * len(runs)
        self._waiting = _start_batches(runs, self._schedule, self._hurried)
        # A sliced batch may use the same working memory as the one before it, so it starts after that one.
        self._started = list(islice(self._waiting, 1 if self._schedule == "sliced" else None))

    def _take_outputs(self) -> bool:
        """Finish one batch. True if it was the last that had been asked for."""
        if self._started:
            places, inference = self._started.pop(0)
            for place, outputs in zip(places, inference.outputs(), strict=True):
                self._outputs[place] = outputs
            self._started += islice(self._waiting, 1)
        if self._started:
            return False
        self._send(self._outputs)
        return True

    def _send(self, outputs: Any) -> None:
        try:
            self._begin(self._steps.send(outputs))
        except StopIteration as stop:
            self._result.append(stop.value)


def _start_batches(
    runs: list[Run], schedule: Schedule, hurried: bool
) -> Iterator[tuple[list[int], Inference]]:
    """Runs of one network at one size share batches. Each comes with the places of its runs in the list."""
    groups: dict[object, list[int]] = {}
    for place, run in enumerate(runs):
        groups.setdefault((run.network, run.size, type(run.picture)), []).append(place)
    plans = [(runs[places[0]], places) for places in groups.values()]
    sizes = [first.network.batches(len(places), first.size, hurried=hurried) for first, places in plans]
    if len(plans) >= FEWEST_SIDE_BY_SIDE:
        prepare_side_by_side(
            [(first.network, first.size, own[0]) for (first, _), own in zip(plans, sizes, strict=True)]
        )
    for (_, places), own in zip(plans, sizes, strict=True):
        for batch in own:
            taken, places = places[:batch], places[batch:]
            yield taken, runs[taken[0]].picture.ops.infer([runs[place] for place in taken], batch, schedule)
