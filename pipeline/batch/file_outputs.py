"""`FileOutputs`: writes the files that belong to one input alone, such as its video and its masks."""

from dataclasses import replace
from typing import TYPE_CHECKING

from vulcam.pipeline.batch.inputs import sample_of, version_of
from vulcam.pipeline.batch.jobs import FileJob, FileOutcome
from vulcam.pipeline.batch.record import RecordEntry
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.file import FileSink
from vulcam.pipeline.sinks.pictures import PictureSink, SeriesSink
from vulcam.pipeline.sinks.registry import SINKS, sink_class
from vulcam.pipeline.sinks.video import VideoSink
from vulcam.pipeline.sources.video import VideoSource

if TYPE_CHECKING:
    from vulcam.pipeline.sources.picture import PictureSource


class FileOutputs:
    """Call `open_source`, then `write` each result, and `finish`. Each step may have another thread."""

    def __init__(self, job: FileJob) -> None:
        self.job, self.has_begun = job, False
        self._sinks: dict[str, FileSink] = {}
        self._picture: Result | None = None

    def open_source(self) -> "VideoSource | PictureSource":
        """Note the input's version for the resume record, and open it. The caller closes it."""
        file = self.job.task.input
        self._entry = RecordEntry(
            file.key, version_of(file.path), name=file.path.name, sample=sample_of(file.path)
        )
        if file.is_picture:
            from vulcam.pipeline.sources.picture import PictureSource  # Videos start sooner without Pillow.

            self._source: VideoSource | PictureSource = PictureSource(file.path)
        else:
            self._source = VideoSource(file.path, self.job.span)
        return self._source

    def write(self, result: Result) -> None:
        """A video's sinks encode on threads of their own. A picture is encoded in `finish`."""
        self.has_begun = True
        if self.job.task.input.is_picture:
            self._picture = result
        else:
            self._write(result)

    def finish(self, error: BaseException | None) -> FileOutcome:
        """Complete the files under their partial names. `error` is what ended the input early, or None."""
        try:
            if error:
                raise error
            if self._picture:
                self._write(self._picture)
            renames = {old: new for sink in self._sinks.values() for old, new in sink.stop().items()}
            # Only now is the damage known: a video's sink may have found some in the sound.
            return FileOutcome(replace(self._entry, damage=self._source.damage), renames)
        except Exception as failure:
            self.close()
            return FileOutcome.failed(failure, has_begun=self.has_begun)

    def close(self) -> None:
        """Give up. What was written stays readable, under partial names."""
        for sink in self._sinks.values():
            sink.abandon()

    def _write(self, result: Result) -> None:
        for name in self.job.task.outputs:
            if name not in self._sinks:
                self._sinks[name] = self._open_sink(name)
            self._sinks[name].write(self.job.task.input.path.as_posix(), result)

    def _open_sink(self, name: str) -> FileSink:
        path, overwrite = self.job.task.outputs[name], self.job.overwrite
        video = self._source if isinstance(self._source, VideoSource) else None
        if name == "output":
            return (
                VideoSink(path, video, mute=self.job.mute, overwrite=overwrite)
                if video
                else PictureSink(path, overwrite=overwrite)
            )
        if name == "masks":
            return (SeriesSink if video else PictureSink)(path, self.job.mask_kind, overwrite=overwrite)
        options = self.job.options.get(name, {})
        sink: FileSink = sink_class(SINKS[name].writer)(path, overwrite=overwrite, **options)
        return sink
