"""Every layout that Ultralytics exports, in tiny graphs."""

import numpy as np
import onnx
import pytest

from tests.support.exports import SIDE, yolo
from vulcam import ModelError, Pipeline, Worker, load_model

LAYOUTS = ("plain", "end2end", "nms")
# Twice the input's width, and letterboxed 16 rows down.
PICTURE = np.zeros((SIDE, 2 * SIDE, 3), np.uint8)
LEFT, RIGHT = [4, 20, 24, 44], [36, 20, 60, 44]
PETS = ("cat", "person", "dog")


def run(model, backend="cpu", picture=PICTURE, **settings):
    with Pipeline(model, backend=backend, **settings) as pipeline:
        return pipeline.process(picture)


def segmenter(layout="plain", names=PETS, prototypes=None):
    """A dog, and two people. The first coefficient fills a box, and the second only its rows above 32."""
    if prototypes is None:
        prototypes = np.full((2, 16, 16), 8.0)
        prototypes[1, 8:] = -8
    things = [[26, 20, 34, 44, 0.9, 2, 1, 0], [*LEFT, 0.8, 1, 1, 0], [*RIGHT, 0.7, 1, 0, 1]]
    return yolo(things, layout, names=names, prototypes=prototypes)


def samples(grid):
    """At the dog, the left person, the right person's top and bottom, and the room."""
    return grid[[32, 32, 16, 48, 2], [60, 28, 96, 96, 28]].tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_boxes_come_back_in_the_picture(layout, dtype, backend):
    things = [[*LEFT, 0.9, 2], [*RIGHT, 0.3, 0], [0, 20, 9, 30, 0.2, 1]]
    found = run(yolo(things, layout, names=PETS, dtype=dtype), backend).objects
    assert [(each.label, each.class_id) for each in found] == [("dog", 2), ("cat", 0)]
    assert np.allclose([each.box for each in found], [[8, 8, 48, 56], [72, 8, 120, 56]])


@pytest.mark.parametrize(("layout", "count"), [("plain", 2), ("end2end", 3), ("nms", 3)])
def test_only_a_plain_export_is_suppressed_and_only_within_a_class(layout, count):
    things = [[*LEFT, 0.9, 0], [*LEFT, 0.8, 0], [*LEFT, 0.7, 1]]
    assert len(run(yolo(things, layout, names=PETS)).objects) == count


def test_shapes_tell_the_layout_where_the_metadata_is_silent():
    (thing,) = run(yolo([[*LEFT, 0.9, 0]], "end2end", end2end=None, args=None)).objects
    assert np.allclose(thing.box, [8, 8, 48, 56])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("count", "values", "skeleton"), [(17, 3, "coco"), (5, 2, "points5")])
def test_keypoints(layout, count, values, skeleton, backend):
    points = np.column_stack([np.arange(count) + 5, np.arange(count) + 22, np.linspace(0, 1, count)])
    model = yolo([[*LEFT, 0.9, 0, *points[:, :values].ravel()]], layout, kpt_shape=[count, values])
    (pose,) = run(model, backend).poses
    assert pose.skeleton.name == skeleton
    assert np.allclose(pose.keypoints[:, :2], (points[:, :2] - (0, 16)) * 2)
    assert np.allclose(pose.keypoints[:, 2], points[:, 2] if values == 3 else 1)


def test_keypoints_take_the_names_in_the_file():
    model = yolo([[*LEFT, 0.9, 0, 5, 22, 9, 30]], kpt_shape=[2, 2], kpt_names={0: ["beak", "tail"]})
    assert run(model).poses[0]["tail"].tolist() == [18, 28, 1]


@pytest.mark.parametrize(("quality", "size"), [("plain", (320, 160)), ("refined", (320, 192))])
def test_a_dynamic_export_takes_the_pictures_shape(quality, size):
    model = yolo([[*LEFT, 0.9, 0, 5, 22]], dynamic=True, anchors=30, kpt_shape=[1, 2], imgsz=[320, 320])
    (pose,) = run(model, quality=quality).poses
    assert np.allclose(pose.keypoints[0, :2], np.array([5, 22 - (size[1] - 160) / 2]) * 0.4)


