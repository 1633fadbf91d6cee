"""The ncnn reader, against ncnn."""

import re
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from tests.support.graphs import assert_outputs_match, run_onnxruntime
from tests.support.ncnn_files import run_ncnn, save_ncnn
from vulcam import ModelError, Worker, load_model
from vulcam.models.formats import read_network
from vulcam.models.formats.ncnn import graph as ncnn_graph
from vulcam.models.formats.ncnn.layers import LAYERS

INPUT = "Input 0 1 x 2=8"  # eight channels, and any size; the tests give 7 rows of 11
BIAS = ("plain", 4)
POOLED = "Split 1 2 x a b; Pooling 1 1 b mean 0=1 4=1"
ROWS = "Reshape 1 1 x a 0=77 1=8"
# Layers, apart by semicolons, and then their weights.
CASES = [
    ("Convolution 1 1 x y 0=4 1=3 11=2 2=2 12=1 3=2 13=1 4=1 14=0 15=2 16=3 5=1 6=192", ("f32", 192), BIAS),
    ("Convolution 1 1 x y 0=4 1=2 3=2 4=-233 6=128 9=2 -23310=1,0.1", ("f16", 128)),
    ("Convolution 1 1 x y 0=4 1=2 2=3 4=-234 6=128 9=3 -23310=2,-0.5,0.5", ("table", 128)),
    *((f"Convolution 1 1 x y 0=4 1=1 6=32 9={kind}", ("f32", 32)) for kind in (1, 4, 5)),
    ("Convolution 1 1 x y 0=4 1=1 6=32 9=1 10=0.5,0.5", ("bf16", 32)),
    (
        "Pooling 1 1 x a 0=1 4=1; InnerProduct 1 1 a b 0=3 2=24; InnerProduct 1 1 b y 0=1 2=3",
        ("bf16", 24),
        ("bf16", 3),
    ),
    ("Convolution 1 1 x y 0=4 1=1 6=32 9=6 10=0.2,0.5", ("f32", 32)),
    ("Pooling 1 1 x a 0=1 4=1; Convolution 1 1 a y 0=4 1=1 5=1 6=32", ("f32", 32), BIAS),
    ("ConvolutionDepthWise 1 1 x y 0=8 1=3 4=1 6=72 7=8", ("f16", 72)),
    ("ConvolutionDepthWise 1 1 x y 0=4 1=3 5=1 6=144 7=2", ("f32", 144), BIAS),
    ("Deconvolution 1 1 x y 0=4 1=3 11=4 3=2 4=1 18=1 19=0 5=1 6=384 9=1", ("f32", 384), BIAS),
    ("DeconvolutionDepthWise 1 1 x y 0=4 1=2 3=2 6=64 7=2", ("f32", 64)),
    ("InnerProduct 1 1 x y 0=4 1=1 2=2464 9=1", ("f32", 2464), BIAS),
    ("Reshape 1 1 x a 0=11 1=-1; InnerProduct 1 1 a y 0=3 2=33", ("f16", 33)),
    *((f"Pooling 1 1 x y 0={kind} 1=2 11=4 2=2 5={mode}",) for kind in (0, 1) for mode in range(4)),
    *((f"Pooling 1 1 x y 0={kind} 1=3 2=2 3=1 5={mode}",) for kind in (0, 1) for mode in (0, 1)),
    ("Pooling 1 1 x y 0=1 1=3 2=2 3=1 5=1 6=1",),
    ("Pooling 1 1 x y 0=0 1=1 2=4 5=2",),
    ("Pooling 1 1 x y 0=0 4=1",),
    ("Pooling 1 1 x y 0=1 7=1 8=1",),
    *((f"Interp 1 1 x y 0={kind} {size}",) for kind in (1, 2, 3) for size in ("1=2.0 2=3.0", "3=10 4=17")),
    *((f"Interp 1 1 x y 0={kind} 1=1.5 2=0.7",) for kind in (1, 2)),
    ("Interp 1 1 x y 0=2 3=10 4=17 6=1",),
    ("BatchNorm 1 1 x y 0=8 1=0.01", *[("plain", 8)] * 4),
    ("Scale 1 1 x y 0=8 1=1", ("plain", 8), ("plain", 8)),
    (f"{POOLED}; Scale 2 1 a mean y 0=-233",),
    ("Bias 1 1 x y 0=8", ("plain", 8)),
    *((f"PReLU 1 1 x y 0={count}", ("plain", count)) for count in (1, 8)),
    *((f"Sigmoid 1 1 x a; BinaryOp 1 1 a y 0={kind} 1=1 2=0.6",) for kind in range(10)),
    (f"{POOLED}; BinaryOp 2 1 a mean y 0=7",),
    ("MemoryData 0 1 row 0=11; BinaryOp 2 1 x row y 0=1", ("plain", 11)),
    ("MemoryData 0 1 a 0=7 1=8 21=0; BinaryOp 2 1 a x y 0=2", ("f16", 56)),
    *(
        (f"Split 1 2 x a b; TanH 1 1 b c; Eltwise 2 1 a c y 0={how}",)
        for how in (0, 2, "1 -23301=2,2.0,-1.0")
    ),
    *((f"Sigmoid 1 1 x a; UnaryOp 1 1 a y 0={kind}",) for kind in (*range(12), 14, 15, 16)),
    *((f"Reduction 1 1 x y 0={kind} 1=0 2=0.5 -23303=2,0,2 5=1",) for kind in (0, 1, 2, 3, 4, 5, 7, 8)),
    ("Reduction 1 1 x y 0=3 1=0 -23303=1,-1 4=1 5=1",),
    ("Reduction 1 1 x y 0=4",),
    *((f"Softmax 1 1 x y 0={axis} 1=1",) for axis in (0, 1, -1)),
    ("Split 1 2 x a b; MatMul 2 1 a b y 0=1",),
    (f"{ROWS}; Gemm 1 1 a y 10=-1 3=1 5=1 6=1 7=8 8=5 9=77", ("f16", 385)),
    *(
        (f"{ROWS}; Gemm 1 1 a y 0=0.5 1=2.0 5=1 6=1 7=8 8=5 9=77 10={kind}", ("f32", 385), ("f32", count))
        for kind, count in enumerate((1, 8, 8, 40, 5))
    ),
    (f"{ROWS}; Gemm 1 1 a y 2=1 4=1 6=1 7=3 9=8 10=-1 14=1", ("f32", 24)),
    (f"{ROWS}; Split 1 2 a b c; Gemm 2 1 b c y 2=1",),
    *((f"{ROWS}; ExpandDims 1 1 a y -23303={axes}",) for axes in ("1,0", "1,-1", "2,3,1")),
    *(
        (f"Reshape 1 1 x a 0=1 1=616 2=1; Squeeze 1 1 a y {axes}",)
        for axes in ("-23303=1,0", "-23303=2,-1,1", "0=1", "1=1 2=1")
    ),
    *((f"Permute 1 1 x y 0={order}",) for order in range(6)),
    *((f"Reshape 1 1 x a 0=11 1=7 11=4 2=2; Permute 1 1 a y 0={order}",) for order in (3, 9, 16, 22)),
    *((f"Reshape 1 1 x y {sizes}",) for sizes in ("0=0 1=-1 2=4", "0=-1 2=8", "0=11 1=-1 11=4")),
    ("Reshape 1 1 x a 0=77 1=4 2=2; Permute 1 1 a b 0=2; Reshape 1 1 b y 0=11 1=7 2=8",),
    ("Reshape 1 1 x a 0=11 1=28 2=2; Permute 1 1 a b 0=2; Reshape 1 1 b y 0=11 1=7 2=8",),
    *((f"ShuffleChannel 1 1 x y 0=2 1={reverse}",) for reverse in (0, 1)),
    *((f"PixelShuffle 1 1 x y 0=2 1={mode}",) for mode in (0, 1)),
    ("Slice 1 3 x a b c -23300=3,3,-233,-233",),
    ("Slice 1 2 x a b -23300=2,4,7 1=2",),
    ("Slice 1 3 x a b c -23302=2,2,-1 1=1",),
    ("Split 1 2 x a b; Mish 1 1 b c; Concat 2 1 a c y 0=1",),
    ("Crop 1 1 x y -23309=2,1,2 -23310=2,-1,2147483647 -23311=2,0,2",),
    *((f"Padding 1 1 x y 0=1 1=2 2=3 4={mode} 5=0.5",) for mode in range(3)),
    ("Padding 1 1 x y 7=1 8=2",),
    ("Reshape 1 1 x a 0=11 1=7 11=4 2=2; Padding 1 1 a y 0=1 2=2 7=3",),
    *(
        (f"{kind} 1 1 x y",)
        for kind in ("AbsVal", "ELU", "Flatten", "GELU", "HardSigmoid", "HardSwish", "Noop", "Swish")
    ),
    ("Clip 1 1 x y 0=-0.5 1=0.25",),
    ("Dropout 1 1 x y 0=0.5",),
    ("GELU 1 1 x y 0=1",),
    ("ReLU 1 1 x y 0=0.1 31=1 -23330=4,3,11,7,8",),
]


