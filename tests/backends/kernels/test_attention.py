"""Attention as one kernel. The software driver's own row has none, so these ask for another."""

from dataclasses import replace

import numpy as np
import pytest

import vulcam
from tests.support.graphs import GraphBuilder
from tests.support.networks import assert_like_onnxruntime, limited_device
from vulcam.backends.kernels.attention import AttentionTile
from vulcam.backends.kernels.vendors import VENDORS

SMALL = AttentionTile(4, 2, 2)


@pytest.fixture
def small_tile(monkeypatch):
    monkeypatch.setitem(VENDORS, "other", replace(VENDORS["other"], attention_tiles=(SMALL,)))


def attend(graph, query, key, value, adjust=lambda scores: scores):
    scores = graph.MatMul(query, graph.Transpose(key, perm=[0, 1, 3, 2]))
    return graph.MatMul(graph.Softmax(adjust(scores)), value)


def operands(graph, queries=11, keys=19, depth=7, width=21, heads=3):
    sizes = (queries, depth), (keys, depth), (keys, width)
    return [graph.input(2, heads, *size) for size in sizes]


def kernels(graph, output, tolerance=1e-5, **options):
    """The kind of each dispatch, once the result has proved right."""
    options = {"vendor": "other"} | options
    worker = assert_like_onnxruntime(graph.model(output), graph.feeds, tolerance, **options)
    return [shader.tile.split(" ")[0] for shader in worker.engine.program(graph.feeds).compiled.shaders]


@pytest.mark.parametrize("tile", VENDORS["nvidia"].attention_tiles, ids=str)
def test_attention_tile(gpu, monkeypatch, tile):
    """Several blocks of queries and several steps, the last of each ragged."""
    monkeypatch.setitem(VENDORS, "other", replace(VENDORS["other"], attention_tiles=(tile,)))
    graph = GraphBuilder()
    inputs = operands(graph, tile.block_queries + 3, tile.block_keys + 5, width=4 * tile.x - 3, heads=1)
    assert "attention" in kernels(graph, attend(graph, *inputs))


HIDDEN = np.where(np.arange(19) < np.arange(11)[:, None], -np.inf, 0).astype(np.float32)
ADJUSTMENTS = {
    "logits whose exponentials overflow": lambda g, x: g.Mul(x, 40.0),
    "whole steps hidden": lambda g, x: g.Add(x, HIDDEN),
    "all keys at the lowest float": lambda g, x: g.Add(x, np.finfo(np.float32).min),
    "a computed bias for each key": lambda g, x: g.Add(x, g.input(2, 1, 1, 19)),
    "a cap": lambda g, x: g.Mul(g.Tanh(g.Div(x, 2.0)), 2.0),
    "a bias for each window": lambda g, x: g.Reshape(
        g.Add(g.Reshape(x, [1, 2, 3, 11, 19]), g.random(2, 1, 11, 19)), [2, 3, 11, 19]
    ),
}


@pytest.mark.parametrize("name", ADJUSTMENTS)
def test_work_on_the_scores_is_part_of_the_kernel(gpu, small_tile, name):
    graph = GraphBuilder()
    output = attend(graph, *operands(graph), lambda scores: ADJUSTMENTS[name](graph, scores))
    assert set(kernels(graph, output)) == {"attention", "map"}


@pytest.mark.parametrize("is_causal", [0, 1])
def test_the_attention_operator_takes_the_kernel(gpu, small_tile, is_causal):
    graph = GraphBuilder(opset=23)
    output = graph.Attention(*operands(graph, queries=19), is_causal=is_causal)
    assert "attention" in kernels(graph, output)


@pytest.mark.parametrize("shared", [1, 2])
def test_keys_or_values_that_all_heads_share(gpu, small_tile, shared):
    graph = GraphBuilder()
    inputs = [graph.random(1, 1, 19, 7) if i == shared else graph.input(2, 3, 19, 7) for i in range(3)]
    assert "attention" in kernels(graph, attend(graph, *inputs))


@pytest.mark.parametrize("sizes", [(1, 2, 1, 1), (5, 3, 1, 4), (8, 8, 4, 1)], ids=str)
def test_the_smallest_sizes(gpu, small_tile, sizes):
    graph = GraphBuilder()
    assert "attention" in kernels(graph, attend(graph, *operands(graph, *sizes, heads=16)))


def test_weights_that_something_else_reads_are_stored(gpu, small_tile):
    graph = GraphBuilder()
    query, key, value = operands(graph, width=19)
    weights = graph.Softmax(graph.MatMul(query, graph.Transpose(key, perm=[0, 1, 3, 2])))
    assert "attention" not in kernels(graph, graph.Add(graph.MatMul(weights, value), weights))


def test_a_few_queries_take_separate_products(gpu, small_tile):
    graph = GraphBuilder()
    assert "attention" not in kernels(graph, attend(graph, *operands(graph, queries=2)))


def test_a_softmax_over_the_queries_is_no_attention(gpu, small_tile):
    graph = GraphBuilder()
    query, key, value = operands(graph)
    weights = graph.Softmax(graph.MatMul(query, graph.Transpose(key, perm=[0, 1, 3, 2])), axis=2)
    assert "attention" not in kernels(graph, graph.MatMul(weights, value))


@pytest.mark.parametrize(("biases", "is_fused"), [(1, True), (8, False)])
def test_within_default_limits(gpu, biases, is_fused):
    device = limited_device(
        gpu, max_storage_buffers_per_shader_stage=8, max_compute_workgroup_storage_size=16384
    )
    graph = GraphBuilder()
    terms = [graph.input(47, 20) for _ in range(biases)]
    output = attend(graph, *operands(graph, 47, 20, 64, 64), lambda scores: graph.Sum(scores, *terms))
    assert ("attention" in kernels(graph, output, device=device, vendor="intel")) == is_fused


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_picture_gives_the_same_bits_in_a_batch_of_any_size(gpu, small_tile, precision):
    graph = GraphBuilder()
    x = graph.input("batch", 1, 17, 8, name="tokens")
    worker = vulcam.Worker(graph.model(attend(graph, x, x, x)), "compute", precision, vendor="other")
    tokens = graph.random(3, 1, 17, 8)
    (together,), (alone,) = (worker.run({"tokens": each}).values() for each in (tokens, tokens[2:]))
    np.testing.assert_array_equal(together[2:], alone)
