"""`vulcam run --cameras`, on a moment of two rendered views."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import ffmpeg
from tests.support.clips import write_clip
from tests.support.command import vulcam
from tests.support.osc import Receiver
from vulcam.models.coco import COCO
from vulcam.pipeline.live.grid import Viewport
from vulcam.pipeline.room.montage import SIZE, cells_for
from vulcam.pipeline.sinks.locks import lock_outputs

RUN = ("run", "cam1.mp4", "cam2.mp4", "--cameras", "cameras.toml", "--backend", "cpu")
FIRST, FRAMES = 24, 12


@pytest.fixture(scope="module")
def footage(data, tmp_path_factory):
    folder, rendered = tmp_path_factory.mktemp("footage"), data / "mocap/rendered"
    cut = f"-vf trim=start_frame={FIRST}:end_frame={FIRST + FRAMES},setpts=PTS-STARTPTS -crf 12"
    for name in ("cam1.mp4", "cam2.mp4"):
        ffmpeg.convert(rendered / "pair" / name, folder / name, cut)
    shutil.copyfile(rendered / "cameras.toml", folder / "cameras.toml")
    return folder


@pytest.fixture(autouse=True)
def folder(footage, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(footage, tmp_path / "take"))


def names():
    return {path.name for path in Path().iterdir()} - {"cam1.mp4", "cam2.mp4", "cameras.toml"}


def test_every_output_holds_the_same_people_in_metres(data):
    Path(ffmpeg.add_sound("cam1.mp4", "loud.mp4")).replace("cam1.mp4")
    files = "--json a.jsonl --csv a.csv --trc a.trc -o a.mp4 --reps reps.csv --plot a.svg"
    with Receiver() as receiver:
        measures = "--angle", "left_ankle", "--count", "left_knee", "--osc", receiver.address
        said = vulcam(*RUN, *files.split(), *measures).stdout
        first_take, first_person = receiver.message(), receiver.message()
    assert names() == {*files.split()[1::2]}
    assert said.splitlines() == [f"cam1.mp4: left_knee, id {id}: 0 repetitions" for id in (1, 2)]
    lines = [json.loads(line) for line in Path("a.jsonl").read_text().splitlines()]
    assert [line["frame"] for line in lines] == list(range(FRAMES))
    truth, poses = json.loads((data / "mocap/rendered/pair/truth.json").read_text()), lines[5]["poses"]
    rooms = np.array([pose["room"] for pose in poses])
    found = rooms[:, [COCO.index(name) for name in truth["names"]], :3]
    for person in truth["people"]:
        assert np.median(np.linalg.norm(found - person["joints"][FIRST + 5], axis=2), axis=1).min() < 0.06
    assert first_take.params[:2] == [0, 2]
    assert first_person.params[5:] == pytest.approx(np.ravel(lines[0]["poses"][0]["room"]), abs=1e-4)
    with Path("a.csv").open(encoding="utf-8-sig") as file:
        row = next(row for row in csv.DictReader(file) if (row["frame"], row["id"]) == ("5", "1"))
    assert float(row["nose_z"]) == rooms[0, 0, 2] and 60 < float(row["left_ankle_angle"]) < 160
    nose = np.loadtxt("a.trc", skiprows=6)[5, 2:5]
    assert nose == pytest.approx(rooms[0, 0, [1, 2, 0]], abs=2e-4)
    video = ffmpeg.probe("a.mp4")
    assert video.times == pytest.approx(ffmpeg.probe("cam1.mp4").times) and len(video.sounds) == 1


def test_what_an_effect_hides_is_hidden_in_every_view():
    vulcam(*RUN, "-o", "a.mp4", "--background", "#0000ff", "--end", 0.1)
    pictures = ffmpeg.decode("a.mp4", SIZE)
    assert len(pictures) == 3
    for cell in cells_for(2, 16 / 9, SIZE)[1:]:
        left, top, (width, height) = Viewport.of((960, 540), cell, False).shown
        is_blue = np.abs(pictures[:, top : top + height, left : left + width] - (255, 0, 0)).max(axis=3) < 30
        assert ((is_blue.mean(axis=(1, 2)) > 0.8) & (is_blue.mean(axis=(1, 2)) < 0.96)).all()


def test_an_empty_room_gives_empty_takes_and_says_so():
    for name in ("cam1.mp4", "cam2.mp4"):
        write_clip(Path(name), pictures=[np.full((108, 192, 3), 90, np.uint8)] * 2)
    Path("a-2.trc").write_text("old")
    said = vulcam(*RUN, "--json", "a.jsonl", "--csv", "a.csv", "--trc", "a.trc", "--overwrite")
    assert [json.loads(line)["poses"] for line in Path("a.jsonl").read_text().splitlines()] == [[], []]
    assert "a.trc is not written" in said.stderr and "named like its outputs: a-2.trc" in said.stderr
    assert names() == {"a.jsonl", "a.csv", "a-2.trc"} and len(Path("a.csv").read_bytes().splitlines()) == 1


@pytest.mark.parametrize(
    "option",
    [
        *("--masks m", "--mot a.txt", "--coco b.json", "--review a.html", "--mask-kind parts", "--resume"),
        *("--processes 2", "--gpus all", "--every 2", "--fov 60", "--class cup", "--osc-format poseosc"),
        "--uncover 1",
    ],
)
def test_options_that_would_be_ignored_are_refused(option):
    said = vulcam(*RUN, "--json", "a.jsonl", *option.split(), code=2).stderr
    assert f"{option.split()[0]} does not go with --cameras" in said and not names()


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("cam1.mp4 --trc a.trc", 2, "Add --cameras"),
        ("cam1.mp4 ./cam1.mp4 --cameras cameras.toml --json a", 2, "there is only cam1.mp4"),
        ("cam1.mp4 cam2.mp4 cam3.mp4 --cameras cameras.toml --json a", 3, "cam3.mp4 does not exist"),
        ("cam1.mp4 cam2.mp4 --cameras gone.toml --json a", 2, "gone.toml"),
        ("cam1.mp4 cam2.mp4 --cameras cameras.toml --trc a.csv", 2, "End its name in one of .trc"),
        ("cam1.mp4 cam2.mp4 --cameras cameras.toml --csv a --angle tail", 2, "no angle at 'tail'"),
        ("cam1.mp4 cam2.mp4 --cameras cameras.toml -o a.mp4 --effect blur --single", 2, "cannot hide"),
        ("cam1.mp4 cam2.mp4 --cameras cameras.toml --json a --csv a", 2, "Two outputs"),
        ("cam1.mp4 cam2.mp4 --cameras cameras.toml --overwrite -o cam2.mp4", 6, "is an input"),
        ("cam1.mp4 cam2.mp4 --cameras cameras.toml --overwrite --json cameras.toml", 6, "is an input"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(command, code, message):
    assert message in vulcam("run", *command.split(), "--backend", "cpu", code=code).stderr and not names()


@pytest.mark.parametrize("name", ["a.trc", "a-12.trc", "a.jsonl.partial"])
def test_nothing_is_replaced_without_overwrite(name):
    Path(name).write_text("mine")
    said = vulcam(*RUN, "--json", "a.jsonl", "--trc", "a.trc", code=6).stderr
    assert name in said and "--resume" not in said and names() == {name} and Path(name).read_text() == "mine"


def test_another_runs_output_is_left_alone():
    with lock_outputs([Path("a.trc")]):
        assert "Another run" in vulcam(*RUN, "--trc", "a.trc", "--overwrite", code=6).stderr
