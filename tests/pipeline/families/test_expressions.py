"""Blend shapes, heads and gestures: against MediaPipe's own results, over time, and in every output."""

import csv
import json
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler

import cv2
import numpy as np
import onnx
import pytest

from tests.support.osc import Receiver
from tests.support.server import serving
from vulcam import (
    Detections,
    Pipeline,
    SourceError,
    Worker,
    compare_results,
    load_model,
    load_results,
    save_results,
    to_dataframe,
)
from vulcam.models.catalogue import CATALOGUE
from vulcam.models.download import is_complete
from vulcam.models.families.mediapipe.companions import Companion
from vulcam.models.families.mediapipe.fields import BLENDSHAPES
from vulcam.models.families.mediapipe.filters import ExpressionFilter
from vulcam.pipeline.sinks import OscSink
from vulcam.pipeline.tracking.bridging import bridged
from vulcam.pipeline.tracking.tracked import Tracked

BLINK = BLENDSHAPES.index("eyeBlinkLeft")


@pytest.fixture(scope="module")
def picture(data):
    return cache(lambda name: cv2.imread(str(data / name)))


@pytest.fixture(scope="module")
def both(catalogue):
    with Pipeline(["face-expressions", "gestures"], backend="cpu") as pipeline:
        yield pipeline


@pytest.fixture(scope="module")
def signer(both, picture):
    """One face, and one hand that makes a V."""
    return both.process(picture("gestures/victory.jpg"))


def degrees_between(first, second):
    return np.degrees(np.linalg.norm(cv2.Rodrigues(first[:3, :3].T @ second[:3, :3])[0]))


def test_faces_are_what_mediapipe_gives(backend, data, picture):
    to_world = np.diag([1, -1, -1, 1])
    with Pipeline("face-expressions", backend=backend) as pipeline:
        assert str(pipeline).startswith("face-expressions with")
        for name, (expected,) in json.loads((data / "mediapipe/faces.json").read_text()).items():
            (face,) = pipeline.process(picture(name)).faces
            points, head = np.array(expected["keypoints"]), to_world @ expected["transform"] @ to_world
            misses = np.linalg.norm(face.keypoints[:, :2] - points, axis=1)
            assert misses.max() < 0.01 * np.ptp(points, axis=0).max(), name
            assert face.blendshapes == pytest.approx(expected["blendshapes"], abs=0.06), name
            assert (
                np.mean([abs(face.blendshapes[key] - x) for key, x in expected["blendshapes"].items()]) < 0.01
            )
            assert degrees_between(face.head, head) < 1, name
            assert face.head[:, 3] == pytest.approx([*head[:3, 3] / 100, 1], abs=0.005), name


def test_gestures_are_what_mediapipe_gives(backend, data, picture):
    with Pipeline("gestures", backend=backend) as pipeline:
        for name, hands in json.loads((data / "mediapipe/gestures.json").read_text()).items():
            expected = {
                each["side"]: None if each["gesture"] == "None" else each["gesture"].lower() for each in hands
            }
            assert {hand.side: hand.gesture for hand in pipeline.process(picture(name)).hands} == expected
            flipped = pipeline.process(picture(name)[:, ::-1].copy()).hands
            assert {"left" if hand.side == "right" else "right": hand.gesture for hand in flipped} == expected


def test_a_mirror_keeps_the_persons_own_sides_and_turns_the_head(both, picture):
    photo = picture("gestures/thumb_up.jpg")
    straight, mirrored = both.process(photo), both.variant(mirror=True).process(photo)
    assert mirrored.faces[0].blendshapes == straight.faces[0].blendshapes
    assert [(hand.side, hand.gesture) for hand in mirrored.hands] == [("right", "thumb_up")]
    (seen,) = both.process(photo[:, ::-1].copy()).faces
    assert (
        degrees_between(mirrored.faces[0].head, seen.head)
        < 5
        < 40
        < degrees_between(straight.faces[0].head, seen.head)
    )
    assert mirrored.faces[0].head[:3, 3] == pytest.approx(seen.head[:3, 3], abs=0.03)


def test_each_person_in_a_group_has_their_own(picture, monkeypatch):
    batches, run = [], Worker.run

    def counting(worker, inputs):
        if "blendshapes" in worker.model.name:
            batches.append(len(*inputs.values()))
        return run(worker, inputs)

    monkeypatch.setattr(Worker, "run", counting)
    with Pipeline(["tinypose", "face-expressions", "gestures"], backend="cpu") as pipeline:
        result = pipeline.process(picture("photos/pexels-fauxels-3184419.jpg"))
    faces = sorted(result.faces, key=lambda face: face.box[0])
    assert len({face.owner for face in faces} - {None}) == 5 and batches == [5]
    assert np.diff([face.head[0, 3] for face in faces]).min() > 0.1
    assert faces[0].blendshapes["jawOpen"] > faces[2].blendshapes["jawOpen"] + 0.1  # a shout, and a smile
    assert len({hand.owner for hand in result.hands if hand.gesture == "closed_fist"}) >= 3


