"""The TFLite reader, against LiteRT."""

import re
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.support.graphs import assert_outputs_match, run_onnxruntime
from tests.support.tflite_files import TfliteWriter, run_litert
from vulcam import ModelError, Worker, load_model
from vulcam.models.formats import read_network
from vulcam.models.formats.tflite.operators import OPERATORS

SHAPE = (1, 6, 10, 4)
X, POSITIVE, WHOLE, FLAGS = "x", "positive", "whole", "flags"  # computed inputs, all of that shape
GENERATOR = np.random.default_rng(0)
SAME, VALID = {"padding": 0}, {"padding": 1}
STRIDES = {"strideH": 2, "strideW": 3}
LEAPS = {"strideH": 6, "strideW": 5}  # which leave the last rows and columns unread
REAL_FILES = [
    "tflite/deeplabv3_257",
    *(
        f"models/mediapipe/{name}"
        for name in ("face_detection_short_range", "face_landmark", "palm_detection_full")
    ),
    *(f"models/mediapipe/{name}" for name in ("hand_landmark_full", "hand_landmark_lite", "pose_detection")),
    *(f"models/mediapipe/{name}" for name in ("pose_landmark_full", "pose_landmark_lite")),
]


def random(*shape):
    return GENERATOR.standard_normal(shape, np.float32)


def i32(*values):
    return np.array(values, np.int32)


def case(kind, inputs=(X,), shape=SHAPE, table=None, *, dtype="float32", count=1, **options):
    return pytest.param(kind, inputs, [(shape, dtype)] * count, table, options, id=kind)


