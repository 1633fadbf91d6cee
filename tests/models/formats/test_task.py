"""MediaPipe's `.task` bundles, made here from the test data's networks."""

import io
import pickle
import zipfile

import cv2
import numpy as np
import pytest

from tests.support.tflite_files import TfliteWriter
from vulcam import ModelError, Pipeline, load_model
from vulcam.models.formats.task import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES, read_task
from vulcam.pipeline.batch.description import describe_run
from vulcam.pipeline.sources.span import TimeSpan

GEOMETRY = "geometry_pipeline_metadata_landmarks.binarypb"


def zipped(files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return b"\0\0" + content.getvalue()  # Google pads a bundle, so that its first file is aligned.


@pytest.fixture
def save(tmp_path):
    def save(content, name="mine.task"):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else zipped(content))
        return path

    return save


@pytest.fixture(scope="module")
def bundles(data):
    """The files of each kind of bundle."""

    def read(stem):
        return (data / f"models/mediapipe/{stem}.tflite").read_bytes()

    return {
        "face": read_task(data / "models/mediapipe/face_landmarker.task"),
        "hand": {
            "hand_detector.tflite": read("palm_detection_full"),
            "hand_landmarks_detector.tflite": read("hand_landmark_full"),
        },
        "pose": {
            "pose_detector.tflite": read("pose_detection"),
            "pose_landmarks_detector.tflite": read("pose_landmark_lite"),
        },
        "gesture": {
            f"{stem}.tflite": read(stem) for stem in ("gesture_embedder", "canned_gesture_classifier")
        },
    }


def gesture_bundle(bundles, **classifiers):
    recogniser = bundles["gesture"] | {f"{name}.tflite": content for name, content in classifiers.items()}
    return {
        "hand_landmarker.task": zipped(bundles["hand"]),
        "hand_gesture_recognizer.task": zipped(recogniser),
    }


def constant_classifier(folder, labels, winner, count=None, encoding="utf-8"):
    """Model Maker's kind of file, with its labels in an archive at its end."""
    file, count = TfliteWriter(), count or len(labels)
    weights, scores = np.zeros((count, 128), np.float32), np.eye(count, dtype=np.float32)[winner]
    inputs = [file.input(np.zeros((1, 128), np.float32)), weights, scores]
    output = file.add("FULLY_CONNECTED", inputs, [file.tensor((1, count))], "FullyConnected")
    text = "\n".join(labels).encode(encoding)
    return file.save(folder / "classifier", output).read_bytes() + zipped({"labels.txt": text})


def found(model, data, **settings):
    with Pipeline(model, backend="cpu", **settings) as pipeline:
        return pipeline.process(cv2.imread(str(data / "gestures/thumb_up.jpg")))


@pytest.mark.parametrize(
    ("kind", "name"),
    [("face", "face-expressions"), ("hand", "hands"), ("pose", "blazepose-lite"), ("gesture", "gestures")],
)
def test_a_bundle_runs_by_its_path_with_its_own_detector(kind, name, bundles, data, save, tmp_path):
    path = save(gesture_bundle(bundles) if kind == "gesture" else bundles[kind])
    own, named = found(path, data, model_dir=tmp_path / "empty"), found(name, data)
    assert getattr(own, own.main_kind)
    assert own.to_dict() == named.to_dict()


def test_a_bundle_goes_whole_to_another_process(bundles, data, save):
    model = pickle.loads(pickle.dumps(load_model(save(gesture_bundle(bundles)))))
    assert [hand.gesture for hand in found(model, data).hands] == ["thumb_up"]


@pytest.mark.parametrize(("winner", "gesture"), [(0, "thumb_up"), (2, "paper")])
def test_a_custom_gesture_comes_before_a_canned_one(winner, gesture, bundles, data, save, tmp_path):
    custom = constant_classifier(tmp_path, ["none", "Rock", "Paper"], winner)
    (hand,) = found(save(gesture_bundle(bundles, custom_gesture_classifier=custom)), data).hands
    assert hand.gesture == gesture


def test_a_run_is_not_resumed_with_another_classifier(bundles, save, tmp_path):
    def description(winner):
        custom = constant_classifier(tmp_path, ["none", "rock"], winner)
        with Pipeline(
            save(gesture_bundle(bundles, custom_gesture_classifier=custom)), backend="cpu"
        ) as pipeline:
            return describe_run(pipeline, TimeSpan(), "mask")

    first = description(0)
    assert first.differences(description(0)) is None
    assert "other weights" in first.differences(description(1))


