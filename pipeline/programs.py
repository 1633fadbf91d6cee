"""`ProgramCache`: a pipeline's costly parts, which all its streams share. They hold no stream's memory."""

import logging
import threading
from collections.abc import Collection, Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from vulcam.backends.choice import Choice, choose, open_ahead
from vulcam.backends.worker import Worker
from vulcam.errors import UnsupportedModelError, UsageError
from vulcam.models.family import Decoding, Family
from vulcam.models.model import Model
from vulcam.pipeline.inference.cache import Cache
from vulcam.pipeline.inference.network import InstanceCache, Network
from vulcam.pipeline.inference.ops import Ops
from vulcam.pipeline.settings import Settings

if TYPE_CHECKING:
    from vulcam.pipeline.gpu.ops import SharedGpuMemory

logger = logging.getLogger(__name__)

_MOST_IDLE_NETWORKS = 8


class ProgramCache:
    """Thread-safe."""

    def __init__(self, settings: Settings, device: Any) -> None:
        self._settings = settings
        #: The caller's own wgpu device, or None.
        self.device = device
        if device is None:
            open_ahead(settings.backend, settings.adapter)
        self._lock = threading.Lock()
        self._recent = Cache(_MOST_IDLE_NETWORKS)
        self._instances = InstanceCache()
        self._networks: WeakSet[Network] = WeakSet()
        self._gpu_memory: SharedGpuMemory | None = None
        self._is_closed = False

    @cached_property
    def _choice(self) -> Choice:
        """It is first needed once the models have been read, and the GPU opens meanwhile."""
        return choose(self._settings.backend, self._settings.adapter, self.device)

    def network(
        self,
        family: Family,
        needs: Collection[str],
        decoding: Decoding,
        *,
        reads_grids: bool = False,
        hides: bool = False,
    ) -> Network:
        """With `hides`, privacy depends on it, so a `precision` of f16 is not forced on it."""
        precision = "auto" if hides and self._settings.precision == "f16" else self._settings.precision
        open_worker = partial(self._open_worker, precision)

        def make() -> Network:
            self._networks.add(
                network := Network(
                    family, frozenset(needs), decoding, open_worker, self._instances, reads_grids
                )
            )
            return network

        with self._lock:
            self.require_open()
            key = family, frozenset(needs), family.compiled_for(decoding), reads_grids, precision
            return self._recent.get(key, make)

    def choice_for(self, networks: Iterable[Network]) -> Choice:
        """Where frames are worked on: on the CPU, if the GPU has refused any of these networks."""
        if self._choice.gpu is not None and any(each.worker.choice.gpu is None for each in networks):
            return Choice("cpu")
        return self._choice

    def new_ops(self, choice: Choice) -> Ops:
        """For one stream. Each kind is imported only if it is taken: OpenCV and wgpu are slow to load."""
        if choice.gpu is None or choice.backend != "compute":
            from vulcam.pipeline.cpu.ops import CpuOps

            return CpuOps()
        from vulcam.pipeline.gpu.ops import GpuOps, SharedGpuMemory

        with self._lock:
            self._gpu_memory = self._gpu_memory or SharedGpuMemory(choice.gpu)
            return GpuOps(self._gpu_memory)

    def fall_back(self, error: UnsupportedModelError) -> bool:
        """Under `auto`, go on with the CPU after the GPU has refused a shader. Otherwise return False."""
        if self._settings.backend != "auto" or self.device is not None:
            return False
        with self._lock:
            if self._choice.gpu is not None:
                logger.warning("Running on the CPU: %s", " ".join(str(error).split()))
                self._choice, self._gpu_memory = Choice("cpu"), None
                for network in self._networks:
                    network.move_to_cpu()
        return True

    def require_open(self) -> None:
        if self._is_closed:
            raise UsageError("This pipeline is closed. Make a new one.")

    def close(self) -> None:
        with self._lock:
            self._is_closed, self._gpu_memory = True, None
            self._recent.clear()
            with self._instances.lock:
                self._instances.clear()
            for network in self._networks:
                network.close()

    def _open_worker(self, precision: str, model: Model, threads: int | None) -> Worker:
        settings = self._settings
        if self._choice.gpu is None:
            return Worker(model, "cpu", precision, threads=threads)
        return Worker(
            model,
            settings.backend,
            precision,
            adapter=settings.adapter,
            device=self.device,
            threads=threads,
        )
