"""The results of a user's sources: what each kind of source is, and how it is fed to the loop."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial
from typing import TypeVar

from vulcam.errors import SourceError, UsageError, distinct_names
from vulcam.pipeline.frame import USUAL_INTERVAL, Frame, Pixels, as_frame
from vulcam.pipeline.loop import FrameLoop, results_of
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.reading import Intake, Opener
from vulcam.pipeline.scheduling.slicing import Budget, Slicing
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.source import Source
from vulcam.pipeline.sources.span import WHOLE, TimeSpan
from vulcam.pipeline.stream import Stream

logger = logging.getLogger(__name__)

Name = TypeVar("Name")
Footage = str | os.PathLike[str] | int | Iterable[Pixels | Frame]


def one_stream(
    stream: Stream, source: Footage, span: TimeSpan, budget: Budget, ahead: bool | None
) -> Generator[Result, None, None]:
    """See `Pipeline.stream`."""
    with ExitStack() as stack:
        stack.callback(stream.close)
        opened = _opened(source, span)
        opener = partial(_frames_of, stream, opened, span, opened is not source)
        is_live = getattr(opened, "is_live", not isinstance(opened, Sequence))
        if budget is None and (not is_live if ahead is None else ahead):
            waits = isinstance(opened, Sequence) or getattr(opened, "is_stored", False)
            intake = stack.enter_context(closing(Intake(stream.resolved.batch_weight, waits=waits)))
            intake.open(stream, opener)
            yield from results_of(FrameLoop("ahead").run(intake.batches()))
            return
        frames = stack.enter_context(opener(stack))
        if budget is None:
            stream.reuses_memory = False  # Each frame is finished before the next is read.
            yield from results_of(FrameLoop("whole").run(stream.windows(frames)))
        else:
            slicing = Slicing(stream, budget)
            for frame in frames:
                yield from slicing.offer(frame)
            yield from slicing.flush()
            if absence := stream.absence():
                raise absence


def many_streams(
    new_stream: Callable[[], Stream], sources: Mapping[Name, Footage], batch_weight: float
) -> Generator[tuple[Name, Result], None, None]:
    """A source that fails is logged, and the first such failure is raised when all the others have ended."""
    names, failures = dict[Stream, Name](), list[BaseException]()
    with closing(Intake(batch_weight, waits=False)) as intake:
        for name, source in sorted(sources.items(), key=lambda pair: type(pair[1]) is int):
            names[stream := new_stream()] = name
            intake.open(stream, _opener(stream, source), min(4 / len(sources), 1))
        shown_names = dict(zip(names, distinct_names(map(str, names.values())), strict=True))
        for stream, outcome in FrameLoop("ahead").run(intake.batches()):
            if isinstance(outcome, Result):
                yield names[stream], outcome
            elif outcome.error and outcome.is_source_error:
                logger.error("The source %s has failed: %s", shown_names[stream], outcome.error)
                failures.append(outcome.error)
            elif outcome.error:  # A failure of the model or the GPU would meet the others too.
                raise outcome.error
    if failures:
        raise failures[0]


def check_source(source: object) -> None:
    if not isinstance(source, str | os.PathLike | int | Iterable):
        raise UsageError(f"Cannot stream {source!r}. Give a path, a camera number, a URL or an iterable.")


def _opened(source: Footage, span: TimeSpan = WHOLE) -> Iterable[Pixels | Frame]:
    return open_source(source, span) if isinstance(source, str | os.PathLike | int) else source


def _opener(stream: Stream, source: Footage) -> Opener:
    """Opening is left to the reader's thread, but for a camera, which macOS gives only to the main one."""
    opening = Future[Footage]()
    try:
        opening.set_result(_opened(source) if type(source) is int else source)
    except SourceError as error:
        opening.set_exception(error)

    def open_frames(wakers: ExitStack) -> AbstractContextManager[Iterator[Frame]]:
        opened = _opened(opening.result())
        return _frames_of(stream, opened, WHOLE, opened is not source, wakers)

    return open_frames


@contextmanager
def _frames_of(
    stream: Stream, source: Iterable[Pixels | Frame], span: TimeSpan, is_ours: bool, wakers: ExitStack
) -> Iterator[Iterator[Frame]]:
    """The frames within the span. The thread that reads a file also closes it, so never in mid-read."""
    stream.is_live = getattr(source, "is_live", False)
    stream.is_stored = isinstance(source, Source) and source.is_stored
    stream.reuses_memory = not isinstance(source, Source | Sequence)
    with ExitStack() as stack:
        if is_ours and isinstance(source, Source):
            # Closing a live one wakes the thread that is waiting for its next frame.
            (wakers if source.is_live else stack).enter_context(source)
            span = WHOLE if source.span == span else span
        yield stack.enter_context(closing(frames_within(source, span)))


def frames_within(source: Iterable[Pixels | Frame], span: TimeSpan) -> Generator[Frame, None, None]:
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
