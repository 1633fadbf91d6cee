"""What each release wrote opens whole, and the same commands write the same today. record.py made the files.

More resume records, and the refusals to continue them, are tested in tests/pipeline/batch/test_record.py.
"""

import csv
import json
import shutil
import tomllib
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.releases.inputs import write_inputs, write_inputs_of_0_2
from tests.support.command import vulcam
from tests.support.osc import Receiver
from tests.support.records import lay_out
from vulcam import compare_results, load_model, load_results
from vulcam.app.live.controls import Controls
from vulcam.app.settings_file import PIPELINE_KEYS, read_settings
from vulcam.models.recognition import settings_of
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.playback import Playback

HERE = Path(__file__).parent
TOLERANCE = 0.05  # in pixels and in scores: processors round differently


def stored(*patterns, but="", under="written"):
    """Runs a test for each release's files of these names. Each pattern must find some."""
    found = [sorted(HERE.glob(f"*/{under}/{pattern}")) for pattern in patterns]
    assert all(found), patterns
    paths = [path for each in found for path in each if not (but and path.name.startswith(but))]
    return pytest.mark.parametrize("old", paths, ids=lambda path: f"{release_of(path)}-{path.name}")


def release_of(path):
    return path.relative_to(HERE).parts[0]


@pytest.fixture(autouse=True)
def _among_the_inputs(old, tmp_path, monkeypatch):
    for path in (HERE / release_of(old)).glob("written/*.toml"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    write_inputs()
    if release_of(old) != "0.1.0":
        write_inputs_of_0_2()
        monkeypatch.syspath_prepend(tmp_path)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def values_in(cells):
    def value(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    return list(map(value, cells))


def upgraded(words, old):
    """With the changelog's steps for a command that named no model."""
    if "--model" in words:
        models = []
    elif release_of(old) == "0.1.0":
        models = ["bodypix"]
    elif "boxes" in words:
        models = ["yolox-nano"]
    elif "--json" in words:  # Once a model is named, that of the mask must be named too.
        models = ["tinypose"] + ["bodypix"] * ("--masks" in words) + ["selfie"] * ("blur" in words)
    else:  # No poses are asked for.
        models = []
    return [*words, *(word for model in models for word in ("--model", model))]


def run_again(old, name=None):
    """Repeat the command that wrote this file or folder, or else the one that has `name` among its words."""
    commands = map(str.split, old.with_name("commands.txt").read_text().splitlines())
    (words,) = (words for words in commands if (name or old.name) in words)
    vulcam("run", *upgraded(words, old))
    return dict(pairwise(words))


def assert_same_masks(old_folder):
    old, folder = sorted(old_folder.iterdir()), old_folder.name
    assert [path.name for path in old] == sorted(path.name for path in Path(folder).iterdir())
    for path in old:
        before, now = (
            cv2.imread(str(each), cv2.IMREAD_UNCHANGED) for each in (path, Path(folder, path.name))
        )
        assert before.shape == now.shape and len(np.unique(before)) > 1
        levels = 0 if folder in ("parts", "people", "labelled") else 2
        assert (cv2.absdiff(before, now) <= levels).mean() > 0.995


def assert_same_results(old, options):
    """The masks and the lines of the command that has just been repeated, beside `old`."""
    assert options.keys() & {"--masks", "--json"}
    if folder := options.get("--masks"):
        assert_same_masks(old.with_name(folder))
    if name := options.get("--json"):
        assert not compare_results(load_results(name), load_results(old.with_name(name)))


@stored("*.jsonl", but="osc-")
def test_json_lines_open_whole(old):
    lines = lines_of(old)
    assert lines
    for result, line in zip(load_results(old), lines, strict=True):
        loaded = {"source": result.source, **result.to_dict()}
        if release_of(old) == "0.1.0":
            for pose in loaded["poses"]:
                del pose["box"]  # 0.1.0 had none.
        assert loaded == line and (line["poses"] or line["objects"])


@stored("clip", "parts", "people", "default")
def test_masks_open_whole(old):
    kind = old.name if old.name in ("parts", "people") else "mask"
    results = load_results(old.with_suffix(".jsonl"), masks=old, mask_kind=kind)
    for result, mask in zip(results, sorted(old.iterdir()), strict=True):
        assert len(result.poses) == 2
        assert np.array_equal(getattr(result, kind), cv2.imread(str(mask), cv2.IMREAD_UNCHANGED))


@stored("bodies.jsonl")
def test_hands_faces_objects_and_world_points_open(old):
    [result] = load_results(old)
    [hand], [face], person = result.hands, result.faces, result.objects[0]
    [owner] = (pose for pose in result.poses if pose.id == hand.owner)
    assert (owner.world.shape, hand.world.shape, face.keypoints.shape) == ((33, 3), (21, 3), (468, 3))
    assert hand.side in ("left", "right") and (person.class_id, person.label) == (0, "person")


@stored("arrows.jsonl")
def test_a_bridged_pose_with_a_skeleton_of_its_own_opens(old):
    [(frame, pose)] = [
        (each.index, pose) for each in load_results(old) for pose in each.poses if pose.bridged
    ]
    assert frame == 2 and pose["tip"][:2] == pytest.approx((15.5, 11.5), abs=TOLERANCE)


@stored("clip.jsonl", "parts.jsonl", "people.jsonl", "default.jsonl", "bodies.jsonl", "objects.jsonl")
def test_expected_results_are_still_met(data, old):
    assert_same_results(old, run_again(old))


@stored("*.csv")
def test_csv_columns_keep_their_places(data, old):
    run_again(old)
    (old_heading, *rows), (heading, *new) = rows_of(old), rows_of(Path(old.name))
    assert rows and heading[: len(old_heading)] == old_heading
    for before, now in zip(rows, new, strict=True):
        assert now[:6] == before[:6]
        assert values_in(now[6 : len(before)]) == pytest.approx(values_in(before[6:]), abs=TOLERANCE)


@stored("*.mot")
def test_mot_text_keeps_its_columns(data, old):
    run_again(old)
    before, now = (np.loadtxt(path, delimiter=",") for path in (old, old.name))
    assert before.shape[1] == 10 and now == pytest.approx(before, abs=TOLERANCE)


@stored("*.json")
def test_coco_results_keep_their_keys(data, old):
    run_again(old)
    for before, now in zip(*(json.loads(path.read_text()) for path in (old, Path(old.name))), strict=True):
        assert now.keys() == before.keys()
        assert all(now[key] == pytest.approx(before[key], abs=TOLERANCE) for key in before)


@stored("osc-*.jsonl")
def test_osc_messages_keep_their_order_and_their_arguments_places(data, old):
    commands = map(str.split, old.with_name("osc.txt").read_text().splitlines())
    (words,) = (words for name, *words in commands if old.stem == f"osc-{name}")
    messages = lines_of(old)
    known = {address for address, *_ in messages}
    tolerance = TOLERANCE / 10 if "normalised" in words else TOLERANCE
    assert messages
    with Receiver() as receiver:
        vulcam("run", *upgraded(words, old), "--osc", receiver.address)
        for address, *arguments in messages:
            message = receiver.message()
            while address == "/vulcam/frame" and message.address not in known:
                message = receiver.message()  # New addresses come only after a frame's old ones.
            assert message.address == address
            assert list(map(type, message.params)) == list(map(type, arguments))
            assert message.params == pytest.approx(arguments, abs=tolerance)


@stored("*.toml", but="settings-")
def test_a_card_keeps_every_key_and_gives_the_same_results(old):
    written = tomllib.loads(old.read_text())
    loaded = settings_of(load_model(f"{old.stem}.onnx").card)
    for key in written.keys() - {"version", "person_class"}:  # The masks show which class is the person.
        assert np.all(np.asarray(loaded[key]) == np.asarray(written[key])), key
    assert_same_results(old, run_again(old, f"{old.stem}.onnx"))


@stored("settings-*.toml")
def test_a_settings_file_runs_and_is_saved_again_unchanged(data, old):
    name = old.name
    values = read_settings(name)
    with ExitStack() as stack:
        receivers = [stack.enter_context(Receiver()) for _ in values.get("osc", ())]
        own_receivers = [word for each in receivers for word in ("--osc", each.address)]
        vulcam("run", "clip.mp4", "--config", name, "--backend", "cpu", *own_receivers, "-o", "shown.mp4")
    settings = Settings(card=()).changed(**{key: values.pop(key) for key in PIPELINE_KEYS if key in values})
    model, budget = values.pop("model", None), values.pop("budget_ms", None)
    with Playback("clip.mp4") as source, closing(Outputs()) as outputs:
        session = Session(source, model, settings, outputs, budget_ms=budget)
        with session.switcher.pipeline:
            Controls(session, config_path=Path("again.toml"), other_options=values).save_settings()
    assert read_settings("again.toml") == read_settings(name)
    assert read_settings(name).keys() == tomllib.loads(Path(name).read_text()).keys()


@stored("*", under="unfinished")
def test_an_unfinished_run_is_continued(data, old, tmp_path, monkeypatch):
    words = (old / "command.txt").read_text().split()
    options = dict(pairwise(words))
    flags = {"output": "-o", "json": "--json", "csv": "--csv", "masks": "--masks"}
    places = Destinations(**{name: options.get(flag) for name, flag in flags.items()}).places
    lay_out(old, monkeypatch, tmp_path, places)
    for path in [*tmp_path.glob("*.onnx"), *tmp_path.glob("*.toml")]:
        shutil.copy(path, ".")
    assert "Skipped 1 of 2" in vulcam("run", *upgraded(words, old), "--resume").stderr
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.png", "b.png"]
    assert Path("out/a.png").read_bytes() == (old / "out/a.png").read_bytes()
    for path in (path for name, path in places.items() if name in ("json", "csv")):
        before, now = (each.read_bytes().splitlines() for each in (old / f"{path}.partial", path))
        finished = [line for line in before if b"in/b.png" not in line]
        assert b"in/a.png" in finished[-1] and now[: len(finished)] == finished
        assert now[len(finished) :] and all(b"in/b.png" in line for line in now[len(finished) :])
