"""`vulcam run`: files in, files out."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from vulcam.app.capture.options import cameras_option, check_capture_options
from vulcam.app.decoder_file import decoder_from, decoder_importer
from vulcam.app.options import SectionedCommand, option_group, processing_options
from vulcam.app.reporting import CRASHED, exit_code
from vulcam.app.supervisor import supervised
from vulcam.backends.choice import open_ahead
from vulcam.errors import UsageError, and_list
from vulcam.pipeline.measuring.joints import parse_counts
from vulcam.pipeline.settings import MAPS
from vulcam.pipeline.sinks.registry import SINKS
from vulcam.pipeline.sources.span import TimeSpan, seconds_in

if TYPE_CHECKING:
    from vulcam.pipeline.batch.batch import Batch
    from vulcam.pipeline.batch.crew import Crew
    from vulcam.pipeline.batch.plan import Destinations
    from vulcam.pipeline.batch.runner import Progress
    from vulcam.pipeline.sinks.sink import Sink

logger = logging.getLogger(__name__)

_UNFINISHED = "Unfinished outputs end in .partial"
_RESUME = f"{_UNFINISHED}. Run the command again with --resume"
_PATH = click.Path(readable=False)  # It completes file names. Checks come later, with better advice.
_FLAGS = {name: ["-o"] * (name == "output") + [f"--{name.replace('_', '-')}"] for name in SINKS}
_sink_options = option_group(
    *(click.option(*_FLAGS[name], type=_PATH, help=spec.help) for name, spec in SINKS.items())
)


def _seconds(text: object) -> float:
    try:
        return seconds_in(str(text))
    except ValueError:
        raise ValueError(f"give seconds, such as 90.5, or [hours:]minutes:seconds, not {text!r}.") from None


@click.command(cls=SectionedCommand)
@click.argument("inputs", nargs=-1, required=True, type=_PATH)
@cameras_option
@_sink_options
@click.option(
    "--mask-kind",
    type=click.Choice(MAPS),
    default="mask",
    show_default=True,
    help="What --masks holds: the person mask, or a map of body parts, people or classes.",
)
@click.option("--mute", is_flag=True, help="Leave the sound out of the videos of -o.")
@click.option(
    "--start",
    type=_seconds,
    metavar="TIME",
    default=0.0,
    help="Begin this far into each video: 90.5 or 1:30.5.",
)
@click.option("--end", type=_seconds, metavar="TIME", default=inf, help="Stop this far into each video.")
@click.option("--every", type=int, default=1, metavar="N", help="Take only every Nth frame.")
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist. Inputs are never replaced.")
@click.option("--resume", is_flag=True, help="Skip the inputs that a run with the same options finished.")
@click.option(
    "--processes",
    type=click.IntRange(1),
    metavar="N",
    help="Share the files among this many processes.  [default: to suit the cores and the work]",
)
@click.option(
    "--gpus",
    metavar="all|N,N",
    help="Share the files among this machine's GPUs, or those with these numbers.",
)
@click.option("--ray", metavar="HOST:PORT|auto", help="Share the files among the nodes of your Ray cluster.")
@processing_options
@supervised(restart=False, advice=f"{_RESUME}, and with --backend cpu if it crashes again.")
def run(
    inputs: tuple[str, ...], model: tuple[str, ...], overwrite: bool, resume: bool, **options: Any
) -> None:
    """Process videos and pictures: every frame, in order.

    INPUTS are files, folders or patterns. With -o and no --effect, skeletons or boxes are drawn.

    \b
    Examples:
      vulcam run clip.mp4 -o skeletons.mp4 --json poses.jsonl
      vulcam run call.mp4 -o blurred.mp4 --effect blur
      vulcam run squats.mp4 --single --count left_knee --reps reps.csv --plot knee.png
      vulcam run phone/ --csv poses.csv --masks masks/ --resume
      vulcam run left.mp4 right.mp4 --cameras cameras.toml --animation walk.glb
    """
    check_capture_options(context := click.get_current_context())
    if options["gpus"] is None and options["ray"] is None:
        open_ahead(options["backend"], options["adapter"])
    from vulcam.app.counting import RepetitionSummary
    from vulcam.pipeline.avatar.vmc import VmcSink
    from vulcam.pipeline.batch.plan import Destinations
    from vulcam.pipeline.pipeline import Pipeline
    from vulcam.pipeline.scheduling.pool import WorkerLostError
    from vulcam.pipeline.sinks.table import is_stream

    to = Destinations(**{name: options.pop(name) for name in (*SINKS, "mask_kind", "mute")})
    if context.get_parameter_source("angle") is ParameterSource.COMMANDLINE:
        to.require_use_for_angles()
    span = TimeSpan(*map(options.pop, ("start", "end", "every")))
    osc, osc_format, vmc = map(options.pop, ("osc", "osc_format", "vmc"))
    processes, gpus, ray, cameras = map(options.pop, ("processes", "gpus", "ray", "cameras"))
    to_stderr = any(map(is_stream, to.places.values()))
    counts = [RepetitionSummary(text, to_stderr=to_stderr) for text in parse_counts(options["count"])]
    if not (to.places or osc or vmc or counts):
        flags = ", ".join(flags[0] for flags in _FLAGS.values())
        raise UsageError(f"There is nothing to write. Add {flags}, --count, --osc or --vmc.")
    config = context.meta.get("config")
    new_batch, new_osc_sink = _classes_for(cameras, osc_format)
    spare = [config] if config else []
    batch = new_batch(inputs, to, span=span, overwrite=overwrite, resume=resume, spare=spare)
    started = time.perf_counter()
    with ExitStack() as cleanup:
        sinks: list[Sink] = [
            *(cleanup.enter_context(closing(new_osc_sink(address))) for address in dict.fromkeys(osc)),
            *(cleanup.enter_context(closing(VmcSink(address))) for address in dict.fromkeys(vmc)),
        ]
        options["rig"] = bool(vmc)
        options["decoder"] = decoder_from(options["decoder"])
        crew, placement = _crew(processes, gpus, ray, options, has_receivers=bool(sinks))
        # The batch asks for what its destinations need, so no other model is loaded.
        pipeline = cleanup.enter_context(Pipeline(model, outputs=(), pictures=(), **options | placement))
        try:
            with _progress_bar(names_pipeline=gpus is None and ray is None) as show:
                report = batch.run(pipeline, sinks, show, crew, counts)
        except KeyboardInterrupt:
            logger.info("Stopped. %s.", _UNFINISHED if cameras else _RESUME)
            raise
        except WorkerLostError as error:
            logger.error("%s", error)
            raise click.exceptions.Exit(CRASHED) from None
    if report.inputs > 1 or not report.failures:
        logger.info("%s", _summary(report, time.perf_counter() - started))
    if report.frames and not report.failures:
        _name_outputs(to, is_anonymised="anonymise" in pipeline.settings.effects)
    if report.failures:
        raise click.exceptions.Exit(exit_code(report.failures[0]))


def _classes_for(
    cameras: Path | None, osc_format: str
) -> tuple[Callable[..., "Batch"], Callable[[str], "Sink"]]:
    """What makes the batch, and a sink for each address of `--osc`."""
    if cameras:
        from vulcam.pipeline.room.batch import CaptureBatch
        from vulcam.pipeline.room.osc import TakeOscSink

        return partial(CaptureBatch, cameras=cameras), TakeOscSink
    from vulcam.pipeline.batch.batch import Batch
    from vulcam.pipeline.sinks.osc import OscSink

    return Batch, partial(OscSink, format=osc_format)


def _crew(
    processes: int | None, gpus: str | None, ray: str | None, settings: dict[str, Any], *, has_receivers: bool
) -> tuple["Crew", dict[str, Any]]:
    """The workers, and the settings that say where the run's own pipeline is, which only checks the work."""
    from vulcam.pipeline.batch.crew import GpuCrew, ProcessCrew

    if sum(each is not None for each in (gpus, ray, settings["adapter"])) > 1:
        raise UsageError("--gpus, --ray and --adapter each choose where the work is done. Give only one.")
    if ray is not None:
        from vulcam.pipeline.batch.cluster import RayCrew

        if processes:
            raise UsageError(
                "With --ray, the cluster's GPUs and cores set the number of workers. Drop --processes."
            )
        return RayCrew(ray, settings["backend"]), {"backend": "cpu"}
    adapters: list[str | int] = []
    if gpus is not None:
        if not gpus or settings["backend"] == "cpu":
            raise UsageError(
                "--gpus takes all, or numbers from `vulcam devices`, and a backend other than cpu."
            )
        adapters = GpuCrew(() if gpus == "all" else gpus.split(",")).adapters
    # A decoder may keep state of its own, and OSC's receivers want results as they come.
    if settings["decoder"] or has_receivers:
        processes = processes or len(adapters) or 1
    crew = ProcessCrew(processes, adapters, decoder_importer() if callable(settings["decoder"]) else None)
    return crew, {"adapter": adapters[0]} if adapters else {}


