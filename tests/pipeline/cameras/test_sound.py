"""Aligning files by their sound, and not believing sound that proves nothing."""

import av
import numpy as np
import pytest

from tests.support.clips import write_clip
from vulcam.pipeline.cameras.sound import sound_offsets

RATE = 16_000


def knocks(seed, times, seconds=14):
    """Claps or steps: each a short burst of its own noise."""
    random, sound = np.random.default_rng(seed), np.zeros(seconds * RATE)
    for time in times:
        sound[int(time * RATE) :][:400] += random.normal(0, 0.2, 400) * np.exp(-np.arange(400) / 80)
    return sound


def recorded(path, sound, start=0.0, rate=48_000, first_time=0.0):
    """By a microphone with echoes, hiss and a hum of its own, which is switched on at `start`."""
    random = np.random.default_rng([*path.name.encode()])
    echoes = random.normal(0, 0.03, 4000) * np.exp(-np.arange(4000) / 800)
    echoes[0] = 1
    times = np.arange(start, len(sound) / RATE, 1 / rate)
    heard = np.interp(times * RATE, np.arange(len(sound)), np.convolve(sound, echoes)[: len(sound)])
    heard += random.normal(0, 0.002, len(times)) + 0.01 * np.sin(2 * np.pi * 50 * times)
    return saved(path, heard, rate, first_time)


def saved(path, samples, rate=48_000, first_time=0.0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate, {"aac_coder": "fast"}, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate, frame.pts = rate, round(first_time * rate)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def test_files_that_hear_one_room_are_aligned_to_a_millisecond(tmp_path):
    room = knocks(0, [4.1, 5.3, 6.0, 9.7])
    paths = [
        recorded(tmp_path / "a.mp4", room, 1.5),
        recorded(tmp_path / "b.mp4", room, 0.2345, rate=44_100),
        recorded(tmp_path / "c.mp4", room / 3, 3.0, first_time=2.0),
    ]
    assert sound_offsets(paths) == pytest.approx([0, -1.2655, -0.5], abs=0.001)


def test_a_file_is_aligned_through_another(tmp_path):
    room = knocks(0, [2.1, 3.3, 4.0, 9.7, 10.9, 12.2])
    paths = [recorded(tmp_path / "a.mp4", room[: 6 * RATE]), recorded(tmp_path / "b.mp4", room, 8.0)]
    assert sound_offsets(paths) == [0, None]
    assert sound_offsets([*paths, recorded(tmp_path / "c.mp4", room, 1.0)]) == pytest.approx(
        [0, 8, 1], abs=0.001
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (knocks(0, []), knocks(0, [])),
        (knocks(0, [3.0]), knocks(1, [5.0])),
        (knocks(0, [3.0, 4.4, 7.1]), knocks(1, [2.0, 6.2, 6.9])),
        (np.tile(knocks(0, [0.1], 1), 14), np.tile(knocks(0, [0.4], 1), 14)),
    ],
    ids=["hiss and hum", "a knock each", "other rooms", "a steady beat"],
)
def test_sound_that_proves_nothing_is_not_believed(tmp_path, first, second):
    assert sound_offsets([recorded(tmp_path / "a.mp4", first), recorded(tmp_path / "b.mp4", second)]) == [
        0,
        None,
    ]


def test_silence_and_files_without_sound_have_no_offset(tmp_path):
    silent = [saved(tmp_path / name, np.zeros(96_000)) for name in ("a.mp4", "b.mp4")]
    (tmp_path / "d.mp4").write_text("not a video")
    assert sound_offsets([*silent, write_clip(tmp_path / "c.mp4"), tmp_path / "d.mp4"]) == [
        0,
        None,
        None,
        None,
    ]
