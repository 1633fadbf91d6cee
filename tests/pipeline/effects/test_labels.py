"""Where labels go, and which angles and counts are drawn."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from vulcam import Pose
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.effects.overlays import draw_overlays
from vulcam.pipeline.settings import Settings

# The left side of someone who faces the camera, from the eye to the ankle, in heights.
LEFT = np.array([(2, 4), (4, 5), (11, 18), (15, 34), (15, 48), (6, 50), (8, 73), (7, 96)]) / 100


def standing(x, y, height, id=1):
    points = np.vstack([(0, 0.06), np.stack([LEFT, LEFT * (-1, 1)], axis=1).reshape(-1, 2)]) * height + (x, y)
    return Pose(id, 0.9, np.column_stack([points, np.ones(17)]).astype(np.float32))


def labels_of(poses, extent=(1280, 720), counts=None, effect="angles", **settings):
    draw = DrawList(extent, Settings(**settings), counts)
    draw_overlays(draw, {"poses": poses}, {effect: ["poses"]})
    return draw.labels


def area_of(label):
    return np.array([label.left, label.top]), np.array([label.left, label.top]) + label.ink.shape[::-1]


@pytest.mark.parametrize("extent", [(320, 180), (720, 1280), (3840, 2160)])
@pytest.mark.parametrize("share", [0.05, 0.3, 0.9])
@pytest.mark.parametrize("people", [1, 6])
def test_labels_lie_inside_the_picture_and_never_on_each_other(extent, share, people):
    height = share * min(extent)
    poses = [standing(extent[0] / 2 - id * height / 5, 0.05 * extent[1], height, id) for id in range(people)]
    counts = {"left_knee": dict.fromkeys(range(people), 12)}
    areas = [*map(area_of, labels_of(poses, extent, counts, angle="all", count="left_knee"))]
    assert len(areas) == 9 if people == 1 else len(areas) > 18
    assert all((first >= 0).all() and (last <= extent).all() for first, last in areas)
    assert not any(((a[0] < b[1]) & (b[0] < a[1])).all() for a, b in combinations(areas, 2))


def test_labels_keep_their_places_through_noise_and_a_new_order_of_people():
    random, places = np.random.default_rng(0), []
    for frame in range(30):
        draw = DrawList((1280, 720), Settings())
        for colour in (1, 2, 3)[:: (-1) ** frame]:
            draw.label("170°", *random.normal(300, 1, 2), colour)
        places.append([label[:2] for label in sorted(draw.labels, key=lambda label: label.colour)])
    assert np.ptp(places, axis=0).max() < 8


def test_only_named_joints_are_drawn():
    pose = standing(600, 50, 600)
    assert len(labels_of([pose])) == len(labels_of([pose], angle="all")) == 8
    texts = {label.text for label in labels_of([pose], angle="trunk", count="left_knee:90:150")}
    assert texts == {"lean 0°", f"{pose.angle('left_knee'):.0f}°"}


def test_the_count_stands_beside_its_person_under_any_effect():
    poses, counts = [standing(300, 50, 600), standing(1200, 50, 600, id=2)], {"left_knee": {1: 1, 2: 7}}
    labels = {label.text: area_of(label) for label in labels_of(poses, counts=counts, effect="blur")}
    assert 340 < labels["#1: 1 rep"][0][0] < 400 and 1100 < labels["#2: 7 reps"][1][0] < 1160
    assert [label.text for label in labels_of(poses[:1], counts=counts, effect="blur", single=True)] == [
        "1 rep"
    ]


@pytest.mark.parametrize("degrees", [0, 25, -25, 90, 180])
def test_the_trunk_leans_from_upright_in_the_picture_or_in_the_world(degrees):
    pose, turn = standing(0, 0, 100), np.exp(1j * np.radians(degrees))
    points = (pose.keypoints[:, 0] + 1j * pose.keypoints[:, 1]) * turn
    leaning = Pose(1, 1, np.column_stack([points.real, points.imag, np.ones(17)]).astype(np.float32))
    towards = replace(pose, world=np.column_stack([np.zeros(17), points.imag, points.real]))
    assert [leaning.angle("trunk"), towards.angle("trunk")] == pytest.approx([abs(degrees)] * 2, abs=1e-3)


def test_one_side_of_the_trunk_is_enough():
    pose = standing(0, 0, 100)
    pose["right_hip"][2] = 0
    assert pose.angle("trunk") == pytest.approx(np.degrees(np.arctan2(5, 32)), abs=1e-3)
    pose["left_shoulder"][2] = 0
    assert pose.angle("trunk") is None
