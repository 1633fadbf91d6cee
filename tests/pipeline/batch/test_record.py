"""The resume record: what it holds, which runs it lets continue, and those of earlier releases."""

import json
import shutil
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.command import vulcam
from tests.support.models import pose_model
from tests.support.records import lay_out
from vulcam import Pipeline
from vulcam.models.card import Card
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.description import describe_run
from vulcam.pipeline.batch.migration import from_0_1
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.batch.record import RecordEntry, ResumeRecord
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.span import WHOLE

# What 0.1.0 left after this command, with the inputs' paths in its record made relative.
OLD_RUN = Path(__file__).parent / "run-0.1.0"
COMMAND = (
    "run in --backend cpu --size 65 --min-score 0 --max-poses 1 --end 9 "
    "--json poses.jsonl --masks masks --mask-kind parts --resume"
)


def describe(*models, kind=Settings, **settings):
    model_set = SimpleNamespace(named=[SimpleNamespace(model=model) for model in models])
    networks = [SimpleNamespace(family=family) for family in model_set.named]
    return describe_run(
        SimpleNamespace(
            settings=kind(**settings),
            _model_set=model_set,
            _resolved=SimpleNamespace(skeleton=None, finders=[SimpleNamespace(essential_networks=networks)]),
        ),
        WHOLE,
        "mask",
    )


def test_a_description_holds_the_models_and_only_what_was_changed():
    described = describe(pose_model(), size=(65, 33), smooth=True, backend="cpu", background=Path("a.jpg"))
    assert described.settings == {"size": [65, 33], "background": "a.jpg"}
    (model,) = described.models
    assert (model.card["mean"], model.card["outputs"]["person"]) == ([127.5] * 3, "segments")


def test_new_settings_and_card_keys_change_no_description():
    @dataclass(frozen=True)
    class LaterSettings(Settings):
        novelty: int = 100

    @dataclass(frozen=True)
    class LaterCard(Card):
        novelty: tuple = ()

    model = pose_model()
    later = replace(model, card=LaterCard(**asdict(model.card)))
    assert describe(later, kind=LaterSettings, size=65) == describe(model, size=65)


def test_differences_are_named(tmp_path):
    first, second = replace(pose_model(), name="a.onnx"), replace(pose_model(seed=1), name="b.onnx")
    assert describe(first).differences(describe(replace(first, name="renamed.onnx"))) is None
    assert describe(first, second).differences(describe(second, first)) == "--model a.onnx --model b.onnx"
    assert "other weights" in describe(first).differences(describe(replace(second, name="a.onnx")))
    assert (
        describe(first, size=65).differences(describe(first, mirror=True)) == "size = 65, the default mirror"
    )
    (room := tmp_path / "room.jpg").write_bytes(b"1")
    before = describe(first, background=room)
    room.write_bytes(b"22")
    assert before.differences(describe(first, background=room)) == "another background"


def test_a_run_adds_nothing_to_a_record_that_another_has_taken_over(tmp_path):
    first, second = (ResumeRecord({"masks": tmp_path}) for _ in range(2))
    first.begin(describe(size=65), [])
    second.begin(describe(size=129), [])
    first.add(RecordEntry("a"))
    second.add(RecordEntry("b"))
    assert [entry.input for entry in second.entries()] == ["b"]


@pytest.fixture
def old_record(data, tmp_path, monkeypatch):
    return lay_out(OLD_RUN, monkeypatch, tmp_path, {"json": Path("poses.jsonl"), "masks": Path("masks")})


@pytest.mark.parametrize("folder", ["in", "renamed"])
def test_a_run_of_0_1_0_is_continued(old_record, folder):
    Path("in").rename(folder)
    shutil.copy(f"{folder}/a.png", f"{folder}/c.png")
    command = COMMAND.replace("run in", f"run {folder}").split()
    assert "Skipped 2 of 3" in vulcam(*command, "--model", "bodypix").stderr
    rows = Path("poses.jsonl").read_bytes()
    assert rows.startswith((OLD_RUN / "poses.jsonl").read_bytes()) and rows.count(b"\n") == 3
    heading = json.loads(old_record.read_text().splitlines()[0])
    assert (heading["version"], heading["models"][0]["name"]) == (1, "bodypix-mobilenet-075")
    assert heading["settings"] == {"size": 65, "max_poses": 1, "min_score": 0, "end": 9, "mask_kind": "parts"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--model bodypix-mobilenet-050", "begun with --model bodypix. "),
        ("--model bodypix --stride 8", "begun with --model bodypix. "),
        ("--model bodypix --size 129", "begun with size = 65. "),
        ("--model bodypix --mask-kind mask", 'begun with mask_kind = "parts". '),
    ],
)
def test_a_run_of_0_1_0_is_not_continued_with_other_models_or_settings(old_record, options, words):
    before = old_record.read_bytes()
    assert words in vulcam(*COMMAND.split(), *options.split(), code=6).stderr
    assert old_record.read_bytes() == before
    assert Path("poses.jsonl").read_bytes() == (OLD_RUN / "poses.jsonl").read_bytes()


