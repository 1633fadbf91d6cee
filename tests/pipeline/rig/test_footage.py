"""The rig on captured motion and on footage, against their truth."""

import math

import numpy as np
import pytest

import vulcam
from benchmarks.rig import (
    aligned,
    degrees_between,
    greatest_turn,
    joints_of,
    limbs_of,
    path_errors,
    read_cmu,
    read_truth,
    solved,
    takes_of,
)
from vulcam.models.vectors import unit
from vulcam.pipeline.rig.humanoid import BONES, ROWS


def test_true_joints_give_true_limbs_and_no_flips(data):
    truth, step = read_cmu(data / "avatars/cmu_01_01.bvh")
    bodies = solved(vulcam.Rig(), takes_of(truth, step))
    joints = joints_of(bodies)
    assert degrees_between(limbs_of(joints), limbs_of(truth)).max() < 2
    assert greatest_turn(bodies) < 10
    assert path_errors(joints, truth).mean() < 0.04


def test_one_camera_finds_the_limbs_and_the_path(data):
    truth, height = read_truth(data / "mocap/rendered/solo")
    fov = math.degrees(2 * math.atan(480 / 660.66))
    with vulcam.Pipeline(rig=True, height=height, fov=fov, backend="cpu") as pipeline:
        bodies = [result.bodies[0] for result in pipeline.stream(data / "mocap/rendered/solo/cam1.mp4")]
    joints = joints_of(bodies)
    assert degrees_between(limbs_of(aligned(joints, truth)), limbs_of(truth)).mean() < 14
    assert path_errors(joints, truth).mean() < 0.15
    assert all(np.array_equal(body.offsets, bodies[0].offsets) for body in bodies)
    is_still = np.linalg.norm(np.diff(truth[:, 10:], axis=0), axis=2) < 0.003
    assert np.linalg.norm(np.diff(joints[:, 10:, ::2], axis=0), axis=2)[is_still].mean() < 0.003


def test_a_signer_has_quiet_legs_and_is_the_same_loaded_or_mirrored(data, tmp_path):
    bodies = []
    for mirror in (False, True):
        models = ["blazepose", "hands", "face-expressions"]
        with vulcam.Pipeline(
            models, outputs=["poses", "hands", "faces"], mirror=mirror, backend="cpu"
        ) as pipeline:
            vulcam.save_results(pipeline.stream(data / "video/walk.mkv", end=1), tmp_path / f"{mirror}.jsonl")
        bodies.append(solved(vulcam.Rig(), list(vulcam.load_results(tmp_path / f"{mirror}.jsonl"))))
    limbs = limbs_of(joints_of(bodies[0]))
    assert degrees_between(limbs[:, 4:], np.array([0, -1, 0])).max() < 1
    assert degrees_between(limbs[0, 2:4], limbs[-1, 2:4]).min() > 45
    twins = [
        ROWS[bone.replace("left", "right") if "left" in bone else bone.replace("right", "left")]
        for bone in BONES
    ]
    for body, image in zip(*bodies, strict=True):
        assert image.joints()[twins] * (-1, 1, 1) == pytest.approx(body.joints(), abs=0.002)
        assert image.expressions["eyeBlinkLeft"] == body.expressions["eyeBlinkRight"]


def test_a_signer_does_not_wink_and_her_lowered_hand_points_down(data):
    with vulcam.Pipeline(rig=True, outputs=(), backend="cpu") as pipeline:
        bodies = [result.bodies[0] for result in pipeline.stream(data / "video/walk.mkv")]
    assert all(body.expressions["blinkLeft"] == body.expressions["blinkRight"] for body in bodies)
    for joints in (body.joints() for body in (bodies[0], bodies[10], *bodies[70:78])):
        _, up, forwards = unit(joints[ROWS["leftMiddleDistal"]] - joints[ROWS["leftMiddleProximal"]])
        assert -up > 0.55 and forwards < 0.75


def test_legs_that_the_picture_cuts_off_are_not_invented(data):
    with vulcam.Pipeline(rig=True, backend="cpu") as pipeline:
        bodies = pipeline.process(data / "photos/pexels-fauxels-3184419.jpg").bodies
    assert len(bodies) == 5
    assert degrees_between(limbs_of(joints_of(bodies))[:, 4:], np.array([0, -1, 0])).max() < 15


def test_blazeposes_straight_limbs_measure_as_straight(data):
    with vulcam.Pipeline("blazepose", outputs=["poses"], backend="cpu") as pipeline:
        (pose,) = pipeline.process(data / "photos/pose.jpg").poses
    assert min(map(pose.angle, ["left_elbow", "right_elbow", "left_knee"])) > 160
    assert 85 < pose.angle("right_knee") < 115
    wrist, index = (pose.world[pose.skeleton.index(f"right_{name}")] for name in ("wrist", "index"))
    assert np.linalg.norm(wrist - index) < 0.12
