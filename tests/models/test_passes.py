"""Each specialised graph must have the expected operators, and compute what the original does."""

import numpy as np
import onnx
import pytest

from tests.support.graphs import GraphBuilder, assert_outputs_match, run_onnxruntime
from tests.support.models import pose_model
from vulcam import ModelError, UnsupportedModelError, load_model
from vulcam.models.passes import specialise


def specialised_operators(proto, feeds):
    graph = specialise(load_model(proto), {name: value.shape for name, value in feeds.items()})
    rebuilt = GraphBuilder(opset=21)
    for name, value in feeds.items():
        rebuilt.input(name=name, value=value)
    rebuilt.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in graph.constants.items())
    for node in graph.nodes:
        rebuilt.graph.node.append(
            onnx.helper.make_node(node.op, node.inputs, node.outputs, **node.attributes)
        )
    expected = run_onnxruntime(proto, feeds)
    assert_outputs_match(run_onnxruntime(rebuilt.model(*graph.outputs), feeds), expected, 1e-5)
    assert {name: graph.specs[name].shape for name in expected} == {k: v.shape for k, v in expected.items()}
    return " ".join(node.op for node in graph.nodes)


def conv(g, x, **attributes):
    return g.Conv(x, g.random(4, 4, 3, 3), **attributes)


def transposed(g, x, **attributes):
    return g.ConvTranspose(x, g.random(4, 2, 3, 3), group=2, strides=[2, 3], **attributes)


def normalised(g, x):
    return g.BatchNormalization(x, *g.random(3, 4), g.random(4) ** 2, epsilon=0.01)


def grouped(g, x, scale, bias):
    """onnx infers no type for this operator in opset 18, so the cast gives the output one."""
    return g.Cast(g.GroupNormalization(x, scale, bias, num_groups=2), to=onnx.TensorProto.FLOAT)


def read_twice(g, x):
    y = conv(g, x)
    return g.Mul(y, g.Add(y, 3.0))


def branch(g, x):
    def arm(op):
        node = onnx.helper.make_node(op, [x], [op])
        return onnx.helper.make_graph([node], op, [], [onnx.helper.make_tensor_value_info(op, 1, None)])

    return g.If(g.Equal(g.Gather(g.Shape(x), 1), 4), then_branch=arm("Neg"), else_branch=arm("Abs"))


