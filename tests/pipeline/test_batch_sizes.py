"""Which batches regions run in, and when another size is compiled."""

import threading

import pytest

from tests.support.toys import dot_model
from tests.support.waiting import eventually
from vulcam import Pipeline
from vulcam.backends.engine.runner import GpuRunner
from vulcam.pipeline.inference.batch_sizes import FULL_SIZES, PADDED_SIZES, BatchPlanner, cover

SIZES = PADDED_SIZES + FULL_SIZES


def test_every_count_is_covered_with_little_padding():
    for count in range(1, 200):
        *full, last = cover(count, SIZES)
        assert 0 <= sum(full) + last - count <= (0 if last in FULL_SIZES else last / 4)
    assert cover(87, SIZES) == [64, 16, 8]


@pytest.mark.parametrize(("count", "batches"), [(5, [6]), (70, [16] * 5)])
def test_the_first_size_is_the_only_one_that_is_waited_for(count, batches):
    assert BatchPlanner(SIZES).plan(count, []) == (batches, [])


def test_the_sizes_at_hand_serve_until_that_has_cost_too_much():
    def calls_until_due(count, ready):
        planner = BatchPlanner(SIZES)
        plans = [planner.plan(count, ready) for _ in range(400)]
        return next((calls, *plan) for calls, plan in enumerate(plans, 1) if plan[1])

    assert calls_until_due(2, [1, 16]) == (200, [1, 1], [2])
    assert calls_until_due(5, [1, 8]) == (400, [8], [6])
    assert calls_until_due(80, [1]) == (3, [1] * 80, [16, 64])


def test_a_live_source_never_waits_for_a_further_size(gpu, monkeypatch):
    may_compile = threading.Event()
    monkeypatch.setattr(GpuRunner, "prepare", lambda *_: may_compile.wait(60))
    with Pipeline(dot_model(), backend="compute", outputs="poses") as pipeline:
        (network,), size = pipeline.request.networks, (33, 33)
        network.instance(size, 1)
        assert all(network.batches(4, size, hurried=True) == [1] * 4 for _ in range(500))
        may_compile.set()
        eventually(lambda: network.batches(4, size, hurried=True) == [4])
