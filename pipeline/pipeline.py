"""Frames in, results out."""

import copy
import math
import os
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, TypeVar

from vulcam.backends.choice import Choice
from vulcam.errors import UsageError
from vulcam.models.model import Model
from vulcam.pipeline.effects.background import Background
from vulcam.pipeline.flow import PendingFrame
from vulcam.pipeline.frame import USUAL_INTERVAL, Frame, Frames, Pixels, as_frame
from vulcam.pipeline.inference.lineup import Lineup, ModelSource
from vulcam.pipeline.keywords import Keywords, takes
from vulcam.pipeline.programs import ProgramCache
from vulcam.pipeline.request import Request
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling import schedules
from vulcam.pipeline.scheduling.streams import OpenFootage, interleaved
from vulcam.pipeline.settings import FIXED_SETTINGS, Settings
from vulcam.pipeline.sources import open_source, still_frame
from vulcam.pipeline.sources.source import Source
from vulcam.pipeline.sources.span import WHOLE, TimeSpan
from vulcam.pipeline.stream import Stream

if TYPE_CHECKING:
    from PIL.Image import Image

Name = TypeVar("Name")
Footage = str | os.PathLike[str] | int | Iterable[Pixels | Frame]
Budget = float | Callable[[], float | None] | None


@dataclass(frozen=True)
class _Arguments(Keywords):
    """The signature of `Pipeline`."""

    model: ModelSource | Sequence[ModelSource] | Lineup | None = None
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
        #: Its models, and which of them gives each output.
        self.lineup = model if isinstance(model, Lineup) else Lineup(model, chosen)
        self._programs = ProgramCache(chosen, device)
        self._updating = threading.Lock()
        self._last_frame: Frame | None = None  # kept alive, so that a notebook can show its result on it
        self._request = self._request_for(chosen, None)

    @property
    def choice(self) -> Choice:
        """The backend and the GPU. `str` of it names them."""
        return self._request.choice

    @property
    def settings(self) -> Settings:
        return self._request.settings

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._request.outputs

    @property
    def models(self) -> tuple[Model, ...]:
        """Those that run under the present settings, detectors included."""
        return tuple(dict.fromkeys(network.family.model for network in self._request.networks))

    @property
    def model(self) -> Model:
        """The first model that was named, or else the first that runs."""
        return (*(family.model for family in self.lineup.named), *self.models)[0]

    @property
    def request(self) -> Request:
        """The settings, worked out against the models."""
        return self._request

    @property
    def programs(self) -> ProgramCache:
        """All that is compiled, which its streams share."""
        return self._programs

    def process(self, picture: "Pixels | Frame | Image | str | PathLike[str]") -> Result:
        """The result for an H x W x 3 uint8 BGR array, a PIL image or a picture file, by itself."""
        self._last_frame = frame = still_frame(picture)
        return PendingFrame(self.new_stream(remembers=False), frame, "whole").collect()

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
        if budget_ms is not None and not callable(budget_ms):
            schedules.checked_budget(budget_ms)
        _check_stream(source, first_id)
        span = TimeSpan(start or 0.0, math.inf if end is None else end)
        return self._stream(source, span, budget_ms, ahead, first_id)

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
            _check_stream(source, first_id)
        if not isinstance(processes, int) or processes < 1:
            raise UsageError(f"processes must be a whole number from 1 up, not {processes!r}.")
        if processes > 1:
            return self._in_processes(sources, first_id, processes)
        openers = {name: partial(self._open, each, WHOLE, None, first_id) for name, each in sources.items()}
        return interleaved(self._programs, openers)

    def new_stream(self, **options: Any) -> Stream:
        """The memory of one source, for a schedule. It follows this pipeline's settings."""
        return Stream(self._programs, lambda: self._request, **options)

    @takes(Keywords)
    def update(self, **changes: Any) -> None:
        """Change settings from the next result on. If they are refused, nothing changes."""
        with self._updating:
            settings = self.settings.changed(**changes)
            for name in FIXED_SETTINGS:
                if getattr(settings, name) != getattr(self.settings, name):
                    raise UsageError(f"A pipeline cannot change its {name}. Make a new one.")
            kept = self._request.background if settings.background is self.settings.background else None
            self._request = self._request_for(settings, kept)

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
        """Its models and where they run, such as "tinypose and yolox-nano with cpu (onnxruntime)"."""
        *others, last = [model.name for model in self.models] or ["no model"]
        return f"{', '.join(others)}{' and ' * bool(others)}{last} with {self.choice}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _request_for(self, settings: Settings, background: Background | None) -> Request:
        if "replace" in settings.effects:
            background = background or Background(settings.background)
        return Request(settings, self.lineup, self._programs, background)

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
            partial(Pipeline, self.lineup, **vars(settings())), settings, sources, first_id, count
        )

    def _stream(
        self, source: Footage, span: TimeSpan, budget: Budget, ahead: bool | None, first_id: int
    ) -> Generator[Result, None, None]:
        with ExitStack() as stack:
            stream, frames, source, is_stored = self._open(source, span, budget, first_id, stack)
            if ahead is None:
                ahead = not getattr(source, "is_live", not isinstance(source, Sequence))
            if ahead and budget is None:
                yield from schedules.ahead(stream, schedules.prefetched(frames) if is_stored else frames)
            elif is_stored:
                yield from schedules.in_turn(stream, frames)
            else:
                yield from schedules.on_demand(stream, frames, budget if callable(budget) else lambda: budget)

    def _open(
        self, source: Footage, span: TimeSpan, budget: Budget, first_id: int, stack: ExitStack
    ) -> OpenFootage:
        opened = None
        if isinstance(source, str | os.PathLike | int):
            source = opened = open_source(source, span)
            if opened.is_live:  # Closing one wakes the thread that is waiting for its next frame.
                stack.enter_context(opened)
        hurried = budget is not None or getattr(source, "is_live", False)
        is_stored = isinstance(source, Source) and source.is_stored and budget is None
        stream = self.new_stream(remembers=True, hurried=hurried, looks_ahead=is_stored, first_id=first_id)
        frames = _frames_of(source, WHOLE if opened and opened.span == span else span, opened)
        return OpenFootage(stream, frames, source, is_stored)


def _check_stream(source: object, first_id: object) -> None:
    if not isinstance(source, str | os.PathLike | int | Iterable):
        raise UsageError(f"Cannot stream {source!r}. Give a path, a camera number, a URL or an iterable.")
    if not isinstance(first_id, int) or first_id < 1:
        raise UsageError(f"first_id must be a whole number from 1 up, not {first_id!r}.")


def _frames_of(source: Iterable[Pixels | Frame], span: TimeSpan, opened: Source | None) -> Frames:
    """The frames within the span. The thread that reads them also closes `opened`, so never in mid-read."""
    with opened or ExitStack():
        began = None
        for index, each in enumerate(source):
            frame = as_frame(each, index, index * USUAL_INTERVAL)
            began = frame.timestamp if began is None else began
            if span != WHOLE:
                seconds = frame.timestamp - began + 1e-9
                if seconds >= span.end:
                    break
                if seconds < span.start:
                    continue
            yield frame
