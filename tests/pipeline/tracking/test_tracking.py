"""Tracking, smoothing and looking ahead, as a user of `Pipeline.stream` meets them."""

from math import ceil

import cv2
import numpy as np
import pytest

from benchmarks.crowds import idf1
from benchmarks.tracking import annotations, idf1_of_annotated_sizes
from tests.support.toys import dot_model, dots
from vulcam import Pipeline, SourceError, UsageError, load_results, save_results
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources.source import Source
from vulcam.pipeline.tracking.repair import REPAIR_SECONDS
from vulcam.pipeline.tracking.smoothing import MOST_AHEAD

SIZE = (129, 65)


class File(Source):
    """A person who walks right, and is missing from some frames."""

    is_stored = True

    def __init__(self, count=16, missing=(), error=None):
        self.count, self.missing, self.error, self.taken = count, missing, error, 0

    def __iter__(self):
        for index in range(self.count):
            self.taken += 1
            places = [] if index in self.missing else [(20 + index, 32)]
            yield Frame((dots(SIZE, places, 4),), index=index, timestamp=index / 30)
        if self.error:
            raise self.error


def dot_pipeline(backend="cpu", **settings):
    return Pipeline(dot_model(), backend=backend, size=129, **settings)


def test_a_file_is_bridged_with_its_mask_in_step_whatever_the_schedule(backend, tmp_path):
    with dot_pipeline(backend) as pipeline:
        results, in_turn = (
            list(pipeline.stream(File(missing=(6, 7)), ahead=ahead)) for ahead in (True, False)
        )
    assert [result.to_dict() for result in results] == [result.to_dict() for result in in_turn]
    for index, result in enumerate(results):
        (pose,) = result.poses
        assert (result.index, pose.id, pose.bridged) == (index, 1, index in (6, 7))
        assert pose["nose"][0] == pytest.approx(20 + index, abs=1)
        assert not (pose.bridged and result.mask.max() >= 128)
    assert results[4].mask[32, 24] >= 128
    save_results(results, tmp_path / "saved")
    loaded = load_results(tmp_path / "saved")
    assert [each.poses[0].bridged for each in loaded] == [each.poses[0].bridged for each in results]


@pytest.mark.parametrize(
    ("settings", "frames_ahead"),
    [({}, ceil(REPAIR_SECONDS * 30) + MOST_AHEAD), ({"smooth": False}, 0), ({"outputs": ["mask"]}, 0)],
)
def test_a_file_is_read_only_as_far_ahead_as_smoothing_needs(settings, frames_ahead):
    file = File(40)
    with dot_pipeline(**settings) as pipeline:
        assert (
            max(file.taken - 1 - result.index for result in pipeline.stream(file, ahead=False))
            == frames_ahead
        )


@pytest.mark.parametrize("ahead", [True, False])
def test_an_update_lands_on_the_next_result_and_changes_no_id(backend, ahead):
    changes = {
        3: {"effect": ["replace"], "outputs": ["poses", "mask"]},
        6: {"mirror": True},
        13: {"smooth": False},
    }
    with dot_pipeline(backend, outputs=["poses"], pictures=["bgr"]) as pipeline:
        results = []
        for result in pipeline.stream(File(), ahead=ahead):
            results.append(result)
            if result.index in changes:
                pipeline.update(**changes[result.index])
    assert [result.rendered[0, 0].any() for result in results] == [False] * 4 + [True] * 12
    assert [result.poses[0]["nose"][0] > 64 for result in results] == [False] * 7 + [True] * 9
    assert [[pose.id for pose in result.poses] for result in results] == [[1]] * 16


@pytest.mark.parametrize(
    "change", [{"effect": "skeleton"}, {"effect": "skeleton", "min_score": 0.4}], ids=str
)
def test_frames_that_waited_with_nothing_to_draw_are_drawn_on_their_own_pictures(backend, change):
    with dot_pipeline(backend, outputs=["poses"]) as pipeline:
        expected = [each.rendered for each in pipeline.variant(**change).stream(File(48))]
        results = pipeline.stream(File(48))
        next(results)
        pipeline.update(**change)
        assert np.array_equal([each.rendered for each in results], expected[1:])


