"""Counting with no thresholds, on generated movements."""

from itertools import product

import numpy as np
import pytest

from tests.support.movements import movement
from vulcam import RepetitionCounter

RANGES = {
    "squat": (175, 85),
    "shallow push-up": (170, 125),
    "push-up that never locks": (145, 85),
    "push-up to the usual threshold": (175, 120),
    "curl": (140, 45),
    "side raise": (15, 90),
    "raise to the usual threshold": (60, 148),
    "overhead raise": (15, 170),
    "leg extension": (90, 175),
}


def counted(angles, rate=30, *thresholds):
    counter = RepetitionCounter("left_knee", *thresholds)
    finished = [id for n, each in enumerate(angles) for id in counter.add(n / rate, {1: float(each)})]
    assert finished == [1] * counter.total
    return counter


@pytest.mark.parametrize("half", [None, "start", "end"])
@pytest.mark.parametrize("name", RANGES)
def test_any_range_tempo_and_pause_counts_exactly_through_noise(name, half):
    random = np.random.default_rng(0)
    tempos = ((10, 2), (30, 1), (30, 5), (60, 2))
    for (rate, seconds), (pause, hold), noise in product(tempos, ((0, 0), (1.5, 0), (1, 1)), (0, 4)):
        angles, _ = movement(*RANGES[name], 3, rate=rate, seconds=seconds, pause=pause, hold=hold, half=half)
        total = counted(angles + random.normal(0, noise, len(angles)), rate).total
        assert total == 3, (rate, seconds, pause, hold, noise)


def test_the_repetition_that_shows_the_range_counts_even_if_it_does_so_on_its_way_back():
    assert counted(movement(20, 90, 1)[0]).total == 1
    assert counted(np.interp(np.arange(90), [0, 30, 60], [170, 133, 178])).total == 1


def test_it_says_which_thresholds_it_used_and_keeps_to_given_ones():
    raises, squats = movement(20, 120, 2)[0], movement(175, 85, 2)[0]
    assert counted(raises).thresholds(1) == pytest.approx((50, 90), abs=1)
    assert counted(squats).thresholds(1) == (120, 150)
    assert counted(raises, 30, 120, 150).total == 0


@pytest.mark.parametrize("rate", [5, 30])
@pytest.mark.parametrize("degrees", [20, 120, 135, 176])
def test_someone_who_stands_still_or_sways_counts_none(rate, degrees):
    random, frames = np.random.default_rng(1), np.arange(120 * rate)
    assert counted(degrees + random.normal(0, 4, len(frames)), rate).total == 0
    assert (
        counted(degrees - 15 + 15 * np.sin(frames / rate) + random.normal(0, 1, len(frames)), rate).total == 0
    )


@pytest.mark.parametrize(("rate", "frames"), [(5, 1), (30, 3)])
def test_stray_frames_do_not_spoil_the_range(rate, frames):
    stray = [20] * rate + [145] * frames + [20] * rate
    assert counted([*stray, *movement(20, 80, 3, rate=rate)[0]], rate).total == 3


def test_a_shallow_bend_among_deep_ones_does_not_count():
    deep, shallow = movement(175, 85, 2)[0], movement(175, 130, 1)[0]
    assert counted([*deep, *shallow, *deep]).total == 4


def test_whatever_the_usual_thresholds_count_still_counts():
    random = np.random.default_rng(2)
    for _ in range(150):
        turns = random.uniform(*np.sort(random.uniform(0, 220, 2)), 12).clip(max=180)
        angles = np.interp(np.arange(132), np.arange(12) * 12, turns)
        own, usual = RepetitionCounter("left_knee"), RepetitionCounter("left_knee", 120, 150)
        for n, each in enumerate(angles.tolist()):
            before = own.total
            own.add(n / 15, {1: each}), usual.add(n / 15, {1: each})
            assert own.total >= max(usual.total, before)
