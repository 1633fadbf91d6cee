"""The one loop: batches of frames in, results out, for a picture, a camera, a file or many streams.

    upload and admit (stream.py) -> find (inference/) -> track -> smooth -> draw (rendering.py) -> Result
    a frame at a time               a batch at a time    `------------- a frame at a time -------------'

All but the upload run on the caller's thread, since threads would only take turns at the GIL. While it
tracks one batch, it keeps the GPU busy with the next. scheduling/ decides which frames make a batch.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import chain, count, groupby

from vulcam.errors import DeviceError, UnsupportedModelError
from vulcam.models.families.custom import DecoderError
from vulcam.pipeline.inference.finder import find_all
from vulcam.pipeline.inference.ops import Schedule
from vulcam.pipeline.inference.tasks import Steps, Task, together
from vulcam.pipeline.rendering import start_result
from vulcam.pipeline.resolved import ResolvedSettings
from vulcam.pipeline.result import Result
from vulcam.pipeline.stream import Ending, PendingFrame, Stream, Window

_BATCHES_AHEAD = 2  # that are in flight while the caller has results
_MOST_DRAWN_AHEAD = 16
_POLL_SECONDS = 0.0004

#: A stream's next result, or its end.
Outcome = tuple[Stream, Result | Ending]


class FrameBatch:
    """Frames whose networks run together. It holds windows of any streams, each stream's in order."""

    def __init__(self, items: Window, schedule: Schedule) -> None:
        self.items, self.frames = items, [item for item in items if isinstance(item, PendingFrame)]
        is_live = schedule != "ahead" or any(item.stream.is_live for item in items)
        self.task = Task(self._find(), schedule, is_live=is_live)
        self.error: Exception | None = None

    def _find(self) -> Steps[None]:
        groups: dict[ResolvedSettings, list[PendingFrame]] = {}
        for pending in self.frames:
            groups.setdefault(pending.resolved, []).append(pending)
        tasks = []
        for resolved, frames in groups.items():
            scenes = [pending.scene for pending in frames]
            scenes[0].picture.ops.gather([scene.picture for scene in scenes])
            tasks.append(find_all(resolved.finders, scenes))
        yield from together(tasks)

    def attempt(self, action: Callable[[Task], None]) -> None:
        """Work on its task. A failure is kept until the batches before it have given their results."""
        if not (self.error or self.task.is_done):
            try:
                action(self.task)
            except Exception as error:
                self.error = error


