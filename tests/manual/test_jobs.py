"""Each job's example is taken from the manual, and must do what its heading says."""

import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import av
import cv2
import numpy as np
import pytest

import vulcam as library
from tests.support.camera import ScriptedCamera, plug_in
from tests.support.clips import write_clip
from tests.support.cluster import LoopbackCluster, can_isolate
from tests.support.command import PROGRAM, vulcam
from tests.support.manual import JOB_SECTIONS, code_blocks, job_section, run_example, vulcam_commands
from tests.support.osc import Receiver
from vulcam.pipeline.cameras.files import read_cameras, write_cameras

NOSE = (221, 134)  # in the photo


@pytest.fixture
def recipe(request, photo):
    """The code of the section that the test is named after. `instead` puts stand-ins in place of its text."""

    def read(instead=None):
        text = job_section(request.node.name.removeprefix("test_"))
        for old, new in (instead or {}).items():
            assert old in text
            text = text.replace(old, new)
        script, python = ("".join(match[1] for match in code_blocks(text, kind)) for kind in ("sh", "python"))
        assert not re.search(r"://|\.local|:(9527|39539)\b", script + python), (
            "A test uses only its own addresses."
        )
        return SimpleNamespace(text=text, commands=vulcam_commands(script), python=python)

    return read


@pytest.fixture
def camera(photo, monkeypatch):
    camera = ScriptedCamera()
    camera.picture = photo.copy
    plug_in(camera, patch=monkeypatch.setattr)


def frames_of(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="bgr24") for frame in container.decode(video=0)]


def detail(picture):
    return cv2.Laplacian(picture, cv2.CV_32F).std()


def around(picture, point, reach=6):
    x, y = point
    return picture[y - reach : y + reach, x - reach : x + reach]


def test_every_job_section_has_a_test():
    assert {f"test_{name}" for name in JOB_SECTIONS} <= globals().keys()


def test_blur_the_room_in_a_call(recipe, photo, camera, monkeypatch):
    driver = Mock()
    monkeypatch.setitem(sys.modules, "pyvirtualcam", driver)
    [command] = recipe().commands
    vulcam(*command, "--no-window", "--frames", 3)
    [sent] = driver.Camera.return_value.send.call_args.args
    assert detail(sent[200:, :100]) < detail(photo[200:, :100]) / 3  # the surf
    assert detail(around(sent, NOSE)) > detail(around(photo, NOSE)) * 0.8


def test_cut_out_a_person(recipe):
    code = recipe()
    for command in code.commands:
        vulcam(*command)
    with av.open("cutout.webm") as container:
        decoder = av.CodecContext.create("libvpx-vp9", "r")  # FFmpeg's own ignores alpha.
        video = [frame for packet in container.demux(video=0) for frame in decoder.decode(packet)]
    assert len(video) == 3
    from_python = run_example(code.python)["cutout"]
    for cutout in (cv2.imread("cutout.png", -1), video[-1].to_ndarray(format="bgra"), from_python):
        assert cutout[170, 235, 3] > 250 and cutout[:60, :, 3].max() < 5
        assert 0.03 < (cutout[..., 3] > 127).mean() < 0.15


def test_count_squats_and_plot_a_knee_s_angle(recipe, data):
    """Model-labelled: her head is at its height until frames 2, 26 and 51, and again from 18 and 42."""
    shutil.copy(data / "video/pose_squats.mp4", "squats.mp4")
    code = recipe()
    [command] = code.commands
    assert f"`{vulcam(*command, '--backend', 'cpu').stdout.strip()}`" in code.text
    with Path("reps.csv").open(encoding="utf-8-sig") as table:
        frames = [5 * float(row[key]) for row in csv.DictReader(table) for key in ("start", "end")]
    assert frames == pytest.approx([2, 18, 26, 42, 51, 64], abs=1.01)
    assert cv2.imread("knee.png").std() > 10
    before, after = (frames_of(name)[44] for name in ("squats.mp4", "annotated.mp4"))
    assert (cv2.absdiff(before, after)[190:250, 450:600].max(axis=2) > 40).mean() > 0.4  # the count


def test_count_people_across_a_line_or_in_a_zone(recipe, photo, capsys):
    """He crosses the door to the right, reaches the counter, and goes back."""
    places = [*range(-60, 261, 40), *range(220, -61, -40)]
    moves = (np.float32([[1, 0, x], [0, 1, 0]]) for x in places)
    pictures = [cv2.warpAffine(photo, move, (640, 360), borderMode=cv2.BORDER_REPLICATE) for move in moves]
    write_clip(Path("shop.mp4"), pictures=pictures)
    assert run_example(recipe().python)["door"].in_count == 1
    assert capsys.readouterr().out == "1 went right, 1 went left, and 1 came to the counter\n"


