"""The frame loop of one or several live sources, on a thread of its own."""

import atexit
import logging
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Self

from vulcam.errors import SourceError, UnknownPersonError
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.live.meter import Meter
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.picker import PersonPicker
from vulcam.pipeline.live.switcher import Models, Switcher
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.result import Result
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.live import LiveSource
from vulcam.pipeline.tracking.selection import first_absence

logger = logging.getLogger(__name__)

_PAUSED_PERIOD = 0.1


@dataclass
class _LiveFrames:
    """Marks an iterator as live, so that a pipeline compiles in the background and does not stall it."""

    frames: Iterator[Frame]
    source: LiveSource  # A capture aligns files by their own times, and cameras by their frames' arrival.
    is_live: bool = True

    def __iter__(self) -> Iterator[Frame]:
        return self.frames


class Session:
    """Runs from `with` until the source ends, `frames` are done or the block is left.

    `latest` is the newest result, with its picture in the form that `display` names. `budget_ms` and
    `paused` may be set at any time, `change_source` and `switcher.change` change the rest, and outputs may
    come and go.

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
        first_id: int = 1,
    ) -> None:
        """With `overlay`, a picture that has no effect gets what the model finds drawn on it."""
        self.sources = {source.name: source} if isinstance(source, LiveSource) else dict(source)
        self.source = next(each for each in self.sources.values() if each.has_opened)
        #: The source that `change_source` is waiting for.
        self.next_source: LiveSource | None = None
        self._changing_source = threading.Lock()
        self.outputs, self.budget_ms = outputs, budget_ms
        self.paused = False
        self.latest: Result | None = None
        self.latest_by_source: dict[str, Result] = {}
        #: Finished pictures, with the seconds since their frames arrived; and runs of the network.
        self.pictures, self.inferences = Meter(), Meter()
        self._display, self._limit = display, frames
        self._last_frames: dict[LiveSource, Frame] = {}
        self._failure: Exception | None = None
        self._first_id = first_id
        self._last_id = first_id - 1  # Another stream goes on from it, so that no id is given twice.
        self._people: set[int] = set()  # the ids of `Result.everyone`
        self._is_over = False
        self._has_result = threading.Event()
        self._thread = threading.Thread(target=self._run, name="vulcam-session", daemon=True)
        self._requested_outputs = settings.outputs
        self.switcher = Switcher(model, settings.changed(outputs=(), pictures=()), self._warm_up)
        self.picker = PersonPicker(self.switcher)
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
        is_over = self._is_over  # It is set after the failure, so it is read before.
        if self._failure:
            raise self._failure
        return not is_over

    def change_source(self, source: LiveSource) -> None:
        """Replace a lone source once `source` gives a frame. If it fails, that is logged and the old stays.

        The session closes both. Ids, frame numbers and timestamps go on, and all else starts afresh.
        """
        self.cancel_source_change()
        self.next_source = source
        threading.Thread(target=self._take_up, args=(source,), name="vulcam-opener", daemon=True).start()

    def cancel_source_change(self) -> None:
        with self._changing_source:
            source, self.next_source = self.next_source, None
        if source:
            source.close()

    def stop(self) -> None:
        """Ask the session to end. This takes no lock, so a signal handler may call it."""
        self._is_over = True

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self.cancel_source_change()
        for source in self.sources.values():
            source.close()
        self._thread.join(0.3)  # It may be compiling.
        if self._thread.is_alive():
            atexit.register(self._thread.join)  # Cut off inside native code, it would abort the process.

    def _take_up(self, source: LiveSource) -> None:
        """On a thread of its own, since the session's may be waiting for a camera that has been unplugged."""
        try:
            source.wait_until_open()
        except Exception as error:
            if self.next_source is source:
                logger.error("%s", error, exc_info=not isinstance(error, SourceError))
                self.cancel_source_change()
        with self._changing_source:
            if self.next_source is source:
                source.take_over_from(self.source)
                self.source, self.sources, self.next_source = source, {source.name: source}, None
                logger.info("%s", source)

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
        # Nobody in these frames has the ids that the settings name.
        pipeline = pipeline.variant(
            person=None, uncover=None, tracks_people=pipeline._resolved.lists_everyone
        )
        if len(frames) > 1:
            list(pipeline.streams({number: [frame] for number, frame in enumerate(frames)}))
        elif frames:
            list(pipeline.stream(frames, budget_ms=self.budget_ms, ahead=False))

    def _run(self) -> None:
        try:
            while not self._is_over:
                with self.switcher.pipeline as pipeline:
                    while self.switcher.pipeline is pipeline and not self._is_over:
                        self._play(pipeline, self.sources)
        except Exception as error:
            self._failure = error
        self._is_over = True
        self._has_result.set()

    def _play(self, pipeline: Pipeline, sources: Mapping[str, LiveSource]) -> None:
        """Publish results until the pipeline or the sources are replaced, or the session is over."""
        try:
            # An id may be from an earlier stream, or be yet to come, so only `_finish` can judge it.
            with suppress(UnknownPersonError), closing(self._results(pipeline, sources)) as results:
                for name, result in results:
                    if self._is_over:
                        break
                    if len(sources) == 1:
                        self.picker.see(result, sources[name], stream=results)
                    self._publish(name, result)
                    if len(sources) > 1 and self.switcher.pipeline is not pipeline:
                        break  # A source that has stalled would never let it end.
        except SourceError as error:
            background = pipeline._resolved.background
            if not (background and background.video) or any(
                each.failure is error for each in sources.values()
            ):
                raise
            logger.error("%s The background is green instead.", error)  # Its video has gone, or is damaged.
            self.switcher.change(effect=self.switcher.settings.effects, background=None)
            return
        with self._changing_source:
            if self.sources is sources and self.switcher.pipeline is pipeline and not self._is_over:
                self._finish()

    def _finish(self) -> None:
        """End the session of its own accord. It fails if the settings name an id that nobody has had."""
        named = self.switcher.settings.person, self.switcher.settings.uncover
        # Ids from before a crash are known to be gone.
        self._failure = first_absence((id for id in named if id and id >= self._first_id), self._people)
        self._is_over = True

    def _results(
        self, pipeline: Pipeline, sources: Mapping[str, LiveSource]
    ) -> Generator[tuple[str, Result], None, None]:
        first_id = self._last_id + 1
        self._last_frames = {
            each: frame for each, frame in self._last_frames.items() if each in sources.values()
        }
        frames = {name: self._frames_for(pipeline, source) for name, source in sources.items()}
        if len(frames) > 1:
            live = {name: _LiveFrames(each, sources[name]) for name, each in frames.items()}
            yield from self._results_of_several(pipeline, live, first_id)
            return
        ((name, only),) = frames.items()
        for result in pipeline.stream(only, budget_ms=lambda: self.budget_ms, ahead=False, first_id=first_id):
            yield name, result

    def _results_of_several(
        self, pipeline: Pipeline, frames: Mapping[str, Iterable[Frame]], first_id: int
    ) -> Iterator[tuple[str, Result]]:
        return pipeline.streams(frames, first_id=first_id)

    def _frames_for(self, pipeline: Pipeline, source: LiveSource) -> Iterator[Frame]:
        """Frames, until the pipeline or the source is replaced. A pause repeats one, so that changes show."""
        frames, applied = self._read(source), None
        while self.switcher.pipeline is pipeline and source in self.sources.values() and not self._is_over:
            if (required := self._required_settings()) != applied:
                self.switcher.change(**(applied := required))
            if self.paused and (frame := self._last_frames.get(source) or next(frames, None)):
                source.hold()
                time.sleep(_PAUSED_PERIOD)
                frame = replace(frame, timestamp=frame.timestamp + _PAUSED_PERIOD, arrival=None)
            elif not (frame := next(frames, None)):
                return
            self._last_frames[source] = frame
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
        people = [person.id for person in result.everyone or ()]
        self._people.update(people)
        self._last_id = max([self._last_id, *ids, *people])
        if result.arrival is not None:
            self.pictures.add(time.perf_counter() - result.arrival)
            if result.fresh:
                self.inferences.add()
        self._write(name, result)
        if self.pictures.count == self._limit:
            self._finish()
        elif self.outputs.failure and not self._display:  # With nobody watching, it would go unnoticed.
            self._is_over = True
        self._has_result.set()

    def _write(self, name: str, result: Result) -> None:
        is_filmed = len(self.sources) == 1 or self.sources[name] is self.source
        self.outputs.write(name, result, is_new=result.arrival is not None, is_filmed=is_filmed)
