"""Sides and jumps, on a generated walker who is seen from the side."""

import numpy as np
import pytest

from vulcam.models.coco import COCO
from vulcam.models.detections import Detections
from vulcam.models.families.mediapipe.skeletons import BODY
from vulcam.models.families.openmmlab.skeletons import skeleton_of
from vulcam.pipeline.tracking.limbs import limbs_of
from vulcam.pipeline.tracking.repair import MOST_FRAMES, Repairer
from vulcam.pipeline.tracking.tracked import Tracked

HEIGHT = 400
LEGS, ARMS = slice(COCO.index("left_hip"), None), slice(COCO.index("left_shoulder"), COCO.index("left_hip"))
WRIST, ANKLE = COCO.index("left_wrist"), COCO.index("left_ankle")
# For each joint: its height from the top, and how far it swings, in the person's heights.
SWINGS = {"shoulder": (0.18, 0), "elbow": (0.36, -0.05), "wrist": (0.5, -0.12)}
SWINGS |= {"hip": (0.48, 0), "knee": (0.72, 0.11), "ankle": (0.95, 0.22)}
WAYS = pytest.mark.parametrize("is_file", [True, False], ids=["file", "live"])


def walk(count, rate=30, hertz=1.0):
    """Frames x keypoints x (x, y, score)."""
    times, poses = np.arange(count) / rate, np.full((count, len(COCO), 3), 0.9, np.float32)
    for row, name in enumerate(COCO.names):
        depth, swing = SWINGS.get(name.split("_")[-1], (0.06, 0))
        swings = swing * np.sin(2 * np.pi * hertz * times) * (1 if "left" in name else -1)
        poses[:, row, 0], poses[:, row, 1] = HEIGHT * (1 + 0.8 * times + swings), HEIGHT * depth
    poses[..., :2] += np.random.default_rng(0).normal(0, 1.5, (count, len(COCO), 2))
    return poses


def repaired(poses, is_file, rate=30, run=1):
    frames, repairer, shown = [], Repairer(1), []
    for number, pose in enumerate(poses):
        found = Detections(
            scores=np.float32([0.9]), keypoints=pose[None], world=pose[None] * 2, skeleton=COCO
        )
        frames.append(Tracked([1], found, number / rate, (2000, 500)))
    for start in range(0, len(frames), run):
        count = min(run, len(frames) - start)
        seen = frames[start : start + count + MOST_FRAMES * is_file]
        repairer, done = repairer.after(seen, [MOST_FRAMES] * count if is_file else None)
        shown += done
    return np.concatenate([each.found.keypoints for each in shown]), shown


def swapped(poses, frames, limbs):
    poses = poses.copy()
    poses[frames, limbs] = poses[frames][:, COCO.opposites][:, limbs]
    return poses


@WAYS
@pytest.mark.parametrize(("rate", "hertz"), [(5, 1), (15, 1), (25, 1.5), (30, 1), (30, 2), (60, 2)])
def test_walking_and_sprinting_are_left_alone(is_file, rate, hertz):
    poses = walk(2 * rate, rate, hertz)
    np.testing.assert_array_equal(repaired(poses, is_file, rate)[0], poses)


@WAYS
@pytest.mark.parametrize("limbs", [LEGS, ARMS], ids=["legs", "arms"])
@pytest.mark.parametrize("frames", [[7], [37, 38], [23, 24]])
def test_limbs_that_trade_sides_are_exchanged_again(is_file, limbs, frames):
    truth = walk(60)
    keypoints, shown = repaired(swapped(truth, frames, limbs), is_file)
    np.testing.assert_array_equal(keypoints, truth)
    np.testing.assert_array_equal(shown[frames[0]].found.world[0], truth[frames[0]] * 2)


@WAYS
def test_legs_that_fall_together_and_come_back_exchanged_keep_their_sides(is_file):
    truth = walk(30)
    poses = swapped(truth, [7, 8], LEGS)
    poses[6, ANKLE::-2][:3] = poses[6, ANKLE + 1 :: -2][:3]
    assert np.abs(repaired(poses, is_file)[0] - truth).max() < 0.08 * HEIGHT


def test_a_file_mends_legs_that_are_wrong_from_their_crossing_on():
    truth = walk(60)
    keypoints, _ = repaired(swapped(truth, [*range(15, 21)], LEGS), is_file=True)
    np.testing.assert_array_equal(keypoints[17:], truth[17:])


@WAYS
def test_a_wrong_first_guess_gives_way_to_the_network(is_file):
    truth = np.repeat(walk(8)[-1:], 90, axis=0)  # standing in mid-stride
    keypoints, _ = repaired(swapped(truth, [0, 1, 2], LEGS), is_file)
    settled = 0 if is_file else 45
    np.testing.assert_array_equal(keypoints[settled:], truth[settled:])


@WAYS
def test_an_arm_that_jumps_to_a_neighbours_stays(is_file):
    truth = walk(40)
    poses = truth.copy()
    poses[20:23, WRIST, :2] += (0.1 * HEIGHT, -0.28 * HEIGHT)
    assert np.abs(repaired(poses, is_file)[0] - truth).max() < 0.08 * HEIGHT


@WAYS
def test_a_limb_that_was_wrong_until_it_jumped_is_taken_soon(is_file):
    poses = walk(40)
    poses[:20, WRIST, 1] -= 0.3 * HEIGHT
    settled = 20 if is_file else 24
    np.testing.assert_array_equal(repaired(poses, is_file)[0][settled:], poses[settled:])


@WAYS
@pytest.mark.parametrize("rate", [25, 30, 60])
@pytest.mark.parametrize("seconds", [0.35, 0.6])
def test_a_kick_and_a_clap_keep_their_speed(is_file, rate, seconds):
    """The foot goes a metre out and back, at up to 9 m/s. The hand stops dead from 5 m/s."""
    poses, times = np.repeat(walk(1), rate, axis=0), np.arange(rate) / rate
    poses[:, ANKLE, 0] += 0.58 * HEIGHT * np.sin(np.pi * np.clip((times - 0.2) / seconds, 0, 1)) ** 2
    poses[:, WRIST, 0] += 0.3 * HEIGHT * np.clip((times - 0.2) / 0.2, 0, 1) ** 2
    np.testing.assert_array_equal(repaired(poses, is_file, rate)[0], poses)


@WAYS
@pytest.mark.parametrize("run", [7, 100])
def test_the_bits_do_not_depend_on_how_frames_are_divided_into_runs(is_file, run):
    random = np.random.default_rng(1)
    poses = swapped(swapped(walk(100), random.choice(100, 25), LEGS), random.choice(100, 10), ARMS)
    poses[random.choice(100, 12), WRIST, 1] -= 0.3 * HEIGHT
    np.testing.assert_array_equal(repaired(poses, is_file, run=run)[0], repaired(poses, is_file)[0])


@pytest.mark.parametrize("skeleton", [COCO, BODY, skeleton_of(26), skeleton_of(133)], ids=len)
def test_each_limb_has_its_hand_or_foot_and_no_part_of_the_face(skeleton):
    rows = [row for pair in limbs_of(skeleton).rows for side in pair for row in side]
    face = ("eye", "ear", "mouth", "face")
    paired = [row for pair in skeleton.pairs for row in pair]
    assert sorted(rows) == sorted(
        row for row in paired if not any(each in skeleton.names[row] for each in face)
    )
