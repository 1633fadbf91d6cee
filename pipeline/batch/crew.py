"""Crews say where a batch's work is done: in processes here, or on Ray's actors (`cluster.RayCrew`)."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Protocol

from vulcam.errors import DeviceError, SourceError
from vulcam.pipeline.batch.chunks import name_device
from vulcam.pipeline.batch.jobs import FileJob
from vulcam.pipeline.inference.model_set import ModelSet
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.scheduling.pool import ProcessPool, TaskEnd, WorkerPool, pickled
from vulcam.pipeline.settings import Settings, check_count
from vulcam.pipeline.sources.video import VideoSource
from vulcam.threads import LONGEST_WAIT

logger = logging.getLogger(__name__)

CORES_FOR_A_WORKER = 4  # to decode, run and encode as many frames as its Python can handle
_MOST_ON_A_GPU = 6
# A process takes about 2 s to start, and on a large GPU it does about 1,000 frames a second.
_FRAMES_FOR_A_PROCESS = 5000
_PATIENCE_SECONDS = 30


class Crew(Protocol):
    """Pass one to `Batch.run`."""

    def start(
        self, pipeline: Pipeline, jobs: Sequence[FileJob], outputs: Sequence[Path]
    ) -> AbstractContextManager[WorkerPool | None]:
        """Idle workers with pipelines like this one; or None, to do the jobs in the caller's process."""


class ProcessCrew:
    """Up to so many `processes` on this machine. By default, as many as suit the cores and the work.

    They share `adapters`: by default the pipeline's GPU and, if it names none, all others of that model.
    Each imports the program's main script, and then calls `initializer`.
    """

    def __init__(
        self,
        processes: int | None = None,
        adapters: Iterable[str | int] = (),
        initializer: Callable[[], object] | None = None,
    ) -> None:
        if processes is not None:
            check_count("processes", processes)
        self.processes, self.adapters, self._initializer = processes, list(adapters), initializer

    @contextmanager
    def start(
        self, pipeline: Pipeline, jobs: Sequence[FileJob], outputs: Sequence[Path]
    ) -> Iterator[WorkerPool | None]:
        # A pipe, such as the shell's <(...), may be open in this process alone.
        if pipe := next((job.task.input.path for job in jobs if not job.task.input.path.is_file()), None):
            if self.processes or self.adapters:
                logger.warning("%s is not a file that other processes can open, so this one does all.", pipe)
            yield None
            return
        settings, gpu, cores = pipeline.settings, pipeline.choice.gpu, _usable_cores()
        alike = gpu_numbers(gpu.name) if gpu and settings.adapter is None else []
        adapters: Sequence[str | int | None] = self.adapters or alike or [settings.adapter]
        max_processes = min(cores // CORES_FOR_A_WORKER, _MOST_ON_A_GPU * len(adapters) if gpu else cores)
        count = min(self.processes or max(_worthwhile(jobs, max_processes), len(self.adapters)), len(jobs))
        if count <= 1 and self.adapters[:1] in ([], [settings.adapter]):
            yield None
            return
        openers = [
            pickled(
                partial(
                    open_pipeline,
                    pipeline._model_set,
                    settings.changed(adapter=each),
                    cores // count,
                )
            )
            for each in islice(cycle(adapters), count)
        ]
        with closing(ProcessPool(openers, self._initializer)) as pool:
            await_workers(pool, pickled(name_device), "process", "processes")
            yield pool


class GpuCrew(ProcessCrew):
    """At least one process for each of these adapters. By default, for all of this machine's GPUs."""

    def __init__(self, adapters: Iterable[str | int] = ()) -> None:
        super().__init__(adapters=list(adapters) or gpu_numbers())
        if not self.adapters:
            raise DeviceError("No hardware GPU was found. `vulcam devices` lists what there is.")


def open_pipeline(model_set: ModelSet, settings: Settings, cores: int) -> Pipeline:
    """In a worker. The model set brings its models' weights, so no model file is needed there."""
    os.environ["ORT_INTRA_OP_NUM_THREADS"] = str(max(cores, 1))
    return Pipeline(model_set, **vars(settings))


def await_workers(pool: WorkerPool, check: bytes, *nouns: str) -> None:
    """Run a task that names the device on each, and raise any error. `nouns` are singular and plural."""
    for worker in range(pool.size):
        pool.send(worker, check)
    devices, left, deadline = set(), pool.size, time.monotonic() + _PATIENCE_SECONDS
    workers = f"{pool.size} {nouns[pool.size > 1]}"
    while left:
        for _, message in pool.poll(LONGEST_WAIT):
            if not isinstance(message, TaskEnd):
                devices.add(message)
            elif message.error:
                raise message.error
            else:
                left -= 1
        if time.monotonic() > deadline:
            logger.info("Waiting for room to start %d of %s.", left, workers)
            deadline = float("inf")
    logger.info("Sharing the files among %s: %s", workers, ", ".join(sorted(devices)))


def gpu_numbers(name: str | None = None) -> list[int]:
    """One adapter for each hardware GPU, or for each with this name. A GPU has one for each of its APIs."""
    from vulcam.backends.device.adapters import adapters, describe, is_hardware

    found = {number: each for number, each in enumerate(adapters()) if is_hardware(each)}
    apis = [each.info["backend_type"] for each in found.values()]
    return [
        number
        for number, each in found.items()
        if (describe(each) == name if name else each.info["backend_type"] == apis[0])
    ]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _worthwhile(jobs: Sequence[FileJob], max_processes: int) -> int:
    """How many processes, up to `max_processes`, would each have enough to do. A video is never split."""
    if max_processes < 2 or len(jobs) < 2:
        return 1
    frames, longest = 0, _FRAMES_FOR_A_PROCESS
    for job in jobs:
        length = 1
        if not job.task.input.is_picture:
            with suppress(SourceError), VideoSource(job.task.input.path, job.span) as video:
                length = video.frame_count or 1
        frames, longest = frames + length, max(longest, length)
        if frames >= max_processes * longest:
            return max_processes
    return round(frames / longest)
