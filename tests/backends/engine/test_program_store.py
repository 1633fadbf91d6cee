"""Compiled graphs on disk: used when they are right, and never otherwise."""

import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

import vulcam
from tests.support.garbage import collect_garbage
from tests.support.graphs import GraphBuilder, assert_outputs_match, run_onnxruntime
from tests.support.networks import assert_identical, assert_like_onnxruntime, conv, limited_device
from vulcam.backends.engine import runner, tuning
from vulcam.backends.engine.compute import DEFAULT_LIMITS
from vulcam.backends.engine.other_process import try_in_another_process
from vulcam.models import cache_files
from vulcam.models.passes import specialise


def network(seed=0):
    """It has small arrays, one large enough for a file of its own, and a table of integers."""
    graph = GraphBuilder(seed=seed)
    x = graph.Relu(conv(graph, graph.input(1, 3, "height", 3, name="image"), 3, 96))
    return graph.model(graph.Gather(conv(graph, x, 96, 96), np.array([5, 1, 2]), axis=1), graph.ArgMax(x))


def picture(height=2):
    return {"image": GraphBuilder().random(1, 3, height, 3)}


@pytest.fixture
def compiles(gpu, monkeypatch, tmp_path):
    """Counts the graphs that are compiled, with an empty cache that takes even small ones."""
    monkeypatch.setenv("VULCAM_CACHE", str(tmp_path))
    monkeypatch.setattr(cache_files, "_FEWEST_NODES", 0)
    monkeypatch.setattr(runner, "specialise", counter := Mock(wraps=runner.specialise))
    return counter


@pytest.mark.parametrize("backend", ["compute", "pixel"])
def test_a_later_worker_loads_what_an_earlier_one_compiled(compiles, backend):
    expected = assert_like_onnxruntime(network(), picture(), backend=backend).run(picture())
    collect_garbage()  # so that the weights, too, come from the files
    worker = vulcam.Worker(network(), backend)
    assert_identical(worker.run(picture()), expected)
    assert compiles.call_count == 1
    assert "Conv+Relu" in worker.profile(picture())[0].label


def test_whatever_changes_the_shaders_compiles_again(compiles, gpu, monkeypatch):
    def is_compiled(seed=0, height=2, backend="compute", **options):
        before = compiles.call_count
        vulcam.Worker(network(seed), backend, **options).engine.program(picture(height))
        return compiles.call_count > before

    assert is_compiled()
    assert not is_compiled()
    limited = limited_device(gpu, **DEFAULT_LIMITS)
    for change in {"seed": 1, "height": 3, "backend": "pixel", "vendor": "mali", "device": limited}.items():
        assert is_compiled(**dict([change])), change
    assert is_compiled(backend="pixel", precision="f16")
    monkeypatch.setattr(tuning, "time_steps", lambda gpu, steps, seconds: [1] * len(steps))
    tuning.tune(vulcam.Worker(network(), "compute", vendor="mali").engine.program(picture()), candidates=2)
    assert is_compiled(vendor="mali")
    monkeypatch.setattr(cache_files, "_SOURCE", "another version")
    assert is_compiled()


def test_the_values_of_static_inputs_are_told_apart(compiles):
    graph = GraphBuilder()
    model = graph.model(
        graph.Resize(graph.input(1, 3, 2, 3, name="image"), "", graph.input(4, name="scales"))
    )
    for scale in (2, 3, 2):
        assert_like_onnxruntime(model, picture() | {"scales": np.float32([1, 1, scale, 1])})
    assert compiles.call_count == 2


def test_shapes_share_the_files_of_large_weights(compiles, tmp_path):
    worker = vulcam.Worker(network(), "compute")
    for height in (1, 2, 3):
        worker.engine.program(picture(height))
    assert [path.stat().st_size for path in tmp_path.glob("compiled/*")].count(4 + 96 * 96 * 4) == 1


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1] + bytes([data[-1] ^ 64])])
def test_each_damaged_file_is_replaced(compiles, tmp_path, damage):
    assert_like_onnxruntime(network(), picture())
    files = {path: path.read_bytes() for path in tmp_path.glob("compiled/*")}
    assert len(files) == 3
    for path, data in files.items():
        path.write_bytes(damage(data))
        assert_like_onnxruntime(network(), picture())
        assert path.read_bytes() == data


def test_a_cache_that_cannot_be_written_is_passed_over(compiles, tmp_path):
    (tmp_path / "compiled").touch()
    assert_like_onnxruntime(network(), picture())


def test_only_the_caches_own_least_recently_used_files_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_files, "MAX_CACHE_BYTES", 250)
    monkeypatch.setenv("VULCAM_CACHE", str(tmp_path))
    (folder := tmp_path / "compiled").mkdir()
    (folder / "notes.txt").write_bytes(bytes(1000))
    files = cache_files.CacheFiles()
    files.write({"used": lambda: bytes(100), "unused": lambda: bytes(100)})
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    files.read("used")
    files.write({"new": lambda: bytes(100)})
    assert {path.stem for path in folder.iterdir()} == {"notes", "used", "new"}


def test_another_process_can_do_the_compiling(compiles, monkeypatch):
    graph = GraphBuilder()
    x = graph.input(1, 3, "height", 3, name="image")
    for _ in range(20):
        x = graph.Relu(conv(graph, x, 3, 3))
    worker = vulcam.Worker(model := graph.model(x), "compute", vendor="mali")
    with monkeypatch.context() as patch:
        patch.setattr(runner, "specialise", specialise)  # A mock cannot be pickled.
        worker.engine.prepare({"image": (1, 3, 2, 3)})
    assert_outputs_match(worker.run(picture()), run_onnxruntime(model, picture()), 1e-4)
    assert not compiles.called


def test_no_program_is_started_that_only_has_python_inside(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/studio/studio")
    monkeypatch.setattr(subprocess, "run", started := Mock())
    try_in_another_process(print)
    assert not started.called
