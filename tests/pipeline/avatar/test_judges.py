"""Khronos's validator, three.js and three-vrm read the files."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.bodies import TIMES, dancing, farthest, frame, posed, record, record_dance
from vulcam.pipeline.avatar.mannequin import capsules_of
from vulcam.pipeline.rig.humanoid import BONES, OFFSETS, PARENTS, ROWS

JUDGES = Path(__file__).parents[2] / "judges"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (JUDGES / "node_modules").is_dir()),
    reason="they need Node.js (then run `npm install` in tests/judges)",
)


def play(file, times, *avatar):
    report = json.loads(
        subprocess.check_output(["node", JUDGES / "play.js", file, json.dumps(times), *avatar])
    )
    assert report["warnings"] == []
    if file.suffix != ".bvh":
        assert (report["issues"]["numErrors"], report["issues"]["numWarnings"]) == (0, 0), report["issues"]
    return report


@pytest.mark.parametrize("suffix", [".glb", ".vrma", ".bvh"])
def test_every_joint_is_where_we_put_it(tmp_path, suffix):
    report = play(record_dance(tmp_path / f"dance{suffix}"), TIMES)
    assert report["duration"] == pytest.approx(6)
    assert farthest(report["frames"], map(dancing, TIMES)) < 0.001


def test_the_mannequin_moves_with_its_bones_and_stands_on_the_floor(tmp_path):
    report = play(record_dance(tmp_path / "dance.glb"), TIMES)
    assert np.array(report["rest"]["box"])[:, 1] == pytest.approx([0, dancing(0).height], abs=0.005)
    for found, body in zip(report["frames"], map(dancing, TIMES), strict=True):
        bones, ends, radii = capsules_of(body)
        ends, radii = body.joints()[bones, None] + ends @ body.orientations()[bones].mT, radii[:, None, None]
        box = np.array([(ends - radii).min(axis=(0, 1)), (ends + radii).max(axis=(0, 1))])
        assert np.array(found["box"]) == pytest.approx(box, abs=0.01)


def test_three_vrm_moves_an_avatar_of_other_proportions_likewise(tmp_path, data):
    report = play(record_dance(tmp_path / "dance.vrma"), TIMES, data / "avatars/skeleton.vrm")
    rest, offsets = report["rest"]["joints"], OFFSETS.copy()
    for bone, joint in rest.items():
        offsets[ROWS[bone]] = np.subtract(joint, rest[BONES[PARENTS[ROWS[bone]]]] if ROWS[bone] else 0)
    scale = offsets[0, 1] / dancing(0).offsets[0, 1]  # Shorter legs take shorter steps.
    bodies = [replace(body, offsets=offsets, position=body.position * scale) for body in map(dancing, TIMES)]
    assert len(rest) == 22
    assert farthest(report["frames"], bodies, rest) < 0.001
    for found, body in zip(report["frames"], bodies, strict=True):
        assert found["weights"] == pytest.approx(
            {x: body.expressions[x] for x in ("happy", "blink")}, abs=1e-3
        )
    assert report["custom"] == ["jawOpen"]


def test_three_vrm_turns_the_gaze_to_the_persons_left(tmp_path, data):
    body = posed(expressions={"blink": 0.0}, leftEye=(0, 20, 0), rightEye=(0, 20, 0))
    file = record(tmp_path / "look.vrma", [frame(0, body), frame(0.1, body)])
    assert play(file, [0], data / "avatars/skeleton.vrm")["frames"][0]["gaze"] == pytest.approx(
        [20, 0], abs=0.01
    )


@pytest.mark.parametrize("suffix", [".glb", ".vrma"])
def test_one_picture_without_a_face_is_valid_too(tmp_path, suffix):
    body = posed(leftUpperArm=(0, 0, 80))
    assert farthest(play(record(tmp_path / f"a{suffix}", [frame(0, body)]), [0])["frames"], [body]) < 0.001
