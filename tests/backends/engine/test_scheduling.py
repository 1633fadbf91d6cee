"""Independent layers in one dispatch."""

import pytest

import vulcam
from tests.support.graphs import GraphBuilder
from tests.support.networks import assert_identical, assert_like_onnxruntime, conv, limited_device
from vulcam.backends.engine.compiled_graph import FusedGraph
from vulcam.backends.engine.compute import DEFAULT_LIMITS, ComputeWriter
from vulcam.backends.kernels.vendors import VENDORS
from vulcam.models.passes import specialise

LARGE_LIMITS = dict(zip(DEFAULT_LIMITS, (1000, 49152), strict=True))


def branches(size=(13, 11)):
    """One of each kernel, all on the same stem."""
    graph = GraphBuilder()
    x = graph.Relu(conv(graph, graph.input(2, 3, *size), 3, 12))
    model = graph.model(
        graph.Relu(conv(graph, x, 12, 7, 3)),
        conv(graph, x, 12, 12, 3, group=12),
        graph.GlobalMaxPool(x),
        conv(graph, graph.Relu(conv(graph, x, 12, 12, 3, group=12)), 12, 5),
    )
    return model, graph.feeds


def shaders(model, shapes, limits=LARGE_LIMITS):
    graph = specialise(vulcam.load_model(model), shapes)
    return FusedGraph(graph, ComputeWriter(False, VENDORS["nvidia"], limits)).compile().shaders


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-5), ("f16", 3e-3)])
def test_sibling_layers_share_a_dispatch_that_can_be_sliced(gpu, precision, tolerance):
    model, feeds = branches()
    worker = assert_like_onnxruntime(model, feeds, tolerance, vendor="nvidia", precision=precision)
    assert max(len(shader.outputs) for shader in shaders(model, {"input_0": (2, 3, 13, 11)})) >= 3
    # A device with few bindings has room for fewer.
    assert max(len(shader.outputs) for shader in worker.engine.program(feeds).compiled.shaders) >= 2
    others = {name: -array for name, array in feeds.items()}
    job = worker.start(others)
    while not job.done():
        job.step(budget_ms=0.001)
    assert_identical(job.result(), worker.run(others))


def test_shared_dispatches_keep_to_the_default_limits(gpu):
    model, feeds = branches()
    assert_like_onnxruntime(model, feeds, vendor="nvidia", device=limited_device(gpu, **DEFAULT_LIMITS))


def test_layers_that_fill_the_gpu_run_alone():
    model, _ = branches(("height", "width"))
    assert {len(each.outputs) for each in shaders(model, {"input_0": (2, 3, 1500, 1500)})} == {1}


def test_tinypose_takes_few_dispatches(catalogue):
    assert len(shaders("tinypose", {"image": (1, 3, 256, 192)})) < 90


def test_shared_dispatches_leave_two_of_metals_slots_free():
    graph = GraphBuilder()
    sums = [graph.Sum(*(graph.input(1, 4, 3, 3) for _ in range(14))) for _ in range(2)]
    model = graph.model(*(graph.GlobalMaxPool(each) for each in sums))
    shapes = {name: array.shape for name, array in graph.feeds.items()}

    def most_bindings(slots):
        limits = LARGE_LIMITS | {"max-storage-buffers-per-shader-stage": slots}
        return max(each.source.count("var<storage") for each in shaders(model, shapes, limits))

    assert most_bindings(31) <= 29 < most_bindings(32)
