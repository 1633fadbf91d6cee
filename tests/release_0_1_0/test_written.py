"""What 0.1.0 wrote opens whole, and the same commands write the same today. record.py made the files.

Its resume record is tested in tests/pipeline/batch/test_record.py.
"""

import csv
import json
import shutil
import tomllib
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.release_0_1_0.inputs import write_inputs
from tests.support.command import vulcam
from tests.support.osc import Receiver
from vulcam import compare_results, load_model, load_results
from vulcam.app.live.controls import Controls
from vulcam.app.settings_file import PIPELINE_KEYS, read_settings
from vulcam.models.recognition import settings_of
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.playback import Playback

WRITTEN = Path(__file__).parent / "written"
COMMANDS = (WRITTEN / "commands.txt").read_text().splitlines()
CARDS = sorted(path.stem for path in WRITTEN.glob("*.toml") if not path.match("settings-*"))
SETTINGS_FILES = sorted(path.name for path in WRITTEN.glob("settings-*.toml"))
UPGRADE = ("--model", "bodypix")  # the changelog's step for a command that named no model
TOLERANCE = 0.05  # in pixels and in scores: processors round differently


@pytest.fixture(autouse=True)
def _among_the_inputs(tmp_path, monkeypatch):
    for path in WRITTEN.glob("*.toml"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    write_inputs()


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def run_again(masks):
    """Repeat the command of 0.1.0 that wrote this folder of masks."""
    (words,) = (line.split() for line in COMMANDS if f"--masks {masks}" in line)
    vulcam("run", *words, *(() if "--model" in words else UPGRADE))


def assert_same_masks(folder):
    old = sorted((WRITTEN / folder).iterdir())
    assert [path.name for path in old] == sorted(path.name for path in Path(folder).iterdir())
    for path in old:
        before, now = (
            cv2.imread(str(each), cv2.IMREAD_UNCHANGED) for each in (path, Path(folder, path.name))
        )
        assert before.shape == now.shape and len(np.unique(before)) > 1
        levels = 0 if folder in ("parts", "people", "labelled") else 2
        assert (cv2.absdiff(before, now) <= levels).mean() > 0.995


@pytest.mark.parametrize(("name", "kind"), [("clip", "mask"), ("parts", "parts"), ("people", "people")])
def test_json_lines_and_masks_open_whole(name, kind):
    lines, masks = lines_of(WRITTEN / f"{name}.jsonl"), sorted((WRITTEN / name).iterdir())
    results = load_results(WRITTEN / f"{name}.jsonl", masks=WRITTEN / name, mask_kind=kind)
    for result, line, mask in zip(results, lines, masks, strict=True):
        loaded = {"source": result.source, **result.to_dict()}
        for pose in loaded["poses"]:
            del pose["box"]  # 0.1.0 had none.
        assert loaded == line and len(line["poses"]) == 2
        assert np.array_equal(getattr(result, kind), cv2.imread(str(mask), cv2.IMREAD_UNCHANGED))


@pytest.mark.parametrize("name", ["clip", "parts", "people"])
def test_expected_results_are_still_met(data, name):
    run_again(name)
    assert not compare_results(load_results(f"{name}.jsonl"), load_results(WRITTEN / f"{name}.jsonl"))
    assert_same_masks(name)


def test_csv_columns_keep_their_places(data):
    run_again("clip")
    (old_heading, *old), (heading, *new) = rows_of(WRITTEN / "clip.csv"), rows_of(Path("clip.csv"))
    assert heading[: len(old_heading)] == old_heading
    for before, now in zip(old, new, strict=True):
        assert now[:6] == before[:6]
        assert np.allclose(np.double(now[6 : len(before)]), np.double(before[6:]), atol=TOLERANCE)


def test_coco_results_keep_their_keys(data):
    run_again("parts")
    old, new = (json.loads((folder / "coco.json").read_text()) for folder in (WRITTEN, Path()))
    for before, now in zip(old, new, strict=True):
        assert now.keys() == before.keys()
        assert all(now[key] == pytest.approx(before[key], abs=TOLERANCE) for key in before)


@pytest.mark.parametrize("form", ["vulcam", "poseosc"])
def test_osc_messages_keep_their_order_and_their_arguments_places(data, form):
    old = lines_of(WRITTEN / f"osc-{form}.jsonl")
    with Receiver() as receiver:
        options = COMMANDS[0].split(" --json")[0].split()
        vulcam("run", *options, *UPGRADE, "--osc", receiver.address, "--osc-format", form)
        for address, *arguments in old:
            message = receiver.message()
            while address == "/vulcam/frame" and message.address not in (address, "/vulcam/pose"):
                message = receiver.message()  # New addresses come only after a frame's poses.
            assert message.address == address
            assert list(map(type, message.params)) == list(map(type, arguments))
            assert message.params == pytest.approx(arguments, abs=TOLERANCE)


@pytest.mark.parametrize("name", CARDS)
def test_a_card_keeps_every_key_and_gives_the_same_results(name):
    written = tomllib.loads(Path(f"{name}.toml").read_text())
    loaded = settings_of(load_model(f"{name}.onnx").card)
    for key in written.keys() - {"version", "person_class"}:  # The masks show which class is the person.
        assert np.all(np.asarray(loaded[key]) == np.asarray(written[key])), key
    run_again(name)
    assert_same_masks(name)
    if name == "pose":
        assert not compare_results(load_results("pose.jsonl"), load_results(WRITTEN / "pose.jsonl"))


@pytest.mark.parametrize("name", SETTINGS_FILES)
def test_a_settings_file_runs_and_is_saved_again_unchanged(data, name):
    values = read_settings(name)
    with Receiver() as receiver:
        own_receiver = ["--osc", receiver.address] * ("osc" in values)
        vulcam("run", "clip.mp4", "--config", name, "--backend", "cpu", *own_receiver, "-o", "shown.mp4")
    settings = Settings(card=()).changed(**{key: values.pop(key) for key in PIPELINE_KEYS if key in values})
    model, budget = values.pop("model", None), values.pop("budget_ms", None)
    with Playback("clip.mp4") as source, closing(Outputs()) as outputs:
        session = Session(source, model, settings, outputs, budget_ms=budget)
        with session.switcher.pipeline:
            Controls(session, config_path=Path("again.toml"), other_options=values).save_settings()
    assert read_settings("again.toml") == read_settings(name)
    assert read_settings(name).keys() == tomllib.loads(Path(name).read_text()).keys()
