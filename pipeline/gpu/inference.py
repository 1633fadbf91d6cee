"""Sampling regions and running a network on them, on the GPU. The counterpart of cpu/inference.py."""

import math
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vulcam.backends.device.sequence import CommandSequence
from vulcam.backends.device.steps import Span
from vulcam.backends.device.tensor import unpack
from vulcam.backends.device.transfer import Commands, Recording
from vulcam.backends.engine.instance import Instance
from vulcam.errors import UnsupportedModelError
from vulcam.models.card import Card, Layout
from vulcam.models.families.posenet.family import CANDIDATES, PoseNet, pose_heads
from vulcam.models.family import Outputs
from vulcam.pipeline.gpu import posenet
from vulcam.pipeline.gpu.kernel import Array, Given, Kernel, ShaderCache
from vulcam.pipeline.gpu.pictures import PictureBuffer, PictureStore, submit
from vulcam.pipeline.gpu.state import Carry
from vulcam.pipeline.inference.ops import STATE, Run, Schedule, rows_of
from vulcam.pipeline.regions.table import sampling_table


class GpuGrid(NamedTuple):
    """One region's output, left on the GPU."""

    array: Array
    shape: tuple[int, int, int]  # rows, columns and channels, whatever the layout
    layout: Layout


class _BoundNetwork:
    """What every call of one `Instance` needs: its table of regions, its steps, and what is read back."""

    def __init__(self, instance: Instance, run: Run, batch: int, shaders: ShaderCache) -> None:
        network, outputs, kernels = run.network, instance.outputs, []
        if network.feeds and network.worker.tail:
            raise UnsupportedModelError(f"{network.family.model.name} has a state and a part for the CPU")
        self.regions = Array.new(instance.gpu, "vec4f", batch, 3)
        #: The outputs that stay on the GPU, to become masks and label maps.
        self.grids = {} if network.worker.tail else {name: outputs[name] for name in network.grids}
        used = {*self.grids, *network.feeds.values()}
        if isinstance(network.family, PoseNet) and "poses" in network.needs and not network.worker.tail:
            decoding = network.decoding
            kernels.append(posenet.candidates_kernel(instance.gpu, network.card, outputs, run.size, decoding))
            used.update(network.card.heads[head] for head in pose_heads(decoding.single))
        self.read = {name: tensor for name, tensor in outputs.items() if name not in used}
        self.downloads = [tensor.span for tensor in self.read.values()]
        self.downloads += [each.writes["candidates"].span for each in kernels]
        self.recording = Recording(instance.gpu, [*instance.steps, *shaders.steps(kernels)])

    @cached_property
    def sequence(self) -> CommandSequence:
        """For the sliced schedule."""
        return CommandSequence(self.recording.gpu, self.recording.steps, (), self.downloads)


_bound: WeakKeyDictionary[Instance, _BoundNetwork] = WeakKeyDictionary()


class GpuInference:
    """One call of a network. It is one submit, since all networks share their working memory."""

    def __init__(self, run: Run, batch: int, schedule: Schedule) -> None:
        self._run, self._batch, self._is_sliced = run, batch, schedule == "sliced"
        network, first = run.network, run.pictures[0]
        self._store: PictureStore = first.store
        instance = shared = network.instance(run.size, batch)
        if self._is_sliced:  # Other streams' submits come between its slices, so it needs memory of its own.
            instance = first.workspace.own.get(shared, lambda: Instance(shared.program))
        self._bound = bound = _bound.get(instance) or _bound.setdefault(
            instance, _BoundNetwork(instance, run, batch, self._store.shaders)
        )
        commands, levels = self._sampling(instance)
        self._kept: list[dict[str, Any]] = [{} for _ in run.pictures]
        self._keeping = self._keep_grids()
        if network.feeds:
            carry = Carry(first.workspace, instance, network.feeds, run.state)
            self._kept[0][STATE] = carry.after
            commands.before += carry.loads
            self._keeping += carry.stores
        if not self._is_sliced:
            commands.recording = bound.recording
            commands.after = self._keeping
            commands.downloads = bound.downloads
        self._transfer = submit(self._store, commands, levels)
        if self._is_sliced:
            self._job = bound.sequence.start([], list)

    def step(self, budget_ms: float) -> bool:
        if not self._is_sliced:
            return self._transfer.done()
        if budget_ms > 0:
            self._job.step(budget_ms=budget_ms)
        return self._job.progress >= 1

    def outputs(self) -> list[Outputs]:
        network, read = self._run.network, self._bound.read
        downloads = self._job.result() if self._is_sliced else self._transfer.downloads()
        if self._is_sliced and self._keeping:
            self._store.gpu.run(self._keeping)
        arrays = {
            name: unpack(data, 0, tensor.shape, tensor.dtype)
            for data, (name, tensor) in zip(downloads, read.items(), strict=False)
        }
        if tail := network.worker.tail:
            arrays = tail.run(arrays)
        if len(downloads) > len(read):
            for row, kept in enumerate(self._kept):
                kept[CANDIDATES] = posenet.read_candidates(downloads[-1], row, network.decoding)
        rows = rows_of(arrays, len(self._kept), self._batch)
        return (
            [{**row, **kept} for row, kept in zip(rows, self._kept, strict=True)] if self._kept[0] else rows
        )

    def _sampling(self, instance: Instance) -> tuple[Commands, dict[PictureBuffer, int]]:
        """The commands that fill the network's input, and the deepest level that they read of each buffer."""
        run, regions, card = self._run, self._bound.regions, self._run.network.card
        table = np.full((self._batch, 12), -1, np.float32)
        table[: len(run.pictures)] = sampling_table(run.regions, [each.extent for each in run.pictures])
        table[: len(run.pictures), 7] = [each.number for each in run.pictures]
        levels = dict.fromkeys([each.buffer for each in run.pictures], int(table[:, 3].max()))

        def kernel(buffer: PictureBuffer) -> Kernel:
            tensor = Array.of(instance.inputs[card.input])
            given: Given = {
                "size": run.size,
                "first_frame": buffer.first_number,
                "padding": float(run.network.family.padding),
                "normalisation": _normalisation(card),
            }
            threads = (run.size[0], run.size[1] * self._batch)
            options = {"layout": card.layout, "scalar": tensor.type}
            return Kernel("sample", threads, {"regions": regions}, {"tensor": tensor}, given, options)

        samplers = [buffer.sampler(instance, kernel) for buffer in levels]
        return Commands([(regions.span, table)], samplers), levels

    def _keep_grids(self) -> list[Any]:
        """The steps that copy each region's grids out of the network's memory, which its next call reuses."""
        card, copies = self._run.network.card, []
        for name, tensor in self._bound.grids.items():
            shape, (span, element) = card.grid_shape(tensor.shape), Array.of(tensor)
            size = 4 * math.prod(shape)
            for row, (picture, kept) in enumerate(zip(self._run.pictures, self._kept, strict=True)):
                kept[name] = GpuGrid(Array(picture.grid_memory(size), element), shape, card.layout)
                copies.append(
                    Span(span.buffer, span.offset + row * size, size).copy_to(kept[name].array.span)
                )
        return copies


def _normalisation(card: Card) -> np.ndarray:
    """The 3 x 4 affine map from B, G, R, 1 to the network's three channels."""
    order = np.eye(3) if card.channel_order == "bgr" else np.eye(3)[::-1]
    return np.asarray(np.column_stack([order, np.negative(card.mean)]) / np.array(card.std)[:, None])
