"""What the node suite lacks: many channels, prime sizes, attributes in combination, and whole blocks."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support.graphs import GraphBuilder, run_onnxruntime
from tests.support.networks import assert_like_onnxruntime
from vulcam import Worker


def check(graph, *outputs, backend="compute", precision="f32", tolerance=1e-4):
    assert_like_onnxruntime(graph.model(*outputs), graph.feeds, tolerance, backend, precision=precision)


@pytest.mark.parametrize(
    ("channels", "filters", "group", "kernel", "attributes"),
    [
        (5, 7, 1, (2, 2), {"strides": [2, 2]}),
        (8, 4, 1, (4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        (6, 9, 3, (3, 2), {"strides": [2, 3], "pads": [3, 0, 1, 1], "output_padding": [1, 2]}),
        (5, 5, 5, (4, 4), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        (3, 2, 1, (3, 3), {"strides": [1, 2], "dilations": [2, 3], "pads": [5, 1, 0, 2]}),
        (3, 1, 1, (1, 1), {"strides": [3, 2], "output_shape": [14, 14]}),
    ],
)
def test_transposed_convolutions(gpu, channels, filters, group, kernel, attributes):
    g = GraphBuilder()
    weights = g.random(channels, filters // group, *kernel)
    check(
        g, g.ConvTranspose(g.input(2, channels, 5, 7), weights, g.random(filters), group=group, **attributes)
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "transformation",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
def test_resizing_in_every_mode(gpu, mode, transformation):
    g = GraphBuilder()
    x, modes = g.input(1, 5, 7, 10), {"mode": mode, "coordinate_transformation_mode": transformation}
    outputs = [g.Resize(x, "", [1, 1, 2.3, 0.7], **modes), g.Resize(x, "", "", [1, 5, 3, 25], **modes)]
    if mode == "nearest":
        for rounding in ("round_prefer_ceil", "floor", "ceil"):
            outputs.append(g.Resize(x, "", "", [1, 5, 14, 4], nearest_mode=rounding, **modes))
    elif transformation == "half_pixel":
        outputs += [
            g.Resize(x, "", "", [1, 5, 3, 4], antialias=1, exclude_outside=i, **modes) for i in (0, 1)
        ]
    check(g, *outputs)


@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_pools_at_their_edges(gpu, ceil_mode):
    for kernel, pads in (([3, 2], [1, 1, 1, 1]), ([2, 3], [0, 2, 1, 0]), ([11, 8], [0, 0, 0, 0])):
        g = GraphBuilder()
        x = g.input(2, 5, 11, 8)
        window = {"kernel_shape": kernel, "pads": pads, "strides": [3, 2], "ceil_mode": ceil_mode}
        check(g, g.MaxPool(x, **window), *(g.AveragePool(x, count_include_pad=i, **window) for i in (0, 1)))


@pytest.mark.parametrize("axes", [[1], [2, 3], [0, 2], [-1], [0, 1, 2, 3]], ids=str)
def test_long_reductions_of_a_feature_map(gpu, axes):
    g = GraphBuilder()
    x = g.Conv(g.input(2, 3, 67, 71), g.random(37, 3, 1, 1), g.random(37) + 3)
    check(g, g.ReduceMean(x, axes, keepdims=0), g.ReduceMax(x, axes), g.ArgMax(x, axis=axes[0]))


@pytest.mark.parametrize("backend", ["compute", "pixel"])
def test_very_long_axes_and_very_large_windows(gpu, backend):
    g = GraphBuilder()
    long, plane = g.input(value=g.random(2_200_003) ** 2), g.input(value=g.random(1, 1, 731, 733) ** 2)
    outputs = g.ReduceMean(long), g.ReduceMin(g.Add(long, 1.0))
    pooled = g.AveragePool(plane, kernel_shape=[730, 729], pads=[1, 0, 0, 2])
    check(g, *outputs, pooled, backend=backend, tolerance=1e-3)  # onnxruntime's own sums are 2e-4 off


def test_a_convolution_that_sees_only_padding(gpu):
    g = GraphBuilder()
    check(
        g, g.Conv(g.input(1, 3, 2, 2), g.random(2, 3, 1, 1), g.random(2), pads=[5, 5, 0, 0], strides=[9, 9])
    )


def test_powers_of_integers_are_exact(gpu):
    g = GraphBuilder()
    x = g.input(value=np.array([2, 3, -7, 10, 1, 0, -1, 46340, 49]))
    power = g.Pow(x, [30, 19, 9, 9, 100, 0, 33, 2, 0.5])
    check(g, power, tolerance=0)


def test_the_f32_part_of_an_f16_file_does_not_overflow(gpu):
    g = GraphBuilder()
    x = g.Cast(g.input(value=(g.random(3, 80) * 300).astype("f2")), to=onnx.TensorProto.FLOAT)
    check(g, g.MatMul(x, g.Transpose(x)), precision="auto")


def test_statistics_do_not_overflow_in_f16(gpu):
    g = GraphBuilder()
    x = g.Conv(
        g.input(value=100 + 900 * g.random(1, 4, 512, 512).clip(0, 1)), np.eye(4, dtype="f4")[..., None, None]
    )
    normalised = g.InstanceNormalization(x, g.random(4), g.random(4))
    check(g, g.GlobalAveragePool(x), g.ReduceL2(x, [1]), normalised, precision="f16", tolerance=2e-3)


def test_the_mean_of_many_hundreds_is_a_hundred_in_f16(gpu):
    g = GraphBuilder()
    mean = g.ReduceMean(g.input(value=np.full((1, 1, 512, 512), 100, np.float16)))
    with Worker(g.model(mean), backend="compute", precision="f16") as worker:
        assert worker.run(g.feeds)[mean].item() == 100


def test_activations_at_extremes(gpu):
    g = GraphBuilder()
    values = np.array([-1e4, -90, -20, -1e-3, -1e-6, 0, 1e-6, 1e-3, 20, 90, 1e4], np.float32)
    x, exact = g.input(value=values), values.astype(np.float64)
    expected = {
        g.Tanh(x): np.tanh(exact),
        g.Sigmoid(x): np.exp(-np.logaddexp(0, -exact)),
        g.Softplus(x): np.logaddexp(0, exact),
        g.Mish(x): exact * np.tanh(np.logaddexp(0, exact)),
        g.Elu(g.Abs(x)): np.abs(exact),
        g.Pow(x, 5.0): exact**5,
    }
    with Worker(g.model(*expected), backend="compute", precision="f32") as worker:
        for name, actual in worker.run(g.feeds).items():
            np.testing.assert_allclose(actual, expected[name], 1e-4, 1e-30, err_msg=name)


def floats(*values):
    return np.array(values, np.float32)


def run_reference(proto, feeds):
    names = [output.name for output in proto.graph.output]
    return dict(zip(names, ReferenceEvaluator(proto).run(names, feeds), strict=True))


INF, NAN = np.inf, np.nan
DIVIDENDS = floats(1, -6, 12345678, 1e10, 3e38, 0.3, 49, 5, INF, 2)
DIVISORS = floats(0.1, 0.1, -0.7, 7, 1e-30, 0.1, 49, 0, 3, INF)
STEP = np.array([[[[0, 0, 255, 255, 9]]]], np.uint8)
CROP = {"coordinate_transformation_mode": "tf_crop_and_resize", "exclude_outside": 1, "mode": "cubic"}
# The input, and what is made of it.
EDGES = {
    "asin": (floats(-1.001, -1, 0.3, 1, 7), lambda g, x: g.Asin(x)),
    "acos": (floats(-1.001, -1, 0.3, 1, 7), lambda g, x: g.Acos(x)),
    "log sum exp": (
        floats([-INF, -INF], [INF, 1], [-INF, 2], [3, 3]),
        lambda g, x: g.ReduceLogSumExp(x, [1]),
    ),
    "float remainder": (DIVIDENDS, lambda g, x: g.Mod(x, DIVISORS, fmod=1)),
    "integer remainder": (np.array([-(2**31), 7, -7, -7]), lambda g, x: g.Mod(x, [3, -2, 2, -(2**31)])),
    "integer maximum": (np.array([[-5, -(2**31), -9]]), lambda g, x: g.ReduceMax(x, [1])),
    "truth": (floats(NAN, -0.0, 0.1), lambda g, x: g.Cast(x, to=onnx.TensorProto.BOOL)),
    "crop": (floats(3, -1, 4, 9, 5)[None], lambda g, x: g.Resize(x, [0, -0.9, 1, 1.1], "", [1, 17], **CROP)),
    "quantising in f32": (floats(-9, 0.75, 1e10), lambda g, x: g.QuantizeLinear(x, 0.5, precision=1)),
}
# onnxruntime lacks these.
REFERENCE_EDGES = {
    "cubic bytes": (STEP, lambda g, x: g.Resize(x, "", "", [1, 1, 1, 11], mode="cubic")),
    "integer gemm": (np.array([[3, -8]]), lambda g, x: g.Gemm(x, [[5], [1]], [3], alpha=0.5, beta=2.5)),
}


@pytest.mark.parametrize("backend", ["compute", "pixel"])
@pytest.mark.parametrize("case", EDGES | REFERENCE_EDGES)
def test_edge_values_one_by_one(gpu, case, backend):
    g, (value, build) = GraphBuilder(opset=23), (EDGES | REFERENCE_EDGES)[case]
    proto = g.model(output := build(g, g.input(value=value)))
    expected = (run_onnxruntime if case in EDGES else run_reference)(proto, g.feeds)[output]
    with Worker(proto, backend, precision="f32") as worker:
        np.testing.assert_allclose(worker.run(g.feeds)[output], expected, 1e-4, strict=True)


@pytest.mark.parametrize("backend", ["compute", "pixel"])
def test_top_k_puts_nan_first(gpu, backend):
    """ONNX does not say where it goes, and onnxruntime's versions differ."""
    g = GraphBuilder()
    places = g.TopK(g.input(value=floats(1, NAN, -3, 2, -NAN, -0.0, 0, -INF)), [7], outputs=2)[1]
    outputs = Worker(g.model(places), backend, precision="f32").run(g.feeds)
    assert outputs[places].tolist() == [1, 4, 3, 0, 5, 6, 2]


