"""A pipeline's costly parts: networks, and the stages prepared for each plan. Both caches are bounded."""

import threading
from collections import OrderedDict
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from vulcam.backends.choice import Choice
from vulcam.backends.worker import Worker
from vulcam.errors import UsageError
from vulcam.models.card import Head, require_card
from vulcam.models.model import Model
from vulcam.pipeline.plan import Plan, Sizes
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.stages import Stages

if TYPE_CHECKING:
    from vulcam.backends.engine.instance import Instance

MOST_IDLE_PLANS = 4
MOST_WORKERS = 3


class Workshop:
    """Lends stages to one borrower at a time. Thread-safe."""

    #: Of the latest network. Under `auto`, one that the GPU refuses at some size moves to the CPU.
    choice: Choice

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
            self._workers[heads], self.choice = worker, worker.choice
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
        """Each path is imported only if it is taken: OpenCV and wgpu are both slow to load."""
        worker, sizes = self.worker(plan.recipe.heads), Sizes(plan, self.card)
        inputs = [{self.card.input: each.view.input_shape(self.card)} for each in sizes.passes]
        self.choice = choice = [worker.choice, *map(worker.choice_for, inputs)][-1]
        if choice.gpu is None or choice.backend != "compute":
            from vulcam.pipeline.cpu.stages import CpuStages

            return CpuStages(plan, self.card, sizes, worker)

        from vulcam.pipeline.gpu.stages import GpuStages

        # Whole submits run one after another, so they can share a network's memory. Sliced ones cannot.
        shared = WeakValueDictionary() if plan.schedule == "sliced" else self._instances

        def network(shapes: dict[str, tuple[int, ...]]) -> "Instance":
            key = plan.recipe.heads, *shapes.values()
            return shared.get(key) or shared.setdefault(key, worker.instantiate(shapes))

        return GpuStages(plan, self.card, sizes, choice.gpu, list(map(network, inputs)))