RESIZES = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
CASES = [
    case(
        "CONV_2D",
        [X, random(5, 3, 2, 4), random(5)],
        (1, 3, 4, 5),
        "Conv2D",
        **SAME,
        **STRIDES,
        fusedActivationFunction=3,
    ),
    case(
        "CONV_2D",
        [X, random(6, 3, 2, 2), random(6)],
        (1, 6, 10, 6),
        "Conv2D",
        strideH=1,
        strideW=1,
        dilationHFactor=2,
    ),
    case(
        "DEPTHWISE_CONV_2D",
        [X, random(1, 3, 2, 8), random(8)],
        (1, 2, 3, 8),
        "DepthwiseConv2D",
        **VALID,
        **STRIDES,
        depthMultiplier=2,
    ),
    case(
        "TRANSPOSE_CONV",
        [i32(1, 12, 30, 3), random(3, 3, 2, 4), X, random(3)],
        (1, 12, 30, 3),
        "TransposeConv",
        **SAME,
        **STRIDES,
    ),
    case(
        "TRANSPOSE_CONV",
        [i32(1, 14, 31, 3), random(3, 3, 4, 4), X],
        (1, 14, 31, 3),
        "TransposeConv",
        **VALID,
        **STRIDES,
    ),
    case(
        "Convolution2DTransposeBias",
        [X, random(3, 2, 2, 4), random(3)],
        (1, 12, 20, 3),
        custom=list(struct.pack("<3i", 1, 2, 2)),
    ),
    *(
        case(kind, [X], (1, 3, 4, 4), "Pool2D", **SAME, **STRIDES, filterHeight=3, filterWidth=4)
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
    ),
    *(
        case(kind, [X], (1, 1, 2, 4), "Pool2D", **SAME, **LEAPS, filterHeight=1, filterWidth=1)
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
    ),
    case("CONV_2D", [X, random(5, 1, 1, 4), random(5)], (1, 1, 2, 5), "Conv2D", **SAME, **LEAPS),
    case(
        "FULLY_CONNECTED", [X, random(3, 240), random(3)], (1, 3), "FullyConnected", fusedActivationFunction=2
    ),
    case("FULLY_CONNECTED", [X, random(3, 4), -1], (1, 6, 10, 3), "FullyConnected", keepNumDims=True),
    case("BATCH_MATMUL", [X, POSITIVE], (1, 6, 10, 10), "BatchMatMul", adjY=True),
    *(case("RESIZE_BILINEAR", [X, i32(9, 23)], (1, 9, 23, 4), "ResizeBilinear", **how) for how in RESIZES),
    *(
        case("RESIZE_NEAREST_NEIGHBOR", [X, i32(12, 23)], (1, 12, 23, 4), "ResizeNearestNeighbor", **how)
        for how in RESIZES
    ),
    case("MEAN", [X, i32(1, 2)], (1, 4), "Reducer"),
    case("SUM", [X, i32(1)], (1, 10, 4), "Reducer"),
    *(
        case(f"REDUCE_{kind}", [X, i32(-1)], (1, 6, 10, 1), "Reducer", keepDims=True)
        for kind in ("MAX", "MIN", "PROD")
    ),
    case("ARG_MAX", [X, i32(3)], (1, 6, 10), "ArgMax", dtype="int32", outputType=2),
    case("ARG_MIN", [X, i32(1)], (1, 10, 4), "ArgMin", dtype="int64", outputType=4),
    case("SOFTMAX", table="Softmax", beta=0.5),
    case("LEAKY_RELU", table="LeakyRelu", alpha=0.1),
    case("GELU", table="Gelu", approximate=True),
    case("L2_NORMALIZATION", table="L2Norm"),
    case("CAST", dtype="int32"),
    *map(case, ("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "LOGISTIC", "NEG", "ROUND")),
    *map(case, ("SIGN", "SIN", "SQUARE", "TANH")),
    *(case(kind) for kind in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")),
    *(case(kind, [POSITIVE]) for kind in ("LOG", "RSQRT", "SQRT")),
    *(
        case(kind, [random(10, 1), X], table=kind.title(), fusedActivationFunction=1)
        for kind in ("ADD", "DIV", "MUL", "SUB")
    ),
    *(case(kind, [POSITIVE, X]) for kind in ("FLOOR_DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")),
    case("FLOOR_DIV", [WHOLE, i32(2, -2, 3, -3)], dtype="int32"),
    case("FLOOR_MOD", [WHOLE, i32(2, -2, 3, -3)], dtype="int32"),
    case("FLOOR_MOD", [X, np.float32([2, -2, 0.75, -3])]),
    pytest.param(
        "TOPK_V2", [X, np.int32(3)], [((1, 6, 10, 3), kind) for kind in ("float32", "int32")], None, {}
    ),
    case("BROADCAST_TO", [X, i32(2, 6, 10, 4)], (2, 6, 10, 4)),
    case("POW", [POSITIVE, POSITIVE]),
    case("PRELU", [X, random(1, 1, 4)]),
    *(
        case(kind, [WHOLE, i32(0)], dtype="bool")
        for kind in ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")
    ),
    *(case(kind, [FLAGS, random(4) > 0], dtype="bool") for kind in ("LOGICAL_AND", "LOGICAL_OR")),
    case("LOGICAL_NOT", [FLAGS], dtype="bool"),
    case("SELECT_V2", [FLAGS, X, random(4)]),
    case("CONCATENATION", [X, random(1, 6, 2, 4)], (1, 6, 12, 4), "Concatenation", axis=-2),
    case("RESHAPE", [X, i32(1, -1, 8)], (1, 30, 8)),
    case("RESHAPE", [X], (1, 240), "Reshape", newShape=[1, 240]),
    case("SQUEEZE", [X], (6, 10, 4), "Squeeze", squeezeDims=[0]),
    case("EXPAND_DIMS", [X, i32(-1)], (*SHAPE, 1)),
    case("TRANSPOSE", [X, i32(0, 2, 3, 1)], (1, 10, 4, 6)),
    case("PAD", [X, i32([0, 0], [1, 0], [0, 2], [0, 3])], (1, 7, 12, 7)),
    case("PADV2", [X, i32([0, 0], [1, 0], [0, 2], [0, 3]), random(1)], (1, 7, 12, 7)),
    *(
        case("MIRROR_PAD", [X, i32([0, 0], [1, 0], [1, 1], [0, 0])], (1, 7, 12, 4), "MirrorPad", mode=mode)
        for mode in (0, 1)
    ),
    case("SLICE", [X, i32(0, 1, 2, 0), i32(1, 3, -1, 2)], (1, 3, 8, 2)),
    case(
        "STRIDED_SLICE",
        [X, i32(0, -1, 5, 1), i32(1, 0, 0, 4), i32(1, 1, -2, 2)],
        (1, 5, 2),
        "StridedSlice",
        beginMask=4,
        endMask=4,
        shrinkAxisMask=2,
    ),
    case("SPLIT", [i32(3), X], (1, 6, 10, 2), "Split", count=2, numSplits=2),
    case("SPLIT_V", [X, i32(3, -1), i32(1)], (1, 3, 10, 4), "SplitV", count=2, numSplits=2),
    case("PACK", [X, POSITIVE], (1, 6, 10, 4, 2), "Pack", valuesCount=2, axis=-1),
    case("UNPACK", [X], (1, 6, 10), "Unpack", count=4, num=4, axis=3),
    case("GATHER", [X, i32(3, 0, 9)], (1, 6, 3, 4), "Gather", axis=2),
    case("GATHER_ND", [X, i32([0, 5, 2], [0, 1, 9])], (2, 4)),
    case("TILE", [X, i32(1, 2, 1, 3)], (1, 12, 10, 12)),
    case("SHAPE", [X], (4,), "Shape", dtype="int32", outType=2),
    case("DEPTH_TO_SPACE", [X], (1, 12, 20, 1), "DepthToSpace", blockSize=2),
    case("SPACE_TO_DEPTH", [X], (1, 3, 5, 16), "SpaceToDepth", blockSize=2),
]


def computed_inputs(writer, pooled):
    """With `pooled`, they follow a pool that changes nothing, so that the reader holds them as NCHW."""
    x = writer.input(np.random.default_rng(1).standard_normal(SHAPE, np.float32) * 3)
    if pooled:
        window = dict.fromkeys(("strideH", "strideW", "filterHeight", "filterWidth"), 1)
        x = writer.add("MAX_POOL_2D", [x], [writer.tensor(SHAPE)], "Pool2D", **window)
    return {
        X: x,
        POSITIVE: writer.add("LOGISTIC", [x], [writer.tensor(SHAPE)]),
        WHOLE: writer.add("CAST", [x], [writer.tensor(SHAPE, "int32")]),
        FLAGS: writer.add("LESS", [x, np.ones(1, np.float32)], [writer.tensor(SHAPE, "bool")]),
    }


def assert_matches_litert(path, feeds, backend="cpu"):
    with Worker(load_model(path), backend=backend, precision="f32") as worker:
        actual, expected = worker.run(feeds), run_litert(path, feeds)
    assert list(actual) == list(expected)
    assert_outputs_match(actual, expected)


@pytest.mark.parametrize("pooled", [False, True], ids=["nhwc", "nchw"])
@pytest.mark.parametrize(("kind", "inputs", "outputs", "table", "options"), CASES)
def test_operators_match_litert(kind, inputs, outputs, table, options, pooled, tmp_path):
    writer = TfliteWriter()
    computed, results = computed_inputs(writer, pooled), [writer.tensor(*output) for output in outputs]
    writer.add(kind, [computed[x] if isinstance(x, str) else x for x in inputs], results, table, **options)
    path = writer.save(tmp_path / "net.tflite", *results)
    assert_outputs_match(run_onnxruntime(read_network(path), writer.feeds), run_litert(path, writer.feeds))


def test_every_operator_has_a_case():
    tested_below = {"DENSIFY", "DEQUANTIZE", "QUANTIZE"}
    assert {each.values[0] for each in CASES} | tested_below == set(OPERATORS)


@pytest.mark.parametrize("block", [1, 2])
def test_sparse_half_weights(block, tmp_path):
    """A 4x6 matrix, stored as CSR of 1x`block` blocks."""
    columns = schema.Uint8VectorT(values=[0, 2, 1, 0, 1])
    segments = schema.Int32VectorT(values=[0, 2, 2, 3, 5])
    levels = [schema.DimensionMetadataT(0, 4), schema.DimensionMetadataT(1, 0, 1, segments, 3, columns)]
    sparsity = schema.SparsityParametersT([0, 1], [], levels)
    if block > 1:
        sparsity = schema.SparsityParametersT([0, 1, 2], [1], [*levels, schema.DimensionMetadataT(0, block)])
    writer = TfliteWriter()
    sparse = writer.tensor((4, 6), "float16", np.arange(1, 5 * block + 1), sparsity=sparsity)
    dense = writer.add("DENSIFY", [sparse], [writer.tensor((4, 6), "float16")])
    weights = writer.add("DEQUANTIZE", [dense], [writer.tensor((4, 6))])
    result = writer.add("MUL", [writer.input(random(4, 6)), weights], [writer.tensor((4, 6))], "Mul")
    assert_matches_litert(writer.save(tmp_path / "net.tflite", result), writer.feeds)


def test_quantised_tensors_keep_their_types_and_saturate(tmp_path, backend):
    writer, generator, scales = TfliteWriter(), np.random.default_rng(2), np.array([0.01, 0.02, 0.005])
    x = writer.input(generator.integers(0, 256, SHAPE, np.uint8), scale=0.02, zero=128)
    x = writer.add("QUANTIZE", [x], [writer.tensor(SHAPE, "int8", scale=0.02)])
    weights = writer.tensor((3, 1, 1, 4), "int8", generator.integers(-127, 128, 12), scale=scales)
    bias = writer.tensor((3,), "int32", i32(900, -500, 70), scale=scales * 0.02)
    # This range is 0 to 6, and stands for a ReLU6 that the file does not name.
    y = writer.tensor((1, 6, 10, 3), "int8", scale=6 / 255, zero=-128)
    writer.add("CONV_2D", [x, weights, bias], [y], "Conv2D", strideH=1, strideW=1)
    real = writer.add("DEQUANTIZE", [y], [writer.tensor((1, 6, 10, 3))])
    path = writer.save(tmp_path / "net.tflite", real, y)
    with Worker(load_model(path), backend=backend, precision="f32") as worker:
        actual, expected = worker.run(writer.feeds), run_litert(path, writer.feeds)
    assert [(name, array.dtype) for name, array in actual.items()] == [
        (name, array.dtype) for name, array in expected.items()
    ]
    for name, step in zip(expected, (6 / 255, 1), strict=True):
        assert np.abs(actual[name].astype(float) - expected[name]).max() <= step


def test_dynamic_axes_stay_dynamic(tmp_path):
    writer = TfliteWriter()
    x, y = writer.input(random(*SHAPE)), writer.tensor((1, 3, 4, 5))
    writer.add("CONV_2D", [x, random(5, 3, 3, 4), random(5)], [y], "Conv2D", **STRIDES)
    writer.graph.tensors[x].shapeSignature, writer.graph.tensors[y].shapeSignature = (
        [1, -1, -1, 4],
        [1, -1, -1, 5],
    )
    model = load_model(writer.save(tmp_path / "net.tflite", y))
    assert model.inputs[0].shape == (1, "height", "width", 4)
    assert run_onnxruntime(model.proto, {"tensor0": random(1, 9, 7, 4)})["tensor1"].shape == (1, 5, 3, 5)


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_field_may_name_an_operator(tmp_path, unset):
    """The field that is left at 0 reads as ADD."""
    writer = TfliteWriter()
    output = writer.add("MUL", [writer.input(random(*SHAPE)), random(4)], [writer.tensor(SHAPE)], "Mul")
    setattr(writer.model.operatorCodes[0], unset, 0)
    path = writer.save(tmp_path / "net.tflite", output)
    assert_outputs_match(run_onnxruntime(read_network(path), writer.feeds), run_litert(path, writer.feeds))


def test_a_resize_with_two_rules_for_its_pixels_is_refused(tmp_path):
    writer, how = TfliteWriter(), {"alignCorners": True, "halfPixelCenters": True}
    inputs, outputs = [writer.input(random(*SHAPE)), i32(3, 3)], [writer.tensor((1, 3, 3, 4))]
    output = writer.add("RESIZE_NEAREST_NEIGHBOR", inputs, outputs, "ResizeNearestNeighbor", **how)
    with pytest.raises(ModelError, match="both aligned corners and half-pixel centres"):
        read_network(writer.save(tmp_path / "net.tflite", output))


def test_weights_that_are_quantised_in_blocks_are_refused(tmp_path):
    writer = TfliteWriter()
    weights = writer.tensor((2, 32), "int8", np.ones((2, 32)), scale=1.0)
    quantisation = writer.graph.tensors[weights].quantization
    quantisation.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    quantisation.details = schema.BlockwiseQuantizationT(
        writer.tensor((2, 1), "float16", random(2, 1)), -1, 32
    )
    inputs = [writer.input(random(1, 32)), weights, -1]
    output = writer.add("FULLY_CONNECTED", inputs, [writer.tensor((1, 2))], "FullyConnected")
    with pytest.raises(ModelError, match="quantised in blocks"):
        read_network(writer.save(tmp_path / "net.tflite", output))


def test_one_error_lists_every_unknown_operator(tmp_path):
    writer = TfliteWriter()
    x = writer.add("LSTM", [writer.input(random(3))], [writer.tensor((3,), "complex64")])
    x = writer.add("TFLite_Detection_PostProcess", [x], [writer.tensor((3,))])
    with pytest.raises(ModelError, match=r"LSTM \('tensor1'\), TFLite_Detection_PostProcess \('tensor2'\)"):
        read_network(writer.save(tmp_path / "net.tflite", x))


def picture(data, model):
    (spec,) = model.inputs
    photo = cv2.imread(str(data / "photos/pose.jpg"), cv2.IMREAD_COLOR_RGB)
    pixels = cv2.resize(photo, spec.shape[2:0:-1], interpolation=cv2.INTER_AREA)[None]
    return {spec.name: pixels if spec.dtype == np.uint8 else pixels / np.float32(255)}


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_match_litert(data, name):
    model = load_model(path := data / f"{name}.tflite")
    transposes = sum(node.op_type == "Transpose" for node in model.proto.graph.node)
    assert transposes <= 1 + 3 * len(model.outputs)  # the input, and up to three grids for each output
    assert_matches_litert(path, picture(data, model))


def test_a_real_file_matches_litert_on_the_gpu(data, gpu):
    path = data / "models/mediapipe/face_detection_short_range.tflite"
    assert_matches_litert(path, picture(data, load_model(path)), "compute")


def test_int8_movenet_finds_the_same_keypoints(data):
    model = load_model(path := data / "tflite/movenet_lightning_int8.tflite")
    with Worker(model, backend="cpu") as worker:
        (actual,) = worker.run(picture(data, model)).values()
    (expected,) = run_litert(path, picture(data, model)).values()
    is_confident = expected[..., 2] >= 0.5
    assert is_confident.sum() >= 5
    assert np.linalg.norm((actual - expected)[is_confident][:, :2], axis=1).max() < 0.02


def test_the_manual_lists_every_operator():
    page = (Path(__file__).parents[3] / "docs/formats.md").read_text("utf-8")
    assert set(OPERATORS) <= set(re.findall(r"\w+", page))