def test_0_1_0s_heading_for_a_model_of_ones_own():
    model, other = pose_model(), pose_model(seed=1)
    heading = json.loads((OLD_RUN / "record.jsonl").read_text().splitlines()[0])
    for old, new in {
        "2904164602": str(zlib.crc32(model.proto.SerializeToString(deterministic=True))),
        "background=None": "background=PosixPath('room.jpg')",
        "mask_threshold=0.4": f"mask_threshold={np.float64(0.5)!r}",
        "end=9.0": "end=inf",
    }.items():
        heading = heading.replace(old, new)
    migrated = from_0_1(heading, [model], describe(model))
    assert migrated.models[0].checksum == describe(model).models[0].checksum
    assert (migrated.settings["background"], migrated.settings["mask_threshold"]) == ("room.jpg", 0.5)
    assert "end" not in migrated.settings
    assert from_0_1(heading, [other], describe(other)).differences(describe(other)) == "another model or card"


@pytest.fixture
def run_of_0_2(data, tmp_path, monkeypatch):
    """0.2.0 was stopped after the first of two pictures, in `vulcam run in --json poses.jsonl`."""
    return lay_out(OLD_RUN.with_name("run-0.2.0"), monkeypatch, tmp_path, {"json": Path("poses.jsonl")})


def resume(*options, code=0):
    return vulcam(
        "run", "in", "--json", "poses.jsonl", "--backend", "cpu", "--resume", *options, code=code
    ).stderr


def change_settings(record, **settings):
    heading, *entries = record.read_text().splitlines(keepends=True)
    record.write_text(json.dumps(json.loads(heading) | {"settings": settings}) + "\n" + "".join(entries))


def test_tinypose_continues_a_default_run_of_0_2(run_of_0_2):
    before = Path("poses.jsonl.partial").read_bytes().splitlines()[0]
    assert "(--model tinypose)" in resume("--model", "posenet", code=6)
    assert "Skipped 1 of 2" in resume("--model", "tinypose")
    rows = Path("poses.jsonl").read_bytes()
    assert rows.startswith(before) and rows.count(b"\n") == 2


def test_a_run_of_0_2_keeps_its_limit_each_time_that_it_is_resumed(run_of_0_2):
    assert "begun with max_poses = 10" in resume("--model", "tinypose", "--max-poses", 5, code=6)
    with Pipeline("tinypose", backend="cpu") as pipeline:
        for skipped in (1, 2):
            report = Batch(["in"], Destinations(json="poses.jsonl"), resume=True).run(pipeline)
            assert (report.skipped, report.pipeline.settings.max_poses) == (skipped, 10)
        report = Batch(["in"], Destinations(json="poses.jsonl"), overwrite=True).run(pipeline)
        assert report.pipeline.settings.max_poses == 100


@pytest.mark.parametrize(
    ("recorded", "options"),
    [
        ({}, "--max-poses 10"),
        ({"max_poses": 100}, ""),
        ({"effect": ["anonymise"]}, "--effect anonymise"),
    ],
)
def test_a_run_of_0_2_is_continued_with_the_options_that_it_was_given(run_of_0_2, recorded, options):
    change_settings(run_of_0_2, **recorded)
    assert "Skipped 1 of 2" in resume("--model", "tinypose", *options.split())


def test_the_default_model_and_a_stand_in_are_never_mixed(data, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(OLD_RUN / "in", tmp_path / "in").parent)
    shutil.copytree(
        data / "models/mediapipe",
        "few/mediapipe",
        ignore=lambda _, names: [each for each in names if "pose" not in each],
    )
    assert "Using blazepose" in resume("--model-dir", "few")
    before = Path("poses.jsonl").read_bytes()
    shutil.copy("in/a.png", "in/c.png")
    assert "--model blazepose" in resume(code=6)
    assert "with 17 keypoints" in resume("--model", "blazepose", code=6)
    assert Path("poses.jsonl").read_bytes() == before
    assert "Skipped 2 of 3" in resume("--model-dir", "few")
