import numpy as np
import pytest

import vulcam
from tests.support.graphs import GraphBuilder
from tests.support.networks import assert_like_onnxruntime, conv, layer_labels, limited_device


def residual(graph, x):
    return graph.Relu(graph.Add(conv(graph, x, 8, 8, 3), x))


def two_convolutions_into_one_sum(graph, x):
    return graph.Add(conv(graph, x, 8, 12), conv(graph, x, 8, 12, 3, dilations=[2, 2]))


def hard_swish_spelled_out(graph, x):
    y = conv(graph, x, 8, 8)
    return graph.Div(graph.Mul(y, graph.Clip(graph.Add(y, 3.0), 0.0, 6.0)), 6.0)


def squeeze_and_excite(graph, x):
    y = graph.HardSwish(conv(graph, x, 8, 8, 3, group=8))
    gate = graph.HardSigmoid(conv(graph, graph.Relu(conv(graph, graph.GlobalAveragePool(y), 8, 4)), 4, 8))
    return conv(graph, graph.Mul(y, gate), 8, 8)


def separable(graph, x):
    return conv(graph, graph.Relu(conv(graph, x, 8, 8, 3, group=8)), 8, 8)


@pytest.mark.parametrize(
    ("block", "layers"),
    [
        (residual, ["Conv+Add+Relu"]),
        (two_convolutions_into_one_sum, ["Conv", "Conv+Add"]),
        (hard_swish_spelled_out, ["Conv+Add+Clip+Mul+Div"]),
        (
            squeeze_and_excite,
            ["Conv+HardSwish", "GlobalAveragePool", "Conv+Relu", "Conv+HardSigmoid", "Mul+Conv"],
        ),
        (separable, ["Conv+Relu+Conv"]),
    ],
)
def test_what_is_fused(gpu, block, layers):
    graph = GraphBuilder()
    x = graph.Relu(conv(graph, graph.Transpose(graph.input(1, 7, 9, 4), perm=[0, 3, 1, 2]), 4, 8))
    model = graph.model(graph.Transpose(block(graph, x), perm=[0, 2, 3, 1]))
    worker = assert_like_onnxruntime(model, graph.feeds)
    assert layer_labels(worker, graph.feeds) == ["Transpose+Conv+Relu", *layers, "Transpose"]


def shuffled(graph, x, channels):
    groups = graph.Reshape(x, np.array([2, 2, channels // 2, 5, 3]))
    return graph.Reshape(graph.Transpose(groups, perm=[0, 2, 1, 3, 4]), np.array([2, channels, 5, 3]))


@pytest.mark.parametrize("backend", ["compute", "pixel"])
@pytest.mark.parametrize("half", [12, 10, 7])
def test_shuffle_units_store_only_their_convolutions(gpu, backend, half):
    graph = GraphBuilder()
    x = conv(graph, graph.input(2, 4, 5, 3), 4, 2 * half)
    for _ in range(2):
        kept, changed = (
            graph.Slice(x, np.array([at]), np.array([at + half]), np.array([1])) for at in (0, half)
        )
        x = shuffled(graph, graph.Concat(kept, conv(graph, changed, half, half), axis=1), 2 * half)
    worker = assert_like_onnxruntime(graph.model(conv(graph, x, 2 * half, 4)), graph.feeds, backend=backend)
    if half % 4 == 0:
        assert [label.endswith("Conv") for label in layer_labels(worker, graph.feeds)] == [True] * 4 + [False]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("indices", [[0, 3, 1, 4, 2, 5], sorted([*range(6)] * 3)], ids=["shuffle", "repeat"])
def test_a_regular_gather_needs_no_table(gpu, axis, indices):
    graph = GraphBuilder()
    model = graph.model(graph.Gather(graph.input(6, 6), np.array(indices), axis=axis))
    assert not assert_like_onnxruntime(model, graph.feeds).engine.program(graph.feeds).compiled.constants


def test_cheap_work_after_a_stored_value_is_not_stored_too(gpu):
    graph = GraphBuilder()
    x = conv(graph, graph.input(1, 4, 6, 6), 4, 4)
    pooled = graph.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4)
    positive = graph.Relu(graph.Add(pooled, x))
    model = graph.model(conv(graph, positive, 4, 4), conv(graph, pooled, 4, 4, 3), graph.Abs(positive))
    labels = " | ".join(layer_labels(assert_like_onnxruntime(model, graph.feeds), graph.feeds)).split(" | ")
    assert {"MaxPool", "Add+Relu+Conv"} <= set(labels)


@pytest.mark.parametrize("after_convolution", [False, True])
def test_a_long_chain_of_diamonds_stays_small(gpu, after_convolution):
    """Inlined whole, it would take 2 ** 30 calls."""
    graph = GraphBuilder()
    x = graph.input(1, 4, 3, 3)
    x = conv(graph, x, 4, 4) if after_convolution else x
    for _ in range(30):
        x = graph.Max(x, graph.Neg(x))
    worker = assert_like_onnxruntime(graph.model(x), graph.feeds)
    assert 2 < len(layer_labels(worker, graph.feeds)) < 30


@pytest.mark.parametrize("halve", ["AveragePool", "Resize"])
def test_windows_of_windows_are_not_all_inlined(gpu, halve):
    """One thread would read the whole picture, in a shader that takes minutes to compile."""
    graph = GraphBuilder()
    x = graph.input(1, 4, 64, 64)
    for _ in range(6):
        if halve == "Resize":
            x = graph.Resize(x, "", [1, 1, 0.5, 0.5], mode="linear")
        else:
            x = graph.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2])
    assert len(layer_labels(vulcam.Worker(graph.model(x), "compute"), graph.feeds)) >= 3


def test_a_cut_for_one_reader_leaves_no_other_over_the_binding_limit(gpu):
    graph = GraphBuilder()
    inputs = [graph.input(5) for _ in range(11)]
    shared = graph.Sum(*inputs[:4])
    model = graph.model(graph.Sum(shared, *inputs[:7]), graph.Add(shared, graph.Sum(*inputs[7:])))
    device = limited_device(gpu, **{"max-storage-buffers-per-shader-stage": 8})
    assert_like_onnxruntime(model, graph.feeds, device=device)


def test_tensors_that_are_never_alive_together_share_memory(gpu):
    graph = GraphBuilder()
    x = graph.input(1, 8, 16, 16)
    for _ in range(10):
        x = graph.Relu(conv(graph, x, 8, 8, 3))
    compiled = assert_like_onnxruntime(graph.model(x), graph.feeds).engine.program(graph.feeds).compiled
    assert compiled.working_bytes <= 3 * graph.feeds["input_0"].nbytes


def test_a_mask_does_not_pay_for_four_channels(gpu):
    graph = GraphBuilder()
    mask = graph.Sigmoid(conv(graph, graph.input(1, 4, 128, 128), 4, 1))
    model = graph.model(conv(graph, conv(graph, mask, 1, 1, 5), 1, 1, 5))
    compiled = assert_like_onnxruntime(model, graph.feeds).engine.program(graph.feeds).compiled
    assert {shader.layout.nbytes for shader in compiled.shaders} == {128 * 128 * 4}