def test_anonymise_a_video(recipe, photo):
    shutil.copy("clip.mp4", "street.mp4")
    [command] = recipe().commands
    vulcam(*command)
    assert "Review of street.mp4" in Path("review.html").read_text(encoding="utf-8")
    frames = frames_of("anonymous.mp4")
    assert len(frames) == 3 and around(photo, NOSE).std() > 20
    for frame in frames:
        assert around(frame, NOSE).std() < 3
        assert cv2.absdiff(frame[200:], photo[200:]).mean() < 6


def test_drive_an_avatar(recipe, camera):
    with Receiver() as receiver:
        live, run = recipe({"127.0.0.1:39539": receiver.address}).commands
        vulcam(*live, "--no-window", "--frames", 2, "--backend", "cpu")
        assert b"/VMC/Ext/" in receiver.recv(65536)
    vulcam(*run, "--backend", "cpu")
    assert Path("dance.glb").read_bytes().startswith(b"glTF")


def test_capture_motion_in_python(recipe, data, capsys):
    rendered, count = data / "mocap/rendered", 12
    cameras = dict(zip(("left", "right"), read_cameras(rendered / "cameras.toml")[:2], strict=True))
    write_cameras("cameras.toml", [replace(each, name=name) for name, each in cameras.items()])
    for name, each in cameras.items():
        with av.open(rendered / f"solo/{each.name}.mp4") as container:
            pictures = [one.to_ndarray(format="bgr24") for one in islice(container.decode(video=0), count)]
        write_clip(Path(f"{name}.mp4"), pictures=pictures, rate=30)
    run_example(recipe().python)
    times, ids, heights, _ = np.loadtxt(capsys.readouterr().out.splitlines()).T
    truth = json.loads((rendered / "solo/truth.json").read_text("utf-8"))
    wrists = np.array(truth["people"][0]["joints"])[
        np.rint(times * 30).astype(int), truth["names"].index("left_wrist")
    ]
    assert len(times) >= count - 1 and set(ids) == {1}
    assert heights == pytest.approx(wrists[:, 2], abs=0.06)


def test_send_poses_over_osc(recipe, camera):
    def first_message(which, address):
        with Receiver() as receiver:
            vulcam(*recipe({"127.0.0.1:9527": receiver.address}).commands[which], "--frames", 2)
            return next(each.params for each in iter(receiver.message, None) if each.address == address)

    _, place, person, _, *keypoints = first_message(0, "/vulcam/pose")
    assert (place, person, len(keypoints)) == (0, 1, 17 * 3)
    assert keypoints[:2] == pytest.approx(np.divide(NOSE, (480, 320)), abs=0.02)

    _, place, person, first, *points = first_message(1, "/vulcam/world")
    world = np.reshape(points, (33, 3))
    assert (place, person, first) == (0, 1, 0)
    assert -0.8 < world[0, 1] < -0.4 and np.abs(world[23] + world[24]).max() < 0.02  # the nose; the hips


def test_watch_several_cameras(recipe, photo, capsys):
    for name in ("door", "hall", "yard"):
        shutil.copy("clip.mp4", f"{name}.mp4")
    write_clip(Path("gate.mp4"), pictures=[photo[:96]] * 3)  # only sky
    files = {"live 0 1": "live door.mp4 hall.mp4", ": 0,": ': "door.mp4",', ": 1,": ': "hall.mp4",'}
    code = recipe(files | {f"rtsp://{name}.local/stream": f"{name}.mp4" for name in ("yard", "gate")})
    people = {"door": 1, "hall": 1, "yard": 1, "gate": 0}

    run_example(code.python)
    lines = [f"{name}: {count} in view" for name, count in people.items()]
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(lines * 3)

    [command] = code.commands
    vulcam(*command, "--no-window")
    for name, count in people.items():
        assert {len(each.poses) for each in library.load_results("people.jsonl", source=f"{name}.mp4")} == {
            count
        }


def test_run_a_model_trained_with_ultralytics(recipe, data, photo):
    shutil.copy(data / "standins/yolo11n-pose.onnx", "best.onnx")
    [command] = recipe().commands
    vulcam(*command)
    with Path("found.csv").open(encoding="utf-8-sig") as table:
        noses = [(float(row["nose_x"]), float(row["nose_y"])) for row in csv.DictReader(table)]
    assert np.array(noses) == pytest.approx(np.array([NOSE] * 3), abs=6)
    assert (cv2.absdiff(frames_of("found.mp4")[0], photo).max(2) > 80).sum() > 200  # the skeleton


