"""Frames in, results out."""

import copy
import math
import threading
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeVar

from vulcam.backends.choice import Choice
from vulcam.errors import UsageError, and_list
from vulcam.models.model import Model
from vulcam.pipeline.effects.background import Background
from vulcam.pipeline.frame import Frame, Pixels
from vulcam.pipeline.inference.model_set import ModelSet, ModelSource
from vulcam.pipeline.keywords import Keywords, takes
from vulcam.pipeline.loop import FrameLoop, results_of
from vulcam.pipeline.programs import ProgramCache
from vulcam.pipeline.resolved import MOST_BATCH_WEIGHT, ResolvedSettings
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.slicing import Budget, checked_budget
from vulcam.pipeline.scheduling.streams import Footage, check_source, many_streams, one_stream
from vulcam.pipeline.settings import FIXED_SETTINGS, Settings, check_count
from vulcam.pipeline.sources import still_frame
from vulcam.pipeline.sources.span import TimeSpan
from vulcam.pipeline.stream import Stream
from vulcam.pipeline.tracker import Tracker

if TYPE_CHECKING:
    from PIL.Image import Image

    from vulcam.pipeline.capture.streaming import Cameras
    from vulcam.pipeline.capture.take import Take

Name = TypeVar("Name")


@dataclass(frozen=True)
class _Arguments(Keywords):
    """The signature of `Pipeline`."""

    model: ModelSource | Sequence[ModelSource] | ModelSet | None = None
    device: Any = field(default=None, kw_only=True)


