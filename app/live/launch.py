"""Starts and ends a live session. What is quickest to check comes first, and the model comes last."""

import gc
import logging
import math
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click
from click.core import ParameterSource

from vulcam.app.counting import CountPrinter, check_joints
from vulcam.app.decoder_file import decoder_from
from vulcam.app.live.controls import Controls
from vulcam.app.reporting import CRASHED, exit_code
from vulcam.app.supervisor import handed_over, restarts
from vulcam.backends.choice import choose
from vulcam.errors import DeviceError, UsageError
from vulcam.models.folders import card_beside
from vulcam.pipeline.avatar.animation import AnimationSink
from vulcam.pipeline.avatar.vmc import VmcSink
from vulcam.pipeline.cameras.files import read_cameras
from vulcam.pipeline.live.opening import open_all
from vulcam.pipeline.live.outputs import LiveOutput, Outputs, free_name
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.room.osc import TakeOscSink
from vulcam.pipeline.room.session import RoomOutputs, RoomSession
from vulcam.pipeline.room.trc import TrcSink
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sinks.clashes import check_distinct, check_spares, folded
from vulcam.pipeline.sinks.file import partial_name
from vulcam.pipeline.sinks.osc import OscSink
from vulcam.pipeline.sinks.people_files import people_files_in
from vulcam.pipeline.sinks.table import is_stream
from vulcam.pipeline.sinks.table_formats import JsonLinesSink
from vulcam.pipeline.sinks.virtual_camera import VirtualCameraSink
from vulcam.pipeline.sources.live import LiveSource

if TYPE_CHECKING:
    from vulcam.backends.device.gpu import Gpu

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 2  # after which a second Ctrl-C no longer waits for the files
_SAVED = ("camera_size", "camera_rate", "loop", "osc", "osc_format", "vmc", "virtual_camera")


@dataclass(frozen=True)
class LiveOptions:
    """The command's options that are not `Settings`."""

    sources: tuple[str, ...]
    cameras: Path | None
    model: tuple[str, ...]
    camera_size: tuple[int, int] | None
    camera_rate: float | None
    loop: bool
    frames: int | None
    budget_ms: float | None
    no_window: bool
    fullscreen: bool
    output: Path | None
    json: Path | None
    animation: Path | None
    trc: Path | None
    osc: tuple[str, ...]
    osc_format: str
    vmc: tuple[str, ...]
    virtual_camera: bool
    overwrite: bool

    def __post_init__(self) -> None:
        if self.cameras and len(self.sources) < 2:
            raise UsageError("--cameras takes two or more sources, as in `vulcam live 0 1 --cameras FILE`.")
        for name in ("virtual_camera", "budget_ms", *(() if self.cameras else ("output", "animation"))):
            if len(self.sources) > 1 and getattr(self, name):
                raise UsageError(
                    f"--{name.replace('_', '-')} is for one source. Leave it out, or name only one."
                )

    @classmethod
    def take_from(cls, given: dict[str, Any]) -> Self:
        return cls(*(given.pop(field.name) for field in fields(cls)))


def launch(options: LiveOptions, keywords: dict[str, Any]) -> None:
    keywords["decoder"] = decoder_from(keywords["decoder"])
    keywords["rig"] = bool(options.vmc or options.animation)
    context, settings = click.get_current_context(), Settings(**keywords)
    config = context.meta.get("config")
    _protect_inputs(options, settings, config)
    outputs, new_session = _outputs_and_session(options)
    model, overlay = options.model, context.get_parameter_source("effect") is ParameterSource.DEFAULT
    if before_crash := handed_over():
        (model, settings, camera), overlay = before_crash, False
        settings = settings.changed(tracks_people=False)
        if camera:
            options = replace(options, sources=(camera.path or camera.name or str(camera.number),))
    first_id = 1
    if restarts() and (named := max(settings.person or 0, settings.uncover or 0)):
        first_id = named + 1  # Whoever was kept or left bare must not pass their id on to someone else.
        logger.warning("Everyone has a new id after the crash, so nobody is person %d.", named)
    with ExitStack() as signals, closing(outputs), _opened_sources(options) as sources:
        opened = [source for source in sources.values() if source.has_opened]
        gpu, display = (None, None) if options.no_window else _prepare_to_draw(settings)
        own_camera = _open_virtual_camera(outputs, opened[0]) if options.virtual_camera else None
        recording = _open_outputs(outputs, options, settings, opened[0])
        session = new_session(
            sources,
            model,
            settings,
            outputs,
            display=display,
            budget_ms=options.budget_ms,
            frames=options.frames,
            overlay=overlay,
            first_id=first_id,
        )
        check_joints(session.switcher.pipeline, settings.joints)
        for source in opened:
            logger.info("%s", source)
        logger.info("Running %s", session.switcher.pipeline)
        gc.freeze()  # A full collection of all that has been imported would take longer than a frame.
        signals.enter_context(_stopped_by_signals(session))
        with _lost_gpu_as_crash(session), session:
            if gpu:
                from vulcam.app.capture.window import RoomWindow
                from vulcam.app.live.window import Window

                saved = {name: getattr(options, name) or None for name in _SAVED}
                controls = Controls(
                    session, options.output, recording, config, saved, options.fullscreen, own_camera
                )
                (RoomWindow if options.cameras else Window)(controls, gpu).run()
            else:
                while session.wait(0.1):
                    pass
    logger.info("Frames: %d done, %d dropped.", session.pictures.count, session.dropped)
    failure = outputs.failure or next((each.failure for each in sources.values() if each.failure), None)
    status = exit_code(failure) if failure else 0
    if session.is_busy and context.obj is not None:
        # Files are closed. Python's own shutdown would wait for a compilation or a download, or crash it.
        os._exit(status)
    context.exit(status)


