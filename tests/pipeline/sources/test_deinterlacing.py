from itertools import groupby

import numpy as np
import pytest

from tests.support import ffmpeg
from tests.support.clips import write_clip
from vulcam.pipeline.sources.video import VideoSource

FIELDS = "-flags +ildct+ilme"


@pytest.fixture(scope="module")
def moving_bar(tmp_path_factory):
    """Twenty pictures, in which a white bar moves 4 pixels each time."""
    pictures = np.zeros((20, 64, 96, 3), np.uint8)
    for number, picture in enumerate(pictures):
        picture[:, 4 * number : 4 * number + 16] = 255
    return write_clip(tmp_path_factory.mktemp("bar") / "bar.mp4", pictures=pictures, rate=50)


def read(path):
    with VideoSource(path) as source:
        frames = list(source)
    assert source.damage is None
    return frames


def combing(picture):
    return np.abs(np.diff(picture[4:-4].astype(int), axis=0)).mean()


@pytest.mark.parametrize(
    ("name", "order", "options"),
    [
        ("tv.ts", "tff", f"{FIELDS} -c:v mpeg2video -q:v 1"),
        ("camcorder.mp4", "bff", f"{FIELDS} -crf 4"),
        ("studio.mov", "tff", f"{FIELDS} -c:v prores_ks"),
        ("marked by the container.mkv", "bff", "-c:v huffyuv -field_order bb"),
    ],
)
def test_each_frame_shows_its_first_field_at_its_own_time(moving_bar, tmp_path, name, order, options):
    path = ffmpeg.convert(moving_bar, tmp_path / name, f"-vf interlace={order}:lowpass=off {options}")
    assert min(map(combing, ffmpeg.decode(path, (96, 64)))) > 10
    frames = read(path)
    assert [frame.timestamp for frame in frames] == pytest.approx(ffmpeg.probe(path).times)
    assert [frame.duration for frame in frames] == pytest.approx([0.04] * 10)
    for frame, original in zip(frames, ffmpeg.decode(moving_bar, (96, 64))[::2], strict=True):
        assert np.abs(frame.to_bgr().astype(int) - original)[4:-4].mean() < 3


def test_interlacing_may_begin_and_end_in_mid_stream(moving_bar, tmp_path):
    woven = f"-vf interlace=lowpass=off {FIELDS} -crf 4"
    parts = [
        ffmpeg.convert(moving_bar, tmp_path / f"{number}.ts", options).read_bytes()
        for number, options in enumerate(["-r 25 -frames 10", woven, "-r 25 -frames 10 -s 48x32", woven])
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    frames = read(tmp_path / "joined.ts")
    assert [width for width, _ in groupby(frame.width for frame in frames)] == [96, 48, 96]
    assert len(frames) == len(ffmpeg.probe(tmp_path / "joined.ts").times)
    assert max(combing(frame.to_bgr()) for frame in frames) < 4
