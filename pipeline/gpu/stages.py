"""A frame's way on the GPU: one upload, one or two submits, and small readbacks in between."""

from collections import deque
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.engine.instance import Instance
from vulcam.models.card import Card
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.gpu.decoding import read_candidates
from vulcam.pipeline.gpu.drawing import Textures, pack_figures
from vulcam.pipeline.gpu.masks import MaskMemory
from vulcam.pipeline.gpu.slot import Slot
from vulcam.pipeline.plan import FRAMES_IN_FLIGHT, Plan, Sizes
from vulcam.pipeline.result import Pose
from vulcam.pipeline.stages import Candidates, FrameValues


class GpuStages:
    """A fixed ring of slots. `networks` has an instance for each pass."""

    def __init__(self, plan: Plan, card: Card, sizes: Sizes, gpu: Gpu, networks: list[Instance]) -> None:
        self.plan, self.sizes = plan, sizes
        memory = MaskMemory.new(gpu, sizes) if plan.steadies_mask else None
        self._new_slot = partial(Slot, gpu, plan, card, sizes, networks, memory)
        self.free = deque(self._new_slot() for _ in range(FRAMES_IN_FLIGHT[plan.schedule]))
        self.textures = Textures(gpu, self.sizes.source)

    def begin(self, frame: Frame, controls: FrameValues) -> "GpuWork":
        # The ring runs dry only if a stream that gave these stages back still has frames in flight.
        return GpuWork(self, self.free.popleft() if self.free else self._new_slot(), frame, controls)


class GpuWork:
    def __init__(self, stages: GpuStages, slot: Slot, frame: Frame, controls: FrameValues) -> None:
        self._stages, self._slot, self._recipe = stages, slot, stages.plan.recipe
        if controls.background is not None and controls.background is not slot.background:
            slot.replace_background.submit([controls.background], list).result()
            slot.background = controls.background
        arrays: list[NDArray[Any]] = list(frame.planes)
        if "mask" in self._recipe.needs:
            arrays.append(np.array([controls.mask_threshold, controls.renewal], np.float32))
        launch = slot.analyse.start if stages.plan.schedule == "sliced" else slot.analyse.submit
        self._job = launch(arrays, list)

    def step(self, budget_ms: float) -> None:
        self._job.step(budget_ms=budget_ms)

    def is_ready(self) -> bool:
        return self._job.progress >= 1

    def candidates(self) -> list[Candidates]:
        count = sum(each.gives_poses for each in self._stages.sizes.passes)
        return [read_candidates(data, self._recipe) for data in self._job.result()[:count]]

    def show(self, frame: Frame) -> None:
        if self._recipe.pictures:
            self._slot.replace_frame.submit(frame.planes, list).result()

    def finish(self, poses: list[Pose]) -> dict[str, Any]:
        slot, downloads = self._slot, self._job.result()
        if slot.draw is not None:
            downloads = slot.draw.submit(
                [pack_figures(poses, self._recipe, self._stages.sizes.view)], list
            ).result()
        pairs = zip(reversed(slot.drawing.outputs), reversed(downloads), strict=False)
        results: dict[str, Any] = {output.name: output.read(data) for output, data in pairs}
        if "gpu" in self._recipe.pictures:
            results["on_gpu"] = self._stages.textures.copy(slot.drawing.canvas)
        return results

    def close(self) -> None:
        # Never wait for slices: the garbage collector may call this on the thread that sends them.
        may_wait = self._stages.plan.schedule != "sliced" or self._job.done()
        if may_wait and not self._job.cancelled():
            self._job.result()  # which frees its staging memory for the slot's next frame
        self._job.cancel()
        self._stages.free.append(self._slot)
