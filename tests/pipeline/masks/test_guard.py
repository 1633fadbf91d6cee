"""The detector's guard on the effects that hide the room, with the real models."""

from itertools import cycle

import cv2
import numpy as np
import pytest

from benchmarks.call_pictures import far_portraits, portraits, read, rooms, set_in
from tests.support.models import red_model
from tests.support.toys import iou, room, with_person
from vulcam import Pipeline
from vulcam.models.detections import NOTHING
from vulcam.pipeline.batch.description import describe_run
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.masks.portraits import _fill_holes
from vulcam.pipeline.sources.span import WHOLE

HIDING = {"effect": "replace", "outputs": "mask"}


@pytest.fixture(scope="module")
def empty(data):
    return rooms(data)


@pytest.fixture(scope="module")
def people(data):
    return portraits(data)


@pytest.fixture(scope="module")
def default(catalogue):
    with Pipeline(backend="cpu", **HIDING) as pipeline:
        yield pipeline


def shown(result, where=...):
    return (result.mask[where] >= 128).mean()


def test_no_empty_room_shows(default, empty):
    assert max(shown(default.process(each)) for each in empty) < 0.001


@pytest.mark.parametrize("model", [None, "selfie"])
def test_the_room_is_hidden_from_the_frame_on_which_a_person_has_left(backend, model, empty, people):
    frames = [set_in(empty[0], people[1], 0.9)[0]] * 2 + [empty[0]] * 2
    with Pipeline(model, backend=backend, **HIDING) as pipeline:
        shares = [shown(result) for result in pipeline.stream(frames)]
    assert min(shares[:2]) > 0.2
    assert shares[2:] == [0, 0]


def test_no_room_shows_once_a_distant_person_has_left(default, empty, people):
    for picture, person in zip(empty, cycle(people)):
        *_, last = default.stream([set_in(picture, person, 0.5)[0], picture])
        assert shown(last) < 0.001


def test_without_a_detector_the_model_is_believed(empty):
    with Pipeline("selfie", backend="cpu", detector="none", **HIDING) as pipeline:
        assert shown(pipeline.process(empty[0])) > 0.2


def test_near_and_far_people_are_cut_out_well(default, data, people):
    for samples, least in ((people, 0.95), (far_portraits(data)[:8], 0.92)):
        masks = [(default.process(picture).mask, matte) for picture, matte in samples]
        assert np.mean([iou(mask >= 128, matte >= 128) for mask, matte in masks]) >= least


def test_each_of_a_gallery_of_people_shows(default, data):
    person = cv2.resize(read(data / "photos/portrait.jpg"), (144, 180), interpolation=cv2.INTER_AREA)
    gallery = np.tile(np.pad(person, ((0, 0), (0, 112), (0, 0)), constant_values=128), (4, 5, 1))
    shares = (default.process(gallery).mask >= 128).reshape(4, 180, 5, 256).mean(axis=(1, 3))
    assert shares.min() > 0.1


def test_a_bed_does_not_show_with_the_person_in_front_of_it(default, empty, people):
    picture, matte = set_in(empty[14], people[2], 0.5)
    assert shown(default.process(picture), matte == 0) < 0.03


@pytest.mark.parametrize("part", [np.s_[90:210, 570:730], np.s_[:, 650:]], ids=["face", "half"])
def test_a_person_who_is_mostly_out_of_view_shows(default, people, part):
    picture, matte = (cv2.resize(each[part], None, fx=2, fy=2) for each in people[4])
    assert shown(default.process(picture), matte > 250) > 0.9


def test_a_hand_shows_on_the_frame_on_which_it_is_raised(default, data):
    video = cv2.VideoCapture(str(data / "video/pose_squats.mp4"))
    frames = [video.read()[1] for _ in range(40)]
    masks = [default.process(frame).mask >= 128 for frame in frames[::6]]
    widths = [mask.any(axis=0).sum() for mask in masks]
    narrow, wide = int(np.argmin(widths)), int(np.argmax(widths))
    assert widths[wide] > 1.2 * widths[narrow]
    *_, last = default.stream([frames[6 * narrow]] * 2 + [frames[6 * wide]])
    assert shown(last, masks[wide] & ~masks[narrow]) > 0.9


