"""The work on input files: several are decoded at once, and their frames share the networks' batches.

`work_on` takes plain values and a pipeline, so a run's own process and every kind of worker call it.
"""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import cache
from typing import TYPE_CHECKING

from vulcam.pipeline.batch.file_outputs import FileOutputs
from vulcam.pipeline.batch.inputs import version_of
from vulcam.pipeline.batch.jobs import FileEvent, FileJob, FileOutcome, FileProgress
from vulcam.pipeline.batch.spool import in_order
from vulcam.pipeline.frame import weight_of
from vulcam.pipeline.loop import FrameLoop
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.reading import Intake
from vulcam.pipeline.sinks.registry import SINKS
from vulcam.pipeline.sources.source import Source
from vulcam.pipeline.stream import Ending, Stream
from vulcam.threads import ThreadPool

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline

_MOST_VIDEOS = 4
_MOST_FILES_AHEAD = 256  # of the first that is unfinished, whose rows they must wait for
_PIXELS_PER_BYTE = 4  # in a camera's JPEG
_WRITERS = min(os.cpu_count() or 1, 8)


def work_on(
    pipeline: "Pipeline", jobs: Iterable[FileJob], *, keeps_pictures: bool = False
) -> Generator[FileEvent, None, None]:
    """All the events of the first job, then those of the second, and so on. Errors are in the outcomes.

    A result that has to wait its turn loses its masks and pictures. With `keeps_pictures`, none has to.
    """
    files = _OpenFiles(pipeline, jobs, 1 if keeps_pictures else _MOST_VIDEOS)
    with ThreadPool(_WRITERS, "vulcam-writer") as writers, closing(files):
        yield from in_order(_events(files, writers, waits=keeps_pictures))


def _events(files: "_OpenFiles", writers: ThreadPool, waits: bool) -> Iterator[tuple[int, FileEvent]]:
    finishing: deque[tuple[int, Future[FileOutcome]]] = deque()
    for stream, event in FrameLoop("ahead").run(files.intake.batches(files.open_more)):
        if (file := files.unfinished.get(stream)) is None:  # Its own outputs have failed.
            continue
        if isinstance(event, Result):
            if not file.outputs.has_begun:
                yield file.number, FileProgress(file.length)
                files.note_size(file, event.width * event.height)
            yield file.number, event
            try:
                file.outputs.write(event)
            except Exception as error:
                event = Ending(stream, error)
        if isinstance(event, Ending):
            files.stop_reading(stream)
            finishing.append((file.number, writers.submit(file.outputs.finish, event.error)))
        while finishing and (waits or finishing[0][1].done() or len(finishing) > _WRITERS):
            number, outcome = finishing.popleft()
            yield number, outcome.result()
    for number, outcome in finishing:
        yield number, outcome.result()


class OpenFile:
    """One input while it is worked on."""

    def __init__(self, number: int, job: FileJob, stream: Stream) -> None:
        self.number, self.outputs, self._stream = number, FileOutputs(job), stream
        self.is_video = not job.task.input.is_picture
        #: A video's frames, roughly, once it is open.
        self.length: int | None = None

    def frames(self, wakers: ExitStack) -> Source:
        """Open it, on its reader's thread."""
        source = self.outputs.open_source()
        if self.is_video:
            self.length, self._stream.is_stored = source.frame_count, source.is_stored
        return source


class _OpenFiles:
    """Opens the jobs' files in order, as many at a time as keep the batches full."""

    def __init__(self, pipeline: "Pipeline", jobs: Iterable[FileJob], max_videos: int) -> None:
        self._batch_weight = pipeline._resolved.batch_weight
        self.intake = Intake(self._batch_weight, waits=True)
        #: Whoever takes one out must finish it.
        self.unfinished: dict[Stream, OpenFile] = {}
        self._coming, self._max_videos = deque(enumerate(jobs)), max_videos
        self._picture_weight = self._batch_weight / 4  # of the largest lately; at first, a guess
        self._is_transparent = "transparent" in pipeline.settings.effects
        self._variant = cache(lambda forms: pipeline.variant(pictures=forms))

    def open_more(self) -> None:
        while self._coming and self._has_room(*self._coming[0]):
            number, job = self._coming.popleft()
            is_picture = job.task.input.is_picture
            form = "bgr" if is_picture or self._is_transparent else "i420"
            is_shown = any(SINKS[name].needs_picture for name in job.task.outputs)
            pipeline = self._variant((form,) if is_shown else ())
            stream = pipeline._new_stream(remembers=not is_picture)
            file = self.unfinished[stream] = OpenFile(number, job, stream)
            # Until a picture is decoded, its file's size stands for its own.
            self.note_size(file, _PIXELS_PER_BYTE * sum(version_of(job.task.input.path)[:1]))
            self.intake.open(stream, file.frames)

    def note_size(self, file: OpenFile, pixels: int) -> None:
        if not file.is_video:
            self._picture_weight = max(weight_of(pixels), 0.9 * self._picture_weight)

    def stop_reading(self, stream: Stream) -> None:
        del self.unfinished[stream]
        stream.close()

    def close(self) -> None:
        self.intake.close()
        with ExitStack() as stack:
            for file in self.unfinished.values():
                stack.callback(file.outputs.close)

    def _has_room(self, number: int, job: FileJob) -> bool:
        if not job.task.input.path.is_file():  # A pipe's writer may still be filling an earlier one.
            return not self.intake.readers
        reading = [file for reader in self.intake.readers if (file := self.unfinished.get(reader.stream))]
        videos = sum([file.is_video for file in reading])
        is_near = number - min([file.number for file in reading], default=number) < _MOST_FILES_AHEAD
        is_light = (len(reading) - videos - 2) * self._picture_weight < self._batch_weight
        return is_near and is_light and videos < self._max_videos
