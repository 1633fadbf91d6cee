"""Starts and ends a live session. What is quickest to check comes first, and the model comes last."""

import gc
import logging
import math
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from vulcam.app.counting import check_joints
from vulcam.app.decoder_file import decoder_from
from vulcam.app.live.controls import Controls
from vulcam.app.live.options import LiveOptions
from vulcam.app.live.outputs import open_outputs, open_virtual_camera, protect_inputs
from vulcam.app.reporting import CRASHED, exit_code
from vulcam.app.supervisor import handed_over, restarts
from vulcam.backends.choice import choose
from vulcam.errors import DeviceError
from vulcam.pipeline.cameras.files import read_cameras
from vulcam.pipeline.live.opening import open_all
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.room.session import RoomOutputs, RoomSession
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.live import LiveSource

if TYPE_CHECKING:
    from vulcam.backends.device.gpu import Gpu

logger = logging.getLogger(__name__)

_GRACE_SECONDS = 2  # after which a second Ctrl-C no longer waits for the files


def launch(options: LiveOptions, keywords: dict[str, Any]) -> None:
    keywords["decoder"] = decoder_from(keywords["decoder"])
    keywords["rig"] = bool(options.vmc or options.animation)
    context, settings = click.get_current_context(), Settings(**keywords)
    config = context.meta.get("config")
    protect_inputs(options, settings, config)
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
        own_camera = open_virtual_camera(outputs, opened[0]) if options.virtual_camera else None
        recording = open_outputs(outputs, options, settings, opened[0])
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

                controls = Controls(
                    session,
                    recording_path=options.output,
                    recording=recording,
                    config_path=config,
                    other_options=options.to_save(),
                    fullscreen=options.fullscreen,
                    virtual_camera=own_camera,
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
        if time.monotonic() - first > _GRACE_SECONDS:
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
