import logging
import threading
import time
from itertools import islice, pairwise

import cv2
import pytest

from tests.support.camera import YUYV, ScriptedCamera, plug_in
from tests.support.clips import number_in
from tests.support.waiting import eventually
from vulcam.errors import SourceError
from vulcam.pipeline.live.opening import open_all, open_live
from vulcam.pipeline.sources import camera as module
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.camera import Camera, list_cameras


@pytest.fixture
def webcam(monkeypatch):
    camera = ScriptedCamera()
    plug_in(camera, patch=monkeypatch.setattr)
    yield camera
    camera.unblock.set()


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_slow_reader_gets_new_frames_and_the_rest_are_counted(webcam):
    with open_source(0) as camera:
        frames, indices = iter(camera), []
        for _ in range(6):
            captured = webcam.frames
            frame = next(frames)
            assert frame.index + 1 >= captured - 2
            assert number_in(frame.to_bgr()) == (frame.index + 1) % 32
            indices.append(frame.index)
            eventually(lambda: webcam.frames > indices[-1] + 6)  # 200 ms
        webcam.state = "empty"
        indices.append(next(frames).index)
    skipped = [later - earlier - 1 for earlier, later in pairwise(indices)]
    assert min(skipped) >= 4
    # While the first frame is worked on, shaders are compiled. What is missed then is no drop.
    assert camera.dropped == sum(skipped[1:])


def test_a_fast_reader_never_gets_a_frame_twice(webcam):
    with Camera() as camera:
        frames = list(islice(camera, 8))
    assert all(a.index < b.index and a.timestamp < b.timestamp for a, b in pairwise(frames))
    eventually(lambda: not webcam.captures[0].is_open)


@pytest.mark.parametrize("state", ["unplugged", "failing"])
def test_an_outage_gives_one_message_and_then_the_new_size(webcam, caplog, state):
    with Camera() as camera:
        webcam.state = state
        eventually(lambda: camera.trouble)
        time.sleep(1)
        webcam.size, webcam.number, webcam.state = (64, 48), 2, "working"
        assert any(frame.width == 64 for frame in islice(camera, 2))
        assert (camera.size, camera.trouble) == ((64, 48), None)
    assert warnings_in(caplog) == ["Lost Desk Webcam. Reconnecting."]


def test_another_camera_is_not_taken_for_the_unplugged_one(monkeypatch):
    desk, other = ScriptedCamera(), ScriptedCamera("Bedroom", number=1)
    plug_in(other, desk, patch=monkeypatch.setattr)
    monkeypatch.setattr(module, "GAP_SECONDS", 0.05)
    with Camera(0) as camera:
        desk.state, other.number = "unplugged", 0
        eventually(lambda: camera.trouble)
        time.sleep(0.7)
    assert not other.captures


def test_a_read_that_never_returns_is_left_behind(webcam, monkeypatch, caplog):
    with Camera() as camera:
        webcam.state = "hung"
        time.sleep(0.2)
        monkeypatch.setattr(camera, "patience", 0.3)
        threading.Thread(
            target=lambda: (
                eventually(lambda: len(webcam.captures) > 1) and setattr(webcam, "state", "working")
            )
        ).start()
        assert len(list(islice(camera, 4))) == 4
    assert len(warnings_in(caplog)) == 1


def test_closing_releases_a_waiting_reader(webcam):
    camera = Camera()
    webcam.state = "hung"
    threading.Timer(0.2, camera.close).start()
    assert len(list(camera)) < 10
    assert not camera.trouble


def test_the_faster_mode_is_asked_for_and_the_real_one_is_shown(webcam, monkeypatch):
    monkeypatch.setattr(module, "_ECHOES_RATE", False)
    with Camera(size=(1920, 1080), rate=60) as camera:
        asked = webcam.captures[0].asked
        assert next(iter(asked)) == cv2.CAP_PROP_FOURCC
        assert [
            asked[key] for key in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS)
        ] == [1920, 1080, 60]
        assert str(camera) == "Desk Webcam: 96x64 at 30 fps MJPG"
    webcam.modes = (YUYV,)
    with Camera() as camera:
        assert str(camera) == "Desk Webcam: 96x64 at 10 fps YUYV"


@pytest.mark.parametrize(("real", "shown"), [(10, 10), (24.8, 25), (29.2, 30), (60, 60)])
def test_a_rate_that_the_driver_only_echoes_is_measured(webcam, monkeypatch, real, shown):
    monkeypatch.setattr(module, "_ECHOES_RATE", True)
    monkeypatch.setattr(module, "WAKING_SECONDS", 60)
    # The camera's clock, on which the first frame comes a second early.
    monkeypatch.setattr(Camera, "_now", lambda self: webcam.frames / real + (webcam.frames > 1))
    with Camera(rate=30) as camera:
        assert str(camera) == f"Desk Webcam: 96x64 at {shown} fps MJPG"


def test_empty_frames_are_skipped_and_grey_ones_taken(webcam, caplog, monkeypatch):
    monkeypatch.setattr(module, "GAP_SECONDS", 30)
    colour = webcam.picture
    webcam.picture = lambda: [colour()[:0], None, colour()[..., 0]][webcam.frames % 3]
    with Camera() as camera:
        assert [frame.to_bgr().shape for frame in islice(camera, 3)] == [(64, 96, 3)] * 3
    assert not warnings_in(caplog)


@pytest.mark.parametrize(
    ("state", "which", "message"),
    [
        ("busy", 0, "Desk Webcam is busy"),
        ("empty", 0, "gives no picture"),
        ("hung", 0, "does not answer"),
        ("unplugged", None, "No camera was found.*vulcam live clip.mp4"),
        ("working", 3, "no camera 3.*vulcam devices"),
        ("working", 200, "no camera 200"),
        ("working", "kitchen", "No camera is called 'kitchen'"),
    ],
)
def test_a_camera_that_cannot_start_says_why(webcam, monkeypatch, state, which, message):
    monkeypatch.setattr(*((Camera, "patience") if state == "hung" else (module, "WAKING_SECONDS")), 0.2)
    webcam.state = state
    with pytest.raises(SourceError, match=message):
        Camera(which)


def test_cameras_are_found_by_number_name_and_path(monkeypatch):
    plug_in(ScriptedCamera("Capture Card", 4), ScriptedCamera(number=2), patch=monkeypatch.setattr)
    assert [camera[:2] for camera in list_cameras()] == [(2, "Desk Webcam"), (4, "Capture Card")]
    for text, name in {
        None: "Desk Webcam",
        "4": "Capture Card",
        "card": "Capture Card",
        "/dev/camera2": "Desk Webcam",
    }.items():
        with open_live(text) as camera:
            assert camera.name == name
    with pytest.raises(SourceError, match="neither a file nor a camera"):
        open_live("missing.mp4")


def test_the_virtual_camera_is_not_the_default_source(monkeypatch):
    plug_in(ScriptedCamera("OBS Virtual Camera"), ScriptedCamera(number=1), patch=monkeypatch.setattr)
    with Camera() as default, Camera(0) as chosen:
        assert (default.name, chosen.name) == ("Desk Webcam", "OBS Virtual Camera")


def test_several_cameras_are_opened_on_the_main_thread(monkeypatch):
    """Only there can macOS ask for permission."""
    cameras = ScriptedCamera(), ScriptedCamera("Capture Card", 4)
    plug_in(*cameras, patch=monkeypatch.setattr)
    for source in open_all(["0", "card"]).values():
        source.close()
    assert [camera.captures[0].thread for camera in cameras] == [threading.main_thread()] * 2
