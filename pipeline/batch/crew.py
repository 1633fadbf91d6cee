"""Sharing a run's files among several pipelines: one for each GPU here, or Ray's actors on other machines."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from itertools import groupby, islice
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

from vulcam.backends.sizes import ceil_div
from vulcam.errors import DeviceError
from vulcam.pipeline.batch.jobs import FileEvent, FileJob, FileProgress
from vulcam.pipeline.batch.spool import Spool
from vulcam.pipeline.batch.work import work_on
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.result import Result
from vulcam.threads import ThreadPool

if TYPE_CHECKING:
    import wgpu

logger = logging.getLogger(__name__)

_PICTURES_IN_A_SHARE = 64
_SHARES_AHEAD = 8  # for each member, so that one long video leaves the others something to do
_PROGRESS_SECONDS = 0.25


class CrewMember:
    """A pipeline that works on one share of the files at a time. `headway` may be read meanwhile."""

    def __init__(self, pipeline: "Pipeline") -> None:
        self.pipeline = pipeline
        self.headway = FileProgress(None)
        self.is_dismissed = False

    def work(self, jobs: Sequence[FileJob], spools: Sequence[Spool]) -> Sequence[Spool]:
        """Fill a spool with the events of each job."""
        self.headway, number = FileProgress(None), 0
        with closing(work_on(self.pipeline, jobs)) as events:
            for event in events:
                if self.is_dismissed:
                    break
                spools[number].add(event)
                if isinstance(event, Result):
                    self.headway = FileProgress(self.headway.length, self.headway.frames + 1)
                elif isinstance(event, FileProgress):
                    self.headway = event
                else:
                    number += 1
        return spools


class Share:
    """Files that go to one member together: a video, or some pictures."""

    def __init__(self, jobs: Sequence[FileJob]) -> None:
        self.jobs = jobs
        #: Set by whoever gives it to a member.
        self.headway: Callable[[], FileProgress] = lambda: FileProgress(None)


class Crew(ABC):
    """Pass one to `Batch.run`. It gives the events that `work_on` would, from several pipelines."""

    #: How many members it has, while it is assembled.
    size = 0

    @abstractmethod
    def assembled(
        self, pipeline: "Pipeline", reads: Sequence[Path], outputs: Sequence[Path]
    ) -> AbstractContextManager[object]:
        """Give each member a pipeline like this one. They will read these files, for these outputs."""

    @abstractmethod
    def _do(self, share: Share) -> Sequence[Spool]:
        """Wait for a free member, and have it do the work. Each member's work has a thread here."""

    @abstractmethod
    def _dismiss(self) -> None:
        """Make every call of `_do` return soon."""

    def work_on(self, jobs: Sequence[FileJob]) -> Generator[FileEvent, None, None]:
        threads, shares = ThreadPool(self.size, "vulcam-crew"), _shares(jobs, self.size)
        given: deque[tuple[Share, Future[Sequence[Spool]]]] = deque()
        try:
            while True:
                for share in islice(shares, _SHARES_AHEAD * self.size - len(given)):
                    given.append((share, threads.submit(self._do, share)))
                if not given:
                    return
                share, done = given[0]
                while not wait([done], _PROGRESS_SECONDS).done:
                    if len(share.jobs) == 1:
                        yield share.headway()
                for spool in done.result():
                    yield from spool
                given.popleft()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            self._dismiss()
            threads.shutdown()
            for _, done in given:
                for spool in () if done.cancelled() or done.exception() else done.result():
                    spool.discard()


def _shares(jobs: Sequence[FileJob], members: int) -> Iterator[Share]:
    pictures = min(_PICTURES_IN_A_SHARE, ceil_div(len(jobs), members))
    for is_picture, alike in groupby(jobs, lambda job: job.task.input.is_picture):
        while share := list(islice(alike, pictures if is_picture else 1)):
            yield Share(share)


class GpuCrew(Crew):
    """A thread and a pipeline for each of these adapters. By default, all of this machine's GPUs."""

    def __init__(self, adapters: Iterable[str | int] = ()) -> None:
        self.adapters = list(adapters) or list[str | int](gpu_numbers())
        if not self.adapters:
            raise DeviceError("No hardware GPU was found. `vulcam devices` lists what there is.")
        self.size = len(self.adapters)

    @contextmanager
    def assembled(
        self, pipeline: "Pipeline", reads: Sequence[Path], outputs: Sequence[Path]
    ) -> Iterator[None]:
        with ExitStack() as stack:
            self._members = [
                CrewMember(
                    stack.enter_context(
                        Pipeline(pipeline.lineup, **{**vars(pipeline.settings), "adapter": each})
                    )
                )
                for each in self.adapters
            ]
            logger.info(
                "Sharing the files among %s", ", ".join(str(m.pipeline.choice) for m in self._members)
            )
            self._free = SimpleQueue[CrewMember]()
            for member in self._members:
                self._free.put(member)
            yield

    def _do(self, share: Share) -> Sequence[Spool]:
        member = self._free.get()
        share.headway = lambda: member.headway
        try:
            return member.work(share.jobs, [Spool() for _ in share.jobs])
        finally:
            self._free.put(member)

    def _dismiss(self) -> None:
        for member in self._members:
            member.is_dismissed = True


def gpu_numbers() -> list[int]:
    """The adapter of each hardware GPU, in the driver's order. A GPU is listed once for each of its APIs."""
    from vulcam.backends.device.adapters import adapters, is_hardware

    def api(adapter: "wgpu.GPUAdapter") -> str:
        return str(adapter.info["backend_type"])

    found = adapters()
    return [number for number, each in enumerate(found) if is_hardware(each) and api(each) == api(found[0])]
