import weakref
from unittest.mock import Mock

import numpy as np
import pytest

import vulcam
from tests.support.garbage import collect_garbage
from tests.support.graphs import GraphBuilder, assert_outputs_match, run_onnxruntime
from tests.support.networks import assert_like_onnxruntime, conv
from vulcam.backends.engine import runner
from vulcam.backends.engine.weights import SharedWeights
from vulcam.backends.values.layout import Layout


def network(seed):
    """Its scale is folded into the weights, so every shape computes arrays of its own."""
    graph = GraphBuilder(seed=seed)
    x = conv(graph, graph.input("batch", 3, "height", "width", name="image"), 3, 5)
    return graph.model(graph.Mul(x, graph.random(5, 1, 1)))


@pytest.fixture
def packed(gpu, monkeypatch):
    """The layout of each array that is packed for upload."""
    layouts, pack = [], Layout.pack
    monkeypatch.setattr(Layout, "pack", lambda self, array: layouts.append(self) or pack(self, array))
    collect_garbage()
    return layouts


@pytest.mark.parametrize("backend", ["compute", "pixel"])
def test_shapes_batches_and_workers_share_one_upload(packed, backend):
    model, counts = network(71), []
    first, second = vulcam.Worker(model, backend), vulcam.Worker(model, backend)
    for worker, shape in [(first, (1, 3, 5, 7)), (first, (1, 3, 7, 3)), (second, (3, 3, 5, 7))]:
        feeds = {"image": GraphBuilder().random(*shape)}
        assert_outputs_match(worker.run(feeds), run_onnxruntime(model, feeds))
        counts.append(len(packed))
    assert counts == [2, 2, 2]  # the filters and the bias


def test_weights_that_differ_in_one_element_stay_apart(gpu):
    workers = []
    for change in (0, 5):
        graph = GraphBuilder()
        weights = graph.random(23, 19)
        weights[0, 1] += change
        workers.append(
            assert_like_onnxruntime(graph.model(graph.MatMul(graph.input(3, 23), weights)), graph.feeds)
        )


def test_weights_match_bit_for_bit_and_go_with_their_last_holder():
    target, layout = Mock(), Layout((64,), (0,), "f32")
    array = np.array([np.nan, 0.0] * 32, np.float32)
    weights = SharedWeights.of(target, array, layout)
    assert SharedWeights.of(target, array.copy(), layout) is weights
    assert SharedWeights.of(target, np.array([np.nan, -0.0] * 32, np.float32), layout) is not weights
    assert SharedWeights.of(target, array, Layout((64,), (0,), "f16")) is not weights
    held = weakref.ref(weights)
    del weights
    assert held() is None


def test_a_shape_whose_instance_is_held_is_never_compiled_again(packed, monkeypatch):
    monkeypatch.setattr(runner, "MAX_PROGRAMS", 1)
    worker, shapes = vulcam.Worker(network(72), "compute"), [{"image": (n, 3, 5, 7)} for n in (1, 2, 3)]
    held = [worker.instantiate(each) for each in shapes]
    monkeypatch.setattr(runner, "specialise", None)
    monkeypatch.setattr(worker.choice.gpu.device, "create_shader_module", None)
    assert [worker.instantiate(each).program for each in shapes] == [each.program for each in held]
    assert len(packed) == 2
