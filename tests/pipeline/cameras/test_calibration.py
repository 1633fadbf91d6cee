"""Calibration from a generated person: what it finds, and what it refuses."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.calibration import errors_of
from tests.support.walks import HEIGHT, changed, filmed, ring, walker
from vulcam.errors import SourceError
from vulcam.models.coco import COCO
from vulcam.pipeline.cameras.calibration import calibrate

PAIR, THREE = ring(0, 90), ring(0, 100, 220)
STRANGER = partial(walker, seed=3)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def standing(times):
    return walker(0 * times, seed=5) + np.array([1.0, 1.0, 0])


def calibrated(*views, **options):
    return calibrate({f"cam{number}": view for number, view in enumerate(views, 1)}, HEIGHT, **options)


def assert_close(found, cameras):
    errors = errors_of(found.cameras, cameras)
    assert errors.degrees < 1
    assert errors.focal < 4
    assert abs(errors.scale) < 3
    assert abs(errors.floor) < 4
    assert errors.tilt < 1


def test_eight_cameras_with_their_own_lenses_sizes_rates_and_starts():
    cameras, starts = ring(*range(0, 360, 45)), np.arange(8) * 0.37
    cameras[2] = cameras[2].resized((1920, 1080))
    cases = zip(cameras, starts, [30, 25, 60, 24] * 2, strict=True)
    found = calibrated(*(filmed(each, start=start, rate=rate) for each, start, rate in cases))
    assert_close(found, cameras)
    assert found.offsets == pytest.approx(starts, abs=0.015)
    assert ({each.grade for each in found.verdicts}, found.warnings) == ({"good"}, [])
    assert found.cameras[0].centre[0] == pytest.approx(0, abs=1e-6)
    assert found.cameras[0].centre[1] < -2


def test_two_phones_that_start_far_apart_in_a_long_recording():
    found = calibrated(filmed(PAIR[0], seconds=90), filmed(PAIR[1], seconds=70, start=27.31))
    assert_close(found, PAIR)
    assert found.offsets == pytest.approx([0, 27.31], abs=0.015)


def test_two_cameras_at_a_narrow_angle_do_not_flatten_the_room():
    cameras = ring(0, 45)
    assert_close(calibrated(*(filmed(each, seconds=25, noise=0.016) for each in cameras)), cameras)


def test_bystanders_a_passer_by_and_new_ids_do_no_harm():
    first = filmed(PAIR[0], standing, STRANGER, walker, seconds=20)
    second = [
        replace(each, poses=[replace(pose, id=pose.id + 2 * (each.index // 100)) for pose in each.poses])
        for each in filmed(PAIR[1], standing, walker, seconds=20)
    ]
    assert_close(calibrated(first, second), PAIR)


def test_known_lenses_are_kept_and_a_wrong_offset_from_sound_is_not():
    cameras = [replace(each, distortions=[-0.3, 0.08, 0, 0]) for each in PAIR]
    found = calibrated(
        *map(filmed, cameras), lenses=[cameras[0].resized((640, 360)), cameras[1].turned(1)], offsets=[0, 2.0]
    )
    assert_close(found, cameras)
    for ours, given in zip(found.cameras, cameras, strict=True):
        assert ours.matrix == pytest.approx(given.matrix)
        assert ours.distortions == pytest.approx(given.distortions)


def test_two_cameras_that_face_each_other_are_named():
    found = calibrated(*map(filmed, ring(0, 175)))
    assert [each.grade for each in found.verdicts] == ["poor", "poor"]
    assert "cam1 and cam2 are a poor pair: they face each other" in found.warnings[0]


def test_stepping_on_one_spot_is_not_called_good():
    found = calibrated(*(filmed(each, partial(walker, reach=0)) for each in PAIR))
    assert "good" not in [each.grade for each in found.verdicts]
    assert "floor may be tilted" in found.warnings[0]


def with_second(change):
    return [filmed(THREE[0]), changed(filmed(THREE[1]), change), filmed(THREE[2])]


def footless(keypoints, time):
    return keypoints * (np.arange(17) < 15)[:, None]


def mirrored(keypoints, time):
    return (keypoints * [-1, 1, 1] + [1279, 0, 0])[COCO.opposites]


REFUSALS = {
    "Nobody moves in cam1": lambda: [filmed(each, standing) for each in PAIR],
    "cam2 shows no whole person": lambda: with_second(lambda keypoints, time: 0 * keypoints),
    "cam2 has only 4.0 frames a second": lambda: [filmed(PAIR[0]), filmed(PAIR[1], rate=4)],
    "cam1 and cam2 show the same view": lambda: [filmed(PAIR[0])] * 2,
    "More than one person moves about in cam1 and cam2": lambda: [filmed(x, walker, STRANGER) for x in PAIR],
    "motion in cam1 does not match that in cam2 and cam3": lambda: [
        filmed(THREE[0], STRANGER),
        *map(filmed, THREE[1:]),
    ],
    "motion in cam2 does not match.* mirror": lambda: with_second(mirrored),
    "for cam2 fits the whole recording": lambda: with_second(
        lambda points, time: points + np.array([40, 40, 0]) * (time > 6)
    ),
    "motion is too little to fix": lambda: [
        filmed(each, partial(walker, reach=0), seconds=1) for each in PAIR
    ],
    "feet": lambda: [changed(filmed(each), footless) for each in PAIR],
}


@pytest.mark.parametrize("advice", REFUSALS)
def test_what_cannot_fix_the_answer_is_refused(advice):
    with pytest.raises(SourceError, match=advice):
        calibrated(*REFUSALS[advice]())