def test_a_network_that_takes_no_batches_runs_row_by_row():
    graph = "sums (float[1, 3] x) => (float[1, 3] y) <int64 axis = {0}> { y = CumSum(x, axis) }"
    model = load_model(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'))
    rows = np.arange(6.0).reshape(2, 3)
    assert (
        Companion(model, [(3,)])(lambda model, inputs: Worker(model, "cpu").run(inputs), rows).tolist()
        == rows.tolist()
    )


def filtered(name, frames, ids=None):
    """What the filter makes of one extra, at 30 frames a second."""
    expressions, shown = ExpressionFilter(), []
    for number, rows in enumerate(frames):
        found = Detections(scores=np.ones(len(rows)), extras={name: np.array(rows)})
        shown.append(expressions.filtered(ids[number] if ids else [1], found, number / 30).extras[name])
    return shown


def test_blend_shapes_lose_their_noise_and_keep_a_blink_of_one_frame():
    raw = np.random.default_rng(0).normal(0.1, 0.02, (90, 1, 52)).astype(np.float32)
    raw[60, 0, BLINK] = 0.45
    shown = np.array(filtered("blendshapes", raw))
    assert shown[20:60].std() < 0.45 * raw[20:60].std()
    assert shown[59:62, 0, BLINK] == pytest.approx([0.1, 0.45, 0.1], abs=0.04) and shown[60, 0, BLINK] > 0.44


def test_faces_that_change_places_keep_their_own_blend_shapes():
    shown = filtered("blendshapes", [[[0.1], [0.15]], [[0.15], [0.12], [0.1]]], ids=[[1, 2], [2, 3, 1]])
    assert shown[1].ravel() == pytest.approx([0.15, 0.12, 0.1])


def test_a_head_rests_and_follows_a_turn():
    random, yaws = np.random.default_rng(0), np.clip(np.arange(-60, 30) * 4, 0, 60)
    heads = np.tile(np.eye(4, dtype=np.float32), (len(yaws), 1, 1))
    heads[:, :3, :3], heads[:, 2, 3] = [cv2.Rodrigues(np.radians([0, yaw, 0]))[0] for yaw in yaws], 0.6
    raw = heads.copy()
    raw[:, :3, :3] = raw[:, :3, :3] @ [cv2.Rodrigues(random.normal(0, 0.01, 3))[0] for _ in yaws]
    raw[:, :3, 3] += random.normal(0, 0.002, (len(yaws), 3))
    shown = np.concatenate(filtered("head", raw[:, None]))
    before, after = (np.array([*map(degrees_between, each, heads)]) for each in (raw, shown))
    assert after[20:60].mean() < 0.5 * before[20:60].mean() and after.max() < 3
    assert shown[20:, 2, 3].std() < 0.6 * raw[20:, 2, 3].std()
    assert shown[:, :3, :3] @ shown[:, :3, :3].mT == pytest.approx(np.tile(np.eye(3), (90, 1, 1)), abs=1e-5)


def test_a_gesture_changes_once_it_has_been_kept():
    raw = ["victory", "", "", "victory", "open_palm", "", "open_palm", "open_palm", "open_palm", ""]
    shown = [each.item() for each in filtered("gesture", [[gesture] for gesture in raw])]
    assert shown == ["victory"] * 8 + ["open_palm"] * 2


def test_a_stream_is_filtered_unless_smoothing_is_off(both, data, picture):
    def stream(source, outputs, smooth, **span):
        return list(both.variant(outputs=outputs, smooth=smooth).stream(source, **span))

    photo, random = picture("photos/portrait.jpg")[:420, 200:620], np.random.default_rng(0)
    frames = [np.clip(photo + random.normal(0, 4, photo.shape), 0, 255).astype(np.uint8) for _ in range(15)]
    jitters, gestures = [], []
    for smooth in (False, True):
        shapes = [[*each.faces[0].blendshapes.values()] for each in stream(frames, "faces", smooth)]
        jitters.append(np.abs(np.diff(shapes[4:], axis=0)).mean())
        hands = [each.hands[0] for each in stream(data / "video/asl_hand.mp4", "hands", smooth, end=0.6)]
        gestures.append([hand.gesture for hand in hands])
    assert jitters[1] < 0.6 * jitters[0]
    assert [np.count_nonzero(np.array(each[1:]) != each[:-1]) for each in gestures] == [3, 1]


def test_json_comes_back_whole(signer, tmp_path):
    save_results(signer, path := tmp_path / "out.jsonl")
    (loaded,) = load_results(path)
    assert loaded.to_dict() == signer.to_dict() and loaded.skeletons == signer.skeletons
    assert loaded.hands[0].gesture == "victory"
    assert loaded.faces[0].blendshapes == pytest.approx(signer.faces[0].blendshapes, abs=1e-4)
    assert loaded.faces[0].head == pytest.approx(signer.faces[0].head, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [("hands", "gesture", 3), ("faces", "head", [[1]]), ("faces", "blendshapes", {"jawOpen": "wide"})],
)
def test_a_wrong_value_in_json_is_named(kind, key, value, signer, tmp_path):
    record = {"source": "a.jpg", **signer.to_dict()}
    record[kind][0][key] = value
    (path := tmp_path / "out.jsonl").write_text(json.dumps(record))
    with pytest.raises(SourceError, match=f"`{key}`"):
        load_results(path)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_csv_has_their_columns_whatever_its_first_frame_shows(is_loaded, both, signer, picture, tmp_path):
    """The first picture has two hands that make no gesture, and no face."""
    results = [both.process(picture("photos/hands.jpg")), signer]
    if is_loaded:
        save_results(results, tmp_path / "out.jsonl")
        results = load_results(tmp_path / "out.jsonl")
    save_results(results, path := tmp_path / "out.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        *_, hand, face = rows = list(csv.DictReader(file))
    expected = signer.faces[0]
    assert [row["gesture"] for row in rows[-2:]] == ["victory", ""] and hand["jawOpen"] == ""
    cells = [float(face[column]) for column in ("jawOpen", "head_2_3", "face_point_477_x")]
    assert cells == pytest.approx(
        [expected.blendshapes["jawOpen"], expected.head[2, 3], expected[477][0]], abs=1e-3
    )


def test_dataframes_and_comparisons_see_them(signer):
    (face,), (hand,), table = signer.faces, signer.hands, to_dataframe([signer]).set_index("kind")
    assert (table["gesture"]["hand"], table["jawOpen"]["face"]) == ("victory", face.blendshapes["jawOpen"])
    shouting = replace(face, blendshapes=face.blendshapes | {"jawOpen": 1.0})
    other = replace(signer, hands=[replace(hand, gesture=None)], faces=[shouting])
    first, second = compare_results([signer], [other])
    assert "'gesture'" in first and "'jawOpen'" in second


def test_osc_has_a_message_for_each(signer):
    with Receiver() as receiver:
        with closing(OscSink(receiver.address)) as sink:
            sink.write("camera", signer)
        messages = {}
        while "/vulcam/face/enter" not in messages:
            message = receiver.message()
            messages[message.address] = message.params
    (face,), (hand,) = signer.faces, signer.hands
    assert messages["/vulcam/hand/gesture"] == [0, 0, hand.id, "victory"]
    assert messages["/vulcam/face/blendshapes"] == pytest.approx([0, 0, face.id, *face.blendshapes.values()])
    assert messages["/vulcam/face/head"] == pytest.approx([0, 0, face.id, *face.head.ravel()])


def test_irises_and_the_gestures_name_are_drawn(both, picture):
    photo = cv2.resize(picture("gestures/victory.jpg"), None, fx=3, fy=3)
    result = both.variant(effect=["skeleton"]).process(photo)
    is_drawn = (result.rendered != photo).any(axis=2)
    for row in (469, 471, 474, 476):
        x, y = result.faces[0][row][:2].round().astype(int)
        assert is_drawn[y, x]
    left, top = result.hands[0].box[:2].astype(int)
    assert is_drawn[top - 15 : top - 5, left : left + 40].all()


def test_gestures_downloads_its_three_files(data, tmp_path, monkeypatch):
    entry = CATALOGUE["gestures"]
    path = tmp_path / entry.path("gestures", None)
    with serving(partial(SimpleHTTPRequestHandler, directory=data / "models")) as site:
        monkeypatch.setenv("VULCAM_MIRROR", f"http://{site}")
        load_model("gestures", model_dir=tmp_path)
    assert len([*path.parent.iterdir()]) == 3 and is_complete(entry, path)
    path.with_name("canned_gesture_classifier.tflite").unlink()
    assert not is_complete(entry, path)


def test_a_bridged_face_has_the_expression_and_the_head_of_its_own_time():
    def frame(number, *turns):
        heads = np.tile(np.eye(4, dtype=np.float32), (len(turns), 1, 1))
        for head, turn in zip(heads, turns, strict=True):
            head[:3, :3], head[0, 3] = cv2.Rodrigues(np.array([0.0, turn, 0]))[0], turn
        extras = {"blendshapes": np.array(turns, np.float32)[:, None], "head": heads}
        found = Detections(scores=np.ones(len(turns)), boxes=np.ones((len(turns), 4)), extras=extras)
        return Tracked([1] * len(turns), found, number / 30, (64, 64))

    filled, expected = (
        bridged(frame(0, 0.0), frame(1), [frame(2, 0.8)], 1, longest=1).found,
        frame(1, 0.4).found,
    )
    for name, values in expected.extras.items():
        assert filled.extras[name] == pytest.approx(values, abs=1e-5)


def test_faces_that_score_low_until_they_are_aligned_are_found(picture):
    with Pipeline("face-expressions", detector="yunet", backend="cpu") as pipeline:
        assert len(pipeline.process(picture("photos/test_couple.jpg")).faces) == 2
