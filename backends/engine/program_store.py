"""Compiled graphs, kept in the user's cache folder so that a later start need not compile them again.

A graph's file is a line of JSON and then the bytes of its small arrays. A large array has a file of its
own, named by its content, which all input shapes share. Nothing that is read from there runs on the host.
"""

import hashlib
import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np

from vulcam.backends.engine.compiled_graph import CompiledGraph, FusedGraph, Placement
from vulcam.backends.engine.other_process import try_in_another_process
from vulcam.backends.engine.program import Program
from vulcam.backends.engine.target import LayerNames, Shader, StoredTensor, Target
from vulcam.backends.operators.lowering import check_supported, static_inputs
from vulcam.backends.values.layout import Layout
from vulcam.models.cache_files import MAX_CACHE_BYTES, CacheFiles, cache_key, is_worth_caching
from vulcam.models.graph import Array, Graph, StaticSpec
from vulcam.models.model import Model

_SMALLEST_OWN_FILE = 32_768


class ProgramStore:
    """Makes the programs of one model for one target. It refuses a model that no GPU backend supports."""

    def __init__(self, model: Model, target: Target[Any]) -> None:
        self._target = target
        self._files = CacheFiles()
        self._is_worthwhile = is_worth_caching(model.proto)
        self._key = cache_key(hashlib.sha256(model.proto.SerializeToString()).digest())
        #: The inputs whose content must be known to compile.
        self.static_inputs = self._checked_static_inputs(model)

    def program(self, inputs: object, graph: Callable[[], Graph]) -> Program[Any]:
        """The program of `graph()`. The `repr` of `inputs` must tell it from the model's other graphs."""
        with suppress(KeyError):
            return Program(
                _decode(self._files.read(self._name(inputs)), self._files.read), self._target, graph
            )
        return Program(self._compile(inputs, graph), self._target, graph)

    def has(self, inputs: object) -> bool:
        return self._name(inputs) in self._files

    def prepare(self, inputs: object, graph: Callable[[], Graph]) -> None:
        """Have another process put that program into the cache. `graph` must be picklable."""
        if self._is_worthwhile and not self.has(inputs):
            try_in_another_process(partial(self._compile, inputs, graph))

    def _name(self, inputs: object) -> str:
        return cache_key(self._key, self._target.settings, inputs)

    def _compile(self, inputs: object, graph: Callable[[], Graph]) -> CompiledGraph:
        compiled = FusedGraph(graph(), self._target).compile()
        size = sum(tensor.array.nbytes for tensor in compiled.constants if tensor.array is not None)
        if self._is_worthwhile and size <= MAX_CACHE_BYTES // 2:
            self._files.write(_encode(self._name(inputs), compiled))
        return compiled

    def _checked_static_inputs(self, model: Model) -> frozenset[str]:
        """Only a model that has passed the check gets this file."""
        with suppress(KeyError):
            return frozenset(json.loads(bytes(self._files.read(self._key))))
        check_supported(model)
        names = static_inputs(model)
        if self._is_worthwhile:
            self._files.write({self._key: json.dumps(sorted(names)).encode})
        return names


def _encode(key: str, compiled: CompiledGraph) -> dict[str, Callable[[], bytes]]:
    """What makes the content of each file. The graph's own is last, so it appears once all are there."""
    files, small = dict[str, Callable[[], bytes]](), bytearray()
    tensors = [*(tensor for group in compiled.memory_groups for tensor in group), *compiled.constants]
    numbers = {tensor: number for number, tensor in enumerate(tensors)}
    sources = list(dict.fromkeys(shader.source for shader in compiled.shaders))

    def stored(tensor: StoredTensor) -> tuple[str, str | int] | None:
        """An array's type, and the name of its file or its offset among the small ones."""
        if (array := tensor.array) is None:
            return None
        if array.nbytes >= _SMALLEST_OWN_FILE:
            files[name := hashlib.sha256(array.tobytes()).hexdigest()[:32]] = array.tobytes
            return array.dtype.str, name
        small.extend(bytes(-len(small) % 8) + array.tobytes())
        return array.dtype.str, len(small) - array.nbytes

    header = {
        "tensors": [(*astuple(tensor.layout), stored(tensor)) for tensor in tensors],
        "sources": sources,
        "shaders": [
            (
                each.layer,
                sources.index(each.source),
                [numbers[tensor] for tensor in each.outputs],
                [numbers[tensor] for tensor in each.inputs],
                each.flops,
                each.grid,
                each.tile,
            )
            for each in compiled.shaders
        ],
        "input_specs": {name: (each.shape, each.dtype.str) for name, each in compiled.input_specs.items()},
        "inputs": {name: numbers[tensor] for name, tensor in compiled.inputs.items()},
        "packed_outputs": numbers[compiled.packed_outputs],
        "outputs": {name: (at.offset, at.shape, at.dtype.str) for name, at in compiled.outputs.items()},
        "stored_tensors": compiled.stored_tensors,
        "memory_groups": [[numbers[tensor] for tensor in group] for group in compiled.memory_groups],
    }
    # NumPy's integers are the only values here that JSON lacks.
    return files | {key: lambda: json.dumps(header, default=int).encode() + b"\n" + small}


def _decode(content: memoryview, read: Callable[[str], memoryview]) -> CompiledGraph:
    line, _, small = bytes(content).partition(b"\n")
    header = json.loads(line)

    def array(shape: list[int], dtype: str, place: str | int) -> Array:
        data, offset = (read(place), 0) if isinstance(place, str) else (small, place)
        return np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)

    tensors = [
        StoredTensor(Layout(tuple(shape), tuple(order), scalar), stored and array(shape, *stored))
        for shape, order, scalar, stored in header["tensors"]
    ]

    def numbered(numbers: list[int]) -> tuple[StoredTensor, ...]:
        return tuple(tensors[number] for number in numbers)

    sources = header["sources"]
    return CompiledGraph(
        {
            name: StaticSpec(tuple(shape), np.dtype(kind))
            for name, (shape, kind) in header["input_specs"].items()
        },
        {name: tensors[number] for name, number in header["inputs"].items()},
        tensors[header["packed_outputs"]],
        {
            name: Placement(offset, tuple(shape), np.dtype(kind))
            for name, (offset, shape, kind) in header["outputs"].items()
        },
        [
            Shader(
                LayerNames(*names), sources[source], numbered(outputs), numbered(inputs), flops, (x, y), tile
            )
            for names, source, outputs, inputs, flops, (x, y), tile in header["shaders"]
        ],
        header["stored_tensors"],
        [list(numbered(group)) for group in header["memory_groups"]],
    )
