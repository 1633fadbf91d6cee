import json
import os
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support import ffmpeg
from tests.support.clips import CORNERS, corners_of, number_in, scene, write_clip
from tests.support.command import RED, pose_options, start, vulcam
from tests.support.models import save_pose_model, save_red_model
from tests.support.osc import Receiver
from vulcam import Pipeline, compare_results, load_results

LONG_NAMES_FAIL_EARLY = pytest.mark.skipif(os.name == "nt", reason="Windows refuses them only at writing")
POSE = pose_options(poses=2)
CRISP = ("--feather", 0.2)  # The red model is none too sure, so a soft edge would fade all of its person.


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_pose_model(tmp_path)
    save_red_model(tmp_path)
    write_clip(tmp_path / "clip.mp4", 3)
    cv2.imwrite("photo.jpg", scene())
    return tmp_path


def test_the_main_job_on_real_weights(data):
    clip = data / "video/mmpose_demo.mp4"
    result = vulcam("run", clip, "-o", "out.mp4", "--json", "out.jsonl", "--masks", "masks/")
    assert not result.stdout
    assert "Running rtmpose-s, yolox-nano and bodypix" in result.stderr
    assert "Wrote out.mp4, out.jsonl and masks." in result.stderr
    saved = load_results("out.jsonl", masks="masks")
    with Pipeline() as pipeline:
        assert not compare_results(saved, pipeline.stream(clip), pixels=0.01, iou=0.999)
    assert all(one.poses and (one.mask >= 128).any() for one in saved)
    x, y, _ = max(saved[0].poses[0].keypoints.tolist(), key=lambda keypoint: keypoint[2])
    before, after = ffmpeg.decode(clip, (960, 540), matrix="bt601"), ffmpeg.decode("out.mp4", (960, 540))
    change = np.abs(after[0].astype(int) - before[0]).max(axis=2)
    # The skeleton is drawn, and nothing else.
    assert np.median(change) <= 3 and change[round(y), round(x)] > 40


def test_equal_runs_give_equal_files(backend):
    for name in "ab":
        outputs = ("-o", f"{name}/out.mp4", "--json", f"{name}/out.jsonl", "--masks", name)
        vulcam("run", "clip.mp4", *POSE, "--backend", backend, *outputs)
    first, second = ({path.name: path.read_bytes() for path in Path(name).iterdir()} for name in "ab")
    assert sorted(first) == ["clip_000000.png", "clip_000001.png", "clip_000002.png", "out.jsonl", "out.mp4"]
    assert first == second


def test_every_turn_gives_the_same_upright_outputs(backend):
    for turns in range(4):
        for reflected in (False, True):
            stored = np.rot90(np.fliplr(scene()) if reflected else scene(), -turns)
            write_clip(
                Path(f"in/{turns}{reflected}.mp4"), pictures=[stored.copy()], turn=(90 * turns, reflected)
            )
    outputs = "-o", "out", "--masks", "out"
    vulcam("run", "in", *RED, *CRISP, "--backend", backend, "--background", "black", *outputs)
    videos = list(Path("out").glob("*.mp4"))
    assert len(videos) == 8
    for video in videos:
        mask = cv2.imread(f"out/{video.stem}_000000.png")
        assert mask.shape == (64, 96, 3)
        assert (corners_of(mask)[..., 0] >= 128).tolist() == [[True, False], [False, False]]
        shown = corners_of(ffmpeg.decode(video, (96, 64))[0])
        assert shown[0, 0, 2] > 150 > 20 > shown[1].max()


