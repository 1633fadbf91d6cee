"""Sampling regions into a network's input and running it, all on the GPU. The twin of cpu/inference.py."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vulcam.backends.device.staging import Bytes
from vulcam.backends.device.tensor import GpuTensor, unpack
from vulcam.backends.engine.instance import Instance
from vulcam.errors import UnsupportedModelError
from vulcam.models.card import Card, Layout
from vulcam.models.families.posenet.family import CANDIDATES, PoseNet, pose_heads
from vulcam.models.family import Outputs
from vulcam.models.geometry import Extent
from vulcam.pipeline.gpu import posenet
from vulcam.pipeline.gpu.gathering import gathered
from vulcam.pipeline.gpu.kernel import Array, Given, Kernel, threads_for
from vulcam.pipeline.gpu.pictures import UploadedPicture
from vulcam.pipeline.gpu.state import Carry
from vulcam.pipeline.gpu.workspace import Call, FrameBuffers, Stage, Workspace, power_of_two
from vulcam.pipeline.inference.ops import STATE, Run, Schedule, rows_of
from vulcam.pipeline.regions.region import Region

# A network's own stage, for the batches that several pictures share.
_stages: WeakKeyDictionary[Instance, Stage] = WeakKeyDictionary()


class GpuGrid(NamedTuple):
    """One region's output, left on the GPU."""

    array: Array
    shape: tuple[int, int, int]  # rows, columns and channels, whatever the layout
    layout: Layout


class _Part(NamedTuple):
    """What one picture adds to a batch, in the order of running. The network comes before `keeps`."""

    buffers: FrameBuffers
    table: Call
    halvings: list[Call]
    sample: Stage
    keeps: list[Stage]


