"""A live session whose sources are calibrated cameras of one room, so that its outputs get takes."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.capture.streaming import capture, greyed_if_outdated
from vulcam.pipeline.capture.take import Take
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.live.outputs import LiveOutput, Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.result import Result
from vulcam.pipeline.room.montage import Montage, MontageSink, for_views
from vulcam.pipeline.sinks.sink import Sink
from vulcam.pipeline.sources.live import LiveSource

logger = logging.getLogger(__name__)


class RoomOutputs(Outputs):
    """Sinks for takes. One that needs pictures gets the montage, which is drawn on its own thread."""

    def __init__(self) -> None:
        super().__init__()
        self.montage = Montage()

    @property
    def take_poses(self) -> bool:
        return True  # The 3D view shows them too.

    def add(self, name: str, sink: Sink, *, picture: str | None = None, **options: Any) -> LiveOutput:
        sink = MontageSink(sink, self.montage) if picture else sink
        return super().add(name, sink, picture=picture and "bgr", **options)

    def record(self, path: Path, rate: float, **options: Any) -> LiveOutput:
        return super().record(path, rate, **options | {"transparent": False})  # Cut-outs stand on black.

    def _reduced(self, result: Take, picture: str | None) -> Take | None:
        if not picture:
            return replace(result, views=())
        if all(view.rendered is None for view in result.views):
            return None
        return replace(result, views=[replace(view, on_gpu=None) for view in result.views])


class RoomSession(Session):
    """`take` is the newest take, and `latest` its first view. It ends unless two sources work."""

    def __init__(self, *arguments: Any, cameras: Sequence[CameraModel], **options: Any) -> None:
        """The others are as for a `Session`, whose outputs must be `RoomOutputs`."""
        self._cameras = cameras
        self.take: Take | None = None
        super().__init__(*arguments, **options)
        assert isinstance(self.outputs, RoomOutputs)
        self.montage = self.outputs.montage

    def _results_of_several(
        self, pipeline: Pipeline, frames: Mapping[str, Iterable[Frame]], first_id: int
    ) -> Iterator[tuple[str, Result]]:
        self.montage.settings = settings = pipeline.settings
        plain = pipeline.variant(**for_views(settings))
        with closing(capture(plain, frames, self._cameras, first_id=first_id)) as takes:
            for take in takes:
                self.take = greyed_if_outdated(take, settings, pipeline.settings)
                if pipeline.settings is not settings:
                    self.montage.settings = settings = pipeline.settings
                    plain.update(**vars(settings) | for_views(settings))
                yield take.names[0], replace(self.take.views[0], arrival=take.arrival)

    def _read(self, source: LiveSource) -> Iterator[Frame]:
        yield from super()._read(source)
        if source.failure and sum(not each.failure for each in self.sources.values()) < 2:
            if not self._is_over:
                logger.error("Capturing in 3D needs two sources that work.")
            self.stop()

    def _write(self, name: str, result: Result) -> None:
        assert self.take
        people = [pose.id for pose in self.take.poses]
        self._people.update(people)
        self._last_id = max([self._last_id, *people])
        self.outputs.write(name, self.take, is_new=result.arrival is not None)
