"""Values that a decoder gives pass through by name."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import vulcam
from tests.support import arrows
from tests.support.arrows import arrow_model, two_dots
from tests.support.clips import write_clip
from tests.support.toys import RED, dot_model, dots

PICTURE = two_dots((60.5, 64.5), (190.5, 60.5))
# Of the green dot, which comes first from the decoder and second in results, and of the red one.
VALUES = {
    "score": [2.5e-7, 0.1],
    "=code": [2**53 + 1, 7],
    "gaze": [[[1, 2]], [[3, 4.5]]],
    "colour": ["=green", 'réd, "a"'],
    "is_red": [False, True],
}


def decoder(values, kind="poses"):
    def decode(outputs, size):
        found = arrows.decode(outputs, size).take([1, 0])
        if kind == "objects":
            middles = found.keypoints[:, 1, :2]
            found = vulcam.Detections(scores=found.scores, boxes=np.hstack([middles - 4, middles + 4]))
        return replace(found, values=values() if callable(values) else values)

    return arrow_model(decode)


def rows_in(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("kind", ["poses", "objects"])
def test_values_reach_results_files_and_tables(kind, tmp_path):
    with vulcam.Pipeline(decoder(VALUES, kind), backend="cpu", mirror=True) as pipeline:
        results = list(pipeline.stream([PICTURE] * 3))
    for name in ("a.jsonl", "a.csv"):
        vulcam.save_results(results, tmp_path / name)
    loaded = vulcam.load_results(tmp_path / "a.jsonl")
    for result in (results[2], loaded[2]):
        red, green = (thing.values for thing in getattr(result, kind))
        assert red["gaze"].tolist() == [[3, 4.5]] and red["is_red"] is True
        assert (green["=code"], green["colour"]) == (2**53 + 1, "=green")
        assert green["score"] == pytest.approx(2.5e-7, rel=1e-6)
    assert results[0].to_dict()[kind][0]["values"] == {name: rows[1] for name, rows in VALUES.items()}
    assert not vulcam.compare_results(results, loaded)
    getattr(loaded[0], kind)[0].values["gaze"][0, 1] = 5
    assert "'gaze' has 4.5 in place of 5.0" in vulcam.compare_results(results, loaded)[0]

    red, green = rows_in(tmp_path / "a.csv")[:2]
    names = ["value_score", "'=code", "gaze_0_0", "gaze_0_1", "colour", "is_red"]
    assert [red[name] for name in names] == ["0.1", "7", "3.0", "4.5", 'réd, "a"', "True"]
    assert (green["colour"], red["score"]) == ("'=green", "1.0")
    table = vulcam.to_dataframe(results)
    assert table["gaze_0_1"].tolist() == [4.5, 2] * 3 and table["value_score"][0] == pytest.approx(0.1)
    assert vulcam.to_detections(results[0]).data["is_red"].tolist() == [True, False]


def test_a_bridged_thing_has_values(tmp_path):
    pictures = [PICTURE.copy() for _ in range(5)]
    pictures[2][:, 128:] = 0
    clip = write_clip(tmp_path / "a.mp4", 5, (256, 128), pictures=pictures, rate=30)
    with vulcam.Pipeline(decoder(VALUES), backend="cpu") as pipeline:
        poses = list(pipeline.stream(clip))[2].poses
    assert [(pose.bridged, pose.values["is_red"]) for pose in poses] == [(False, True), (True, False)]


def test_a_model_on_crops_gives_values():
    def decode(outputs, size):
        return replace(arrows.decode(outputs, size), values={"is_red": [True, False]})

    with vulcam.Pipeline(arrow_model(decode), detector=decoder({}, "objects"), backend="cpu") as pipeline:
        assert [pose.values["is_red"] for pose in pipeline.process(PICTURE).poses] == [True, False]


def test_a_table_has_columns_for_values_that_come_after_its_first_row(tmp_path):
    def decode(outputs, size):
        blue = outputs["heat"][0, 2].max()
        return vulcam.Detections(scores=[blue], boxes=[[2, 2, 9, 9]], values={"age": [31]})

    pictures = [
        dots((128, 128), [(64, 64), (16, 16)], 6, [(0, 255, 255), each]) for each in (RED, (255, 0, 0))
    ]
    with vulcam.Pipeline([dot_model(), arrow_model(decode)], backend="cpu", size=129) as pipeline:
        vulcam.save_results(map(pipeline.process, pictures), tmp_path / "a.csv")
    rows = rows_in(tmp_path / "a.csv")
    assert (rows[0]["age"], rows[-1]["age"]) == ("", "31")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2], "not a dict"),
        ({3: [1, 2]}, "not a dict"),
        ({"a": [1, 2, 3]}, r"'a' have the shape \(3,\), where 2 rows"),
        ({"a": 1}, "where 2 rows"),
        ({"a": [1, 1e39]}, "'a' hold NaN or infinity"),
        ({"a": [[1], [2, 3]]}, "not an array of numbers or of text"),
        ({"a": [None, {}]}, "not an array of numbers or of text"),
        ([{}, {"a": [1, 2]}].pop, "frame 1: the shapes of a thing's values changed"),
    ],
)
def test_wrong_values_are_refused(values, message):
    with (
        vulcam.Pipeline(decoder(values), backend="cpu") as pipeline,
        pytest.raises(vulcam.ModelError, match=message),
    ):
        list(pipeline.stream([PICTURE] * 2, ahead=False))
