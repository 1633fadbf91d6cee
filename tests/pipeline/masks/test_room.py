"""What effects that hide the room do with furniture, pictures on the wall, and things that people hold."""

import shutil

import cv2
import numpy as np
import pytest

from benchmarks import call_pictures as pictures
from benchmarks.call_clips import errors, swaying
from tests.support.models import red_model
from tests.support.toys import iou
from vulcam import Pipeline
from vulcam.pipeline.cpu.masks import MaskAverage
from vulcam.pipeline.cpu.ops import CpuOps
from vulcam.pipeline.masks.correction import Correction, _Person
from vulcam.pipeline.masks.guard import _figures
from vulcam.pipeline.masks.stillness import MotionTest

HIDING = {"effect": "replace", "outputs": "mask"}
PHOTO = np.s_[100:260, 200:440]


@pytest.fixture(scope="module")
def default(catalogue):
    with Pipeline(backend="cpu", **HIDING) as pipeline:
        yield pipeline


@pytest.fixture(scope="module")
def with_photo(data):
    room = cv2.resize(pictures.rooms(data)[3], (1280, 720))
    room[PHOTO] = cv2.resize(
        pictures.read(data / "photos/test_couple.jpg"), (240, 160), interpolation=cv2.INTER_AREA
    )
    return room


@pytest.mark.parametrize("number", [790, 60623])
def test_a_table_is_hidden_and_stays_so_between_keyframes(default, data, number):
    picture, people = next(each for each in pictures.coco(data) if each[1][0]["image_id"] == number)
    truth = pictures.shapes_of(picture, people).any(axis=0)
    is_room = cv2.dilate(truth.view(np.uint8), np.ones((41, 41))) == 0
    for result in [default.process(picture), *default.stream([picture] * 8)]:
        assert ((result.mask >= 128) & is_room).mean() < 0.01
        assert (result.mask[truth] >= 128).mean() > 0.7


def test_a_caller_is_not_cut_off_where_their_box_ends_short_of_the_lower_edge(default, data):
    assert min(result.mask[472, 270:330].min() for result in default.stream(data / "video/walk.mkv")) >= 128


def test_an_outstretched_arm_stays_though_the_detector_drops_it_and_bodypix_rejects_it(default, data):
    room = cv2.resize(pictures.rooms(data)[9], (768, 512), interpolation=cv2.INTER_AREA)
    clip = swaying("singer", room, pictures.portraits(data)[3], 0.6, 30)
    _, hidden, _ = errors(clip.frames, [result.mask for result in default.stream(clip.frames)], clip.mattes)
    assert hidden < 0.001


@pytest.mark.parametrize("model", [None, "bodypix"])
def test_a_photo_on_the_wall_shows_in_no_frame_of_a_stream(model, with_photo):
    with Pipeline(model, backend="cpu", **HIDING) as pipeline:
        assert pipeline.process(with_photo).mask[PHOTO].max() >= 128
        assert max(result.mask[PHOTO].max() for result in pipeline.stream([with_photo] * 8)) == 0


def test_a_small_person_shows_once_they_have_moved(default, data):
    room, person = pictures.rooms(data)[1], pictures.portraits(data)[0]
    (first, _), (moved, matte) = (pictures.set_in(room, person, 0.3, across) for across in (0.5, 0.52))
    masks = [result.mask >= 128 for result in default.stream([first, *[moved] * 8])]
    assert not masks[0].any()
    assert min(mask[matte > 250].mean() for mask in masks[1:]) > 0.9


def test_between_keyframes_a_frame_takes_one_call_of_one_network(default, data, monkeypatch):
    room, person = pictures.rooms(data)[1], pictures.portraits(data)[1]
    frames = [pictures.set_in(room, person, 0.6, 0.5 + 0.002 * step)[0] for step in range(12)]
    calls, infer = [], CpuOps.infer
    monkeypatch.setattr(CpuOps, "infer", lambda *given: calls.append(1) or infer(*given))
    counts = np.diff([0, *(len(calls) for _ in default.stream(frames, ahead=False))])
    assert (counts == 1).sum() == 10


class TestMotion:
    """On a thumbnail of a textured room, in which a small figure's box is at `BOX`."""

    SOURCE, BOX = (960, 540), (200, 100, 300, 260)
    ROOM = np.random.default_rng(0).uniform(40, 200, (54, 96)).astype(np.float32)

    def shows(self, greys, *others):
        test, known, shows = MotionTest.starting(greys[0], 0), None, []
        for number, grey in enumerate(greys):
            boxes = np.array([self.BOX, *others], np.float32)
            test, known = test.after(
                known or _figures(np.ones(len(boxes)), boxes), self.SOURCE, grey, number / 5
            )
            shows.append(bool(known.extras["shows"][0]))
        return shows

    def changed(self, part):
        grey = self.ROOM.copy()
        grey[part] = 255
        return grey

    def test_a_figure_that_has_moved_once_shows_from_then_on(self):
        moved = self.changed(np.s_[10:14, 20:26])
        assert self.shows([self.ROOM] * 2 + [moved] * 20) == [False] * 2 + [True] * 20

    def test_a_change_of_exposure_is_no_motion(self):
        assert not any(self.shows([self.ROOM * 0.9**step for step in range(5)]))

    def test_nor_is_somebody_in_front_of_it(self):
        assert not any(self.shows([self.ROOM, self.changed(np.s_[10:50, 26:40])], (260, 100, 400, 500)))

    def test_a_moving_camera_shows_it_unless_it_has_been_seen_to_be_still(self):
        panning = [np.roll(self.ROOM, step, axis=1) for step in range(4)]
        assert self.shows(panning) == [False, True, True, True]
        assert not any(self.shows([self.ROOM] * 4 + panning))


