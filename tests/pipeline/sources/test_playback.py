import time
from itertools import islice

import pytest

from tests.support.clips import number_in, write_clip
from vulcam.errors import SourceError
from vulcam.pipeline.sources.playback import Playback


def test_no_frame_comes_early_and_the_last_is_never_lost(tmp_path):
    with Playback(write_clip(tmp_path / "clip.mp4", milliseconds=[0, 10, 43, 243, 343])) as playback:
        frames = list(playback)
    assert frames[-1].index == 4
    for frame in frames:
        assert frame.timestamp == pytest.approx([0, 0.01, 0.043, 0.243, 0.343][frame.index])
        assert frame.arrival - frames[0].arrival >= frame.timestamp - 0.05


def test_time_runs_on_through_a_loop(tmp_path):
    with Playback(write_clip(tmp_path / "clip.mp4", 3, rate=50), loop=True) as playback:
        for frame in islice(playback, 8):
            assert number_in(frame.to_bgr()) == frame.index % 3
            assert frame.timestamp == pytest.approx(frame.index / 50)
    assert frame.index >= 7


def test_the_clock_waits_for_the_first_frame_to_be_done_and_for_a_pause(tmp_path):
    with Playback(write_clip(tmp_path / "clip.mp4", 30, rate=50), loop=True) as playback:
        frames = iter(playback)
        time.sleep(0.2)
        assert next(frames).index == 0
        time.sleep(0.2)
        assert playback._captured == 1
        next(frames)
        playback.hold()
        captured = playback._captured
        time.sleep(0.2)
        assert playback._captured <= captured + 1
        assert next(frames).index > 1


def test_a_damaged_file_fails_when_opened(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"not a video")
    with pytest.raises(SourceError, match="damaged"):
        Playback(tmp_path / "clip.mp4", loop=True)
