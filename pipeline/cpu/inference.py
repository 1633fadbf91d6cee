"""Running a network on regions that were sampled on the CPU. The network itself may be on any backend."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.models.card import Card
from vulcam.models.detections import Floats
from vulcam.models.family import Outputs
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.inference.ops import STATE, Inference, Run, Schedule, rows_of
from vulcam.pipeline.regions.table import sampling_table
from vulcam.threads import ThreadPool

_cores = ThreadPool(name="vulcam-crops")


def start_inference(run: Run, batch: int, schedule: Schedule) -> Inference:
    network = run.network
    if network.family.has_small_layers and network.worker.choice.gpu is None and len(run.pictures) > 1:
        return InferencePerCore(run)
    return CpuInference(run, batch, schedule)


class InferencePerCore:
    """Each region as a call of its own, side by side."""

    def __init__(self, run: Run) -> None:
        worker = run.network.worker
        self._calls = [_cores.submit(worker.run, _inputs(run, [each], 1)) for each in _sampled(run)]

    def step(self, budget_ms: float) -> bool:
        return all(call.done() for call in self._calls)

    def outputs(self) -> list[Outputs]:
        return [call.result() for call in self._calls]


class CpuInference:
    def __init__(self, run: Run, batch: int, schedule: Schedule) -> None:
        self._worker, self._count, self._batch = run.network.worker, len(run.pictures), batch
        self._inputs = _inputs(run, _sampled(run), batch)
        self._feeds, self._is_sliced = run.network.feeds, schedule == "sliced"
        launch = self._worker.start if self._is_sliced else self._worker.submit
        self._job = None if schedule == "whole" else launch(self._inputs)

    def step(self, budget_ms: float) -> bool:
        if self._job and self._is_sliced:
            if budget_ms > 0:
                self._job.step(budget_ms=budget_ms)
            return self._job.progress >= 1
        return self._job is not None and self._job.done()

    def outputs(self) -> list[Outputs]:
        outputs = self._job.result() if self._job else self._worker.run(self._inputs)
        if self._feeds:
            outputs[STATE] = {name: outputs[source] for name, source in self._feeds.items()}
        return rows_of(outputs, self._count, self._batch)


def _sampled(run: Run) -> Iterator[Pixels]:
    table = sampling_table(run.regions, [picture.extent for picture in run.pictures])
    for picture, row in zip(run.pictures, table.tolist(), strict=True):
        yield picture.pyramid.sample(row, run.size, run.network.family.padding)


def _inputs(run: Run, pictures: Iterable[Pixels], batch: int) -> dict[str, NDArray[Any]]:
    network = run.network
    tensor = np.empty(network.card.input_shape(run.size, batch), np.float32)
    for picture, row in zip(pictures, tensor, strict=False):
        _normalise(picture, network.card, row)
    tensor[len(run.pictures) :] = 0
    dtype = next(spec.dtype for spec in network.worker.model.inputs if spec.name == network.card.input)
    return {network.card.input: tensor.astype(dtype, copy=False), **(run.state or network.first_state)}


def _normalise(picture: Pixels, card: Card, row: NDArray[Any]) -> None:
    """Write a BGR picture into one row of a network's input."""
    tables = _tables(card.mean, card.std)
    order = slice(None, None, -1 if card.channel_order == "rgb" else 1)
    if card.layout == "nchw":
        for plane, table, target in zip(cv2.split(picture)[order], tables, row, strict=True):
            cv2.LUT(plane, table, target)
        return
    if card.channel_order == "rgb":
        picture = cast(Pixels, cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))
    if (tables == tables[0]).all():  # OpenCV then shares the work among more threads.
        cv2.LUT(picture.reshape(len(row), -1), tables[0], row.reshape(len(row), -1))
    else:
        cv2.LUT(picture, np.ascontiguousarray(tables.T[None]), row)


@lru_cache(16)
def _tables(mean: tuple[float, ...], std: tuple[float, ...]) -> Floats:
    """For each of the network's channels, its value at each level."""
    return np.array((np.arange(256) - np.array(mean)[:, None]) / np.array(std)[:, None], np.float32)