def test_a_hundred_people_with_ten_anchors_each(backend):
    corners = np.mgrid[:60:6, :60:6].reshape(2, -1).T.repeat(10, axis=0)
    scores = np.linspace(0.9, 0.3, 1000)[:, None]
    things = np.hstack([corners, corners + 4, scores, 0 * scores, corners + 2])
    poses = run(yolo(things, kpt_shape=[1, 2]), backend, PICTURE[:, :SIDE], max_poses=100).poses
    assert np.allclose([pose.keypoints[0, :2] for pose in poses], corners[::10] + 2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_with_nan_are_dropped(layout, backend):
    things = [[*LEFT, np.nan, 0, 1, 1], [*LEFT, 0.9, 0, np.nan, 1], [np.nan, *LEFT[1:], 0.8, 0, 1, 1]]
    model = yolo([*things, [*RIGHT, 0.5, 0, 40, 30]], layout, kpt_shape=[1, 2])
    assert [pose.score for pose in run(model, backend, min_score=0).poses] == [0.5]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_mask_holds_people_and_their_labels_count_in_objects(layout, backend):
    result = run(segmenter(layout), backend, outputs=["objects", "mask", "people"], quality="plain")
    assert [each.label for each in result.objects] == ["dog", "person", "person"]
    assert samples(result.mask) == [0, 255, 255, 0, 0]
    assert samples(result.people) == [0, 2, 3, 0, 0]


@pytest.mark.parametrize("quality", ["plain", "refined", "best"])
def test_a_model_without_people_masks_everything(quality):
    mask = run(segmenter(names=("cat", "cow", "dog")), outputs="mask", quality=quality).mask
    assert mask[32, 60] >= 128 and mask[32, 28] >= 128 and mask[60, 96] < 128


def test_people_count_in_the_poses_of_another_model():
    poser = yolo([[*RIGHT, 0.9, 0, 40, 30]], kpt_shape=[1, 2])
    result = run([poser, segmenter()], outputs=["poses", "mask", "people"], quality="plain")
    assert samples(result.people) == [0, 0, 1, 0, 0]
    assert result.mask[32, 28] == 255


@pytest.mark.parametrize("failure", [{"min_score": 0.95}, {"prototypes": np.full((2, 16, 16), np.nan)}])
def test_nobody_and_nan_give_an_empty_mask(failure, backend):
    model = segmenter(prototypes=failure.get("prototypes"))
    result = run(model, backend, outputs=["mask", "people"], min_score=failure.get("min_score"))
    assert not result.mask.any() and not result.people.any()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("head", ["Pose", "Pose26", "Detect", None])
def test_only_the_measured_head_is_safe_in_f16_whatever_the_files_type(head, dtype):
    assert load_model(yolo([[*LEFT, 0.9, 0]], dtype=dtype, head=head)).half_is_safe == (head == "Pose")


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"task": "obb"}, "'obb' model"),
        ({"task": "classify"}, "'classify' model"),
        ({"head": "RTDETRDecoder"}, "'RT-DETR' model"),
        ({"task": "segment"}, "calls itself a segment model"),
        ({"kpt_shape": [17, 3]}, "calls itself a pose model"),
        ({"task": "pose"}, "`kpt_shape`"),
        ({"kpt_shape": [17, 4]}, "`kpt_shape`"),
        ({"stride": "16 * 2"}, "`stride`"),
        ({"imgsz": "[640, 6"}, "`imgsz`"),
        ({"args": "dict(nms=True)"}, "`args`"),
        ({"args": "[" * 5000}, "`args`"),
    ],
)
def test_what_a_pipeline_refuses_a_worker_still_runs(metadata, words):
    model = load_model(yolo([[*LEFT, 0.9, 0]], **metadata))
    with pytest.raises(ModelError, match=words) as caught:
        Pipeline(model, backend="cpu")
    assert "\n" not in str(caught.value)
    with Worker(model, "cpu") as worker:
        assert worker.run({"images": np.zeros((1, 3, SIDE, SIDE), np.float32)})["output0"].max() > 0


@pytest.mark.parametrize("layout", LAYOUTS)
def test_boxes_that_are_fractions_of_the_picture_are_refused(layout):
    model = yolo([[*np.divide(LEFT, SIDE), 0.9, 0]], layout)
    with pytest.raises(ModelError, match=r"fractions of the picture.*format=onnx"):
        run(model)


def test_a_speck_in_the_corner_is_no_fraction():
    assert (
        len(run(yolo([[0, 0, 1, 1, 0.9, 0], [*LEFT, 0.8, 0]], "nms"), picture=PICTURE[:, :SIDE]).objects) == 2
    )


@pytest.mark.parametrize(("names", "last"), [(["beak", "tail"], "tail"), ("None", None), ("3", None)])
def test_keypoint_names_are_whatever_the_data_set_said(names, last):
    model = yolo([[*LEFT, 0.9, 0, 5, 22, 9, 30]], kpt_shape=(2, 2), kpt_names=names)
    skeleton = run(model).poses[0].skeleton
    assert skeleton.names[1] == last if last else skeleton.name == "points2"


def test_a_cut_off_file_gives_one_line(tmp_path):
    onnx.save(yolo([[*LEFT, 0.9, 0]]), path := tmp_path / "yolo.onnx")
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(ModelError, match=r"^[^\n]*damaged[^\n]*$"):
        Pipeline(path, backend="cpu")


def test_each_tile_paints_its_own_masks():
    """The graph finds the same person in every pass, so every tile adds one in another place."""
    model = yolo([[20, 20, 40, 44, 0.9, 0, 1]], prototypes=np.full((1, 16, 16), 8.0))
    picture = np.zeros((300, 300, 3), np.uint8)
    result = run(model, picture=picture, quality="best", outputs=["objects", "mask", "people"])
    centres = [np.reshape(each.box, (2, 2)).mean(axis=0).astype(int) for each in result.objects]
    assert len(centres) > 9 and all(result.people[y, x] for x, y in centres)
    assert result.people[centres[1][1], centres[1][0]] == 2 and result.mask[5, 5] == 0
