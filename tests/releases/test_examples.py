"""The examples in each release's manual run today, with only the changelog's upgrade steps."""

import re
import shlex
import shutil
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock

import click
import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import vulcam as library
from tests.releases.inputs import PHOTO, write_inputs
from tests.support.camera import ScriptedCamera, plug_in
from tests.support.clips import write_clip
from tests.support.command import start, vulcam
from tests.support.manual import code_blocks, run_example
from tests.support.osc import Receiver
from tests.test_docs import PYTHON_EXAMPLES
from vulcam.app.cli import cli

HERE = Path(__file__).parent
MANUALS = {path.parent.name: path.read_text("utf-8") for path in sorted(HERE.glob("*/examples.md"))}
# The only example that needs a step is 0.1.0's, and compares the default model's results with BodyPix's.
UPGRADES = {'"run clip.mp4 --json expected.jsonl': '"run clip.mp4 --model bodypix --json expected.jsonl'}
# The models that examples name, and the files of the test data that stand for them.
MODELS = {
    "ultraface.onnx": "onnx/ultraface.onnx",
    "best.onnx": "standins/yolo11n-seg.onnx",
    "yolo11n-pose.onnx": "standins/yolo11n-pose.onnx",
    "rtmpose-m.onnx": "standins/rtmpose-t.onnx",
    "rtmdet-m.onnx": "onnx/rtmdet_nano_person.onnx",
    "network.onnx": "models/selfie/selfie_segmentation.onnx",
    "deeplab.tflite": "tflite/deeplabv3_257.tflite",
    "hand_landmark_lite.tflite": "models/mediapipe/hand_landmark_lite.tflite",
    "tinypose_256x192.param": "models/tinypose/tinypose_256x192.param",
    "tinypose_256x192.bin": "models/tinypose/tinypose_256x192.bin",
}
CREWS = ("--ray", "--gpus")


def blocks(language, releases=MANUALS):
    """What several releases have word for word is given once."""
    found = (match[1] for release in releases for match in code_blocks(MANUALS[release], language))
    return list(dict.fromkeys(found))


def block_with(words, language):
    [block] = (each for each in blocks(language) if words in each)
    return block


def commands(*names):
    """The arguments of each `vulcam` command of these names, without its comment or pipe."""
    pattern = rf"^(?:vulcam|python start\.py) ((?:{'|'.join(names)})\b[^|#\n]*)"
    script = re.sub(r"\\\n *", "", "".join(blocks("sh")))
    return list(dict.fromkeys(line.strip() for line in re.findall(pattern, script, re.MULTILINE)))


def python_examples():
    """All of 0.1.0's. Of later ones, those that tests/test_docs.py does not run word for word."""
    run_there = {each.values[0] for each in PYTHON_EXAMPLES}
    for release in MANUALS:
        for number, code in enumerate(blocks("python", [release])):
            if release == "0.1.0" or code not in run_there:
                yield pytest.param(code, id=f"{release}-{number}")


def with_files_for_hosts(text):
    """A file of its own stands for each network camera."""
    for number, url in enumerate(re.findall(r"rtsp://[\w./]+", text)):
        text = text.replace(url, shutil.copy("clip.mp4", f"camera-{number}.mp4"))
    assert not re.search(r"://|\.local|:9527", text), "A test uses only its own addresses."
    return text


def parsed(line):
    name, *words = shlex.split(line)
    return cli.get_command(click.Context(cli), name).make_context(name, words).params


