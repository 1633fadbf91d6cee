"""A batch's files in several processes: the same bytes, how many are started, and what ends them."""

import multiprocessing
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

from tests.support import ffmpeg
from tests.support.clips import scene, write_clip
from tests.support.command import start, vulcam
from tests.support.models import pose_model, save_pose_model
from tests.support.waiting import eventually
from vulcam import Pipeline
from vulcam.backends.choice import Choice
from vulcam.backends.device import adapters
from vulcam.pipeline.batch import crew
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.sources.span import TimeSpan

TOY = ("--model", "pose.onnx", "--size", 33, "--min-score", 0.01, "--max-poses", 2, "--backend", "cpu")
# It notes its process at the 20th frame that it sees. Then it crashes, or goes on slowly.
DECODER = """
import os, time, vulcam
seen = []
def decode(outputs, size):
    seen.append(0)
    if len(seen) >= 20 and os.path.exists("crash"):
        os._exit(9)
    if len(seen) >= 20 and os.path.exists("slow"):
        open(f"busy-{os.getpid()}", "w").close()
        time.sleep(0.1)
    return vulcam.Detections(scores=[1, 1], boxes=[[0, 0, 9, 9 + outputs["segments"].std()], [20, 9, 30, 19]])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pose_model(tmp_path)
    Path("mine.py").write_text(DECODER)
    yield
    assert not multiprocessing.active_children()


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_several_processes_write_the_same_bytes_and_say_the_same():
    for name, frames in {"a": 70, "c": 3, "f": 9}.items():
        write_clip(Path(f"in/{name}.mp4"), frames)
    for number, name in enumerate("bde"):
        cv2.imwrite(f"in/{name}.png", scene(number))
    Path("in/d2.mp4").write_text("broken")
    said = []
    for count in "12":
        outputs = (
            f"-o {count}/shown --json {count}/a.jsonl --csv {count}/a.csv --masks {count}/m --mot {count}/t"
        )
        result = vulcam(
            "run", "in", *TOY, *outputs.split(), "--count", "left_knee", "--processes", count, code=3
        )
        assert ("among 2 processes" in result.stderr) == (count == "2")
        assert result.stderr.count("Running") == 1
        problems = sorted(
            line for line in result.stderr.splitlines() if line.startswith(("Error", "Warning"))
        )
        said.append((result.stdout, problems))
    assert len(files("1")) == 2 + 6 + 85 + 6 and files("1") == files("2")
    assert said[0] == said[1]


def test_a_limit_is_reported_once_for_all_processes():
    for name in "ab":
        cv2.imwrite(f"{name}.png", scene())
    options = ("--decoder", "mine.py:decode", "--max-objects", 1, "--json", "a.jsonl", "--processes", 2)
    assert vulcam("run", "*.png", *TOY, *options).stderr.count("max_objects is 1") == 1


def long_run(name):
    for clip in "ab":
        write_clip(Path(f"in/{clip}.mp4"), 150)
    return ("run", "in", *TOY, "--decoder", "mine.py:decode", "-o", name, "--json", f"{name}/a.jsonl")


def test_a_process_that_crashes_ends_the_run_which_can_be_resumed():
    vulcam(*long_run("plain"))
    command = (*long_run("out"), "--processes", 2, "--resume")
    Path("crash").touch()
    assert "ended with code 9" in vulcam(*command, code=7).stderr
    Path("crash").unlink()
    vulcam(*command)
    assert files("out") == files("plain")


@pytest.mark.skipif(os.name == "nt", reason="it signals a process group")
@pytest.mark.parametrize("is_killed", [False, True])
def test_the_processes_end_with_the_command_and_leave_their_videos_playable(is_killed):
    Path("slow").touch()
    with start(*long_run("out"), "--processes", 2, start_new_session=True) as process:
        eventually(lambda: len(list(Path().glob("busy-*"))) == 2)
        process.kill() if is_killed else os.killpg(process.pid, signal.SIGINT)
        messages = process.communicate(timeout=60)[1]  # The workers hold its pipes until they end.
    assert process.returncode == (-9 if is_killed else 130) and "Traceback" not in messages
    assert all(0 < len(ffmpeg.probe(f"out/{clip}.mp4.partial").times) < 150 for clip in "ab")


class StartedError(Exception):
    pass


def adapters_of_workers(monkeypatch, cores, lengths, *, gpus=(), span=None, **settings):
    """What a default crew would start, where ten frames repay a process. `gpus` are their models' names."""

    def refuse(openers, initializer):
        raise StartedError([opener.args[1].adapter for opener in openers])

    infos = [{"adapter_type": "DiscreteGPU", "backend_type": "Vulkan", "device": name} for name in gpus]
    monkeypatch.setattr(adapters, "adapters", lambda: [SimpleNamespace(info=info) for info in infos])
    if gpus:
        monkeypatch.setattr(
            Pipeline, "choice", Choice("compute", SimpleNamespace(name=f"{gpus[0]} (Vulkan)"))
        )
    changes = {
        "_usable_cores": lambda: cores,
        "_FRAMES_FOR_A_PROCESS": 10,
        "ProcessPool": refuse,
        "pickled": lambda each: each,
    }
    for name, value in changes.items():
        monkeypatch.setattr(crew, name, value)
    clips = [write_clip(Path(f"{number}.mp4"), length, (32, 32)) for number, length in enumerate(lengths)]
    with Pipeline(pose_model(), backend="cpu", size=33, **settings) as pipeline:
        try:
            Batch(clips, Destinations(json="a.jsonl"), span=span or TimeSpan()).run(
                pipeline, crew=crew.ProcessCrew()
            )
        except StartedError as started:
            return started.args[0]
    return []


@pytest.mark.parametrize(
    ("cores", "lengths", "span", "processes"),
    [
        (16, [10] * 5, None, 4),
        (16, [10] * 3, None, 3),
        (8, [10] * 5, None, 2),
        (2, [10] * 5, None, 0),
        (16, [3] * 4, None, 0),
        (16, [60, 10, 10], None, 0),
        (16, [10] * 5, TimeSpan(every=5), 0),
    ],
)
def test_processes_are_started_only_where_they_pay(monkeypatch, cores, lengths, span, processes):
    assert len(adapters_of_workers(monkeypatch, cores, lengths, span=span)) == processes


@pytest.mark.parametrize(("adapter", "taken"), [(None, [0, 2, 0, 2]), (0, [0] * 4)])
def test_they_share_the_gpus_of_one_model_unless_one_is_named(monkeypatch, adapter, taken):
    assert adapters_of_workers(monkeypatch, 16, [10] * 5, gpus=["A", "B", "A"], adapter=adapter) == taken
