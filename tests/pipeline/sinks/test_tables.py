import csv
import errno
import json
import os
from unittest.mock import Mock

import numpy as np
import pytest

from vulcam.errors import OutputError, UsageError
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.sinks.table_formats import CocoSink, CsvSink, JsonLinesSink, coco_image_id

KEYPOINTS = np.arange(51, dtype=np.float32).reshape(17, 3) / 64
TWO_PEOPLE = Result(3, 0.1, 96, 64, [Pose(7, 0.75, KEYPOINTS), Pose(2, 0.5, KEYPOINTS + 1)])
NOBODY = Result(4, 0.2, 96, 64)


def save(kind, path, source, *results):
    with kind(path) as sink:
        for result in results:
            sink.write(source, result)
    return path


def test_json_has_a_line_for_every_frame(tmp_path):
    path = save(JsonLinesSink, tmp_path / "poses.jsonl", 'a "b"\n動画.mp4', TWO_PEOPLE, NOBODY)
    first, second = map(json.loads, path.read_text().splitlines())
    assert second == {
        "source": 'a "b"\n動画.mp4',
        "frame": 4,
        "time": 0.2,
        "width": 96,
        "height": 64,
        "poses": [],
    }
    assert [(pose["id"], pose["score"]) for pose in first["poses"]] == [(7, 0.75), (2, 0.5)]
    assert np.allclose(first["poses"][0]["keypoints"], KEYPOINTS, atol=1e-4)


def test_csv_has_no_row_for_a_pose_whose_every_keypoint_is_guessed(tmp_path):
    guessed = KEYPOINTS * np.array([1, 1, 0], np.float32)
    poses = [
        Pose(1, 0.5, KEYPOINTS, bridged=True),
        Pose(2, 0.5, guessed, bridged=True),
        Pose(3, 0.5, guessed),
    ]
    text = save(CsvSink, tmp_path / "poses.csv", "a.mp4", Result(0, 0, 9, 9, poses)).read_text("utf-8-sig")
    assert [row["id"] for row in csv.DictReader(text.splitlines())] == ["1", "3"]


@pytest.mark.parametrize("kind", [JsonLinesSink, CsvSink, CocoSink])
def test_nan_is_never_written(tmp_path, kind):
    broken = KEYPOINTS * np.array([np.nan, 1, 1], np.float32)
    text = save(kind, tmp_path / "out", "1.jpg", Result(0, 0, 9, 9, [Pose(1, np.inf, broken)])).read_text(
        "utf-8"
    )
    assert "0.0" in text
    assert "nan" not in text.lower()
    assert "inf" not in text.lower()


@pytest.mark.parametrize(
    ("source", "cell"),
    [
        ('a,b;"c"\nd é.mp4', 'a,b;"c"\nd é.mp4'),
        *((name, f"./{name}") for name in ("=1+1.mp4", "+a.mp4", "-a.mp4", "@a.mp4", "\t=a.mp4")),
        (os.fsdecode(b"caf\xc3\xa9.mp4"), "café.mp4"),
        ("caf\udce9.mp4", "caf\\udce9.mp4"),
    ],
)
def test_a_file_name_in_csv_stays_text(tmp_path, source, cell):
    path = save(CsvSink, tmp_path / "poses.csv", source, TWO_PEOPLE, NOBODY)
    assert path.read_bytes().startswith(b"\xef\xbb\xbfsource,")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["source"], row["frame"], row["id"]) for row in rows] == [(cell, "3", "7"), (cell, "3", "2")]
    assert float(rows[0]["right_ankle_score"]) == pytest.approx(KEYPOINTS[16, 2], abs=1e-4)


@pytest.mark.parametrize("results", [[NOBODY], [TWO_PEOPLE, NOBODY, TWO_PEOPLE]])
def test_coco_results_are_one_array(tmp_path, results):
    path = save(CocoSink, tmp_path / "results.json", "val2017/000000000139.jpg", *results)
    annotations = json.loads(path.read_text())
    assert len(annotations) == sum(len(result.poses) for result in results)
    assert [json.loads(line) for line in CocoSink.read_back(path)] == annotations
    assert all(
        (one["image_id"], one["category_id"], len(one["keypoints"])) == (139, 1, 51) for one in annotations
    )


def test_coco_ids_come_from_names():
    assert coco_image_id("COCO_val2014_000000000042.jpg") == 42
    with pytest.raises(UsageError, match="no COCO image id"):
        coco_image_id("val2017/portrait.jpg")


def test_an_unfinished_table_keeps_its_partial_name_and_its_lines(tmp_path):
    with pytest.raises(KeyboardInterrupt), JsonLinesSink(tmp_path / "poses.jsonl") as sink:
        sink.write("clip.mp4", NOBODY)
        assert json.loads(sink.partial.read_text())["frame"] == 4
        raise KeyboardInterrupt
    assert [file.name for file in tmp_path.iterdir()] == ["poses.jsonl.partial"]
    with pytest.raises(OutputError, match="unfinished run"):
        JsonLinesSink(tmp_path / "poses.jsonl")


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    if not hasattr(os, "mkfifo"):
        pytest.skip("this system has no named pipes among its files")
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        save(JsonLinesSink, pipe, "clip.mp4", NOBODY)
        assert json.loads(reader.read())["frame"] == 4
    assert pipe.is_fifo()


def test_a_closed_pipe_is_recognised_as_windows_reports_it(monkeypatch):
    pipe = Mock(**{"write.side_effect": OSError(errno.EINVAL, "Invalid argument"), "tell.return_value": 0})
    monkeypatch.setattr(JsonLinesSink, "_open_stream", lambda sink: pipe)
    with pytest.raises(OutputError) as raised:
        save(JsonLinesSink, "-", "clip.mp4", NOBODY)
    assert isinstance(raised.value.__cause__, BrokenPipeError)