@pytest.fixture(autouse=True)
def photo(data, tmp_path, monkeypatch):
    """Lays out every file that the examples name."""
    monkeypatch.chdir(tmp_path)
    write_inputs()
    photo = cv2.imread(PHOTO)
    for name in ("photo.jpg", "portrait.jpg", "beach.jpg", "shots/a/b.jpg", "val2017/000000000007.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(name, photo)
    write_clip(Path("clip.mp4"), pictures=[photo] * 2)
    for name in ("call.mp4", "phone/a.mp4", "squats.mp4", "street.mp4", "samples/clip.mp4"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy("clip.mp4", name)
    shutil.copy(HERE / "0.1.0/written/my.toml", tmp_path)
    Path("faces.py").write_text(block_with("    boxes = outputs", "python"))
    Path("ultraface.toml").write_text('channel_order = "rgb"\nmean = 127\nstd = 128\n')
    return photo


@pytest.fixture
def fetch_models(data):
    def fetch(text):
        for name, source in MODELS.items():
            if name.replace(".bin", ".param") in text:
                shutil.copy(data / source, name)

    return fetch


@pytest.mark.parametrize("code", list(python_examples()))
def test_python(code, photo, fetch_models, monkeypatch, request):
    for old, new in UPGRADES.items() if code in blocks("python", ["0.1.0"]) else ():
        code = code.replace(old, new)
    fetch_models(code)
    if 'expected = vulcam.load_results("expected.jsonl")\n\n\ndef test_my' in code:
        vulcam(*shlex.split(block_with("--model tinypose --json expected", "sh"))[1:])
    if "import game" in code:
        request.getfixturevalue("gpu")
        with library.Worker("network.onnx", backend="cpu") as worker:
            inputs = {worker.model.inputs[0].name: np.zeros((1, 256, 256, 3), np.float32)}
        game = Mock(observe=lambda: inputs, is_running=lambda: not game.act.called)
        monkeypatch.setitem(sys.modules, "game", game)
        monkeypatch.setattr(library, "Worker", partial(library.Worker, backend="compute"))  # on any driver
    # A camera has no last frame, so files stand for those too.
    code = code.replace('"door": 0, "hall": 1', '"door": "call.mp4", "hall": "street.mp4"')
    run_example(with_files_for_hosts(code))
    for name in re.findall(r'(?:imwrite|savefig)\("(.*?)"', code):
        assert cv2.imread(name).std() > 10


@pytest.mark.parametrize("line", [line for line in commands("run") if not set(line.split()) & set(CREWS)])
def test_run(line, photo, fetch_models):
    fetch_models(line)
    if "--start 1:30" in line:
        write_clip(Path("clip.mp4"), pictures=[photo] * 3, milliseconds=[0, 95_000, 121_000])
    words = shlex.split(with_files_for_hosts(line))
    if "-" in words:  # Standard output must be a real one.
        assert '"poses"' in start(*words, "--backend", "cpu").communicate()[0]
        return
    printed = vulcam(*words, "--backend", "cpu").stdout
    for option, value in pairwise(words):
        if option in ("-o", "--json", "--csv", "--coco", "--masks", "--mot"):
            assert Path(value).exists()
        elif option == "--count":
            assert re.search(rf"^squats.mp4: {value}\b.* repetitions", printed), printed


@pytest.mark.parametrize("line", [*commands("live"), *(f"live --config {each}.toml" for each in MANUALS)])
def test_live(line, photo, monkeypatch):
    """With no window. The cameras are scripted, and the receiver is the test's own."""
    cameras = [ScriptedCamera(), ScriptedCamera("Hall Webcam", 1)]
    for camera in cameras:
        camera.picture = photo.copy
    plug_in(*cameras, patch=monkeypatch.setattr)
    monkeypatch.setitem(sys.modules, "pyvirtualcam", Mock())
    with Receiver() as receiver:
        for release in MANUALS:
            [settings] = (each for each in blocks("toml", [release]) if "osc =" in each)
            Path(f"{release}.toml").write_text(settings.replace("127.0.0.1:9527", receiver.address))
        words = shlex.split(with_files_for_hosts(line.replace("127.0.0.1:9527", receiver.address)))
        is_several = line.startswith("live 0 1")
        output = [] if is_several else ["-o", "shown.mp4"]
        vulcam(*words, "--backend", "cpu", "--no-window", "--frames", 1, *output)
        if "--osc" in words or "--config" in words:
            assert receiver.message().address == ("/vulcam/source" if is_several else "/vulcam/frame")
    assert Path(dict(pairwise(words))["--json"] if is_several else "shown.mp4").stat().st_size


@pytest.mark.parametrize("line", commands("inspect", "profile"))
def test_workbench(line, gpu, fetch_models):
    """At a small size, since a software GPU would take long."""
    fetch_models(line)
    words = shlex.split(line.replace("641x353", "65x33"))
    assert vulcam(*words, *["--backend", "compute"] * (words[0] == "profile")).stdout


@pytest.mark.parametrize("line", commands("tune"))
def test_tune_takes_its_options(line):
    """A search takes minutes, so tests/app/test_workbench.py runs one on a smaller model."""
    assert "bodypix" in parsed(line).values()


@pytest.mark.parametrize("line", [line for line in commands("run") if set(line.split()) & set(CREWS)])
def test_a_run_on_gpus_or_on_ray_takes_its_options(line):
    """They need GPUs or a cluster. test_many_files.py and test_run_ray.py run such commands."""
    [(option, value)] = (pair for pair in pairwise(line.split()) if pair[0] in CREWS)
    assert parsed(line)[option.removeprefix("--")] == value


def test_the_card_for_deeplab(fetch_models):
    """The other cards are among the written files, where test_written.py runs them."""
    fetch_models("deeplab.tflite")
    Path("deeplab.toml").write_text(block_with("ResizeBilinear_3", "toml"))
    vulcam("run", "photo.jpg", "--model", "deeplab.tflite", "--backend", "cpu", "--masks", "masks")
    assert 0.1 < (cv2.imread("masks/photo.png") >= 128).mean() < 0.6


@pytest.mark.parametrize("action", re.findall(r"_VULCAM_COMPLETE=(\w+)", "".join(blocks("sh"))))
def test_completion(action):
    result = CliRunner().invoke(cli, prog_name="vulcam", env={"_VULCAM_COMPLETE": action})
    assert result.exit_code == 0
    assert f"_VULCAM_COMPLETE={action.replace('source', 'complete')}" in result.stdout
