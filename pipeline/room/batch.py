"""`CaptureBatch`: the files of several cameras in, and one set of files in metres out."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from vulcam.errors import SourceError, UsageError
from vulcam.pipeline.batch.batch import Batch, files_read_by, sink_options
from vulcam.pipeline.batch.plan import Destinations, OutputPaths
from vulcam.pipeline.batch.runner import Progress, Summary
from vulcam.pipeline.cameras.files import read_cameras
from vulcam.pipeline.capture.streaming import capture
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.room.montage import Montage, MontageSink, for_views
from vulcam.pipeline.room.table import TakeCsvSink
from vulcam.pipeline.sinks.file import FileSink, check_not_held, publish, refuse_to_replace, writing
from vulcam.pipeline.sinks.registry import SINKS, sink_class
from vulcam.pipeline.sinks.sink import Sink
from vulcam.pipeline.sinks.video import VideoSink
from vulcam.pipeline.sources.video import VideoSource

logger = logging.getLogger(__name__)


class CaptureBatch(Batch):
    """`vulcam run --cameras`. Its outputs are named, timed and given their sound as if for the first file."""

    def __init__(
        self, inputs: Sequence[str | os.PathLike[str]], to: Destinations, cameras: Path, **options: Any
    ) -> None:
        super().__init__(inputs, to, **options)
        if self._missing:  # The others would be matched to the wrong cameras, or give less than was meant.
            raise self._missing[0]
        if picture := next((file.path for file in self.inputs if file.is_picture), None):
            raise UsageError(f"--cameras takes videos, and {picture} is a picture. Name each camera's video.")
        if len(self.inputs) < 2:
            raise UsageError(f"--cameras takes two or more videos, and there is only {self.inputs[0].path}.")
        self._cameras, self._spare = read_cameras(cameras), [*self._spare, cameras]

    def run(
        self,
        pipeline: Pipeline,
        sinks: Sequence[Sink] = (),
        on_progress: Callable[[Progress], None] = lambda progress: None,
        crew: Any = None,
        summaries: Sequence[Summary] = (),
    ) -> Progress:
        """`sinks` and `summaries` get takes. No `crew` can share the work, since a take needs all files."""
        pipeline = self._variant_of(pipeline, lists_things=True)
        montage, views = Montage(pipeline.settings), pipeline.variant(**for_views(pipeline.settings))
        measuring = pipeline.variant(all_keypoints=True)  # as the takes' poses are
        for summary in summaries:
            summary.check(measuring)
        options, name = sink_options(measuring, self.to.places), self.inputs[0].path.as_posix()
        with ExitStack() as cleanup:
            plan = self._plan(pipeline, cleanup)
            first = cleanup.enter_context(VideoSource(self.inputs[0].path, self.span))
            videos = [first, *(cleanup.enter_context(VideoSource(file.path)) for file in self.inputs[1:])]
            files = dict(self._open_files(plan, options, first, cleanup))
            writers: list[Any] = [
                MontageSink(sink, montage) if kind == "output" else sink for kind, sink in files.items()
            ]
            progress = Progress(1, current_length=first.frame_count, pipeline=views.variant(rig=False))
            take: Any
            for take in cleanup.enter_context(closing(capture(views, videos, self._cameras))):
                for sink in (*sinks, *writers):
                    sink.write(name, take)
                for summary in summaries:
                    summary.add(take)
                progress.current_frames = progress.frames = progress.frames + 1
                on_progress(progress)
            renames = {old: new for sink in files.values() for old, new in sink.stop().items()}
            publish(renames, overwrite=self.overwrite)
            if stale := sorted({*plan.existing(plan.tasks[0])} - {*renames.values()}):
                logger.warning(
                    "Not from this run, but named like its outputs: %s.", ", ".join(map(str, stale))
                )
        # A damaged video has logged its own warning, but must still set the exit code.
        progress.failures += [SourceError(f"{each.path} {each.damage}.") for each in videos if each.damage]
        for summary in summaries:
            summary.show(name, summary.take())
        return progress

    def _plan(self, pipeline: Pipeline, cleanup: ExitStack) -> OutputPaths:
        """Lock the outputs, and make sure that they may be written."""
        with writing(" or ".join(map(str, self.to.places.values()))):
            plan = OutputPaths(self.inputs[:1], self.to, is_one_file=True, transparent=False)
            cleanup.enter_context(plan.lock())
            plan.check_spares([*(file.path for file in self.inputs), *files_read_by(pipeline), *self._spare])
            taken = list(filter(os.path.lexists, plan.replaced(plan.tasks)))
        if taken and not self.overwrite:
            raise refuse_to_replace(taken[0])
        check_not_held(taken)
        return plan

    def _open_files(
        self, plan: OutputPaths, options: dict[str, dict[str, Any]], first: VideoSource, cleanup: ExitStack
    ) -> Iterator[tuple[str, FileSink]]:
        for kind, path in (plan.tables | plan.tasks[0].outputs).items():
            if kind == "output":
                sink: FileSink = VideoSink(path, first, mute=self.to.mute, overwrite=self.overwrite)
            else:
                writer = TakeCsvSink if kind == "csv" else sink_class(SINKS[kind].writer)
                sink = writer(path, overwrite=self.overwrite, **options.get(kind, {}))
            cleanup.callback(sink.abandon)
            yield kind, sink
