import gc
import itertools
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageCms

from tests.support import ffmpeg
from tests.support.clips import CORNERS, corners_of, number_in, scene, write_clip
from vulcam.errors import SourceError, UsageError
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.span import TimeSpan
from vulcam.pipeline.sources.video import VideoSource


def read(path, *span):
    with VideoSource(path, *span) as source:
        return list(source)


def numbers(frames):
    return [number_in(frame.to_bgr()) for frame in frames]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4")


@pytest.mark.parametrize("turn", list(itertools.product([0, 90, 180, 270], [False, True])))
def test_turns_and_reflections_are_undone_as_ffmpeg_does(tmp_path, turn):
    path = write_clip(tmp_path / "turned.mp4", 1, turn=turn)
    (frame,) = read(path)
    assert (frame.width, frame.height) == ((64, 96) if turn[0] % 180 else (96, 64))
    (judged,) = ffmpeg.decode(path, (frame.width, frame.height))
    assert np.abs(corners_of(frame.to_bgr()) - corners_of(judged)).max() <= 3


@pytest.mark.parametrize("matrix", ["bt601", "bt709"])
@pytest.mark.parametrize("full_range", [False, True])
def test_common_yuv_is_passed_on_with_its_tags(tmp_path, matrix, full_range):
    (frame,) = read(write_clip(tmp_path / "bars.mp4", 1, matrix=matrix, full_range=full_range))
    assert (frame.format, frame.matrix, frame.full_range) == ("i420", matrix, full_range)
    assert np.abs(corners_of(frame.to_bgr()) - CORNERS).max() <= 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ten bit.mkv", "-c:v libx265 -x265-params log-level=0:lossless=1 -pix_fmt yuv420p10le"),
        ("vp9.webm", "-c:v libvpx-vp9 -lossless 1 -deadline realtime"),
        ("444.mp4", "-pix_fmt yuv444p -qp 0"),
        ("prores.mov", "-c:v prores_ks"),
        ("rgb.mov", "-c:v png"),
        (
            "2020.mp4",
            "-vf scale=out_color_matrix=bt2020:flags=accurate_rnd+full_chroma_int -colorspace bt2020nc -qp 0",
        ),
        ("mjpeg.avi", "-vf scale=out_color_matrix=bt601 -c:v mjpeg -q:v 1 -pix_fmt yuvj422p"),
        ("reordered.avi", "-c:v libx264 -crf 8 -bf 3"),
        ("no timestamps.h264", "-c copy"),
        ("stream.ts", "-c copy"),
        ("12:30 50%d 動画.MP4", "-c copy"),
    ],
)
def test_other_formats_give_the_same_frames(clip, tmp_path, monkeypatch, name, options):
    ffmpeg.convert(clip, tmp_path / name, options)
    monkeypatch.chdir(tmp_path)
    with open_source(name) as source:
        frames = list(source)
    assert source.damage is None
    assert numbers(frames) == [frame.index for frame in frames] == list(range(10))
    assert np.diff([frame.timestamp for frame in frames]) == pytest.approx([0.1] * 9)
    assert np.abs(corners_of(frames[0].to_bgr()) - CORNERS).max() <= 4


@pytest.mark.parametrize(("size", "matrix"), [("1280x720", "bt709"), ("640x480", "bt601")])
def test_untagged_video_is_read_as_players_read_it(clip, tmp_path, size, matrix):
    options = f"-frames 1 -s {size} -colorspace unknown -pix_fmt yuv420p"
    (frame,) = read(ffmpeg.convert(clip, tmp_path / "untagged.mp4", options))
    assert frame.matrix == matrix


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_high_dynamic_range_is_not_washed_out(clip, tmp_path, transfer):
    grade = f"zscale=tin=bt709:pin=bt709:t={transfer}:p=bt2020:m=bt2020nc:npl=203,format=yuv420p10le"
    tags = f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    (frame,) = read(ffmpeg.convert(clip, tmp_path / "hdr.mkv", f"-frames 1 -vf {grade} {tags} -c:v ffv1"))
    assert np.abs(corners_of(frame.to_bgr()) - CORNERS).mean() < 18  # Unconverted, it is 39 or more.