class FrameLoop:
    """Gives each stream's results in order, and then its ending. A stream that fails ends alone."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        # Each item passes through these in turn. A file's frames also wait in their stream, before `_due`.
        self._batches: deque[FrameBatch] = deque()
        self._due: deque[PendingFrame | Ending] = deque()
        self._drawn: deque[tuple[PendingFrame | Ending, Callable[[], Result | Ending]]] = deque()
        # All of them, in order, each with the number of the batch in which it came.
        self._unfinished, self._numbers = dict[PendingFrame | Ending, int](), count()
        # The streams that have taken up the newest settings since the caller last had control.
        self._up_to_date: set[Stream] = set()
        self._next_poll = 0.0
        self._drawn_ahead = 1  # It grows while the settings stay, since a change makes drawings useless.

    def run(self, batches: Iterable[Window | None]) -> Generator[Outcome, None, None]:
        """Under the `ahead` schedule results trail the batches, so give an empty one before a long wait.

        None says that the next batch is still being gathered, and lets the loop keep the GPU busy meanwhile.
        """
        for items in chain(batches, [[]]):
            if items is None:
                self._poll_if_due()
                continue
            if items:
                self.submit(items)
            # A camera's results must not grow old, so only files and lists run far ahead.
            ahead = (
                1
                if any(item.stream.is_live or item.stream.reuses_memory for item in items)
                else _BATCHES_AHEAD
            )
            yield from self.collect(ahead if items and self._schedule == "ahead" else 0)

    def submit(self, items: Window) -> None:
        """Upload a batch, and start the networks that need nothing but its frames."""
        self._up_to_date.clear()
        for stream in dict.fromkeys(item.stream for item in items):
            self._follow_settings(stream)
        self._unfinished |= dict.fromkeys(items, next(self._numbers))
        self._start([items])

    def step(self, budget_ms: float) -> bool:
        """Under the sliced schedule, give the one batch this much time. True once it has finished."""
        self._up_to_date.clear()
        batch = self._batches[0]
        batch.attempt(lambda task: task.step(budget_ms))
        return batch.task.is_done or batch.error is not None

    def collect(self, batches_left: int = 0) -> Iterator[Outcome]:
        """Finish all but the newest batches. Frames of a file that wait for later ones stay behind too."""
        while True:
            if self._due and len(self._drawn) < self._drawn_ahead:
                self._draw(self._due.popleft())
            elif self._drawn:
                yield from self._finish(*self._drawn.popleft())
                self._poll_if_due()
            elif len(self._batches) > batches_left:
                self._find()
            else:
                return

    def _start(self, batches: Iterable[Window]) -> None:
        for items in batches:
            self._batches.append(batch := FrameBatch(items, self._schedule))
            for pending in batch.frames:
                pending.begin()
        if self._schedule == "ahead":
            self._poll()

    def _poll(self) -> None:
        for batch in self._batches:
            batch.attempt(Task.poll)
        self._next_poll = time.perf_counter() + _POLL_SECONDS

    def _poll_if_due(self) -> None:
        """Keep the GPU busy with later batches, while this thread and its caller work on an earlier one."""
        if self._batches and time.perf_counter() > self._next_poll:
            self._poll()

    def _find(self) -> None:
        """Wait for the oldest batch's next outputs. Once it has all, its frames go on to be tracked."""
        batch = self._batches[0]
        batch.attempt(Task.advance)
        if batch.error:
            self._recover(batch, batch.error)
        elif batch.task.is_done:
            self._track(self._batches.popleft().items)
        elif len(self._batches) > 1:
            self._poll()

    def _track(self, items: Window) -> None:
        """Give ids to a batch's findings, and smooth them, a stream at a time."""
        streams: dict[Stream, list[Ending]] = {}
        for item in items:
            endings = streams.setdefault(item.stream, [])
            if item.stream.has_ended or item.stream.is_closed:  # It has failed at an earlier frame.
                self._forget(item)
            elif isinstance(item, Ending):
                item.stream.has_ended = True
                endings.append(item)
            else:
                item.stream.track(item)
                self._poll_if_due()
        for stream, endings in streams.items():
            self._due += [*stream.smooth(), *endings]
            self._poll_if_due()

    def _draw(self, item: PendingFrame | Ending) -> None:
        """Start on an item's outcome, under the present settings."""
        if item.stream.is_closed:
            self._forget(item)
        elif isinstance(item, Ending):
            self._drawn.append((item, lambda: item))
        elif not self._follow_settings(item.stream):
            item.resolved = item.stream.resolved
            try:
                self._drawn.append((item, start_result(item)))
            except Exception as error:
                self._drawn.append((item, partial(Ending, item.stream, error)))
                if self._falls_back(item, error):
                    self._rewind()

    def _finish(
        self, item: PendingFrame | Ending, outcome: Callable[[], Result | Ending]
    ) -> Iterator[Outcome]:
        """Give the oldest drawing's outcome, unless the settings have changed since it was started."""
        stream = item.stream
        if stream.is_closed:
            self._forget(item)
            return
        if isinstance(item, PendingFrame) and self._follow_settings(stream):
            return
        if isinstance(item, PendingFrame) and item.resolved is not stream.resolved:
            self._due.extendleft([*(each for each, _ in reversed(self._drawn)), item])
            self._drawn.clear()
            self._drawn_ahead = 1
            return
        self._drawn_ahead = min(self._drawn_ahead + 1, _MOST_DRAWN_AHEAD)
        try:
            finished = outcome()
        except DeviceError as error:
            finished = Ending(stream, error)
        self._forget(item)
        if isinstance(finished, Ending):
            if not finished.error and (absence := stream.absence()):
                finished = Ending(stream, absence, is_source_error=True)
            stream.close()
        yield stream, finished
        self._up_to_date.clear()

    def _follow_settings(self, stream: Stream) -> bool:
        """Take up an `update`. True if the unfinished frames have had to start again.

        One that another thread makes while the caller is waiting is left for the next result, or a dragged
        slider would stop all results. A change in what is hidden is never left.
        """
        if stream in self._up_to_date and stream.newest_settings().hiding == stream.resolved.hiding:
            return False
        self._up_to_date.add(stream)
        if restarts := stream.take_up_settings() and any(item.stream is stream for item in self._unfinished):
            self._rewind()
        return restarts

    def _forget(self, item: PendingFrame | Ending) -> None:
        del self._unfinished[item]
        if isinstance(item, PendingFrame):
            item.release()

    def _rewind(self) -> None:
        """Start every unfinished frame again, since the settings or the backend now find other things."""
        for stream, oldest in {item.stream: item for item in reversed(self._unfinished)}.items():
            self._up_to_date.add(stream)
            stream.take_up_settings()
            stream.rewind(oldest)
        for queue in (self._batches, self._due, self._drawn):
            queue.clear()
        self._start([*batch] for _, batch in groupby(self._unfinished, self._unfinished.get))

    def _recover(self, batch: FrameBatch, error: Exception) -> None:
        """Run a failed batch again in smaller parts, until it shows whose failure it is."""
        frames, later = batch.frames, [each.items for each in self._batches][1:]
        streams = dict.fromkeys(pending.stream for pending in frames)
        if self._falls_back(frames[0], error):
            parts = [batch.items]
        elif len(streams) > 1:
            parts = [[item for item in batch.items if item.stream is stream] for stream in streams]
            parts.append([item for item in batch.items if item.stream not in streams])
        elif len(frames) > 1:
            parts = [[item] for item in batch.items]
        else:
            (pending,) = frames
            if isinstance(error, DecoderError):
                error, cause = (
                    DecoderError(error.decoder, error.problem, pending.frame.index),
                    error.__cause__,
                )
                error.__cause__ = cause
            ending = Ending(pending.stream, error)
            pending.scene.notes.is_final = True
            pending.release()
            self._unfinished = {
                ending if item is pending else item: n for item, n in self._unfinished.items()
            }
            parts = [[ending if item is pending else item for item in batch.items]]
        self._batches.clear()
        self._start([*parts, *later])

    @staticmethod
    def _falls_back(pending: PendingFrame, error: Exception) -> bool:
        """If the GPU has refused a shader, go on with the CPU, where that is allowed."""
        stream = pending.stream
        return (
            isinstance(error, UnsupportedModelError)
            and stream.programs.fall_back(error)
            and stream.ops(pending.resolved) is not pending.scene.picture.ops
        )


def results_of(outcomes: Iterable[Outcome]) -> Iterator[Result]:
    """For one stream: its results, and then its error if it has one."""
    for _, outcome in outcomes:
        if isinstance(outcome, Result):
            yield outcome
        elif outcome.error:
            raise outcome.error
        else:
            return
