import cv2
import numpy as np
import pytest

from tests.support.graphs import GraphBuilder
from tests.support.models import red_model
from tests.support.toys import GREEN, RED, RGB, class_model, dot_model, dots, iou
from vulcam import Pipeline, load_model
from vulcam.models.families import family_of
from vulcam.pipeline.body import KEYPOINTS
from vulcam.pipeline.regions.region import level_for, whole_frame
from vulcam.pipeline.regions.table import around_boxes, maps_of, sampling_table, table_of

DOTS = dot_model()
LEFT_WRIST, RIGHT_WRIST = KEYPOINTS.index("left_wrist"), KEYPOINTS.index("right_wrist")


@pytest.mark.parametrize(
    ("source", "size", "network", "content"),
    [
        ((1920, 1080), (640, 360), (641, 361), (641, 361)),
        ((1000, 700), 129, (129, 89), (127, 89)),
        ((1080, 1920), 129, (73, 129), (73, 129)),
        ((4000, 1), 129, (129, 9), (129, 1)),
    ],
)
def test_the_network_follows_the_shape_of_the_source(source, size, network, content):
    chosen = family_of(DOTS).input_size(source, size, "refined")
    assert (chosen, whole_frame(source, chosen, "centre").letterbox[2:]) == (network, content)


@pytest.mark.parametrize("quality", ["plain", "refined"])
def test_known_points_come_back_through_any_letterbox(backend, quality):
    with Pipeline(DOTS, backend=backend, size=(129, 129), quality=quality, outputs=["poses"]) as pipeline:
        for size in [(640, 360), (361, 641), (300, 300)]:
            places = np.array([[0.1, 0.15], [0.52, 0.47], [0.9, 0.83]]) * size
            poses = pipeline.process(dots(size, places, radius=max(size) / 60)).poses
            found = sorted(pose.keypoints[0, :2].tolist() for pose in poses)
            np.testing.assert_allclose(found, places, atol=0.5)


def test_a_hot_cell_in_each_corner_peaks_at_cell_times_stride(backend):
    with Pipeline(DOTS, backend=backend, size=(129, 129), quality="plain", outputs=["mask"]) as pipeline:
        pipeline.update(mask_threshold=0.9999)
        for x, y in [(0, 0), (128, 0), (0, 128), (128, 128), (40, 72)]:
            picture = np.zeros((129, 129, 3), np.uint8)
            picture[y, x] = RED
            mask = pipeline.process(picture).mask
            assert np.argwhere(mask >= 128).tolist() == [[y, x]]


def test_mirroring_moves_every_output_and_keeps_left_and_right(backend):
    picture = dots((258, 258), [(48.5, 80.5), (160.5, 128.5)], 7, [RED, GREEN])
    outputs = ["poses", "mask", "parts", "people"]
    settings = {"size": (129, 129), "single": True, "outputs": outputs, "effect": ["parts"]}
    with Pipeline(DOTS, backend=backend, quality="plain", **settings) as pipeline:
        straight = pipeline.process(picture)
        pipeline.update(mirror=True)
        mirrored = pipeline.process(picture)
    wrists = mirrored.poses[0].keypoints[[LEFT_WRIST, RIGHT_WRIST], :2]
    np.testing.assert_allclose(wrists, [(257 - 48.5, 80.5), (257 - 160.5, 128.5)], atol=0.5)
    assert (mirrored.parts[80, 257 - 48], mirrored.parts[128, 257 - 160]) == (1, 2)
    for name in ("mask", "parts", "people", "rendered"):
        assert getattr(straight, name).any()
        assert cv2.absdiff(getattr(mirrored, name), getattr(straight, name)[:, ::-1]).mean() < 0.01, name


def test_pixels_go_to_the_nearest_pose(backend):
    with Pipeline(DOTS, backend=backend, size=(129, 129), outputs=["poses", "people"]) as pipeline:
        result = pipeline.process(dots((129, 129), [(24, 32), (96, 40), (64, 104)], 3))
        assert not pipeline.process(np.zeros((129, 129, 3), np.uint8)).people.any()
    places = [pose.keypoints[0, :2].round().astype(int) for pose in result.poses]
    assert [result.people[y, x] for x, y in places] == [1, 2, 3]
    assert result.people[64, 64] == 0


