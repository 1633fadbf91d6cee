import json
import os
import re
import signal
import sys

import pytest

from tests.support.clips import number_in, write_clip
from tests.support.ffmpeg import decode, probe
from tests.support.live import HEADLESS, finish
from tests.support.osc import Receiver
from tests.support.waiting import eventually
from vulcam.pipeline.sinks.locks import lock_outputs

ONLY_LINUX_LACKS_A_DISPLAY = pytest.mark.skipif(sys.platform != "linux", reason="a window would open")


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def test_every_output_gets_every_frame_without_a_window(live, tmp_path):
    with Receiver() as receiver, Receiver() as second:
        outputs = (
            f"--json a.jsonl -o a.mp4 --osc {receiver.address} --osc {second.address} --osc-format poseosc"
        )
        status, _, errors = finish(live(f"{HEADLESS} --frames 6 --min-score 0 --max-poses 1 {outputs}"))
        messages = [receiver.message().params for _ in range(6)]
        assert [second.message().params for _ in range(6)] == messages
    assert status == 0, errors
    rate = r"[\d.]+" if sys.platform == "win32" else "30"  # There it is measured.
    assert re.search(f"Desk Webcam: 96x64 at {rate} fps MJPG", errors) and "onnxruntime" in errors
    lines = records(tmp_path / "a.jsonl")
    for line, message in zip(lines, messages, strict=True):
        (pose,) = line["poses"]
        assert message[:7] == pytest.approx([96, 64, 1, pose["score"], *pose["keypoints"][0]], abs=1e-3)
    times = [line["time"] - lines[0]["time"] for line in lines]
    assert probe(tmp_path / "a.mp4").times == pytest.approx(times, abs=1e-3)


def test_a_looped_file_with_settings_from_a_file(live, tmp_path):
    write_clip(tmp_path / "clip.mp4", 3, rate=30)
    (tmp_path / "a.toml").write_text("loop = true\nmirror = true\neffect = []\nmax_poses = 1\nmin_score = 0")
    status, output, errors = finish(
        live(f"clip.mp4 {HEADLESS} --config a.toml --max-poses 2 --frames 7 --json - -o a.mp4")
    )
    assert status == 0, errors
    lines, pictures = [json.loads(line) for line in output.splitlines()], decode(tmp_path / "a.mp4", (96, 64))
    assert [len(line["poses"]) for line in lines] == [2] * 7
    assert [number_in(picture) for picture in pictures] == [line["frame"] % 3 for line in lines]
    assert pictures[0, :20, 70:, 2].min() > 200  # The red quarter is on the right, with nothing drawn on it.


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_finishes_the_files_even_when_the_camera_hangs(live, tmp_path):
    hang = """
picture = camera.picture
camera.picture = lambda: camera.unblock.wait() if camera.frames > 1 else picture()
"""
    process = live(f"{HEADLESS} --json a.jsonl -o a.mp4", camera=hang)
    eventually(lambda: records(tmp_path / "a.jsonl.partial"))
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == 0
    assert len(records(tmp_path / "a.jsonl")) == len(probe(tmp_path / "a.mp4").times) == 1


def test_a_crash_starts_again_into_new_files(live, tmp_path):
    crash = """
import os, pathlib
picture, written = camera.picture, pathlib.Path("a.jsonl.partial")
if os.environ.get("VULCAM_RESTARTS") == "0":
    camera.picture = lambda: os.abort() if written.exists() and written.stat().st_size else picture()
"""
    status, _, errors = finish(live(f"{HEADLESS} --json a.jsonl -o a.mp4 --frames 20", camera=crash))
    assert status == 0 and "Starting again" in errors
    assert records(tmp_path / "a.jsonl.partial") and len(records(tmp_path / "a-2.jsonl")) == 20
    assert len(list(tmp_path.glob("a*.mp4"))) == 1


