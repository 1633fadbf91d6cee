"""Ultralytics' exports to TFLite and ncnn, and those with a fixed batch, run as their ONNX twins do."""

import json
import zipfile

import cv2
import numpy as np
import onnx
import pytest
import yaml

from tests.support.exports import SIDE, yolo
from tests.support.ncnn_files import save_ncnn
from tests.support.tflite_files import TfliteWriter, run_litert
from vulcam import ModelError, Pipeline, load_model
from vulcam.models.detections import overlaps

METADATA = {"task": "detect", "names": {0: "person"}, "stride": 32, "imgsz": [32, 64]}


def run(model, picture, backend="cpu", **settings):
    with Pipeline(model, backend=backend, quality="plain", **settings) as pipeline:
        return pipeline.process(picture)


def letterboxed(path):
    photo = cv2.imread(str(path))
    photo = cv2.resize(photo, None, None, *[640 / max(photo.shape)] * 2, cv2.INTER_AREA)
    return np.pad(photo, [(0, 640 - photo.shape[0]), (0, 640 - photo.shape[1]), (0, 0)], constant_values=114)


def people_by_litert(path, name, picture):
    """Rows of x0, y0, x1, y1 and score. Every candidate of the plain export is kept."""
    pixels = picture[None, ..., ::-1] / np.float32(255)
    if name == "yolo26n":
        (rows,) = run_litert(path, {"images": pixels})["Identity"]
        return rows[rows[:, 5] == 0, :5] * [640, 640, 640, 640, 1]
    ((columns,),) = run_litert(path, {"serving_default_args_0": pixels.transpose(0, 3, 1, 2)}).values()
    centres, sizes = columns[:2].T * 640, columns[2:4].T * 640
    return np.column_stack([centres - sizes / 2, centres + sizes / 2, columns[4]])


@pytest.mark.parametrize(("name", "least_iou"), [("yolo26n", 0.98), ("yolov8n", 0.9)])
def test_real_int8_files_find_the_people_that_litert_does(data, name, least_iou, backend):
    """In the second, LiteRT rounds the boxes' sides to steps of several pixels, and Vulcam does not."""
    path, picture = data / f"exports/{name}_int8.tflite", letterboxed(data / "photos/test_couple.jpg")
    found = run(path, picture, backend, classes="person", min_score=0.4).objects
    boxes, expected = np.array([each.box for each in found]), people_by_litert(path, name, picture)
    assert len(found) == 2
    assert overlaps(boxes, expected[expected[:, 4] > 0.4, :4].clip(0, 640)).max(axis=1).min() > least_iou
    assert found[0].score == pytest.approx(expected[:, 4].max(), abs=0.05)


@pytest.mark.parametrize("layout", ["plain", "end2end"])
@pytest.mark.parametrize(("box_unit", "point_unit"), [(SIDE, SIDE), (SIDE, 1), (1, 1)])
def test_tflite_coordinates_may_be_fractions_or_pixels(layout, box_unit, point_unit):
    box, point = np.array([4, 20, 24, 44]), np.array([9, 30])
    thing = [*box / box_unit, 0.9, 0, *point / point_unit, 0.8]
    model = yolo([thing], layout, kpt_shape=[1, 3], format="tflite")
    (pose,) = run(model, np.zeros((SIDE, SIDE, 3), np.uint8)).poses
    np.testing.assert_allclose([*pose.box, *pose.keypoints[0]], [*box, *point, 0.8], atol=1e-4)


