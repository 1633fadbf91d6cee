"""A file's crops, which are interpolated between keyframes, and the batches that hold them."""

from itertools import islice
from unittest.mock import PropertyMock

import cv2
import numpy as np
import pytest

from tests.support.toys import dots, two_stages
from vulcam import Pipeline
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.loop import FrameLoop
from vulcam.pipeline.resolved import ResolvedSettings
from vulcam.pipeline.sources.source import Source
from vulcam.pipeline.sources.video import VideoSource

SIZE = (256, 128)


class File(Source):
    is_stored = True

    def __init__(self, pictures, rate=30):
        self.frames = [Frame((each,), index=n, timestamp=n / rate) for n, each in enumerate(pictures)]

    def __iter__(self):
        return iter(self.frames)


def walk(places):
    return [dots(SIZE, [] if x is None else [(x, 64)], 5) for x in places]


def places_in(results):
    return [result.poses[0].keypoints[0, 0] if result.poses else None for result in results]


def test_somebody_who_crosses_their_own_box_between_keyframes_is_followed_under_one_id():
    pipeline, calls = two_stages()
    path = [30 + 3 * step for step in range(25)]
    results = list(pipeline.stream(File(walk(path))))
    assert len(calls) == 5
    assert places_in(results) == pytest.approx(path, abs=2)
    assert {pose.id for result in results for pose in result.poses} == {1}


def test_a_newcomer_is_found_before_their_first_keyframe_and_a_leaver_is_let_go():
    pipeline, _ = two_stages()
    path = [None] * 3 + [100] * 12 + [None] * 6
    found = places_in(pipeline.stream(File(walk(path))))
    assert [x is not None for x in found] == [x is not None for x in path]


def test_the_last_frames_of_a_file_are_searched_like_the_others():
    pipeline, _ = two_stages()
    stayer = list(pipeline.stream(File(walk([100] * 11))))
    assert [result.poses[0].score for result in stayer] == [1] * 11
    assert places_in(pipeline.stream(File(walk([None] * 8 + [100] * 3))))[8:] == pytest.approx(
        [100] * 3, abs=2
    )


@pytest.mark.parametrize("source", [File, iter])
def test_a_model_that_is_turned_on_between_keyframes_finds_people_at_once(source):
    pipeline, _ = two_stages(outputs=[])
    results = pipeline.stream(source(walk([100] * 12)))
    assert places_in(islice(results, 2)) == [None] * 2
    pipeline.update(outputs="poses")
    assert places_in(results) == pytest.approx([100] * 10, abs=2)


@pytest.mark.parametrize("kind", ["file", "camera"])
def test_an_effect_that_is_turned_on_midway_changes_no_pose(data, kind):
    def poses(effect):
        pipeline.update(effect=())
        results = pipeline.stream(File(frames) if kind == "file" else iter(frames))
        first = [*islice(results, 4)]
        pipeline.update(effect=effect)
        return [result.to_dict()["poses"] for result in (*first, *results)]

    with VideoSource(data / "video/pose_squats.mp4") as video:
        frames = [cv2.resize(frame.to_bgr(), (320, 240)) for frame in islice(video, 14)]
    with Pipeline(backend="cpu", outputs="poses") as pipeline:
        assert all(plain := poses(())) and poses("skeleton") == plain and poses("boxes") == plain


def test_one_miss_of_the_detector_leaves_no_hole():
    pipeline, _ = two_stages(misses=[2])
    path = [100 + step / 2 for step in range(25)]
    assert places_in(pipeline.stream(File(walk(path)))) == pytest.approx(path, abs=2)


@pytest.mark.parametrize(("source", "weight"), [(File, 1), (File, 16), (File, 48), (iter, 1)])
def test_somebody_whom_the_detector_loses_for_a_second_is_followed_on(source, weight, monkeypatch):
    monkeypatch.setattr(ResolvedSettings, "batch_weight", PropertyMock(return_value=weight))
    pipeline, _ = two_stages(misses=range(2, 7))
    path = [60 + step for step in range(49)]
    results = list(pipeline.stream(source(walk(path))))
    assert places_in(results) == pytest.approx(path, abs=2)
    assert {pose.id for result in results for pose in result.poses} == {1}


def test_from_a_camera_the_detector_runs_on_the_frame_after_a_loss():
    pipeline, calls = two_stages()
    path = [60, 60, 200, 200, 200]
    assert places_in(pipeline.stream(iter(walk(path)))) == pytest.approx([60, 60, None, 200, 200], abs=2)
    assert len(calls) == 2


def test_results_do_not_depend_on_the_size_of_a_batch(backend, monkeypatch):
    pipeline, _ = two_stages(backend, smooth=True, card={"size": [65, 65]})
    file, runs = File(walk([40 + 2 * step for step in range(20)])), []
    for weight in (1, 8, 48):
        monkeypatch.setattr(ResolvedSettings, "batch_weight", PropertyMock(return_value=weight))
        runs.append([result.to_dict() for result in pipeline.stream(file)])
    assert all(line["poses"] for line in runs[0]) and runs[0] == runs[1] == runs[2]


@pytest.mark.parametrize(("size", "max_frames"), [((3840, 2160), 20), ((7680, 4320), 5)])
def test_a_batch_of_large_frames_is_bounded_in_bytes_at_any_frame_rate(size, max_frames, monkeypatch):
    counts, submit = [], FrameLoop.submit
    monkeypatch.setattr(ResolvedSettings, "batch_weight", PropertyMock(return_value=48))
    monkeypatch.setattr(FrameLoop, "submit", lambda *given: counts.append(len(given[1])) or submit(*given))
    pipeline, _ = two_stages(size=65)
    file = File([np.zeros((*size[::-1], 3), np.uint8)] * (3 * max_frames), rate=1000)
    assert len(list(pipeline.stream(file))) == 3 * max_frames
    assert 1 < max(counts) <= max_frames
