"""A user's own decoder gets all that a built-in family does."""

import csv
import json
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

from tests.support import arrows
from tests.support.arrows import ARROW, SHAPE, arrow_model, arrow_network, two_dots
from tests.support.clips import write_clip
from tests.support.command import vulcam
from tests.support.graphs import GraphBuilder
from tests.support.osc import Receiver
from tests.support.toys import RGB
from vulcam import (
    Detections,
    ModelError,
    OutputError,
    Pipeline,
    Skeleton,
    UsageError,
    Worker,
    compare_results,
    load_model,
    load_results,
    save_results,
)
from vulcam.pipeline.effects.palette import colour_of
from vulcam.pipeline.sinks import OscSink

RED, GREEN = (60.5, 64.5), (190.5, 60.5)
PICTURE = two_dots(RED, GREEN)
CARD = 'channel_order = "rgb"\nmean = 0\nstd = 255\n'


def boxes(outputs, size):
    """The same dots as objects, each of them twice."""
    found = arrows.decode(outputs, size)
    middles = found.keypoints[[0, 1, 0, 1], 1, :2] + 0.5
    scores = np.concatenate([found.scores, found.scores / 2])
    corners = np.hstack([middles - 4, middles + 4])
    return Detections(scores=scores, boxes=corners, class_ids=[0, 1, 0, 1], labels=["=red", "green"])


def test_keypoints_come_back_to_the_frame_and_are_drawn_and_mirrored(backend):
    with Pipeline(arrow_model(), backend=backend, effect=["skeleton"]) as pipeline:
        result = pipeline.process(PICTURE)
        pipeline.update(mirror=True)
        mirrored = pipeline.process(PICTURE)
    red, green = result.poses
    assert (red.skeleton, result.objects) == (ARROW, [])
    np.testing.assert_allclose(red.keypoints[:, :2], SHAPE * 4 + RED, atol=0.3)
    np.testing.assert_allclose(green.box, np.add(GREEN * 2, (-24, -48, 24, 48)), atol=0.3)
    np.testing.assert_allclose(mirrored.poses[0]["left_barb"][:2], (255 - RED[0] - 24, RED[1] - 24), atol=0.3)
    np.testing.assert_allclose(result.rendered[95, 60], colour_of(red.id), atol=40)
    np.testing.assert_allclose(mirrored.rendered[95, 255 - 60], colour_of(red.id), atol=40)
    with pytest.raises(KeyError, match="tip, middle"):
        red["nose"]


def test_they_keep_their_ids_and_are_smoothed():
    noise = np.random.default_rng(0).normal(0, 0.3, (60, 2))
    frames = [two_dots(RED + shift, (190 - n, 60)) for n, shift in enumerate(noise)]
    jitters = []
    for smooth in (True, False):
        with Pipeline(arrow_model(), backend="cpu", smooth=smooth) as pipeline:
            results = list(pipeline.stream(frames))
        assert {tuple(pose.id for pose in result.poses) for result in results} == {(1, 2)}
        jitters.append(
            np.abs(np.diff([result.poses[0]["tip"][:2] for result in results[10:]], axis=0)).mean()
        )
    assert jitters[0] < jitters[1] / 2


def test_they_go_into_json_csv_and_osc(tmp_path):
    with Pipeline(arrow_model(), backend="cpu", smooth=False) as pipeline:
        results = list(pipeline.stream([PICTURE * 0, PICTURE]))
    save_results(results, tmp_path / "a.jsonl")
    saved = load_results(tmp_path / "a.jsonl")
    assert not compare_results(saved, results, pixels=0.001)
    assert (saved[1].poses[0].skeleton.names, saved[1].poses[0].skeleton.bones) == (ARROW.names, ARROW.bones)
    line = json.loads((tmp_path / "a.jsonl").read_text().splitlines()[1])
    assert line == {"source": "frames", **results[1].to_dict()}
    with pytest.raises(OutputError, match="exists"):
        save_results(results, tmp_path / "a.jsonl")

    save_results(results, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), list(rows[0])[-1]) == (2, "right_barb_score")
    assert float(rows[0]["tail_y"]) == pytest.approx(RED[1] + 48, abs=0.3)

    with Receiver() as receiver, closing(OscSink(receiver.address)) as sink:
        sink.write("", results[1])
        pose = next(each for each in iter(receiver.message, None) if each.address == "/vulcam/pose")
    np.testing.assert_allclose(pose.params[4:], results[1].poses[0].keypoints.ravel())


