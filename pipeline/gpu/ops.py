"""The pipeline's `Ops` in WGSL: a frame goes up once, and only what was asked for comes back."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.transfer import StagingPool
from vulcam.pipeline.effects.drawing import Drawing
from vulcam.pipeline.effects.maps import Maps, Resolutions
from vulcam.pipeline.frame import Frame, Pixels
from vulcam.pipeline.gpu.drawing import Drawn, drawing_call
from vulcam.pipeline.gpu.gathering import gathered
from vulcam.pipeline.gpu.inference import GpuInference
from vulcam.pipeline.gpu.kernel import Array, ShaderCache
from vulcam.pipeline.gpu.masks import Pasting
from vulcam.pipeline.gpu.pictures import UploadedPicture
from vulcam.pipeline.gpu.textures import TexturePool
from vulcam.pipeline.gpu.workspace import Call, Stage, Workspace
from vulcam.pipeline.inference.cache import Cache
from vulcam.pipeline.inference.ops import Run, Schedule

_MOST_IDLE_WORKSPACES = 64


class OpsPool:
    """Keeps the workspaces of streams that have ended for the next ones. It needs no lock."""

    def __init__(self, gpu: Gpu, instances: Cache) -> None:
        self._shaders, self._instances = ShaderCache(gpu), instances
        self._staging = StagingPool(gpu)
        self._idle: deque[Workspace] = deque(maxlen=_MOST_IDLE_WORKSPACES)

    def one_submit(self) -> AbstractContextManager[object]:
        return gathered(self._staging)

    def lend(self) -> "GpuOps":
        try:
            return GpuOps(self._idle.pop(), self._idle)
        except IndexError:
            return GpuOps(Workspace(self._shaders, self._instances, self._staging), self._idle)


class GpuOps:
    """Its workspace goes back to the pool when the stream and all its pictures have been dropped."""

    def __init__(self, workspace: Workspace, idle: deque[Workspace]) -> None:
        self._workspace, self._idle = workspace, idle
        self._resolutions: Resolutions | None = None
        self._pasting: list[Call] = []

    def __del__(self) -> None:
        self._idle.append(self._workspace)

    def upload(self, frame: Frame) -> UploadedPicture:
        return UploadedPicture(self, self._workspace, frame)

    def infer(self, runs: Sequence[Run], batch: int, schedule: Schedule) -> GpuInference:
        return GpuInference(runs, batch, schedule)

    def paste(self, picture: UploadedPicture, maps: Maps) -> None:
        """The commands wait, to share one submit with the drawing."""
        self._resolutions = maps.resolutions
        self._pasting = [*picture.halving_calls(), *Pasting(picture, maps.resolutions).calls(maps)]

    def draw(self, picture: UploadedPicture, drawing: Drawing) -> Callable[[], dict[str, Any]]:
        call = drawing_call(picture, drawing, self._resolutions if drawing.form.maps_used else None)
        drawn: Drawn = call[0].made
        if drawn.background and drawing.background is not None:
            self._upload_background(picture, drawing.background, drawn.background)
        calls, self._pasting = [*self._pasting, call], []
        downloads, textures = picture.buffers.submit(calls), dict[str, Any]()
        if drawn.canvas and "gpu" in drawing.form.pictures:
            downloads()  # The copy must follow these commands, and come before the next frame's.
            gpu, extent = self._workspace.gpu, picture.extent
            pool = self._workspace.own.get(extent, lambda: TexturePool(gpu, extent))
            textures["on_gpu"] = pool.copy(drawn.canvas)

        def finished() -> dict[str, Any]:
            pairs = zip(drawn.shapes.items(), downloads(), strict=True)
            return textures | {name: data[: math.prod(shape)].reshape(shape) for (name, shape), data in pairs}

        return finished

    def _upload_background(self, picture: UploadedPicture, background: Pixels, place: Array) -> None:
        held = self._workspace.background
        if held.get(place) is not background:
            stage = picture.buffers.stage(place, lambda: Stage([], [place.span]))
            picture.buffers.submit([(stage, [background])])
            held.clear()
            held[place] = background
