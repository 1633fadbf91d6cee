"""Makes a release's folder with that release itself. It needs the catalogue's weights, and for 0.1.0 PyAV 18.

git worktree add ../old 3cc7296    # 0.2.0; 37b85af is 0.1.0
PYTHONPATH=$PWD/../old python -P tests/releases/record.py
"""

import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import chdir, closing, suppress
from pathlib import Path
from unittest.mock import patch

import cv2
from click.testing import CliRunner
from pythonosc.osc_message import OscMessage

import vulcam
from vulcam.app.cli import cli
from vulcam.app.live.controls import Controls
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.playback import Playback

HERE, OLD = Path(__file__).resolve().parent, Path(vulcam.__file__).parents[1]
INPUTS = runpy.run_path(HERE / "inputs.py")  # It cannot be imported: here `tests` is the old one.
PHOTO, BODIES = INPUTS["PHOTO"], INPUTS["BODIES"]
COMMITS = {"37b85af": "0.1.0", "3cc7296": "0.2.0"}
RELEASE = vulcam.__version__
MANUAL_CARDS = re.findall(r"```toml\n(.*?)```", (OLD / "docs/models.md").read_text(), re.DOTALL)
OPTIONS = "--backend cpu --size 257 --no-smooth --min-score 0.3"

# Between them, these have every key that a card of 0.1.0 could have. The first is the manual's.
CARDS = {
    "my": MANUAL_CARDS[0],
    "labelled": f"""channel_order = "bgr"
mean = 127.5
std = 64
scores = "logits"
labels = {json.dumps([f"class {number}" for number in range(21)])}
person_class = "class 3"
layout = "nchw"
alignment = "centres"
stride = 8

[outputs]
classes = "out"
""",
    "red": """channel_order = "rgb"
mean = 0
std = 255
scores = "probabilities"
layout = "nhwc"
size = [64, 48]
half_is_safe = true

[outputs]
person = "mask"
""",
    "pose": """version = 1
channel_order = "rgb"
mean = 127.5
std = 127.5
scores = "logits"
alignment = "corners"
stride = 16

[outputs]
heatmaps = "heatmaps"
offsets = "short_offsets"
forward = "displacement_fwd"
backward = "displacement_bwd"
person = "segments"
parts = "part_heatmaps"
long_offsets = "long_offsets"
""",
}
# BodyPix takes no crops, so that its results for a stream stay comparable. It was the default of 0.1.0.
BODYPIX = OPTIONS + " --model bodypix" * (RELEASE != "0.1.0")
RUNS = [
    f"clip.mp4 {BODYPIX} --json clip.jsonl --csv clip.csv --masks clip",
    f"{PHOTO} {BODYPIX} --json parts.jsonl --coco coco.json --masks parts --mask-kind parts",
    f"{PHOTO} {BODYPIX} --json people.jsonl --masks people --mask-kind people",
    *(
        f"{PHOTO} --backend cpu --size 65 --min-score 0 --max-poses 2 --model {name}.onnx --masks {name}"
        + {"labelled": " --mask-kind classes", "pose": " --json pose.jsonl"}.get(name, "")
        for name in CARDS
    ),
]
STREAMS = {form: f"clip.mp4 {BODYPIX} --osc-format {form}" for form in ("vulcam", "poseosc")}
UNFINISHED = {}

if RELEASE != "0.1.0":
    PIXELS = 'channel_order = "rgb"\nmean = 0\nstd = 255\n'
    CARDS |= {
        "memory": f'{PIXELS}scores = "probabilities"\n\n[outputs]\nperson = "mask"\n\n{MANUAL_CARDS[1]}',
        "arrows": f'{PIXELS}decoder = "arrows"\n',
        "things": f'{PIXELS}family = "yolox"\nlabels = ["cup", "=sum"]\nfit = "centre"\npadding = 30\n',
    }
    # At other qualities, the changelog says that world points have changed.
    EVERYTHING = f"{BODIES} --backend cpu --quality plain" + "".join(
        f" --model {name}" for name in ("blazepose", "hands", "face", "yolox-nano")
    )
    DOTS = "dots.mp4 --backend cpu --model arrows.onnx"
    RUNS += [
        f"{EVERYTHING} --json bodies.jsonl --csv bodies.csv --angle left_knee --coco bodies.json",
        f"{PHOTO} --backend cpu --json default.jsonl --csv default.csv --masks default",
        f"{DOTS} --json arrows.jsonl --csv arrows.csv --mot arrows.mot",
        f"{PHOTO} --backend cpu --model things.onnx --json things.jsonl --csv things.csv",
        "clip.mp4 --backend cpu --model memory.onnx --no-smooth --masks memory",
        "clip.mp4 --backend cpu --model yolox-nano --no-smooth --json objects.jsonl --mot objects.mot",
    ]
    STREAMS |= {
        "normalised": f"clip.mp4 {BODYPIX} --osc-format normalised",
        "bodies": EVERYTHING,
        "arrows": DOTS,
    }
    UNFINISHED = {
        "default": "--json poses.jsonl --csv poses.csv --angle left_knee --masks out",
        "cards": "--model arrows.onnx --model memory.onnx --json poses.jsonl --masks out",
        "boxes": "--effect boxes --json poses.jsonl -o out",
        "blur": "--effect blur --blur-strength 2 -o out",
        "blur-and-poses": "--effect blur --json poses.jsonl -o out",
    }


def run(arguments):
    subprocess.run([sys.executable, "-P", "-m", "vulcam.app", "run", *arguments.split()], check=True)


