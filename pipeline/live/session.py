"""The frame loop of one or several live sources, on a thread of its own."""

import logging
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Self

from vulcam.pipeline.frame import Frame
from vulcam.pipeline.live.meter import Meter
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.switcher import Models, Switcher
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.result import Result
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.live import LiveSource

logger = logging.getLogger(__name__)

_PAUSED_PERIOD = 0.1


@dataclass
class _LiveFrames:
    """Marks an iterator as live, so that a pipeline compiles in the background and does not stall it."""

    frames: Iterator[Frame]
    is_live: bool = True

    def __iter__(self) -> Iterator[Frame]:
        return self.frames


class Session:
    """Runs from `with` until the source ends, `frames` are done or the block is left.

    `latest` is the newest result, with its picture in the form that `display` names. `budget_ms` and
    `paused` may be set at any time, `switcher.change` changes the rest, and outputs may come and go.

    Of several `sources`, `source` is the first that was open. Only it goes to outputs that take pictures.
    """

    def __init__(
        self,
        source: LiveSource | Mapping[str, LiveSource],
        model: Models,
        settings: Settings,
        outputs: Outputs,
        *,
        display: str | None = None,
        budget_ms: float | None = None,
        frames: int | None = None,
        overlay: bool = False,
    ) -> None:
        """With `overlay`, a picture that has no effect gets what the model finds drawn on it."""
        self.sources = {source.name: source} if isinstance(source, LiveSource) else dict(source)
        self.source = next(each for each in self.sources.values() if each.has_opened)
        self.outputs, self.budget_ms = outputs, budget_ms
        self.paused = False
        self.latest: Result | None = None
        self.latest_by_source: dict[str, Result] = {}
        #: Finished pictures, with the seconds since their frames arrived; and runs of the network.
        self.pictures, self.inferences = Meter(), Meter()
        self._display, self._limit = display, frames
        self._last_frames: dict[str, Frame] = {}
        self._failure: Exception | None = None
        self._last_id = 0  # Another pipeline goes on from it, so that no id is given twice.
        self._is_over = False
        self._has_result = threading.Event()
        self._thread = threading.Thread(target=self._run, name="vulcam-session", daemon=True)
        self._requested_outputs = settings.outputs
        self.switcher = Switcher(model, settings.changed(outputs=(), pictures=()), self._warm_up)
        model_set = self.switcher.pipeline._model_set
        effect = model_set.overlay(settings) if overlay and not settings.effects else settings.effect
        self.switcher.change(effect=effect, **self._required_settings())

    @property
    def is_busy(self) -> bool:
        """Whether a thread is still running. After closing, that is one that compiles or downloads."""
        return self._thread.is_alive() or self.switcher.is_loading

    @property
    def dropped(self) -> int:
        return sum(source.dropped for source in self.sources.values())

    def wait(self, timeout: float) -> bool:
        """Return at the next result, or after `timeout` seconds. False once the session is over."""
        self._has_result.wait(timeout)
        self._has_result.clear()
        if self._failure:
            raise self._failure
        return not self._is_over

    def stop(self) -> None:
        """Ask the session to end. This takes no lock, so a signal handler may call it."""
        self._is_over = True

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        for source in self.sources.values():
            source.close()
        self._thread.join(0.3)  # It may be compiling.

    def _required_settings(self) -> dict[str, tuple[str, ...]]:
        """The `outputs` and `pictures` settings that the display and the sinks need, and no more."""
        pictures = self.outputs.pictures | ({self._display} if self._display else set())
        pipeline = self.switcher.pipeline
        kinds = (
            pipeline._model_set.listed_kinds(replace(pipeline.settings, outputs=self._requested_outputs))
            if self.outputs.take_poses
            else ()
        )
        return {"outputs": kinds, "pictures": tuple(sorted(pictures))}

    def _warm_up(self, pipeline: Pipeline) -> None:
        frames = list(self._last_frames.values())
        if len(frames) > 1:
            list(pipeline.streams({number: [frame] for number, frame in enumerate(frames)}))
        elif frames:
            list(pipeline.stream(frames, budget_ms=self.budget_ms, ahead=False))

    def _run(self) -> None:
        try:
            while not self._is_over:
                with self.switcher.pipeline as pipeline, closing(self._results(pipeline)) as results:
                    for name, result in results:
                        if self._is_over:
                            break
                        self._publish(name, result)
                        if len(self.sources) > 1 and self.switcher.pipeline is not pipeline:
                            break  # A source that has stalled would never let it end.
                    if self.switcher.pipeline is pipeline:
                        break
        except Exception as error:
            self._failure = error
        self._is_over = True
        self._has_result.set()

    def _results(self, pipeline: Pipeline) -> Generator[tuple[str, Result], None, None]:
        first_id = self._last_id + 1
        frames = {name: self._frames_for(pipeline, name) for name in self.sources}
        if len(frames) > 1:
            sources = {name: _LiveFrames(each) for name, each in frames.items()}
            yield from pipeline.streams(sources, first_id=first_id)
            return
        ((name, only),) = frames.items()
        for result in pipeline.stream(only, budget_ms=lambda: self.budget_ms, ahead=False, first_id=first_id):
            yield name, result

    def _frames_for(self, pipeline: Pipeline, name: str) -> Iterator[Frame]:
        """Frames, until another pipeline takes over. A pause repeats the last, so that changes still show."""
        source, applied = self.sources[name], None
        frames = self._read(source)
        while self.switcher.pipeline is pipeline and not self._is_over:
            if (required := self._required_settings()) != applied:
                self.switcher.change(**(applied := required))
            if self.paused and (frame := self._last_frames.get(name)):
                source.hold()
                time.sleep(_PAUSED_PERIOD)
                frame = replace(frame, timestamp=frame.timestamp + _PAUSED_PERIOD, arrival=None)
            elif not (frame := next(frames, None)):
                return
            self._last_frames[name] = frame
            yield frame

    def _read(self, source: LiveSource) -> Iterator[Frame]:
        """The failure of one of several sources is logged, once, and the others go on."""
        try:
            yield from source
        except Exception as error:
            if len(self.sources) == 1:
                raise
            logger.error("%s", error)
            source.close()

    def _publish(self, name: str, result: Result) -> None:
        self.latest = self.latest_by_source[name] = result
        found = result.with_private()
        ids = [thing.id for kind in found.kinds for thing in getattr(found, kind)]
        self._last_id = max([self._last_id, *ids])
        if result.arrival is not None:
            self.pictures.add(time.perf_counter() - result.arrival)
            if result.fresh:
                self.inferences.add()
        is_new, is_filmed = result.arrival is not None, self.sources[name] is self.source
        self.outputs.write(name, result, is_new=is_new, is_filmed=is_filmed)
        # With nobody watching, a failed output would go unnoticed.
        if self.pictures.count == self._limit or (self.outputs.failure and not self._display):
            self._is_over = True
        self._has_result.set()
