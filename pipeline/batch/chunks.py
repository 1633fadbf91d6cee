"""Deals a batch's files out to a pool's workers in chunks, and puts their events back in order."""

import logging
import pickle
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from math import ceil

from vulcam.errors import SourceError
from vulcam.pipeline.batch.jobs import FileEvent, FileJob, FileOutcome, FileProgress
from vulcam.pipeline.batch.spool import Spool, without_pictures
from vulcam.pipeline.batch.work import work_on
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.pool import PoolWorker, TaskEnd, WorkerLostError, WorkerPool, pickled
from vulcam.threads import LONGEST_WAIT

logger = logging.getLogger(__name__)

_PICTURES_IN_A_CHUNK = 64
_CHUNKS_AHEAD = 8  # for each worker, so that one long video leaves the others something to do
_REPORT_SECONDS = 0.2
_ATTEMPTS = 3  # at one file, each of which ended with its worker's death


@dataclass(eq=False)
class JobChunk:
    """Files that go to one worker together: a video, or some pictures."""

    jobs: Sequence[FileJob]
    failed_attempts: int = 0
    has_begun: bool = False
    is_done: bool = False
    spool: Spool = field(default_factory=Spool)
    progress: FileProgress = field(default_factory=FileProgress)


def chunks_of(jobs: Sequence[FileJob], workers: int) -> Iterator[JobChunk]:
    pictures = min(_PICTURES_IN_A_CHUNK, ceil(len(jobs) / workers))
    for is_picture, alike in groupby(jobs, lambda job: job.task.input.is_picture):
        while some := list(islice(alike, pictures if is_picture else 1)):
            yield JobChunk(some)


def work_in_pool(pool: WorkerPool, jobs: Sequence[FileJob]) -> Generator[FileEvent, None, None]:
    """The events that `work_on` would give, without their masks and pictures. The workers must be idle."""
    chunks, idle = [*chunks_of(jobs, pool.size)], [*range(pool.size)]
    running: dict[int, JobChunk] = {}
    try:
        while chunks:
            waiting = (chunk for chunk in islice(chunks, _CHUNKS_AHEAD * pool.size) if not chunk.has_begun)
            while idle and (chunk := next(waiting, None)):
                chunk.has_begun, running[worker := idle.pop(0)] = True, chunk
                pool.send(worker, pickled(partial(_work, chunk.jobs)))
            first = chunks[0]
            # Work that may yet be done again is held back, so that no row is written twice.
            is_readable = bool(first.spool) and (first.is_done or not pool.can_restart)
            if is_readable:
                yield from first.spool.take()
            elif first.is_done:
                del chunks[0]
            else:
                yield first.progress
            for worker, message in pool.poll(0 if is_readable or first.is_done else LONGEST_WAIT):
                match message:
                    case TaskEnd(None):
                        idle.append(worker)
                        if worker in running:
                            running.pop(worker).is_done = True
                    case TaskEnd(WorkerLostError()) if pool.can_restart and (running or idle):
                        idle = [each for each in idle if each != worker]
                        pool.restart(worker)
                        pool.send(worker, pickled(name_device))  # It is idle once it has done this.
                        if lost := running.pop(worker, None):
                            place = chunks.index(lost)
                            chunks[place : place + 1] = _after_loss(lost)
                    case TaskEnd(Exception() as error):
                        raise error
                    case (FileProgress() as progress, bytes() as events):
                        running[worker].progress = progress
                        running[worker].spool.add_pickled(events)
    finally:
        for chunk in chunks:
            chunk.spool.discard()


def name_device(worker: PoolWorker) -> Iterator[str]:
    """A task that opens the worker's pipeline, and says where that runs."""
    yield str(worker.pipeline.choice)


def _work(jobs: Sequence[FileJob], worker: PoolWorker) -> Iterator[tuple[FileProgress, bytes]]:
    """The task for a chunk. Its events stay pickled until their turn comes. Any message stops it."""
    progress, unsent, sent_at = FileProgress(), [], time.monotonic()
    with closing(work_on(worker.pipeline, jobs)) as events:
        for event in events:
            if not worker.inbox.empty():
                return
            unsent.append(without_pictures(event))
            if not isinstance(event, FileOutcome):
                progress = (
                    progress._replace(frames=progress.frames + 1) if isinstance(event, Result) else event
                )
            if time.monotonic() - sent_at > _REPORT_SECONDS:
                yield progress, pickle.dumps(unsent)
                unsent, sent_at = [], time.monotonic()
    yield progress, pickle.dumps(unsent)


def _after_loss(lost: JobChunk) -> list[JobChunk]:
    """A chunk for each job of one whose worker has died, since any of them may be the cause."""
    lost.spool.discard()
    path, attempts = lost.jobs[0].task.input.path, lost.failed_attempts + 1
    if attempts < _ATTEMPTS:
        logger.warning("A Ray actor was lost while it worked on %s. Trying again.", path)
        # It may have left partial files. Final names are checked when they are published.
        return [JobChunk([job._replace(overwrite=True)], attempts) for job in lost.jobs]
    failure = SourceError(f"{path} was tried on {attempts} Ray actors, and each died. Run it without --ray.")
    lost.spool.add(FileOutcome(failure=failure))
    lost.is_done = True
    return [lost]