def osc_messages(arguments):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver, suppress(BlockingIOError):
        receiver.bind(("127.0.0.1", 0))
        run(f"{arguments} --osc 127.0.0.1:{receiver.getsockname()[1]}")
        receiver.setblocking(False)
        while message := OscMessage(receiver.recv(65536)):
            yield [message.address, *message.params]


def save_settings(path, model, budget_ms=None, others=None, **settings):
    """As the window's W key does."""
    with Playback("clip.mp4") as source, closing(Outputs()) as outputs:
        session = Session(source, model, Settings(card=()).changed(**settings), outputs, budget_ms=budget_ms)
        Controls(session, config_path=Path(path), other_options=others or {}).save_settings()


def leave_unfinished(folder, options):
    """Stop a run of two pictures as Ctrl-C does, just before the second is recorded."""
    from vulcam.pipeline.batch.record import ResumeRecord

    def add(record, entry, add=ResumeRecord.add):
        if entry.input.endswith("b.png"):
            raise KeyboardInterrupt
        add(record, entry)

    (folder / "in").mkdir(parents=True)
    for name, picture in zip("ab", INPUTS["pictures"](), strict=False):
        cv2.imwrite(str(folder / f"in/{name}.png"), picture[:, :68])
    models = [shutil.copy(path, folder) for path in Path().glob("*.*") if f"{path.stem}.onnx" in options]
    command = f"in --backend cpu {options}"
    with chdir(folder), tempfile.TemporaryDirectory() as cache, patch.object(ResumeRecord, "add", add):
        assert CliRunner().invoke(cli, f"run {command}", env={"VULCAM_CACHE": cache}).exit_code == 130
        [record] = Path(cache, "runs").iterdir()
        Path("record.jsonl").write_text(record.read_text().replace(f"{Path.cwd()}/", ""))
        Path("command.txt").write_text(f"{command}\n")
    for path in models:
        Path(path).unlink()


def write_examples():
    """Every block of Python, commands or settings in the manual, and the commands that are only indented."""
    parts = [f"# The examples in the manual of {RELEASE}\n"]
    for page in [OLD / "README.md", *sorted(OLD.glob("docs/*.md"))]:
        text = re.sub(r"(?m)^    (vulcam .*)", r"```sh\n\1\n```", page.read_text())
        if blocks := re.findall(r"(?ms)^```(?:python|sh|toml)\n.*?^```\n", text):
            parts += [f"## {page.name}\n", *blocks]
    (HERE / RELEASE / "examples.md").write_text("\n".join(parts))


if __name__ == "__main__":
    commit = subprocess.check_output(["git", "-C", OLD, "rev-parse", "HEAD"], text=True)
    assert COMMITS.get(commit[:7]) == RELEASE, "This is not a release."
    shutil.rmtree(HERE / RELEASE, ignore_errors=True)
    (written := HERE / RELEASE / "written").mkdir(parents=True)
    write_examples()
    sys.path.append(str(written))  # for the decoder that the inputs register
    os.environ["PYTHONPATH"] += f"{os.pathsep}{written}"
    with chdir(written):
        INPUTS["write_inputs"]()
        if RELEASE != "0.1.0":
            INPUTS["write_inputs_of_0_2"]()
        inputs = list(Path().iterdir())
        for name, card in CARDS.items():
            Path(f"{name}.toml").write_text(card)
        for arguments in RUNS:
            run(arguments)
        Path("commands.txt").write_text("".join(f"{arguments}\n" for arguments in RUNS))
        for name, arguments in STREAMS.items():
            messages = osc_messages(arguments)
            Path(f"osc-{name}.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in messages))
        Path("osc.txt").write_text("".join(f"{name} {arguments}\n" for name, arguments in STREAMS.items()))
        for name, options in UNFINISHED.items():
            leave_unfinished(HERE / RELEASE / "unfinished" / name, options)
        save_settings("settings-untouched.toml", None, effect=["skeleton"])
        save_settings("settings-call.toml", "selfie", effect=["blur"], card=["half_is_safe=false"])
        save_settings(
            "settings-everything.toml",
            "bodypix-mobilenet-050",
            4.0,
            {"camera_size": (1920, 1080), "camera_rate": 60.0, "loop": True, "virtual_camera": True}
            | {"osc": "127.0.0.1:9527", "osc_format": "poseosc"},
            **{"stride": 8, "size": (129, 65), "backend": "cpu", "precision": "f32", "quality": "plain"},
            **{"max_poses": 3, "single": True, "min_score": 0.45, "mask_threshold": 0.55, "smooth": False},
            **{"mirror": True, "effect": ["replace", "parts", "skeleton"], "background": "#0047bb"},
        )
        if RELEASE != "0.1.0":
            save_settings(
                "settings-several.toml",
                ["tinypose", "hands", "selfie"],
                others={"osc": ["127.0.0.1:9527", "127.0.0.1:9528"], "osc_format": "normalised"},
                **{"backend": "cpu", "detector": "yolox-nano", "blur_strength": 2.0, "feather": 0.5},
                effect=["blur", "anonymise", "angles"],
            )
            objects = {"classes": ["person", "cup"], "max_objects": 5, "effect": ["boxes"]}
            save_settings("settings-objects.toml", "yolox-nano", **objects)
            save_settings("settings-decoder.toml", "arrows.onnx", decoder="arrows", effect=["skeleton"])
            decoder = Path("settings-decoder.toml")  # The window saves a file's whole path.
            decoder.write_text(decoder.read_text().replace(f"{written}/", ""))
        for path in inputs:  # The tests make them again.
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