@pytest.mark.parametrize("model", [None, "bodypix"])
def test_a_detector_that_misses_is_forgiven_for_a_moment(model, monkeypatch, empty, people):
    picture = cv2.resize(set_in(empty[1], people[1], 0.9)[0], (480, 320))
    with Pipeline(model, backend="cpu", **HIDING) as pipeline:
        results = pipeline.stream([picture] * 28, ahead=False)
        first = shown(next(results))
        monkeypatch.setattr(FullFramePass, "detections", lambda *_: NOTHING)
        later = [shown(result) for result in results]
    assert later[:15] == pytest.approx([first] * 15, abs=0.01)
    assert (first > 0.2, later[-1]) == (True, 0)


def test_a_users_own_file_is_guarded_only_by_a_detector_that_they_name(backend, catalogue):
    for detector, shows in ((None, True), ("yolox-nano", False)):
        with Pipeline(red_model(), backend=backend, detector=detector, size=160, **HIDING) as pipeline:
            assert pipeline.process(with_person(room())).mask.any() == shows


def test_the_guard_cuts_at_the_same_place_on_both_backends(gpu, empty, people):
    picture, masks = set_in(empty[1], people[0], 0.9)[0], []
    picture[:100, :100] = 0, 0, 255
    for backend in ("cpu", "compute"):
        settings = {"backend": backend, "precision": "f32", "detector": "yolox-nano", "size": 160}
        with Pipeline(red_model(), **settings, **HIDING) as pipeline:
            masks.append(pipeline.process(picture).mask >= 128)
    assert not masks[0][:100, :100].any()
    assert iou(*masks) > 0.99


def test_only_effects_that_hide_the_room_load_a_detector_and_it_runs_once(catalogue):
    with Pipeline("selfie", backend="cpu", effect="mask") as pipeline:
        assert len(pipeline.models) == 1
    with Pipeline(backend="cpu", effect=["blur", "skeleton", "anonymise"]) as pipeline:
        assert sorted(full_pass.family.model.name for full_pass in pipeline._resolved.full_passes) == [
            "selfie",
            "yolox-nano",
            "yunet",
        ]


def test_a_badge_is_filled_and_the_gap_under_an_arm_is_not():
    chance = np.zeros((120, 120), np.float32)
    chance[10:110, 10:110], chance[20:28, 20:30], chance[50:90, 60:80] = 1, 0.1, 0
    _fill_holes(chance)
    assert (chance[20:28, 20:30].min(), chance[50:90, 60:80].max(), chance[:10].max()) == (1, 0, 0)


def test_an_unguarded_run_is_continued_with_the_option_that_its_refusal_names(catalogue):
    def described(**settings):
        with Pipeline("selfie", backend="cpu", **settings) as pipeline:
            return describe_run(pipeline, WHOLE, "mask")

    # As a record of 0.1.0 has it: the model alone.
    begun = described(effect="blur", detector="none")
    assert begun.differences(described(effect="blur")) == "--model selfie --detector none"


def test_raised_hands_show_though_the_detectors_boxes_end_below_them(data):
    group = cv2.imread(str(data / "photos/pexels-fauxels-3184419.jpg"))
    fists = np.array([(0.19, 0.12), (0.342, 0.125), (0.58, 0.05), (0.718, 0.17), (0.972, 0.16)])
    columns, rows = (fists * group.shape[1::-1]).astype(int).T
    with Pipeline(effect="blur", outputs="mask", backend="cpu") as pipeline:
        assert (pipeline.process(group).mask[rows, columns] >= 128).all()
