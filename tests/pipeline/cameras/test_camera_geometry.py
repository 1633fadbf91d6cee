"""Lenses, triangulation, and the floor under people."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.support.walks import HEIGHT, aimed, ring, walker
from vulcam.models.coco import COCO
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.floor import find_floor, standing_height
from vulcam.pipeline.cameras.triangulation import poor_pair, reproject, triangulate

POINTS = np.random.default_rng(0).uniform([-1, -1, 0], [1, 1, 2], (5, 7, 3))
PLAIN = replace(aimed("a", (3, 1, 1.5)), matrix=[[900, 0, 610], [0, 910, 380], [0, 0, 1]])
LENSES = {
    "plain": PLAIN,
    "barrel": replace(PLAIN, distortions=[-0.35, 0.15, 0.003, -0.002, -0.02]),
    "fisheye": replace(PLAIN, distortions=[0.05, -0.02, 0.01, 0.0], fisheye=True),
}
each_lens = pytest.mark.parametrize("camera", LENSES.values(), ids=LENSES)


@each_lens
def test_projection_is_opencvs_and_undistortion_undoes_it(camera):
    project = cv2.fisheye.projectPoints if camera.fisheye else cv2.projectPoints
    pose_and_lens = camera.rotation, camera.translation, camera.matrix, camera.distortions
    pixels = project(POINTS.reshape(-1, 1, 3), *pose_and_lens)[0].reshape(5, 7, 2)
    assert camera.project(POINTS) == pytest.approx(pixels)
    assert camera.undistorted(pixels) == pytest.approx(
        reproject(camera.extrinsics[None], POINTS)[0][0], abs=1e-6
    )


@each_lens
def test_what_is_unknown_or_behind_the_camera_is_nan(camera):
    assert np.isnan(camera.project([[9, 3, 1.5], [np.nan] * 3])).all()
    assert np.isnan(camera.undistorted([[np.nan] * 2])).all()


@each_lens
def test_scaled_trimmed_and_turned_footage(camera):
    pixels = camera.project(POINTS)
    assert camera.resized((640, 360)).project(POINTS) == pytest.approx((pixels + 0.5) / 2 - 0.5)
    assert camera.resized((1280, 712)).project(POINTS) == pytest.approx(pixels)
    assert camera.turned(1).project(POINTS) == pytest.approx(
        np.dstack([719 - pixels[..., 1], pixels[..., 0]])
    )


def lens(focal, distortions, fisheye=False):
    matrix = [[focal, 0, 959.5], [0, focal, 539.5], [0, 0, 1]]
    return CameraModel("a", (1920, 1080), matrix, distortions, np.zeros(3), np.zeros(3), fisheye)


PICTURE = np.mgrid[0:1920:20, 0:1080:20].reshape(2, -1).T


@pytest.mark.parametrize(
    ("camera", "reach"),
    [
        (lens(1100, [-0.25, 0, 0, 0, 0]), 846.8),  # r - r^3 / 4 is greatest at r = 2 / sqrt(3).
        (lens(800, [-0.2, 0, 0, 0], fisheye=True), 688.5),
        (lens(580, [0, 0, 0, 0], fisheye=True), 905),  # 90 degrees from the axis
        (lens(900, [0.2, -1.8, 0.001, -0.006, 4.2]), 2000),
    ],
    ids=["k1 alone", "fisheye", "fisheye over 180 degrees", "large k3"],
)
def test_a_pixel_has_its_own_ray_or_none(camera, reach):
    rays, radii = camera.undistorted(PICTURE), np.linalg.norm(PICTURE - camera.matrix[:2, 2], axis=1)
    has_ray = ~np.isnan(rays[:, 0])
    assert has_ray[radii < 0.99 * reach].all() and not has_ray[radii > 1.01 * reach].any()
    points = np.column_stack([rays, np.ones(len(rays))])
    assert camera.project(points[has_ray]) == pytest.approx(PICTURE[has_ray], abs=0.1)
    assert 60 < camera.fov <= 180


def test_a_barrel_does_not_fold_what_is_beside_the_camera_into_its_picture():
    assert np.isnan(lens(1100, [-0.25, 0, 0, 0, 0]).project([[2, 0, 1], [0, -1.8, 1]])).all()


def test_triangulation_follows_the_weights_and_needs_two_views():
    extrinsics = np.array([each.extrinsics for each in ring(0, 80, 200)])
    seen, weights = reproject(extrinsics, POINTS)[0], np.ones((3, 5, 7))
    seen[0, 0] += 0.1
    weights[0, 0], weights[1, 4], seen[2, 3:] = 0, 0, np.nan
    found = triangulate(extrinsics, seen, weights)
    assert found[:4] == pytest.approx(POINTS[:4], abs=1e-6)
    assert np.isnan(found[4]).all()


@pytest.mark.parametrize(
    ("degrees", "fault"), [(15, "same side"), (60, None), (125, None), (165, "face each")]
)
def test_poor_pairs(degrees, fault):
    warning = poor_pair(*ring(0, degrees), np.array([0, 0, 1.0]))
    assert fault in warning if fault else warning is None


@pytest.mark.parametrize("reach", [1.2, 0], ids=["walks", "on the spot"])
def test_the_floor_and_height_are_found_any_way_up_in_millimetres(reach):
    times = np.arange(0, 20, 0.1)
    joints = walker(times, reach=reach) + np.random.default_rng(0).normal(0, 0.008, (200, 17, 3))
    joints[::5, :, 2] += 0.3  # jumps
    joints[::7, 15] = np.nan
    turn = cv2.Rodrigues(np.array([2.0, 0.5, -1.0]))[0]
    joints = 1000 * joints @ turn.T + 700 * turn[:, 2]
    up, level = find_floor(joints, COCO)
    assert np.degrees(np.arccos(up @ turn[:, 2])) < 1
    assert level == pytest.approx(700, abs=15)
    assert standing_height(joints, COCO) == pytest.approx(1000 * HEIGHT, rel=0.01)


def test_without_feet_there_is_a_height_but_no_floor():
    joints = walker(np.zeros(1))
    joints[:, 13:] = np.nan
    assert find_floor(joints, COCO) is None
    assert standing_height(joints, COCO) == pytest.approx(HEIGHT)