PADS = [0, 0, 1, 2, 0, 0, 3, 0]
CASES = {
    "upsample 7": (8, "Resize", lambda g, x: g.Upsample(x, scales=[1.0, 1.0, 2.0, 1.5], mode="linear")),
    "upsample 9": (9, "Resize", lambda g, x: g.Upsample(x, [1, 1, 3, 1.7])),
    "resize 10": (10, "Resize", lambda g, x: g.Resize(x, [1, 1, 0.6, 1.7], mode="linear")),
    "resize 10 nearest": (10, "Resize Resize", lambda g, x: g.Resize(x, [1, 1, 0.6, 1.7])),
    "resize size rounding": (13, "Resize", lambda g, x: g.Resize(x, "", [1, 1, 1, 0.7])),
    "softmax 11": (11, "Flatten Softmax Reshape", lambda g, x: g.Softmax(x)),
    "softmax 11 last": (11, "LogSoftmax", lambda g, x: g.LogSoftmax(x, axis=3)),
    "clip 6": (9, "Clip", lambda g, x: g.Clip(x, max=0.5)),
    "pad 2": (9, "Pad", lambda g, x: g.Pad(x, pads=PADS, value=1.5)),
    "slice 1": (9, "Slice", lambda g, x: g.Slice(x, starts=[1], ends=[-1], axes=[2])),
    "axes 11": (11, "ReduceMean Squeeze", lambda g, x: g.Squeeze(g.ReduceMean(x, axes=[2]), axes=[2])),
    "split 11": (11, "Split", lambda g, x: g.Split(x, axis=1, outputs=2)[1]),
    "group norm 18": (18, "GroupNormalization Cast", lambda g, x: grouped(g, x, g.random(2), g.random(2))),
    "dropout": (10, "Relu", lambda g, x: g.Relu(g.Identity(g.Dropout(x, ratio=0.5, outputs=2)[0]))),
    "shapes": (
        13,
        "Reshape",
        lambda g, x: g.Reshape(x, g.Concat(g.Slice(g.Shape(x), [0], [2]), [-1], axis=0)),
    ),
    "slice from before the start": (
        13,
        "Add",
        lambda g, x: g.Add(x, g.Slice(g.random(10), far := g.Identity([-99]), far, [0], [-1])),
    ),
    "saturating weights": (13, "", lambda g, x: g.QuantizeLinear([-1e10, 3.2, np.inf], 0.5, np.int8(-3))),
    "empty": (13, "", lambda g, x: g.Shape(g.Flatten(g.Slice(x, [0], [0]), axis=2))),
    "constant branch": (13, "Neg Identity", branch),
    "same upper": (13, "Conv", lambda g, x: conv(g, x, auto_pad="SAME_UPPER", strides=[2, 2])),
    "same lower": (13, "MaxPool", lambda g, x: g.MaxPool(x, auto_pad="SAME_LOWER", kernel_shape=[2, 4])),
    "transposed same": (13, "ConvTranspose", lambda g, x: transposed(g, x, auto_pad="SAME_UPPER")),
    "transposed shape": (13, "ConvTranspose", lambda g, x: transposed(g, x, output_shape=[14, 31])),
    "zero pad": (13, "Conv", lambda g, x: conv(g, g.Pad(x, PADS), pads=[1, 0, 0, 1])),
    "zero pad axes": (18, "Conv", lambda g, x: conv(g, g.Pad(x, [1, 2], 0.0, [-1]))),
    "other pad": (13, "Pad Conv", lambda g, x: conv(g, g.Pad(x, PADS, 1.0))),
    "reflected pad": (13, "Pad Conv", lambda g, x: conv(g, g.Pad(x, PADS, mode="reflect"))),
    "batch norm": (13, "Conv", lambda g, x: normalised(g, conv(g, x))),
    "transposed batch norm": (13, "ConvTranspose", lambda g, x: normalised(g, transposed(g, x))),
    "affine": (13, "Conv", lambda g, x: g.Sub(2.0, g.Div(g.Mul(g.random(4, 1, 1), conv(g, x)), 3.0))),
    "not per channel": (13, "Conv Add", lambda g, x: g.Add(conv(g, x, strides=[1, 2]), g.random(4))),
    "reciprocal": (13, "Conv Div", lambda g, x: g.Div(1.0, g.Add(conv(g, x), 50.0))),
    "read twice": (13, "Conv Add Mul", read_twice),
    "bounds": (13, "Clip", lambda g, x: g.Max(g.Min(x, 0.5), [-0.25])),
    "crossed bounds": (13, "Min Max", lambda g, x: g.Max(g.Min(x, -1.0), 1.0)),
}


@pytest.mark.parametrize("case", CASES)
def test_specialising_keeps_the_result(case):
    opset, operators, build = CASES[case]
    graph = GraphBuilder(opset)
    output = build(graph, graph.input(2, 4, 7, 10))
    assert specialised_operators(graph.model(output), graph.feeds) == operators


def test_an_output_is_not_folded_away():
    graph = GraphBuilder()
    inner = conv(graph, graph.input(1, 4, 5, 5))
    assert specialised_operators(graph.model(inner, graph.Add(inner, 1.0)), graph.feeds) == "Conv Add"


