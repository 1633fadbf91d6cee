"""Real signals, real crashes and a disk that really refuses."""

import json
import os
import signal
import sys
from pathlib import Path

import cv2
import pytest

from tests.support import ffmpeg
from tests.support.clips import write_clip
from tests.support.command import pose_options, start, vulcam
from tests.support.models import save_pose_model
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds the child process through /proc")

FRAMES = 400
OUTPUTS = ("-o", "out", "--json", "poses.jsonl", "--masks", "masks")
COMMAND = ("run", "in", *pose_options(size=33), "--quality", "plain", *OUTPUTS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pose_model(tmp_path)
    write_clip(tmp_path / "in/a.mp4", 2)
    ffmpeg.add_sound(write_clip(tmp_path / "silent.mp4", FRAMES, rate=25), "in/b.mp4", seconds=FRAMES / 25)


def frames_in(name):
    return [json.loads(line)["frame"] for line in Path(name).read_text().splitlines()]


def check_partial_outputs_and_resume():
    """Return how many frames of the second clip the table held, and what ffprobe saw in its video."""
    assert [path.name for path in Path().glob("poses*")] == ["poses.jsonl.partial"]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.mp4", "b.mp4.partial"]
    masks = sorted(path.name for path in Path("masks").iterdir())
    assert masks == ["a_000000.png", "a_000001.png", "b.partial"]
    frames = frames_in("poses.jsonl.partial")[2:]
    assert frames == list(range(len(frames)))
    assert {cv2.imread(str(path)) is not None for path in Path("masks/b.partial").glob("*.png")} == {True}
    video = ffmpeg.probe("out/b.mp4.partial")
    assert len(video.sounds) == 1
    assert video.times == pytest.approx([frame / 25 for frame in range(len(video.times))])

    write_clip(Path("in/b.mp4"), 3)  # Shorter, to be quick.
    assert "Skipped 1 of 2" in vulcam(*COMMAND, "--resume").stderr
    assert frames_in("poses.jsonl") == [0, 1, 0, 1, 2]
    assert not list(Path().rglob("*.partial"))
    return len(frames), video


@pytest.mark.parametrize(
    ("target", "name", "code", "words"),
    [
        ("terminal", "SIGINT", 130, "Stopped"),
        ("supervisor", "SIGTERM", 130, "Stopped"),
        ("supervisor", "SIGKILL", -9, ""),
        ("child", "SIGABRT", 7, "the GPU was lost"),
    ],
)
def test_what_was_written_before_a_signal_can_be_read_and_resumed(target, name, code, words):
    # Rows on a pipe that nobody reads hold the run in mid-video, however fast the machine is.
    with start(*COMMAND, "--csv", "-", start_new_session=True) as process:
        eventually(lambda: len(list(Path("masks/b.partial").glob("*.png"))) > 90)
        child = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
        os.kill(
            {"terminal": -process.pid, "supervisor": process.pid, "child": child}[target],
            getattr(signal, name),
        )
        process.wait(60)
        messages = process.stderr.read()
    assert (process.returncode, words in messages, "Traceback" in messages) == (code, True, False), messages
    frames, video = check_partial_outputs_and_resume()
    assert 40 < len(video.times) <= frames < FRAMES
    if code == 130:
        assert len(video.times) >= frames - 1
        assert video.duration == pytest.approx(len(video.times) / 25, abs=0.05)


def test_what_was_written_before_the_disk_filled_can_be_read_and_resumed():
    import resource

    with start(
        *COMMAND, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    ) as process:
        _, messages = process.communicate()
    assert process.returncode == 6 and "cannot be written" in messages, messages
    assert "Traceback" not in messages, messages
    frames, video = check_partial_outputs_and_resume()
    assert 40 < len(video.times) <= frames < FRAMES
