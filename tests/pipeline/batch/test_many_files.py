"""Several files at once: the rows' order, bounded memory, and several GPUs."""

import json
import os
import pickle
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from tests.support.clips import write_clip
from tests.support.command import vulcam
from tests.support.models import save_pose_model
from tests.support.toys import dot_model, dots
from vulcam import DeviceError, ModelError, Pipeline, compare_results, load_results
from vulcam.backends.device import adapters
from vulcam.backends.device.gpu import Gpu
from vulcam.models.families.custom import DecoderError
from vulcam.pipeline.batch import spool, work
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.cluster import adapter_for
from vulcam.pipeline.batch.crew import GpuCrew, ProcessCrew
from vulcam.pipeline.batch.jobs import FileOutcome
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.inference.network import Network

LENGTHS = {"a.mp4": 14, "b.png": 1, "c.mp4": 9, "e.mp4": 2, "f.png": 1, "g.png": 1}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(spool, "_HELD_EVENTS", 3)
    for place, (name, length) in enumerate(LENGTHS.items()):
        pictures = [dots((96, 64), [(15 + 9 * place + step, 30)], 7) for step in range(length)]
        write_clip(Path("in", name), pictures=pictures, rate=30) if length > 1 else cv2.imwrite(
            f"in/{name}", *pictures
        )
    Path("in/d.png").write_text("broken")


@pytest.fixture(scope="module")
def pipeline(gpu):
    with Pipeline(dot_model(), backend="compute", size=65, precision="f32") as pipeline:
        yield pipeline


@pytest.mark.parametrize("gpus", [None, (0, 0)])
def test_batched_files_give_the_rows_of_each_alone_in_order(pipeline, gpus, monkeypatch):
    batches, instance = [], Network.instance
    monkeypatch.setattr(Network, "instance", lambda *given: batches.append(given[2]) or instance(*given))
    to = Destinations(json="rows.jsonl", masks="masks")
    report = Batch(["in"], to).run(pipeline, crew=gpus and GpuCrew(gpus))
    assert gpus or 0 < len(batches) < report.frames * 2 / 3
    assert [str(failure).split()[0] for failure in report.failures] == [str(Path("in/d.png"))]
    rows = [
        (row["source"], row["frame"]) for row in map(json.loads, Path("rows.jsonl").read_text().splitlines())
    ]
    assert rows == [(f"in/{name}", frame) for name, length in LENGTHS.items() for frame in range(length)]
    alone = [result for name in LENGTHS for result in pipeline.stream(f"in/{name}")]
    assert all(result.poses for result in alone)
    assert not compare_results(alone, load_results("rows.jsonl", masks="masks"))
    assert not list(Path().glob("vulcam-*"))


def test_sinks_get_whole_results_in_order(pipeline):
    seen = []
    sink = SimpleNamespace(write=lambda source, result: seen.append((Path(source).name, result.mask.any())))
    Batch(["in"], Destinations(masks="masks")).run(pipeline, [sink])
    assert seen == [(name, True) for name, length in LENGTHS.items() for _ in range(length)]


def test_work_stays_near_the_first_unfinished_file(pipeline, monkeypatch):
    monkeypatch.setattr(work, "_MOST_FILES_AHEAD", 2)

    def stop_in_the_first(progress):
        if progress.frames == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Batch(["in"], Destinations("out")).run(pipeline, on_progress=stop_in_the_first)
    assert {path.name for path in Path("out").iterdir()} <= {"a.mp4.partial", "b.png.partial"}
    assert not list(Path().glob("vulcam-*"))


def test_photos_of_many_shapes_share_memory_and_a_new_one_allocates_little(gpu, monkeypatch):
    for number, height in enumerate(range(64, 20, -11)):
        cv2.imwrite(f"{number}.png", dots((64, height), [(30, 10)], 7))
    with Pipeline(dot_model(), backend="compute", size=65) as pipeline:
        batch = Batch(["?.png"], Destinations(json="rows.jsonl"), overwrite=True)
        batch.run(pipeline)
        instances = list(pipeline._programs._instances._values.values())
        assert len(instances) == 4
        buffers = [{span.buffer for span in each.memory.values()} for each in instances]
        assert set().union(*buffers) == buffers[0] | buffers[-1]
        made, allocate = [], Gpu.allocate
        monkeypatch.setattr(
            Gpu, "allocate", lambda *given, **more: made.append(1) or allocate(*given, **more)
        )
        cv2.imwrite("new.png", dots((60, 40), [(30, 10)], 7))
        assert Batch(["new.png"], Destinations(json="new.jsonl")).run(pipeline).frames == 1
        assert len(made) <= 6


def test_a_decoders_error_survives_pickling():
    outcome = pickle.loads(pickle.dumps(FileOutcome.failed(DecoderError("mine", "no", 3), has_begun=True)))
    assert (
        isinstance(outcome.failure, ModelError) and "frame 3" in str(outcome.failure) and outcome.ends_the_run
    )


def test_each_gpu_counts_once_and_ray_numbers_them(monkeypatch):
    kinds = [("DiscreteGPU", "Vulkan"), ("DiscreteGPU", "D3D12")] * 2 + [("CPU", "Vulkan")]
    found = [SimpleNamespace(info={"adapter_type": kind, "backend_type": api}) for kind, api in kinds]
    monkeypatch.setattr(adapters, "adapters", lambda: found)
    assert GpuCrew().adapters == [adapter_for(0), adapter_for("1")] == [0, 2]
    for unknown in (2, "GPU-5f3a"):
        with pytest.raises(DeviceError, match="vulcam devices"):
            adapter_for(unknown)


def test_the_command_takes_gpus(gpu):
    command = (
        "run",
        "in/b.png",
        "in/f.png",
        "--model",
        save_pose_model(Path()),
        "--size",
        33,
        "--json",
        "a.jsonl",
    )
    assert "Give only one" in vulcam(*command, "--gpus", "all", "--adapter", 0, code=2).stderr
    assert "No adapter matches" in vulcam(*command, "--gpus", "0,9", code=5).stderr
    assert "2 frames" in vulcam(*command, "--gpus", "0,0").stderr


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no named pipes.")
@pytest.mark.parametrize("crew", [None, ProcessCrew(2)])
def test_pipes_that_are_filled_one_after_another_are_read_so(crew, caplog):
    noise = np.random.default_rng(0).integers(0, 256, (40, 240, 320, 3), np.uint8)
    content, pipes = write_clip(Path("noise.mkv"), pictures=[*noise]).read_bytes(), ["first", "second"]
    for pipe in pipes:
        os.mkfifo(pipe)
    threading.Thread(target=lambda: [Path(pipe).write_bytes(content) for pipe in pipes], daemon=True).start()
    with Pipeline(dot_model(), backend="cpu", size=65) as pipeline:
        report = Batch(pipes, Destinations(json="out.jsonl")).run(pipeline, crew=crew)
    assert (report.frames, report.failures) == (80, [])
    assert ("this one does all" in caplog.text) == bool(crew)
