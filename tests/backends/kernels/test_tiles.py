"""Every tile of every vendor, on prime-sized shapes."""

import math
from dataclasses import replace

import numpy as np
import pytest

import vulcam
from tests.support.graphs import GraphBuilder, run_onnxruntime
from tests.support.networks import assert_identical, assert_like_onnxruntime, conv, limited_device
from vulcam.backends.engine.compute import ComputeWriter
from vulcam.backends.kernels import selection
from vulcam.backends.kernels.depthwise import DepthwiseTile
from vulcam.backends.kernels.estimate import Demands
from vulcam.backends.kernels.map import MapTile
from vulcam.backends.kernels.matrix import Extents, MatrixTile
from vulcam.backends.kernels.vendors import VENDORS, row_for, vendor_of
from vulcam.backends.values import winograd

MATRIX_TILES = list(dict.fromkeys(tile for vendor in VENDORS.values() for tile in vendor.matrix_tiles))
TOLERANCES = {"f32": 1e-5, "f16": 3e-3}


def force(monkeypatch, tile):
    usual = ComputeWriter.tiles
    monkeypatch.setattr(
        ComputeWriter,
        "tiles",
        lambda self, layer: [tile if type(each) is type(tile) else each for each in usual(self, layer)],
    )


def one_layer(channels, filters, size, **attributes):
    graph = GraphBuilder()
    return graph.model(
        graph.Relu(conv(graph, graph.input(2, channels, *size), channels, filters, **attributes))
    ), graph.feeds


@pytest.mark.parametrize("tile", MATRIX_TILES, ids=str)
def test_matrix_tile(gpu, monkeypatch, tile):
    """Several blocks each way and several steps, the last of each ragged."""
    force(monkeypatch, tile)
    channels = max(4 * tile.block_depth // 9 * 2 + 3, 11)
    model, feeds = one_layer(channels, 4 * tile.block_columns + 7, (11, 7), kernel=3)
    assert_like_onnxruntime(model, feeds, TOLERANCES["f16"], precision="f16")


@pytest.mark.parametrize("depth", [1, 3, 5])
def test_a_matrix_tile_fitted_to_an_odd_depth(gpu, monkeypatch, depth):
    force(monkeypatch, replace(MATRIX_TILES[0], x=4, y=4, z=2, rows=2, depth=depth))
    assert_like_onnxruntime(*one_layer(8 * depth - 1, 23, (5, 3)), TOLERANCES["f32"])


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("staged", [False, True])
def test_slices_in_turns_give_the_same_bits_as_side_by_side(gpu, monkeypatch, precision, staged):
    model, feeds = one_layer(19, 23, (5, 3), kernel=3)
    outputs = []
    for z, turns in ((4, 1), (1, 4), (1, 1)):
        force(monkeypatch, MatrixTile(4, 4, z, rows=2, columns=1, depth=3, staged=staged, turns=turns))
        worker = assert_like_onnxruntime(model, feeds, TOLERANCES[precision], precision=precision)
        outputs += worker.run(feeds).values()
    np.testing.assert_array_equal(outputs[0], outputs[1])
    assert (outputs[0] != outputs[2]).any()


@pytest.mark.parametrize("staged", [False, True])
def test_a_run_in_several_steps_gives_the_same_bits_as_in_one(gpu, monkeypatch, staged):
    model, feeds = one_layer(19, 23, (5, 3), kernel=3)
    outputs = []
    for z, turns, depth, steps in ((2, 1, 4, 1), (2, 1, 2, 2), (1, 2, 1, 4), (2, 1, 2, 1)):
        force(monkeypatch, MatrixTile(4, 4, z, 2, 1, depth, staged, turns, steps_per_run=steps))
        outputs += assert_like_onnxruntime(model, feeds, TOLERANCES["f32"]).run(feeds).values()
    assert [np.array_equal(each, outputs[0]) for each in outputs[1:]] == [True, True, False]


@pytest.mark.parametrize("precision", TOLERANCES)
def test_a_picture_gives_the_same_bits_in_a_batch_of_any_size(gpu, monkeypatch, precision):
    """With four cores, these few pixels already call for other tiles in a larger batch."""
    monkeypatch.setitem(VENDORS, "intel", replace(VENDORS["intel"], cores=4))
    graph = GraphBuilder()
    wide = graph.Relu(conv(graph, graph.input("batch", 3, 5, 7, name="image"), 3, 40, 3))
    deep = conv(graph, conv(graph, conv(graph, wide, 40, 40, 3, group=40), 40, 24), 24, 16, 3)
    tokens = graph.Reshape(deep, np.array([0, 16, 35]))
    mixed = graph.MatMul(
        graph.Softmax(graph.MatMul(graph.Transpose(tokens, perm=[0, 2, 1]), tokens)), graph.random(35, 9)
    )
    worker = vulcam.Worker(graph.model(mixed), "compute", precision, vendor="intel")
    pictures = graph.random(48, 3, 5, 7)
    tiles = [
        {each.tile for each in worker.engine.program({"image": x}).compiled.shaders}
        for x in (pictures, pictures[:1])
    ]
    assert any("turns" in tile for tile in tiles[0] - tiles[1])
    (together,) = worker.run({"image": pictures}).values()
    for row in (0, 47):
        (alone,) = worker.run({"image": pictures[row : row + 1]}).values()
        np.testing.assert_array_equal(together[row], alone[0])


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("rows", [289, 441, 1089, 1271])
def test_a_default_tile_gives_every_core_a_like_share(rows, half):
    extents, vendor = Extents(1, rows, 128, 256), VENDORS["nvidia"]
    tile, *_ = selection._matrix_tiles(vendor, Demands(extents, half, 0), extents, 49152)
    share = math.prod(tile.blocks(extents)) / vendor.cores
    assert share / math.ceil(share) > 0.8


def test_a_long_product_in_f16_keeps_its_digits(gpu):
    graph = GraphBuilder()
    x = graph.input(value=np.abs(graph.random(3, 20011)))
    model = graph.model(graph.MatMul(x, np.abs(graph.random(20011, 5))))
    assert_like_onnxruntime(model, graph.feeds, 1e-3, precision="f16", vendor="other")


@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel": 3},
        {"kernel": 3, "strides": [2, 2]},
        {"kernel": 3, "dilations": [3, 3]},
        {"kernel": 5, "strides": [1, 2]},
    ],
    ids=str,
)
def test_a_depthwise_tile_changes_no_bit(gpu, monkeypatch, attributes):
    model, feeds = one_layer(7, 7, (13, 11), group=7, **attributes)
    outputs = []
    for block in selection._DEPTHWISE_BLOCKS:
        force(monkeypatch, DepthwiseTile(*block))
        outputs.append(assert_like_onnxruntime(model, feeds, TOLERANCES["f32"]).run(feeds))
    for other in outputs[1:]:
        assert_identical(other, outputs[0])