@pytest.mark.parametrize("width", [1, 63, 641, 853])
def test_odd_widths_survive_row_padding_exactly(tmp_path, width):
    planes = np.random.default_rng(width).integers(0, 256, width * 5 + (width + 1) // 2 * 6, np.uint8)
    raw = tmp_path / "raw.y4m"
    raw.write_bytes(f"YUV4MPEG2 W{width} H5 F10:1 C420jpeg\nFRAME\n".encode() + planes.tobytes())
    (frame,) = read(ffmpeg.convert(raw, tmp_path / "odd.mkv", "-c:v ffv1"))
    assert np.array_equal(np.concatenate([plane.ravel() for plane in frame.planes]), planes)


@pytest.mark.parametrize("squeeze", ["scale=48:64,setsar=2", "scale=128:64,setsar=3/4"])
def test_pixels_become_square(clip, tmp_path, squeeze):
    (frame,) = read(ffmpeg.convert(clip, tmp_path / "anamorphic.mp4", f"-frames 1 -qp 0 -vf {squeeze}"))
    assert (frame.width, frame.height) == (96, 64)
    assert np.median(np.abs(frame.to_bgr().astype(int) - scene())) <= 3


def test_the_size_may_change_in_mid_stream(tmp_path):
    parts = [write_clip(tmp_path / "part.ts", 3, size).read_bytes() for size in [(96, 64), (48, 80)]]
    (tmp_path / "joined.h264.ts").write_bytes(b"".join(parts))
    frames = read(tmp_path / "joined.h264.ts")
    assert [(frame.width, frame.height) for frame in frames] == [(96, 64)] * 3 + [(48, 80)] * 3


def test_a_frame_past_the_limit_ends_the_video_with_a_message(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("vulcam.pipeline.frame.MAX_SIDE", 100)
    parts = [write_clip(tmp_path / "part.ts", 30, size).read_bytes() for size in [(96, 64), (128, 64)]]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert len(read(tmp_path / "joined.ts")) == 30
    assert "128x64" in caplog.text


def test_transparency_is_laid_over_white_and_a_colour_profile_does_no_harm(tmp_path):
    picture = np.dstack([scene()[..., ::-1], np.full((64, 96), 255, np.uint8)])
    picture[:32, :, 3] = 0
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(picture).save(tmp_path / "frame.png", icc_profile=profile)
    (frame,) = read(ffmpeg.convert(tmp_path / "frame.png", tmp_path / "cut-out.mov", "-c copy"))
    gc.collect()  # This is where PyAV would free the profile's name a second time.
    assert corners_of(frame.to_bgr()).tolist() == [[[255] * 3] * 2, CORNERS[1].tolist()]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vp9.webm", "-c:v libvpx-vp9 -lossless 1 -pix_fmt yuva420p"),
        ("vp8.webm", "-c:v libvpx -crf 4 -auto-alt-ref 0 -pix_fmt yuva420p"),
        ("vp9.mkv", "-c:v libvpx-vp9 -lossless 1 -pix_fmt yuva420p"),
        ("ffv1.mkv", "-c:v ffv1 -pix_fmt yuva420p"),
        ("prores.mov", "-c:v prores_ks -pix_fmt yuva444p10le"),
        ("animation.mov", "-c:v qtrle -pix_fmt argb"),
        ("utvideo.avi", "-c:v utvideo -pix_fmt gbrap"),
    ],
)
def test_alpha_counts_in_any_container(tmp_path, name, options):
    picture = np.dstack([scene()[..., ::-1], np.full((64, 96), 255, np.uint8)])
    picture[:32, :48, 3], picture[:32, 48:, 3] = 0, 128
    Image.fromarray(picture).save(tmp_path / "frame.png")
    frames = read(ffmpeg.convert(tmp_path / "frame.png", tmp_path / name, f"-vf loop=2:1,setpts=N {options}"))
    assert [frame.timestamp for frame in frames] == pytest.approx([0, 0.04, 0.08])
    expected = [[[255] * 3, (CORNERS[0, 1] + 255.0) / 2], CORNERS[1]]
    assert np.abs(corners_of(frames[-1].to_bgr()) - expected).max() <= 3