def test_a_gpu_that_is_lost_without_an_abort_starts_again_too(live, tmp_path):
    lose = """
import os, pathlib, vulcam
picture, path = camera.picture, pathlib.Path("a.jsonl.partial")
def fail():
    raise vulcam.DeviceError("The GPU did not finish its work.")
if os.environ.get("VULCAM_RESTARTS") == "0":
    camera.picture = lambda: fail() if path.exists() and path.stat().st_size else picture()
"""
    status, _, errors = finish(live(f"{HEADLESS} --json a.jsonl --frames 20", camera=lose))
    assert status == 0 and "The GPU was lost. Starting again" in errors
    assert records(tmp_path / "a.jsonl") and len(records(tmp_path / "a-2.jsonl")) == 20


def test_a_file_that_another_run_is_writing_is_refused(live, tmp_path):
    with lock_outputs([tmp_path / "a.jsonl"]):
        status, _, errors = finish(live(f"{HEADLESS} --json a.jsonl --overwrite --frames 1"))
    assert status == 6 and "Another run is writing a.jsonl" in errors


def test_it_ends_when_the_reader_of_its_output_does(live):
    process = live(f"{HEADLESS} --json -")
    assert json.loads(process.stdout.readline())["source"] == "Desk Webcam"
    process.stdout.close()
    assert process.wait(90) == 6
    process.stdout = None


@pytest.mark.parametrize(
    ("arguments", "camera", "status", "advice"),
    [
        ("", "camera.state = 'unplugged'", 3, "vulcam live clip.mp4"),
        pytest.param("", "", 5, "--no-window", marks=ONLY_LINUX_LACKS_A_DISPLAY),
        ("clip.mp4 --no-window -o ./clip.mp4 --overwrite", "", 6, "is an input"),
        ("clip.mp4 --no-window -o a.mp4 --background a.mp4.partial --overwrite", "", 6, "is an input"),
        ("--no-window --model red.onnx --json red.toml --overwrite", "", 6, "is an input"),
        ("--no-window --json a.mp4 -o ./a.mp4", "", 2, "Two outputs"),
        ("--no-window --json a.jsonl -o clip.mp4", "", 6, "--overwrite"),
        ("--no-window --model red.onnx --backend cpu --json a.jsonl", "", 2, "poses"),
    ],
)
def test_what_cannot_start_says_so_in_one_line(live, tmp_path, arguments, camera, status, advice):
    clip = write_clip(tmp_path / "clip.mp4", 2).read_bytes()
    actual, _, errors = finish(live(arguments, camera, {"XDG_SESSION_TYPE": "x11"}))
    assert (actual, errors.count("\n")) == (status, 1) and advice in errors, errors
    assert (tmp_path / "clip.mp4").read_bytes() == clip and not list(tmp_path.glob("a.*"))


@pytest.mark.parametrize("source", ["clip.mp4", "--frames 3"])
def test_person_keeps_one_id_and_one_that_never_appears_is_an_error(live, tmp_path, source):
    write_clip(tmp_path / "clip.mp4", 3, rate=30)
    options = f"{source} {HEADLESS} --min-score 0 --max-poses 2 --json -"
    status, output, errors = finish(live(f"{options} --person 2"))
    assert status == 0, errors
    assert {pose["id"] for line in output.splitlines() for pose in json.loads(line)["poses"]} == {2}
    status, _, errors = finish(live(f"{options} --person 99"))
    assert status == 2 and "Nobody has the id 99. The ids are 1, 2" in errors, errors


def test_after_a_crash_nobody_takes_the_kept_persons_id(live):
    crash = """
import os
if os.environ.get("VULCAM_RESTARTS") == "0":
    camera.picture = os.abort
"""
    status, output, errors = finish(live(f"{HEADLESS} --min-score 0 --person 1 --frames 3 --json -", crash))
    assert status == 0 and "nobody is person 1" in errors, errors
    assert [json.loads(line)["poses"] for line in output.splitlines()] == [[]] * 3
