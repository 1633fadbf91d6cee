"""Which batches regions run in, and when another size is compiled."""

import threading
from unittest.mock import Mock

import pytest

from tests.support.batches import outcomes_of
from tests.support.toys import dot_model, dots, two_stages
from tests.support.waiting import eventually
from vulcam import Pipeline
from vulcam.backends.engine.program import Program
from vulcam.backends.engine.runner import GpuRunner
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.inference import network as network_module
from vulcam.pipeline.inference.batch_sizes import BATCH_SIZES, BatchPlanner, cover


def test_every_count_is_covered_with_little_padding():
    for count in range(1, 200):
        *full, last = cover(count, BATCH_SIZES, 8)
        assert 0 <= sum(full) + last - count <= last / 4
    assert cover(87, BATCH_SIZES, 8) == (64, 16, 8)
    assert cover(87, BATCH_SIZES, 132) == (64, 32)  # On a large GPU, padding is cheaper than a further call.


@pytest.mark.parametrize(("count", "batches"), [(5, (6,)), (40, (32, 32))])
def test_the_first_size_is_the_only_one_that_is_waited_for(count, batches):
    assert BatchPlanner(BATCH_SIZES, 8).plan(count, ()) == (batches, {})


def test_what_is_worth_compiling_depends_on_the_gpu():
    def after_100_calls(count, ready, cores):
        planner = BatchPlanner(BATCH_SIZES, cores)
        batches, losses = [planner.plan(count, ready) for _ in range(100)][-1]
        return list(batches), [size for size, loss in losses.items() if loss >= 1]

    assert after_100_calls(1, (16,), 8) == ([16], [1])  # Padding is dear on a small GPU,
    assert after_100_calls(1, (16,), 132) == ([16], [])
    assert after_100_calls(80, (1,), 132) == ([1] * 80, [64])  # and many batches are on any.
    assert after_100_calls(2, (1, 16), 8) == ([1, 1], [])
    assert BatchPlanner(BATCH_SIZES, 132).plan(5, (8,)) == ((8,), {})


def test_a_further_size_is_begun_sooner_if_it_is_cached_or_the_source_is_live(gpu, monkeypatch):
    def calls_until_it_begins(is_cached, is_live):
        monkeypatch.setattr(GpuRunner, "is_cached", lambda *_: is_cached)
        with Pipeline(dot_model(), backend="compute", outputs="poses") as pipeline:
            (network,), size = pipeline._resolved.networks, (33, 33)
            network.instance(size, 8)
            monkeypatch.setattr(network._compiler, "submit", begin := Mock())
            return next(
                n for n in range(1, 10_000) if network.batches(1, size, is_live=is_live) and begin.called
            )

    usual = calls_until_it_begins(False, False)
    assert 0 < 5 * calls_until_it_begins(True, False) < usual
    assert 0 < 5 * calls_until_it_begins(False, True) < usual


def test_a_live_source_never_waits_for_a_further_size(gpu, monkeypatch):
    may_compile = threading.Event()
    monkeypatch.setattr(GpuRunner, "prepare", lambda *_: may_compile.wait(60))
    with Pipeline(dot_model(), backend="compute", outputs="poses") as pipeline:
        (network,), size = pipeline._resolved.networks, (33, 33)
        network.instance(size, 16)
        assert all(network.batches(4, size, is_live=True) == (16,) for _ in range(5000))
        may_compile.set()
        eventually(lambda: network.batches(4, size, is_live=True) == (4,))


def test_the_first_look_at_many_shapes_compiles_them_side_by_side(gpu, monkeypatch):
    everyone = threading.Barrier(4, timeout=60)
    monkeypatch.setattr(network_module, "_BACKGROUND_CORES", 2)
    monkeypatch.setattr(GpuRunner, "prepare", prepare := Mock(side_effect=lambda _: everyone.wait()))
    with Pipeline(dot_model(), backend="compute", size=65, outputs="poses") as pipeline:
        frames = [Frame((dots(size, [(30, 30)], 7),)) for size in ((96, 64), (64, 96), (64, 64), (128, 48))]
        assert all(result.poses for result in outcomes_of(pipeline, frames, 2))
    assert prepare.call_count == 4 and not everyone.broken


def test_a_model_of_crops_is_loaded_beside_its_detector(gpu, monkeypatch):
    both, load, met = threading.Barrier(2, timeout=60), Program.load, set()

    def load_together(program, *cores):
        if threading.current_thread().name == "vulcam-loader" and program not in met:
            met.add(program)
            both.wait()
        load(program, *cores)

    monkeypatch.setattr(Program, "load", load_together)
    pipeline, _ = two_stages("compute")
    assert pipeline.process(dots((256, 128), [(100, 64)], 5)).poses
    eventually(lambda: len(met) == 2)
    assert not both.broken


def test_frames_that_are_waited_for_count_as_live(gpu, monkeypatch):
    batches, flags = network_module.Network.batches, set()
    monkeypatch.setattr(
        network_module.Network,
        "batches",
        lambda *given, **live: flags.update(live.values()) or batches(*given),
    )
    frames = [dots((96, 64), [(30, 30)], 7)] * 2
    with Pipeline(dot_model(), backend="compute", size=65, outputs="poses") as pipeline:
        assert len(list(pipeline.stream(frames))) == 2 and flags == {False}
        flags.clear()
        assert len(list(pipeline.stream(iter(frames)))) == 2 and flags == {True}
