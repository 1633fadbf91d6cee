"""Aligning calibrated views by the motion in them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.support.walks import filmed, ring, walker
from vulcam.errors import UsageError
from vulcam.pipeline.cameras.alignment import fitted_cameras, motion_offsets

CAMERAS = ring(0, 100, 200)
STARTS = [1.0, 0.013, 2.487]
THIRD_OF_A_FRAME = 0.011


def standing(times):
    return walker(0 * times, seed=5) + np.array([1.5, 1.5, 0])


def views(*people, cameras=CAMERAS):
    cases = zip(cameras, STARTS, (30, 24, 59.94), strict=True)
    return [filmed(camera, *people, start=start, rate=rate, seconds=8) for camera, start, rate in cases]


@pytest.mark.parametrize(
    "people", [[walker], [standing, walker, partial(walker, seed=1)]], ids=["one", "three"]
)
def test_views_at_different_rates_are_aligned_within_a_frame(people):
    assert motion_offsets(views(*people), CAMERAS) == pytest.approx([0, -0.987, 1.487], abs=THIRD_OF_A_FRAME)


def test_offsets_from_sound_are_corrected_by_motion_and_kept_without_it():
    heard = [0.0, -0.93, None]
    assert motion_offsets(views(), CAMERAS, heard) == pytest.approx([0, -0.987, 1.487], abs=THIRD_OF_A_FRAME)
    assert motion_offsets(views(standing), CAMERAS, heard) == heard


@pytest.mark.parametrize(
    "person", [standing, lambda times: walker(np.sin(np.pi * times))], ids=["still", "repeats"]
)
def test_motion_that_fits_several_offsets_gives_none(person):
    assert motion_offsets(views(person), CAMERAS) == [0, None, None]


def test_a_view_of_something_else_or_of_nobody_gets_none():
    first, second, _ = views()
    other = filmed(CAMERAS[2], partial(walker, seed=3))
    for stray in (other, [replace(each, poses=[]) for each in other], []):
        assert motion_offsets([first, second, stray], CAMERAS) == [0, pytest.approx(-0.987, abs=0.02), None]


@pytest.mark.parametrize("quarters", [(1, 3, 0), (0, 1, 1)])
def test_phones_that_were_calibrated_on_their_side_are_turned_upright(quarters):
    footage = views(cameras=[each.resized((640, 360)) for each in CAMERAS])
    found = fitted_cameras([each.turned(turn) for each, turn in zip(CAMERAS, quarters, strict=True)], footage)
    for ours, true in zip(found, CAMERAS, strict=True):
        assert ours.project([1, 0, 1]) == pytest.approx(true.resized((640, 360)).project([1, 0, 1]))


def test_footage_of_another_shape_is_refused():
    with pytest.raises(UsageError, match=r"cam1 was calibrated at 1280x720.* 640x480"):
        fitted_cameras(CAMERAS[:1], [[replace(views()[0][0], width=640, height=480)]])
