"""People in metres from generated results: matching, robustness, units, the floor and misfits."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from tests.support.stages import crowd, errors
from tests.support.walks import aimed, changed, filmed, ring, walker
from vulcam import Pose, Skeleton, UsageError
from vulcam.models.coco import COCO
from vulcam.pipeline.capture.capturer import Capturer
from vulcam.pipeline.capture.take import FROM_Z_UP
from vulcam.pipeline.settings import Settings

CAMERAS = ring(0, 80, 170, 260)


def captured(views, cameras=CAMERAS, is_live=False, **settings):
    names, offsets = [camera.name for camera in cameras], [0.0] * len(views)
    capturer = Capturer(names, cameras, Settings(**settings), offsets=offsets, is_live=is_live)
    results = sorted(
        ((result.timestamp, view, result) for view, own in enumerate(views) for result in own),
        key=lambda each: each[:2],
    )
    return [take for _, view, result in results for take in capturer.add(view, result)] + [*capturer.finish()]


def views_of(*people, cameras=CAMERAS, seconds=2, **options):
    return [filmed(camera, *people, seconds=seconds, **options) for camera in cameras]


def turned(camera, pan=0, tilt=0):
    return camera.placed(cv2.Rodrigues(np.radians([tilt, pan, 0]))[0] @ camera.extrinsics)


def rooms(takes):
    return np.array([take.poses[0].room for take in takes])


def edited(rows, columns, change):
    def edit(keypoints, _):
        keypoints = keypoints.copy()
        keypoints[rows, columns] = change(keypoints)
        return keypoints

    return edit


@pytest.mark.parametrize("is_live", [False, True])
def test_each_of_several_people_keeps_one_id_in_the_room_and_in_every_view(is_live, caplog):
    people = crowd(3, radius=0.9)
    views = views_of(*people)
    # Each view has ids of its own, and one loses them halfway.
    for number, view in enumerate(views):
        for result in view:
            shift = number + 3 * (number == 1 and result.index > 30)
            result.poses[:] = [replace(pose, id=(pose.id + shift) % 7 + 1) for pose in result.poses]
    takes = captured(views, is_live=is_live)
    misses, ids = errors(takes, people)
    assert [take.index for take in takes] == [*range(60)]
    assert misses.mean() < 0.016 and misses.max() < 0.04
    assert (ids == ids[0]).all() and sorted(ids[0]) == [1, 2, 3]
    assert all([pose.id for pose in view.poses] == [*ids[0]] for view in takes[40].views)
    assert not caplog.records


def test_smoothing_steadies_joints_and_bones_and_can_be_turned_off():
    views = views_of(seconds=3)
    smooth, raw = captured(views), captured(views, smooth=False)
    assert errors(smooth, [walker])[0].mean() < 0.9 * errors(raw, [walker])[0].mean()
    shins = [np.linalg.norm(each[:, 13, :3] - each[:, 15, :3], axis=1) for each in map(rooms, (smooth, raw))]
    assert shins[0].std() < shins[1].std() / 2
    assert shins[0].mean() == pytest.approx(0.246 * 1.75, abs=0.008)
    (alone,) = captured([view[50:51] for view in views], smooth=False)
    np.testing.assert_array_equal(alone.poses[0].room, raw[50].poses[0].room)


@pytest.mark.parametrize(("count", "first"), [(4, 0), (3, 10), (2, 10)])
@pytest.mark.parametrize("rows", [slice(11, 17), slice(0, 17)], ids=["legs", "all"])
def test_one_views_swapped_sides_are_put_right(count, first, rows):
    cameras = CAMERAS[:count]
    views = views_of(cameras=cameras)
    views[1][first:40] = changed(
        views[1][first:40], edited(rows, slice(3), lambda own: own[COCO.opposites][rows])
    )
    takes = captured(views, cameras)
    # The median, since a frame in which most views are swapped by chance is decided by them.
    usual = errors(captured(views_of(cameras=cameras), cameras), [walker])[0]
    assert np.median(errors(takes, [walker])[0][first:40]) < 1.3 * np.median(usual[first:40])
    assert (rooms(takes)[..., 3] > 0).mean() > 0.97


def test_a_wrong_view_of_a_joint_is_outvoted():
    views = views_of()
    views[2] = changed(views[2], edited(9, slice(2), lambda own: own[9, :2] + (70, -40)))
    wrists = rooms(captured(views))[:, 9, :3]
    assert np.linalg.norm(wrists - walker(np.arange(60) / 30)[:, 9], axis=1).mean() < 0.02


def test_a_joint_that_one_view_sees_is_unknown():
    views = views_of()
    for view in views[1:]:
        view[20:40] = changed(view[20:40], edited(10, 2, lambda _: 0.1))
    takes = captured(views)
    assert (rooms(takes)[:, 10] == 0).all(axis=1).nonzero()[0].tolist() == [*range(20, 40)]
    assert takes[30].poses[0].angle("right_elbow") is None
    assert takes[30].poses[0].angle("left_elbow") is not None
    assert errors(takes, [walker])[0].max() < 0.03


def test_someone_whom_one_view_follows_keeps_their_id_but_is_not_invented():
    views = views_of(seconds=4)
    for view in views[1:]:
        for result in view[20:100]:
            result.poses[:] = [replace(result.poses[0], bridged=True)] * (result.index < 30)
    takes = captured(views)
    assert [[pose.id for pose in take.poses] for take in takes] == [[1]] * 20 + [[]] * 80 + [[1]] * 20
    assert takes[50].views[0].poses[0].id == 0


def test_angles_are_in_three_dimensions():
    (take,) = captured(views_of(seconds=0.01, noise=0, seed=1))
    hip, knee, ankle = walker(np.zeros(1))[0, [11, 13, 15]]
    cosine = (hip - knee) @ (ankle - knee) / np.linalg.norm(hip - knee) / np.linalg.norm(ankle - knee)
    pose = take.poses[0]
    assert pose.angle("left_knee") == pytest.approx(np.degrees(np.arccos(cosine.round(12))), abs=0.1)
    assert pose.angle("left_knee", between=("left_hip", "left_ankle")) == pose.angle("left_knee")
    assert pose.angle("trunk") == pytest.approx(0, abs=0.1)
    assert list(take.to_dict()) == ["frame", "time", "poses"]
    assert list(take.to_dict()["poses"][0]) == ["id", "score", "room"]


def test_hands_join_their_owners():
    skeleton = Skeleton(["root", "middle", "tip"])
    people = crowd(2, radius=0.7)
    views = views_of(*people, seconds=0.5)

    def hand(person, time):
        return people[person](np.array([time]))[0, 10] - np.outer([0, 0.05, 0.1], [0, 0, 1])

    for number, (view, camera) in enumerate(zip(views, CAMERAS, strict=True)):
        for row, result in enumerate(view):
            seen = [(1, np.c_[camera.project(hand(1, result.timestamp)), np.ones(3)])]
            seen += [(0, np.c_[camera.project(hand(0, result.timestamp)), np.ones(3)])] * (number == 0)
            hands = [
                Pose(9, 1, each, skeleton=skeleton, side="right", owner=owner + 1) for owner, each in seen
            ]
            view[row] = replace(result, hands=hands, outputs=("poses", "hands"))
    takes = captured(views)
    for take, id in zip(takes, errors(takes, people)[1][:, 1], strict=True):
        (found,) = take.hands
        assert (found.owner, found.side) == (id, "right") == (take.views[1].hands[0].owner, "right")
        np.testing.assert_allclose(found.room[:, :3], hand(1, take.timestamp), atol=0.01)
    assert takes[0].to_dict()["hands"][0]["side"] == "right"


@pytest.mark.parametrize("unit", [0.001, 0.01])
def test_other_units_become_metres(unit):
    views = views_of(seconds=0.3)
    takes = captured(views, [camera.scaled(1 / unit) for camera in CAMERAS])
    np.testing.assert_allclose(rooms(takes), rooms(captured(views)), atol=1e-4)
    np.testing.assert_allclose(takes[0].cameras[1].centre, CAMERAS[1].centre)


def test_the_unit_goes_by_peoples_size_and_not_by_the_cameras_distance():
    cameras = [aimed("left", (4, -0.45, 1)), aimed("right", (4, 0.45, 1))]  # 900 mm might be 900 cm.
    takes = captured(views_of(cameras=cameras, seconds=0.2, noise=0), [each.scaled(1000) for each in cameras])
    assert errors(takes, [walker])[0].min() < 0.01


@pytest.mark.parametrize("turn", [(0, 0, 0), (np.pi / 2, 0, 0), (np.pi, 0, 0), (0.4, -2, 1)])
def test_up_and_the_floor_come_from_the_people(turn):
    axes = np.eye(4)
    axes[:3, :3], axes[:3, 3] = cv2.Rodrigues(np.array(turn, float))[0], (1, -2, 0.6)
    take = captured(views_of(seconds=4), [camera.transformed(axes) for camera in CAMERAS])[-1]
    truth = walker(np.array([take.timestamp]))[0]
    assert np.abs(take.poses[0].room[:, :3] - truth @ axes[:3, :3].T - axes[:3, 3]).mean() < 0.015
    assert np.abs(take.poses[0].y_up()[:, 1] - truth[:, 2]).mean() < 0.03
    assert take.poses[0].angle("trunk") < 5
    assert np.linalg.det(take.upright) == pytest.approx(1)


def test_a_calibration_with_z_up_keeps_its_floor():
    assert all((take.upright == FROM_Z_UP).all() for take in captured(views_of(), is_live=True))


@pytest.mark.parametrize("bump", [{"pan": 2.5}, {"tilt": 2}, {"pan": -20}], ids=str)
def test_a_bumped_camera_is_named_and_left_out_until_it_is_back(bump, caplog):
    views = views_of(seconds=6)
    views[2][30:90] = filmed(turned(CAMERAS[2], **bump), seconds=6)[30:90]
    caplog.set_level("INFO", "vulcam")
    takes = captured(views)
    warning, relief = caplog.messages
    assert warning.startswith("cam3: the people seen do not fit")
    assert relief.startswith("cam3: in use again")
    assert [takes[index].left_out for index in (29, 80, 179)] == [{}, {"cam3": "does not fit"}, {}]
    assert errors(takes[70:], [walker])[0].mean() < 0.02


def test_two_exchanged_sources_are_named(caplog):
    views = views_of()
    takes = captured([views[0], views[2], views[1], views[3]])
    assert caplog.messages[0].startswith("cam2 and cam3: ")
    assert {len(take.poses) for take in takes} == {1}
    assert errors(takes, [walker])[0].mean() < 0.03


def test_two_cameras_that_disagree_give_no_metres(caplog):
    views = views_of(cameras=CAMERAS[:2])
    views[1][20:] = filmed(turned(CAMERAS[1], tilt=3), seconds=2)[20:]
    takes = captured(views, CAMERAS[:2])
    assert [len(take.poses) for take in takes] == [1] * 20 + [0] * 40
    assert "cam1 and cam2" in caplog.text and "Nobody can be measured" in caplog.text


def test_exchanged_cameras_that_stand_alike_are_known_by_the_mirror_image(caplog):
    cameras = [aimed("left", (3, -2, 1.2)), aimed("right", (3, 2, 1.2))]
    views = views_of(partial(walker, reach=0), cameras=cameras)
    assert len(captured(views, cameras)[-1].poses) == 1 and not caplog.records
    assert captured(views[::-1], cameras)[-1].left_out == {"left": "does not fit", "right": "does not fit"}
    assert caplog.messages[0].startswith("left and right: ")


def test_a_view_of_somebody_else_is_not_taken_for_a_misfit(caplog):
    def bystander(times):
        return walker(times, 5, 0.1) + np.array([0, 9, 0])

    cameras = [*CAMERAS[:2], aimed("hall", (0, 5, 1.5), target=(0, 9, 1))]
    takes = captured([*views_of(cameras=cameras[:2]), filmed(cameras[2], bystander, seconds=2)], cameras)
    assert {len(take.poses) for take in takes} == {1} and not caplog.records


def test_cameras_that_face_each_other_are_named_once_unless_there_is_a_third(caplog):
    captured(views_of(cameras=CAMERAS[:3]), CAMERAS[:3])
    assert not caplog.records
    captured(views_of(cameras=CAMERAS[::2]), CAMERAS[::2])
    (warning,) = caplog.messages
    assert warning.startswith("cam1 and cam3 are a poor pair: they face each other")


def test_keypoints_that_are_not_numbers_are_unknown():
    views = views_of(seconds=0.5)
    views[0] = changed(views[0], edited(slice(5, 9), slice(2), lambda _: np.nan))
    assert errors(captured(views), [walker])[0].max() < 0.03


def test_poses_that_are_no_peoples_are_refused():
    views = views_of(seconds=0.01)
    views[0][0].poses[:] = [Pose(1, 1.0, np.ones((5, 3), np.float32))]
    with pytest.raises(UsageError, match="no left_shoulder"):
        captured(views)