def test_boxes_are_suppressed_filtered_labelled_and_drawn(backend):
    with Pipeline(arrow_model(boxes), backend=backend, effect=["boxes"]) as pipeline:
        result = pipeline.process(PICTURE)
        assert [each.label for each in pipeline.variant(classes="green").process(PICTURE).objects] == [
            "green"
        ]
        assert len(pipeline.variant(max_objects=1).process(PICTURE).objects) == 1
    assert [(each.id, each.class_id, each.label) for each in result.objects] == [
        (1, 0, "=red"),
        (2, 1, "green"),
    ]
    np.testing.assert_allclose(result.objects[0].box, (45, 49, 77, 81), atol=0.3)
    np.testing.assert_allclose(result.rendered[80, 60], colour_of(1), atol=40)
    label = result.rendered[36:47, 46:75].reshape(-1, 3)
    assert (label == colour_of(1)).all(axis=1).mean() > 0.3
    assert label.max(axis=1).min() < 80  # its text


def test_a_decoded_model_can_be_either_stage():
    with Pipeline(arrow_model(), detector=arrow_model(boxes), backend="cpu") as pipeline:
        poses = pipeline.process(PICTURE).poses
    np.testing.assert_allclose([pose["middle"][:2] for pose in poses], [RED, GREEN], atol=0.3)
    np.testing.assert_allclose(poses[0]["tail"][1] - poses[0]["tip"][1], 24 * 32 * 1.25 / 64, atol=0.1)


@pytest.mark.parametrize(
    ("returned", "words"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: None, "returned NoneType"),
        (lambda: Detections(scores=[[1]]), r"scores have the shape \(1, 1\)"),
        (lambda: Detections(scores=[1], boxes=[[0, 0, 1]]), "1 x 4 is needed"),
        (lambda: Detections(scores=[1], boxes=[[0, 0, 1, np.nan]]), "NaN"),
        (lambda: Detections(scores=[1], keypoints=np.ones((1, 4, 3)), skeleton=ARROW), "1 x 5 x 3"),
        (lambda: Detections(scores=[1], class_ids=[-1]), "whole numbers"),
        (lambda: Detections(scores=["high"]), "not an array of numbers"),
        (lambda: Detections(scores=[1], boxes=[[40, 30, 10, 20]]), r"\[40, 30, 10, 20\] ends before"),
        (lambda: Detections(scores=[1], boxes=[[0.1, 0.2, 0.6, 1.1]]), "boxes are fractions"),
        (lambda: Detections(scores=[1], keypoints=[[[0.4, 0.6, 1]]]), "keypoints are fractions"),
        (lambda: Detections(scores=[0.3, -7]), "scores reach -7"),
        (lambda: Detections(scores=[1], keypoints=[[[9, 9, 85]]]), "keypoints' scores reach 85"),
        (lambda: Detections(scores=[1, 1], labels=["cat", "dog"]), "no class_ids"),
        (lambda: Detections(scores=[1], class_ids=[0], labels={"cat", "dog"}), "labels are set"),
        (lambda: Detections(scores=[1], class_ids=[0], labels={"cat": 0}), "labels are dict"),
    ],
)
def test_a_faulty_decoder_is_named_with_its_frame(returned, words):
    def my_decoder(outputs, size):
        return arrows.decode(outputs, size) if outputs["heat"].any() else returned()

    indices = []
    with (
        Pipeline(arrow_model(my_decoder), backend="cpu") as pipeline,
        pytest.raises(ModelError, match=f"my_decoder failed on frame 2: .*{words}"),
    ):
        indices.extend(result.index for result in pipeline.stream([PICTURE, PICTURE, PICTURE * 0]))
    assert indices == [0, 1]


