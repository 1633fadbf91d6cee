from itertools import islice

import numpy as np
import pytest
from PIL import Image

from tests.support import ffmpeg
from tests.support.clips import number_in, scene, write_clip
from vulcam.pipeline.sources import is_picture, open_source
from vulcam.pipeline.sources.playback import Playback
from vulcam.pipeline.sources.span import TimeSpan
from vulcam.pipeline.sources.video import VideoSource

DELAYS = [100, 30, 250, 70]
TIMES = [0, 0.1, 0.13, 0.38]


def animate(path, form=None, delays=DELAYS, hidden_rows=0, **options):
    pictures = [Image.fromarray(scene(number)[..., ::-1]).convert("RGBA") for number in range(4)]
    for picture in pictures:
        picture.paste((0, 0, 0, 0), (0, 0, 48, hidden_rows))
    options |= {"duration": delays, "lossless": True, "quality": 100}
    pictures[0].save(path, form, save_all=True, append_images=pictures[1:], **options)
    return path


def read(source):
    with source:
        return list(source)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *((f"a.{suffix}", None) for suffix in ("gif", "png", "apng", "webp", "avif", "avifs")),
        *[("webp.gif", "WEBP"), ("webp.jpg", "WEBP"), ("gif.png", "GIF")],
    ],
)
def test_every_frame_comes_with_its_own_time_and_over_white(tmp_path, name, form):
    path = animate(tmp_path / name, form, hidden_rows=16)
    assert not is_picture(path)
    frames = read(open_source(path))
    assert (
        [number_in(frame.to_bgr()) for frame in frames] == [frame.index for frame in frames] == [0, 1, 2, 3]
    )
    assert [frame.timestamp for frame in frames] == pytest.approx(TIMES)
    assert [frame.duration * 1000 for frame in frames] == pytest.approx(DELAYS)
    assert min(frame.to_bgr()[:8, :40].min() for frame in frames) >= 252


def test_a_heif_sequence_is_a_video(tmp_path):
    options = "-c:v libx265 -x265-params log-level=0:lossless=1 -f mp4 -brand msf1"
    path = ffmpeg.convert(write_clip(tmp_path / "clip.mp4", 3), tmp_path / "burst.heic", options)
    assert [frame.timestamp for frame in read(open_source(path))] == pytest.approx(ffmpeg.probe(path).times)


@pytest.mark.parametrize(("name", "form"), [("pages.tif", None), ("with preview.jpg", "MPO")])
def test_further_pictures_that_are_no_animation_are_left_out(tmp_path, name, form):
    Image.fromarray(scene()).save(
        tmp_path / name, form, save_all=True, append_images=[Image.new("RGB", (96, 64))]
    )
    assert is_picture(tmp_path / name)
    assert len(read(open_source(tmp_path / name))) == 1


def test_the_still_before_an_animated_png_is_not_shown(tmp_path):
    path = animate(tmp_path / "a.png", delays=DELAYS[1:], default_image=True)
    frames = read(open_source(path))
    assert [number_in(frame.to_bgr()) for frame in frames] == [1, 2, 3]
    assert [frame.timestamp for frame in frames] == pytest.approx(ffmpeg.probe(path).times)


def test_frames_without_a_delay_are_paced_as_in_a_browser(tmp_path):
    frames = read(open_source(animate(tmp_path / "a.webp", delays=0)))
    assert np.diff([frame.timestamp for frame in frames]) == pytest.approx([0.1] * 3)


def test_a_span_applies(tmp_path):
    frames = read(VideoSource(animate(tmp_path / "a.webp"), TimeSpan(0.1, 0.3)))
    assert [(frame.index, number_in(frame.to_bgr())) for frame in frames] == [(1, 1), (2, 2)]


def test_a_cut_animation_gives_its_good_frames_and_a_message(tmp_path, caplog):
    path = animate(tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:-45])
    source = open_source(path)
    assert len(read(source)) == 3
    assert source.damage in caplog.text


def test_an_animation_plays_like_a_camera(tmp_path):
    with Playback(animate(tmp_path / "a.webp"), loop=True) as camera:
        assert len({number_in(frame.to_bgr()) for frame in islice(camera, 4)}) > 1
