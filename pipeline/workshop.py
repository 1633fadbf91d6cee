"""A pipeline's costly parts: networks, and the stages prepared for each plan. Both caches are bounded."""

import threading
from collections import OrderedDict
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from vulcam.backends.worker import Worker
from vulcam.errors import UnsupportedModelError, UsageError
from vulcam.models.card import Head, require_card
from vulcam.models.model import Model
from vulcam.pipeline.cpu.stages import CpuStages
from vulcam.pipeline.plan import Plan
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.stages import Stages

if TYPE_CHECKING:
    from vulcam.backends.engine.instance import Instance

MOST_IDLE_PLANS = 4
MOST_WORKERS = 3


class Workshop:
    """Lends stages to one borrower at a time. Thread-safe."""

    def __init__(self, model: Model, settings: Settings, device: Any) -> None:
        self.card = require_card(model)
        self._model, self._settings, self._device = model, settings, device
        self._lock = threading.Lock()
        self._workers: OrderedDict[tuple[Head, ...], Worker] = OrderedDict()
        self._idle: OrderedDict[Plan, Stages] = OrderedDict()
        self._instances: WeakValueDictionary[object, Instance] = WeakValueDictionary()
        self.is_closed = False

    def worker(self, heads: tuple[Head, ...]) -> Worker:
        """The part of the network that gives these heads."""
        with self._lock:
            self.require_open()
            worker = self._workers.pop(heads, None) or Worker(
                self._model,
                backend=self._settings.backend,
                precision=self._settings.precision,
                outputs=list(dict.fromkeys(self.card.heads[head] for head in heads or self.card.heads)),
                adapter=self._settings.adapter,
                device=self._device,
            )
            self._workers[heads] = worker
            if len(self._workers) > MOST_WORKERS:
                self._workers.popitem(last=False)
            return worker

    def borrow(self, plan: Plan) -> Stages:
        with self._lock:
            stages = self._idle.pop(plan, None)
        return stages or self._prepare(plan)

    def give_back(self, plan: Plan, stages: Stages) -> None:
        with self._lock:
            if not self.is_closed:
                self._idle[plan] = stages
            if len(self._idle) > MOST_IDLE_PLANS:
                self._idle.popitem(last=False)

    def require_open(self) -> None:
        if self.is_closed:
            raise UsageError("This pipeline is closed. Make a new one.")

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._idle.clear()
            while self._workers:
                self._workers.popitem()[1].close()

    def _prepare(self, plan: Plan) -> Stages:
        worker = self.worker(plan.recipe.heads)
        if worker.choice.backend == "compute":
            # Some limits show only with the shapes. Run alone, the worker falls back or says why it cannot.
            with suppress(UnsupportedModelError):
                return self._prepare_gpu(plan, worker)
        return CpuStages(plan, self.card, worker)

    def _prepare_gpu(self, plan: Plan, worker: Worker) -> Stages:
        from vulcam.pipeline.gpu.stages import GpuStages

        # Whole submits run one after another, so they can share a network's memory. Sliced ones cannot.
        shared = WeakValueDictionary() if plan.schedule == "sliced" else self._instances

        def instance(shape: tuple[int, ...]) -> "Instance":
            key = plan.recipe.heads, shape
            return shared.get(key) or shared.setdefault(key, worker.instantiate({self.card.input: shape}))

        assert worker.choice.gpu is not None
        return GpuStages(plan, self.card, worker.choice.gpu, instance)
