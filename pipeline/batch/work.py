"""The work on input files: several are decoded at once, and their frames share the networks' batches.

`work_on` takes plain values and a pipeline, so a run's own thread, a thread for each GPU and Ray's actors
all call it. Which frames share a batch follows from the files alone, never from the machine's speed.
"""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING

from vulcam.pipeline.batch.file_outputs import FileOutputs
from vulcam.pipeline.batch.inputs import version_of
from vulcam.pipeline.batch.jobs import FileEvent, FileJob, FileOutcome, FileProgress
from vulcam.pipeline.batch.open_file import OpenFile
from vulcam.pipeline.batch.spool import in_order
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.rounds import Arrival, Ending, in_rounds
from vulcam.pipeline.sources.source import Source
from vulcam.threads import ThreadPool

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline

_ROUND_FRAMES = 16  # on a GPU. onnxruntime gains nothing from batches, so there a round is one frame.
_ROUND_PIXELS = 16 * 1920 * 1080  # A round ends with the frame that takes it past this.
_FRAMES_OF_ONE_VIDEO = 8
_MOST_VIDEOS = 4
_MOST_FILES_AHEAD = 256  # of the first that is unfinished, whose rows they must wait for
_PIXELS_PER_BYTE = 4  # in a camera's JPEG
_PICTURE_THREADS = min(os.cpu_count() or 1, 8)


def work_on(
    pipeline: "Pipeline", jobs: Iterable[FileJob], *, keeps_pictures: bool = False
) -> Generator[FileEvent, None, None]:
    """All the events of the first job, then those of the second, and so on. Errors are in the outcomes.

    A result that has to wait its turn loses its masks and pictures. With `keeps_pictures`, none has to.
    """
    with ExitStack() as cleanup:
        writers = cleanup.enter_context(ThreadPool(_PICTURE_THREADS, "vulcam-writer"))
        intake = _Intake(pipeline, jobs, 1 if keeps_pictures else _MOST_VIDEOS)
        cleanup.callback(intake.close)
        yield from in_order(_events(pipeline, intake, writers, waits=keeps_pictures))


def _events(
    pipeline: "Pipeline", intake: "_Intake", writers: ThreadPool, waits: bool
) -> Iterator[tuple[int, FileEvent]]:
    finishing: deque[tuple[int, Future[FileOutcome]]] = deque()
    file: OpenFile
    for file, event in in_rounds(pipeline.programs, intake.rounds()):
        if file not in intake.files:  # Its own outputs have failed.
            continue
        ending = event if isinstance(event, Ending) else None
        if isinstance(event, Result):
            if not file.outputs.has_begun:
                yield file.number, FileProgress(file.length)
            yield file.number, event
            try:
                file.outputs.write(event)
                ending = None if file.is_video else Ending()
            except Exception as error:
                ending = Ending(error)
        if ending:
            intake.files.remove(file)
            if file.outputs.job.task.outputs:
                finishing.append((file.number, writers.submit(file.finish, ending.error)))
            else:
                yield file.number, file.finish(ending.error)
        while finishing and (waits or finishing[0][1].done() or len(finishing) > _PICTURE_THREADS):
            number, outcome = finishing.popleft()
            yield number, outcome.result()
    for number, outcome in finishing:
        yield number, outcome.result()


class _Intake:
    """Opens the jobs' files in order, and deals their frames into rounds."""

    def __init__(self, pipeline: "Pipeline", jobs: Iterable[FileJob], most_videos: int) -> None:
        #: Those that are open, oldest first. Whoever takes one out must finish it.
        self.files: list[OpenFile] = []
        self._jobs, self._takes_turns = enumerate(jobs), most_videos == 1
        self._most_videos = most_videos
        self._most_frames = _ROUND_FRAMES if pipeline.choice.gpu else 1
        self._readers = ThreadPool(_PICTURE_THREADS, "vulcam-reader")
        self._coming: deque[tuple[int, FileOutputs, Future[Source] | None]] = deque()
        self._picture_pixels = _ROUND_PIXELS // 4  # of the largest lately; at first, a guess
        self._is_transparent = "transparent" in pipeline.settings.effects
        self._variant = cache(lambda forms: pipeline.variant(pictures=forms))

    def rounds(self) -> Iterator[Iterator[Arrival]]:
        self._read_ahead()
        while self._coming or self.files:
            yield self._round()

    def close(self) -> None:
        self._readers.shutdown(cancel_futures=True)
        with ExitStack() as stack:
            for file in self.files:
                stack.callback(file.close)

    def _round(self) -> Iterator[Arrival]:
        frames = pixels = 0
        for file in self._turns():
            yield file, (arrival := file.next_arrival())
            if isinstance(arrival, Frame):
                frames, pixels = frames + 1, pixels + file.pixels
                if not file.is_video:
                    self._note_picture(file.pixels)
            if frames >= self._most_frames or pixels >= _ROUND_PIXELS:
                break
        self._read_ahead()

    def _turns(self) -> Iterator[OpenFile]:
        """The files that give the next frames: each open video, then new files, then the videos again."""
        yield from self._videos()
        while self._coming and self._may_open(self._coming[0][0]):
            number, outputs, picture = self._coming.popleft()
            job = outputs.job
            is_bgr = job.task.input.is_picture or self._is_transparent
            forms = () if "output" not in job.task.outputs else ("bgr",) if is_bgr else ("i420",)
            self.files.append(file := OpenFile(number, outputs, self._variant(forms), picture))
            yield file
            if not self._coming:
                self._read_ahead()
        for _ in range(_FRAMES_OF_ONE_VIDEO - 1):
            yield from self._videos()

    def _videos(self) -> list[OpenFile]:
        return [file for file in self.files if not file.is_read]

    def _may_open(self, number: int) -> bool:
        if self._takes_turns and any(file.is_video for file in self.files):
            return False
        is_near = not self.files or number - self.files[0].number < _MOST_FILES_AHEAD
        return is_near and len(self._videos()) < self._most_videos

    def _read_ahead(self) -> None:
        """Up to two rounds of pictures. Until one is decoded, its file's size stands for its own."""
        while len(self._coming) < 2 + 2 * min(_ROUND_PIXELS // self._picture_pixels, self._most_frames):
            if (following := next(self._jobs, None)) is None:
                return
            number, job = following
            outputs, picture = FileOutputs(job), None
            if job.task.input.is_picture:
                picture = self._readers.submit(outputs.open_source)
                self._note_picture(_PIXELS_PER_BYTE * sum(version_of(job.task.input.path)[:1]))
            self._coming.append((number, outputs, picture))

    def _note_picture(self, pixels: int) -> None:
        self._picture_pixels = max(pixels, self._picture_pixels * 9 // 10, 1)