def refusal(path):
    with pytest.raises(ModelError) as caught:
        read_network(path)
    return str(caught.value)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_layers_match_ncnn(case, tmp_path):
    path = save_ncnn(tmp_path / "net.param", [INPUT, *case[0].split("; ")], case[1:])
    feeds = {"x": np.random.default_rng(0).standard_normal((2, 8, 7, 11), np.float32)}
    # On some processors ncnn approximates a reciprocal square root.
    tolerance = 1e-3 if "UnaryOp" in case[0] else 1e-4
    assert_outputs_match(run_onnxruntime(read_network(path), feeds), run_ncnn(path, feeds), tolerance)


def test_every_kind_of_layer_has_a_case():
    assert {line.split()[0] for case in CASES for line in case[0].split("; ")} == set(LAYERS)


def test_tinypose_matches_ncnn(data):
    path = data / "models/tinypose/tinypose_256x192.param"
    model = load_model(path)
    assert [spec.shape for spec in (*model.inputs, *model.outputs)] == [
        ("batch", 3, 256, 192),
        ("batch", 17, 64, 48),
    ]
    assert "Transpose" not in {node.op_type for node in model.proto.graph.node}  # its shuffles are Gathers
    feeds = {"image": np.random.default_rng(0).standard_normal((2, 3, 256, 192), np.float32)}
    with Worker(model, backend="cpu") as worker:
        assert_outputs_match(worker.run(feeds), run_ncnn(path, feeds))