class Pipeline:
    """Poses, objects, masks and effects from pictures. Its methods may be called from several threads.

    `model` is a catalogue name, a path or a loaded model, or a list of them. Without one, each output comes
    from the catalogue's best model for it. `device` is a wgpu device to share. The other keywords are the
    fields of `Settings`.
    """

    @takes(_Arguments)
    def __init__(self, model: Any = None, *, device: Any = None, **settings: Any) -> None:
        chosen = Settings().changed(**settings)
        # Names with an underscore are for Vulcam's own modules, and may change in any release.
        self._model_set = model if isinstance(model, ModelSet) else ModelSet(model, chosen)
        self._programs = ProgramCache(chosen, device)
        self._updating = threading.Lock()
        self._last_frame: Frame | None = None  # kept alive, so that a notebook can show its result on it
        self._resolved = self._resolve(chosen, None)

    @property
    def choice(self) -> Choice:
        """The backend and the GPU. `str` of it names them."""
        return self._resolved.choice

    @property
    def settings(self) -> Settings:
        return self._resolved.settings

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._resolved.outputs

    @property
    def models(self) -> tuple[Model, ...]:
        """Those that run under the present settings, detectors included."""
        return tuple(dict.fromkeys(network.family.model for network in self._resolved.networks))

    @property
    def model(self) -> Model:
        """The first model that was named, or else the first that runs."""
        if not (models := (*(family.model for family in self._model_set.named), *self.models)):
            raise UsageError("This pipeline runs no model, since it has no outputs and no effect.")
        return models[0]

    def process(self, picture: "Pixels | Frame | Image | str | PathLike[str]") -> Result:
        """The result for an H x W x 3 uint8 BGR array, a PIL image or a picture file, by itself."""
        self._last_frame = frame = still_frame(picture)
        stream = self._new_stream(remembers=False)
        (result,) = results_of(FrameLoop("whole").run(stream.windows([frame])))
        return result

    def tracker(self, *, budget_ms: Budget = None, first_id: int = 1) -> Tracker:
        """One camera's ids and smoothing, for a loop of your own. The keywords are as for `stream`."""
        _check_options(budget_ms, first_id)
        return Tracker(self._new_stream(first_id=first_id), budget_ms)

    def stream(
        self,
        source: Footage,
        *,
        start: float | None = None,
        end: float | None = None,
        budget_ms: Budget = None,
        ahead: bool | None = None,
        first_id: int = 1,
    ) -> Generator[Result, None, None]:
        """Results in order, with ids and smoothing, for a path, a camera number, a URL or any iterable.

        `start` and `end` are seconds into the source. Bare arrays count as 30 a second. With `budget_ms`, a
        number or a function asked at every frame, the networks get that much GPU time a frame and the
        newest finished poses are shown meanwhile. With `ahead`, a thread reads a few frames in advance: by
        default for files and lists, but not for a source that may be live. Ids count from `first_id`.
        """
        check_source(source)
        _check_options(budget_ms, first_id)
        span = TimeSpan(start or 0.0, math.inf if end is None else end)
        return one_stream(self._new_stream(first_id=first_id), source, span, budget_ms, ahead)

    def streams(
        self, sources: Mapping[Name, Footage], *, first_id: int = 1, processes: int = 1
    ) -> Generator[tuple[Name, Result], None, None]:
        """The results of several sources, each with its source's name. Ready frames share each batch.

        Each source has its own ids and memory, and never waits for another. One that fails is logged, and
        its error is raised once the others have ended. With several `processes`, each opens a share of the
        sources, and has its own batches.
        """
        if not isinstance(sources, Mapping):
            raise UsageError('streams() takes a name for each source, as in {"door": 0, "hall": "hall.mp4"}.')
        for source in sources.values():
            check_source(source)
        if self.settings.uncover is not None and len(sources) > 1:
            raise UsageError("uncover is for one source, since an id is somebody else in each.")
        _check_options(None, first_id)
        check_count("processes", processes)
        if processes > 1:
            return self._in_processes(sources, first_id, processes)
        # On the CPU too, each batch has room for a frame of every source.
        weight = max(self._resolved.batch_weight, min(len(sources), MOST_BATCH_WEIGHT))
        return many_streams(partial(self._new_stream, first_id=first_id), sources, weight)

    def capture(
        self,
        sources: Sequence[Footage] | Mapping[Any, Footage],
        cameras: "Cameras",
        *,
        start: float | None = None,
        end: float | None = None,
        first_id: int = 1,
    ) -> "Generator[Take, None, None]":
        """People in metres, from two or more files, cameras, URLs or iterables, as a list or by name.

        `cameras` is a calibration's path. There is a take for each of the first source's frames, and `start`
        and `end` are seconds into it. Files are aligned by sound or motion, live sources by their frames'
        arrival, and other frames by their timestamps.
        """
        from vulcam.pipeline.capture.streaming import capture  # OpenCV is slow to load.

        return capture(self, sources, cameras, start=start, end=end, first_id=first_id)

    @takes(Keywords)
    def update(self, **changes: Any) -> None:
        """Change settings from the next result on. If they are refused, nothing changes."""
        with self._updating:
            settings = self.settings.changed(**changes)
            for name in FIXED_SETTINGS:
                if getattr(settings, name) != getattr(self.settings, name):
                    raise UsageError(f"A pipeline cannot change its {name}. Make a new one.")
            kept = self._resolved.background if settings.background is self.settings.background else None
            self._resolved = self._resolve(settings, kept)

    @takes(Keywords)
    def variant(self, **changes: Any) -> "Pipeline":
        """A pipeline with other settings that shares this one's models and all that is compiled.

        This one's settings stay as they are. Closing either closes both.
        """
        other = copy.copy(self)
        other.update(**changes)
        return other

    def close(self) -> None:
        self._programs.close()

    def __str__(self) -> str:
        """Its models and where they run, such as "rtmpose-s and yolox-nano with cpu (onnxruntime)"."""
        bundled = {each.name for model in self.models for each in model.companions.values()}
        names = [model.name for model in self.models if model.name not in bundled]
        return f"{and_list(names) or 'no model'} with {self.choice}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _new_stream(self, **options: Any) -> Stream:
        """The memory of one source. It follows this pipeline's settings."""
        return Stream(self._programs, lambda: self._resolved, **options)

    def _resolve(self, settings: Settings, background: Background | None) -> ResolvedSettings:
        if "replace" in settings.effects:
            background = background or Background(settings.background)
        return ResolvedSettings(settings, self._model_set, self._programs, background)

    def _in_processes(
        self, sources: Mapping[Name, Footage], first_id: int, count: int
    ) -> Generator[tuple[Name, Result], None, None]:
        from vulcam.pipeline.scheduling.processes import in_processes  # Few programs need multiprocessing.

        def settings() -> Settings:
            self._programs.require_open()
            if self._programs.device is not None or "gpu" in (self.settings.pictures or ()):
                raise UsageError(
                    "Other processes cannot use this one's GPU device or textures. Give processes=1."
                )
            return self.settings

        return in_processes(
            partial(Pipeline, self._model_set, **vars(settings())), settings, sources, first_id, count
        )


def _check_options(budget_ms: Budget, first_id: object) -> None:
    if not callable(budget_ms):
        checked_budget(budget_ms)
    check_count("first_id", first_id)
