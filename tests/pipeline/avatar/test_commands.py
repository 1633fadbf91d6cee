"""`--animation` and `--vmc` on the command line."""

from itertools import islice
from pathlib import Path

import av
import pytest

from tests.support.bodies import posed
from tests.support.clips import write_clip
from tests.support.command import vulcam
from tests.support.models import save_pose_model
from tests.support.vmc import Stage
from vulcam.pipeline.measurer import Measurements, Measurer


@pytest.fixture
def cast(tmp_path, monkeypatch):
    """The ids of those who are in every frame. The solver is left out."""

    def measure(self, result, settings, *, solves_rig):
        return Measurements({}, [posed(id, (id, 1, 0)) for id in ids if solves_rig])

    ids = [1, 2]
    monkeypatch.setattr(Measurer, "measure", measure)
    monkeypatch.chdir(tmp_path)
    save_pose_model(tmp_path)
    for name in ("a.mp4", "b.mp4"):
        write_clip(tmp_path / name, 20)
    return ids


def command(words, code=0):
    return vulcam(*words.split(), "--model", "pose.onnx", "--backend", "cpu", "--size", 65, code=code).stderr


def written(folder="out"):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).iterdir()}


@pytest.mark.parametrize("verb", ["run", "live --no-window"])
def test_everyone_gets_a_file_and_a_port(cast, verb):
    with Stage(2) as first, Stage(2) as second:
        command(f"{verb} a.mp4 --animation out/a.bvh --vmc {first.address} --vmc {second.address}")
        for stage in (first, second):
            assert [each.joint("Hips")[0] for each in stage.marionettes()] == [-1, -2]
    assert written().keys() == {"a.bvh", "a-2.bvh"}


def test_a_settings_file_may_name_the_receiver(cast):
    with Stage(2) as stage:
        Path("my.toml").write_text(f'vmc = "{stage.address}"')
        command("run a.mp4 --config my.toml")
        assert len(stage.marionettes()[0].times) == 20


@pytest.mark.parametrize(("folder", "suffix"), [("out/", ".glb"), ("out.vrma/", ".vrma")])
def test_several_inputs_fill_a_folder_and_can_be_resumed(cast, folder, suffix):
    command(f"run a.mp4 b.mp4 --animation {folder}")
    before = written(folder)
    assert before.keys() == {stem + suffix for stem in ("a", "a-2", "b", "b-2")}
    Path(folder, f"b-2{suffix}").unlink()
    assert "Skipped 1 of 2" in command(f"run a.mp4 b.mp4 --animation {folder} --resume")
    after = written(folder)
    assert [name[0] for name in before if after[name] != before[name]] == ["b", "b"]


@pytest.mark.parametrize("verb", ["run", "live --no-window"])
def test_a_file_named_like_a_further_persons_stops_it_at_once(cast, verb):
    Path("a-7.bvh").write_text("mine")
    assert "a-7.bvh exists" in command(f"{verb} a.mp4 --animation a.bvh", 6)
    assert [path.read_text() for path in Path().glob("*.bvh*")] == ["mine"]


def test_overwriting_removes_our_own_stale_files_and_no_others(cast):
    command("run a.mp4 --animation out/a.bvh")
    Path("out/a-7.bvh").write_text("mine")
    cast[1] = 3
    assert "a-7.bvh" in command("run a.mp4 --animation out/a.bvh --overwrite")
    assert written().keys() == {"a.bvh", "a-3.bvh", "a-7.bvh"}


def test_an_empty_clip_is_said_and_costs_no_other_output(cast):
    cast.clear()
    assert "Nobody was seen in a.mp4" in command("run a.mp4 --animation out/a.glb --json out/a.jsonl")
    assert written().keys() == {"a.jsonl"}


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("run a.mp4 --animation a.fbx", ".glb .vrma .bvh"),
        ("live a.mp4 --no-window --animation a.fbx", ".glb .vrma .bvh"),
        ("run a.mp4 b.mp4 --animation a.glb", "names a folder"),
        ("run a.mp4 a-2.mp4 --animation out/", "further person"),
        ("live a.mp4 b.mp4 --no-window --animation a.glb", "one source"),
        ("run a.mp4 --vmc 39539", "HOST:PORT"),
    ],
)
def test_what_cannot_work_is_refused(cast, words, advice):
    Path("a-2.mp4").write_bytes(Path("a.mp4").read_bytes())
    assert advice in command(words, 2)


@pytest.mark.parametrize(
    ("options", "raised", "lowered"), [((), "Left", "Right"), (("--mirror",), "Right", "Left")]
)
def test_a_real_persons_raised_left_hand_is_the_avatars_left(data, tmp_path, options, raised, lowered):
    with av.open(data / "video/walk.mkv") as clip:  # She raises her right hand, so her reflection its left.
        pictures = [
            each.to_ndarray(format="bgr24")[:, ::-1].copy() for each in islice(clip.decode(video=0), 10, 14)
        ]
    clip = write_clip(tmp_path / "a.mp4", pictures=pictures, rate=30)
    with Stage(1) as stage:
        vulcam("run", clip, "--vmc", stage.address, "--single", "--backend", "cpu", *options)
        (avatar,) = stage.marionettes()
    assert len(avatar.times) == 4
    assert (
        avatar.joint(f"{raised}MiddleDistal")[1]
        > avatar.joint("Chest")[1]
        > avatar.joint(f"{lowered}MiddleDistal")[1]
    )
    assert avatar.joint("LeftHand")[0] < avatar.joint("Hips")[0] < avatar.joint("RightHand")[0]
    assert {"Blink_L", "A", "JawOpen"} < avatar.weights.keys()
