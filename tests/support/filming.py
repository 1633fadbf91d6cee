"""What cameras would show of a known body, for the rig to solve."""

from dataclasses import replace

import cv2
import numpy as np

from tests.support.bodies import posed
from vulcam.models.coco import COCO, SIDES
from vulcam.models.families.mediapipe.fields import BLENDSHAPES
from vulcam.models.families.mediapipe.skeletons import BODY, HAND
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.capture.take import RoomPose, Take
from vulcam.pipeline.frame import USUAL_FOV
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.rig.humanoid import FINGERS, ROWS, finger_bones

_STARTS = {
    "shoulder": "UpperArm",
    "elbow": "LowerArm",
    "hip": "UpperLeg",
    "knee": "LowerLeg",
    "ankle": "Foot",
}
_FEET = {"heel": (0, -0.08, -0.04), "foot_index": (0, -0.08, 0.16)}
_FLIP = np.array([1, -1, -1])


def standing(position=(0, 0.94, 0), **degrees):
    """With hanging arms, but for the bones that are given."""
    return posed(1, position, **{"leftUpperArm": (0, 0, -75), "rightUpperArm": (0, 0, 75), **degrees})


def body_points(body):
    """BlazePose's 33."""
    joints, turns = body.joints(), body.orientations()

    def point(name):
        side, _, part = name.partition("_")
        if part in _STARTS or part in ("wrist", "pinky", "index", "thumb"):
            bone, offset = side + _STARTS.get(part, "Hand"), (0, 0, 0)
        elif part in _FEET:
            bone, offset = f"{side}Foot", _FEET[part]
        else:
            ear = 0.075 if side == "left" else -0.075, 0.05, 0
            bone, offset = "head", ear if part == "ear" else (0, 0.028, 0.112)
        return joints[ROWS[bone]] + turns[ROWS[bone]] @ offset

    return np.array([*map(point, BODY.names)])


def hand_points(body, side):
    joints, turns = body.joints(), body.orientations()
    points = [joints[ROWS[f"{side}Hand"]]]
    for finger in FINGERS:
        *_, last = names = finger_bones(side, finger)
        points += [joints[ROWS[name]] for name in names]
        points.append(joints[ROWS[last]] + turns[ROWS[last]] @ body.end_sites[last])
    return np.array(points)


def take_of(body, index=0, hands=SIDES):
    def known(points, skeleton, **more):
        return RoomPose(body.id, 1, np.c_[points, np.ones(len(points))], skeleton, upright=np.eye(4), **more)

    parts = [known(hand_points(body, side), HAND, side=side, owner=body.id) for side in hands]
    return Take(index, index / 30, poses=[known(body_points(body), BODY)], hands=parts)


def filmed(body, index=0, *, place=(0, 1.1, 3.5), down=0, hands=(), shapes=None, has_world=True):
    """By a typical webcam that is tilted `down` by some degrees. What is out of its picture scores 0.1."""
    camera = CameraModel.pinhole("webcam", (1280, 720), USUAL_FOV)
    turn = cv2.Rodrigues(np.radians([down, 0, 0]))[0] * _FLIP

    def seen(points, skeleton, **more):
        points = (points - place) @ turn.T
        pixels, middle = camera.project(points), points.mean(axis=0)
        scores = np.where(((pixels > 0) & (pixels < camera.size)).all(axis=1), 0.9, 0.1)
        # A network gives `world` as if it looked straight at the thing.
        sight = middle / np.linalg.norm(middle)
        axis = np.cross(sight, (0, 0, 1))
        world = (points - middle) @ cv2.Rodrigues(axis / np.sinc(np.arccos(sight[2]) / np.pi))[0].T
        keypoints = np.c_[pixels, scores].astype(np.float32)
        return Pose(body.id, 0.9, keypoints, skeleton=skeleton, world=world.astype(np.float32), **more)

    pose, faces = seen(body_points(body), BODY), []
    if shapes is not None:
        head = np.eye(4)
        head[:3, :3] = turn @ body.orientations()[ROWS["head"]] * _FLIP
        head[:3, 3] = turn @ (body_points(body)[0] - place)
        blendshapes = dict.fromkeys(BLENDSHAPES, 0.0) | shapes
        faces.append(Pose(1, 0.9, pose.keypoints[:1], owner=body.id, head=head, blendshapes=blendshapes))
    if not has_world:
        pose = Pose(body.id, 0.9, pose.keypoints[[*map(BODY.index, COCO.names)]])
    parts = [replace(seen(hand_points(body, side), HAND), side=side, owner=body.id) for side in hands]
    return Result(index, index / 30, *camera.size, [pose], hands=parts, faces=faces)


def degrees_apart(first, second, bones):
    """The greatest angle between the two bodies' rotations in the room, of these bones."""
    rows = [ROWS[bone] for bone in bones]
    traces = (first.orientations()[rows] * second.orientations()[rows]).sum(axis=(1, 2))
    return np.degrees(np.arccos(np.clip((traces.min() - 1) / 2, -1, 1)))