def test_an_update_forgets_the_ids_of_frames_that_were_only_looked_ahead_to():
    with dot_pipeline() as pipeline:
        results = pipeline.stream(File(missing=range(4)))
        next(results)
        pipeline.update(max_poses=3)
        assert {pose.id for result in results for pose in result.poses} == {1}


@pytest.mark.parametrize("ahead", [True, False])
def test_an_error_comes_after_all_the_frames_before_it(ahead, monkeypatch):
    indices = []
    with dot_pipeline() as pipeline:
        with pytest.raises(SourceError, match="cut off"):
            indices.extend(
                each.index for each in pipeline.stream(File(error=SourceError("cut off")), ahead=ahead)
            )
        family = pipeline._resolved.providers["poses"]
        decode = family.decode

        def failing(*arguments):
            if (found := decode(*arguments)).keypoints[0, 0, 0] > 30.5:
                raise ArithmeticError
            return found

        monkeypatch.setattr(family, "decode", failing)
        with pytest.raises(ArithmeticError):
            indices.extend(each.index for each in pipeline.stream(File(), ahead=ahead))
    assert indices == [*range(16), *range(11)]


def test_a_weak_pose_keeps_its_id_but_is_not_shown():
    clear = dots(SIZE, [(40, 32)], 4)
    faint = dots(SIZE, [(40, 32)], 0.5)
    with dot_pipeline(outputs=["poses"], min_score=0.9) as pipeline:
        assert 0.4 < pipeline.variant(min_score=0).process(faint).poses[0].score < 0.9
        for between, last_id in ((faint, 1), (clear * 0, 2)):
            frames = [
                Frame((each,), timestamp=n / 10) for n, each in enumerate([clear, *[between] * 20, clear])
            ]
            ids = [[pose.id for pose in result.poses] for result in pipeline.stream(frames)]
            assert ids == [[1], *[[]] * 20, [last_id]]


def test_ids_count_from_first_id():
    with dot_pipeline() as pipeline:
        assert next(pipeline.stream(File(1), first_id=40)).poses[0].id == 40
        with pytest.raises(UsageError, match="first_id"):
            pipeline.stream(File(), first_id=0)


def test_after_a_cut_nobody_inherits_an_id_or_a_mask(data):
    names = ("pose.jpg", "test_couple.jpg")
    beach, snow = (cv2.resize(cv2.imread(str(data / "photos" / name)), (450, 300)) for name in names)
    with Pipeline("bodypix", backend="cpu", size=257) as pipeline:
        _, before, after = pipeline.stream([beach, beach, snow])
        assert np.array_equal(after.mask, pipeline.process(snow).mask)
    assert max(pose.id for pose in before.poses) < min(pose.id for pose in after.poses)


def test_ids_hold_on_a_real_clip(data):
    with Pipeline(outputs=["poses"], backend="cpu") as pipeline:
        results = pipeline.stream(data / "tracks" / "tud_campus.mp4")
        found = [{pose.id: pose.box for pose in result.poses} for result in results]
    truth = annotations(data / "tracks" / "tud_campus.txt")
    # On so short a clip, moving each crop by a pixel changes these figures by up to 0.04.
    assert idf1_of_annotated_sizes(truth, found) >= 0.83
    assert idf1(truth, found) >= 0.75  # Here the people who sit behind the windows count as false.


def test_odd_timestamps_do_no_harm():
    times = [-3, -3, -2.9, 5, 1, 1 + 1e-12, float("nan"), 2, float("inf"), 1e9, 1e9 + 0.03]
    frames = [Frame((dots((65, 65), [(30 + n / 4, 32)], 3),), timestamp=time) for n, time in enumerate(times)]
    with Pipeline(dot_model(), backend="cpu", size=65) as pipeline:
        for result in pipeline.stream(frames):
            (pose,) = result.poses
            assert pose.id == 1
            np.testing.assert_allclose(pose.keypoints[:, :2], [(31, 32)] * 17, atol=2)
