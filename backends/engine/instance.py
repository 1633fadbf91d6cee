"""A program with working memory of its own."""

import math
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from vulcam.backends.device.jobs import SlicedJob
from vulcam.backends.device.routine import Routine
from vulcam.backends.device.steps import Span
from vulcam.backends.device.tensor import GpuTensor
from vulcam.backends.engine.program import Program


class Instance:
    """Fill `inputs`, run `steps`, and read `outputs`. The steps may run among others of the caller's."""

    def __init__(self, program: Program[Any]) -> None:
        self._gpu, self.program, self._binding = program.target.gpu, program, program.bind()
        self.steps = self._binding.steps
        self._routines: dict[tuple[tuple[str, ...], bool], Routine] = {}
        self._sliced: weakref.ref[SlicedJob[Any]] | None = None

    @cached_property
    def inputs(self) -> dict[str, GpuTensor]:
        return {
            name: self._tensor(self._binding.inputs[name], 0, spec.shape, spec.dtype)
            for name, spec in self.program.input_specs.items()
        }

    @cached_property
    def outputs(self) -> dict[str, GpuTensor]:
        return {
            name: self._tensor(self._binding.packed_outputs, place.offset, place.shape, place.dtype)
            for name, place in self.program.outputs.items()
        }

    def _tensor(self, memory: Span, offset: int, shape: tuple[int, ...], dtype: Any) -> GpuTensor:
        return GpuTensor(self._gpu, Span(memory.buffer, offset, 4 * math.prod(shape)), shape, dtype)

    def routine(self, uploads: Sequence[str], readback: bool) -> Routine:
        """The steps, between an upload of these inputs and, if asked, a download of the packed outputs."""
        key = tuple(uploads), readback
        if key not in self._routines:
            ports = [self._binding.inputs[name] for name in uploads]
            self._routines[key] = Routine(
                self._gpu, self.steps, ports, [self._binding.packed_outputs] * readback
            )
        return self._routines[key]

    def reserve_for(self, job: SlicedJob[Any]) -> None:
        self._sliced = weakref.ref(job)

    @property
    def is_free(self) -> bool:
        """Whether no started job, still held by its caller, has steps left to run here."""
        job = self._sliced() if self._sliced else None
        return job is None or not job.is_stepping
