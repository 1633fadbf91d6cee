"""What the menus of cameras, backgrounds and models do. test_window.py uses them with a mouse."""

import threading
from contextlib import contextmanager
from itertools import pairwise
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from tests.support.camera import ScriptedCamera, plug_in
from tests.support.clips import write_clip
from tests.support.live import camera_session, settle
from tests.support.models import save_red_model
from tests.support.waiting import eventually
from vulcam.app.live.backgrounds import BackgroundFolder
from vulcam.app.live.controls import Controls
from vulcam.errors import SourceError, VulcamError
from vulcam.models.catalogue import ADVICE, CATALOGUE, JOBS
from vulcam.pipeline.live import switcher
from vulcam.pipeline.sources import camera as camera_module
from vulcam.pipeline.sources.camera import list_cameras

# In the scripted picture, only the top left quarter is red, and so a person to red.onnx.
BLUE, GREEN, YELLOW = (255, 0, 0), (0, 255, 0), (0, 255, 255)


@pytest.fixture
def cameras(monkeypatch):
    scripted = ScriptedCamera(), ScriptedCamera("Other", 3, size=(64, 48))
    plug_in(*scripted, patch=monkeypatch.setattr)
    return scripted


@pytest.fixture
def running(tmp_path, cameras):
    @contextmanager
    def run():
        """Gives the controls, and the sink that gets each finished picture."""
        model, sink = str(save_red_model(tmp_path)), Mock()
        with camera_session(model, sink=sink, picture="bgr", size=65, background=BLUE) as session:
            settle(session)
            yield Controls(session, other_options={"camera_size": (64, 48)}), sink

    return run


def written(sink):
    return [call.args for call in sink.write.call_args_list]


def room(result):
    return tuple(result.rendered[-3, 3].tolist())


@pytest.mark.parametrize("state", ["working", "unplugged", "hung"])
def test_outputs_go_on_with_another_camera_and_the_room_stays_hidden(running, cameras, state):
    with running() as (controls, sink):
        cameras[0].state = state
        controls.choose_camera(list_cameras()[-1])
        eventually(lambda: controls.session.latest.width == 64)
        settle(controls.session)
        cameras[0].unblock.set()
        eventually(lambda: not any(capture.is_open for capture in cameras[0].captures))
        (capture,) = cameras[1].captures
        assert capture.asked[cv2.CAP_PROP_FRAME_WIDTH] == 64 and capture.thread is threading.main_thread()
    eventually(lambda: not capture.is_open)
    assert {(name, each.width) for name, each in written(sink)} == {("Desk Webcam", 96), ("Other", 64)}
    assert {room(result) for _, result in written(sink)} == {BLUE}
    for (_, first), (_, second) in pairwise(written(sink)):
        assert first.index < second.index
        assert second.timestamp - first.timestamp == pytest.approx(second.arrival - first.arrival, abs=0.5)
        assert first.timestamp < second.timestamp


def test_a_camera_that_fails_leaves_the_old_one_running(running, cameras, caplog, monkeypatch):
    with running() as (controls, _):
        cameras[1].state = "busy"
        with pytest.raises(SourceError, match="Other is busy"):
            controls.choose_camera(list_cameras()[1])
        monkeypatch.setattr(camera_module, "WAKING_SECONDS", 0.2)
        cameras[1].state = "empty"
        controls.choose_camera(list_cameras()[1])
        eventually(lambda: not controls.session.next_source)
        settle(controls.session)
        assert controls.camera.name == "Desk Webcam" and not cameras[1].captures[0].is_open
    assert "Other gives no picture" in caplog.text


def test_going_back_to_the_present_camera_gives_up_one_that_is_opening(running, cameras, caplog):
    with running() as (controls, _):
        cameras[1].state = "hung"
        for camera in reversed(list_cameras()):
            controls.choose_camera(camera)
        cameras[1].unblock.set()
        eventually(lambda: not cameras[1].captures[0].is_open)
        settle(controls.session)
        assert controls.camera.name == "Desk Webcam" and len(cameras[0].captures) == 1
    assert "ERROR" not in caplog.text


