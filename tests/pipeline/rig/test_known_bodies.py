"""The rig, on what cameras would show of bodies whose every bone is known."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rig import degrees_between, joints_of, limbs_of, solved
from tests.support.bodies import dancing, posed, turned
from tests.support.filming import degrees_apart, filmed, standing, take_of
from vulcam import Pose, Result, Rig, UsageError
from vulcam.models.coco import SIDES
from vulcam.models.families.mediapipe.skeletons import BODY
from vulcam.models.vectors import unit
from vulcam.pipeline.rig.humanoid import BONES, FINGERS, OFFSETS, ROWS, finger_bones

DESK = {"place": (0, 1.5, 0.75)}
LEGS = [side + bone for side in SIDES for bone in ("UpperLeg", "LowerLeg", "Foot")]
# The left hand is raised with its palm to the front. Its index finger points, and the others are curled.
POINTING = {"leftUpperArm": (-90, -20, -60), "leftLowerArm": (0, -130, 0)} | {
    bone: (0, 0, -70) for finger in FINGERS[2:] for bone in finger_bones("left", finger)
}


def joint(body, bone):
    return body.joints()[ROWS[bone]]


def limb_error(body, truth):
    return degrees_between(*limbs_of(joints_of([body, truth]))).mean()


def turn_of(body, bone):
    return np.degrees(2 * np.arccos(min(abs(body.rotations[bone][3]), 1)))


def test_a_t_pose_has_no_rotations():
    (body,) = Rig(1.7).solve(take_of(posed()))
    assert degrees_apart(body, posed(), BONES) < 2
    assert body.position == pytest.approx(OFFSETS[0], abs=0.01)
    assert (body.id, body.expressions, body.height) == (1, {}, pytest.approx(1.7, abs=0.01))


@pytest.mark.parametrize("hips", [(0, 0, 0), (0, 180, 0), (0, 70, 0), (180, 0, 0), (90, 0, 0)])
def test_every_bone_is_found_with_its_twist(hips):
    truth = standing(
        (0, 2, 0),
        hips=hips,
        neck=(0, 20, 0),
        head=(0, 20, 0),
        leftUpperArm=(-50, -10, -20),
        leftLowerArm=(0, -80, 0),
        rightLowerArm=(40, 0, 0),
        rightHand=(0, 0, 40),
        rightIndexProximal=(0, 0, 60),
        rightIndexIntermediate=(0, 0, 90),
        rightIndexDistal=(0, 0, 60),
        leftLittleProximal=(0, 20, 0),
        leftUpperLeg=(-30, 25, 0),
        leftLowerLeg=(70, 0, 0),
        rightUpperLeg=(25, 0, 0),
        rightFoot=(30, 0, 0),
    )
    (body,) = Rig().solve(take_of(truth))
    # No keypoint shows a shrug, or which half of a straight arm has twisted.
    assert degrees_apart(body, truth, set(BONES) - {"leftShoulder", "rightShoulder", "rightUpperArm"}) < 5
    assert body.position == pytest.approx(truth.position, abs=0.02)


def test_joints_keep_within_human_limits():
    truth = standing(leftLowerLeg=(-25, 0, 0), head=(0, 150, 0), leftIndexIntermediate=(0, 0, 60))
    (body,) = Rig().solve(take_of(truth))
    assert turn_of(body, "leftLowerLeg") < 12 and turn_of(body, "leftUpperLeg") < 10
    assert turn_of(body, "neck") + turn_of(body, "head") < 95
    assert turn_of(body, "leftIndexIntermediate") < 1


def test_a_take_measures_each_person_once():
    rig, tall = Rig(), replace(standing(), offsets=OFFSETS * 1.15)
    (first,), (later,) = rig.solve(take_of(tall)), rig.solve(take_of(standing(), 300))
    assert first.height == pytest.approx(1.7 * 1.15, abs=0.03)
    assert np.array_equal(first.offsets, later.offsets)


@pytest.mark.parametrize("has_world", [True, False])
def test_one_camera_sees_which_arm_is_raised(has_world):
    truth = standing(leftUpperArm=(0, 0, 60), rightLowerArm=(0, 60, 0))
    (body,) = Rig().solve(filmed(truth, has_world=has_world))
    assert limb_error(body, truth) < (7 if has_world else 14)
    assert joint(body, "leftHand")[1] > joint(body, "head")[1] and joint(body, "leftHand")[0] > 0.3
    assert body.position == pytest.approx(truth.position, abs=0.05)


@pytest.mark.parametrize(("height", "down"), [(1.1, 0), (2.6, 25), (0.3, -10)])
def test_a_tilted_camera_sees_an_upright_person_cross_a_level_floor(height, down):
    path = [(index / 60 - 0.7, 0.94, -index / 45) for index in range(90)]
    frames = [filmed(standing(at), index, place=(0, height, 3.5), down=down) for index, at in enumerate(path)]
    first, *_, last = solved(Rig(1.7), frames)
    assert degrees_apart(last, standing(), ["hips"]) < 4
    assert last.position - first.position == pytest.approx(np.subtract(path[-1], path[0]), abs=0.15)


def test_someone_on_a_higher_floor_tilts_nobody():
    def frame(index):
        below = filmed(standing((index / 60 - 1.5, 0.94, 0)), index, place=(0, 1.5, 7))
        above = filmed(replace(standing((1.5, 2.4, -1)), id=2), index, place=(0, 1.5, 7))
        return replace(below, poses=below.poses + above.poses)

    rig = Rig()
    *_, bodies = (rig.solve(frame(index)) for index in range(60))
    assert [body.id for body in bodies] == [1, 2]
    assert max(degrees_apart(body, standing(), ["hips"]) for body in bodies) < 4


def test_the_height_and_the_lens_give_the_scale():
    frames = [filmed(standing((index / 60, 0.94, 0)), index) for index in range(60)]
    usual, small = (solved(rig, frames)[-1] for rig in (Rig(), Rig(height=0.85)))
    assert small.position == pytest.approx(usual.position / 2, abs=0.03)
    frames = [filmed(standing((0, 0.94, -index / 30)), index) for index in range(90)]
    usual, narrow = (solved(rig, frames)[-1] for rig in (Rig(), Rig(fov=35)))
    assert narrow.position[2] == pytest.approx(2 * usual.position[2], rel=0.15)


def test_planted_feet_stay_on_their_spot_through_a_noisy_squat():
    random, frames = np.random.default_rng(0), []
    for index in range(60):
        bend = 50 * np.sin(index / 19)
        bends = zip(LEGS, (-bend, 2 * bend, -bend) * 2, strict=True)
        truth = standing(**{bone: (degrees, 0, 0) for bone, degrees in bends})
        drift = joint(truth, "leftFoot") - (0.09, 0.08, 0)
        result = filmed(replace(truth, position=truth.position - drift), index)
        result.poses[0].keypoints[:, :2] += random.normal(0, 0.6, (33, 2))
        result.poses[0].world[:] += random.normal(0, 0.02, (33, 3))
        frames.append(result)
    joints = joints_of(solved(Rig(), frames))
    assert np.ptp(joints[:, 6, 1]) > 0.2
    assert np.ptp(joints[:, 10:, ::2], axis=0).max() < 0.02
    assert joints[:, 10:, 1] == pytest.approx(0.08, abs=0.025)


def test_a_jump_leaves_the_floor_and_lands():
    lifts = [max(0.35 - 4.9 * (index / 30 - 1) ** 2, 0) for index in range(55)]
    bodies = solved(Rig(), [filmed(standing((0, 0.94 + lift, 0)), index) for index, lift in enumerate(lifts)])
    assert [body.position[1] - 0.94 for body in bodies] == pytest.approx(lifts, abs=0.06)


@pytest.mark.parametrize("has_world", [True, False])
def test_someone_at_a_desk_is_upright_with_quiet_legs_and_hanging_arms(has_world):
    random, frames = np.random.default_rng(0), []
    for index in range(60):
        result = filmed(standing(spine=(0, 0, 6 * np.sin(index / 8))), index, has_world=has_world, **DESK)
        # A model puts what it cannot see along the picture's edge.
        keypoints = result.poses[0].keypoints
        is_out = keypoints[:, 2] < 0.5
        keypoints[is_out] = random.uniform((400, 690, 0), (900, 719, 0.7), (is_out.sum(), 3))
        frames.append(result)
    bodies = solved(Rig(), frames)
    joints = joints_of(bodies)
    assert degrees_between(limbs_of(joints)[:, 4:], np.array([0, -1, 0])).max() < 1
    assert degrees_between(limbs_of(joints)[:, :4], np.array([0, -1, 0])).max() < 25
    assert np.ptp(joints[:, 0, 0]) > 0.05 > 2 * np.ptp([body.position[0] for body in bodies])
    assert joints[:, 10:, 1] == pytest.approx(0.08, abs=0.015)


def test_a_hand_without_its_elbow_is_raised_and_eases_down_when_it_leaves():
    truth = standing(**POINTING)
    frames = [filmed(truth, index, hands=["left"], **DESK) for index in range(10)]
    frames += [filmed(standing(), index, **DESK) for index in range(10, 70)]
    assert frames[0].poses[0]["left_elbow"][2] < 0.3 < frames[0].poses[0]["left_wrist"][2]
    bodies = solved(Rig(), frames)
    # The picture shows the line on which the wrist lies, but not how far along it.
    assert (
        degrees_between(*(unit(joint(each, "leftHand") - DESK["place"]) for each in (bodies[9], truth))) < 5
    )
    assert degrees_apart(bodies[9], truth, ["leftHand", *finger_bones("left", "Index")]) < 20
    assert turn_of(bodies[9], "leftRingIntermediate") > 50 > 30 > turn_of(bodies[-1], "leftRingIntermediate")
    heights = joints_of(bodies)[9:, 4, 1]
    assert heights[-1] < 0.9 and np.diff(heights).min() > -0.08


def test_a_hand_or_a_face_alone_gives_a_body():
    result = filmed(standing(head=(0, 30, 0), **POINTING), hands=["left"], shapes={"jawOpen": 0.5}, **DESK)
    (hand,) = Rig().solve(replace(result, poses=[], faces=[], hands=[replace(result.hands[0], owner=None)]))
    assert turn_of(hand, "leftRingIntermediate") > 50 > 10 > turn_of(hand, "leftIndexIntermediate")
    assert joint(hand, "leftHand")[1] > 1.2 > 0.9 > joint(hand, "rightHand")[1]
    (face,) = Rig().solve(replace(result, poses=[], hands=[]))
    assert degrees_apart(face, standing(head=(0, 30, 0)), ["hips", "head"]) < 3
    assert face.expressions["jawOpen"] == 0.5


def test_a_hand_without_an_owner_is_used_only_at_the_wrist():
    result = filmed(standing(**POINTING), hands=["left"])
    near = replace(result.hands[0], owner=None)
    far = replace(near, keypoints=near.keypoints - (400, 0, 0), box=near.box - (400, 0, 400, 0))
    curls = [
        turn_of(Rig().solve(replace(result, hands=[hand]))[0], "leftRingIntermediate") for hand in (near, far)
    ]
    assert curls[0] > 50 > 30 > curls[1]


def test_a_flat_hand_stays_flat_though_its_world_points_curl():
    flat = standing(leftUpperArm=POINTING["leftUpperArm"], leftLowerArm=POINTING["leftLowerArm"])
    result = filmed(flat, hands=["left"], **DESK)
    result.hands[0].world[5:, 2] -= np.tile([0, 0.01, 0.025, 0.045], 4)
    (body,) = Rig().solve(result)
    assert max(turn_of(body, bone) for finger in FINGERS[1:] for bone in finger_bones("left", finger)) < 10


@pytest.mark.parametrize("bulge", [-0.045, 0.045])
@pytest.mark.parametrize("arm", [(90, 0, -75), (0, 0, 0), (-90, 0, 40)])
def test_a_flat_hand_keeps_its_direction_though_its_world_points_bulge_at_the_knuckles(arm, bulge):
    truth = standing(leftUpperArm=arm)
    result = filmed(truth, hands=["left"])
    result.hands[0].world[5:, 2] += bulge * np.tile([1, 0.55, 0.25, 0], 4)
    (body,) = Rig().solve(result)
    ways = (unit(joint(each, "leftMiddleDistal") - joint(each, "leftHand")) for each in (body, truth))
    assert degrees_between(*ways) < 6


@pytest.mark.parametrize(
    ("seen", "shown"),
    [((0.6, 0.4), (0.4, 0.4)), ((0.1, 0.3), (0.1, 0.1)), ((0.7, 0.7), (0.7, 0.7)), ((0.2, 0.6), (0.2, 0.6))],
)
def test_eyelids_move_together_unless_one_clearly_winks(seen, shown):
    names = "eyeBlinkLeft", "eyeBlinkRight"
    (body,) = Rig().solve(filmed(standing(), shapes=dict(zip(names, seen, strict=True)), **DESK))
    assert [body.expressions[name] for name in names] == pytest.approx(shown)
    assert (body.expressions["blinkLeft"] == body.expressions["blinkRight"]) == (shown[0] == shown[1])


def test_expressions_gaze_and_head_come_from_the_face_and_relax_without_it():
    rig, truth = Rig(), standing(head=(15, -25, 10))
    shapes = {"eyeBlinkLeft": 0.7, "jawOpen": 0.7, "eyeLookOutLeft": 0.6, "eyeLookInRight": 0.6}
    (body,) = rig.solve(filmed(truth, shapes=shapes, **DESK))
    shown = {name: value for name, value in body.expressions.items() if value}
    assert shown == pytest.approx({**shapes, "blinkLeft": 1, "aa": 1})
    assert degrees_apart(body, truth, ["head"]) < 2
    assert body.gaze == pytest.approx((18, 0))
    for eye in ("leftEye", "rightEye"):
        assert body.rotations[eye] == pytest.approx(turned(np.array([0, 18.0, 0])), abs=1e-6)
    later = solved(rig, [filmed(truth, index, **DESK) for index in range(1, 60)])
    assert later[0].expressions == body.expressions
    assert later[-1].expressions.keys() == body.expressions.keys()
    assert max(later[-1].expressions.values()) < 0.01


def spoiled(numbers, random):
    numbers = numbers.copy()
    kind = random.integers(6)
    if kind < 3:
        numbers[random.random(numbers.shape) < random.random() ** 4] = random.choice(
            [np.nan, np.inf, 0, 1e30, -1e5]
        )
    elif kind == 3:
        numbers[:] = random.choice([0, 0.9, 300])
    return numbers


@pytest.mark.filterwarnings("error", "ignore::RuntimeWarning:vulcam.pipeline.capture.take")
@pytest.mark.parametrize("kind", ["world", "flat", "take"])
def test_broken_input_gives_whole_bodies(kind):
    random, rig, count = np.random.default_rng(1), Rig(), 0
    for index in range(400):
        truth, time = dancing(index / 10), index / 30 + random.choice([0, 0, 0, -1 / 30, -0.2, 0.9])
        if kind == "take":
            frame, fields = take_of(truth, index), ["room"]
        else:
            frame = filmed(truth, index, hands=SIDES, shapes={"jawOpen": np.nan}, has_world=kind == "world")
            fields = ["keypoints", "world", "head"]
        for thing in (*frame.poses, *frame.hands, *getattr(frame, "faces", ())):
            for array in (getattr(thing, name) for name in fields if getattr(thing, name) is not None):
                array[:] = spoiled(array, random)
        for body in rig.solve(replace(frame, timestamp=time)):
            count += 1
            assert np.linalg.norm(body.quaternions, axis=1) == pytest.approx(1)
            assert np.isfinite([*body.position, *body.gaze, *body.expressions.values()]).all()
    assert count > 300


def test_photos_are_solved_each_by_itself():
    rig, second = Rig(), filmed(standing(leftUpperArm=(0, 0, 60)), down=10)
    rig.solve(filmed(standing((1, 0.94, 0))))
    assert np.array_equal(rig.solve(second)[0].joints(), Rig().solve(second)[0].joints())


def test_after_a_long_gap_nothing_lags():
    rig, raised = Rig(), standing(leftUpperArm=(0, 0, 60))
    assert rig.solve(filmed(standing(), shapes={"jawOpen": 0.5}))[0].expressions
    [body] = rig.solve(filmed(raised, 60))
    assert limb_error(body, raised) < 7 and body.expressions == {}


def test_people_who_have_left_are_forgotten():
    rig, result = Rig(), filmed(standing())
    first = weakref.ref(rig.solve(result)[0].offsets)
    for id in range(2, 300):
        rig.solve(replace(result, index=id, timestamp=id / 30, poses=[replace(result.poses[0], id=id)]))
    gc.collect()
    assert first() is None


def test_nobody_and_nothing_sure_give_no_body():
    unsure = Pose(1, 0.5, np.full((33, 3), 0.1, np.float32), skeleton=BODY)
    assert Rig().solve(Result(0, 0, 640, 480)) == Rig().solve(Result(0, 0, 640, 480, [unsure])) == []


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(UsageError, match=r"height must be a number from 0\.5 to 2\.75, not 175"):
        Rig(height=175)
    with pytest.raises(UsageError, match="fov must be"):
        Rig(fov=0)
    with pytest.raises(UsageError, match="one result or take at a time, not a list"):
        Rig().solve([])
    with pytest.raises(UsageError, match="such as left_shoulder"):
        Rig().solve(Result(0, 0, 640, 480, [Pose(1, 1, np.ones((5, 3), np.float32))]))
