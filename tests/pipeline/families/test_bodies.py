"""MediaPipe's bodies, hands and faces against its own results, and other TFLite files."""

import csv
import json
from functools import cache

import cv2
import numpy as np
import onnx
import pytest

from tests.support.command import vulcam
from tests.support.tflite_files import TfliteWriter
from tests.support.toys import iou
from vulcam import ModelError, Pipeline, UsageError, load_model, load_results, save_results
from vulcam.models.extension import Extension

WHOLE_BODY = ("blazepose", "hands", "face")


@pytest.fixture(scope="module")
def photo(data):
    return cache(lambda name: cv2.imread(str(data / f"photos/{name}.jpg")))


@pytest.fixture(scope="module")
def whole_body(catalogue):
    with Pipeline(list(WHOLE_BODY), backend="cpu") as pipeline:
        yield pipeline


@pytest.fixture(scope="module")
def couple(whole_body, photo):
    return whole_body.process(photo("test_couple"))


def misses(thing, expected):
    """As shares of the expected points' longer side."""
    points = np.array(expected)[:, :2]
    return np.linalg.norm(thing.keypoints[:, :2] - points, axis=1) / np.ptp(points, axis=0).max()


@pytest.mark.parametrize(("model", "key"), list(zip(WHOLE_BODY, ("body", "hands", "faces"), strict=True)))
def test_plain_is_what_mediapipe_gives(model, key, data, photo):
    with Pipeline(model, backend="cpu", quality="plain") as pipeline:
        for name, record in json.loads((data / "mediapipe/pictures.json").read_text()).items():
            result = pipeline.process(photo(name.removesuffix(".jpg")))
            things = getattr(result, result.main_kind)
            assert len(things) == len(record[key]), name
            for expected in record[key]:
                thing = min(things, key=lambda each: misses(each, expected["keypoints"]).mean())
                assert np.median(misses(thing, expected["keypoints"])) < 0.005
                if "world" in expected:
                    assert np.median(np.linalg.norm(thing.world - expected["world"], axis=1)) < 0.02
                assert thing.side == {"Left": "right", "Right": "left", None: None}[expected.get("label")]


@pytest.mark.parametrize(
    ("model", "clip", "end"), [("blazepose", "pose_squats", 5), ("hands", "asl_hand", 2)]
)
def test_a_clip_follows_tfjs(model, clip, end, data):
    expected = json.loads((data / f"mediapipe/{clip}.full.json").read_text())
    with Pipeline(model, backend="cpu") as pipeline:
        things = [
            getattr(each, each.main_kind) for each in pipeline.stream(data / f"video/{clip}.mp4", end=end)
        ]
    assert {tuple(thing.id for thing in each) for each in things} == {(1,)}
    assert (
        max(np.median(misses(each[0], points)) for each, points in zip(things, expected, strict=False)) < 0.03
    )


def assert_the_couple_own_their_parts(result):
    man, woman = sorted(result.poses, key=lambda pose: pose["nose"][0])
    hands = sorted(result.hands, key=lambda hand: hand["wrist"][0])
    assert [(hand.owner, hand.side) for hand in (hands[0], hands[-1])] == [
        (man.id, "right"),
        (woman.id, "left"),
    ]
    assert [face.owner for face in sorted(result.faces, key=lambda face: face.box[0])] == [man.id, woman.id]


def test_two_people_get_bodies_masks_hands_and_faces(couple):
    assert_the_couple_own_their_parts(couple)
    for pose in couple.poses:
        assert 1.1 < pose.world[pose.skeleton.index("left_ankle"), 1] - pose.world[0, 1] < 1.8
        x, y, _ = (pose["left_shoulder"] + pose["right_hip"]) / 2
        assert couple.mask[int(y), int(x)] > 200
    assert (couple.mask >= 128).mean() < 0.15


@pytest.mark.parametrize(("body", "detector"), [("tinypose", None), ("blazepose-lite", "yolox-nano")])
def test_any_body_model_says_where_to_look(body, detector, photo):
    with Pipeline([body, "hands-lite", "face"], detector=detector, backend="cpu") as pipeline:
        assert_the_couple_own_their_parts(pipeline.process(photo("test_couple")))


def test_an_owner_is_a_tracked_id_and_a_mirror_keeps_sides(whole_body, photo):
    alone = photo("test_couple").copy()
    alone[:, :930] = 240
    results = list(whole_body.stream([alone] * 2 + [photo("test_couple")] * 8))
    assert_the_couple_own_their_parts(results[-1])
    assert max(results[-1].poses, key=lambda pose: pose["nose"][0]).id == results[0].poses[0].id

    straight, mirrored = (whole_body.variant(mirror=each).process(photo("pose")) for each in (False, True))
    assert sorted(hand.side for hand in mirrored.hands) == ["left", "right"]
    for before, after in zip(straight.hands, mirrored.hands, strict=True):
        assert (after.side, after.owner, after["wrist"][0]) == (
            before.side,
            1,
            pytest.approx(999 - before["wrist"][0]),
        )
        assert after.world == pytest.approx(before.world * (-1, 1, 1))