@pytest.mark.parametrize("kernel", [3, 5])
def test_mali_computes_one_depthwise_output_a_thread(gpu, kernel):
    model, feeds = one_layer(64, 64, (200, 200), group=64, kernel=kernel)
    tiles = {
        vendor: vulcam.Worker(model, "compute", vendor=vendor).engine.program(feeds).compiled.shaders[-2].tile
        for vendor in ("mali", "nvidia")
    }
    assert tiles == {"mali": "depthwise 1x1", "nvidia": "depthwise 4x2"}


@pytest.mark.parametrize("vendor", VENDORS)
def test_every_vendor_fits_default_limits_with_no_features(gpu, vendor):
    device = limited_device(
        gpu,
        max_storage_buffers_per_shader_stage=8,
        max_compute_workgroup_storage_size=16384,
        max_compute_invocations_per_workgroup=256,
        max_compute_workgroup_size_x=256,
    )
    graph = GraphBuilder()
    wide = graph.Relu(conv(graph, graph.input(1, 3, 17, 19), 3, 22, 3))
    narrow = conv(graph, conv(graph, wide, 22, 22, 5, group=22), 22, 9, 3, strides=[2, 2])
    gate = graph.Sigmoid(conv(graph, graph.GlobalAveragePool(narrow), 9, 9))
    joined = graph.Concat(
        *(graph.Add(graph.Mul(narrow, gate), graph.random(9, 1, 1)) for _ in range(9)), axis=1
    )
    assert_like_onnxruntime(graph.model(joined), graph.feeds, device=device, vendor=vendor)


@pytest.mark.parametrize(
    ("vendor_id", "name", "vendor"),
    [
        (0x10DE, "H100", "nvidia"),
        (0x13B5, "Mali-G76", "mali"),
        (0, "Apple M2", "apple"),
        (0x10005, "llvmpipe", "other"),
    ],
)
def test_adapters_find_their_row(vendor_id, name, vendor):
    assert vendor_of({"vendor_id": vendor_id, "device": name}) == vendor