class TestReview:
    """A person on the left of a field, and something on the right that reaches beyond their box."""

    def person(self, probability, *, is_foreground=False):
        field, is_beyond = np.zeros((100, 100), np.float32), np.zeros((100, 100), bool)
        field[10:, 10:50], field[60:90, 50:], is_beyond[:, 80:] = 1, probability, True
        brought = np.zeros_like(is_beyond)
        brought[:, 50:] = is_foreground
        return _Person([0, 0, 100, 100], 80, field, np.ones_like(field), is_beyond, brought)

    def logits(self, right):
        return np.where(np.arange(100) < 50, 5, right).astype(np.float32) * np.ones((100, 1), np.float32)

    @pytest.mark.parametrize(
        ("is_foreground", "things", "is_hidden"),
        [
            (False, [], True),
            (True, [], False),
            (False, [(40, 60, 90, 90)], False),
            (False, [(60, 60, 90, 90)], True),
        ],
        ids=["furniture", "carried in", "a cup in the hand", "a cup on the table"],
    )
    def test_what_only_the_selfie_model_accepts(self, is_foreground, things, is_hidden):
        person = self.person(1, is_foreground=is_foreground)
        person.hide_furniture(self.logits(-4), np.array(things, int).reshape(-1, 4))
        assert (person.ceiling[75, 70] < 0.5, person.ceiling[:, :50].min() > 0.99) == (is_hidden, True)

    @pytest.mark.parametrize("is_foreground", [False, True])
    def test_what_only_bodypix_accepts_shows_if_it_is_not_the_room(self, is_foreground):
        person = self.person(0, is_foreground=is_foreground)
        assert (person.add_limbs(self.logits(3)), person.probability[75, 70] > 0.5) == (
            is_foreground,
            is_foreground,
        )

    def test_an_arm_shows_over_furniture_though_it_is_faint(self):
        room = np.full((3, 25, 25), 100, np.float32)
        planes, probability = room.copy(), np.ones((100, 100), np.float32)
        planes[2, 10:13], probability[40:52] = 200, 0.3
        Correction(np.zeros_like(probability), room, room).apply(probability, planes)
        assert (probability[42:50].min() > 0.5, probability[:36].max(), probability[56:].max()) == (
            True,
            0,
            0,
        )


def test_a_wavering_mask_keeps_its_side_where_the_picture_stays():
    guide, average = np.zeros((8, 16, 3), np.uint8), MaskAverage()
    average.steady(np.ones((8, 16), np.float32), guide, guide, 1)
    # All the coarse picture has moved, as it has around any moving person, but only the left of the fine one.
    now = guide + np.uint8(50) * (np.arange(16) < 8)[:, None]
    probability = average.steady(np.full((8, 16), 0.3, np.float32), guide + 50, now, 0.05)
    assert probability[:, :8] == pytest.approx(0.3)
    assert probability[:, 8:].min() > 0.5


def test_the_backends_agree_on_a_wavering_mask(gpu):
    frames, masks = [np.full((60, 80, 3), level, np.uint8) for level in (128, 135, 128, 140, 90)], []
    for backend in ("cpu", "compute"):
        with Pipeline(red_model(), backend=backend, precision="f32", size=80) as pipeline:
            masks.append(np.array([result.mask for result in pipeline.stream(frames)], int))
            alone = pipeline.process(frames[1]).mask
    assert np.abs(masks[0] - masks[1]).max() <= 1
    assert masks[0][1].max() < alone.min()


def test_without_bodypix_the_room_is_still_hidden_and_a_warning_says_what_is_lost(data, tmp_path, caplog):
    for name in ("selfie", "yolox"):
        shutil.copytree(data / "models" / name, tmp_path / name)
    picture, matte = pictures.set_in(pictures.rooms(data)[1], pictures.portraits(data)[1], 0.9)
    with Pipeline(backend="cpu", model_dir=tmp_path, **HIDING) as pipeline:
        pipeline.update(feather=0.5)
        assert iou(pipeline.process(picture).mask >= 128, matte >= 128) > 0.9
    assert caplog.text.count("Furniture beside people may show") == 1
