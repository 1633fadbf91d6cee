"""Running a model, on any backend."""

from __future__ import annotations
import numpy as np
from vulcam.backends.choice import choose
from vulcam.backends.cpu import CpuRunner


class Worker:
    def __init__(
        self, model, backend="auto", precision="auto", outputs=None, adapter=None, device=None, vendor=None
    ):
        self.model = model.pruned(outputs) if outputs else model
        self.choice = choose(backend, adapter, device)
        gpu = self.choice.gpu
        if gpu is None:
            self._runner = CpuRunner(self.model)
            self.start = self._runner.submit
        else:
            from vulcam.backends.engine.runner import GpuRunner
            from vulcam.backends.engine.compute import ComputeTarget
            from vulcam.backends.kernels.vendors import VENDORS, vendor_of

            half = precision == "f16" or (precision == "auto" and model.half_is_safe)
            self._runner = GpuRunner(
                self.model,
                gpu,
                ComputeTarget(gpu, half, VENDORS[vendor or vendor_of(gpu.device.adapter.info)]),
            )
            self.start = lambda inputs: self._runner.submit(inputs, sliced=True)
        self.run, self.submit, self.close = (self._runner.run, self._runner.submit, self._runner.close)

    def instantiate(self, shapes):
        from vulcam.backends.engine.instance import Instance

        return Instance(self.choice.gpu, self._runner.program(shapes))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
