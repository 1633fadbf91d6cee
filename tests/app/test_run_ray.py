"""`vulcam run --ray` on a real cluster of two nodes."""

import json
import os
import shutil
import signal
import subprocess
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import cv2
import pytest

from tests.support.clips import scene, write_clip
from tests.support.cluster import LoopbackCluster, can_isolate
from tests.support.command import PROGRAM, pose_options, vulcam
from tests.support.models import save_pose_model
from tests.support.waiting import eventually
from vulcam import compare_results, load_results
from vulcam.pipeline.batch.cluster import RayPool
from vulcam.pipeline.scheduling.pool import WorkerLostError

pytestmark = pytest.mark.skipif(
    not (find_spec("ray") and can_isolate()),
    reason="they need Ray and a network namespace (on Linux, as root)",
)

TOY = pose_options(size=33)
# It stops at the 100th frame that an actor sees, for as long as the file `hold` exists.
DECODER = """
import os, time, numpy, vulcam
seen = []
def decode(outputs, size):
    seen.append(0)
    if outputs["segments"].shape[1] > outputs["segments"].shape[2] and os.path.exists("deadly"):
        os._exit(1)
    while len(seen) == 100 and os.path.exists("hold"):
        open(f"held-{os.getpid()}", "w").close()
        time.sleep(0.05)
    box = [0, 0, 9, 9 + outputs["segments"].std()]
    return vulcam.Detections(scores=numpy.ones(1), boxes=numpy.array([box]))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = LoopbackCluster(tmp_path_factory.mktemp("home"))
    yield cluster
    cluster.close()


@pytest.fixture
def on_ray(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pose_model(tmp_path)
    Path("mine.py").write_text(DECODER)
    processes = []

    def start(*arguments, address=cluster.address, before=()):
        command = cluster.inside(*before, *PROGRAM, "run", *arguments, "--ray", address)
        options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        processes.append(subprocess.Popen(command, env=cluster.variables, **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def finish(process, code=0):
    messages = process.communicate(timeout=200)[1]
    assert process.returncode == code and "Traceback" not in messages, messages
    return messages


def outputs(folder):
    return ("--json", f"{folder}/rows.jsonl", "--masks", f"{folder}/masks")


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def long_run():
    """Two clips, in each of which an actor comes to be held, and what a plain run makes of them."""
    cv2.imwrite("a.png", scene())
    inputs = ["a.png", *(write_clip(Path(f"{name}.mp4"), 130) for name in "bc")]
    command = (*inputs, *TOY, "--decoder", "mine.py:decode", "--csv", "out/rows.csv", "-o", "out/shown")
    vulcam("run", *command)
    Path("out").rename("plain")
    Path("hold").touch()
    return command


def held_actors():
    return sum(Path("/proc", held.name.removeprefix("held-")).exists() for held in Path().glob("held-*"))


def await_both_actors():
    eventually(lambda: held_actors() == 2)


def test_it_equals_a_plain_run_with_models_that_only_the_driver_has(on_ray, data):
    Path("in").mkdir()
    for photo in sorted(data.glob("coco/**/*.jpg"))[:3]:
        shutil.copy(photo, "in")
    shutil.copy(data / "video/mmpose_demo.mp4", "in/00.mp4")
    Path("in/000000000500.jpg").write_text("broken")
    clip = write_clip(Path("in/cut.mkv"), 8)
    os.truncate(clip, clip.stat().st_size * 9 // 10)
    plain = vulcam("run", "in", "--backend", "cpu", *outputs("plain"), code=3).stderr
    messages = finish(on_ray("in", *outputs("out")), 3)
    assert "2 Ray actors" in messages
    assert {line for line in plain.splitlines() if line.startswith(("Error", "Warn"))} <= {
        *messages.splitlines()
    }
    assert files("out").keys() == files("plain").keys()
    rows = [
        [json.loads(line) for line in Path(name, "rows.jsonl").read_text().splitlines()]
        for name in ("plain", "out")
    ]
    assert [(row["source"], row["frame"]) for row in rows[0]] == [
        (row["source"], row["frame"]) for row in rows[1]
    ]
    assert any(row["poses"] for row in rows[0])
    assert not compare_results(*(load_results(f"{name}/rows.jsonl") for name in ("plain", "out")))


@pytest.mark.parametrize(("name", "code"), [("SIGKILL", -9), ("SIGTERM", 130)])
def test_a_killed_driver_is_resumed_and_its_outputs_were_locked(on_ray, name, code):
    command = long_run()
    driver = on_ray(*command)
    await_both_actors()
    assert "Another run is writing" in vulcam("run", *command, "--overwrite", code=6).stderr
    os.killpg(driver.pid, getattr(signal, name))
    finish(driver, code)
    eventually(lambda: held_actors() == 0)
    Path("hold").unlink()
    assert "Skipped 1 of 3" in finish(on_ray(*command, "--resume"))
    assert files("out") == files("plain")


def test_a_file_that_kills_its_actors_fails_alone(on_ray):
    for name, size in (("a", (96, 64)), ("b", (32, 96)), ("c", (96, 64))):
        cv2.imwrite(f"{name}.png", scene(size=size))
    Path("deadly").touch()
    process = on_ray("*.png", *TOY, "--size", 129, "--decoder", "mine.py:decode", "--json", "rows.jsonl")
    assert "b.png was tried on 3 Ray actors" in finish(process, 3)
    assert [json.loads(line)["source"] for line in Path("rows.jsonl").read_text().splitlines()] == [
        "a.png",
        "c.png",
    ]


def test_an_actor_that_ray_ends_for_want_of_memory_counts_as_lost(monkeypatch):
    import ray

    dying = {"get.side_effect": ray.exceptions.OutOfMemoryError(""), "wait": lambda each, **_: (each, [])}
    monkeypatch.setattr("vulcam.pipeline.batch.cluster.ray", Mock(exceptions=ray.exceptions, **dying))
    ((worker, ending),) = RayPool(1, {}, b"").poll(0)
    assert worker == 0 and isinstance(ending.error, WorkerLostError)


def test_an_output_folder_that_the_nodes_do_not_share_is_refused_before_any_work(on_ray):
    cv2.imwrite("a.png", scene())
    Path("out").mkdir()
    own_disk = ("unshare", "-m", "sh", "-c", 'mount -t tmpfs none out && exec "$@"', "sh")
    assert "same path on every node" in finish(on_ray("a.png", *TOY, *outputs("out"), before=own_disk), 6)
    assert not files("out")


@pytest.mark.parametrize(("address", "code"), [("local", 2), ("127.0.0.1:9", 5)])
def test_it_never_starts_a_cluster(on_ray, address, code):
    cv2.imwrite("a.png", scene())
    assert finish(on_ray("a.png", *TOY, *outputs("out"), address=address), code).count("\n") == 1


def test_a_node_killed_in_mid_file_loses_and_repeats_no_row(on_ray, cluster):
    driver = on_ray(*long_run())
    await_both_actors()
    cluster.order("kill")
    eventually(lambda: held_actors() == 1)  # An actor outlives its node by a moment.
    Path("hold").unlink()
    try:
        assert "A Ray actor was lost" in finish(driver)
    finally:
        cluster.order("add")
    assert files("out") == files("plain")
