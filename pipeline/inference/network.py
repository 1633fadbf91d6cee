"""`Network`: a family's model on a backend. It holds its weights once, for all shapes and all streams."""

import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from vulcam.backends.worker import Worker
from vulcam.errors import ModelError
from vulcam.models.batching import with_free_batch
from vulcam.models.extra_inputs import first_state, with_constants
from vulcam.models.family import Decoding, Family
from vulcam.models.geometry import Extent
from vulcam.models.graph import Shape
from vulcam.models.model import Model
from vulcam.models.passes import specialise
from vulcam.pipeline.inference.batch_sizes import BATCH_SIZES, BatchPlanner, cover
from vulcam.pipeline.inference.cache import Cache
from vulcam.threads import ThreadPool

if TYPE_CHECKING:
    from vulcam.backends.engine.instance import Instance
    from vulcam.backends.engine.program import Program
    from vulcam.pipeline.inference.memory import SharedMemory

_MOST_BATCH_PIXELS = 4_000_000
_MOST_HOST_BATCH = 16  # where the host holds the inputs
_MOST_WORKING_BYTES = 2**30  # of all the instances that a pipeline keeps
_INSTANCE_BYTES = 2**22  # what each counts for besides, with its shaders and bindings
# Starting another process takes about as long as compiling two networks, so fewer gain nothing from it.
_FEWEST_IN_PROCESSES = 4
_LOADING_SHARE = 0.15  # of the time that compiling takes: what loading from the cache folder takes
_LIVE_SHARE = 0.05  # A live source gets a size once it has lost this share of what that costs.
_BACKGROUND_CORES = max((os.cpu_count() or 1) // 4, 1)  # More would be taken from the live picture.
_loaders = ThreadPool(4, "vulcam-loader")


class InstanceCache(Cache):
    """The instances of all of a pipeline's networks. Hold `lock` around `get`."""

    def __init__(self) -> None:
        super().__init__(_MOST_WORKING_BYTES)
        self.lock = threading.Lock()

    @cached_property
    def memory(self) -> "SharedMemory":
        from vulcam.pipeline.inference.memory import SharedMemory  # wgpu is slow to load.

        return SharedMemory()

    def _total_weight(self) -> int:
        buffers = {span.buffer for instance in self._values.values() for span in instance.memory.values()}
        return sum(buffer.size for buffer in buffers) + _INSTANCE_BYTES * len(self._values)


class Network:
    """The part of the model that `needs` come from. Thread-safe."""

    def __init__(
        self,
        family: Family,
        needs: Collection[str],
        decoding: Decoding,
        open_worker: Callable[[Model, int | None], Worker],
        instances: InstanceCache,
        reads_grids: bool = False,
    ) -> None:
        self.family, self.card, self.needs, self.decoding = family, family.card, needs, decoding
        model = with_constants(family.network(needs, decoding.single))
        #: What a recurrent network's other inputs get on a stream's first frame. Empty for any other network.
        self.first_state = first_state(model)
        #: For each of those inputs, the output that feeds it from then on.
        self.feeds = {
            name: source for name, source in (self.card.state or {}).items() if name in self.first_state
        }
        if not {spec.name for spec in model.outputs} >= set(self.feeds.values()):
            raise ModelError(f"{model.name} is of a family that carries no state. Give it a decoder instead.")
        batched = None if self.feeds else with_free_batch(model)
        self._takes_batches = batched is not None
        self._threads = 1 if family.has_small_layers else None
        self.worker = open_worker(batched or model, self._threads)
        if self.worker.tail and (whole := family.without_tail()):
            self.worker.close()
            self.worker = open_worker(whole, self._threads)
        #: The outputs that become masks and label maps. On a GPU they are never read back.
        self.grids = tuple(dict.fromkeys(self.card.heads[head] for head in family.heads_for(needs)))
        if reads_grids:  # Its finder works on them on the host.
            self.grids = ()
        self._instances, self._name = instances, object()  # Its keys there must not keep it alive.
        self._compiler = ThreadPool(min(_BACKGROUND_CORES, 2), "vulcam-compiler")
        self._planners: dict[Extent, BatchPlanner] = {}
        self._coming: set[tuple[Extent, int]] = set()  # being compiled in the background
        self._started: set[tuple[Extent, int]] = set()  # by `start_loading`, and with no instance yet
        #: Whether no call of it has been planned yet.
        self.is_unused = True
        self._cpu_worker = cache(partial(Worker, backend="cpu", threads=1))

    def run_on_cpu(self, model: Model, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        """Runs one of the family's small networks. A round trip to the GPU would hold up the frame."""
        return self._cpu_worker(model).run(inputs)

    def batches(self, count: int, size: Extent, *, is_live: bool = False) -> Sequence[int]:
        """The sizes of the batches that hold `count` regions. The last may have rows to spare.

        All sizes but the first are compiled in the background, and sooner for a source that `is_live`.
        """
        self.is_unused = False
        if not self._takes_batches or (count == 1 and (self._name, size, 1) in self._instances):
            return [1] * count
        max_batch, choice = max(_MOST_BATCH_PIXELS // (size[0] * size[1]), 1), self.worker.choice
        if choice.gpu is None:  # onnxruntime compiles nothing, so padding would only cost time
            return cover(count, tuple(range(1, min(max_batch, _MOST_HOST_BATCH) + 1)), 1)
        sizes = tuple(each for each in BATCH_SIZES if each <= max_batch)
        if choice.backend != "compute":
            return cover(count, tuple(each for each in sizes if each <= _MOST_HOST_BATCH), _MOST_HOST_BATCH)
        ready = tuple(each for each in sizes if not self.lacks(size, each))
        planner = self._planners.get(size) or self._planners.setdefault(
            size, BatchPlanner(sizes, self.worker.engine.cores)
        )
        batches, losses = planner.plan(count, ready)
        for batch, loss in losses.items():
            share = loss / _LIVE_SHARE if is_live else loss
            if share < _LOADING_SHARE or (size, batch) in self._coming:
                continue
            if share >= 1 or self.worker.engine.is_cached(self._shapes(size, batch)):
                self._coming.add((size, batch))
                self._compiler.submit(self._compile_meanwhile, size, batch)
        return batches

    def lacks(self, size: Extent, batch: int) -> bool:
        """Whether this instance has yet to be made, and `start_loading` has not begun on it."""
        is_there = (self._name, size, batch) in self._instances or (size, batch) in self._started
        return not is_there and self.worker.choice.backend == "compute"

    def start_loading(self, size: Extent, batch: int) -> None:
        """Write its shaders, and have the driver compile them on threads. `instance` raises any failure."""
        if not self.worker.engine.is_cached(self._shapes(size, batch)):
            self._program(size, batch)  # On several threads, all would finish last.
        self._started.add((size, batch))
        _loaders.submit(lambda: self._program(size, batch).load())

    def prepare(self, size: Extent, batch: int) -> None:
        """Have another process compile it, so that `instance` need only load it."""
        self.worker.engine.prepare(self._shapes(size, batch))

    def _compile_meanwhile(self, size: Extent, batch: int) -> None:
        """If this fails, it is not tried again, and the other sizes go on serving."""
        self.prepare(size, batch)
        self.instance(size, batch, _BACKGROUND_CORES)
        self._coming.discard((size, batch))

    def instance(self, size: Extent, batch: int, cores: int | None = None) -> "Instance":
        """The network's commands on the GPU. Fill its input and take its outputs within one submit.

        If it is new, the driver compiles it on this many `cores`, or on all.
        """
        key, instances = (self._name, size, batch), self._instances
        with instances.lock:
            if key in instances:
                return cast("Instance", instances[key])
        program = self._program(size, batch)
        program.load(cores)  # Shapes that are ready go on meanwhile.
        with instances.lock:
            self._started.discard((size, batch))
            return instances.get(key, lambda: instances.memory.instance(program))

    def _program(self, size: Extent, batch: int) -> "Program[Any]":
        shapes = self._shapes(size, batch)
        return self.worker.engine.program({name: np.broadcast_to(0, each) for name, each in shapes.items()})

    def _shapes(self, size: Extent, batch: int) -> dict[str, Shape]:
        """Of all the inputs. The state has the shapes that a first run gives."""
        picture = self.card.input_shape(size, batch)
        shapes = {self.card.input: picture} | {name: each.shape for name, each in self.first_state.items()}
        if not self.feeds:
            return shapes
        specs = specialise(self.worker.model, shapes).specs
        return shapes | {name: specs[source].shape for name, source in self.feeds.items()}

    def move_to_cpu(self) -> None:
        if self.worker.choice.gpu is not None:
            self.worker = Worker(self.worker.model, "cpu", threads=self._threads)

    def close(self) -> None:
        self._compiler.shutdown(wait=False, cancel_futures=True)
        self.worker.close()


def load_side_by_side(programs: Sequence[tuple[Network, Extent, int]]) -> None:
    """Start on those that are new. The driver compiles each while Python writes the next."""
    new = [(network, size, batch) for network, size, batch in programs if network.lacks(size, batch)]
    if len(new) >= _FEWEST_IN_PROCESSES and _BACKGROUND_CORES > 1:
        with ThreadPool(2 * _BACKGROUND_CORES, "vulcam-compiler") as threads:
            for program in new:  # What fails here fails again below.
                threads.submit(Network.prepare, *program)
    for program in new:
        Network.start_loading(*program)
