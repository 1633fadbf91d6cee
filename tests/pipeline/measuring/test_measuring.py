import csv
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.support.command import vulcam as command
from tests.support.movements import LEG, bent
from vulcam import (
    DetectedObject,
    Pipeline,
    Pose,
    RepetitionCounter,
    Result,
    UsageError,
    to_dataframe,
    to_detections,
    to_keypoints,
)
from vulcam.models.coco import COCO
from vulcam.models.detections import Detections
from vulcam.models.families.openmmlab.skeletons import HALPE
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.effects.overlays import draw_angles
from vulcam.pipeline.result import things_from
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sinks.table_formats import CsvSink, MotSink
from vulcam.pipeline.tracking.details import WITH_FEET

DOG = DetectedObject(7, 0.5, np.array([10, 20, 40, 60], np.float32), 16, "dog")


@pytest.mark.parametrize("degrees", [0, 0.5, 37, 90, 179.5, 180])
@pytest.mark.parametrize("turn", [0, 1, 4])
def test_angles_are_right_at_any_turn_mirrored_or_not(degrees, turn):
    pose = bent(degrees, turn)
    found = Detections(scores=np.ones(1), keypoints=pose.keypoints[None], skeleton=COCO)
    (mirrored,) = things_from("poses", [1], found, mirror_width=640)
    for each in (pose, mirrored):
        assert each.angle("left_knee") == pytest.approx(degrees, abs=1e-3)
        assert each.angle(LEG[1], between=("left_ankle", "left_hip")) == pytest.approx(degrees, abs=1e-3)


def test_world_points_give_the_angle_that_the_picture_hides():
    world = np.zeros((17, 3), np.float32)
    world[LEG] = [0, -0.4, 0], [0, 0, 0], [0, 0.3, 0.3]
    assert replace(bent(180), world=world).angle("left_knee") == pytest.approx(135)


def test_unsure_joints_give_no_number_and_wrong_names_a_clear_error():
    assert bent(90, score=0.29).angle("left_knee") is None
    assert Pose(1, 1, np.ones((17, 3), np.float32)).angle("left_knee") is None
    with pytest.raises(UsageError, match=r"no angle at 'nose'.*left_knee"):
        bent(90).angle("nose")


def test_the_effect_marks_only_sure_joints_with_an_arc_between_their_bones():
    draw_angles(draw := DrawList((640, 480), Settings()), bent(90), 0)
    (label,), ends = draw.labels, draw.strokes()[:, :4]
    assert label.text == "90°" and ends[0, :2].tolist() == [200, 200] and ends.min() > 199.9
    assert label.left + label.ink.shape[1] <= 201 and label.top + label.ink.shape[0] <= 201


def test_the_effect_is_drawn_at_the_joints(data, backend):
    photo = cv2.resize(cv2.imread(str(data / "photos" / "pose.jpg")), (450, 300))
    with Pipeline("posenet", backend=backend, size=257, effect=["angles"]) as pipeline:
        result = pipeline.process(photo)
    changed = (result.rendered != photo).any(axis=2)
    pose = result.poses[0]
    joints = [pose[row] for row, *_ in pose.skeleton.angles if pose.angle(row) is not None]
    assert joints and all(changed[round(y), round(x)] for x, y, _ in joints)
    assert changed.mean() < 0.05


def count(angles, rate=30):
    counter = RepetitionCounter("left_knee")
    results = (Result(n, n / rate, 640, 480, [bent(each), bent(170, id=2)]) for n, each in enumerate(angles))
    finished = [person for result in results for person in counter.update(result)]
    assert finished == [1] * counter.total and counter.counts == {1: counter.total, 2: 0}
    return counter.total


@pytest.mark.parametrize("rate", [5, 30])
@pytest.mark.parametrize("start", [1, -1])
def test_repetitions_are_counted_from_either_end_through_noise(rate, start):
    times = np.arange(8 * rate + 1) / rate
    noise = np.random.default_rng(0).normal(0, 4, len(times))
    assert count(130 + start * 42 * np.cos(np.pi * times) + noise, rate) == 4


@pytest.mark.parametrize("threshold", [120, 150])
def test_noise_around_a_threshold_adds_none(threshold):
    noise = threshold + np.random.default_rng(0).normal(0, 4, 600)
    assert count(noise) == count([170] * 9 + [*noise]) == 0
    assert count([170] * 9 + [90] * 9 + [*noise] + [170] * 9) == 1


def test_a_stray_frame_a_shallow_bend_and_sitting_down_are_no_repetitions():
    assert count([170] * 9 + [60] + [170] * 9 + [130] * 9 + [170] * 9 + [90] * 30) == 0


