"""A frame's way with the stages on the CPU. The network may be on any backend."""

from collections import deque
from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast

import cv2
import numpy as np

from vulcam.backends.cpu import Arrays
from vulcam.backends.job import Job
from vulcam.backends.worker import Worker
from vulcam.models.card import Card, Head
from vulcam.pipeline.cpu import effects, masks
from vulcam.pipeline.cpu.candidates import find_candidates
from vulcam.pipeline.cpu.conversion import to_i420
from vulcam.pipeline.cpu.grids import as_grid
from vulcam.pipeline.cpu.resizing import Pyramid, network_input, reduced, resized
from vulcam.pipeline.frame import Floats, Frame, Pixels
from vulcam.pipeline.plan import LABEL_MAPS, Plan, Sizes
from vulcam.pipeline.result import Pose
from vulcam.pipeline.stages import Candidates, FrameValues

# An overflow is a saturated sigmoid, and NaN from a failed network is dealt with where it matters.
_quietly = np.errstate(over="ignore", invalid="ignore", divide="ignore")


class CpuStages:
    def __init__(self, plan: Plan, card: Card, sizes: Sizes, worker: Worker) -> None:
        self.plan, self.card, self.sizes, self.worker = plan, card, sizes, worker
        self.memory = masks.MaskMemory()

    def begin(self, frame: Frame, controls: FrameValues) -> "CpuWork":
        if controls.renewal >= 1:
            self.memory = masks.MaskMemory()
        return CpuWork(self, frame, controls)


class CpuWork:
    def __init__(self, stages: CpuStages, frame: Frame, controls: FrameValues) -> None:
        self._plan, self._recipe, self._sizes = stages.plan, stages.plan.recipe, stages.sizes
        self._card, self._worker, self._memory = stages.card, stages.worker, stages.memory
        self._controls = controls
        pyramid = Pyramid(frame)
        if self._recipe.pictures:
            self._picture = _own(pyramid.at(self._sizes.source), frame)
        if "mask" in self._recipe.needs:
            self._guide = _own(pyramid.at(self._sizes.matte), frame)
        dtype = self._worker.model.inputs[0].dtype
        self._inputs = deque(
            {self._card.input: network_input(pyramid, each.view, self._card).astype(dtype, copy=False)}
            for each in self._sizes.passes
        )
        self._jobs: list[Job[Arrays]] = []
        while self._inputs and self._plan.schedule == "ahead":
            self._jobs.append(self._worker.submit(self._inputs.popleft()))

    def step(self, budget_ms: float) -> None:
        if self._inputs and all(job.progress >= 1 for job in self._jobs):
            self._jobs.append(self._worker.start(self._inputs.popleft()))
        if self._jobs:
            self._jobs[-1].step(budget_ms=budget_ms)

    def is_ready(self) -> bool:
        return not self._inputs and all(job.progress >= 1 for job in self._jobs)

    def close(self) -> None:
        for job in self._jobs:
            job.cancel()

    @cached_property
    def _heads(self) -> list[Mapping[Head, Floats]]:
        outputs = [*(job.result() for job in self._jobs), *map(self._worker.run, self._inputs)]
        card = self._card
        return [
            {head: as_grid(each[card.heads[head]], card) for head in self._recipe.heads} for each in outputs
        ]

    @_quietly
    def candidates(self) -> list[Candidates]:
        passes = zip(self._sizes.passes, self._heads, strict=True)
        return [find_candidates(heads, each.view, self._recipe) for each, heads in passes if each.gives_poses]

    def show(self, frame: Frame) -> None:
        if self._recipe.pictures:
            self._picture = _own(frame.to_bgr(), frame)

    @_quietly
    def finish(self, poses: list[Pose]) -> dict[str, Any]:
        recipe, maps = self._recipe, {}
        if "mask" in recipe.needs:
            maps["mask"] = cast(Pixels, cv2.resize(self._matte, self._sizes.source))
        for name in recipe.label_maps:
            labels = cv2.resize(
                self._labels(name, poses), self._sizes.source, interpolation=cv2.INTER_NEAREST_EXACT
            )
            maps[name] = cast(Pixels, labels if name == "classes" else labels * (maps["mask"] >= 128))
        results = {name: maps[name] for name in recipe.outputs if name in maps}
        if recipe.pictures:
            picture = self._draw(maps, poses)
            if recipe.pictures != ("i420",):
                results["rendered"] = picture
            if "i420" in recipe.pictures:
                results["i420"] = to_i420(np.ascontiguousarray(picture[..., :3]))
        return results

    @cached_property
    def _matte(self) -> Pixels:
        sizes = self._sizes
        passes = zip(sizes.passes, self._heads, strict=True)
        chances = [
            masks.probability(heads, each.view, self._card, sizes.field)
            for each, heads in passes
            if each.gives_mask
        ]
        chance = chances[0] if len(chances) == 1 else np.mean(chances, axis=0)
        if self._recipe.quality != "plain":
            chance = masks.guided(chance, reduced(self._guide, sizes.field), self._guide)
        if self._plan.steadies_mask:
            chance = self._memory.steady(chance, self._coarse, self._controls.renewal)
        return masks.levels(chance, self._controls.mask_threshold)

    @cached_property
    def _coarse(self) -> Pixels:
        return reduced(self._guide, self._sizes.coarse)

    def _labels(self, name: str, poses: list[Pose]) -> Pixels:
        heads, view, extent = self._heads[0], self._sizes.view, self._sizes.matte
        if name != "people":
            return masks.labels(heads[cast(Head, name)], view, extent, first=name == "parts")
        if len(poses) < 2:
            return np.full(extent[::-1], len(poses), np.uint8)
        return masks.labels(masks.claims(heads["long_offsets"], view, poses), view, extent, first=1)

    def _draw(self, maps: Mapping[str, Pixels], poses: list[Pose]) -> Pixels:
        recipe, canvas = self._recipe, self._picture
        if recipe.backdrop == "transparent":
            canvas = effects.cut_out(self._picture, maps["mask"])
        elif recipe.backdrop:
            if self._controls.background is None:
                room = effects.blurred_room(self._coarse, self._matte)
                canvas = resized(room, self._sizes.source)
            else:
                canvas = self._controls.background.copy()
            effects.lay_over(canvas, self._picture, maps["mask"])
        for name in recipe.effects:
            if name in ("mask", *LABEL_MAPS):
                effects.tint(canvas, name, maps[name], poses)
        if "skeleton" in recipe.effects:
            effects.draw_skeletons(canvas, poses, self._sizes.source)
        return canvas


def _own(picture: Pixels, frame: Frame) -> Pixels:
    """The caller may overwrite the frame, and must not see it drawn on."""
    return picture.copy() if picture is frame.planes[0] else picture
