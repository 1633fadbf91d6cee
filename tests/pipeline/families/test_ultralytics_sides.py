"""An Ultralytics export of one size runs at the frame's own shape."""

import cv2
import numpy as np
import onnx
import pytest

from benchmarks.engine.networks import fill_weights
from vulcam import Pipeline, Worker, load_model
from vulcam.models.extension import Extension
from vulcam.models.families import family_of
from vulcam.models.families.ultralytics.sides import free_sides, sized_places

POSE = "standins/yolo11n-pose.onnx"


@pytest.mark.parametrize(
    ("frame", "size"), [((1920, 1080), (640, 384)), ((480, 640), (480, 640)), ((500, 450), (640, 640))]
)
def test_only_plain_pads_a_frame_to_the_files_square(data, frame, size):
    family = family_of(load_model(data / POSE))
    assert family.input_size(frame, 640, "refined") == size
    assert family.input_size(frame, 640, "plain") == (640, 640)


@pytest.mark.parametrize("size", [(960, 540), (540, 960)])
def test_poses_stay_where_the_square_has_them(data, size):
    photo = cv2.imread(str(data / "photos/test_couple.jpg"))
    scale = min(size[0] / photo.shape[1], size[1] / photo.shape[0])
    photo = cv2.warpAffine(photo, np.array([[scale, 0, 0], [0, scale, 0]]), size, borderValue=(114,) * 3)
    with Pipeline(data / POSE, backend="cpu") as pipeline:
        both = [each.process(photo).poses for each in (pipeline, pipeline.variant(quality="plain"))]
    trimmed, square = (
        np.array(sorted((each.keypoints for each in poses), key=lambda k: k[0, 0])) for poses in both
    )
    assert len(trimmed) == len(square) == 2
    assert np.median(np.hypot(*(trimmed - square)[square[..., 2] > 0.5, :2].T)) < 1


@pytest.mark.parametrize("name", [POSE, "standins/yolo11n-seg.onnx", "graphs/yolo11n.graph.onnx"])
def test_at_its_own_size_the_freed_graph_gives_what_the_file_does(data, name):
    model = load_model(fill_weights(onnx.load(data / name)))
    graph, output = Extension(model), model.outputs[0].name
    free_sides(graph, sized_places(model.proto, (640, 640)))
    freed, picture = (
        Worker(graph.finish(rows=output), "cpu"),
        np.random.default_rng(0).random((1, 3, 640, 640), "f"),
    )
    (rows,) = freed.run({"images": picture}).values()
    np.testing.assert_allclose(rows, Worker(model, "cpu").run({"images": picture})[output], atol=1e-3)
    (rows,) = freed.run({"images": picture[:, :, :384]}).values()
    assert rows.shape[2] == 48 * 80 + 24 * 40 + 12 * 20


def test_an_end_to_end_export_is_understood_too(data):
    assert sized_places(fill_weights(onnx.load(data / "graphs/yolo26n-pose.graph.onnx")), (640, 640))


def test_a_graph_that_cuts_a_grid_into_areas_keeps_its_size(data):
    """As YOLO12's attention does."""
    proto = onnx.load(data / POSE)
    flatten = next(node for node in proto.graph.node if node.op_type == "Reshape")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array([4, 2, 128, 100]), "areas"))
    proto.graph.node.append(onnx.helper.make_node("Reshape", [flatten.output[0], "areas"], ["quarters"]))
    assert sized_places(proto, (640, 640)) is None
