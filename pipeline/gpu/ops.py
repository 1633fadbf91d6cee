"""The pipeline's `Ops` in WGSL: a frame goes up once, and only what was asked for comes back."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.transfer import StagingPool
from vulcam.pipeline.effects.drawing import Drawing
from vulcam.pipeline.effects.maps import Maps, Resolutions
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.gpu.drawing import Drawn, drawing_call
from vulcam.pipeline.gpu.inference import GpuInference
from vulcam.pipeline.gpu.kernel import ShaderCache
from vulcam.pipeline.gpu.masks import Pasting
from vulcam.pipeline.gpu.pictures import PictureStore, UploadedPicture
from vulcam.pipeline.gpu.textures import TexturePool
from vulcam.pipeline.gpu.workspace import Call, Stage, Workspace
from vulcam.pipeline.inference.ops import Run, Schedule

_MOST_IDLE_WORKSPACES = 64


class SharedGpuMemory:
    """What all of a pipeline's streams share on its GPU."""

    def __init__(self, gpu: Gpu) -> None:
        self.store = PictureStore(ShaderCache(gpu), StagingPool(gpu))
        #: Of streams that have ended.
        self.workspaces: deque[Workspace] = deque(maxlen=_MOST_IDLE_WORKSPACES)


class GpuOps:
    def __init__(self, shared: SharedGpuMemory) -> None:
        self._store, self._idle = shared.store, shared.workspaces
        self._resolutions: Resolutions | None = None
        self._pasting: list[Call] = []  # that has not been submitted yet
        self._pasted: list[Stage] = []  # held, so that the arrays which remember the mask stay

    @cached_property
    def workspace(self) -> Workspace:
        """A stream that only finds things never needs one."""
        try:
            return self._idle.pop()
        except IndexError:
            return Workspace(self._store)

    def upload(self, frame: Frame, *, is_reused: bool) -> UploadedPicture:
        return UploadedPicture(self, self._store, frame)

    def gather(self, pictures: Sequence[UploadedPicture]) -> None:
        self._store.gather(pictures)

    def infer(self, run: Run, batch: int, schedule: Schedule) -> GpuInference:
        return GpuInference(run, batch, schedule)

    def paste(self, picture: UploadedPicture, maps: Maps) -> None:
        """The commands wait, to share one submit with the drawing."""
        self._resolutions = maps.resolutions
        self._pasting = list(Pasting(picture, maps.resolutions).calls(maps))
        self._pasted = [stage for stage, _ in self._pasting]

    def draw(self, picture: UploadedPicture, drawing: Drawing) -> Callable[[], dict[str, Any]]:
        workspace = self.workspace
        call = drawing_call(picture, drawing, self._resolutions if drawing.render_spec.maps_used else None)
        drawn: Drawn = call[0].made
        calls, place, background = [*self._pasting, call], drawn.background, drawing.background
        is_there = workspace.background[0] == place and workspace.background[1] is background
        if place and background is not None and not is_there:
            calls.append((picture.stage(place, lambda: Stage([], [place.span])), [background]))
        transfer = workspace.submit(picture, calls, reads_levels=bool(self._pasting))
        self._pasting, workspace.background = [], (place, background)
        textures = dict[str, Any]()
        if drawn.canvas and "gpu" in drawing.render_spec.pictures:
            pool = workspace.own.get(picture.extent, lambda: TexturePool(workspace.gpu, picture.extent))
            textures["on_gpu"] = pool.copy(drawn.canvas)

        def finished() -> dict[str, Any]:
            pairs = zip(drawn.shapes.items(), transfer.downloads(), strict=True)
            return textures | {name: data[: math.prod(shape)].reshape(shape) for (name, shape), data in pairs}

        return finished

    def close(self) -> None:
        if workspace := vars(self).pop("workspace", None):
            self._idle.append(workspace)