def test_world_points_turn_with_the_picture(whole_body, photo):
    bodies = whole_body.variant(outputs="poses")
    (upright,), (turned,) = (bodies.process(np.rot90(photo("pose"), turns).copy()).poses for turns in (0, 1))
    x, y, _ = upright.world.T
    assert np.median(np.hypot(turned.world[:, 0] - y, turned.world[:, 1] + x)) < 0.08


def test_a_room_that_has_been_left_is_empty(whole_body, data):
    clip = data / "video/one-by-one-person-detection.mp4"
    assert not any(
        each.poses for each in whole_body.variant(outputs="poses").stream(clip, start=86.9, end=88.5)
    )


def test_only_what_is_needed_is_read_back(whole_body):
    family = whole_body._model_set.named[0]
    assert Extension.output("mask") in [spec.name for spec in family.network(["mask"], False).outputs]
    assert sum(np.prod(spec.shape) for spec in family.network(["poses"], False).outputs) < 2500


def test_a_mask_alone_is_followed_between_detections(photo):
    with Pipeline(["posenet", "blazepose-lite"], backend="cpu", size=129) as pipeline:
        assert all(result.mask[400, 500] > 200 for result in pipeline.stream([photo("pose")] * 3))


def test_the_gpu_agrees(gpu, photo):
    picture = cv2.resize(photo("portrait"), (330, 412), interpolation=cv2.INTER_AREA)
    results = []
    for backend in ("cpu", "compute"):
        with Pipeline("blazepose-lite", backend=backend, quality="plain") as pipeline:
            results.append(pipeline.process(picture))
    cpu, compute = results
    assert np.median(misses(compute.poses[0], cpu.poses[0].keypoints)) < 0.002
    assert iou(cpu.mask >= 128, compute.mask >= 128) > 0.98


def test_files_hold_world_points_sides_and_owners(couple, photo, tmp_path):
    for name in ("out.jsonl", "out.csv"):
        save_results(couple, tmp_path / name)
    (loaded,) = load_results(tmp_path / "out.jsonl")
    assert loaded.to_dict() == couple.to_dict()
    assert loaded.skeletons == couple.skeletons
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = {row["kind"]: row for row in reversed(list(csv.DictReader(file)))}
    pose, hand, face = couple.poses[0], couple.hands[0], couple.faces[0]
    cells = [
        ("pose", "nose_world_y"),
        ("hand", "hand_wrist_world_z"),
        ("face", "face_point_467_x"),
        ("hand", "owner"),
    ]
    expected = [pose.world[0, 1], hand.world[0, 2], face[467][0], hand.owner]
    assert [float(rows[kind][column]) for kind, column in cells] == pytest.approx(expected, abs=1e-3)
    assert (rows["hand"]["side"], rows["hand"]["nose_x"], rows["pose"]["side"]) == (hand.side, "", "")

    cv2.imwrite(str(tmp_path / "7.png"), photo("pose"))
    models = "--model", "blazepose-lite", "--model", "hands", "--backend", "cpu"
    vulcam("run", tmp_path / "7.png", *models, "--coco", tmp_path / "coco.json")
    found = {
        (each["category_id"], each.get("side")) for each in json.loads((tmp_path / "coco.json").read_text())
    }
    assert found == {(1, None), (101, "left"), (101, "right")}


def test_hands_and_faces_have_defaults_and_detectors_run_alone(photo):
    with Pipeline(outputs=["hands", "faces"], backend="cpu") as pipeline:
        result = pipeline.process(photo("portrait"))
    assert [(each.owner, len(each.keypoints)) for each in result.faces] == [(None, 468)] and not result.poses
    with Pipeline("face-detector", backend="cpu") as pipeline:
        assert [each.label for each in pipeline.process(photo("portrait")).objects] == ["face"]


def test_what_cannot_work_is_refused(catalogue):
    with pytest.raises(UsageError, match="finds no crops for hands"):
        Pipeline("hands", detector="face-detector", backend="cpu")
    with pytest.raises(ModelError, match="lacks the outputs of the family 'hands'"):
        Pipeline("face", card={"family": "hands", "channel_order": "rgb", "mean": 0, "std": 1}, backend="cpu")