def test_fine_stripes_are_averaged_and_grey_stays_grey(backend):
    with Pipeline(red_model(), backend=backend, size=64, quality="plain", mask_threshold=0.5) as pipeline:
        stripes = np.zeros((448, 448, 3), np.uint8)
        stripes[:, ::2] = 255
        assert np.abs(pipeline.process(stripes).mask.astype(int) - 128).max() <= 1
        assert (pipeline.process(np.full((448, 448, 3), 128, np.uint8)).mask == 128).all()


@pytest.mark.parametrize(
    ("layout", "channel_order", "size"), [("nchw", "bgr", (48, 48)), ("nhwc", "rgb", None)]
)
def test_a_card_drives_a_class_map(backend, layout, channel_order, size):
    picture = np.zeros((90, 240, 3), np.uint8)
    for channel in range(3):
        picture[:, 80 * channel : 80 * (channel + 1), channel] = 255
    model = class_model(layout=layout, channel_order=channel_order, size=size)
    settings = {"size": 96, "outputs": ["mask", "classes"], "effect": ["classes"]}
    with Pipeline(model, backend=backend, **settings) as pipeline:
        result = pipeline.process(picture)
    assert [model.card.labels[result.classes[45, x]] for x in (2, 120, 237)] == ["sky", "tree", "person"]
    assert iou(result.mask >= 128, picture[..., 2] > 0) > 0.98
    assert (result.rendered[45, 120] != picture[45, 120]).any()


@pytest.mark.parametrize("channel_order", ["rgb", "bgr"])
@pytest.mark.parametrize(("mean", "std"), [([200, 120, 40], 60), (100, [20, 60, 200])])
def test_each_channel_has_its_own_mean_and_deviation(backend, channel_order, mean, std):
    picture = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
    model = class_model(layout="nhwc", channel_order=channel_order, size=(48, 32), mean=mean, std=std)
    with Pipeline(model, backend=backend, quality="plain", outputs=["classes"]) as pipeline:
        classes = pipeline.process(picture).classes
    ordered = picture[..., ::-1] if channel_order == "rgb" else picture
    values = (ordered.astype(float) - mean) / std
    winners = np.take_along_axis(values, classes[..., None], axis=2)[..., 0]
    np.testing.assert_allclose(winners, values.max(axis=2), atol=1e-5)


def test_a_model_may_take_bytes_and_give_a_mask_without_a_channel_axis(backend):
    graph = GraphBuilder()
    pixels = graph.Cast(graph.input(value=np.zeros((1, 40, 64, 3), np.uint8)), to=1)
    graph.Div(graph.Gather(pixels, 0, axis=3), 255.0, name="mask")
    card = RGB | {"std": 1, "scores": "probabilities", "outputs": {"person": "mask"}}
    picture = np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8)
    model = load_model(graph.model("mask"), card=card)
    with Pipeline(model, backend=backend, quality="plain", mask_threshold=0.5) as pipeline:
        assert np.array_equal(pipeline.process(picture).mask, picture[..., 2])


def test_regions_that_differ_in_their_last_digits_snap_to_one():
    box, size = np.array([[226.2, 107.8, 376.4, 308.07]]), (48, 64)
    snapped = around_boxes(box, size, 1.1, 0.31, snaps=True)
    assert np.array_equal(around_boxes(box + 1e-4, size, 1.1, 0.31 + 1e-4, snaps=True), snapped)
    corners = np.array([[0, 48], [0, 64], [1, 1]])
    exact = maps_of(around_boxes(box, size, 1.1, 0.31)) @ corners
    assert 0 < np.abs(maps_of(snapped) @ corners - exact).max() < 2


def test_a_letterbox_is_read_from_the_level_that_resizing_reads():
    random = np.random.default_rng(0)
    for source in [
        (1920, 1080),
        (64, 64),
        (16384, 3),
        *map(tuple, random.integers(1, 4000, (200, 2)).tolist()),
    ]:
        for size in ((480, 480), (33, 65), (960, 540)):
            region = whole_frame(source, size, "centre")
            (row,) = sampling_table(table_of([region], size), [source])
            assert row[3] == level_for(source, region.letterbox[2:])