@pytest.mark.parametrize(("labels", "class_id"), [("face", 0), ({0: "wall", 2: "face"}, 2)])
def test_harmless_slips_are_taken_as_meant(labels, class_id):
    """The second candidate is inside out, but under the threshold."""
    sides = [[8, 20, 30, 40], [30, 40, 8, 20]]
    found = Detections(scores=[1.04, -0.02], boxes=sides, class_ids=[class_id] * 2, labels=labels)
    with Pipeline(arrow_model(lambda outputs, size: found), backend="cpu") as pipeline:
        (face,) = pipeline.process(PICTURE).objects
    assert (face.label, face.score) == ("face", 1)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(arrow_network(), "arrows.onnx")
    Path("arrows.toml").write_text(CARD)
    write_clip(tmp_path / "clip.mp4", pictures=[PICTURE, PICTURE, PICTURE * 0])
    return tmp_path


def test_a_card_without_outputs_serves_all_that_needs_no_decoder(folder):
    assert "heat" in vulcam("inspect", "arrows.onnx").stdout
    with Worker("arrows.onnx", "cpu") as worker:
        assert worker.run({"input_0": np.ones((1, 3, 64, 64), "f")})["heat"].all()
    with pytest.raises(ModelError, match=r"lacks `outputs`.*give a decoder"):
        Pipeline("arrows.onnx", backend="cpu")


def test_the_command_takes_a_file_and_keeps_what_it_wrote_before_a_fault(folder):
    Path("mine.py").write_text(
        "from tests.pipeline.families.test_decoders import boxes\n"
        "def strict(outputs, size):\n"
        "    assert outputs['heat'].max() > 0.5, 'too dark'\n"
        "    return boxes(outputs, size)\n"
    )
    command = [
        "run",
        "clip.mp4",
        "--model",
        "arrows.onnx",
        "--backend",
        "cpu",
        "--csv",
        "a.csv",
        "-o",
        "a.mp4",
    ]
    error = vulcam(*command, "--decoder", "mine.py:strict", code=4).stderr.splitlines()[-1]
    assert error == "Error: The decoder strict failed on frame 2: it raised AssertionError: too dark."
    with Path("a.csv.partial").open(encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["'=red", "green"] * 2
    assert cv2.VideoCapture("a.mp4.partial").read()[0]
    assert "no function called 'other'" in vulcam(*command, "--decoder", "mine.py:other", code=4).stderr


@pytest.mark.parametrize("file", ["settings.toml", "arrows.toml"])
def test_a_card_or_a_settings_file_never_runs_code(folder, file):
    Path("mine.py").write_text("open('ran', 'w').close()\ndef decode(outputs, size): ...\n")
    Path("settings.toml").write_text("smooth = true\n")
    Path(file).write_text(Path(file).read_text() + 'decoder = "mine.py:decode"\n')
    result = vulcam(
        "run", "clip.mp4", "--model", "arrows.onnx", "--config", "settings.toml", "--json", "-", code=4
    )
    assert "No package registers" in result.stderr
    assert not Path("ran").exists()


def test_a_package_registers_a_decoder_that_a_card_names(folder, monkeypatch):
    (package := folder / "arrows-1.0.dist-info").mkdir()
    (package / "METADATA").write_text("Name: arrows\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[vulcam.decoders]\narrows = tests.support.arrows:decode\n")
    monkeypatch.syspath_prepend(folder)
    with Pipeline("arrows.onnx", card="decoder=arrows", backend="cpu") as pipeline:
        assert len(pipeline.process(PICTURE).poses) == 2


@pytest.mark.parametrize("shape", [(1, 56, 2100), (1, 300, 6), (1, 1000)])
def test_a_table_of_boxes_is_not_taken_for_a_mask(shape):
    graph = GraphBuilder()
    mean = graph.ReduceMean(graph.input(1, 3, 320, 320), keepdims=0)
    network = graph.model(graph.Sigmoid(graph.Expand(mean, list(shape)), name="output0"))
    with pytest.raises(ModelError, match="not a picture of its 320x320 input"):
        load_model(network, card=RGB | {"outputs": {"person": "output0"}})


@pytest.mark.parametrize(
    "wrong",
    [{"names": ["a", "a"]}, {"bones": [("a", "c")]}, {"bones": ["ab"]}, {"sigmas": [1]}, {"pairs": [(0, 2)]}],
)
def test_a_wrong_skeleton_is_refused(wrong):
    with pytest.raises(UsageError, match="skeleton"):
        Skeleton(**{"names": ["a", "b"], **wrong})