@pytest.mark.parametrize(("member", "write"), [("metadata.json", json.dumps), ("temp_meta.txt", str)])
def test_a_wholly_integer_segmenter_with_channels_last(tmp_path, backend, member, write):
    """Its prototypes are the picture's colours, and it finds one person, whose mask is red less blue."""
    writer, steps = TfliteWriter(), {"scale": 1 / 255, "zero": -128}
    picture = writer.input(np.zeros((1, 32, 64, 3), np.int8), **steps)
    real = writer.add("DEQUANTIZE", [picture], [writer.tensor((1, 32, 64, 3))])
    table = np.zeros((1, 8, 20), np.float32)
    table[0, :, 3] = 0.5, 0.5, 0.75, 0.5, 0.9, 1, 0, -1
    outputs = [
        writer.add("QUANTIZE", [real], [writer.tensor((1, 32, 64, 3), "int8", **steps)]),
        writer.add("QUANTIZE", [table], [writer.tensor(table.shape, "int8", scale=1 / 100, zero=5)]),
    ]
    with zipfile.ZipFile(path := writer.save(tmp_path / "net.tflite", *outputs), "a") as archive:
        archive.writestr(member, write(METADATA | {"task": "segment"}))
    photo = np.zeros((32, 64, 3), np.uint8)
    photo[:, :32], photo[:, 32:] = (60, 0, 200), (200, 0, 60)
    result = run(path, photo, backend, outputs=["objects", "mask"])
    np.testing.assert_allclose([each.box for each in result.objects], [[8, 8, 56, 24]], atol=0.01)
    assert (result.mask[16, [4, 20, 44]] >= 128).tolist() == [False, True, False]


@pytest.mark.parametrize("lost", [1, 30, 500])
def test_a_tflite_file_that_is_cut_in_its_metadata_is_named(data, tmp_path, lost):
    (path := tmp_path / "cut.tflite").write_bytes((data / "exports/yolov8n_int8.tflite").read_bytes()[:-lost])
    with pytest.raises(ModelError, match="metadata at its end is cut off"):
        load_model(path)


@pytest.fixture
def ncnn_folder(tmp_path):
    """A network with a column for each cell of a 2 x 1 grid, which holds the same box."""
    lines = ["Input 0 1 in0", "Convolution 1 1 in0 a 0=5 1=1 3=32 5=1 6=15", "Reshape 1 1 a out0 0=2 1=5"]
    save_ncnn(tmp_path / "model.ncnn.param", lines)
    (tmp_path / "model.ncnn.bin").write_bytes(bytes(4 + 15 * 4) + np.float32([32, 16, 20, 10, 0.9]).tobytes())
    return tmp_path


def test_an_ncnn_folder_runs_at_the_size_in_its_metadata(ncnn_folder, backend):
    (ncnn_folder / "metadata.yaml").write_text(yaml.safe_dump(METADATA))
    (person,) = run(ncnn_folder, np.zeros((64, 128, 3), np.uint8), backend).objects
    assert (person.label, list(person.box)) == ("person", [44, 22, 84, 42])


ENDLESS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize("text", ["a: [", "a: !!python/name:os.getcwd", "a: &a [*a]", ENDLESS], ids=len)
def test_metadata_that_cannot_be_read_is_taken_for_none(ncnn_folder, text):
    (ncnn_folder / "metadata.yaml").write_text(yaml.safe_dump(METADATA) + text)
    with pytest.raises(ModelError, match="has no model card"):
        Pipeline(ncnn_folder, backend="cpu")


def declared_batch(proto, batch):
    proto.graph.ClearField("value_info")
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = batch
    return proto


def test_a_fixed_batch_of_four_costs_no_more_than_one(data):
    """`batch=4` writes that number into the input, the output and every Reshape."""
    single = load_model(data / "standins/yolo11n-pose.onnx")
    four = declared_batch(onnx.load(data / "standins/yolo11n-pose.onnx"), 4)
    targets = {node.input[1] for node in four.graph.node if node.op_type == "Reshape"}
    for tensor in (each for each in four.graph.initializer if each.name in targets):
        _, *rest = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.array([4, *rest]), tensor.name))
    picture = cv2.imread(str(data / "photos/pose.jpg"))
    with Pipeline(load_model(four), backend="cpu", quality="plain") as pipeline:
        (pose,) = pipeline.process(picture).poses
        assert len(pipeline.models[0].proto.graph.node) == len(single.proto.graph.node)
    np.testing.assert_allclose(pose.keypoints, run(single, picture).poses[0].keypoints, atol=1e-3)


def test_a_batch_that_is_written_into_weights_runs_on_copies(backend):
    proto = declared_batch(yolo([[4, 20, 24, 44, 0.9, 0]], "end2end"), 3)
    table = next(each for each in proto.graph.initializer if len(each.dims) == 3)
    table.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(table).repeat(3, 0), table.name))
    (thing,) = run(load_model(proto), np.zeros((SIDE, SIDE, 3), np.uint8), backend).objects
    assert list(thing.box) == [4, 20, 24, 44]
