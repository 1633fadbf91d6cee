from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.support.bodies import posed
from tests.support.takes import CAMERAS, camera_at, person, take
from vulcam.pipeline.capture.take import FROM_Z_UP, UNMATCHED
from vulcam.pipeline.effects.palette import colour_of
from vulcam.pipeline.room.montage import Montage, cells_for
from vulcam.pipeline.room.orbit import Floor, Orbit
from vulcam.pipeline.settings import Settings

EXTENT = (960, 540)
SKELETON = Settings(effect="skeleton")
BEHIND_FIRST = Orbit(yaw=0, pitch=0)


def middle_of(picture, cell, id):
    """The mean x and y of the pixels in a person's colour, or None if there are none."""
    left, top, (width, height) = cell
    rows, columns = (picture[top : top + height, left : left + width] == colour_of(id)).all(axis=2).nonzero()
    return np.array([columns.mean(), rows.mean()]) if len(rows) else None


def test_the_3d_view_is_no_mirror_image_and_people_have_one_colour_everywhere():
    montage, scene = Montage(SKELETON, BEHIND_FIRST), take(0, [person(1, y=-0.8), person(2, x=1, y=0.8)])
    picture, (room, front, side) = montage.picture(scene, EXTENT), montage.panes(scene, EXTENT)
    for pane, left, right in ((room, 1, 2), (front, 1, 2), (side, 2, 1)):
        assert middle_of(picture, pane.cell, left)[0] < middle_of(picture, pane.cell, right)[0]
    montage.orbit = BEHIND_FIRST.turned(-np.pi / 2 / 0.008, 0)  # A drag to the left goes round to the right.
    picture = montage.picture(scene, EXTENT)
    assert middle_of(picture, room.cell, 2)[0] < middle_of(picture, room.cell, 1)[0]


def test_another_way_up_gives_the_same_picture():
    change = np.eye(4)
    change[:3] = np.column_stack([cv2.Rodrigues(np.array([2.0, 0.5, -1]))[0], (3, -4, 5)])
    upright, pose = FROM_Z_UP @ np.linalg.inv(change), person()
    room = np.column_stack([pose.room[:, :3] @ change[:3, :3].T + change[:3, 3], pose.room[:, 3]])
    cameras = [camera.transformed(change) for camera in CAMERAS]
    turned = take(
        0, [replace(pose, room=np.float32(room), upright=upright)], cameras=cameras, upright=upright
    )
    first, second = (Montage(SKELETON).picture(each, EXTENT) for each in (take(0, [pose]), turned))
    assert (cv2.absdiff(first, second) > 64).mean() < 1e-4


@pytest.mark.parametrize(
    "places",
    [
        [(4, 0, 1), (4, 0.2, 1)],  # side by side
        [(3, 0, 1), (-3, 0, 1)],  # facing each other
        [(30, 0, 3), (0, 25, 3), (-20, -20, 2)],  # around a pitch
        [(3, 0, 2.5), (0, 3, 2.5), (-3, 0, 2.5), (0.1, 0, 3)],  # one in the ceiling
    ],
)
@pytest.mark.parametrize("extent", [(500, 540), (1400, 540)])
def test_the_cameras_and_their_subject_are_in_view(places, extent):
    cameras = [camera_at("a", place).transformed(FROM_Z_UP) for place in places]
    eye = Orbit().eye(Floor.under(cameras), cameras, extent)
    pixels = eye.project([(0, 0, 0), (0, 1.8, 0), *(camera.centre for camera in cameras)])
    assert ((pixels > 0) & (pixels < extent)).all() and pixels[1, 1] < pixels[0, 1]


@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("aspect", [16 / 9, 9 / 16])
def test_cells_lie_in_the_picture_and_apart(count, aspect):
    covered = np.zeros(EXTENT[::-1], int)
    for left, top, (width, height) in (cells := cells_for(count, aspect, EXTENT)):
        assert left + width <= EXTENT[0] and top + height <= EXTENT[1]
        covered[top : top + height, left : left + width] += 1
    assert len(cells) == count + 1 and covered.max() == 1 and cells[0].size[0] > EXTENT[0] / 2


def test_a_view_shows_only_its_finished_picture():
    scene = take(0, [person()])
    cut_out = np.zeros((180, 320, 4), np.uint8)
    cut_out[..., :3], cut_out[:90, :, 3] = 200, 255
    unfinished = replace(
        scene.views[1], rendered=None, preview=lambda _: np.full((180, 320, 3), 200, np.uint8)
    )
    scene = replace(scene, views=[replace(scene.views[0], rendered=cut_out), unfinished])
    montage = Montage(Settings(effect="transparent"))
    picture, (room, front, side) = montage.picture(scene, EXTENT), montage.panes(scene, EXTENT)
    (left, top, (_, height)), (other_left, other_top, _) = front.cell, side.cell
    assert (picture[top + 5, left + 5] == 200).all() and not picture[top + height - 5, left + 5].any()
    assert picture[other_top + 5, other_left + 5].max() < 40
    assert middle_of(picture, front.cell, 1) is None and middle_of(picture, room.cell, 1) is not None


def test_a_flipped_view_has_flipped_poses_and_a_stranger_has_nobodys_colour():
    scene, montage = take(0, [person(y=1)]), Montage(Settings(effect=["skeleton", "boxes"]))
    plain, flipped = (montage.panes(scene, EXTENT, flips_views=each)[1] for each in (False, True))
    xs, flipped_xs = (np.sort(pane.draw.strokes()[:, [0, 2]].ravel()) for pane in (plain, flipped))
    assert flipped_xs == pytest.approx(plain.cell.size[0] - 1 - xs[::-1], abs=1e-3)
    views = [replace(view, poses=[replace(view.poses[0], id=UNMATCHED)]) for view in scene.views]
    picture = montage.picture(replace(scene, poses=[], views=views), EXTENT)
    assert (np.ptp(picture, axis=2) < 40).all()


def test_labels_give_3d_angles_counts_and_why_a_camera_is_left_out():
    scene = take(0, [person(4, knee=100)], counts={"left_knee": {4: 2}}, left_out={"side.mp4": "stalled"})
    room, _, side = Montage(Settings(effect="angles", count="left_knee")).panes(scene, EXTENT)
    assert {label.text for label in room.draw.labels} == {"front", "side", "4", "100°", "#4: 2 reps"}
    assert [label.text for label in side.draw.labels] == ["side: stalled"]


def test_the_avatar_stands_where_the_person_does():
    scene = take(0, [person(x=1, y=-1)], bodies=[posed(position=(-1, 0.95, 1))])
    room = cells_for(2, 16 / 9, EXTENT)[0]
    pictures = [Montage(Settings(effect=name)).picture(scene, EXTENT) for name in ("skeleton", "avatar")]
    assert np.abs(np.subtract(*(middle_of(each, room, 1) for each in pictures))).max() < 15
    assert [(each[:, : room.size[0]] == 255).all(axis=2).any() for each in pictures] == [
        True,
        False,
    ]  # joints


@pytest.mark.parametrize("extent", [(1, 1), (7, 300), EXTENT])
def test_any_size_and_people_behind_the_eye_can_be_drawn(extent):
    scene = take(0, [person(1, x=500), person(2, unknown=[*range(17)])], bodies=[posed(position=(0, 1, 500))])
    montage = Montage(Settings(effect=["avatar", "angles"]), BEHIND_FIRST.zoomed(100))
    assert middle_of(montage.picture(scene, extent), (0, 0, extent), 1) is None