def test_heads_are_merged_and_start_on_multiples_of_four():
    model, image = pose_model(stride=2), GraphBuilder().random(1, 5, 7, 3)
    assert specialised_operators(model.proto, {"image": image}).startswith(
        "Transpose Conv Clip Conv Split Tr"
    )
    graph = specialise(model, {"image": image.shape})
    split = next(node for node in graph.nodes if node.op == "Split")
    sizes, readers = graph.constants[split.inputs[1]], graph.readers()
    starts = [
        start for name, start in zip(split.outputs, np.cumsum(sizes) - sizes, strict=True) if readers[name]
    ]
    assert [start % 4 for start in starts] == [0] * 7


@pytest.mark.parametrize(
    ("kernel", "attributes", "operators"),
    [
        ((1, 1), {}, "Conv"),
        ((1, 3), {"pads": [0, 1, 0, 1]}, "Conv"),
        ((2, 2), {"pads": [0, 1, 1, 0]}, "Conv"),
        ((1, 5), {"pads": [0, 2, 0, 2]}, "Conv Conv Add"),
        ((2, 2), {"pads": [1, 1, 1, 1], "dilations": [2, 2]}, "Conv Conv Add"),
    ],
    ids=str,
)
def test_a_branch_whose_window_lies_within_the_others_is_merged(kernel, attributes, operators):
    g = GraphBuilder()
    x = g.input(2, 4, 5, 7)
    total = g.Add(g.Conv(x, g.random(4, 4, *kernel), g.random(4), **attributes), conv(g, x, pads=[1] * 4))
    assert specialised_operators(g.model(total), g.feeds) == operators


def test_branches_of_different_tensors_are_not_merged():
    g = GraphBuilder()
    total = g.Add(*(conv(g, g.input(1, 4, 5, 7)) for _ in range(2)))
    assert specialised_operators(g.model(total), g.feeds) == "Conv Conv Add"


def test_projections_into_heads_are_merged_three_at_a_time():
    g = GraphBuilder()
    x = g.input(2, 5, 6)
    products = [g.MatMul(x, g.random(6, columns)) for columns in (8, 4, 8, 8, 8)]
    projections = [g.Add(g.random(8), products[0]), *products[1:4], g.Relu(products[4])]
    model = g.model(*(g.Reshape(each, [2, 5, 2, -1]) for each in projections))
    assert specialised_operators(model, g.feeds) == "MatMul Add Split MatMul MatMul Relu" + " Reshape" * 5


def test_padding_with_an_empty_value_is_zero_padding():
    g = GraphBuilder()
    model = load_model(g.model(conv(g, g.Pad(g.input(1, 4, 5, 5), PADS, np.zeros(0, "f4")))))
    assert [node.attributes["pads"] for node in specialise(model, {"input_0": (1, 4, 5, 5)}).nodes] == [
        (1, 2, 3, 0)
    ]


def sparse(g, x):
    parts = (onnx.numpy_helper.from_array(np.array([1], dtype), "sparse") for dtype in ("f4", "i8"))
    g.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [3]))
    return g.Add(x, "sparse")


@pytest.mark.parametrize(
    "build",
    [
        sparse,
        lambda g, x: g.Add(x, g.Scatter(g.random(3), [1], [2.0])),
        lambda g, x: g.Add(x, g.Softsign(0.5)),
        lambda g, x: g.ReduceLogSum(g.Cast(g.Exp(x), to=onnx.TensorProto.INT32)),
    ],
    ids=["sparse weights", "dropped operator", "gap in the evaluator", "dropped type"],
)
def test_a_valid_model_that_cannot_be_specialised_is_left_to_the_cpu(build):
    g = GraphBuilder(opset=9)
    proto = g.model(build(g, g.input(3)))
    with pytest.raises(UnsupportedModelError, match="use the cpu backend"):
        specialise(load_model(proto), {"input_0": (3,)})


def test_an_input_that_does_not_fit_names_the_node():
    graph = GraphBuilder()
    model = load_model(graph.model(conv(graph, graph.input(1, "channels", 5, 5), name="first")))
    with pytest.raises(ModelError, match=r"'first'.*\(1, 3, 5, 5\)"):
        specialise(model, {"input_0": (1, 3, 5, 5)})
