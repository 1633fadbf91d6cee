"""`OpenFile`: one input while it is worked on, with the video, picture and masks that are its alone."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from vulcam.pipeline.batch.inputs import sample_of, version_of
from vulcam.pipeline.batch.jobs import FileJob, FileOutcome
from vulcam.pipeline.batch.record import RecordEntry
from vulcam.pipeline.batch.runner import partial_on_exit
from vulcam.pipeline.frame import Frame, Frames
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.rounds import Ending, Participant
from vulcam.pipeline.scheduling.schedules import prefetched
from vulcam.pipeline.sinks.file import FileSink
from vulcam.pipeline.sinks.mot import MotSink
from vulcam.pipeline.sinks.pictures import PictureSink, SeriesSink
from vulcam.pipeline.sinks.video import VideoSink
from vulcam.pipeline.sources.video import VideoSource

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline
    from vulcam.pipeline.sources.picture import PictureSource

#: A picture, with its entry from before it was read.
ReadPicture = tuple[RecordEntry, "PictureSource"]


def read_picture(job: FileJob) -> ReadPicture:
    from vulcam.pipeline.sources.picture import PictureSource  # Videos start sooner without Pillow.

    return _entry_for(job), PictureSource(job.task.input.path)


class OpenFile(Participant):
    """`picture` is being read by another thread. Without one, the input is a video."""

    def __init__(
        self, number: int, job: FileJob, pipeline: "Pipeline", picture: Future[ReadPicture] | None
    ) -> None:
        self.number, self.job, self.is_video = number, job, picture is None
        #: Of its latest frame.
        self.pixels = 0
        self.length: int | None = None
        self.is_read = self.has_begun = False
        self._cleanup, self._sinks = ExitStack(), list[FileSink]()
        self._unwritten: list[Result] = []
        self._source: VideoSource | PictureSource
        self._frames: Iterator[Frame] = iter(())
        self._failure: Exception | None = None
        try:
            self._entry, self._source = picture.result() if picture else (_entry_for(job), self._open_video())
            self._frames = self._read()
        except Exception as error:
            self._failure = error
        is_stored = self.is_video and not self._failure and self._source.is_stored
        super().__init__(pipeline.new_stream(remembers=self.is_video, looks_ahead=is_stored))

    def next_arrival(self) -> Frame | Ending:
        """This waits for the decoder."""
        try:
            frame = None if self.delay.has_ended else next(self._frames, None)
        except Exception as error:
            frame, self._failure = None, error
        if frame is None:
            self.is_read = True
            return Ending(self._failure)
        self.pixels, self.is_read = frame.width * frame.height, not self.is_video
        return frame

    def write(self, result: Result) -> None:
        """A video's sinks encode on threads of their own. A picture waits for `finish`."""
        self.has_begun = True
        if self.is_video:
            self._write(result)
        else:
            self._unwritten.append(result)

    def finish(self, error: Exception | None) -> FileOutcome:
        """Any thread may call it. It leaves what was written readable, under partial names."""
        try:
            with self._cleanup:
                if error:
                    raise error
                while self._unwritten:
                    self._write(self._unwritten.pop())
                renames: dict[Path, Path] = {}
                for sink in self._sinks:  # A video's sink may yet find its sound damaged.
                    sink.stop()
                    renames |= sink.renames()
                return FileOutcome(replace(self._entry, damage=self._source.damage), renames)
        except Exception as failure:
            return FileOutcome.failed(failure, has_begun=self.has_begun)

    def close(self) -> None:
        self._cleanup.close()

    def _open_video(self) -> VideoSource:
        video = self._cleanup.enter_context(VideoSource(self.job.task.input.path, self.job.span))
        self.length = video.frame_count
        return video

    def _read(self) -> Iterator[Frame]:
        task, overwrite, cleanup = self.job.task, self.job.overwrite, self._cleanup
        video = self._source if isinstance(self._source, VideoSource) else None

        def add(sink: FileSink) -> None:
            self._sinks.append(partial_on_exit(cleanup, sink))

        if task.picture and video:
            add(VideoSink(task.picture, video, overwrite=overwrite))
        elif task.picture:
            add(PictureSink(task.picture, overwrite=overwrite))
        if task.masks:
            add((SeriesSink if video else PictureSink)(task.masks, self.job.mask_kind, overwrite=overwrite))
        if task.tracks:
            add(MotSink(task.tracks, overwrite=overwrite))
        frames: Frames = (frame for frame in self._source)
        return cleanup.enter_context(closing(prefetched(frames))) if video else frames

    def _write(self, result: Result) -> None:
        for sink in self._sinks:
            sink.write(self.job.task.input.path.as_posix(), result)


def _entry_for(job: FileJob) -> RecordEntry:
    file = job.task.input
    return RecordEntry(file.key, version_of(file.path), name=file.path.name, sample=sample_of(file.path))