@pytest.mark.parametrize("width", [63, 641])
def test_colours_numbers_and_times_come_through(backend, width):
    times, size = [0, 10, 43, 243], (width, 47)
    for matrix in ("bt601", "bt709"):
        for full_range in (False, True):
            even = write_clip(
                Path("even.mp4"),
                size=(width + 1, 48),
                milliseconds=times,
                matrix=matrix,
                full_range=full_range,
            )
            options = f"-vf crop={width}:47:0:0:exact=1 -c:v ffv1 -vsync passthrough -enc_time_base -1"
            Path("in").mkdir(exist_ok=True)
            ffmpeg.convert(even, f"in/{matrix}{full_range}.mkv", options)
    nothing_drawn = ("--min-score", 1, "--backend", backend)
    vulcam("run", "in", *POSE, *nothing_drawn, "-o", "out", "--json", "out.jsonl")
    assert [(one.width, one.height, one.timestamp * 1000) for one in load_results("out.jsonl")] == [
        (*size, time) for time in times
    ] * 4
    videos = list(Path("out").iterdir())
    assert len(videos) == 4
    for video in videos:
        assert ffmpeg.probe(video).times == [time / 1000 for time in times]
        pictures = ffmpeg.decode(video, (width + 1, 48))
        assert [number_in(picture) for picture in pictures] == [0, 1, 2, 3]
        assert np.abs(corners_of(pictures[0]) - CORNERS).max() <= 3


@pytest.mark.parametrize(
    ("name", "size", "matrix"),
    [
        ("bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4", (1137, 640), "bt709"),
        ("bear-vp9-odd-dimensions.webm", (161, 121), "bt601"),
        ("bt601.mov", (640, 428), "auto"),
        ("dolbyVision-hdr.MOV", (720, 1280), None),
        ("sample_android_slow_motion.mp4", (1280, 720), "auto"),
        ("sample_av1.mp4", (1080, 720), "bt709"),
        ("sample_rotate_and_reflect.mp4", (720, 1080), "bt709"),
    ],
)
def test_awkward_clips(data, name, size, matrix):
    clip = data / "video/awkward" / name
    vulcam("run", clip, *POSE, "--min-score", 1, "-o", "out.mp4", "--json", "out.jsonl")
    before, after, saved = ffmpeg.probe(clip), ffmpeg.probe("out.mp4"), load_results("out.jsonl")
    assert after.times == before.times == [one.timestamp for one in saved]
    assert (saved[0].width, saved[0].height) == size
    assert (after.video["width"], after.video["height"]) == tuple(side + side % 2 for side in size)
    assert len(after.sounds) == len(before.sounds)
    judged, written = (
        ffmpeg.decode(clip, (24, 24), matrix=matrix or "auto"),
        ffmpeg.decode("out.mp4", (24, 24), crop=size),
    )
    assert np.corrcoef(judged.ravel(), written.ravel())[0, 1] > 0.97
    if matrix:  # The judge shows high dynamic range unconverted.
        assert np.abs(judged.astype(int) - written).mean() < 2.5


def test_a_clip_without_a_picture_is_refused(data):
    result = vulcam("run", data / "video/awkward/sample_audio_only.mp4", *POSE, "-o", "out.mp4", code=3)
    assert "holds only sound" in result.stderr


def test_a_folder_keeps_its_shape_and_no_history():
    Path("in/trip").mkdir(parents=True)
    for source, name in [("clip.mp4", "a.mp4"), ("photo.jpg", "a.JPG"), ("photo.jpg", "trip/b.jpg")]:
        shutil.copy(source, f"in/{name}")
    vulcam("run", "in", *POSE, "-o", "out", "--masks", "masks", "--json", "out.jsonl", "--end", "0:00.1")
    written = sorted(path.as_posix() for path in Path().glob("[om]*/**/*.*"))
    assert written == [
        "masks/a.JPG.png",
        "masks/a.mp4_000000.png",
        "masks/trip/b.png",
        "out/a.JPG.jpg",
        "out/a.mp4.mp4",
        "out/trip/b.jpg",
    ]
    first, last = (load_results("out.jsonl", masks="masks", source=name) for name in ("a.JPG", "b.jpg"))
    assert not compare_results(last, first, pixels=0, iou=1, sure=0)