def test_in_a_pause_only_the_window_sees_the_new_camera(running):
    with running() as (controls, sink):
        controls.toggle_pause()
        controls.choose_camera(list_cameras()[1])
        eventually(lambda: controls.session.latest.width == 64)
    assert {name for name, _ in written(sink)} == {"Desk Webcam"}


@pytest.mark.parametrize("own", ["Other", "/dev/camera3"])
def test_the_menu_leaves_out_vulcams_own_output(running, own):
    with running() as (controls, _):
        controls.virtual_camera = own
        controls.find_cameras()
        assert [camera.name for camera in controls.cameras] == ["Desk Webcam"]


def test_a_bad_background_changes_nothing_even_while_a_model_loads(running, tmp_path, monkeypatch):
    cv2.imwrite(str(tmp_path / "good.png"), np.full((8, 8, 3), YELLOW, np.uint8))
    for name, content in {"empty.png": "", "text.jpg": "words", "text.mp4": "words"}.items():
        (tmp_path / name).write_text(content)
    with running() as (controls, sink):
        gate, build = threading.Event(), switcher.Pipeline
        monkeypatch.setattr(switcher, "Pipeline", lambda *a, **k: gate.wait() and build(*a, **k))
        controls.change(size=97)
        before = controls.settings
        for names in ("empty.png", "text.jpg", "text.mp4", "gone.png", "x" * 5000, "good.png good.png"):
            with pytest.raises(VulcamError):
                controls.drop([str(tmp_path / name) for name in names.split()])
        assert controls.settings == before
        controls.drop([str(tmp_path / "good.png")])
        gate.set()
        settle(controls.session)
        assert controls.settings.size == 97
    assert {room(result) for _, result in written(sink)} == {BLUE, YELLOW}


def test_a_background_video_that_goes_missing_gives_way_to_green(running, tmp_path, caplog):
    write_clip(video := tmp_path / "a.mp4", pictures=[np.zeros((64, 96, 3), np.uint8)] * 2, rate=30)
    with running() as (controls, sink):
        controls.drop([str(video)])
        eventually(lambda: max(room(controls.session.latest)) < 8)
        eventually(lambda: _removed(video))
        eventually(lambda: controls.session.wait(0) and room(controls.session.latest) == GREEN)
        controls.hide_room("blur")
        controls.hide_room("replace")
        assert controls.hiding == "replace"
    assert all(room(each) in (BLUE, GREEN) or max(room(each)) < 8 for _, each in written(sink))
    assert caplog.text.count("a.mp4") == 1


def _removed(path):
    """Windows refuses while the file is open."""
    try:
        path.unlink()
    except PermissionError:
        return False
    return True


def test_a_folder_lists_its_folders_and_then_its_pictures_and_videos(tmp_path):
    (rooms := tmp_path / "rooms").mkdir()
    (rooms / "z.jpg").mkdir()
    for name in ("B.PNG", "a.mp4", ".hidden.jpg", "notes.txt"):
        (rooms / name).touch()
    folder = BackgroundFolder(rooms / "a.mp4")
    folder.refresh()
    assert [text for text, _ in folder.entries] == ["../", "z.jpg/", "a.mp4", "B.PNG"]
    rooms.rename(tmp_path / "moved")
    with pytest.raises(SourceError, match="cannot be opened"):
        folder.refresh()
    assert folder.entries == [("../", tmp_path)]


def test_each_model_has_one_job_and_the_advice_on_rvm_stands_beside_it():
    assert sorted(name for names in JOBS.values() for name in names) == sorted(CATALOGUE)
    assert JOBS["Hide the room"] == ["selfie", "selfie-landscape", "rvm"]
    assert CATALOGUE["rvm"].licence in ADVICE["Hide the room"]
