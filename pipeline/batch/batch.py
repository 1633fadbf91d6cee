"""`Batch`: every frame of many files through one pipeline, and into files."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vulcam.errors import UsageError
from vulcam.models.folders import card_beside
from vulcam.pipeline.batch.chunks import work_in_pool
from vulcam.pipeline.batch.description import RunDescription, describe_run
from vulcam.pipeline.batch.inputs import find_inputs, version_of
from vulcam.pipeline.batch.jobs import FileJob
from vulcam.pipeline.batch.plan import SHOWING_ANGLES, SHOWING_COUNTS, Destinations, OutputPaths
from vulcam.pipeline.batch.record import ResumeRecord
from vulcam.pipeline.batch.resumption import ResumeState, earlier_outputs
from vulcam.pipeline.batch.runner import BatchRunner, Progress, Summary
from vulcam.pipeline.batch.work import work_on
from vulcam.pipeline.reports.plot import require_matplotlib
from vulcam.pipeline.sinks.file import check_not_held, writing
from vulcam.pipeline.sinks.registry import NEEDS_CAMERAS, SINKS, sink_class
from vulcam.pipeline.sinks.sink import Sink
from vulcam.pipeline.sinks.table import is_stream
from vulcam.pipeline.sources.span import WHOLE, TimeSpan

if TYPE_CHECKING:
    from vulcam.pipeline.batch.crew import Crew
    from vulcam.pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)


class Batch:
    """`vulcam run` from Python. It finds its inputs when it is made, before a model needs to be loaded."""

    def __init__(
        self,
        inputs: Sequence[str | os.PathLike[str]],
        to: Destinations,
        *,
        span: TimeSpan = WHOLE,
        overwrite: bool = False,
        resume: bool = False,
        spare: Sequence[Path] = (),
    ) -> None:
        """`spare` are further files that must never be replaced."""
        self._spare = spare
        self.to, self.span, self.overwrite, self.resume = to, span, overwrite, resume
        places = to.places.values()
        is_output = earlier_outputs(ResumeRecord(to.places).entries(), places)
        self.inputs, self._missing = find_inputs(inputs, places, is_output)
        if not self.inputs:
            raise self._missing[0] if self._missing else UsageError("Name at least one input.")
        self._is_one_file = list(map(Path, inputs)) == [self.inputs[0].path]

    def run(
        self,
        pipeline: "Pipeline",
        sinks: Sequence[Sink] = (),
        on_progress: Callable[[Progress], None] = lambda progress: None,
        crew: "Crew | None" = None,
        summaries: Sequence[Summary] = (),
    ) -> Progress:
        """Do the work, with only the outputs that are needed. `sinks` get every result as well.

        An input that cannot be read or encoded is logged and listed in the report. A full disk ends the run.
        A `crew` shares the files among processes or machines. `sinks` then get no masks or pictures.
        """
        if "trc" in self.to.places:
            raise UsageError(NEEDS_CAMERAS)
        pipeline = self._variant_of(pipeline, lists_things=bool(sinks or summaries))
        for summary in summaries:
            summary.check(pipeline)
        to, record = self.to, ResumeRecord(self.to.places)
        transparent = "transparent" in pipeline.settings.effects
        options = sink_options(pipeline, to.places)
        with ExitStack() as cleanup:
            with writing(" or ".join(map(str, to.places.values()))):
                plan = OutputPaths(self.inputs, to, is_one_file=self._is_one_file, transparent=transparent)
                cleanup.enter_context(plan.lock())
                # What is there now will be cleared for replacing. What comes later is not.
                occupied = {task.input for task in plan.tasks if plan.existing(task) or plan.leftovers(task)}
                plan.check_spares(
                    [*(file.path for file in self.inputs), *files_read_by(pipeline), *self._spare]
                )
                pipeline, before, now = self._descriptions(pipeline, record)
                keys = {summary.key for summary in summaries}
                earlier = ResumeState(plan, record.entries(), before, now, keys, resume=self.resume)
            if not self.overwrite:
                earlier.check_free()
            tasks = [task for task in plan.tasks if not earlier.finished(task)]
            check_not_held(plan.replaced(tasks))
            jobs = [
                FileJob(task, self.span, to.mask_kind, task.input in occupied, to.mute, options)
                for task in tasks
            ]
            places = [place for place in to.places.values() if not is_stream(place)]
            pool = cleanup.enter_context(crew.start(pipeline, jobs, places)) if crew and jobs else None
            tables = {}
            for name, path in plan.tables.items():
                writer, more = sink_class(SINKS[name].writer), options.get(name, {})
                tables[name] = writer(path, overwrite=True, earlier=earlier.lines(name), **more)
                cleanup.callback(tables[name].abandon)
            record.begin(now, earlier.entries())
            progress = Progress(len(plan.tasks) + len(self._missing), len(self._missing), pipeline=pipeline)
            runner = BatchRunner(record, earlier, tables, sinks, summaries, progress, on_progress)
            runner.skip_finished(plan.tasks)
            for error in self._missing:
                progress.fail(error)
            events = work_in_pool(pool, jobs) if pool else work_on(pipeline, jobs, keeps_pictures=bool(sinks))
            runner.run(jobs, cleanup.enter_context(closing(events)))
        return progress

    def _descriptions(
        self, pipeline: "Pipeline", record: ResumeRecord
    ) -> tuple["Pipeline", RunDescription | None, RunDescription]:
        """The pipeline to use, the last run's description, and this one's.

        A resumed run keeps the defaults that it was begun with, where a later release has changed them.
        """
        settings, places = pipeline.settings, self.to.places.keys()
        angles = settings.angle if places & {*SHOWING_ANGLES} else ()
        counts = settings.count if places & {*SHOWING_COUNTS} else ()
        now = describe_run(pipeline, self.span, self.to.mask_kind, angles, counts, mute=self.to.mute)
        before = record.description(pipeline, now)
        if before and self.resume:
            kept = {name: value for name, value in before.old_defaults.items() if name not in now.settings}
            continued = replace(now, settings=now.settings | kept, old_defaults=kept)
            if kept and not before.differences(continued):
                told = ", ".join(f"{name} = {value}" for name, value in kept.items())
                logger.info("Continuing with %s, the default when this run was begun.", told)
                return pipeline.variant(**kept), before, continued
        return pipeline, before, now

    def _variant_of(self, pipeline: "Pipeline", lists_things: bool) -> "Pipeline":
        """One that gives what the destinations need. The caller's pipeline keeps its settings."""
        model_set, places = pipeline._model_set, self.to.places
        settings = pipeline.settings.changed(angle=[*pipeline.settings.angle, *self.to.angles])
        specs = [SINKS[name] for name in places]
        lists_things |= any(spec.writer and not (spec.needs_picture or spec.measures) for spec in specs)
        outputs = [
            *model_set.listed_kinds(settings) * lists_things,
            *[self.to.mask_kind] * ("masks" in places),
        ]
        effect, is_shown = settings.effect, any(spec.needs_picture for spec in specs)
        # Whoever gives one of these expects covers, and must not get a video without any.
        for_covers = {
            "review": "review" in places,
            "uncover": settings.uncover,
            "cover": settings.cover != "fill",
        }
        if "anonymise" not in settings.effects and (name := next(filter(for_covers.get, for_covers), None)):
            raise UsageError(f"--{name} is for the covers of anonymise. Add --effect anonymise.")
        if settings.uncover is not None and len(self.inputs) + len(self._missing) > 1:
            raise UsageError(
                "--uncover is for one input, since an id is somebody else in each. Name only one."
            )
        if is_shown and not settings.effects:
            effect = model_set.overlay(settings)
        elif settings.effects and not is_shown:
            logger.warning("Effects show only in the video or picture of -o, and there is none.")
        if is_shown and settings.angle and "angles" not in effect and not places.keys() & {"csv", "plot"}:
            logger.warning("These effects draw no angles. Add --effect angles.")
        pictures, rig = None if is_shown else (), settings.rig or "animation" in places
        return pipeline.variant(
            outputs=outputs, effect=effect, pictures=pictures, rig=rig, angle=settings.angle
        )


def sink_options(pipeline: "Pipeline", names: Collection[str]) -> dict[str, dict[str, Any]]:
    """The keywords of the sinks that measure. Raises `UsageError` if one of `names` cannot do its work."""
    settings = pipeline.settings
    if "reps" in names and not settings.count:
        raise UsageError("--reps lists the repetitions of a joint. Name one, as in --count left_knee.")
    if "plot" in names:
        if not settings.joints:
            raise UsageError("--plot draws the angles of joints. Name one with --angle or --count.")
        require_matplotlib()
    angles, counts = {"angles": pipeline._resolved.angles(settings.angle)}, {"counts": settings.count}
    return {"csv": angles, "reps": counts, "plot": angles | counts}


def files_read_by(pipeline: "Pipeline") -> list[Path]:
    """The models, their cards and the background, as far as those are files."""
    files, cards = [Path(model.name) for model in pipeline.models], pipeline.settings.card
    named = [*files, *map(card_beside, files), pipeline.settings.background]
    named += cards if isinstance(cards, list | tuple) else [cards]
    return [Path(name) for name in named if isinstance(name, str | os.PathLike) and version_of(Path(name))]
