import re
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks.footage import write_clip
from tests.support import ffmpeg
from tests.support.command import vulcam
from vulcam import Pipeline, load_results

ANONYMISE = ("--effect", "anonymise", "--backend", "cpu")
SIZE = 480, 320


@pytest.fixture(autouse=True)
def pair(tmp_path, monkeypatch, data):
    """A picture of two people, of which clip.mp4 has three frames."""
    monkeypatch.chdir(tmp_path)
    person = cv2.resize(cv2.imread(str(data / "photos/pose.jpg")), SIZE, interpolation=cv2.INTER_AREA)
    picture = np.hstack([person[:, 120:360]] * 2)
    write_clip(Path("clip.mp4"), SIZE, [picture] * 3)
    return picture


def is_flat(picture, pose):
    x, y = pose.keypoints[0, :2].astype(int)
    return picture[y - 5 : y + 5, x - 5 : x + 5].std(axis=(0, 1)).max() < 3


def test_one_person_is_left_bare_without_the_sound_and_with_a_review():
    ffmpeg.add_sound("clip.mp4", "sound.mp4", seconds=0.1)
    options = "--uncover", 2, "--mute", "--review", "review.html", "--json", "poses.jsonl"
    assert "--review" not in vulcam("run", "sound.mp4", "-o", "out.mp4", *ANONYMISE, *options).stderr
    assert ffmpeg.probe("sound.mp4").sounds and not ffmpeg.probe("out.mp4").sounds
    for frame, result in zip(ffmpeg.decode("out.mp4", SIZE), load_results("poses.jsonl"), strict=True):
        assert {pose.id: is_flat(frame, pose) for pose in result.poses} == {1: True, 2: False}
    assert re.findall(r"frame (\d+)\. Left bare", Path("review.html").read_text(encoding="utf-8")) == ["0"]


def test_a_run_without_a_review_advises_one():
    assert "--review" in vulcam("run", "clip.mp4", "-o", "out.mp4", *ANONYMISE).stderr


@pytest.mark.parametrize("settings", [{"person": 1}, {"single": True}], ids=str)
def test_keeping_one_person_removes_no_cover(pair, settings):
    with Pipeline(backend="cpu", effect="anonymise", outputs="poses") as pipeline:
        everybody, one = pipeline.process(pair), pipeline.variant(**settings).process(pair)
    assert (len(everybody.poses), len(one.poses)) == (2, 1) and (one.rendered == everybody.rendered).all()


def test_a_video_with_sound_does_not_count_as_done_for_mute():
    command = "run", "clip.mp4", "-o", "out.mp4", "--effect", "none", "--backend", "cpu"
    vulcam(*command)
    assert "mute" in vulcam(*command, "--mute", "--resume", code=6).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("other.mp4", *ANONYMISE, "--uncover", 1), "for one input"),
        ((*ANONYMISE, "--config", "a.toml"), "cannot stand in a settings file"),
        (("--uncover", 1), "Add --effect anonymise"),
        (("--cover", "blur"), "Add --effect anonymise"),
        (("--review", "a.html"), "Add --effect anonymise"),
        ((*ANONYMISE, "--review", "a.txt"), ".html"),
    ],
)
def test_what_could_show_a_face_by_accident_is_refused_before_any_work(options, message):
    Path("a.toml").write_text("uncover = 1")
    assert message in vulcam("run", "clip.mp4", *options, "-o", "out/", code=2).stderr
    assert not Path("out").exists()


def test_an_id_that_one_input_lacks_is_named_and_the_others_are_done(pair):
    write_clip(Path("alone.mp4"), (240, 320), [np.ascontiguousarray(pair[:, :240])] * 3)
    Path("out").mkdir()
    Path("out/alone.mp4").write_text("earlier")
    options = "--person", 2, "-o", "out", "--json", "poses.jsonl", "--overwrite", "--backend", "cpu"
    said = vulcam("run", "alone.mp4", "clip.mp4", *options, code=2).stderr
    assert "alone.mp4: Nobody has the id 2. The ids are 1" in said
    assert Path("out/alone.mp4").read_text() == "earlier" and Path("out/clip.mp4").exists()
    assert [result.source for result in load_results("poses.jsonl")] == ["clip.mp4"] * 3