def test_run_a_detector_that_vulcam_does_not_know(recipe, data, photo):
    shutil.copy(data / "onnx/ultraface.onnx", ".")
    write_clip(Path("clip.mp4"), pictures=[photo[80:200, 160:320].copy()] * 3)
    code = recipe()
    Path("faces.py").write_text(code.python, "utf-8")
    [command] = code.commands
    vulcam(*command)
    faces = [face for result in library.load_results("faces.jsonl") for face in result.objects]
    assert [(face.id, face.label) for face in faces] == [(1, "face")] * 3
    assert np.reshape(faces[0].box, (2, 2)).mean(0) == pytest.approx(np.subtract(NOSE, (160, 80)), abs=10)


@pytest.mark.skipif(
    not (find_spec("ray") and can_isolate()), reason="it needs Ray, and the right to make a network namespace"
)
def test_process_an_archive_on_ray(recipe, tmp_path_factory):
    Path("archive").mkdir()
    shutil.copy("clip.mp4", "archive"), shutil.copy("photo.jpg", "archive")
    cluster = LoopbackCluster(tmp_path_factory.mktemp("home"))
    try:
        [command] = recipe({"/mnt/": "", "first.local:6379": cluster.address}).commands
        subprocess.run(cluster.inside(*PROGRAM, *command), env=cluster.variables, check=True, timeout=200)
    finally:
        cluster.close()
    for name, frames in {"clip.mp4": 3, "photo.jpg": 1}.items():
        results = library.load_results("results/poses.jsonl", source=f"archive/{name}")
        assert [len(result.poses) for result in results] == [1] * frames


def test_use_results_as_test_fixtures(recipe, photo):
    code = recipe()
    [command] = code.commands
    vulcam(*command)
    run_example(code.python)
    write_clip(Path("clip.mp4"), pictures=[np.roll(photo, 10, axis=1)] * 3)
    with pytest.raises(AssertionError):
        run_example(code.python)


def test_run_a_network_inside_a_game_loop(recipe, data, photo, gpu, monkeypatch):
    shutil.copy(data / "models/selfie/selfie_segmentation.onnx", "network.onnx")
    with library.Worker("network.onnx", backend="cpu") as worker:
        picture = cv2.resize(photo, (256, 256))[None, ..., ::-1] / np.float32(255)
        inputs = {worker.model.inputs[0].name: picture}
        [expected] = worker.run(inputs).values()
    game = Mock(observe=lambda: inputs, is_running=lambda: game.act.call_count < 2)
    monkeypatch.setitem(sys.modules, "game", game)
    monkeypatch.setattr(library, "Worker", partial(library.Worker, backend="compute"))  # on any driver
    run_example(recipe().python)
    [mask] = game.act.call_args.args[0].values()
    assert expected.max() > 0.9 and np.abs(mask - expected).mean() < 0.01
    assert game.draw.call_count > game.act.call_count == 2


def run_migration(text):
    """Run the section's example, then the expression in each row of its table, then its commands."""
    [example] = code_blocks(text, "python")
    variables = run_example(example[1])
    result = variables["result"]
    expressions = re.findall(r"^\|.*\| `([^`]+)`.*\|$", text, re.MULTILINE)
    assert len(expressions) == text.count("\n| ") - 1
    with library.Pipeline(variables["pipeline"].models[0]) as pipeline:
        for expression in expressions:
            value = eval(expression, {"cv2": cv2, "vulcam": library, "pipeline": pipeline, "result": result})
            if isinstance(value, library.Pipeline):
                with value:
                    found = value.process(cv2.imread("photo.jpg"))
                assert (found.rendered is not None) == ("effect=" in expression)
    for script in code_blocks(text, "sh"):
        for words in vulcam_commands(script[1]):
            vulcam(*words)
    return result


def test_from_mediapipe(recipe, capsys):
    [pose] = run_migration(recipe().text).poses
    assert np.array(capsys.readouterr().out.split(), float) == pytest.approx(pose.keypoints[15])
    assert pose.world.shape == (33, 3) and pose["left_wrist"][0] > pose["left_shoulder"][0] + 40


def test_from_ultralytics(recipe, data):
    shutil.copy(data / "standins/yolo11n-pose.onnx", ".")
    shutil.copy(data / "standins/yolo11n-seg.onnx", "best.onnx")
    [pose] = run_migration(recipe().text).poses
    assert pose.id == 1 and pose.keypoints.shape == (17, 3)
    assert [result.objects[0].label for result in library.load_results("found.jsonl")] == ["person"] * 3
