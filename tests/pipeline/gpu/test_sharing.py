"""What streams share, what each owns, and that nothing is rebuilt or compiled in the steady state."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from tests.support.arrows import arrow_model, two_dots
from tests.support.clips import number_in, write_clip
from tests.support.garbage import collect_garbage
from tests.support.models import red_model
from tests.support.toys import GREEN, room, with_person
from vulcam import Detections, Pipeline, UnsupportedModelError, compare_results
from vulcam.backends.device.gpu import Gpu
from vulcam.backends.engine import runner
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.gpu.pictures import PictureBuffer

MODEL = red_model(size=(64, 48))
PICTURE = with_person(room())


def counted(monkeypatch, owner, name):
    """A list that grows with each call of a method."""
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **more: calls.append(given) or method(*given, **more))
    return calls


def test_threads_rebuild_nothing(gpu, monkeypatch):
    made = counted(monkeypatch, PictureBuffer, "__init__")
    with Pipeline(MODEL, backend="compute") as pipeline, ThreadPoolExecutor(4) as threads:
        list(threads.map(pipeline.process, [PICTURE] * 100))
    assert 1 <= len(made) <= 4


def test_new_sizes_and_counts_of_regions_compile_nothing_after_a_warm_up(gpu, monkeypatch):
    count = 1

    def row_of_boxes(outputs, size):
        return Detections(scores=[1] * count, boxes=[(4 * n, 20, 4 * n + 3, 40) for n in range(count)])

    settings = {"backend": "compute", "min_score": 0, "effect": ["skeleton"]}
    with Pipeline(arrow_model(), detector=arrow_model(row_of_boxes), quality="plain", **settings) as pipeline:
        for count in (1, 2, 4, 8):  # noqa: B007 (the decoder reads it)
            pipeline.process(room())
        monkeypatch.setattr(runner, "specialise", graphs := Mock(wraps=runner.specialise))
        shaders = counted(monkeypatch, gpu.device, "create_shader_module")
        for count, size in enumerate([(90, 70), (333, 41), (64, 300), (700, 500), (65, 65), (100, 90)], 2):  # noqa: B007
            assert pipeline.process(room(size)).poses
    assert (graphs.call_count, shaders) == (0, [])


def test_networks_that_have_been_evicted_are_let_go(gpu, monkeypatch):
    monkeypatch.setattr("vulcam.pipeline.inference.network._INSTANCE_BYTES", 2**29)
    with Pipeline(red_model(), backend="compute", size=40, quality="plain") as pipeline:
        for height in range(20, 26):
            pipeline.process(room((40, height)))
        collect_garbage()
        alive = [each for each in gc.get_objects() if isinstance(each, runner.Instance)]
        assert (
            sum(each.inputs.keys() == {"image"} and each.inputs["image"].shape[3] == 40 for each in alive)
            <= 3
        )


def test_a_change_lands_on_the_next_result_with_frames_in_flight(backend):
    with Pipeline(MODEL, backend=backend, pictures=["bgr"]) as pipeline:
        results = pipeline.stream([PICTURE] * 6)
        assert (next(results).rendered[0, 0] != GREEN).any()
        pipeline.update(effect=["replace"])
        assert [(result.rendered[0, 0] == GREEN).all() for result in results] == [True] * 5


def test_each_stream_plays_the_background_by_its_own_clock(tmp_path):
    write_clip(tmp_path / "loop.mp4", 4, rate=10)
    frames = [Frame((room((96, 64)),), timestamp=index / 10) for index in range(4)]
    with Pipeline(MODEL, backend="cpu", background=tmp_path / "loop.mp4") as pipeline:
        pairs = zip(pipeline.stream(frames), pipeline.stream(frames), strict=True)
        assert [[number_in(each.rendered) for each in pair] for pair in pairs] == [[n, n] for n in range(4)]


def test_a_batch_leaves_the_callers_settings(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PICTURE)
    with Pipeline(MODEL, backend="cpu") as pipeline:
        before = pipeline.settings
        Batch([tmp_path / "a.png"], Destinations(output=tmp_path / "b.png")).run(pipeline)
        assert pipeline.settings == before
        assert pipeline.process(PICTURE).mask is not None


def test_a_stream_closes_while_its_source_has_stalled():
    stalled, released, ended = (threading.Event() for _ in range(3))

    def stalling():
        try:
            yield PICTURE
            stalled.set()
            released.wait(60)
            yield PICTURE
        finally:
            ended.set()

    with Pipeline(MODEL, backend="cpu") as pipeline:
        results = pipeline.stream(stalling(), ahead=True)
        next(results)
        assert stalled.wait(60)
        results.close()
        assert not ended.is_set()
        released.set()
        assert ended.wait(60)


@pytest.mark.parametrize("schedule", [{"ahead": True}, {"budget_ms": 1e-6}], ids=str)
def test_the_collector_may_drop_a_stream_while_the_pipelines_locks_are_held(backend, schedule):
    def drop_under_the_locks():
        with pipeline._programs._lock, pipeline._programs._instances.lock, pipeline._updating:
            held.clear()

    with Pipeline(MODEL, backend=backend) as pipeline:
        held = [pipeline.stream([PICTURE] * 9, **schedule)]
        next(held[0]), next(held[0])
        thread = threading.Thread(target=drop_under_the_locks, daemon=True)
        thread.start()
        thread.join(60)
        assert not thread.is_alive()
        assert pipeline.process(PICTURE).mask[60, 60] >= 128


def test_under_auto_a_refused_shader_of_the_pipelines_own_gives_one_line(gpu, monkeypatch, caplog):
    def refuse_to_compose(self, source):
        if "finishes one pixel of the picture" in source:
            raise UnsupportedModelError("The driver refuses it.")
        return compile_shader(self, source)

    compile_shader = Gpu.pipeline
    monkeypatch.setattr(Gpu, "pipeline", refuse_to_compose)
    frames = [with_person(room(), left) for left in range(10, 60, 10)]
    with Pipeline(MODEL, adapter=0, effect=["blur"]) as pipeline:
        results = list(pipeline.stream(frames))
        assert pipeline.choice.backend == "cpu"
        assert not compare_results(results, pipeline.stream(frames))
    assert caplog.messages == ["Running on the CPU: The driver refuses it."]


@pytest.mark.parametrize("kind", ["file", "list"])
def test_start_and_end_keep_those_seconds(tmp_path, kind):
    source = write_clip(tmp_path / "a.mp4", 12, rate=30) if kind == "file" else [PICTURE] * 12
    with Pipeline(MODEL, backend="cpu") as pipeline:
        assert [result.index for result in pipeline.stream(source, start=0.1, end=0.2)] == [3, 4, 5]


def test_where_two_models_give_one_output_the_first_wins(backend):
    picture = two_dots((60, 64), (190, 60))
    with Pipeline([arrow_model(), MODEL, red_model(size=(8, 8))], backend=backend) as pipeline:
        result = pipeline.process(picture)
        assert pipeline.models[1:] == (MODEL,)
    assert len(result.poses) == 2
    assert np.array_equal(result.mask[64, [60, 190]] >= 128, [True, False])
