import shutil
import threading
from fractions import Fraction

import cv2
import numpy as np
import pytest

from tests.support import ffmpeg
from tests.support.clips import CORNERS, corners_of, number_in, scene, write_clip
from tests.support.transcoding import shown, transcode
from vulcam.errors import OutputError, UsageError
from vulcam.pipeline.sinks.backlog import Backlog
from vulcam.pipeline.sinks.video import VideoSink
from vulcam.pipeline.sources.span import TimeSpan
from vulcam.pipeline.sources.video import VideoSource


def record(path, pictures, times=None):
    with VideoSink(path) as sink:
        for number, picture in enumerate(pictures):
            sink.write("", shown(picture, times[number] if times else number / 30))
    return path


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".mp4", "h264"), (".MOV", "h264"), (".mkv", "h264"), (".webm", "vp9")]
)
def test_video_is_tagged_and_true_in_colour(tmp_path, suffix, codec):
    path = record(tmp_path / f"50%d: out{suffix}", [scene(number) for number in range(5)])
    video = ffmpeg.probe(path).video
    assert (video["codec_name"], video["pix_fmt"], video["color_range"]) == (codec, "yuv420p", "tv")
    assert video["color_space"] == video["color_primaries"] == video["color_transfer"] == "bt709"
    pictures = ffmpeg.decode(path, (96, 64))
    assert len(pictures) == 5
    assert np.abs(corners_of(pictures[0]) - CORNERS).max() <= 3
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize("frames", [1, 50])
def test_a_film_rate_survives(tmp_path, frames):
    original = write_clip(tmp_path / "film.mp4", frames, rate=Fraction(24000, 1001))
    before, after = ffmpeg.probe(original), transcode(original, tmp_path / "out.mp4")
    assert after.times == before.times
    assert after.video["avg_frame_rate"] == after.video["r_frame_rate"] == "24000/1001"
    assert (int(after.video["nb_frames"]), after.duration) == (
        frames,
        pytest.approx(before.duration, abs=1e-3),
    )


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_a_variable_rate_and_a_late_start_survive(tmp_path, suffix):
    times = 5000 + np.cumsum([0, *[10, 33, 200] * 6])
    original = write_clip(tmp_path / "variable.mp4", milliseconds=times.tolist())
    assert transcode(original, tmp_path / f"out{suffix}").times == pytest.approx(times / 1000)


@pytest.mark.parametrize(
    ("name", "codec", "suffix", "written"),
    [
        ("a.mp4", "aac", ".mp4", "aac"),
        ("a.mov", "pcm_s16le", ".mp4", "aac"),
        ("a.ts", "aac", ".mp4", "aac"),
        ("a.mkv", "libopus", ".mp4", "aac"),
        ("a.mkv", "flac", ".mkv", "flac"),
        ("a.mp4", "aac", ".webm", "opus"),
        ("a.avi", "mp3", ".mp4", "mp3"),
    ],
)
@pytest.mark.parametrize("span", [TimeSpan(), TimeSpan(0.3, 0.8)], ids=["whole", "excerpt"])
def test_sound_is_kept_in_step(tmp_path, name, codec, suffix, written, span):
    original = ffmpeg.add_sound(
        write_clip(tmp_path / "silent.mp4", options={"bf": "0"}), tmp_path / name, codec
    )
    with VideoSource(original, span) as source:
        lead = ffmpeg.tone_start(original) - next(iter(source)).timestamp
    after = transcode(original, tmp_path / f"out{suffix}", span)
    assert [sound["codec_name"] for sound in after.sounds] == [written]
    assert ffmpeg.tone_start(tmp_path / f"out{suffix}") - after.times[0] == pytest.approx(lead, abs=0.01)
    if span.start:
        assert (after.times[0], after.duration) == pytest.approx((0, 0.5), abs=0.11)


def test_sound_at_a_rate_that_mp4_refuses_is_encoded_anew(tmp_path):
    original = ffmpeg.add_sound(write_clip(tmp_path / "silent.mp4"), tmp_path / "a.mkv", "mp3 -ar 8000")
    assert [sound["codec_name"] for sound in transcode(original, tmp_path / "out.mp4").sounds] == ["aac"]
    assert ffmpeg.tone_start(tmp_path / "out.mp4") == pytest.approx(ffmpeg.tone_start(original), abs=0.01)


def test_a_broadcasts_clock_does_not_become_hours_of_nothing(tmp_path):
    sounding = ffmpeg.add_sound(write_clip(tmp_path / "silent.mp4"), tmp_path / "sounding.mp4")
    after = transcode(
        ffmpeg.convert(sounding, tmp_path / "tv.ts", "-c copy -output_ts_offset 50000"), tmp_path / "out.mp4"
    )
    assert (after.times[0], ffmpeg.tone_start(tmp_path / "out.mp4")) == pytest.approx((0, 0.5), abs=0.01)


def test_every_sound_track_is_kept(tmp_path):
    one = ffmpeg.add_sound(write_clip(tmp_path / "silent.mp4"), tmp_path / "one.mp4")
    two = ffmpeg.convert(
        one, tmp_path / "two.mkv", "-map 0 -map 0:a -c copy -c:a:1 ac3 -ac:a:1 6 -ar:a:1 48000"
    )
    assert [sound["channels"] for sound in transcode(two, tmp_path / "out.mp4").sounds] == [1, 6]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_of_all_tags_only_the_language_is_copied(tmp_path, suffix):
    sounding = ffmpeg.add_sound(write_clip(tmp_path / "silent.mp4"), tmp_path / "a.mp4")
    tags = " ".join(f"-metadata{scope} {key}=CafX" for scope in ("", ":s") for key in ("title", "artist"))
    tags += " -metadata:s handler_name=CafX -metadata:s:a language=fra-CafX -write_crc32 0"
    original = ffmpeg.convert(sounding, tmp_path / "latin.mkv", f"-c copy {tags}")
    original.write_bytes(original.read_bytes().replace(b"CafX", "Café".encode("latin-1")))  # not UTF-8
    (sound,) = transcode(original, tmp_path / f"out{suffix}").sounds
    assert sound["tags"]["language"] == "fra"
    assert b"Caf" not in (tmp_path / f"out{suffix}").read_bytes()


