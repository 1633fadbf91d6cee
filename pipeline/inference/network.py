"""`Network`: a family's model on a backend. It holds its weights once, for all shapes and all streams."""

import threading
from collections import Counter
from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING, Literal, cast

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
from vulcam.pipeline.inference.cache import Cache
from vulcam.threads import ThreadPool

if TYPE_CHECKING:
    from vulcam.backends.engine.instance import Instance
    from vulcam.pipeline.inference.memory import SharedMemory

#: A GPU compiles for these numbers of regions, and pads up to them: at most a quarter of a batch.
BATCH_SIZES = (1, 2, 4, 6, 8, 12, 16)
# These save the host's time for crowds in many streams. Nobody waits for them, and they are never padded.
_FULL_BATCH_SIZES = (64, 32)
_MOST_BATCH_PIXELS = 4_000_000
_MOST_WORKING_BYTES = 2**30  # of all the instances that a pipeline keeps
_INSTANCE_BYTES = 2**22  # what each counts for besides, with its shaders and bindings
_RUNS_PER_COMPILATION = 200  # Compiling a network takes about as long as submitting it this often.

#: When a batch size that is not ready is compiled. "now": while the caller waits; "meanwhile": on a thread,
#: for a live source; "if_frequent": once going without has cost as much as compiling would, for files.
Compiling = Literal["now", "meanwhile", "if_frequent"]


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
        how: Decoding,
        open_worker: Callable[[Model, int | None], Worker],
        instances: InstanceCache,
        reads_grids: bool = False,
    ) -> None:
        self.family, self.card, self.needs, self.how = family, family.card, needs, how
        model = with_constants(family.network(needs, how.single))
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
        self._compiler = ThreadPool(1, "vulcam-compiler")
        self._loading = threading.Lock()
        self._missed: Counter[tuple[Extent, int]] = Counter()

    def batches(self, count: int, size: Extent, compiling: Compiling = "now") -> list[int]:
        """The sizes of the batches that hold `count` regions. The last may have rows to spare."""
        if not self._takes_batches or (count == 1 and (self._name, size, 1) in self._instances):
            return [1] * count
        most = max(_MOST_BATCH_PIXELS // (size[0] * size[1]), 1)
        sizes = [each for each in BATCH_SIZES if each <= most]
        if self.worker.choice.gpu is None:  # onnxruntime compiles nothing, so padding would only cost time
            sizes = list(range(1, sizes[-1] + 1))
        if compiling == "now" or self.worker.choice.backend != "compute":
            return _cover(count, sizes)
        ready = [each for each in sizes if (self._name, size, each) in self._instances]
        if not ready:
            return _cover(count, _cover(count, sizes)[:1])
        full: list[int] = []
        for batch in _FULL_BATCH_SIZES:
            if batch <= min(count, most) and self._may_run(size, batch, compiling):
                full, count = full + [batch] * (count // batch), count % batch
        wanted = {batch for batch in set(_cover(count, sizes)) if self._may_run(size, batch, compiling)}
        return full + _cover(count, sorted({*ready, *wanted}))

    def _may_run(self, size: Extent, batch: int, compiling: Compiling) -> bool:
        """Whether this size of batch is compiled, or it is now time to wait for that."""
        if (self._name, size, batch) in self._instances:
            return True
        self._missed[size, batch] += 1
        if compiling == "meanwhile" and self._missed[size, batch] == 1:
            self._compiler.submit(self.instance, size, batch)
        return compiling == "if_frequent" and self._missed[size, batch] >= _RUNS_PER_COMPILATION

    def instance(self, size: Extent, batch: int) -> "Instance":
        """The network's commands on the GPU. Fill its input and take its outputs within one submit."""
        key, instances = (self._name, size, batch), self._instances
        with instances.lock:
            if key in instances:
                return cast("Instance", instances[key])
        shapes = self._shapes(self.card.input_shape(size, batch))
        program = self.worker.engine.program(
            {name: np.broadcast_to(0, each) for name, each in shapes.items()}
        )
        with self._loading:  # Shapes that are ready go on meanwhile.
            program.load()
        with instances.lock:
            self._missed.pop((size, batch), None)
            return instances.get(key, lambda: instances.memory.instance(program))

    def _shapes(self, picture: Shape) -> dict[str, Shape]:
        """Of all the inputs. The state has the shapes that a first run, on a picture of this shape, gives."""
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


def _cover(count: int, sizes: list[int]) -> list[int]:
    full, rest = divmod(count, sizes[-1])
    return [sizes[-1]] * full + [size for size in sizes if size >= rest > 0][:1]
