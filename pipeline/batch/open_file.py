"""`OpenFile`: the frames of one input, as a participant in rounds."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from vulcam.pipeline.batch.file_outputs import FileOutputs
from vulcam.pipeline.batch.jobs import FileOutcome
from vulcam.pipeline.frame import Frame, Frames
from vulcam.pipeline.scheduling.rounds import Ending, Participant
from vulcam.pipeline.scheduling.schedules import prefetched
from vulcam.pipeline.sources.source import Source

if TYPE_CHECKING:
    from vulcam.pipeline.pipeline import Pipeline


class OpenFile(Participant):
    """`picture` is being read by another thread. Without one, the input is a video."""

    def __init__(
        self, number: int, outputs: FileOutputs, pipeline: "Pipeline", picture: Future[Source] | None
    ) -> None:
        self.number, self.outputs, self.is_video = number, outputs, picture is None
        #: Of its latest frame.
        self.pixels = 0
        self.length: int | None = None
        self.is_read = is_stored = False
        self._cleanup = ExitStack()
        self._frames: Iterator[Frame] = iter(())
        self._failure: Exception | None = None
        try:
            if picture:
                self._frames = iter(picture.result())
            else:
                video = self._cleanup.enter_context(outputs.open_source())
                self.length, is_stored = video.frame_count, video.is_stored
                frames: Frames = (frame for frame in video)
                self._frames = self._cleanup.enter_context(closing(prefetched(frames)))
        except Exception as error:
            self._failure = error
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

    def finish(self, error: Exception | None) -> FileOutcome:
        self._cleanup.close()
        return self.outputs.finish(error)

    def close(self) -> None:
        with closing(self.outputs):
            self._cleanup.close()