def _outputs_and_session(options: LiveOptions) -> tuple[Outputs, Callable[..., Session]]:
    if options.cameras:
        return RoomOutputs(), partial(RoomSession, cameras=read_cameras(options.cameras))
    return Outputs(), Session


@contextmanager
def _opened_sources(options: LiveOptions) -> Iterator[dict[str, LiveSource]]:
    sources = open_all(
        options.sources, camera_size=options.camera_size, camera_rate=options.camera_rate, loop=options.loop
    )
    with ExitStack() as stack:
        yield {name: stack.enter_context(source) for name, source in sources.items()}


def _prepare_to_draw(settings: Settings) -> tuple["Gpu", str]:
    """The window's GPU, and the form in which pictures reach it."""
    from vulcam.app.live.canvas import drawing_gpu, require_display

    require_display()
    choice = choose(settings.backend, settings.adapter)
    gpu = drawing_gpu(choice)
    return gpu, "gpu" if gpu is choice.gpu else "bgr"


@contextmanager
def _stopped_by_signals(session: Session) -> Iterator[None]:
    """Ctrl-C is the usual way to end. As an exception it would be lost inside the window's callbacks."""
    first = math.inf

    def stop(number: int, frame: object) -> None:
        nonlocal first
        session.stop()
        first = min(first, time.monotonic())
        if time.monotonic() - first > _PATIENCE_SECONDS:
            raise KeyboardInterrupt

    interrupt = signal.getsignal(signal.SIGINT)  # The supervisor gives it to every signal that means stop.
    with ExitStack() as restore:
        for number in signal.valid_signals():
            if callable(interrupt) and signal.getsignal(number) is interrupt:
                restore.callback(signal.signal, number, signal.signal(number, stop))
        yield


@contextmanager
def _lost_gpu_as_crash(session: Session) -> Iterator[None]:
    """A GPU that is lost during a readback raises rather than aborts. Either way, start again."""
    try:
        yield
    except DeviceError:
        if not session.pictures.count:
            raise
        logger.debug("The failure came from here:", exc_info=True)
        raise click.exceptions.Exit(CRASHED) from None


def _protect_inputs(options: LiveOptions, settings: Settings, config: Path | None) -> None:
    models = [Path(each) for each in (*options.model, settings.detector) if each]
    cards = [*map(card_beside, models), *(settings.card or ())]
    inputs = [*options.sources, *models, *cards, settings.background, config, options.cameras]
    outputs = [path for path in (options.output, options.json, options.animation, options.trc) if path]
    for path in filter(None, (options.animation, options.trc)):
        outputs += people_files_in(path.parent)[folded(path.name)]
    check_distinct(outputs)
    check_spares([*outputs, *map(partial_name, outputs)], filter(None, inputs))


def _open_virtual_camera(outputs: Outputs, source: LiveSource) -> str:
    """Return its name among the cameras, or its path."""
    camera = VirtualCameraSink(source.size, source.rate)
    outputs.add("The virtual camera", camera, picture="bgr", room=2, may_hang=True)
    return camera.device


def _open_outputs(
    outputs: Outputs, options: LiveOptions, settings: Settings, source: LiveSource
) -> LiveOutput | None:
    """Return the recording. After a crash, files get new names, and what was written before it stays."""

    def named(path: Path) -> Path:
        return free_name(path) if restarts() and not is_stream(path) else path

    count = 1 if options.cameras else max(len(options.sources), 1)
    for address in dict.fromkeys(options.osc):
        sink = (
            TakeOscSink(address)
            if options.cameras
            else OscSink(address, options.osc_format, names_source=count > 1)
        )
        outputs.add(f"OSC to {address}", sink, room=30 * count)
    for text in settings.count:
        printer = CountPrinter(text, to_stderr=bool(options.json and is_stream(options.json)))
        outputs.add(f"The count of {text}", printer, room=10_000)
    for address in dict.fromkeys(options.vmc):
        outputs.add(f"VMC to {address}", VmcSink(address, several_sources=count > 1), room=30 * count)
    for given, writer in ((options.animation, AnimationSink), (options.trc, TrcSink)):
        if given:
            path = named(given)
            outputs.add_file(path, partial(writer, path, overwrite=options.overwrite), room=10_000)
    if options.json:
        path = named(options.json)
        if is_stream(path):  # A slow reader wants recent poses, and a slow disk should get them all.
            outputs.add("The reader of --json", JsonLinesSink(path), room=30 * count, may_hang=True)
        else:
            outputs.add_file(path, lambda: JsonLinesSink(path, overwrite=options.overwrite), room=10_000)
    if not options.output:
        return None
    transparent = "transparent" in settings.effects
    return outputs.record(
        named(options.output), source.rate, transparent=transparent, overwrite=options.overwrite
    )