def test_a_face_bundle_gives_what_it_has_the_files_for(bundles, data, save):
    files = {name: content for name, content in bundles["face"].items() if "blendshapes" not in name}
    (face,) = found(save(files), data).faces
    assert (len(face.keypoints), face.blendshapes, face.head.shape) == (478, None, (4, 4))


def test_an_unknown_detector_gives_way_to_the_catalogues(bundles, data, save, caplog):
    path = save(bundles["hand"] | {"hand_detector.tflite": bundles["gesture"]["gesture_embedder.tflite"]})
    assert len(found(path, data).hands) == 1
    assert "hands-detector takes its place" in caplog.text


def test_names_in_a_bundle_are_never_paths(save, tmp_path):
    (tmp_path / "inner").mkdir()
    path = save({"../up.txt": b"1", f"{tmp_path}/root.txt": b"2", "folder/": b""}, "inner/mine.task")
    assert read_task(path) == {"up.txt": b"1", "root.txt": b"2"}
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [path]


def test_what_an_archiver_adds_is_left_out(save):
    added = dict.fromkeys(["a/.DS_Store", "b/.DS_Store", "._x.tflite", "__MACOSX/._x.task", "a\\"], b"1")
    assert read_task(save({"a\\x.tflite": b"2"} | added)) == {"x.tflite": b"2"}


def test_labels_are_read_as_editors_save_them(bundles, data, save, tmp_path):
    custom = constant_classifier(tmp_path, ["\ufeffNone\r", "rock\r", "\r", ""], 0, count=2)
    (hand,) = found(save(gesture_bundle(bundles, custom_gesture_classifier=custom)), data).hands
    assert hand.gesture == "thumb_up"


def nested(depth):
    return zipped({f"{depth}.task": nested(depth - 1)} if depth else {}, zipfile.ZIP_DEFLATED)


def declaring(size):
    """An archive whose directory gives this size for a file of a million bytes."""
    content = bytearray(zipped({"large": bytes(10**6)}, zipfile.ZIP_DEFLATED))
    place = content.rindex(b"PK\x01\x02") + 24
    content[place : place + 4] = size.to_bytes(4, "little")
    return bytes(content)


BAD_BUNDLES = {
    "empty": (b"", "it is empty"),
    "text": (b"not a zip", "not a whole MediaPipe bundle"),
    "cut off": (zipped({"a": bytes(1000)})[:500], "not a whole MediaPipe bundle"),
    "understated": (declaring(10), "not a whole MediaPipe bundle"),
    "large": (declaring(MAX_BUNDLE_BYTES + 1), "unpacked size in bytes .* over the limit"),
    "many": (zipped({str(n): b"" for n in range(MAX_BUNDLE_FILES + 1)}), "file count .* over the limit"),
    "deep": (nested(MAX_BUNDLE_FILES + 1), "file count .* over the limit"),
    "bzip2": (zipped({"a": b"a"}, zipfile.ZIP_BZIP2), "unusual compression"),
    "twins": (zipped({"a/x": b"", "b/x": b""}), "two files named 'x'"),
    "no network": (zipped({"notes.txt": b""}), "it has 0 networks"),
    "holistic": (zipped({f"{n}_landmarks_detector.tflite": b"" for n in "abc"}), "it has 3 networks"),
    "no TFLite": (
        zipped({"a_landmarks_detector.tflite": bytes(20)}),
        "in its file 'a_land.*not a TFLite file",
    ),
}


@pytest.mark.parametrize("case", BAD_BUNDLES)
def test_a_bad_bundle_is_refused(case, save):
    content, problem = BAD_BUNDLES[case]
    with pytest.raises(ModelError, match=rf"cannot load \S+mine\.task: .*{problem}"):
        load_model(save(content))


def test_a_bundle_under_another_suffix_is_named(save):
    with pytest.raises(ModelError, match=r"rename it to end in \.task"):
        load_model(save({"a": b""}, "mine.tflite"))


def test_wrong_companions_are_refused_before_the_first_frame(bundles, save, tmp_path):
    face, mislabelled = bundles["face"], constant_classifier(tmp_path, ["none", "rock"], 0, count=3)
    wide = constant_classifier(tmp_path, ["none", "rock"], 0, encoding="utf-16")
    wrong = {
        "not UTF-8": gesture_bundle(bundles, custom_gesture_classifier=wide),
        "canonical face is damaged": face | {GEOMETRY: face[GEOMETRY][:5000]},
        "lacks the inputs": face | {"face_blendshapes.tflite": mislabelled},
        "2 labels for 3 gestures": gesture_bundle(bundles, custom_gesture_classifier=mislabelled),
    }
    for problem, files in wrong.items():
        with pytest.raises(ModelError, match=problem):
            Pipeline(save(files), backend="cpu")
