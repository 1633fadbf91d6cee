import cv2
import numpy as np
import pytest

from tests.support.clips import number_in, write_clip
from tests.support.models import red_model
from tests.support.toys import GREEN, RED, dot_model, dots, failing_model, room, with_person
from vulcam import Pipeline, UsageError
from vulcam.pipeline.effects.palette import colour_of
from vulcam.pipeline.frame import Frame

MODEL = red_model()


def test_the_room_never_shows(backend):
    broken = with_person(room())
    broken[..., 0] = 255
    frames = [room(), with_person(room()), broken, with_person(room()), room()]
    with Pipeline(failing_model(), backend=backend, size=160, effect=["replace"]) as pipeline:
        first, present, failed, recovered, empty = (result.rendered for result in pipeline.stream(frames))
    for picture in (first, failed, empty):
        assert (picture == GREEN).all()
    for picture in (present, recovered):
        assert (picture[32:88, 42:78] == RED).all()
        picture[30:90, 40:80] = GREEN
        assert (picture == GREEN).all()


def test_blur_hides_the_room_and_takes_no_colour_from_the_person(backend):
    picture = with_person(room())
    with Pipeline(MODEL, backend=backend, size=160, effect=["blur"]) as pipeline:
        blurred = pipeline.process(picture).rendered
    outside = picture[..., 2] == 0
    assert (blurred[32:88, 42:78] == RED).all()
    assert blurred[outside, 2].max() <= 2
    assert blurred[outside, 0].std() < picture[outside, 0].std() / 5


def test_a_transparent_room_is_erased_as_well(backend):
    with Pipeline(MODEL, backend=backend, size=160, effect=["transparent"]) as pipeline:
        picture = pipeline.process(with_person(room())).rendered
    assert (picture[32:88, 42:78] == (*RED, 255)).all()
    picture[30:90, 40:80] = 0
    assert not picture.any()


def test_skeletons_are_anti_aliased_in_the_colour_of_their_id(backend):
    picture = dots((129, 129), [(30, 40), (100, 75)], 3, [RED, GREEN])
    with Pipeline(
        dot_model(), backend=backend, size=129, single=True, quality="plain", effect=["skeleton"]
    ) as pipeline:
        rendered = pipeline.process(picture).rendered
    np.testing.assert_allclose(rendered[57, 64], colour_of(1), atol=2)
    assert len(np.unique(rendered[50:65, 55:75, 1])) > 3
    assert not rendered[100:].any()


@pytest.mark.parametrize(
    ("given", "colour"),
    [
        ("Orange", (0, 165, 255)),
        ("green", (0, 255, 0)),
        ("#102030", (48, 32, 16)),
        ("0A0b0c", (12, 11, 10)),
        ("rgb(300, 2, 1)", (1, 2, 255)),
        ((1, 2, 3),) * 2,
    ],
)
def test_a_background_may_be_a_colour(given, colour):
    with Pipeline(MODEL, backend="cpu", background=given) as pipeline:
        assert (pipeline.process(room()).rendered == colour).all()


def test_a_background_picture_is_cropped_to_fill(tmp_path):
    wide = np.zeros((60, 240, 3), np.uint8)
    wide[:, 80:160] = 200
    cv2.imwrite(str(tmp_path / "wide.png"), wide)
    with Pipeline(MODEL, backend="cpu", background=tmp_path / "wide.png") as pipeline:
        assert (pipeline.process(room()).rendered == 200).all()


def test_a_background_video_loops_by_the_clock_of_the_source(backend, tmp_path):
    write_clip(tmp_path / "loop.mp4", 4, rate=10)
    frames = [Frame((room((96, 64)),), timestamp=5 + index / 20) for index in range(11)]
    with Pipeline(MODEL, backend=backend, size=96, background=str(tmp_path / "loop.mp4")) as pipeline:
        for _ in range(2):
            shown = [number_in(result.rendered) for result in pipeline.stream(frames)]
            assert shown == [0, 0, 1, 1, 2, 2, 3, 3, 0, 0, 1]


def test_a_missing_background_is_refused():
    with pytest.raises(UsageError, match="neither a file nor a colour"):
        Pipeline(MODEL, backend="cpu", background="beach.jpg")


@pytest.mark.parametrize("rate", [15, 60])
def test_a_still_mask_is_steadied_and_a_jump_leaves_no_trail(backend, rate):
    generator = np.random.default_rng(0)
    still = cv2.GaussianBlur(with_person(np.full((120, 160, 3), 30, np.uint8)), (0, 0), 4)
    pictures = [still] * 25 + [np.roll(still, 60, axis=1)]
    noisy = [(each + generator.normal(0, 3, each.shape)).clip(0, 255).astype(np.uint8) for each in pictures]
    frames = [Frame((each,), timestamp=index / rate) for index, each in enumerate(noisy)]
    with Pipeline(MODEL, backend=backend, size=160) as pipeline:
        steady = np.array([result.mask for result in pipeline.stream(frames)], int)
        raw = np.array([pipeline.process(frame).mask for frame in frames], int)
    flicker = [np.abs(np.diff(masks[5:25], axis=0)).mean() for masks in (steady, raw)]
    assert flicker[0] < flicker[1] / 3
    assert np.abs(steady[-1] - raw[-1]).max() < 24