def test_tags_inside_a_vorbis_track_are_not_copied(tmp_path):
    original = ffmpeg.add_sound(write_clip(tmp_path / "silent.mp4"), tmp_path / "a.mkv", "libvorbis")
    assert b"encoder=Lavc" in original.read_bytes()  # a comment in the track's own header
    (sound,) = transcode(original, tmp_path / "out.mkv").sounds
    assert b"encoder=Lavc" not in (tmp_path / "out.mkv").read_bytes()
    assert sound["codec_name"] == "vorbis"
    assert ffmpeg.tone_start(tmp_path / "out.mkv") == pytest.approx(ffmpeg.tone_start(original), abs=0.005)


def test_prores_has_a_fixed_quantiser(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (16, 16, 4), np.uint8)
    content = record(tmp_path / "out.mov", [noise]).read_bytes()
    frame_header = content.index(b"icpf") + 4
    picture_header = frame_header + int.from_bytes(content[frame_header : frame_header + 2])
    only_slice = picture_header + 8 + 2  # after the header and a table of one slice's size
    assert content[only_slice + 1] == 4


def test_wild_timestamps_lose_no_frame(tmp_path):
    times = [-0.2, -0.1, -0.1, -0.15, 0.1, 5.0, 5.1, 0.0, 0.1]
    path = record(tmp_path / "out.mp4", [scene(number) for number in range(len(times))], times)
    assert [number_in(picture) for picture in ffmpeg.decode(path, (96, 64))] == list(range(len(times)))
    written = ffmpeg.probe(path).times
    assert np.diff(written).min() > 0
    assert (written[4], written[-1] - written[-2]) == pytest.approx((0.3, 0.1), abs=1e-4)


@pytest.mark.parametrize("size", [(1, 63), (63, 47), (641, 9)])
def test_odd_sizes_are_padded_not_scaled(tmp_path, size):
    picture = np.full((size[1], size[0], 3), 128, np.uint8)
    picture[:, 32:40] = 255
    path = record(tmp_path / "out.mp4", [picture])
    video = ffmpeg.probe(path).video
    assert (video["width"], video["height"]) == (size[0] + 1, size[1] + 1)
    (written,) = ffmpeg.decode(path, (size[0] + 1, size[1] + 1))
    assert np.abs(written[:-1, :-1].astype(int) - picture).mean() <= 3


def test_a_frame_of_another_shape_gets_bars(tmp_path):
    _, fitted = ffmpeg.decode(record(tmp_path / "out.mp4", [scene(), scene(0, (32, 32))]), (96, 64))
    assert max(fitted[:, :12].max(), fitted[:, -12:].max()) < 16
    assert np.abs(corners_of(fitted[:, 16:80]) - CORNERS).max() <= 12


@pytest.mark.parametrize(("suffix", "decoder"), [(".webm", "libvpx-vp9"), (".mov", None)])
def test_transparency_is_kept(tmp_path, suffix, decoder):
    picture = cv2.cvtColor(scene(), cv2.COLOR_BGR2BGRA)
    picture[:32, :, 3] = 0
    path = record(tmp_path / f"out{suffix}", [picture] * 2)
    written = ffmpeg.decode(path, (96, 64), pixel_format="bgra", decoder=decoder)[1]
    assert (written[10, 10, 3], written[50, 10, 3]) == pytest.approx((0, 255), abs=2)
    assert np.abs(corners_of(written)[1] - CORNERS[1]).max() <= 4


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_a_file_that_is_never_closed_plays(tmp_path, suffix):
    with VideoSink(tmp_path / f"out{suffix}") as sink:
        for number in range(120):
            sink.write("", shown(scene(number), number / 30))
        snapshot = shutil.copy(sink.partial, tmp_path / "as a crash leaves it")
        assert not sink.path.exists()
    assert 60 < len(ffmpeg.probe(snapshot).times) < 120


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    sink = VideoSink(tmp_path / "out.mp4")
    sink.write("", shown(scene()))
    sink.path.write_text("precious")
    with pytest.raises(OutputError, match="exists already"):
        sink.close()
    assert sink.path.read_text() == "precious"
    assert len(ffmpeg.probe(sink.partial).times) == 1


def test_a_video_that_failed_is_not_published(tmp_path):
    sink = VideoSink(tmp_path / "out.mp4")
    sink.partial.mkdir()
    with pytest.raises(OutputError, match="cannot be written"):
        for number in range(100):
            sink.write("", shown(scene(), number / 30))
    with pytest.raises(OutputError):
        sink.close()
    assert not sink.path.exists()


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"\.mp4 .*\.webm"):
        VideoSink(tmp_path / "out.xyz")


def test_a_slow_writer_cannot_grow_a_queue():
    backlog, disk, added = Backlog(threads=1, limit=4), threading.Event(), []
    producer = threading.Thread(target=lambda: [added.append(backlog.add(disk.wait)) for _ in range(50)])
    producer.start()
    producer.join(0.2)
    waiting = len(added)
    disk.set()
    producer.join()
    backlog.finish()
    assert waiting <= 4
    assert len(added) == 50
