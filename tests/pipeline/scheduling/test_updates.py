"""`Pipeline.update` in a running stream, whose frames are found and drawn ahead."""

from itertools import islice

import cv2
import numpy as np
import pytest

from tests.support.clips import number_in, write_clip
from tests.support.models import red_model
from tests.support.toys import dot_model, dots
from vulcam import Pipeline
from vulcam.pipeline import loop
from vulcam.pipeline.resolved import ResolvedSettings
from vulcam.pipeline.stream import Stream

FRAMES = [dots((96, 64), [(20 + step, 32)], 8) for step in range(48)]


@pytest.fixture(autouse=True)
def _batches_as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(ResolvedSettings, "batch_weight", 8)


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.mp4", pictures=FRAMES[:24], rate=30)


@pytest.fixture
def pipeline():
    with Pipeline(dot_model(), backend="cpu", size=65, min_score=0.1) as pipeline:
        yield pipeline


@pytest.fixture
def meanwhile(monkeypatch):
    """Has a function called with each frame just as its drawing has begun, as another thread might be."""

    def install(action):
        def start(pending, start_result=loop.start_result):
            result = start_result(pending)
            action(pending)
            return result

        monkeypatch.setattr(loop, "start_result", start)

    return install


@pytest.mark.parametrize("later", [{"effect": "none"}, {"effect": "none", "min_score": 0.1}])
def test_a_frame_that_is_drawn_again_keeps_nothing_of_its_first_drawing(backend, clip, later):
    with Pipeline(dot_model(), backend=backend, size=65, effect="skeleton", pictures="bgr") as pipeline:
        clean = [each.rendered for each in pipeline.variant(**later).stream(clip)]
        results = pipeline.stream(clip)
        assert not any(np.array_equal(each.rendered, clean[each.index]) for each in islice(results, 6))
        pipeline.update(**later)
        assert [np.array_equal(each.rendered, clean[each.index]) for each in results] == [True] * 18


@pytest.mark.parametrize("name", ["min_score", "blur_strength"])
def test_updates_that_never_pause_do_not_stop_the_results(pipeline, meanwhile, name):
    values = iter(np.linspace(0.3, 0.4, 12).tolist())
    meanwhile(lambda _: pipeline.update(**{name: next(values)}))
    assert [each.index for each in pipeline.stream(iter(FRAMES[:6]))] == [*range(6)]


def test_hiding_reaches_even_the_result_that_is_being_made(pipeline, meanwhile):
    meanwhile(lambda _: pipeline.settings.background or pipeline.update(background=(255, 0, 0)))
    assert tuple(next(pipeline.stream(iter(FRAMES))).rendered[0, -1]) == (255, 0, 0)


def test_an_update_after_every_result_holds_no_more_frames(pipeline, monkeypatch):
    admitted, admit = [], Stream.admit
    monkeypatch.setattr(Stream, "admit", lambda *given: admitted.append(1) or admit(*given))
    for result in islice(pipeline.stream(FRAMES * 4), 12):
        assert len(admitted) - result.index <= 4 * 8
        pipeline.update(min_score=0.2 + result.index / 100)


def test_an_output_that_is_turned_off_and_on_again_loses_no_frame(pipeline, clip, monkeypatch):
    def track(stream, pending, track=Stream.track):
        track(stream, pending)
        if "poses" not in pending.resolved.kinds:
            pipeline.update(outputs=["poses", "mask"])

    monkeypatch.setattr(Stream, "track", track)
    counts = []
    for result in pipeline.stream(clip, ahead=False):
        counts.append(len(result.poses))
        if result.index == 3:
            pipeline.update(outputs=["mask"])
    assert counts == [1] * 4 + [0] + [1] * 19


def test_a_video_background_skips_no_frame(pipeline, tmp_path):
    pipeline.update(background=write_clip(tmp_path / "room.mp4", 32, (160, 120), rate=30))
    for result in pipeline.stream([np.zeros((120, 160, 3), np.uint8)] * 24):
        assert number_in(result.rendered) == result.index
        if result.index in (9, 10):
            pipeline.update(blur_strength=result.index / 5)


def test_poses_that_are_turned_on_do_not_wait_for_a_keyframe(data):
    with Pipeline(outputs=["objects"], backend="cpu") as pipeline:
        results = pipeline.stream([cv2.imread(str(data / "photos/pose.jpg"))] * 6)
        assert not any(each.poses for each in islice(results, 2))
        pipeline.update(outputs=["poses"])
        assert [len(each.poses) for each in results] == [1] * 4


def test_frames_that_are_searched_again_are_smoothed_as_if_only_once(pipeline, clip):
    steady, nudged = [result.to_dict() for result in pipeline.stream(clip)], []
    for result in pipeline.stream(clip):
        nudged.append(result.to_dict())
        pipeline.update(min_score=0.1 + 1e-6 * len(nudged))
    assert nudged == steady != [result.to_dict() for result in pipeline.variant(smooth=False).stream(clip)]


def test_a_mask_that_is_drawn_again_takes_nothing_from_later_frames(backend):
    """Someone fades in, too slowly to count as motion, so an average of past frames can only trail."""
    fading = [np.full((64, 96, 3), (0, 0, 112 + step), np.uint8) for step in range(32)]
    with Pipeline(red_model(), backend=backend, size=40, quality="plain") as pipeline:
        alone = [pipeline.process(frame).mask.mean() for frame in fading]
        results = pipeline.stream(fading)
        assert [each.mask.mean() < alone[each.index] for each in islice(results, 12)][-1]
        pipeline.update(blur_strength=2)
        assert [each.index for each in results if each.mask.mean() > alone[each.index]] == []