def test_a_transformer_block(gpu):
    g = GraphBuilder(opset=17)
    patches = g.Conv(g.input(2, 3, 20, 28), g.random(24, 3, 4, 4, scale=0.2), strides=[4, 4])
    tokens = g.Transpose(g.Reshape(patches, [0, 24, -1]), perm=[0, 2, 1])
    first = g.Expand(g.random(1, 1, 24), g.Concat(g.Slice(g.Shape(tokens), [0], [1]), [1, 1], axis=0))
    places = g.Resize(g.random(1, 24, 3, 3), "", "", [1, 24, 6, 6], mode="cubic")
    x = g.Add(g.Concat(first, tokens, axis=1), g.Transpose(g.Reshape(places, [1, 24, 36]), perm=[0, 2, 1]))
    mixed = g.MatMul(g.LayerNormalization(x, g.random(24), g.random(24)), g.random(24, 72, scale=0.2))
    heads = g.Transpose(g.Reshape(mixed, [2, 36, 3, 4, 6]), perm=[2, 0, 3, 1, 4])
    query, key, value = (g.Gather(heads, index) for index in range(3))
    scores = g.Softmax(g.Div(g.Einsum(query, key, equation="bhid,bhjd->bhij"), 6**0.5))
    x = g.Add(x, g.Reshape(g.Transpose(g.MatMul(scores, value), perm=[0, 2, 1, 3]), [2, 36, 24]))
    x = g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0))
    check(g, g.Gemm(g.Gather(x, 0, axis=1), g.random(11, 24), g.random(11), transB=1))


