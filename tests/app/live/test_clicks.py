"""Keeping one person by a click, with the real models. test_window.py does it with a mouse."""

import tomllib
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from tests.releases.inputs import pictures
from tests.support.camera import ScriptedCamera, plug_in
from tests.support.live import camera_session, settle, until
from vulcam import Pose
from vulcam.app.live.controls import Controls
from vulcam.errors import UsageError
from vulcam.pipeline.live.grid import Cell, Viewport
from vulcam.pipeline.live.picker import person_at
from vulcam.pipeline.sources.camera import Camera, list_cameras

PAIR = cv2.resize(pictures()[0], None, fx=2, fy=2)
LEFT, RIGHT, FLOOR = (70, 80), (206, 80), (136, 205)  # the middles of two backs, and nobody
BLUE = (255, 0, 0)


class Recorder(list):
    def write(self, source, result):
        self.append(result)

    def close(self, *, finished=True):
        pass


@pytest.fixture
def running(catalogue, monkeypatch):
    """Gives the controls, the first of two cameras that see the same two people, and all results."""
    cameras = ScriptedCamera(), ScriptedCamera("Other", 1)
    for camera in cameras:
        camera.picture = PAIR.copy
    plug_in(*cameras, patch=monkeypatch.setattr)

    @contextmanager
    def run(model=None, **options):
        with camera_session(model, sink=(recorded := Recorder()), picture="bgr", **options) as session:
            until(session, lambda: session.latest)
            yield Controls(session), cameras[0], recorded

    return run


def shown(result):
    """Which of the two people show in front of the blue background."""
    return [point for point in (LEFT, RIGHT) if result.rendered[point[1], point[0], 0] < 128]


def until_shown(controls, *points):
    until(controls.session, lambda: shown(controls.session.latest) == [*points])


def keep(controls, point, recorded):
    """Click on someone, and forget the results from before they alone were recorded."""
    controls.click(point)
    until_shown(controls, point)
    until(controls.session, lambda: shown(recorded[-1]) == [point])
    recorded.clear()


@pytest.mark.parametrize("model", [None, "selfie"])
def test_a_click_keeps_someone_where_no_poses_were_being_found(running, model):
    with running(model, background=BLUE) as (controls, _, recorded):
        idle = controls.session.switcher.pipeline.models
        until_shown(controls, LEFT, RIGHT)
        recorded.clear()
        controls.click(RIGHT)
        until_shown(controls, RIGHT)
        controls.click(FLOOR)
        until_shown(controls, LEFT, RIGHT)
        controls.click(FLOOR)
        until(controls.session, lambda: not controls.session.picker.is_searching)
        assert controls.settings.person is None and controls.session.switcher.pipeline.models == idle
    assert recorded and all(RIGHT in shown(result) for result in recorded)


@pytest.mark.parametrize(
    ("model", "effect", "options"),
    [
        (None, "skeleton", {"mirror": True}),
        ("yolox-nano", "boxes", {}),
        ("bodypix", "mask", {"budget_ms": 4}),
    ],
)
def test_the_one_who_is_clicked_on_is_kept_also_in_a_pause(running, model, effect, options):
    with running(model, effect=effect, **options) as (controls, _, _):
        controls.toggle_pause()
        controls.click(LEFT)
        until(controls.session, lambda: controls.settings.person and controls.session.latest.everyone)
        boxes = {each.id: each.box for each in controls.session.latest.everyone}
        assert boxes[controls.settings.person][2] < FLOOR[0] < max(box[0] for box in boxes.values())


