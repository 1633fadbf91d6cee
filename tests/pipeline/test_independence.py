"""What is drawn or written changes nothing that is found."""

import json
import re
from contextlib import chdir
from itertools import islice
from random import Random

import cv2
import numpy as np
import pandas
import pytest

from tests.support.clips import write_clip
from tests.support.command import vulcam
from vulcam import Pipeline, compare_results
from vulcam.pipeline.effect_table import BACKDROPS, EFFECTS
from vulcam.pipeline.settings import MAPS
from vulcam.pipeline.sources import open_source

DRAWN = [name for name in EFFECTS if name not in (*BACKDROPS, "classes")]


@pytest.fixture(scope="module")
def frames(data):
    with open_source(data / "video/pose_squats.mp4") as source:
        return [cv2.resize(frame.to_bgr(), (216, 384)) for frame in islice(source, 0, 75, 5)]


def assert_same(results, expected, names):
    for result, wanted in zip(results, expected, strict=True):
        for name in names:
            if name in MAPS:
                assert np.array_equal(getattr(result, name), getattr(wanted, name)), name
            else:
                assert result.to_dict().get(name) == wanted.to_dict().get(name), name


@pytest.mark.parametrize(
    "settings",
    [
        {"outputs": ["poses", "mask"]},
        {"outputs": ["objects"], "classes": ["person"]},
        {"outputs": ["faces"]},
        {"outputs": ["poses", "mask", "parts", "people"], "effect": ["blur"]},
    ],
    ids=str,
)
def test_no_effect_changes_what_is_found(data, settings):
    frames = [cv2.resize(cv2.imread(str(data / "photos/portrait.jpg")), (256, 320))] * 2
    with Pipeline(backend="cpu", **settings) as pipeline:
        expected = list(pipeline.stream(frames))
        assert any(getattr(expected[0], kind) for kind in expected[0].kinds)
        for added in [*([name] for name in DRAWN), DRAWN]:
            results = list(pipeline.variant(effect=[*pipeline.settings.effect, *added]).stream(frames))
            names = {*expected[0].to_dict(), *results[0].to_dict(), *MAPS}
            if "boxes" in added and "objects" not in settings["outputs"]:
                assert results[0].objects
                names.remove("objects")
            else:
                assert not compare_results(results, expected)
            assert_same(results, expected, names)


@pytest.mark.parametrize("seed", range(6))
def test_no_combination_of_effects_and_files_changes_another_file(data, tmp_path, seed):
    """Two people pass each other, so that there are ids to get wrong."""

    def files_of(name, options):
        command = f"run clip.mp4 --backend cpu {' '.join(options)}".replace("NAME", name)
        vulcam(*command.split())
        files = {
            path.suffix: path.read_text() for path in tmp_path.glob(f"{name}.*") if path.suffix != ".mp4"
        }
        if ".jsonl" in files:  # `boxes` adds the list of objects.
            files[".jsonl"] = [json.loads(line)["poses"] for line in files[".jsonl"].splitlines()]
        if ".csv" in files:
            files[".csv"] = pandas.read_csv(f"{name}.csv")[["frame", "id", "nose_x"]].dropna().values.tolist()
        return files

    with open_source(data / "mocap/rendered/pair/cam3.mp4") as source:
        pictures = [cv2.resize(frame.to_bgr(), (480, 270)) for frame in islice(source, 24, 60, 6)]
    write_clip(tmp_path / "clip.mp4", len(pictures), (480, 270), pictures=pictures, rate=5)
    random = Random(seed)
    tables = ["--json NAME.jsonl", "--csv NAME.csv", "--mot NAME.txt"]
    base = [["", "--single", "--person 2"][seed % 3], *random.sample(tables, 2)]
    effects = [f"--effect {name}" for name in random.sample([*DRAWN, "blur", "replace"], 3)]
    added = random.sample(
        [*(each for each in tables if each not in base), "--masks m", "--count left_knee"], 2
    )
    with chdir(tmp_path):
        alone, together = files_of("a", base), files_of("b", [*base, *added, "-o b.mp4", *effects])
    assert len(alone) == 2 and all(alone.values())
    assert {suffix: together[suffix] for suffix in alone} == alone


@pytest.mark.parametrize("effect", BACKDROPS)
def test_hiding_the_room_changes_only_the_mask(frames, effect):
    with Pipeline(backend="cpu", outputs=["poses", "objects"]) as pipeline:
        hidden = pipeline.variant(effect=effect).stream(frames[:2])
        assert_same(hidden, pipeline.stream(frames[:2]), ["poses", "objects"])


@pytest.mark.parametrize(
    ("model", "settings", "outputs"),
    [
        (None, {}, ["poses", "objects", "mask", "parts", "people"]),
        (None, {"effect": "blur", "size": 257}, ["poses", "objects", "mask"]),
        (["selfie", "yolox-nano"], {"effect": "blur"}, ["objects", "mask"]),
        ("blazepose", {"min_score": 1}, ["poses", "mask"]),
    ],
    ids=str,
)
def test_no_output_changes_another(frames, model, settings, outputs):
    with Pipeline(model, backend="cpu", outputs=outputs, **settings) as pipeline:
        together = list(pipeline.stream(frames[:2]))
        for name in outputs:
            assert_same(pipeline.variant(outputs=[name]).stream(frames[:2]), together, [name])


def test_poses_that_only_single_needs_for_a_mask_change_no_hand(data):
    with Pipeline(["hands", "selfie"], backend="cpu", outputs="hands", single=True) as pipeline:
        plain, blurred = (
            [*pipeline.variant(effect=effect).stream(data / "video/walk.mkv", end=0.1)]
            for effect in ((), "blur")
        )
    assert all(each.hands for each in plain)
    assert_same(blurred, plain, ["hands"])


def test_a_model_that_only_an_effect_needs_stays_private(frames):
    with Pipeline(["blazepose", "yolox-nano"], backend="cpu", outputs="objects") as pipeline:
        result = pipeline.variant(effect="skeleton").process(frames[0])
        assert result.to_dict() == pipeline.process(frames[0]).to_dict()
    assert not result.poses and len(result.with_private().poses) == 1
    assert not np.array_equal(result.rendered, frames[0])


@pytest.mark.parametrize("base", ["", "--class person"])
def test_no_option_of_run_changes_another_file(frames, tmp_path, base):
    def run(name, options):
        command = f"run clip.mp4 --backend cpu {base} --json {name}.jsonl --mot {name}.txt {options}"
        printed = vulcam(*command.split()).stdout
        lines = [json.loads(line) for line in (tmp_path / f"{name}.jsonl").read_text().splitlines()]
        if "boxes" in options and not base:
            assert all(line.pop("objects") for line in lines)
        return lines, (tmp_path / f"{name}.txt").read_text(), printed

    write_clip(tmp_path / "clip.mp4", len(frames), (216, 384), pictures=frames, rate=6)
    with chdir(tmp_path):
        lines, tracks, _ = run("alone", "")
        counted = run("counted", "--count left_knee:130:150")
        assert tracks and counted[:2] == (lines, tracks) and re.search("id 1: [1-9]", counted[2])
        more = "-o a.mp4 --effect boxes --effect skeleton --effect anonymise --masks m --mask-kind people"
        assert run("all", f"--count left_knee:130:150 --csv a.csv {more}") == counted