@contextmanager
def _progress_bar(*, names_pipeline: bool) -> Iterator[Callable[["Progress"], None]]:
    """On a terminal: the frames of a single video, or else the files, with the current one's share."""
    from tqdm import tqdm

    with tqdm(unit="frame", disable=None, leave=False, dynamic_ncols=True, delay=0.2, miniters=0) as bar:

        def show(progress: "Progress") -> None:
            nonlocal names_pipeline
            if names_pipeline and progress.frames:  # No sooner: a failure to start is the only line.
                names_pipeline = False
                logger.info("Running %s", progress.pipeline)
            if progress.inputs == 1:
                bar.total = progress.current_length
                bar.update(progress.current_frames - bar.n)
            else:
                bar.total, bar.bar_format = progress.inputs, "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
                bar.postfix = f"file {progress.done + 1} of {progress.inputs}, {progress.frames} frames"
                share = min(progress.current_frames / (progress.current_length or inf), 0.99)
                bar.update(progress.done + share - bar.n)

        yield show


def _summary(report: "Progress", seconds: float) -> str:
    text = f"{report.frames} frame{'s' * (report.frames != 1)} in {seconds:.1f} s."
    if report.skipped:
        text += f" Skipped {report.skipped} of {report.inputs} inputs, finished earlier."
    if report.failures:
        text += f" {len(report.failures)} of {report.inputs} inputs failed or were damaged."
    return text


def _name_outputs(to: "Destinations", *, is_anonymised: bool) -> None:
    """Those that exist: a file of one person's motion is not written if nobody was seen."""
    if written := [str(path) for path in to.places.values() if path.is_file() or path.is_dir()]:
        logger.info("Wrote %s.", and_list(written))
    if is_anonymised and "output" in to.places and "review" not in to.places:
        logger.info("A head can be missed. Look before you publish: --review lists the frames to check.")
