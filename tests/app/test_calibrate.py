"""`vulcam calibrate`, on real and rendered footage, and on scripted cameras."""

import sys
import threading

import av
import cv2
import numpy as np
import pytest

from benchmarks.calibration import errors_of
from tests.support.camera import ScriptedCamera, plug_in
from tests.support.clips import write_clip
from tests.support.command import vulcam
from tests.support.models import red_model
from vulcam import Pipeline
from vulcam.app.calibration_views import from_cameras
from vulcam.pipeline.cameras.files import read_cameras


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def calibrate(*arguments, height=1.8, code=0):
    return vulcam("calibrate", *arguments, "--height", height, "--backend", "cpu", code=code)


def test_rendered_files_that_start_apart_one_at_another_size_and_rate(data, tmp_path):
    starts = {"cam1": 0, "cam2": 45, "cam3": 20, "cam4": 33}
    for name, start in starts.items():
        with av.open(data / f"mocap/rendered/solo/{name}.mp4") as container:
            pictures = [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)][start:]
        if name == "cam3":
            pictures = [cv2.resize(each, (768, 432), interpolation=cv2.INTER_AREA) for each in pictures[::2]]
        rate = 15 if name == "cam3" else 30
        write_clip(tmp_path / f"{name}.mp4", pictures=pictures, rate=rate, options={"preset": "ultrafast"})
    rows = [line.split() for line in calibrate("cam*.mp4").stdout.splitlines()[1:]]
    assert [(row[0], row[-1]) for row in rows] == [(name, "good") for name in starts]
    assert [30 * float(row[7]) for row in rows] == pytest.approx([*starts.values()], abs=0.25)
    errors = errors_of(read_cameras("cameras.toml"), read_cameras(data / "mocap/rendered/cameras.toml"))
    assert errors.degrees < 1.5
    assert abs(errors.scale) < 4
    assert abs(errors.floor) < 4
    assert errors.tilt < 2


def test_real_cameras_with_a_bystander(data, tmp_path):
    (tmp_path / "lab.toml").write_text("old")
    calibrate(data / "mocap/lab/solo", "-o", "lab.toml", "--overwrite", height=1.6)
    errors = errors_of(read_cameras("lab.toml"), read_cameras(data / "mocap/lab/cameras.toml"))
    assert errors.degrees < 1.5
    assert errors.centimetres < 5


def test_a_refusal_leaves_the_old_calibration(data, tmp_path):
    clips = [write_clip(tmp_path / name, 12) for name in ("a.mp4", "b.mp4")]
    (tmp_path / "cameras.toml").write_text("old")
    assert "a shows no whole person" in calibrate(*clips, "--overwrite", code=3).stderr
    assert [(each.name, each.read_text()) for each in tmp_path.glob("cameras*")] == [("cameras.toml", "old")]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("a.mp4", 2, "two cameras or more"),
        ("a.mp4 ./a.mp4", 2, "given twice"),
        ("a.mp4 0", 2, "one kind"),
        ("a.mp4 c.mp4", 3, "c.mp4 does not exist"),
        ("a.mp4 b.mp4 -o old.toml", 6, "--overwrite"),
        ("a.mp4 b.mp4 -o b.mp4 --overwrite", 2, ".toml"),
        ("a.mp4 b.mp4 -o old.toml --lenses old.toml --overwrite", 6, "is an input"),
        ("a.mp4 b.mp4 --lenses old.toml", 2, "has no camera"),
        ("a.mp4 b.mp4 --fov 60 --fov 60 --fov 60", 2, "or 2 times"),
        ("a.mp4 b.mp4 --fov 600", 2, "fov"),
        ("a.mp4 b.mp4 --height 180", 2, "height"),
    ],
)
def test_wrong_arguments_are_refused_before_any_work(tmp_path, arguments, code, cause):
    for name in ("a.mp4", "b.mp4", "old.toml"):
        (tmp_path / name).write_text("# not read")
    assert cause in vulcam("calibrate", "--height", 1.8, *arguments.split(), code=code).stderr
    assert len([*tmp_path.iterdir()]) == 3


def test_without_scipy_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert "pip install scipy" in calibrate("a.mp4", "b.mp4", code=2).stderr


def test_live_cameras_share_a_clock_and_one_that_hangs_does_not_hold_the_recording(monkeypatch):
    cameras = ScriptedCamera("Left", 0), ScriptedCamera("Right", 1)
    plug_in(*cameras, patch=monkeypatch.setattr)
    own_picture, has_hung = cameras[1].picture, threading.Event()

    def picture():
        if cameras[1].frames > 20:
            cameras[1].state = "hung"
            has_hung.set()
        return own_picture()

    cameras[1].picture = picture
    with Pipeline(red_model(), backend="cpu", size=64) as pipeline:
        left, right = from_cameras(pipeline, ["0", "Right"], 2)
    cameras[1].unblock.set()
    assert has_hung.is_set()
    assert len(left) > len(right) > 0
    assert all(each.timestamp == each.arrival for each in (*left, *right))
    assert np.all(np.diff([each.timestamp for each in left]) > 0)