def test_each_frame_of_a_variable_rate_has_its_own_time(tmp_path):
    path = write_clip(tmp_path / "variable.mp4", milliseconds=[0, 10, 43, 243, 253, 453])
    frames = read(path)
    assert numbers(frames) == list(range(6))
    assert (
        [frame.timestamp for frame in frames]
        == ffmpeg.probe(path).times
        == [0, 0.01, 0.043, 0.243, 0.253, 0.453]
    )


def test_an_edit_list_hides_the_frames_before_it(clip, tmp_path):
    path = ffmpeg.convert(clip, tmp_path / "trimmed.mp4", "-c copy -output_ts_offset -0.3")
    with VideoSource(path) as source:
        frames = list(source)
    assert source.damage is None
    assert numbers(frames) == list(range(3, 10))
    assert [frame.timestamp for frame in frames] == pytest.approx(ffmpeg.probe(path).times)


@pytest.mark.parametrize("name", ["open.mp4", "late.ts"])
@pytest.mark.parametrize(
    "span",
    [
        TimeSpan(0.7),
        TimeSpan(1.0, 2.0),
        TimeSpan(1.25, 2.9, 4),
        TimeSpan(end=0.3),
        TimeSpan(every=7),
        TimeSpan(2.9),
    ],
)
def test_a_span_keeps_numbers_and_times(tmp_path, name, span):
    groups = {"x264-params": "keyint=6:open-gop=1:bframes=3:b-adapt=0:scenecut=0"}
    path = write_clip(tmp_path / name, 30, options=groups)
    times = [frame.timestamp for frame in read(path)]
    wanted = [n for n in range(30) if span.start <= n / 10 < span.end][:: span.every]
    frames = read(path, span)
    assert numbers(frames) == [frame.index for frame in frames] == wanted
    assert [frame.timestamp for frame in frames] == [times[number] for number in wanted]


@pytest.mark.parametrize(
    "wrong", [{"start": -1}, {"start": 2, "end": 2}, {"every": 0}, {"end": float("nan")}]
)
def test_a_wrong_span_is_refused(wrong):
    with pytest.raises(UsageError, match="must be"):
        TimeSpan(**wrong)


def test_a_span_past_the_end_says_how_long_the_video_is(clip):
    with pytest.raises(SourceError, match=r"lasts 1\.00 s"):
        read(clip, TimeSpan(5))


@pytest.mark.parametrize(
    ("name", "options"), [("cut.mp4", "-movflags faststart"), ("cut.mkv", ""), ("cut.avi", "")]
)
def test_a_truncated_video_gives_its_good_frames_and_a_message(tmp_path, caplog, name, options):
    whole = write_clip(tmp_path / "whole.mp4", 30, options={"g": "1"})
    path = ffmpeg.convert(whole, tmp_path / name, f"-c copy {options}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size - whole.stat().st_size // 3])
    frames = read(path)
    assert 10 < len(frames) < 25
    assert numbers(frames) == list(range(len(frames)))
    assert str(path) in caplog.text
    assert "cut off" in caplog.text


def test_sound_that_outlasts_the_picture_is_not_damage(clip, tmp_path, caplog):
    for name in ("long.mkv", "long.mp4", "long.flv"):
        assert len(read(ffmpeg.add_sound(clip, tmp_path / name, seconds=3))) == 10
    assert not caplog.text


def test_the_rate_is_exact(tmp_path):
    with VideoSource(write_clip(tmp_path / "film.mp4", rate=Fraction(24000, 1001))) as source:
        assert (source.rate, source.frame_count) == (Fraction(24000, 1001), 10)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.mp4", None, "cannot be opened"),
        ("empty.mp4", b"", "is empty"),
        ("noise.mp4", bytes(range(256)) * 40, "is damaged, or is not a video"),
        ("notes.txt", b"words\n" * 400, "holds no video"),
        ("huge.y4m", b"YUV4MPEG2 W16000 H9000 F10:1 C420jpeg\nFRAME\n", "16000x9000, past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_video_is_refused_by_name(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(SourceError, match=f"{name}.* {message}"):
        read(tmp_path / name)
