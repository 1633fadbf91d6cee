"""The feet and the depth that are found for an ankle's angle and for the rig."""

from itertools import islice

import cv2
import numpy as np
import pytest

from vulcam import Detections, Pipeline, Result, Rig, load_results, save_results
from vulcam.models.coco import COCO
from vulcam.models.families.mediapipe.skeletons import BODY
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.tracking.details import COCO_IN_BODY, fitted_to
from vulcam.pipeline.tracking.tracked import Tracked


def tracked(ids, keypoints, skeleton, world=None):
    scores = np.ones(len(ids), np.float32)
    return Tracked(
        ids, Detections(scores=scores, keypoints=keypoints, world=world, skeleton=skeleton), 0, (640, 480)
    )


@pytest.fixture
def body():
    random = np.random.default_rng(0)
    keypoints = random.uniform((0, 0, 0.9), (400, 400, 1), (1, 33, 3)).astype(np.float32)
    return keypoints, random.normal(size=(1, 33, 3)).astype(np.float32)


def test_a_body_takes_the_sure_keypoints_of_its_pose_and_its_foot_moves_with_the_ankle(body):
    keypoints, world = body
    pose = keypoints[:, COCO_IN_BODY] + np.float32([3, -2, -0.1])
    pose[0, COCO.index("left_wrist")] = 9, 9, 0.1
    bodies = tracked([8, 7], keypoints.repeat(2, 0), BODY, world.repeat(2, 0))
    fitted = fitted_to(tracked([7], pose, COCO), bodies)
    assert fitted.ids == [7]
    moves = dict(zip(BODY.names, fitted.found.keypoints[0] - keypoints[0], strict=True))
    assert moves["left_ankle"] == pytest.approx([3, -2, -0.1], abs=1e-4)
    assert moves["left_heel"] == pytest.approx([3, -2, 0], abs=1e-4)
    assert not moves["left_wrist"].any() and not moves["left_thumb"].any()
    assert np.array_equal(fitted.found.world, world)


@pytest.mark.parametrize(("words", "depth"), [(("knee", "ankle", "heel", "foot"), 1), (("",), -1)])
def test_a_body_takes_the_sides_of_its_pose(body, words, depth):
    """Legs that are exchanged keep their depth. A back that was taken for a front has it reversed."""
    keypoints, world = body
    rows = [
        BODY.opposites[n] if any(word in name for word in words) else n for n, name in enumerate(BODY.names)
    ]
    wrong = tracked([1], keypoints[:, rows], BODY, world[:, rows] * np.float32([1, 1, depth]))
    fitted = fitted_to(tracked([1], keypoints[:, COCO_IN_BODY], COCO), wrong).found
    assert np.allclose(fitted.keypoints, keypoints) and np.array_equal(fitted.world, world)


@pytest.fixture(scope="module")
def pair(data):
    with open_source(data / "mocap/rendered/pair/cam1.mp4") as source:
        return [cv2.resize(frame.to_bgr(), (640, 360)) for frame in islice(source, 8)]


@pytest.mark.parametrize("outputs", [["poses"], ["objects"]], ids=str)
def test_feet_and_depth_follow_each_pose_and_change_no_list(pair, outputs):
    with Pipeline(outputs=outputs, backend="cpu") as pipeline:
        expected = [result.to_dict() for result in pipeline.stream(pair)]
        results = list(pipeline.variant(angle="left_ankle", rig=True).stream(pair))
    assert [result.to_dict() for result in results] == expected
    for result in results:
        plain = result.private.get("poses", result.poses)
        with_feet, with_depth = result.with_private().poses, result.with_private(depth=True).poses
        assert len(plain) == 2
        for pose, feet, depth in zip(plain, with_feet, with_depth, strict=True):
            assert pose.id == feet.id == depth.id
            assert np.array_equal(feet.keypoints[:17], pose.keypoints) and feet.world is None
            assert 40 < feet.angle("left_ankle") < 170
            assert depth.world.shape == (33, 3)
            assert depth["left_knee"] == pytest.approx(pose["left_knee"], abs=1e-3)


def test_slowed_footage_gives_what_it_would_at_its_real_speed(pair):
    with Pipeline(outputs=["poses"], backend="cpu") as pipeline:
        real, slowed = pipeline.tracker(), pipeline.variant(slow=4).tracker()
        for number, frame in enumerate(pair):
            assert slowed.process(frame, number / 8).to_dict() == real.process(frame, number / 32).to_dict()


def test_a_stream_solves_each_frame_once_and_as_a_rig_of_ones_own_does(pair):
    """An update has the frames that are under way drawn again."""
    with Pipeline(outputs=["poses"], rig=True, height=1.8, backend="cpu") as pipeline:
        rig, results = Rig(height=1.8), []
        for result in pipeline.stream(pair):
            pipeline.update(blur_strength=1 + result.index % 2)
            results.append(result)
    for result in results:
        assert [body.id for body in result.bodies] == [pose.id for pose in result.poses] != []
        for body, own in zip(result.bodies, rig.solve(result), strict=True):
            assert np.array_equal(body.quaternions, own.quaternions)


def test_a_saved_result_says_whether_it_is_mirrored(tmp_path):
    save_results([Result(n, n, 8, 8, mirrored=bool(n)) for n in range(2)], tmp_path / "poses.jsonl")
    assert [result.mirrored for result in load_results(tmp_path / "poses.jsonl")] == [False, True]
