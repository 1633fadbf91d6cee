"""What `vulcam run` does with animations, and with files that it cannot make right."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import ffmpeg
from tests.support.clips import number_in, scene, write_clip
from tests.support.command import RED, vulcam
from tests.support.models import save_red_model
from tests.support.profiles import DISPLAY_P3
from vulcam import Pipeline, load_results

BODYPIX = ("--model", "bodypix", "--size", 65, "--backend", "cpu")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_red_model(tmp_path)
    Path("in").mkdir()
    first, *rest = (Image.fromarray(scene(number)[..., ::-1]) for number in (0, 5, 10))
    first.save("in/wave.webp", save_all=True, append_images=rest, duration=[100, 200, 400], lossless=True)
    first.save("in/wave_000001.png")


def test_an_animation_among_pictures_becomes_a_video_with_numbered_masks(catalogue):
    vulcam("run", "in", *BODYPIX, "-o", "out/", "--json", "out.jsonl", "--masks", "masks/")
    video = ffmpeg.probe("out/wave.mp4")
    assert (*video.times, video.duration) == pytest.approx((0, 0.1, 0.3, 0.7))
    Path("in/wave.webp").unlink()
    assert [result.index for result in load_results("out.jsonl", masks="masks")] == [0, 1, 2, 0]


def test_python_streams_an_animation():
    with Pipeline("red.onnx", size=96, backend="cpu") as pipeline:
        assert [result.timestamp for result in pipeline.stream("in/wave.webp")] == pytest.approx(
            [0, 0.1, 0.3]
        )


def test_an_animated_background_plays():
    write_clip(Path("empty.mp4"), pictures=np.zeros((4, 64, 96, 3), np.uint8))
    vulcam("run", "empty.mp4", *RED, "-o", "out.mp4", "--background", "in/wave.webp")
    assert [number_in(picture) for picture in ffmpeg.decode("out.mp4", (96, 64))] == [0, 5, 5, 10]


def test_a_damaged_profile_gives_the_picture_and_exit_code_3():
    Image.fromarray(scene()).save("photo.jpg", icc_profile=DISPLAY_P3[:200])
    assert "damaged colour profile" in vulcam("run", "photo.jpg", *RED, "-o", "out.png", code=3).stderr
    assert Path("out.png").is_file()


def test_lost_sound_gives_the_video_and_exit_code_3():
    ffmpeg.add_sound(write_clip(Path("silent.mp4")), "a.mkv", "ac3 -bsf:a noise=amount=2")
    assert "sound" in vulcam("run", "a.mkv", *RED, "-o", "out.mp4", code=3).stderr
    assert len(ffmpeg.probe("out.mp4").times) == 10
