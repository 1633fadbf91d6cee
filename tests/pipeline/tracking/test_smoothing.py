import numpy as np
import pytest

from benchmarks.crowds import smoothed
from vulcam.models.detections import NOTHING, Detections
from vulcam.pipeline.tracking.repair import MOST_FRAMES, Repairer
from vulcam.pipeline.tracking.smoothing import Smoother
from vulcam.pipeline.tracking.tracked import Tracked, points_in

LIVE, FILE = None, 8


def frames_of(heights, rate=30, noise=1.0):
    """One pose that moves up and down, with a box and world points. Where a height is NaN, it is missed."""
    random, frames = np.random.default_rng(0), []
    for number, height in enumerate(heights):
        points = (random.normal(300, noise, (1, 19, 3)) + np.array([0, height, 0])).astype(np.float32)
        found = Detections(
            scores=np.array([0.8], np.float32),
            keypoints=points[:, :17] * np.float32([1, 1, 0]) + np.float32([0, 0, 0.9]),
            boxes=points[:, 17:, :2].reshape(1, 4),
            world=points[:, :17] / 500,
        )
        is_seen = not np.isnan(height)
        frames.append(Tracked([1] * is_seen, found if is_seen else NOTHING, number / rate, (1000, 700)))
    return frames


def heights_in(frames):
    """Frames x points, in pixels: of the keypoints, the box's top and the world points."""
    found = [each.found for each in frames]
    return np.array([[*f.keypoints[0, :, 1], f.boxes[0, 1], *f.world[0, :, 1] * 500] for f in found]) - 300


@pytest.mark.parametrize("rate", [10, 15, 24, 30, 60])
@pytest.mark.parametrize(("ahead", "least", "latest"), [(LIVE, 0.75, 0.02), (FILE, 0.9, 0.01)])
def test_a_bounce_of_3_hertz_keeps_its_size_and_its_time(rate, ahead, least, latest):
    phases = 6 * np.pi * np.arange(2 * rate) / rate
    heights = heights_in(smoothed(frames_of(11 * np.sin(phases), rate), ahead))
    waves = 2j * np.exp(-1j * phases) @ heights / len(phases)
    assert np.abs(waves).min() > least * 11
    assert np.abs(np.angle(waves)).max() / (6 * np.pi) < latest


@pytest.mark.parametrize("rate", [15, 30, 60])
@pytest.mark.parametrize("ahead", [LIVE, FILE])
def test_jitter_on_a_still_falls_under_a_third(rate, ahead):
    frames = frames_of([0] * 3 * rate, rate)
    assert heights_in(smoothed(frames, ahead)).std(axis=0).mean() < heights_in(frames).std(axis=0).mean() / 3


@pytest.mark.parametrize("ahead", [LIVE, FILE])
def test_a_jump_leaves_no_trail_before_or_after(ahead):
    path = np.array([0] * 30 + [90] * 10)
    assert np.abs(heights_in(smoothed(frames_of(path), ahead)) - path[:, None]).max() < 5


@pytest.mark.parametrize("step", [1, 2, 8])
@pytest.mark.parametrize(("ahead", "most_frames"), [(LIVE, 1), (FILE, 0.2)])
def test_steady_motion_is_not_late(step, ahead, most_frames):
    frames = frames_of(np.arange(40) * step)
    assert abs((heights_in(frames) - heights_in(smoothed(frames, ahead))).mean()) < most_frames * step


@pytest.mark.parametrize("rate", [50, 60])
def test_a_sway_of_4_hertz_keeps_its_size_in_a_file(rate):
    phases = 8 * np.pi * np.arange(2 * rate) / rate
    for size in (11, 40):
        heights = heights_in(smoothed(frames_of(size * np.sin(phases), rate), FILE))
        assert np.abs(2 * np.exp(-1j * phases) @ heights / len(phases)).mean() > 0.9 * size


def test_a_gap_is_bridged_and_marked_but_not_a_long_one_nor_live():
    path = np.arange(70) * 4.0
    path[5:9] = path[15:30] = path[35:65] = path[68:] = np.nan
    shown = smoothed(frames_of(path, noise=0), FILE)
    assert [n for n, each in enumerate(shown) if not each.ids] == [*range(35, 65), 68, 69]
    assert [n for n, each in enumerate(shown) if any(each.bridged)] == [*range(5, 9), *range(15, 30)]
    np.testing.assert_allclose(heights_in(shown[:35]).T, [np.arange(35) * 4] * 35, atol=1.5)
    # Across half a second, the person's place is known, but not their limbs'.
    assert [n for n in range(35) if not shown[n].found.keypoints[..., 2].any()] == [*range(15, 30)]
    assert [bool(each.ids) for each in smoothed(frames_of(path), LIVE)] == (path == path).tolist()


@pytest.mark.parametrize(("height", "max_count", "ids"), [(200, 1, [2]), (200, 2, [2, 1]), (0, 2, [2])])
def test_bridging_makes_no_duplicate_and_no_more_than_were_asked_for(height, max_count, ids):
    frames = frames_of([0, height, 0])
    boxes = np.float32([[250, 200, 350, 400]])
    frames = [each._replace(found=each.found.changed(boxes=boxes)) for each in frames]
    frames[1] = frames[1]._replace(ids=[2])
    assert Repairer(max_count).after(frames, [2, 1])[1][1].ids == ids


def test_a_gap_is_bridged_with_what_was_seen_faintly():
    frames = frames_of([0, np.nan, 0], noise=0)
    frames[1] = frames[1]._replace(weak=frames_of([60], noise=0)[0].found, weak_ids=[1])
    middle = Repairer(1).after(frames, [2, 1])[1][1]
    assert middle.bridged == [True] and (heights_in([middle]).round() == 60).all()


def test_a_decoder_may_give_boxes_in_some_frames_only():
    frames = frames_of([0, 0, np.nan, 0, 0])
    frames[3] = frames[3]._replace(found=frames[3].found.changed(boxes=None))
    assert [each.ids for each in smoothed(frames, FILE)] == [[1], [1], [1], [1], [1]]


@pytest.mark.parametrize("ahead", [LIVE, FILE])
def test_the_bits_do_not_depend_on_how_frames_are_divided_into_runs(ahead):
    path = 30 * np.sin(np.arange(60) / 4)
    path[[7, 8, 20, *range(33, 45)]] = np.nan
    frames = frames_of(path)
    together = Repairer(100).after(frames, ahead and [MOST_FRAMES] * len(frames))[1]
    together = Smoother().after(together, ahead and [ahead] * len(frames))[1]
    for ours, theirs in zip(together, smoothed(frames, ahead), strict=True):
        assert ours.ids == theirs.ids
        assert not ours.ids or np.array_equal(points_in([ours]), points_in([theirs]))