@pytest.mark.parametrize(
    ("name", "cores"),
    [
        ("NVIDIA GeForce RTX 3050 Ti Laptop GPU", 20),
        ("NVIDIA GeForce RTX 3060 Laptop GPU", 30),
        ("NVIDIA GeForce RTX 4060 Laptop GPU", 24),
        ("NVIDIA GeForce RTX 3080 Laptop GPU", 48),
        ("NVIDIA GeForce RTX 4080 Laptop GPU", 58),
        ("NVIDIA GeForce RTX 2070 with Max-Q Design", 36),
        ("NVIDIA GeForce GTX 1650", 14),
        ("NVIDIA GeForce RTX 3080", 68),
        ("NVIDIA GeForce RTX 4090", 128),
        ("NVIDIA A100-SXM4-80GB", 108),
        ("Tesla T4", 40),
    ],
)
def test_an_nvidia_card_is_planned_for_about_as_many_cores_as_it_has(name, cores):
    assert row_for({"vendor_id": 0x10DE, "device": name}).cores == pytest.approx(cores, rel=0.25)


@pytest.mark.parametrize(
    "name", ["NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe", "NVIDIA H200", "NVIDIA GH200 480GB"]
)
def test_the_cards_that_were_measured_keep_the_whole_row(name):
    assert vars(row_for({"vendor_id": 0x10DE, "device": name})) == vars(VENDORS["nvidia"])


@pytest.mark.parametrize("backend", ["compute", "pixel"])
@pytest.mark.parametrize("attributes", [{}, {"dilations": [2, 2]}, {"pads": [0, 2, 1, 0]}], ids=str)
def test_winograd(gpu, monkeypatch, backend, attributes):
    monkeypatch.setattr(winograd, "FEWEST_CHANNELS", 1)
    monkeypatch.setattr(winograd, "FEWEST_MULTIPLICATIONS", 1)
    model, feeds = one_layer(7, 5, (11, 13), kernel=3, **attributes)
    worker = assert_like_onnxruntime(model, feeds, TOLERANCES["f32"], backend)
    assert any(shader.layout.shape[0] == 16 for shader in worker.engine.program(feeds).compiled.shaders)


@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel": 5},
        {"kernel": 3, "strides": [2, 1], "dilations": [3, 3]},
        {"kernel": 7, "pads": [0, 1, 2, 5]},
    ],
    ids=str,
)
@pytest.mark.parametrize("width", [13, 16])
def test_a_single_channel_is_filtered_in_one_dispatch(gpu, attributes, width):
    model, feeds = one_layer(1, 1, (11, width), **attributes)
    worker = assert_like_onnxruntime(model, feeds, TOLERANCES["f32"])
    # Rows that do not end on a whole vector are first laid out so that they do.
    assert len(worker.engine.program(feeds).compiled.shaders) <= (2 if width % 4 else 1)


def test_taps_that_only_see_padding_are_dropped(gpu):
    model, feeds = one_layer(5, 6, (7, 23), kernel=3, dilations=[12, 12])
    compiled = assert_like_onnxruntime(model, feeds).engine.program(feeds).compiled
    assert sum(shader.flops for shader in compiled.shaders) == 2 * 2 * 7 * 23 * 6 * 3 * 8


def test_the_f16_mean_of_a_large_plane(gpu):
    graph = GraphBuilder()
    x = graph.input(value=np.full((1, 1, 512, 512), 100, np.float32))
    (mean,) = (
        vulcam.Worker(graph.model(graph.GlobalAveragePool(x)), "compute", "f16").run(graph.feeds).values()
    )
    assert mean.item() == 100


def test_more_workgroups_than_one_side_of_a_grid_holds(gpu, monkeypatch):
    force(monkeypatch, MapTile(threads=8))
    graph = GraphBuilder()
    model = graph.model(graph.Neg(graph.input(4_200_001)))
    assert_identical(vulcam.Worker(model, "compute").run(graph.feeds), run_onnxruntime(model, graph.feeds))


def test_a_tensor_over_the_buffer_limit_is_refused(gpu):
    graph = GraphBuilder()
    model = graph.model(graph.Neg(graph.input(600_000)))
    worker = vulcam.Worker(model, device=limited_device(gpu, max_storage_buffer_binding_size=2**20))
    with pytest.raises(vulcam.DeviceError, match="over the 1 MiB"):
        worker.run(graph.feeds)
