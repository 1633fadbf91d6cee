"""Running a model on a GPU: a program for each set of input shapes, and jobs on it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.device import native
from vulcam.backends.device.staging import Bytes
from vulcam.backends.device.tensor import GpuTensor, unpack, word_type
from vulcam.backends.engine.compiled_graph import Placement
from vulcam.backends.engine.instance import Instance
from vulcam.backends.engine.profiling import LayerTime, profile
from vulcam.backends.engine.program import Program
from vulcam.backends.engine.program_store import ProgramStore
from vulcam.backends.engine.target import Target
from vulcam.backends.job import MAX_JOBS_IN_FLIGHT, Job
from vulcam.backends.kernels.vendors import row_for
from vulcam.backends.tail import body_and_tail
from vulcam.errors import UsageError
from vulcam.models.model import Model
from vulcam.models.passes import specialise

Shapes = Mapping[str, tuple[int, ...]]
Inputs = Mapping[str, Any]

#: A worker keeps the programs and working memory of this many sets of input shapes, and drops the least
#: recently used. A program whose instance a caller still holds is kept too, however many there are.
MAX_PROGRAMS = 16


class GpuRunner:
    """The GPU half of a `Worker`, which has already checked the inputs that it passes on."""

    def __init__(self, model: Model, target: Target[Any]) -> None:
        #: What runs on the CPU after the GPU's part, if anything. Programs and instances lack it.
        model, self.tail = body_and_tail(model)
        self._model, self._target, self._store = model, target, ProgramStore(model, target)
        self._static = sorted(self._store.static_inputs)
        self._lock = threading.RLock()
        self._programs: OrderedDict[Hashable, tuple[Program[Any], list[Instance]]] = OrderedDict()
        self._held_programs: WeakValueDictionary[Hashable, Program[Any]] = WeakValueDictionary()
        self._latest: Instance | None = None
        shapes = {spec.name: tuple(n for n in spec.shape if isinstance(n, int)) for spec in model.inputs}
        if not self._static and all(shapes[spec.name] == spec.shape for spec in model.inputs):
            self._entry(shapes, {})  # so that whatever it refuses is refused at load

    def _locked(self) -> AbstractContextManager[object]:
        native.refuse_if_forked()  # where the lock may be held by a thread that the fork left behind
        return self._lock

    def run(self, inputs: Inputs) -> dict[str, Any]:
        return self.submit(inputs, sliced=False, expected_jobs=1).result()

    def submit(
        self, inputs: Inputs, *, sliced: bool, readback: bool = True, expected_jobs: int = MAX_JOBS_IN_FLIGHT
    ) -> Job[dict[str, Any]]:
        with self._locked():
            instance = self._latest = self.free_instance(inputs)
            arrays = self._fill(instance, inputs)
            sequence = instance.sequence(list(arrays), readback)
            finish = (
                partial(_read, instance.compiled.outputs) if readback else partial(_leave, instance.outputs)
            )
            finish = finish if self.tail is None else partial(_then, finish, self.tail.run)
            if not sliced:
                sequence.reserve(expected_jobs)
            launch = sequence.start if sliced else sequence.submit
            job: Job[dict[str, Any]] = launch(list(arrays.values()), finish)
            instance.note_job(job)
            return job

    def peek(self, name: str) -> GpuTensor:
        if self._latest is None or not self._latest.has_outputs:
            raise UsageError("There is nothing to peek at. Submit a job, or step the started one to its end.")
        if name not in self._latest.outputs:
            raise UsageError(f"There is no output {name!r}. The worker has {list(self._latest.outputs)}.")
        return self._latest.outputs[name]

    def profile(self, inputs: Inputs) -> list[LayerTime]:
        with self._locked():
            instance = Instance(self.program(inputs), keeps_inputs=True)
        arrays = self._fill(instance, inputs)
        instance.sequence(list(arrays), readback=False).submit(list(arrays.values()), list).result()
        return profile(instance)

    def instantiate(self, shapes: Shapes) -> Instance:
        with self._locked():
            return Instance(self._entry(shapes, {})[0])

    def program(self, inputs: Inputs) -> Program[Any]:
        """The program for these inputs, which has perhaps not been compiled yet."""
        with self._locked():
            return self._entry_for(inputs)[0]

    @property
    def cores(self) -> int:
        """About how many the GPU has."""
        return row_for(self._target.gpu.device.adapter.info).cores

    def is_cached(self, shapes: Shapes) -> bool:
        return self._store.has(_key(shapes, {}))

    def prepare(self, shapes: Shapes) -> None:
        """Have another process compile for these shapes, so that `program` need only read the cache."""
        graph = partial(specialise, replace(self._model, card=None), dict(shapes))
        self._store.prepare(_key(shapes, {}), graph)

    def free_instance(self, inputs: Inputs) -> Instance:
        """Submitted jobs all share one. A started job has its own, so that no other can disturb it."""
        program, instances = self._entry_for(inputs)
        free = next((instance for instance in instances if instance.is_free), None)
        if free is None:
            if len(instances) > MAX_JOBS_IN_FLIGHT:
                raise UsageError(f"{len(instances)} started jobs are unfinished. Finish or cancel one first.")
            instances.append(free := Instance(program))
        return free

    def _fill(self, instance: Instance, inputs: Inputs) -> dict[str, NDArray[Any]]:
        """Copy in the inputs that are on the GPU, and return the arrays that remain to be uploaded."""
        given = {name: inputs[name] for name in instance.compiled.inputs}
        arrays = {name: _words(name, each) for name, each in given.items() if isinstance(each, np.ndarray)}
        if on_gpu := given.keys() - arrays.keys():
            self._target.gpu.run([given[name].fill(instance.inputs[name]) for name in on_gpu])
        return arrays

    def _entry_for(self, inputs: Inputs) -> tuple[Program[Any], list[Instance]]:
        static = {
            name: each if isinstance(each := inputs[name], np.ndarray) else each.numpy()
            for name in self._static
        }
        return self._entry({name: each.shape for name, each in inputs.items()}, static)

    def _entry(
        self, shapes: Shapes, static: Mapping[str, NDArray[Any]]
    ) -> tuple[Program[Any], list[Instance]]:
        key = _key(shapes, static)
        if key not in self._programs:
            program = self._held_programs.get(key)
            if program is None:
                values = {name: each.copy() for name, each in static.items()}
                graph = partial(specialise, self._model, dict(shapes), values)
                program = self._held_programs[key] = self._store.program(key, graph)
            self._programs[key] = program, []
            if len(self._programs) > MAX_PROGRAMS:
                self._programs.popitem(last=False)
        self._programs.move_to_end(key)
        return self._programs[key]


def _key(shapes: Shapes, static: Mapping[str, NDArray[Any]]) -> Hashable:
    sizes = sorted((name, tuple(shape)) for name, shape in shapes.items())
    return *sizes, *(array.tobytes() for array in static.values())


def _words(name: str, array: NDArray[Any]) -> NDArray[Any]:
    words = array.astype(word_type(array.dtype), copy=False)
    if array.dtype.kind in "iu" and not np.can_cast(array.dtype, np.int32) and (words != array).any():
        raise UsageError(f"Input {name!r} has integers beyond 32 bits, which need the cpu backend.")
    return words


def _read(outputs: Mapping[str, Placement], downloads: list[Bytes]) -> dict[str, Any]:
    return {name: unpack(downloads[0], at.offset, at.shape, at.dtype) for name, at in outputs.items()}


def _then(first: Callable[[Any], Any], second: Callable[[Any], Any], given: Any) -> Any:
    return second(first(given))


def _leave(outputs: Mapping[str, GpuTensor], downloads: list[Bytes]) -> dict[str, Any]:
    return dict(outputs)
