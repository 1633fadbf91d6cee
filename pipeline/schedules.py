"""The orders in which a stream's frames are begun and landed."""

import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

from vulcam.errors import UsageError
from vulcam.pipeline.frame import Frame, Frames
from vulcam.pipeline.lane import Flight, Lane
from vulcam.pipeline.plan import FRAMES_IN_FLIGHT, Layout
from vulcam.pipeline.result import Result

# A decoder gives its frames in bursts, and its threads idle until the last of a burst has been taken.
_DECODED_FRAMES = 8

Begun = TypeVar("Begun")
Finished = TypeVar("Finished")


def ahead(lane: Lane, frames: Frames) -> Iterator[Result]:
    """Read and begin frames on a thread, so that the source, the network and the consumer overlap."""
    begin = partial(lane.begin, schedule="ahead")
    return _fed(frames, FRAMES_IN_FLIGHT["ahead"], begin, lane.finish, lambda flight: flight.work.close())


def prefetched(frames: Frames) -> Frames:
    """Only read frames on a thread. Each must have memory of its own."""
    return _fed(frames, _DECODED_FRAMES, lambda frame: frame, lambda frame: frame, lambda _: None)


def _fed(
    frames: Frames,
    limit: int,
    begin: Callable[[Frame], Begun],
    finish: Callable[[Begun], Finished],
    abandon: Callable[[Begun], None],
) -> Generator[Finished, None, None]:
    """A thread begins up to `limit` frames. Each is then finished here, or abandoned."""
    begun: queue.SimpleQueue[Begun | BaseException | None] = queue.SimpleQueue()
    room, stopped = threading.Semaphore(limit), threading.Event()

    def feed() -> None:
        try:
            with closing(frames):
                for frame in frames:
                    room.acquire()
                    if stopped.is_set():
                        break
                    begun.put(begin(frame))
        except BaseException as error:
            begun.put(error)
        begun.put(None)

    feeder = threading.Thread(target=feed, name="vulcam-feeder", daemon=True)
    feeder.start()
    try:
        while (item := begun.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            finished = finish(item)
            room.release()
            yield finished
    finally:
        stopped.set()
        room.release()
        if not sys.is_finalizing():  # by then a daemon thread is frozen, and would never be joined
            feeder.join()
            while not begun.empty():
                if not isinstance(item := begun.get(), BaseException | None):
                    abandon(item)


def on_demand(lane: Lane, frames: Iterator[Frame], budget: Callable[[], float | None]) -> Iterator[Result]:
    """Take a frame only when a result is wanted, so that none waits and goes stale."""
    slices = _Slices(lane)
    try:
        for frame in frames:
            if (budget_ms := budget()) is None:
                slices.drop()
                yield lane.finish(lane.begin(frame, "whole"))
            else:
                yield from slices.offer(frame, checked_budget(budget_ms))
        yield from slices.flush()
    finally:
        slices.drop()


def checked_budget(budget_ms: float) -> float:
    if not isinstance(budget_ms, int | float) or not budget_ms > 0:
        raise UsageError(f"budget_ms must be a number above 0, not {budget_ms!r}.")
    return budget_ms


class _Slices:
    """One inference at a time, a slice for each frame, while the last finished one is shown."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._running: Flight | None = None
        self._finished: Flight | None = None

    def offer(self, frame: Frame, budget_ms: float) -> list[Result]:
        finished = self._finished
        if finished is None or not self._suits(finished, frame):
            # There is nothing to show meanwhile, so this frame runs whole.
            self.drop()
            self._finished = self._lane.begin(frame, "sliced")
            return [self._lane.land(self._finished)]
        results = self._collect()
        if self._running is None:
            self._running = self._lane.begin(frame, "sliced")
        self._running.work.step(budget_ms)
        results += self._collect()
        assert self._finished is not None
        if self._finished.setup.recipe.backdrop:
            return results
        is_its_own = self._finished.frame is frame and self._finished.poses is None
        return [self._lane.land(self._finished, None if is_its_own else frame)]

    def flush(self) -> list[Result]:
        running = self._running
        return [self._lane.land(running)] if running and running.setup.recipe.backdrop else []

    def drop(self) -> None:
        for flight in (self._running, self._finished):
            if flight is not None:
                flight.work.close()
        self._running = self._finished = None

    def _suits(self, flight: Flight, frame: Frame) -> bool:
        same_recipe = flight.setup.recipe == self._lane.setup().recipe
        return same_recipe and Layout.of(flight.frame) == Layout.of(frame)

    def _collect(self) -> list[Result]:
        """Take up a finished inference. Where the room is hidden, only its own frame may be shown with it."""
        flight = self._running
        if flight is None or not flight.work.is_ready():
            return []
        self._running = None
        self.drop()
        self._finished = flight
        return [self._lane.land(flight)] if flight.setup.recipe.backdrop else []
