from dataclasses import replace

import numpy as np
import pytest

from tests.support.bodies import dancing, posed
from vulcam.pipeline.cpu.effects import draw_strokes
from vulcam.pipeline.effects.avatar import back_to_front, draw_avatar, posed_capsules
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.rig.humanoid import ROWS
from vulcam.pipeline.settings import Settings

ARMS_DOWN = {"leftUpperArm": (0, 0, -80), "rightUpperArm": (0, 0, 80)}


def strokes(body, box=(200, 60, 320, 460), size=(640, 480)):
    draw = DrawList(size, Settings())
    draw_avatar(draw, body, np.array(box, np.float32), 0x20A0FF)
    return draw.strokes()


def bounds(lines):
    ends, radii = lines[:, :4].reshape(-1, 2, 2), lines[:, 4, None, None]
    return np.concatenate([(ends - radii).min(axis=(0, 1)), (ends + radii).max(axis=(0, 1))])


def picture(body):
    canvas = np.full((480, 640, 3), 128, np.uint8)
    draw_strokes(canvas, strokes(body))
    return canvas


def test_it_stands_beside_the_person_at_their_size_and_changes_sides_at_the_edge():
    left, top, _, bottom = bounds(strokes(posed(**ARMS_DOWN)))
    assert left > 320
    assert (top, bottom) == pytest.approx((60, 460), abs=2)
    assert bounds(strokes(posed(**ARMS_DOWN), box=(500, 60, 620, 460)))[2] < 500


@pytest.mark.parametrize("size", [(1280, 720), (360, 1280), (48, 32)])
def test_it_stays_in_the_picture(size):
    boxes = np.array([[0, 0, 1, 1], [-1, -1, 2, 3], [0.9, 0.9, 1, 1], [0, 0, 0, 0]]) * (size * 2)
    for body in [posed(leftUpperArm=(0, 0, 90)), *map(dancing, range(5))]:
        for box in boxes:
            edges = bounds(strokes(body, box, size))
            assert (edges[:2] >= -0.5).all() and (edges[2:] <= np.subtract(size, 0.5)).all()


def test_a_raised_left_hand_is_on_the_pictures_right():
    lines = strokes(posed(leftUpperArm=(0, 0, 70), rightUpperArm=(0, 0, 80)))
    assert lines[lines[:, 1].argmin(), 0] > lines[lines[:, 1].argmax(), 0] + 50


def test_fingers_and_the_face_show_and_the_face_only_from_the_front():
    calm = posed(expressions={"blinkLeft": 0.0})
    names = ("blinkLeft", "blinkRight", "jawOpen", "mouthSmileLeft", "browInnerUp")
    others = [posed(expressions={name: 1.0}) for name in names]
    others += [
        replace(calm, gaze=(30.0, 0.0)),
        posed(expressions=calm.expressions, leftIndexProximal=(0, 0, -90)),
    ]
    assert len({picture(body).tobytes() for body in (calm, *others)}) == 8
    away = [posed(expressions={"jawOpen": weight}, hips=(0, 180, 0)) for weight in (0.0, 1.0)]
    assert np.array_equal(*map(picture, away))


@pytest.mark.parametrize("tilt", [-30, -20, 0, 20])
def test_the_neck_is_not_drawn_over_the_face(tilt):
    body = posed(neck=(tilt, 0, 0), head=(tilt, 0, 0))
    bones, _, radii = posed_capsules(body)
    fills = strokes(body)[1::2, 4]  # Each follows its outline, and is known by its radius.
    neck, skull = (
        np.abs(fills / fills.max() - radii[bones == ROWS[bone]].max() / radii.max()).argmin()
        for bone in ("neck", "head")
    )
    assert neck < skull


@pytest.mark.parametrize("turn", range(0, 360, 40))
@pytest.mark.parametrize("tilt", [-35, 0, 35])
def test_from_any_side_the_skull_covers_the_neck_and_hides_only_a_nose_that_is_turned_away(turn, tilt):
    body = posed(hips=(0, turn, 0), neck=(tilt, 0, 0), head=(tilt, 0, 0))
    bones, ends, radii = posed_capsules(body)
    nearness = ends[..., 2].mean(axis=1)
    ranks = back_to_front(bones, nearness, radii).argsort()
    (neck,), (skull, nose) = (np.flatnonzero(bones == ROWS[bone]) for bone in ("neck", "head"))
    assert ranks[neck] < ranks[skull]
    assert (ranks[nose] > ranks[skull]) == (nearness[nose] > nearness[skull])