def test_a_transparent_background_holds_nothing_of_the_room(backend):
    options = *RED, *CRISP, "--backend", backend, "--effect", "transparent"
    vulcam("run", "clip.mp4", "photo.jpg", *options, "-o", "out")
    video = ffmpeg.decode("out/clip.webm", (96, 64), pixel_format="bgra", decoder="libvpx-vp9")
    for picture in (video[0], cv2.imread("out/photo.png", cv2.IMREAD_UNCHANGED)):
        assert picture[12, 20, 3] > 200
        assert picture[45:, :, 3].max() <= 2
        assert np.ptp(picture[45:, :, :3]) < 20


def test_maps_of_parts_load_back():
    vulcam("run", "photo.jpg", *POSE, "--json", "out.jsonl", "--masks", "maps", "--mask-kind", "parts")
    (saved,) = load_results("out.jsonl", masks="maps", mask_kind="parts")
    with Pipeline("pose.onnx", outputs="parts", size=65, backend="cpu") as pipeline:
        assert np.array_equal(saved.parts, pipeline.process(cv2.imread("photo.jpg")).parts)


def test_a_card_may_be_given_as_options_and_settings_in_a_file():
    Path("red.toml").unlink()
    Path("settings.toml").write_bytes(
        b"\xef\xbb\xbfmirror = true\r\ncard = ['channel_order=bgr', 'mean=0']\r\n"
    )
    assert "has no model card" in vulcam("run", "photo.jpg", *RED, "--masks", "masks", code=4).stderr
    keys = ("channel_order=rgb", "mean=0", "std=255", "scores=probabilities", "outputs.person=mask")
    card = [f"--card={key}" for key in keys]
    vulcam("run", "photo.jpg", *RED, "--masks", "masks", "--config", "settings.toml", *card)
    is_person = corners_of(cv2.imread("masks/photo.png"))[..., 0] >= 128
    assert is_person.tolist() == [[False, True], [False, False]]


def test_poses_go_out_over_osc_and_follow_the_mirror():
    with Receiver() as receiver:
        for mirror in ([], ["--mirror"]):
            vulcam("run", "photo.jpg", *POSE, *mirror, "--osc", receiver.address, "--osc-format", "poseosc")
        straight, mirrored = (np.reshape(receiver.message().params[4:55], (17, 3)) for _ in range(2))
    assert mirrored == pytest.approx(straight * (-1, 1, 1) + (95, 0, 0), abs=0.1)


def test_a_resumed_run_prints_the_counts_of_the_inputs_that_it_skips():
    command = ("run", "clip.mp4", "photo.jpg", *POSE, "--csv", "out.csv", "--resume", "--count")
    first, rows = vulcam(*command, "left_knee"), Path("out.csv").read_bytes()
    assert {line.split(",")[0] for line in first.stdout.splitlines()} == {
        "clip.mp4: left_knee",
        "photo.jpg: left_knee",
    }
    again = vulcam(*command, "left_knee")
    assert (again.stdout, "Skipped 2 of 2" in again.stderr) == (first.stdout, True)
    for other in ("right_knee", "right_knee:90:150"):
        result = vulcam(*command, other)
        assert "clip.mp4: right_knee" in result.stdout and "Skipped" not in result.stderr
    assert Path("out.csv").read_bytes() == rows


def test_counting_needs_a_model_with_that_joint(catalogue):
    command = ("run", "clip.mp4", "--count", "left_knee", "--json", "out")
    assert "no angle at 'left_knee'" in vulcam(*command, "--model", "yolox-nano", code=2).stderr
    Path("boxes.py").write_text(
        "import vulcam\ndef decode(outputs, size): return vulcam.Detections(scores=[1], boxes=[[0, 0, 9, 9]])"
    )
    assert "only boxes" in vulcam(*command, *POSE, "--decoder", "boxes.py:decode", code=2).stderr
    assert not list(Path().glob("out*"))


def test_standard_output_carries_results_alone():
    with start("run", "clip.mp4", *POSE, "--json", "-", "--every", 2) as process:
        results, messages = process.communicate()
    assert [json.loads(line)["frame"] for line in results.splitlines()] == [0, 2]
    assert (process.returncode, "2 frames" in messages) == (0, True)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/stdin")
