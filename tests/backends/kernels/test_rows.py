"""Normalisations and softmaxes as one kernel."""

import pytest

from tests.support.graphs import GraphBuilder
from tests.support.networks import assert_like_onnxruntime, conv, limited_device


def spelled_out(graph, x, size, axis=-1):
    """Layer normalisation, as exporters write it before opset 17."""
    centred = graph.Sub(x, graph.ReduceMean(x, [axis]))
    deviation = graph.Sqrt(graph.Add(graph.ReduceMean(graph.Pow(centred, 2.0), [axis]), 1e-5))
    return graph.Add(graph.Mul(graph.Div(centred, deviation), graph.random(size)), graph.random(size))


FORMS = {
    "layer": lambda g, x, size: g.LayerNormalization(x, g.random(size), g.random(size)),
    "spelled out": spelled_out,
    "softmax": lambda g, x, size: g.Softmax(g.Mul(x, 30.0)),
    "unit length": lambda g, x, size: g.LpNormalization(x),
}


def tiles(graph, output, **options):
    worker = assert_like_onnxruntime(graph.model(output), graph.feeds, 1e-5, **options)
    return [shader.tile.split(" ")[0] for shader in worker.engine.program(graph.feeds).compiled.shaders]


@pytest.mark.parametrize("size", [3, 37, 211, 1031])
@pytest.mark.parametrize("form", FORMS)
def test_a_row_and_its_statistics_take_one_dispatch(gpu, form, size):
    graph = GraphBuilder()
    x = graph.MatMul(graph.input(3, 47, 4), graph.random(4, size))
    assert tiles(graph, FORMS[form](graph, x, size), vendor="other") == ["direct", "rows", "map"]


def test_the_channels_of_a_feature_map_are_rows(gpu):
    graph = GraphBuilder()
    x = conv(graph, graph.input(2, 4, 5, 7), 4, 22)
    assert tiles(graph, spelled_out(graph, x, 7, axis=1)).count("rows") == 1


def test_a_statistic_that_something_else_reads_is_stored(gpu):
    graph = GraphBuilder()
    x = graph.input(5, 200)
    mean = graph.ReduceMean(x, [-1])
    assert "rows" not in tiles(graph, graph.Concat(graph.Sub(x, mean), mean, axis=1))


def test_a_long_chain_of_normalisations_within_default_limits(gpu):
    device = limited_device(gpu, max_storage_buffers_per_shader_stage=8)
    graph = GraphBuilder()
    x = graph.input(5, 200)
    for _ in range(5):
        x = graph.Sum(spelled_out(graph, x, 200), *(graph.input(5, 1) for _ in range(4)))
    assert "rows" in tiles(graph, x, device=device)
