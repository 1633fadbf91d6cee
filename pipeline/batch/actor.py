"""What runs inside each of Ray's actors."""

import logging
import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from vulcam.errors import DeviceError, OutputError, SourceError, VulcamError
from vulcam.pipeline.batch.crew import CrewMember, gpu_numbers
from vulcam.pipeline.batch.inputs import version_of
from vulcam.pipeline.batch.jobs import FileJob, FileProgress
from vulcam.pipeline.batch.spool import Spool
from vulcam.pipeline.inference.lineup import Lineup
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.settings import Settings

_SHARE_IT = "With --ray, inputs and outputs must be at the same path on every node, as on a network drive."


class ActorSetup(NamedTuple):
    lineup: Lineup  # with its models' weights, so that a node needs no model file
    settings: Settings
    folder: Path  # the run's current one, against which its paths are relative
    cores: int


class PipelineActor:
    """Keeps one pipeline for all the files that it is given."""

    def __init__(self, setup: ActorSetup) -> None:
        self._setup, self._messages = setup, SimpleQueue[logging.LogRecord]()
        self._working: CrewMember | None = None
        with suppress(OSError):  # It need not be shared if all paths are absolute.
            os.chdir(setup.folder)
        os.environ["ORT_INTRA_OP_NUM_THREADS"] = str(max(setup.cores, 1))  # Ray does not confine an actor.
        logging.getLogger("vulcam").addHandler(QueueHandler(self._messages))

    @cached_property
    def _member(self) -> CrewMember:
        import ray

        settings = self._setup.settings
        if settings.backend != "cpu":
            settings = settings.changed(adapter=adapter_for(ray.get_gpu_ids()[0]))
        return CrewMember(Pipeline(self._setup.lineup, **vars(settings)))

    def check(self, sizes: Mapping[Path, int], markers: Sequence[Path]) -> str | VulcamError:
        """Where it runs; or the error, if it cannot, or if this node does not share the run's files."""
        node = f"The Ray node {socket.gethostname()}"
        for path, size in sizes.items():
            if version_of(path)[:1] != [size]:
                return SourceError(f"{node} does not see {path}. {_SHARE_IT}")
        for marker in markers:
            if not (os.path.lexists(marker) and os.access(marker.parent, os.W_OK)):
                return OutputError(f"{node} cannot write to this machine's {marker.parent}. {_SHARE_IT}")
        try:
            return str(self._member.pipeline.choice)
        except VulcamError as error:
            return error

    def work(self, jobs: Sequence[FileJob], spools: Sequence[Spool]) -> tuple[object, list[tuple[int, str]]]:
        """The filled spools, and the level and the text of each message that was logged meanwhile."""
        self._working = self._member
        self._working.work(jobs, spools)
        records = [self._messages.get() for _ in range(self._messages.qsize())]
        return spools, [(record.levelno, record.getMessage()) for record in records]

    def headway(self) -> FileProgress:
        return self._working.headway if self._working else FileProgress(None)


def adapter_for(gpu_id: int | str) -> int:
    """The adapter of the GPU that Ray gave this actor. Vulkan does not read CUDA_VISIBLE_DEVICES."""
    numbers = gpu_numbers()  # Discrete GPUs, which are what Ray counts, come first.
    if not (str(gpu_id).isdecimal() and int(gpu_id) < len(numbers)):
        raise DeviceError(
            f"Ray gave an actor GPU {gpu_id} of {socket.gethostname()}, where Vulcam finds {len(numbers)} by "
            "number. Check `vulcam devices` there, or use --backend cpu."
        )
    return numbers[int(gpu_id)]
