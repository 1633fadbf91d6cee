"""`--count`, `--reps`, `--plot` and `--slow` through the commands."""

import csv
import json
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import onnx
import pytest

from tests.support.clips import write_clip
from tests.support.command import pose_options, vulcam
from tests.support.models import save_pose_model
from tests.support.movements import movement
from tests.support.osc import Receiver

# It shows a curl: the picture's brightness is the elbow's angle.
DECODER = """
import numpy as np, vulcam
def decode(outputs, size):
    turn = np.radians(outputs["level"].item())
    points = np.zeros((1, 17, 3), np.float32)
    points[0, [5, 7, 9]] = (16, 4, 1), (16, 16, 1), (16 + 10 * np.sin(turn), 16 - 10 * np.cos(turn), 1)
    return vulcam.Detections(scores=[1], boxes=[[2, 2, 30, 30]], keypoints=points)
"""
CURLS = ("--model", "level.onnx", "--decoder", "curl.py:decode", "--card", "std=1", "--card", "mean=0")
CURLS += ("--card", "channel_order=rgb", "--backend", "cpu", "--count", "left_elbow")
POSE = pose_options()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pose_model(tmp_path)
    graph = "level (float[1,3,32,32] picture) => (float[1,1,1,1] level) { level = ReduceMean(picture) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), "level.onnx")
    Path("curl.py").write_text(DECODER)
    write_curls("in/a.mp4", 2)


def write_curls(name, count, rate=10):
    angles = movement(140, 50, count, rate=10, pause=0.5)[0]
    write_clip(Path(name), pictures=[np.full((64, 64, 3), each, np.uint8) for each in angles], rate=rate)