def test_a_detection_head(gpu):
    g = GraphBuilder(opset=17)
    x, scales = g.input(1, 5, 12, 20), []
    for _ in range(2):
        x = g.Conv(x, g.random(22, 22 if scales else 5, 3, 3, scale=0.1), strides=[2, 2], pads=[1] * 4)
        x = g.Mul(x, g.Sigmoid(x))
        scales.append(g.Reshape(x, [1, 22, -1]))
    bins, classes = g.Split(g.Concat(*scales, axis=2), [16, 6], axis=1, outputs=2)
    bins = g.Softmax(g.Transpose(g.Reshape(bins, [1, 4, 4, 75]), perm=[0, 2, 1, 3]), axis=1)
    boxes = g.Reshape(g.Conv(bins, np.arange(4, dtype="f4").reshape(1, 4, 1, 1)), [1, 4, 75])
    scores, best = g.TopK(g.Flatten(g.Sigmoid(classes)), [7], outputs=2)
    chosen = g.GatherElements(boxes, g.Tile(g.Unsqueeze(g.Mod(best, 75), [1]), [1, 4, 1]), axis=2)
    check(g, scores, g.Cast(g.Div(best, 75), to=onnx.TensorProto.FLOAT), chosen)


def test_a_byte_picture_in_and_a_class_map_out(gpu):
    g = GraphBuilder(opset=11)
    picture = g.input(value=g.generator.integers(256, size=(1, 13, 17, 3), dtype=np.uint8))
    x = g.Transpose(g.Div(g.Cast(picture, to=onnx.TensorProto.FLOAT), 255.0), perm=[0, 3, 1, 2])
    x = g.Conv(g.Pad(g.Sub(x, 0.5), [0, 0, 1, 1] * 2, mode="reflect"), g.random(21, 3, 3, 3))
    x = g.Resize(x, np.zeros(0, "f4"), [1, 1, 3.0, 3.0], mode="linear")
    check(g, g.Cast(g.ArgMax(x, axis=1, keepdims=0), to=onnx.TensorProto.UINT8))


@pytest.mark.parametrize("precision", ["f32", "auto"])
def test_an_f16_file(gpu, precision):
    g = GraphBuilder(opset=9)
    x = g.Pad(g.Cast(g.input(1, 5, 11, 13), to=onnx.TensorProto.FLOAT16), pads=[0, 0, 1, 1] * 2, mode="edge")
    x = g.Conv(x, g.random(7, 5, 3, 3, scale=0.2).astype("f2"))
    x = g.BatchNormalization(x, *(g.random(4, 7) ** 2 + 0.5).astype("f2"))
    check(g, g.Softmax(g.Upsample(g.Clip(x, min=0.0), [1, 1, 2.0, 2.0])), precision=precision, tolerance=1e-2)