class GpuInference:
    """One batch. It is one submit, since all networks share their working memory."""

    def __init__(self, runs: Sequence[Run], batch: int, schedule: Schedule) -> None:
        self._network, self._size = network, size = runs[0].network, runs[0].size
        self._runs, self._batch, self._is_sliced = runs, batch, schedule == "sliced"
        shared = self._instance = network.instance(size, batch)
        first: UploadedPicture = runs[0].picture
        if self._is_sliced:  # Other streams' submits come between its slices, so it needs memory of its own.
            self._instance = first.workspace.own.get(shared, lambda: Instance(shared.program))
        self._rows: dict[UploadedPicture, list[int]] = {}
        for row, run in enumerate(runs):
            self._rows.setdefault(run.picture, []).append(row)
        self._grids: list[dict[str, Any]] = [{} for _ in runs]
        carry = (
            Carry(first.workspace, self._instance, network.feeds, runs[0].state) if network.feeds else None
        )
        parts = [self._part_of(picture) for picture in self._rows]
        if carry:
            self._grids[0] = {**self._grids[0], STATE: carry.after}
        if len(parts) > 1:
            self._stage = _stages.get(shared) or _stages.setdefault(shared, self._network_stage(None))
            self._downloads = self._gather(parts, first.workspace)
            return
        key = self._instance, carry and carry.places
        self._stage = first.buffers.stage(key, lambda: self._network_stage(carry))
        _, table, halvings, sample, keeps = parts[0]
        calls = [table, *halvings, *((stage, ()) for stage in (sample, self._stage, *keeps))]
        if self._is_sliced:
            self._job = first.buffers.start(calls)
            self._downloads = self._job.result
        else:
            self._downloads = first.buffers.submit(calls)

    def step(self, budget_ms: float) -> bool:
        if budget_ms > 0:
            self._job.step(budget_ms=budget_ms)
        return self._job.progress >= 1

    def outputs(self) -> list[Outputs]:
        if not (self._stage.downloads or self._is_sliced):
            return list(self._grids)
        downloads, read = self._downloads(), self._stage.made
        arrays = {
            name: unpack(data, 0, tensor.shape, tensor.dtype)
            for data, (name, tensor) in zip(downloads, read.items(), strict=False)
        }
        if tail := self._network.worker.tail:
            arrays = tail.run(arrays)
        rows = rows_of(arrays, len(self._runs), self._batch)
        outputs: list[dict[str, Any]] = [
            {**row, **grids} for row, grids in zip(rows, self._grids, strict=True)
        ]
        if len(downloads) > len(read):
            for row, each in enumerate(outputs):
                each[CANDIDATES] = posenet.read_candidates(downloads[-1], row, self._network.how)
        return list(outputs)

    def _gather(self, parts: Sequence[_Part], workspace: Workspace) -> Callable[[], list[Bytes]]:
        with gathered(workspace.staging) as gathering:
            for part in parts:  # Copies come first, since each would end a compute pass.
                part.buffers.submit([part.table])
            for part in parts:
                part.buffers.submit(part.halvings)
            steps = [step for part in parts for step in part.buffers.steps([part.sample])]
            steps += parts[0].buffers.steps([self._stage])
            steps += [step for part in parts for step in part.buffers.steps(part.keeps)]
            return gathering.add((), steps, self._stage.downloads, parts[0].buffers.forget)

    def _part_of(self, picture: UploadedPicture) -> _Part:
        rows = self._rows[picture]
        regions = [_region_rows(self._runs[row].region, picture.extent, self._size, row) for row in rows]
        table = self._table(picture, regions)
        sample = self._sample(picture, table[0])
        halvings = picture.halving_calls(int(max([region[3] for region in regions])))
        return _Part(picture.buffers, table, halvings, sample, self._keep(picture, sample))

    def _network_stage(self, carry: Carry | None) -> Stage:
        """It reads back every output that is not used on the GPU, and notes in `made` which those are."""
        network, outputs = self._network, self._instance.outputs
        used, kernels = set(self._kept_outputs()), []
        if isinstance(network.family, PoseNet) and "poses" in network.needs and not network.worker.tail:
            kernels.append(
                posenet.candidates_kernel(self._instance.gpu, network.card, outputs, self._size, network.how)
            )
            used.update(network.card.heads[head] for head in pose_heads(network.how.single))
        steps = self._instance.steps
        if carry:
            if network.worker.tail:
                raise UnsupportedModelError(f"{network.family.model.name} has a state and a part for the CPU")
            steps = carry.around(steps)
            used.update(network.feeds.values())
        read = {name: tensor for name, tensor in outputs.items() if name not in used}
        downloads = [
            *(tensor.span for tensor in read.values()),
            *(each.writes["candidates"].span for each in kernels),
        ]
        return Stage([*steps, *kernels], (), downloads, read)

    def _kept_outputs(self) -> Mapping[str, GpuTensor]:
        names = () if self._network.worker.tail else self._network.grids
        return {name: self._instance.outputs[name] for name in names}

    def _table(self, picture: UploadedPicture, rows: list[tuple[float, ...]]) -> Call:
        """The upload of this picture's regions. All networks read them from the same place."""
        room = power_of_two(len(rows))

        def make() -> Stage:
            regions = Array.new(self._instance.gpu, "vec4f", room, 3)
            return Stage((), [regions.span], made=regions, lifetime="buffers")

        stage = picture.buffers.stage(("regions", room), make)
        return stage, [np.array(rows + [(-1,) * 12] * (room - len(rows)), np.float32)]

    def _sample(self, picture: UploadedPicture, table: Stage) -> Stage:
        size, card = self._size, self._network.card

        def make() -> Stage:
            regions, room = table.made, power_of_two(len(self._rows[picture]))
            tensor = Array.of(self._instance.inputs[card.input])
            given: Given = {
                "size": size,
                "padding": float(self._network.family.padding),
                "normalisation": _normalisation(card),
            }
            options = {"layout": card.layout, "scalar": tensor.type}
            kernel = Kernel(
                "sample", (size[0], size[1] * room), {"regions": regions}, {"tensor": tensor}, given, options
            )
            return Stage([picture.read_by(kernel)], made=regions)

        return picture.buffers.stage((self._instance, picture.format, table), make)

    def _keep(self, picture: UploadedPicture, sample: Stage) -> list[Stage]:
        """Copy this picture's rows of the grids out of the network's memory, and note where they went."""
        if not (tensors := self._kept_outputs()):
            return []
        rows, card = self._rows[picture], self._network.card

        def make() -> Stage:
            kernels, grids = [], [dict[str, GpuGrid]() for _ in rows]
            for name, tensor in tensors.items():
                shape = card.grid_shape(tensor.shape)
                count, reads = math.prod(shape), {"regions": sample.made, "batch": Array.of(tensor)}
                for region, own in enumerate(grids):
                    own[name] = GpuGrid(Array.new(tensor.gpu, "f32", count), shape, card.layout)
                    given = {"region": region, "count": count}
                    kernels.append(
                        Kernel(
                            "keep",
                            threads_for(count),
                            reads,
                            {"kept": own[name].array},
                            given,
                            workgroup=(128, 1),
                        )
                    )
            return Stage(kernels, made=grids)

        picture.runs[self._instance] += 1
        stage = picture.buffers.stage((sample, len(rows), picture.runs[self._instance]), make)
        for row, grids in zip(rows, stage.made, strict=True):
            self._grids[row] = grids
        return [stage]


@lru_cache(256)
def _region_rows(region: Region, source: Extent, size: Extent, row: int) -> tuple[float, ...]:
    """What stages/sample.wgsl reads about one region."""
    level, to_level = region.reading(source, size)
    left, top, width, height = region.letterbox or (region.edge, 0, 0, 0)
    return *to_level[:3], level, *to_level[3:], row, left, top, -width if region.flipped else width, height


def _normalisation(card: Card) -> np.ndarray:
    """The 3 x 4 affine map from B, G, R, 1 to the network's three channels."""
    order = np.eye(3) if card.channel_order == "bgr" else np.eye(3)[::-1]
    return np.asarray(np.column_stack([order, np.negative(card.mean)]) / np.array(card.std)[:, None])
