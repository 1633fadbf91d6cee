from pathlib import Path

import numpy as np
import pytest

from tests.support.graphs import GraphBuilder, assert_outputs_match, run_onnxruntime
from tests.support.operator_table import operator_page
from vulcam import UnsupportedModelError, Worker, load_model
from vulcam.backends.operators.support import check_supported, static_inputs


def test_one_error_lists_everything_with_node_names():
    g = GraphBuilder()
    x = g.input(1, 3, "height", "width")
    outputs = [
        g.Det(x, name="first"),
        g.Det(x, name="second"),
        g.Relu(x, name="tuned", slope=2),
        g.Resize(x, "", [1, 1, 2.0, 2.0], mode="area", name="zoom"),
        g.MaxPool(x, kernel_shape=[2, 2], outputs=2, name="pool")[1],
        g.Conv(x, g.Relu(x), name="correlation"),
        g.Gelu(x, domain="com.microsoft", name="foreign"),
    ]
    proto = g.model(*outputs)
    for output in proto.graph.output:
        output.type.tensor_type.elem_type = output.type.tensor_type.elem_type or 1
    with pytest.raises(UnsupportedModelError) as caught:
        check_supported(load_model(proto))
    assert str(caught.value).partition(" lack ")[2].split("; ") == [
        "Det at 'first', 'second'",
        "Relu with slope = 2 at 'tuned'",
        "Resize with mode = 'area' at 'zoom'",
        "MaxPool with more than one output at 'pool'",
        "Conv with computed weights at 'correlation'",
        "com.microsoft.Gelu at 'foreign'",
    ]


def test_shape_arithmetic_may_use_any_operator(gpu):
    g = GraphBuilder()
    x = g.input(2, 3, 5)
    axes = g.Squeeze(g.NonZero(g.Greater(g.Shape(x), 2)), [0])
    output = g.Add(g.ReduceSum(x, axes), g.Cast(g.Range(0, g.Size(x), 10), to=1))
    with Worker(g.model(output), backend="compute") as worker:
        assert_outputs_match(worker.run(g.feeds), run_onnxruntime(g.model(output), g.feeds))


def test_a_size_given_as_an_input_is_compiled_in(gpu):
    g = GraphBuilder()
    x, ratio = g.input(1, 2, 5, 7), g.input(value=np.ones(1, "f4"))
    proto = g.model(g.Resize(x, "", g.Concat([1.0, 1.0], ratio, ratio, axis=0), mode="linear"))
    assert static_inputs(load_model(proto)) == {ratio}
    with Worker(proto, backend="compute") as worker:
        for value in (2, 0.5, 2):
            feeds = g.feeds | {ratio: np.array([value], "f4")}
            assert_outputs_match(worker.run(feeds), run_onnxruntime(proto, feeds))


def test_names_never_become_shader_text(gpu):
    g, name = GraphBuilder(), "*/ } {{ 1 / 0 }}\n$$ if é"
    output = g.Relu(
        g.Conv(g.input(1, 3, 5, 5, name=f"{name} in"), g.random(2, 3, 1, 1), name=name), name=f"{name} out"
    )
    with Worker(g.model(output), backend="compute") as worker:
        assert_outputs_match(worker.run(g.feeds), run_onnxruntime(g.model(output), g.feeds))


def test_the_table_in_the_docs_is_current():
    page = Path(__file__).parents[3] / "docs/operators.md"
    assert page.read_text("utf-8") == operator_page(), "run: python -m tests.support.operator_table"