def test_movenet_is_recognised(data, photo):
    expected = json.loads((data / "mediapipe/pictures.json").read_text())["pose.jpg"]["body"][0]["keypoints"]
    with Pipeline(data / "tflite/movenet_lightning_int8.tflite", backend="cpu") as pipeline:
        (pose,) = pipeline.process(photo("pose")).poses
    rows = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]
    assert np.median(misses(pose, np.array(expected)[rows])) < 0.03


def test_deeplab_needs_only_a_card(data, photo):
    card = {"channel_order": "rgb", "mean": 127.5, "std": 127.5, "scores": "logits", "person_class": 15}
    card["outputs"] = {"classes": "ResizeBilinear_3"}
    with Pipeline(data / "tflite/deeplabv3_257.tflite", card=card, backend="cpu") as pipeline:
        mask = pipeline.process(photo("portrait")).mask
    painted = cv2.imread(str(data / "photos/portrait_mask.png"))
    assert iou(mask >= 128, painted[..., 0] > painted[..., 2]) > 0.9


def test_posenet_is_recognised_in_tflite(tmp_path):
    """A narrow MobileNetV1, with the names of the published file's outputs."""
    file, random = TfliteWriter(), np.random.default_rng(0)

    def layer(x, shape, kind="CONV_2D", table="Conv2D", stride=1, **options):
        weights = [random.standard_normal(each, np.float32) for each in (shape, shape[3 if options else 0])]
        output = file.tensor((1, 3, 3, len(weights[1])))
        return file.add(kind, [x, *weights], [output], table, strideH=stride, strideW=stride, **options)

    x = layer(file.input(np.zeros((1, 33, 33, 3), np.float32)), (4, 3, 3, 3), stride=16)
    for _ in range(13):
        x = layer(x, (1, 3, 3, 4), "DEPTHWISE_CONV_2D", "DepthwiseConv2D", depthMultiplier=1)
    heads = {"heatmap": 17, "offset": 34, "displacement_fwd": 32, "displacement_bwd": 32}
    outputs = [layer(x, (channels, 1, 1, 4)) for channels in heads.values()]
    for name, output in zip(heads, outputs, strict=True):
        file.graph.tensors[output].name = f"MobilenetV1/{name}_2/BiasAdd"
    model = load_model(file.save(tmp_path / "posenet.tflite", *outputs))
    assert (model.card.stride, model.card.mean, len(model.card.heads)) == (16, (127.5,) * 3, 4)
    with Pipeline(model, backend="cpu") as pipeline:
        assert pipeline.outputs == ("poses",)


def test_the_full_range_face_detector_is_recognised():
    """A stand-in with its shapes, which sees a face of 20 pixels at the brightest of its 48 x 48 cells."""
    graph = """
        faces (float[1, 192, 192, 3] picture) => (float[1, 2304, 16] offsets, float[1, 2304, 1] logits)
        <int64[3] cells = {1, 2304, 1}, float gain = {5}, float zero = {0},
         float[16] face = {0, 0, 20, 20, -4, -4, 4, -4, 0, 0, 0, 5, -9, -3, 9, -3}> {
            planes = Transpose <perm = [0, 3, 1, 2]> (picture)
            pooled = AveragePool <kernel_shape = [4, 4], strides = [4, 4]> (planes)
            grey = ReduceMean <axes = [1]> (pooled)
            flat = Reshape(grey, cells)
            logits = Mul(flat, gain)
            zeros = Mul(flat, zero)
            offsets = Add(zeros, face)
        }"""
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    picture = np.zeros((192, 192, 3), np.uint8)
    picture[40:44, 120:124] = 255
    with Pipeline(load_model(proto), backend="cpu") as pipeline:
        (face,) = pipeline.process(picture).objects
    assert (face.label, face.box.tolist()) == ("face", pytest.approx([112, 32, 132, 52]))


def test_blue_gloves_are_found_with_red_and_blue_exchanged(whole_body, photo):
    hands, detector = (
        load_model(name, card={"channel_order": "bgr"}) for name in ("hands", "hands-detector")
    )
    bare = photo("hands")
    shade = cv2.cvtColor(bare, cv2.COLOR_BGR2GRAY)[..., None] / 150
    gloved = np.where(bare.min(axis=2, keepdims=True) < 225, (shade * (215, 130, 50)).clip(0, 255), bare)
    with Pipeline(hands, detector=detector, backend="cpu") as pipeline:
        found = pipeline.process(gloved.astype(np.uint8)).hands
    expected = whole_body.variant(outputs="hands").process(bare).hands
    assert len(found) == len(expected) == 2
    assert max(min(misses(hand, each.keypoints).mean() for hand in found) for each in expected) < 0.05
