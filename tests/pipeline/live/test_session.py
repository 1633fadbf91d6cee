import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.camera import ScriptedCamera, plug_in
from tests.support.models import save_pose_model, save_red_model
from tests.support.waiting import eventually
from vulcam.errors import UsageError
from vulcam.pipeline.live import switcher
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.camera import Camera

BLUE = (255, 0, 0)


@pytest.fixture
def running(tmp_path, monkeypatch):
    plug_in(ScriptedCamera(), patch=monkeypatch.setattr)

    @contextmanager
    def run(model=None, frames=None, **settings):
        model = str(model or save_red_model(tmp_path))
        with Camera() as camera, closing(Outputs()) as outputs:
            settings = Settings(backend="cpu", size=65, **settings)
            with Session(camera, model, settings, outputs, display="bgr", frames=frames) as session:
                eventually(lambda: session.wait(0) is not None and session.latest)
                yield session

    return run


def advance(session, frames=3):
    goal = session.pictures.count + frames
    eventually(lambda: session.wait(0) and session.pictures.count >= goal)


def is_replaced(session):
    return tuple(session.latest.rendered[55, 10]) == BLUE


def test_it_stops_after_so_many_frames(running):
    with running(frames=5) as session:
        eventually(lambda: not session.wait(0))
    assert session.pictures.count == session.inferences.count == 5


def test_the_picture_keeps_moving_while_a_model_loads(running, tmp_path, monkeypatch):
    with running(effect="mask") as session:
        first, gate, build = session.switcher.pipeline, threading.Event(), switcher.Pipeline
        monkeypatch.setattr(switcher, "Pipeline", lambda *a, **k: gate.wait() and build(*a, **k))
        session.switcher.change(model="no-such-model")
        session.switcher.change(model=str(save_pose_model(tmp_path)), size=97)
        session.switcher.change(mask_threshold=0.8)
        advance(session)
        assert session.switcher.is_loading and first.settings.mask_threshold == 0.8
        gate.set()
        eventually(lambda: not session.switcher.is_loading)
        advance(session)
        second = session.switcher.pipeline
        assert "heatmaps" in second.model.card.heads
        assert (second.settings.size, second.settings.mask_threshold) == (97, 0.8)


def test_a_model_that_cannot_hide_the_room_never_takes_over(running, tmp_path, caplog):
    with running(background=BLUE) as session:
        first = session.switcher.model
        session.switcher.change(model=str(save_pose_model(tmp_path, masks=False)))
        eventually(lambda: not session.switcher.is_loading)
        advance(session)
        assert session.switcher.model == first and is_replaced(session)
    assert "mask" in caplog.text


def test_a_refused_change_leaves_the_settings_alone(running):
    with running(effect="mask") as session:
        for changes in ({"effect": "skeleton"}, {"min_score": 2}):
            with pytest.raises(UsageError):
                session.switcher.change(**changes)
        assert session.switcher.settings == session.switcher.pipeline.settings


def test_a_pause_holds_the_frame_and_still_shows_changes(running, tmp_path):
    with running() as session:
        session.paused = True
        eventually(lambda: session.latest.arrival is None)
        before = (session.latest.index, session.pictures.count, session.source.dropped)
        session.switcher.change(background=BLUE)
        eventually(lambda: is_replaced(session))
        session.outputs.snapshot(tmp_path / "still.png")
        eventually((tmp_path / "still.png").exists)
        assert np.array_equal(cv2.imread(str(tmp_path / "still.png"))[55, 10], BLUE)
        assert (session.latest.index, session.pictures.count, session.source.dropped) == before
        session.paused = False
        advance(session)
        assert session.latest.index > before[0]


def test_ids_go_on_when_another_pipeline_takes_over(running, tmp_path):
    with running(model=save_pose_model(tmp_path), effect="skeleton", min_score=0) as session:
        before = [pose.id for pose in session.latest.with_private().poses]
        session.switcher.change(size=97)
        eventually(lambda: not session.switcher.is_loading)
        advance(session)
        assert max(before) < min(pose.id for pose in session.latest.with_private().poses)


LEAVES_WHILE_BUSY = """
import sys, threading, time
from tests.support.camera import ScriptedCamera, plug_in
from tests.support.live import Session, camera_session

def slow(*arguments):
    began.set()
    time.sleep(1)
    print("finished")

began = threading.Event()
setattr(Session, sys.argv[2], slow)
plug_in(ScriptedCamera())
with camera_session(sys.argv[1], size=65) as session:
    if sys.argv[2] == "_warm_up":
        session.switcher.change(size=97)
    began.wait()
"""


@pytest.mark.parametrize("method", ["_write", "_warm_up"], ids=["a frame", "a new model"])
def test_python_waits_at_its_exit_for_the_work_in_hand(tmp_path, method):
    """A thread that is cut off inside onnxruntime aborts the process."""
    command = [sys.executable, "-c", LEAVES_WHILE_BUSY, save_red_model(tmp_path), method]
    assert b"finished" in subprocess.check_output(command, cwd=Path(__file__).parents[3], timeout=120)