def rows_of(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


def times_in(name):
    return np.array([(row["start"], row["end"]) for row in rows_of(name)], float)


def frame_times(name):
    with av.open(name) as video:
        return [frame.time for frame in video.decode(video=0)]


def test_a_slowed_copy_of_the_squats_gives_the_times_that_her_frames_show(data):
    """Model-labelled: her head is at its height until frames 2, 26 and 51, and again from 18 and 42."""
    with av.open(data / "video/pose_squats.mp4") as clip:
        pictures = [frame.to_ndarray(format="bgr24", width=360, height=640) for frame in clip.decode(video=0)]
    write_clip(Path("slow.mp4"), pictures=pictures, rate=Fraction(5, 4))
    more = ("--angle", "left_ankle", "--angle", "trunk", "--angle", "all", "--csv", "all.csv")
    outputs = ("--reps", "reps.csv", "-o", "out.mp4", *more)
    result = vulcam("run", "slow.mp4", "--backend", "cpu", "--slow", 4, "--count", "left_knee", *outputs)
    assert result.stdout == "slow.mp4: left_knee, id 1: 3 repetitions\n"
    assert "under 120 degrees from over 150" in result.stderr
    assert times_in("reps.csv") * 5 == pytest.approx(np.array([(2, 18), (26, 42), (51, 64)]), abs=1.01)
    assert frame_times("out.mp4") == frame_times("slow.mp4")
    rows = rows_of("all.csv")
    assert len(rows[0]) == 7 + 17 * 3 + 2 + 8 and float(rows[-1]["time"]) == 12.8
    standing, squatting = (
        [float(rows[n][f"{name}_angle"]) for name in ("left_ankle", "trunk")] for n in (0, 34)
    )
    assert squatting[0] < standing[0] - 10 and standing[1] < 6 and squatting[1] > 18


def test_a_span_is_in_the_clip_s_own_time_and_the_table_in_real_time():
    write_curls("slow.mp4", 2, rate=5)
    vulcam("run", "in/a.mp4", *CURLS, "--reps", "a.csv")
    result = vulcam("run", "slow.mp4", *CURLS, "--slow", 2, "--start", 5, "--reps", "b.csv")
    assert times_in("a.csv") == pytest.approx(np.array([(0.5, 2.5), (3, 5)]), abs=0.21)
    assert times_in("b.csv") == pytest.approx(times_in("a.csv")[1:])
    assert "1 repetition, between 7" in result.stdout and "from their own range" in result.stdout


def test_reports_obey_folders_overwrite_resume_and_processes():
    command = ("run", "in", *CURLS, "--reps", "reps.csv", "--plot", "plots")
    vulcam(*command)
    first, plot = Path("reps.csv").read_bytes(), Path("plots/a.png").stat().st_mtime_ns
    assert "exists already" in vulcam(*command, code=6).stderr
    assert 'count = ["left_elbow"]' in vulcam(*command, "--count", "trunk", "--resume", code=6).stderr
    write_curls("in/b.mp4", 3)
    Path("in/c.mp4").write_text("no video")
    assert "Skipped 1 of 3" in vulcam(*command, "--resume", code=3).stderr
    both = Path("reps.csv").read_bytes()
    assert both.startswith(first) and Path("plots/a.png").stat().st_mtime_ns == plot
    assert [row["source"] for row in rows_of("reps.csv")] == ["in/a.mp4"] * 2 + ["in/b.mp4"] * 3
    plots = {path.name: path.read_bytes() for path in Path("plots").iterdir()}
    vulcam(*command, "--overwrite", "--processes", 2, code=3)
    assert Path("reps.csv").read_bytes() == both and plots.keys() == {"a.png", "b.png"}
    assert {path.name: path.read_bytes() for path in Path("plots").iterdir()} == plots


def test_a_video_that_an_earlier_release_began_with_a_count_is_continued(monkeypatch):
    monkeypatch.setenv("VULCAM_CACHE", "cache")
    command = ("run", "in", *POSE, "-o", "out/", "--count", "left_knee", "--resume")
    vulcam(*command)
    (record,) = Path("cache/runs").iterdir()
    heading, *entries = record.read_text().splitlines(keepends=True)
    heading = json.loads(heading)
    assert heading["settings"].pop("count") and heading["settings"]["effect"].pop() == "angles"
    del heading["old_defaults"], heading["keypoints"]
    record.write_text("".join([json.dumps(heading) + "\n", *entries]))
    assert "count left_knee:120:150" in entries[0] and "Skipped 1 of 1" in vulcam(*command).stderr


def test_live_sends_the_count_and_prints_it_at_the_end():
    with Receiver() as receiver:
        result = vulcam("live", "in/a.mp4", "--no-window", *CURLS, "--frames", 30, "--osc", receiver.address)
        counts = (each.params[1:] for each in iter(receiver.message, None) if each.address == "/vulcam/count")
        assert next(counts) == [1, 0, "left_elbow"]
        assert next(each for each in counts if each[1]) == [1, 1, "left_elbow"]
    assert "left_elbow, id 1: " in result.stdout
    assert (
        "no angle at 'knee'"
        in vulcam("live", "in/a.mp4", "--no-window", *POSE, "--count", "knee", code=2).stderr
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--reps a.csv", "--count left_knee"),
        ("--plot a.png", "--angle or --count"),
        ("--angle trunk --plot a.jpg", ".png .svg .pdf"),
        ("--angle left_ankle --plot a.png", "no angle at 'left_ankle'"),
        ("--count trunk --reps a/", "one file"),
    ],
)
def test_what_cannot_be_reported_is_refused_before_any_work(options, message):
    before = {*Path().iterdir()}
    assert message in vulcam("run", "in/a.mp4", *POSE, *options.split(), code=2).stderr
    assert {*Path().iterdir()} == before


def test_an_ankle_without_its_side_is_told_both(catalogue):
    said = vulcam("run", "in/a.mp4", "--count", "ankle", "--backend", "cpu", code=2).stderr
    assert "trunk, left_ankle, right_ankle" in said


def test_angles_that_would_show_nowhere_are_warned_of():
    command = ("run", "in", *POSE, "--angle", "trunk", "-o", "out/", "--overwrite")
    assert "--effect angles" in vulcam(*command, "--effect", "boxes").stderr
    assert "--effect angles" not in vulcam(*command).stderr


def test_only_the_plot_needs_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in vulcam("run", "in", *CURLS, "--plot", "plots", code=2).stderr
    vulcam("run", "in", *CURLS, "--reps", "reps.csv")
    assert len(rows_of("reps.csv")) == 2
