from itertools import pairwise

import cv2
import numpy as np
import pytest

from vulcam.pipeline.frame import Frame, Orientation
from vulcam.pipeline.pixels.planes import to_i420
from vulcam.pipeline.tracking.camera_motion import CameraMove, CameraWatcher
from vulcam.pipeline.tracking.thumbnail import Thumbnail


@pytest.fixture(scope="module")
def photos(data):
    paths = [*sorted(data.glob("coco/*.jpg"))[:6], *sorted(data.glob("rooms/*.jpg"))[:6]]
    return [cv2.resize(cv2.imread(str(path)), (960, 540)) for path in paths]


def moves(*pictures):
    camera = CameraWatcher()
    return [camera.see(Thumbnail(Frame((picture,)))) for picture in pictures][1:]


def test_another_place_is_a_cut_even_through_black(photos):
    assert [move.is_cut for move in moves(*photos)] == [True] * 11
    assert [move.is_cut for move in moves(photos[0], photos[0] * 0, photos[1])] == [False, True]


@pytest.mark.parametrize("inside", [np.s_[:, 328:632], np.s_[170:370]], ids=["side bars", "top and bottom"])
@pytest.mark.parametrize("level", [0, 255])
def test_bars_hide_no_cut_and_make_none(photos, inside, level):
    def framed(picture):
        frame = np.full_like(picture, level)
        frame[inside] = picture[inside]
        return frame

    assert [move.is_cut for move in moves(*map(framed, photos))] == [True] * 11
    for photo in photos:
        assert not moves(framed(photo), framed(np.roll(photo, 20, axis=1)))[0].is_cut


@pytest.mark.parametrize("step", [20, 120])
def test_a_pan_is_measured_and_is_no_cut(photos, step):
    for photo in photos:
        (move,) = moves(photo[50:410, :640], photo[66:426, step : step + 640])
        assert not move.is_cut
        assert abs(move.shift - complex(-step, -16)) < 8


def test_a_flash_is_no_cut(photos):
    for photo in photos:
        bright, white = cv2.convertScaleAbs(photo, alpha=2, beta=40), np.full_like(photo, 255)
        assert moves(photo, bright, photo, white, photo, photo // 3) == [CameraMove()] * 5


def test_someone_who_walks_past_close_by_does_not_move_the_camera(photos):
    for room, person in pairwise(photos):
        pictures = [room.copy(), room.copy()]
        pictures[0][:, 200:450], pictures[1][:, 280:530] = person[:, :250], person[:, :250]
        assert moves(*pictures) == [CameraMove()]


@pytest.mark.parametrize("orientation", [Orientation(), Orientation(1), Orientation(3, reflected=True)])
def test_every_format_and_orientation_gives_the_same_colours(orientation):
    picture = np.random.default_rng(0).integers(0, 255, (2, 2, 3), np.uint8).repeat(150, 0).repeat(200, 1)
    stacked = to_i420(picture)
    luma, chroma = stacked[:300], stacked[300:].reshape(2, 150, 200)
    for form, planes in {
        "bgr": (picture,),
        "i420": (luma, *chroma),
        "nv12": (luma, np.dstack(chroma)),
    }.items():
        frame = Frame(planes, form, orientation=orientation)
        colours = Thumbnail(frame).colours(np.array([[10, 10, 110, 110]], np.float32))
        np.testing.assert_allclose(colours.reshape(-1, 3), [frame.to_bgr()[60, 60]] * 4, atol=3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4000), (3001, 3), (17, 19)])
def test_any_size_of_frame_will_do(shape):
    random = np.random.default_rng(0)
    halved = ((shape[0] + 1) // 2, (shape[1] + 1) // 2, 2)
    planes = [random.integers(0, 255, each, np.uint8) for each in (shape, halved)]
    thumbnail, camera = Thumbnail(Frame(tuple(planes), "nv12")), CameraWatcher()
    assert camera.see(thumbnail) == camera.see(thumbnail) == CameraMove()
    assert thumbnail.colours(np.array([[-9, -9, 9999, 9999]], np.float32)).shape == (1, 12)
