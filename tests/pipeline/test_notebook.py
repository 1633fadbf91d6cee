"""The picture that a notebook shows for a result."""

import pickle
import weakref

import cv2
import numpy as np
import pytest

import vulcam
from tests.support.clips import CORNERS, corners_of, number_in, scene, write_clip
from tests.support.garbage import collect_garbage
from tests.support.models import pose_model, red_model


def shown(result):
    (encoded,) = filter(None, (result._repr_jpeg_(), result._repr_png_()))
    return cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED)


def red_pipeline(**settings):
    return vulcam.Pipeline(red_model(), backend="cpu", size=64, **settings)


def is_like(colours, expected):
    return np.abs(colours - expected).max() < 12


def test_a_finished_picture_is_shown_with_its_transparency_and_at_a_bounded_size():
    with red_pipeline(effect="transparent") as pipeline:
        result = pipeline.process(scene())
        assert np.array_equal(shown(result), result.rendered)
        pipeline.update(effect="replace", background="blue")
        picture = shown(pipeline.process(scene(size=(2560, 64))))
        assert picture.shape == (32, 1280, 3) and is_like(corners_of(picture)[1, 1], (255, 0, 0))


@pytest.mark.parametrize("mirror", [False, True])
def test_with_no_effect_the_latest_result_is_drawn_on_its_picture(mirror):
    with red_pipeline(mirror=mirror) as pipeline:
        result = pipeline.process(picture := scene())
    corners = corners_of(shown(result))[:, :: -1 if mirror else 1]
    assert is_like(corners[1], CORNERS[1]) and not is_like(corners[0, 0], CORNERS[0, 0])
    assert np.array_equal(picture, scene())


@pytest.mark.parametrize("ahead", [False, True])
def test_a_result_is_shown_on_its_own_frame_while_a_stream_is_at_it(tmp_path, ahead):
    with red_pipeline(outputs=[]) as pipeline:
        results = pipeline.stream(write_clip(tmp_path / "a.mp4", 8), ahead=ahead)
        assert [number_in(shown(result)) for result in results] == list(range(8))


def test_results_keep_no_frames_alive_and_can_be_pickled():
    pictures = [scene(number) for number in range(3)]
    references = list(map(weakref.ref, pictures))
    with red_pipeline() as pipeline:
        results = [*map(pipeline.process, pictures), *pipeline.stream(pictures)]
    del pictures, pipeline
    collect_garbage()
    assert [each() for each in references] == [None] * 3
    corners = corners_of(shown(pickle.loads(pickle.dumps(results[0]))))
    assert corners[1].max() < 48 < corners[0, 0].max()  # the mask, on a dark ground


def test_a_hidden_room_is_not_shown_where_no_picture_was_asked_for():
    with red_pipeline(effect="blur", pictures=[]) as pipeline:
        assert corners_of(shown(pipeline.process(scene())))[1].max() < 48


def test_a_loaded_result_shows_its_skeletons(tmp_path):
    with vulcam.Pipeline(pose_model(), backend="cpu", size=65, min_score=0) as pipeline:
        vulcam.save_results([pipeline.process(scene())], tmp_path / "a.jsonl")
    assert shown(vulcam.load_results(tmp_path / "a.jsonl")[0]).max() > 200
