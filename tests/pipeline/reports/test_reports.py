"""The table of repetitions and the plot, from generated movements."""

import csv
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tests.support.movements import bent, movement, results_of
from vulcam import Result
from vulcam.pipeline.reports.plot import MOST_PANELS, PlotSink, plot_angles
from vulcam.pipeline.reports.series import AngleLog
from vulcam.pipeline.reports.table import RepetitionSink


def log_of(results, angles=(), counts=("left_knee",)):
    log = AngleLog(angles, counts)
    for result in results:
        log.add(result)
    return log


def times_of(angles, rate=30):
    return np.array(
        [(each.start, each.end) for each in log_of(results_of(angles, rate)).repetitions("left_knee", 1)]
    )


@pytest.mark.parametrize("half", [None, "start", "end"])
@pytest.mark.parametrize(("rest", "far"), [(175, 85), (140, 80)])
@pytest.mark.parametrize(("pause", "noise"), [(0, 0), (1.5, 0), (1.5, 2)])
def test_times_run_from_leaving_rest_to_coming_back(rest, far, pause, noise, half):
    """A cosine takes 0.2 s to go a tenth of its way."""
    angles, times = movement(rest, far, 3, pause=pause, half=half)
    angles += np.random.default_rng(0).normal(0, noise, len(angles))
    assert times_of(angles) == pytest.approx(np.array(times), abs=0.21 + noise / 30)


def test_a_steady_movement_is_timed_to_the_frame_though_the_person_later_stands_taller():
    angles = np.interp(np.arange(300), [30, 60, 90, 240, 250], [160, 80, 160, 160, 178])
    assert times_of(angles) == pytest.approx(np.array([[1, 3]]), abs=1.01 / 30)


def test_someone_who_rests_bent_is_timed_from_there():
    angles, times = movement(90, 175, 2, pause=1.5, half="end")
    assert times_of(angles) == pytest.approx(np.array(times), abs=0.21)


def test_any_movement_has_a_row_for_each_count_and_no_two_overlap():
    random = np.random.default_rng(3)
    for _ in range(200):
        turns = random.uniform(*np.sort(random.uniform(1, 220, 2)), 12).clip(max=179)
        angles = np.interp(np.arange(80), np.cumsum(random.integers(1, 12, 12)), turns)
        angles[random.random(80) < 0.2] = np.nan
        log = log_of(results_of(angles, rate=random.choice([2, 10, 60])))
        times = [time for each in log.repetitions("left_knee", 1) for time in each[:3]]
        assert len(times) == 3 * log.counters["left_knee"].total and times == sorted(times)


def test_the_table_has_each_person_and_ends_an_unfinished_return_with_the_clip(tmp_path):
    angles = np.interp(np.arange(61), [10, 20, 30, 40, 50, 60], [170, 90, 170, 170, 80, 130])
    with closing(RepetitionSink(tmp_path / "a.csv", counts=["left_knee"])) as sink:
        for result in results_of(angles, rate=5):
            sink.write("=a.mp4", replace(result, poses=[*result.poses, bent(175, id=2)]))
    header, *rows = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert header == ["source", "id", "joint", "repetition", "start", "end", "lowest", "highest"]
    assert rows == [
        ["./=a.mp4", "1", "left_knee", "1", "2.0", "6.0", "90.0", "170.0"],
        ["./=a.mp4", "1", "left_knee", "2", "8.0", "12.0", "80.0", "170.0"],
    ]


def test_the_plot_marks_repetitions_and_leaves_gaps_open():
    angles, times = movement(175, 85, 2, pause=1)
    angles[95:110] = np.nan
    knee, elbow = plot_angles(log_of(results_of(angles), angles=["left_elbow"]), "a.mp4").axes
    assert knee.get_title("left") == "Left knee: 2 repetitions"
    assert elbow.get_title("left") == "Left elbow: never seen clearly"
    seconds, degrees = knee.lines[0].get_data()
    (gap,) = np.flatnonzero(np.isnan(degrees))
    assert seconds[[gap - 1, gap + 1]] * 30 == pytest.approx([94, 110])
    bands = [(band.get_x(), band.get_x() + band.get_width()) for band in knee.patches]
    assert np.array(bands) == pytest.approx(np.array(times), abs=0.21)
    assert [text.get_text() for text in knee.texts] == ["1", "85°", "2", "85°"]


def test_a_crowd_s_plot_keeps_those_who_moved_and_says_so(caplog):
    still = [bent(175, id=id) for id in range(1, 30)]
    angles = movement(175, 85, 1, rate=5)[0]
    results = [Result(n, n / 5, 9, 9, [*still, bent(each, id=30)]) for n, each in enumerate(angles)]
    figure = plot_angles(log_of(results), "a.mp4")
    assert len(figure.axes) == MOST_PANELS and "24 of 30 people" in caplog.text
    assert figure.axes[-1].get_title("left") == "Person 30, left knee: 1 repetition"


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_each_format_is_the_same_each_time_under_any_name_even_with_nobody(tmp_path, suffix, start):
    for name in "ab":
        with closing(PlotSink(tmp_path / f"{name}.{suffix}", angles=["trunk"])) as sink:
            sink.write("$\\frac$ <深蹲>\udcff.mp4", Result(0, 0, 9, 9))
    first, second = (path.read_bytes() for path in tmp_path.iterdir())
    assert first == second and first.startswith(start)
