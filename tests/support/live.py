"""Driving `vulcam live`: a session in this process, or the command in its own."""

from contextlib import closing, contextmanager

from tests.support.waiting import eventually
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.camera import Camera

HEADLESS = "--no-window --backend cpu --size 65 --model pose.onnx"


@contextmanager
def camera_session(model=None, *, sink=None, picture=None, budget_ms=None, **settings):
    """A running session on the first camera. `sink` gets its results, with their `picture` in that form."""
    with Camera() as camera, closing(Outputs()) as outputs:
        if sink is not None:
            outputs.add("A sink", sink, picture=picture)
        settings = Settings(backend="cpu", **settings)
        with Session(camera, model, settings, outputs, display="bgr", budget_ms=budget_ms) as session:
            yield session


def until(session, condition):
    """`wait` raises whatever has ended the session."""
    eventually(lambda: session.wait(0) and condition())


def settle(session):
    """Wait for pictures that are made with the present settings."""
    until(session, lambda: not session.switcher.is_loading)
    goal = session.pictures.count + 3
    until(session, lambda: session.pictures.count >= goal)


def finish(process):
    """Its exit code, standard output and standard error."""
    output, errors = process.communicate(timeout=90)
    return process.returncode, output, errors