def test_a_shuffle_unit_runs_on_every_backend(tmp_path, backend):
    lines = [INPUT, "Slice 1 2 x a b -23300=2,-233,-233", "Convolution 1 1 b c 0=4 1=3 4=1 6=144 9=1"]
    lines += ["Concat 2 1 a c d", "ShuffleChannel 1 1 d e 0=2", "Interp 1 1 e y 0=2 3=9 4=13 6=1"]
    path = save_ncnn(tmp_path / "net.param", lines, [("f16", 144)])
    feeds = {"x": np.random.default_rng(0).standard_normal((2, 8, 7, 11), np.float32)}
    with Worker(load_model(path), backend=backend, precision="f32") as worker:
        assert_outputs_match(worker.run(feeds), run_ncnn(path, feeds))


@pytest.mark.parametrize(
    ("stated", "shape"),
    [
        ("", ("batch", 1, "height", "width")),
        ("0=11 1=7 2=1", ("batch", 1, 7, 11)),
        ("0=11 1=7", ("batch", 1, 7, 11)),
    ],
)
def test_the_input_is_dynamic_unless_the_file_fixes_it(tmp_path, stated, shape):
    lines = [f"Input 0 1 x {stated}", "Convolution 1 1 x y 0=4 1=3 6=36"]
    assert load_model(save_ncnn(tmp_path / "net.param", lines, [("f32", 36)])).inputs[0].shape == shape


def test_one_error_lists_all_that_is_unknown(tmp_path):
    lines = [INPUT, "LSTM 1 1 x a", "Convolution 1 1 a b 0=4 1=1 6=32 8=2", "Yolov3DetectionOutput 1 1 b y"]
    listed = "LSTM ('layer1'), Convolution with parameter 8 ('layer2'), Yolov3DetectionOutput ('layer3')"
    assert listed in refusal(save_ncnn(tmp_path / "net.param", lines))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("Reshape 1 1 x y 0=77 1=8 12=0", "Reshape with parameter 12"),
        ("Reshape 1 1 x y 0=77 1=8 13=0", "Reshape with parameter 13"),
        ("Reduction 1 1 x y 1=0", "Reduction with no axes"),
        ("Pooling 1 1 x y 0=1 1=3 3=1 5=2", "Pooling with both automatic and stated padding"),
    ],
)
def test_a_form_that_would_differ_from_ncnn_is_refused(tmp_path, line, words):
    assert words in refusal(save_ncnn(tmp_path / "net.param", [INPUT, line]))


def test_weights_of_another_model_are_refused(tmp_path):
    path, lines = tmp_path / "net.param", [INPUT, "Convolution 1 1 x y 0=4 1=1 6=32"]
    assert "'net.bin' is too short" in refusal(save_ncnn(path, lines, [("f32", 31)]))
    assert "'net.bin' is too long" in refusal(save_ncnn(path, lines, [("f32", 33)]))
    assert "name net.param instead" in refusal(path.with_suffix(".bin"))
    path.with_suffix(".bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(path)
    path.with_suffix(".bin").unlink()
    assert "'net.bin' is missing" in refusal(path)


def test_a_graph_that_was_saved_on_windows_is_read(tmp_path):
    path = save_ncnn(tmp_path / "net.param", [INPUT, "ReLU 1 1 x y 0=0.1"])
    expected = read_network(path)
    path.write_text(path.read_text() + "\n", "utf-8-sig", newline="\r\n")
    assert read_network(path) == expected


def test_the_manual_lists_every_layer():
    page = (Path(__file__).parents[3] / "docs/formats.md").read_text("utf-8")
    assert set(LAYERS) <= set(re.findall(r"\w+", page))


def test_a_translation_is_cached_until_either_file_changes(data, tmp_path, monkeypatch):
    monkeypatch.setenv("VULCAM_CACHE", str(tmp_path))
    monkeypatch.setattr(ncnn_graph, "read_layers", reads := Mock(wraps=ncnn_graph.read_layers))
    param, weights = tmp_path / "network.param", tmp_path / "network.bin"
    for path in (param, weights):
        path.write_bytes((data / "models/tinypose/tinypose_256x192").with_suffix(path.suffix).read_bytes())
    first = ncnn_graph.read_ncnn(param)
    assert (ncnn_graph.read_ncnn(param) == first, reads.call_count) == (True, 1)
    weights.write_bytes(weights.read_bytes()[:-4] + np.float32(7).tobytes())
    assert ncnn_graph.read_ncnn(param) != first
    param.write_bytes(param.read_bytes() + b"\n")
    ncnn_graph.read_ncnn(param)
    assert reads.call_count == 3