def test_a_counter_refuses_what_it_cannot_count():
    with pytest.raises(UsageError, match="between 0 and 180"):
        RepetitionCounter("left_knee", 150, 120)
    with pytest.raises(UsageError, match="no angle at 'knee'"):
        RepetitionCounter("knee").update(Result(0, 0, 9, 9, outputs=("poses",), skeleton=COCO))


def test_the_command_counts_three_squats_and_writes_angles_and_tracks(data, tmp_path):
    """The frames show her go down three times. The clip ends as she rises from the third."""
    clip, table, tracks = data / "video" / "pose_squats.mp4", tmp_path / "a.csv", tmp_path / "a.txt"
    outputs = ("--csv", table, "--angle", "left_knee", "--mot", tracks)
    result = command("run", clip, "--backend", "cpu", "--count", "left_knee", *outputs)
    assert result.stdout == f"{clip.as_posix()}: left_knee, id 1: 3 repetitions\n"
    angles = [float(row["left_knee_angle"]) for row in csv.DictReader(table.read_text("utf-8").splitlines())]
    assert min(angles) < 100 and angles[0] > 170
    assert np.loadtxt(tracks, delimiter=",")[:, :2].tolist() == [[frame, 1] for frame in range(1, 66)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--count left_knee:1", "JOINT:LOW:HIGH"),
        ("--count knee", "no angle at 'knee'"),
        ("--angle left_knee --json a.jsonl", "Add --csv"),
        ("--angle knee --csv a.csv", "no angle at 'knee'"),
        ("{data}/video/walk.mkv --mot a.txt", "names a folder"),
        ("--count all", "one joint"),
    ],
)
def test_the_command_says_what_is_wrong(data, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    options = [each.format(data=data) for each in options.split()]
    result = command(
        "run", data / "photos" / "pose.jpg", "--model", "posenet", "--backend", "cpu", *options, code=2
    )
    assert message in result.stderr


def test_files_hold_angles_and_tracks(tmp_path):
    with closing(CsvSink(tmp_path / "a.csv", angles=["left_knee", "right_knee"])) as sink:
        sink.write("a", Result(0, 0, 640, 480, [bent(37)]))
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines())
    assert list(row.items())[-2:] == [("left_knee_angle", "37.0"), ("right_knee_angle", "")]
    with closing(MotSink(tmp_path / "a.txt")) as sink:
        sink.write("a", Result(4, 0, 640, 480, objects=[DOG]))
    assert (tmp_path / "a.txt").read_text() == "5,7,10.00,20.00,30.00,40.00,0.5000,-1,-1,-1\n"


def test_a_result_converts_to_supervision():
    result, empty = Result(0, 0, 640, 480, [bent(90, id=3)], objects=[DOG]), Result(0, 0, 640, 480)
    people, dogs, keypoints = to_detections(result), to_detections(result, "objects"), to_keypoints(result)
    assert (people.xyxy.tolist(), people.tracker_id.tolist()) == ([[200, 200, 290, 260]], [3])
    assert (dogs.class_id.tolist(), dogs["class_name"].tolist(), dogs.confidence.tolist()) == (
        [16],
        ["dog"],
        [0.5],
    )
    assert keypoints.xy[0, LEG[0]].tolist() == [290, 200]
    assert keypoints.visible.nonzero()[1].tolist() == LEG
    assert len(to_detections(empty)) == len(to_keypoints(empty)) == 0


def test_a_run_converts_to_pandas():
    table = to_dataframe((Result(n, n / 2, 640, 480, [bent(90 + n)], objects=[DOG]) for n in range(2)), "all")
    assert table["kind"].tolist() == ["pose", "object"] * 2
    poses = table[table["kind"] == "pose"]
    assert poses["left_knee_angle"].tolist() == pytest.approx([90, 91])
    assert poses["left_hip_x"].tolist() == [290, 290] and poses["right_knee_angle"].isna().all()
    assert table.loc[3, ["time", "label", "x1"]].tolist() == [0.5, "dog", 40]
    assert "id" in to_dataframe([])


def test_a_table_has_the_trunk_and_the_ankles_of_private_feet():
    body = np.random.default_rng(0).uniform(1, 99, (26, 3)).astype(np.float32)
    pose, feet = Pose(1, 1, body[:17]), Pose(1, 1, body, skeleton=HALPE)
    table = to_dataframe([Result(0, 0, 99, 99, [pose], private={WITH_FEET: [feet]})], ["trunk", "left_ankle"])
    assert table.iloc[0, -2:].tolist() == [pose.angle("trunk"), feet.angle("left_ankle")]


def test_neither_package_is_required():
    script = "import sys, vulcam; sys.modules.update(pandas=None, supervision=None); vulcam.to_dataframe([])"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.strip().endswith("Install it: pip install pandas")