@pytest.mark.parametrize("change", ["camera", "cut"])
def test_nobody_shows_once_the_kept_person_is_lost_until_someone_is_clicked_on(running, change):
    with running(background=BLUE) as (controls, camera, recorded):
        keep(controls, LEFT, recorded)
        if change == "camera":
            controls.choose_camera(list_cameras()[1])
        else:
            camera.picture = np.full_like(PAIR, 128).copy
            until(controls.session, lambda: controls.session.picker.is_away)
            camera.picture = PAIR[:100].copy  # Another size is always taken for a cut.
            until(controls.session, lambda: controls.session.latest.height == 100)
            camera.picture = PAIR.copy
        latest = lambda: controls.session.latest  # noqa: E731
        until(controls.session, lambda: controls.session.picker.is_away and latest().height > 100)
        until(controls.session, lambda: len(latest().everyone) == 2)
        assert shown(latest()) == []
        lost = controls.settings.person
        controls.click(FLOOR)
        assert controls.settings.person == lost
        controls.click(LEFT)
        until_shown(controls, LEFT)
    assert recorded and not any(RIGHT in shown(result) for result in recorded)


def test_where_nothing_is_hidden_any_click_ends_the_wait_for_someone(running):
    with running(effect="skeleton", person=99) as (controls, _, _):
        until(controls.session, lambda: controls.session.picker.is_away)
        controls.click(FLOOR)
        until(controls.session, lambda: len(controls.session.latest.with_private().poses) == 2)


def test_the_same_person_stays_kept_under_another_model(running, caplog):
    with running(background=BLUE) as (controls, _, recorded):
        keep(controls, RIGHT, recorded)
        before = {each.id for each in controls.session.latest.everyone}
        controls.models.choose("selfie-landscape")
        until(controls.session, lambda: controls.settings.person not in before)
        until_shown(controls, RIGHT)
        assert min(each.id for each in controls.session.latest.everyone) > max(before)
    assert recorded and not any(LEFT in shown(result) for result in recorded) and "ERROR" not in caplog.text


def test_a_click_cannot_show_someone_whom_single_hides(running):
    with running(background=BLUE, single=True) as (controls, _, _):
        until(controls.session, lambda: len(shown(controls.session.latest)) == 1)
        (hidden,) = {LEFT, RIGHT} - {*shown(controls.session.latest)}
        controls.click(hidden)
        until(controls.session, lambda: not controls.session.picker.is_searching)
        assert controls.settings.person is None


def test_a_click_removes_no_cover_and_is_not_saved(running, tmp_path):
    with running(effect="anonymise") as (controls, _, _):
        covered = (controls.session.latest.rendered != PAIR).any(axis=2)
        assert covered[30, 62] and covered[30, 208]
        controls.click(LEFT)
        until(controls.session, lambda: controls.settings.person)
        settle(controls.session)
        covered = (controls.session.latest.rendered != PAIR).any(axis=2)
        assert covered[30, 62] and covered[30, 208] and controls.settings.uncover is None
        controls.config_path = tmp_path / "a.toml"
        controls.save_settings()
    assert "person" not in tomllib.loads(controls.config_path.read_text())


def test_with_several_sources_a_click_is_refused(running):
    with running() as (controls, _, _), Camera(1) as other:
        controls.session.sources["other"] = other
        with pytest.raises(UsageError, match="one source"):
            controls.click(LEFT)


def test_where_boxes_overlap_the_nearest_body_is_meant():
    def upright(id, x, box):
        return Pose(id, 1.0, np.float32([(x, 5 + 5 * row, 1) for row in range(17)]), np.float32(box))

    people = [upright(1, 20, [10, 0, 100, 100]), upright(2, 50, [10, 0, 60, 100])]
    assert [person_at(people, (x, 60)).id for x in (30, 55, 90)] == [1, 2, 1]
    assert person_at(people, (120, 60)) is None


@pytest.mark.parametrize(("is_flipped", "x"), [(False, 20), (True, 180)])
def test_a_point_of_the_window_is_found_in_a_letterboxed_picture(is_flipped, x):
    place = Viewport.of((200, 100), Cell(0, 0, (400, 400)), is_flipped)
    assert place.to_picture(40, 160) == (x, 30) and place.to_window(x, 30) == (40, 160)
    assert place.to_picture(40, 99) is place.to_picture(40, 301) is None
