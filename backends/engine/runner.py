"""Running a model on a GPU: a program for each set of input shapes, and jobs on it."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.staging import Bytes
from vulcam.backends.device.tensor import GpuTensor, unpack, word_type
from vulcam.backends.engine.instance import Instance
from vulcam.backends.engine.program import Program
from vulcam.backends.engine.target import Target
from vulcam.backends.job import MAX_JOBS_IN_FLIGHT, Job
from vulcam.backends.operators.lowering import check_supported, static_inputs
from vulcam.errors import UsageError
from vulcam.models.model import Model
from vulcam.models.passes import specialise

Shapes = Mapping[str, tuple[int, ...]]
Inputs = Mapping[str, Any]

#: A worker keeps programs for this many sets of input shapes, and drops the least recently used.
MAX_PROGRAMS = 8


class GpuRunner:
    def __init__(self, model: Model, gpu: Gpu, target: Target[Any]) -> None:
        check_supported(model)
        self._model, self._gpu, self._target = model, gpu, target
        self._static = static_inputs(model)
        self._lock = threading.RLock()
        self._programs: OrderedDict[Hashable, tuple[Program[Any], list[Instance]]] = OrderedDict()

    def program(self, shapes: Shapes) -> Program[Any]:
        with self._lock:
            return self._entry(shapes, {})[0]

    def run(self, inputs: Inputs) -> dict[str, Any]:
        return self.submit(inputs, ahead=1).result()

    def submit(
        self, inputs: Inputs, *, readback: bool = True, sliced: bool = False, ahead: int = MAX_JOBS_IN_FLIGHT
    ) -> Job[dict[str, Any]]:
        with self._lock:
            instance = self.free_instance(inputs)
            given = {name: inputs[name] for name in instance.program.input_specs}
            arrays = {
                name: _words(name, each) for name, each in given.items() if isinstance(each, np.ndarray)
            }
            if len(arrays) < len(given):
                on_gpu = given.keys() - arrays.keys()
                self._gpu.run([given[name].fill(instance.inputs[name]) for name in on_gpu])
            routine = instance.routine(list(arrays), readback)
            finish = partial(_read, instance.program) if readback else lambda _: dict(instance.outputs)
            if not sliced:
                routine.reserve(ahead)
                return routine.submit(list(arrays.values()), finish)
            job = routine.start(list(arrays.values()), finish)
            instance.reserve_for(job)
            return job

    def free_instance(self, inputs: Inputs) -> Instance:
        shapes = {name: each.shape for name, each in inputs.items()}
        program, instances = self._entry(shapes, {name: inputs[name] for name in self._static})
        free = next((instance for instance in instances if instance.is_free), None)
        if free is None:
            if len(instances) > MAX_JOBS_IN_FLIGHT:
                raise UsageError(f"{len(instances)} started jobs are unfinished. Finish or cancel one first.")
            instances.append(free := Instance(self._gpu, program))
        return free

    def _entry(
        self, shapes: Shapes, static: Mapping[str, NDArray[Any]]
    ) -> tuple[Program[Any], list[Instance]]:
        key = (*shapes.items(), *(array.tobytes() for array in static.values()))
        if key not in self._programs:
            graph = specialise(self._model, shapes)
            self._programs[key] = Program(graph, self._target), []
            if len(self._programs) > MAX_PROGRAMS:
                self._programs.popitem(last=False)
        self._programs.move_to_end(key)
        return self._programs[key]

    def close(self) -> None:
        with self._lock:
            self._programs.clear()


def _words(name: str, array: NDArray[Any]) -> NDArray[Any]:
    words = array.astype(word_type(array.dtype), copy=False)
    if array.dtype.kind in "iu" and not np.can_cast(array.dtype, np.int32) and (words != array).any():
        raise UsageError(f"Input {name!r} has integers beyond 32 bits, which need the cpu backend.")
    return words


def _read(program: Program[Any], downloads: list[Bytes]) -> dict[str, Any]:
    return {name: unpack(downloads[0], at.offset, at.shape, at.dtype) for name, at in program.outputs.items()}
