"""Frames in, results out."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from typing import Any, Self

from vulcam.backends.choice import Choice
from vulcam.errors import UsageError
from vulcam.models.loading import load_model
from vulcam.models.model import Model
from vulcam.pipeline import schedules
from vulcam.pipeline.background import Background
from vulcam.pipeline.frame import USUAL_INTERVAL, Frame, Pixels, as_frame
from vulcam.pipeline.lane import Lane, Setup
from vulcam.pipeline.plan import recipe_for
from vulcam.pipeline.result import Result
from vulcam.pipeline.settings import FIXED_SETTINGS, Settings
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.source import Source
from vulcam.pipeline.workshop import Workshop

Frames = str | os.PathLike[str] | int | Iterable[Pixels | Frame]
Budget = float | Callable[[], float | None] | None


class Pipeline:
    """Poses, masks and effects from pictures. Its methods may be called from several threads.

    `model` is a catalogue name, a path or a loaded model. `device` is a wgpu device to share. The other
    keywords are the fields of `Settings`.
    """

    def __init__(
        self, model: str | os.PathLike[str] | Model = "bodypix", *, device: Any = None, **settings: Any
    ) -> None:
        chosen = Settings().changed(**settings)
        self.model = load_model(model, stride=chosen.stride, model_dir=chosen.model_dir, card=chosen.card)
        self._workshop = Workshop(self.model, chosen, device)
        self._updating = threading.Lock()
        self._setup = self._set_up(chosen, None)
        self._workshop.worker(self._setup.recipe.heads)  # so that a missing GPU is reported now

    @property
    def choice(self) -> Choice:
        """The backend and the GPU. `str` of it names them."""
        return self._workshop.choice

    @property
    def settings(self) -> Settings:
        return self._setup.settings

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._setup.recipe.outputs

    def process(self, picture: Pixels | Frame) -> Result:
        """The result for one H x W x 3 uint8 BGR picture. Nothing is remembered between calls."""
        lane = Lane(self._workshop, lambda: self._setup, remembers=False)
        try:
            return lane.finish(lane.begin(as_frame(picture), "whole"))
        finally:
            lane.close()

    def stream(
        self, source: Frames, *, budget_ms: Budget = None, ahead: bool | None = None
    ) -> Generator[Result, None, None]:
        """Results in order, with ids and smoothing, for a path, a camera number, a URL or any iterable.

        Bare arrays count as 30 a second. With `budget_ms`, a number or a function asked at every frame,
        the network gets that much GPU time a frame and the newest finished poses are shown meanwhile.
        With `ahead`, a thread reads a few frames in advance: by default for files and lists, but not
        for a source that may be live.
        """
        if budget_ms is not None and not callable(budget_ms):
            schedules.checked_budget(budget_ms)
        if not isinstance(source, str | os.PathLike | int | Iterable):
            raise UsageError(f"Cannot stream {source!r}. Give a path, a camera number, a URL or an iterable.")
        return self._stream(source, budget_ms, ahead)

    def update(self, **changes: Any) -> None:
        """Change settings from the next frame on. If they are refused, nothing changes."""
        with self._updating:
            settings = self.settings.changed(**changes)
            for name in FIXED_SETTINGS:
                if getattr(settings, name) != getattr(self.settings, name):
                    raise UsageError(f"A pipeline cannot change its {name}. Make a new one.")
            kept = self._setup.background if settings.background is self.settings.background else None
            self._setup = self._set_up(settings, kept)

    def close(self) -> None:
        self._workshop.close()
        if self._setup.background is not None:
            self._setup.background.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _set_up(self, settings: Settings, background: Background | None) -> Setup:
        recipe = recipe_for(settings, self._workshop.card, self.model.name)
        if "replace" in settings.effects:
            background = background or Background(settings.background)
        return Setup(settings, recipe, background if recipe.backdrop == "replace" else None)

    def _stream(self, source: Frames, budget: Budget, ahead: bool | None) -> Generator[Result, None, None]:
        with ExitStack() as stack:
            if isinstance(source, str | os.PathLike | int):
                source = stack.enter_context(open_source(source))
            if ahead is None:
                ahead = not getattr(source, "is_live", not isinstance(source, Sequence))
            lane = stack.enter_context(closing(Lane(self._workshop, lambda: self._setup, remembers=True)))
            frames = (as_frame(each, index, index * USUAL_INTERVAL) for index, each in enumerate(source))
            if ahead and budget is None:
                is_stored = isinstance(source, Source) and source.is_stored
                yield from schedules.ahead(lane, schedules.prefetched(frames) if is_stored else frames)
            else:
                yield from schedules.on_demand(lane, frames, budget if callable(budget) else lambda: budget)