@pytest.mark.parametrize(("arguments", "code"), [("/dev/stdin", 3), ("clip.mp4 --config /dev/stdin", 2)])
def test_standard_input_is_refused_rather_than_read_as_empty(arguments, code):
    with start("run", *arguments.split(), *POSE, "-o", "out.mp4", stdin=subprocess.PIPE) as process:
        (line,) = process.communicate('effect = "blur"')[1].splitlines()
    assert process.returncode == code and "pipe" in line


def test_the_exit_code_tells_of_a_bad_file_and_of_a_cut_one():
    cut = write_clip(Path("cut.mkv"), 30, options={"g": "1"})
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    Path("bad.mp4").write_text("broken")
    result = vulcam("run", "bad.mp4", "cut.mkv", "clip.mp4", *POSE, "-o", "out", code=3)
    assert all(
        words in result.stderr for words in ("bad.mp4 is damaged", "cut.mkv is cut off", "2 of 3 inputs")
    )
    assert sorted(path.name for path in Path("out").iterdir()) == ["clip.mp4", "cut.mp4"]
    assert 10 < len(ffmpeg.probe("out/cut.mp4").times) < 25


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("clip.mp4", 2, "nothing to write"),
        ("clip.mp4 -o out.png", 2, "cannot hold a video"),
        ("photo.jpg -o out.mp4", 2, "cannot hold a picture"),
        ("clip.mp4 -o out.mp4 --effect transparent", 2, ".webm"),
        ("photo.jpg -o out.jpg --effect transparent", 2, ".png"),
        ("clip.mp4 photo.jpg -o out.mp4", 2, "names a folder"),
        ("clip.mp4 --json out --csv out", 2, "both go to"),
        ("clip.mp4 photo.jpg --csv out/", 2, "not a folder"),
        ("clip.mp4 photo.jpg --mot out.txt", 2, "names a folder"),
        ("clip.mp4 photo.jpg --mot -", 2, "names a folder"),
        ("clip.mp4 --count left_knee --model red.onnx", 2, "poses"),
        ("- --json out", 3, "named pipe"),
        ("clip.mp4 --coco out.json", 2, "is a video"),
        ("photo.jpg --coco out.json", 2, "no COCO image id"),
        ("clip.mp4 --json out --start 2 --end 1", 2, "before end"),
        ("clip.mp4 --json out --model red.onnx", 2, "poses"),
        ("clip.mp4 --masks out --mask-kind classes", 2, "classes"),
        ("clip.mp4 -o out.mp4 --background missing.jpg", 2, "missing.jpg"),
        ("missing.mp4 --json out", 3, "missing.mp4 does not exist"),
        ("red.toml --json out -o out.mp4 --masks masks", 3, "red.toml is damaged"),
        ("clip.mp4 --json out --model missing.onnx", 4, "missing.onnx"),
        ("clip.mp4 --json out --model clip.mp4", 4, "clip.mp4"),
        ("clip.mp4 --json red.toml", 6, "--overwrite"),
        ("clip.mp4 --json pose.onnx --overwrite", 6, "is an input"),
        ("clip.mp4 --json pose.toml --overwrite", 6, "is an input"),
        pytest.param(
            f"clip.mp4 -o {'x' * 300}.mp4",
            6,
            "cannot be written",
            id="long name",
            marks=LONG_NAMES_FAIL_EARLY,
        ),
        ("clip.mp4 --masks photo.jpg", 6, "cannot be written"),
        ("clip.mp4 -o photo.jpg/out.mp4", 6, "cannot be written"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(folder, arguments, code, words):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    usual = [] if "--model" in arguments else POSE
    (line,) = vulcam("run", *usual, *arguments.split(), code=code).stderr.splitlines()
    assert line.startswith("Error: ")
    assert words in line
    assert {path: path.is_file() and path.read_bytes() for path in folder.iterdir()} == before
