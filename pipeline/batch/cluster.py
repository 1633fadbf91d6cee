"""`RayCrew`: a batch's files on the actors of a Ray cluster that the user has started."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from queue import Queue
from tempfile import NamedTemporaryFile
from typing import Any

from vulcam.errors import DeviceError, OutputError, SourceError, UsageError
from vulcam.pipeline.batch.chunks import name_device
from vulcam.pipeline.batch.crew import CORES_FOR_A_WORKER, await_workers, gpu_numbers, open_pipeline
from vulcam.pipeline.batch.inputs import version_of
from vulcam.pipeline.batch.jobs import FileJob
from vulcam.pipeline.inference.model_set import ModelSet
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.scheduling.pool import PoolWorker, WorkerLostError, WorkerPool, pickled
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sinks.file import writing

ray: Any = find_spec("ray") and import_module("ray")

_CONNECTING_SECONDS = 10
_SHARE_IT = "With --ray, inputs and outputs must be at the same path on every node, as on a network drive."


class RayCrew:
    """An actor for each of the cluster's GPUs or, if it has none or `backend` is "cpu", for every few cores.

    `address` is the head's HOST:PORT, or "auto". This machine must be one of the cluster's nodes.
    """

    def __init__(self, address: str, backend: str = "auto") -> None:
        self._address = os.environ.get("RAY_ADDRESS") or address if address == "auto" else address
        self._backend = backend
        self._host, _, self._port = self._address.rpartition(":")
        # Given "local" or nothing, Ray would start a cluster, which contacts hosts that the user never named.
        is_valid = self._host and "/" not in self._host and self._port.isdecimal() and int(self._port) < 2**16
        if not (is_valid or self._address == "auto"):
            raise UsageError(
                f"--ray takes the HOST:PORT of a running cluster's head, or auto, not {self._address!r}. "
                "Start one with `ray start`, and run this on one of its nodes."
            )
        if ray is None:
            raise UsageError('--ray needs Ray. Install it with: pip install "vulcam[ray]"')

    @contextmanager
    def start(
        self, pipeline: Pipeline, jobs: Sequence[FileJob], outputs: Sequence[Path]
    ) -> Iterator[WorkerPool]:
        with ExitStack() as cleanup:
            if not ray.is_initialized():  # by the program that calls us
                self._connect(cleanup)
            size, resources = self._layout()
            settings = pipeline.settings.changed(
                backend=self._backend if "num_gpus" in resources else "cpu", adapter=None
            )
            opener = _pickled_whole(
                partial(_open_on_node, pipeline._model_set, settings, resources["num_cpus"]),
                settings.decoder,
            )
            pool = cleanup.enter_context(closing(RayPool(size, resources, opener)))
            reads = [job.task.input.path for job in jobs]
            reads += [Path(settings.background)] if isinstance(settings.background, str | os.PathLike) else []
            samples = {path.parent: path for path in reads if path.is_file()}  # A folder is shared whole.
            sizes = {path: version_of(path)[0] for path in samples.values()}
            with ExitStack() as stack:
                markers = [_marker(stack, folder) for folder in {*map(_nearest_folder, outputs)}]
                try:
                    await_workers(
                        pool, pickled(partial(_check_node, sizes, markers)), "Ray actor", "Ray actors"
                    )
                except WorkerLostError as error:
                    raise DeviceError(f"{error} Install the same Vulcam on every node.") from error
            yield pool

    def _connect(self, cleanup: ExitStack) -> None:
        on_term = signal.getsignal(signal.SIGTERM)
        try:
            if self._address != "auto":  # Ray itself would go on trying for minutes.
                socket.create_connection(
                    (self._host.strip("[]"), int(self._port)), _CONNECTING_SECONDS
                ).close()
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise DeviceError(
                f"Cannot join the Ray cluster at {self._address} ({_one_line(error)}). "
                "Check that it is running, that this machine is one of its nodes, and the token."
            ) from error
        cleanup.callback(ray.shutdown)
        if threading.current_thread() is threading.main_thread():  # Ray's handler would exit at once.
            signal.signal(signal.SIGTERM, on_term)

    def _layout(self) -> tuple[int, dict[str, int]]:
        """How many actors fit the cluster, and what each asks for."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        with_gpus = [node for node in nodes if node.get("GPU") and self._backend != "cpu"]
        if with_gpus:
            cores = min(CORES_FOR_A_WORKER, *(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus))
            return sum(int(node["GPU"]) for node in with_gpus), {"num_gpus": 1, "num_cpus": cores}
        counts = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
        if self._backend not in ("auto", "cpu") or not counts:
            raise DeviceError(
                f"The Ray cluster has no {'GPU' if counts else 'CPU'}. Start its nodes with "
                f"{'--num-gpus, or use --backend cpu' if counts else '--num-cpus'}."
            )
        cores = min(*counts, CORES_FOR_A_WORKER)
        return sum(count // cores for count in counts), {"num_cpus": cores}


class RayPool(WorkerPool):
    """It restarts lost actors itself. Ray would keep their work waiting for room, which may never come."""

    can_restart = True

    def __init__(self, size: int, resources: dict[str, int], opener: bytes) -> None:
        super().__init__(size)
        kind = ray.remote(max_concurrency=2, **resources)(_Actor)  # One thread waits in `get`.
        self._start = partial(kind.remote, ray.put(opener), self._log_level, Path.cwd())
        self._actors: dict[int, Any] = {}
        self._coming: dict[int, Any] = {}  # each one's next message
        for worker in range(size):
            self.restart(worker)

    def restart(self, worker: int) -> None:
        self._actors[worker] = self._start()
        self._coming[worker] = self._actors[worker].get.remote()

    def send(self, worker: int, message: bytes) -> None:
        self._actors[worker].put.remote(message)

    def close(self) -> None:
        for actor in self._actors.values():
            ray.kill(actor)

    def _ready(self, timeout: float) -> list[int]:
        coming = [*self._coming.values()]
        ray.wait(coming, timeout=timeout)
        ready = set(ray.wait(coming, num_returns=len(coming), timeout=0)[0])
        return [worker for worker, each in self._coming.items() if each in ready]

    def _receive(self, worker: int) -> bytes:
        try:
            message: bytes = ray.get(self._coming.pop(worker))
        except ray.exceptions.RayError as error:  # It has several kinds for a loss, as for want of memory.
            ray.kill(self._actors[worker])
            raise WorkerLostError(f"A Ray actor was lost ({_one_line(error)}).") from error
        self._coming[worker] = self._actors[worker].get.remote()
        return message


class _Actor:
    """Carries a `PoolWorker`'s messages."""

    def __init__(self, opener: bytes, log_level: int, folder: Path) -> None:
        with suppress(OSError):  # The run's current folder need not be shared if all paths are absolute.
            os.chdir(folder)
        self._outbox = Queue[bytes](16)
        self._worker = PoolWorker(self._outbox.put, log_level)
        self.put(opener)
        threading.Thread(target=self._worker.serve, daemon=True).start()

    def put(self, message: bytes) -> None:
        self._worker.inbox.put(message)

    def get(self) -> bytes:
        return self._outbox.get()


def _open_on_node(model_set: ModelSet, settings: Settings, cores: int) -> Pipeline:
    if settings.backend != "cpu":
        settings = settings.changed(adapter=adapter_for(ray.get_gpu_ids()[0]))
    return open_pipeline(model_set, settings, cores)


def adapter_for(gpu_id: int | str) -> int:
    """The adapter of the GPU that Ray gave this actor. Vulkan does not read CUDA_VISIBLE_DEVICES."""
    numbers = gpu_numbers()  # Discrete GPUs, which are what Ray counts, come first.
    if not (str(gpu_id).isdecimal() and int(gpu_id) < len(numbers)):
        raise DeviceError(
            f"Ray gave an actor GPU {gpu_id} of {socket.gethostname()}, where Vulcam finds {len(numbers)} by "
            "number. Check `vulcam devices` there, or use --backend cpu."
        )
    return numbers[int(gpu_id)]


def _check_node(sizes: Mapping[Path, int], markers: Sequence[Path], worker: PoolWorker) -> Iterator[str]:
    """An actor's first task. It fails unless the node shares the run's inputs and output folders."""
    node = f"The Ray node {socket.gethostname()}"
    for path, size in sizes.items():
        if version_of(path)[:1] != [size]:
            raise SourceError(f"{node} does not see {path}. {_SHARE_IT}")
    for marker in markers:
        if not (os.path.lexists(marker) and os.access(marker.parent, os.W_OK)):
            raise OutputError(f"{node} cannot write to this machine's {marker.parent}. {_SHARE_IT}")
    return name_device(worker)


def _nearest_folder(path: Path) -> Path:
    return next(folder for folder in (path.absolute(), *path.absolute().parents) if folder.is_dir())


def _marker(cleanup: ExitStack, folder: Path) -> Path:
    """A new file, which a node can see only if it shares the folder."""
    with writing(folder):
        return Path(cleanup.enter_context(NamedTemporaryFile(dir=folder, prefix=".vulcam-")).name)


def _pickled_whole(value: object, decoder: object) -> bytes:
    """Pickle a value with the code of its decoder, and not only the name: the nodes may not have its file."""
    function, cloudpickle = getattr(decoder, "func", decoder), ray.cloudpickle  # inside a `functools.partial`
    with ExitStack() as restore:
        if callable(function) and (module := sys.modules.get(function.__module__)):
            cloudpickle.register_pickle_by_value(module)
            restore.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(value))


def _one_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].strip().rstrip(".")
