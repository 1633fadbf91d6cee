"""`RayCrew`: a run's files on the actors of a Ray cluster that the user has started."""

import hashlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

from vulcam.errors import DeviceError, SourceError, UsageError, VulcamError
from vulcam.pipeline.batch.actor import ActorSetup, PipelineActor
from vulcam.pipeline.batch.crew import Crew, Share
from vulcam.pipeline.batch.inputs import version_of
from vulcam.pipeline.batch.jobs import FileJob, FileOutcome, FileProgress
from vulcam.pipeline.batch.spool import Spool
from vulcam.pipeline.sinks.file import writing

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)

_CORES_FOR_AN_ACTOR = 4
_ATTEMPTS = 3  # at one file, each of which ended with its actor's death
_PATIENCE_SECONDS = 10
_POLL_SECONDS = 0.2


class RayCrew(Crew):
    """An actor for each of the cluster's GPUs or, if it has none or `backend` is "cpu", for every few cores.

    `address` is the head's HOST:PORT, or "auto". This machine must be one of the cluster's nodes.
    Ray places the actors. It would keep a dead one's work waiting until there is room to restart it, which
    after the loss of a node may be never. So such work goes to whichever actor is free next.
    """

    def __init__(self, address: str, backend: str = "auto") -> None:
        self._address, self._backend = _checked(address), backend
        try:
            import ray
        except ImportError:
            raise UsageError('--ray needs Ray. Install it with: pip install "vulcam[ray]"') from None
        self._ray: Any = ray
        errors = self._ray.exceptions
        # How Ray tells of a lost actor. One that it ends to free a node's memory is no RayActorError.
        self._losses = (errors.RayActorError, errors.ObjectLostError, errors.OutOfMemoryError)

    @contextmanager
    def assembled(
        self, pipeline: "Pipeline", reads: Sequence[Path], outputs: Sequence[Path]
    ) -> Iterator[None]:
        self._actors: list[Any] = []
        self._free, self._is_dismissed, self._hiring = SimpleQueue[Any](), False, threading.Lock()
        folders = [*dict.fromkeys(map(_nearest_folder, outputs or [Path()]))]
        self._outputs = [*map(os.path.realpath, outputs)]
        self._spool_folder = folders[0]
        with self._connected(), ExitStack() as cleanup:
            self.size, self._resources = self._layout()
            backend = self._backend if "num_gpus" in self._resources else "cpu"
            # Files in one folder are shared alike.
            samples = {path.parent: path for path in reads if path.is_file()}.values()
            settings = pipeline.settings.changed(backend=backend, adapter=None)
            setup = ActorSetup(pipeline.lineup, settings, Path.cwd(), self._resources["num_cpus"])
            with _sent_whole(settings.decoder, self._ray.cloudpickle):
                self._setup = self._ray.put(setup)
            cleanup.callback(self._dismiss)
            with ExitStack() as markers:
                written = [_marker(markers, each) for each in folders]
                seen = {path: version_of(path)[0] for path in samples}
                self._await([self._hire().check.remote(seen, written) for _ in range(self.size)])
            for actor in self._actors:
                self._free.put(actor)
            yield

    @contextmanager
    def _connected(self) -> Iterator[None]:
        ray = self._ray
        if ray.is_initialized():  # by the program that calls us
            yield
            return
        on_term = signal.getsignal(signal.SIGTERM)
        try:
            if self._address != "auto":  # Ray itself would go on trying for minutes.
                host, _, port = self._address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), _PATIENCE_SECONDS).close()
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise DeviceError(
                f"Cannot join the Ray cluster at {self._address} ({_one_line(error)}). "
                "Check that it is running, that this machine is one of its nodes, and the token."
            ) from error
        try:
            if threading.current_thread() is threading.main_thread():  # Ray's handler would exit at once.
                signal.signal(signal.SIGTERM, on_term)
            yield
        finally:
            ray.shutdown()

    def _layout(self) -> tuple[int, dict[str, int]]:
        """How many actors fit the cluster, and what each asks for."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        with_gpus = [node for node in nodes if node.get("GPU") and self._backend != "cpu"]
        if with_gpus:
            cores = min(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus)
            resources = {"num_gpus": 1, "num_cpus": min(cores, _CORES_FOR_AN_ACTOR)}
            return sum(int(node["GPU"]) for node in with_gpus), resources
        counts = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
        if self._backend not in ("auto", "cpu") or not counts:
            raise DeviceError(
                f"The Ray cluster has no {'GPU' if counts else 'CPU'}. Start its nodes with "
                f"{'--num-gpus, or use --backend cpu' if counts else '--num-cpus'}."
            )
        cores = min(*counts, _CORES_FOR_AN_ACTOR)
        return sum(count // cores for count in counts), {"num_cpus": cores}

    def _hire(self) -> Any:
        with self._hiring:
            self._require_assembled()
            # Its second thread answers for the progress bar.
            kind = self._ray.remote(max_concurrency=2, **self._resources)(PipelineActor)
            self._actors.append(kind.remote(self._setup))
            return self._actors[-1]

    def _await(self, checks: list[Any]) -> None:
        if waiting := self._ray.wait(checks, num_returns=len(checks), timeout=3 * _PATIENCE_SECONDS)[1]:
            logger.info("Waiting for Ray to find room for %d of %d actors.", len(waiting), len(checks))
        try:
            answers = self._ray.get(checks)
        except self._ray.exceptions.RayError as error:
            raise DeviceError(
                f"A Ray actor did not start ({_one_line(error)}). Install the same Vulcam on every node."
            ) from error
        for answer in answers:
            if isinstance(answer, VulcamError):
                raise answer
        actors = f"{self.size} Ray actor{'s' * (self.size > 1)}"
        logger.info("Sharing the files among %s: %s", actors, ", ".join(sorted(set(answers))))

    def _do(self, share: Share) -> Sequence[Spool]:
        for _ in range(_ATTEMPTS):
            with suppress(*self._losses):
                return self._attempt(share)
            if len(share.jobs) > 1:  # One of them may be the cause.
                return [spool for job in share.jobs for spool in self._do(Share([job]))]
        path, spool = share.jobs[0].task.input.path, Spool()
        failure = SourceError(
            f"{path} was tried on {_ATTEMPTS} Ray actors, and each died. Run it without --ray."
        )
        spool.add(FileOutcome(failure=failure))
        return [spool]

    def _attempt(self, share: Share) -> Sequence[Spool]:
        actor = self._free_actor()
        share.headway = lambda: self._headway_of(actor)
        # An earlier attempt may have left partial files. Final names are checked when they are published.
        jobs = [replace(job, overwrite=True) for job in share.jobs]
        try:
            spools, messages = self._ray.get(actor.work.remote(jobs, [*map(self._spool_for, jobs)]))
        except self._losses:
            self._replace(actor)
            logger.warning(
                "A Ray actor was lost while it worked on %s. Trying again.", jobs[0].task.input.path
            )
            raise
        except self._ray.exceptions.RayTaskError as error:
            self._free.put(actor)
            raise error.cause from None
        self._free.put(actor)
        for level, message in messages:
            logger.log(level, "%s", message)
        return list(spools)

    def _free_actor(self) -> Any:
        while True:
            self._require_assembled()
            with suppress(Empty):
                return self._free.get(timeout=_POLL_SECONDS)

    def _replace(self, lost: Any) -> None:
        """The new actor takes work once Ray has found room for it."""
        self._ray.kill(lost)
        actor = self._hire()
        actor.headway.remote().future().add_done_callback(lambda _: self._free.put(actor))

    def _headway_of(self, actor: Any) -> FileProgress:
        with suppress(self._ray.exceptions.RayError):
            return FileProgress(*self._ray.get(actor.headway.remote(), timeout=_POLL_SECONDS))
        return FileProgress(None)

    def _spool_for(self, job: FileJob) -> Spool:
        """Named after the job, so that another attempt, or `--resume`, clears away what was left."""
        name = hashlib.sha256(os.fsencode(f"{job.task.input.key} {self._outputs}")).hexdigest()[:32]
        return Spool(self._spool_folder / f".vulcam-{name}.results")

    def _require_assembled(self) -> None:
        if self._is_dismissed:
            raise UsageError("The run has ended.")

    def _dismiss(self) -> None:
        with self._hiring:
            self._is_dismissed = True
            while self._actors:
                self._ray.kill(self._actors.pop())


def _checked(address: str) -> str:
    """Given "local" or nothing, Ray would start a cluster, which contacts hosts that the user never named."""
    address = os.environ.get("RAY_ADDRESS") or address if address == "auto" else address
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and "/" not in host and port.isdecimal() and int(port) < 2**16):
        raise UsageError(
            f"--ray takes the HOST:PORT of a running cluster's head, or auto, not {address!r}. "
            "Start one with `ray start`, and run this on one of its nodes."
        )
    return address


def _nearest_folder(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.is_dir())


def _marker(cleanup: ExitStack, folder: Path) -> Path:
    """A new file, which a node can see only if it shares the folder."""
    with writing(folder):
        return Path(cleanup.enter_context(NamedTemporaryFile(dir=folder, prefix=".vulcam-")).name)


@contextmanager
def _sent_whole(decoder: object, cloudpickle: Any) -> Iterator[None]:
    """Pickle a decoder's code, and not only its name: the nodes may not have its file."""
    function = getattr(decoder, "func", decoder)  # inside a `functools.partial`
    with ExitStack() as restore:
        if callable(function) and (module := sys.modules.get(function.__module__)):
            cloudpickle.register_pickle_by_value(module)
            restore.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _one_line(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1].strip().rstrip(".")
