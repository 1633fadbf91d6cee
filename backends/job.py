"""The handle on one inference, whichever backend runs it."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from numbers import Integral
from typing import Any, Generic, Self, TypeVar

from vulcam.errors import UsageError

logger = logging.getLogger(__name__)

T = TypeVar("T")

#: Submitted jobs that a worker keeps in flight. One more `submit` waits for the oldest.
MAX_JOBS_IN_FLIGHT = 4


def call_back(callback: Callable[[], object]) -> None:
    """Whatever a callback raises, SystemExit included, the thread must live on to call the others."""
    try:
        callback()
    except BaseException:
        logger.exception("A call on one of Vulcam's threads failed.")


class Job(ABC, Generic[T]):
    """Work in progress. Every method may be called from any thread."""

    @abstractmethod
    def done(self) -> bool:
        """Whether the job has finished or was cancelled. Never waits."""

    @abstractmethod
    def result(self, timeout: float | None = None) -> T:
        """Wait at most `timeout` seconds for the result, first running whatever was not stepped."""

    @abstractmethod
    def cancel(self) -> bool:
        """Drop the job, unless it has finished. Return whether it is now cancelled."""

    @abstractmethod
    def cancelled(self) -> bool:
        """Whether `cancel` took effect."""

    @property
    @abstractmethod
    def progress(self) -> float:
        """How much of the work has been handed to the device, from 0 to 1."""

    @property
    def step_times(self) -> tuple[float, ...]:
        """The milliseconds of GPU time that each `step` took, for those that have been measured."""
        return ()

    @abstractmethod
    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        """Call `callback(job)` once the job is done, on a thread of Vulcam's."""

    def step(self, steps: int | None = None, *, budget_ms: float | None = None) -> None:
        """Hand the device `steps` more dispatches (one by default), or `budget_ms` of GPU time."""
        if steps is not None and budget_ms is not None:
            raise UsageError("Give step() either steps or budget_ms, not both.")
        if steps is not None and not (isinstance(steps, Integral) and steps >= 1):
            raise UsageError(f"steps must be a whole number from 1 up, not {steps}.")
        if budget_ms is not None and not budget_ms > 0:
            raise UsageError(f"budget_ms must be above 0, not {budget_ms}.")
        self._advance(steps or 1, budget_ms)

    @abstractmethod
    def _advance(self, steps: int, budget_ms: float | None) -> None: ...

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # slow to load, and a caller that awaits has it already

        loop = asyncio.get_running_loop()
        finished = asyncio.Event()
        self.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(finished.set))
        yield from finished.wait().__await__()
        return self.result()
