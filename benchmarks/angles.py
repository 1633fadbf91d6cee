"""The error of joint angles from one camera, in degrees: python -m benchmarks.angles DATA [--backend cpu]

DATA holds mocap/. The rendered clips have exact joints. For the real ones of lab/solo, the reference is
RTMPose-s triangulated from all four views, so it is model-labelled and shares some of that model's errors.
A frame is "side" or "front" where the camera is within 30 degrees of that direction, as the hips face.
"""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

import vulcam
from benchmarks.options import parser_for
from vulcam.models.angles import angle_at, has_angle
from vulcam.models.coco import LIMB_ANGLES
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.cameras.files import read_cameras
from vulcam.pipeline.cameras.triangulation import triangulate

JOINTS = ("knee", "hip", "elbow", "shoulder", "ankle", "trunk")
MODELS = {"default": None, "blazepose": "blazepose"}
UP = (0, 0, 1)
_WITHIN = np.cos(np.radians(30))


def results_of(model, clips, options):
    with vulcam.Pipeline(model, outputs=["poses"], angle="left_ankle", backend=options.backend) as pipeline:
        return [
            [result.with_private() for result in pipeline.stream(clip, end=options.end)] for clip in clips
        ]


def rendered_truth(folder):
    """The skeleton, and frames x people x joints x 3."""
    truth = json.loads((folder / "truth.json").read_text())
    joints = np.stack([person["joints"] for person in truth["people"]], axis=1)
    return vulcam.Skeleton(truth["names"], angles=LIMB_ANGLES), joints


def triangulated(views, cameras):
    """Likewise, for the largest person of each view."""
    frames = []
    for results in zip(*views, strict=False):
        poses = [max(result.poses, key=lambda pose: pose.box[3] - pose.box[1]) for result in results]
        points = [
            camera.undistorted(pose.keypoints[:, :2]) for camera, pose in zip(cameras, poses, strict=True)
        ]
        scores = np.array([pose.keypoints[:, 2] for pose in poses])
        extrinsics = np.array([camera.extrinsics for camera in cameras])
        frames.append([triangulate(extrinsics, np.array(points), scores * (scores >= SURE_SCORE))])
    return poses[0].skeleton, np.array(frames)


def view_of(camera, skeleton, joints):
    """The name of the view or None, and the side of the body that is nearer to the camera."""
    left, right = joints[[*skeleton.pair(("left_hip", "right_hip"))]]
    across, towards = (each[:2] / np.linalg.norm(each[:2]) for each in (left - right, camera.centre - left))
    sideways, facing = across @ towards, across[1] * towards[0] - across[0] * towards[1]
    view = "side" if abs(sideways) > _WITHIN else "front" if facing > _WITHIN else None
    return view, "left" if sideways > 0 else "right"


def pose_of(result, camera, skeleton, joints):
    """The pose that lies on these joints, if one does."""
    names = [f"{side}_{name}" for side in ("left", "right") for name in ("shoulder", "hip", "knee")]
    true = camera.project(joints[[*map(skeleton.index, names)]])
    distances = [
        np.linalg.norm([pose[name][:2] for name in names] - true, axis=1).mean() for pose in result.poses
    ]
    is_found = distances and min(distances) < np.ptp(true, axis=0).max() / 2
    return result.poses[np.argmin(distances)] if is_found else None


def add_errors(errors, results, camera, skeleton, truth):
    for result, people in zip(results, truth, strict=False):
        for joints in people:
            view, near = view_of(camera, skeleton, joints)
            if not view or not (pose := pose_of(result, camera, skeleton, joints)):
                continue
            for joint in JOINTS:
                for side in ("",) if joint == "trunk" else ("left_", "right_"):
                    if not has_angle(skeleton, name := side + joint):
                        continue
                    true, found = angle_at(skeleton, name, np.ones_like(joints), joints, UP), pose.angle(name)
                    if true is not None and found is not None:
                        is_far = view == "side" and side not in ("", f"{near}_")
                        errors["side, far limb" if is_far else view, joint].append(abs(found - true))


def main():
    parser = parser_for(__doc__, end=None)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    print("Mean and 90th percentile.\n\n| clips | model | view | knees measured |", " | ".join(JOINTS), "|")
    print("|---" * (4 + len(JOINTS)) + "|")
    for scene, takes in (("rendered", ("solo", "pair")), ("lab", ("solo",))):
        root, truths = options.data / "mocap" / scene, {}
        for label, model in MODELS.items():
            errors = defaultdict(list)
            for take in takes:
                views = results_of(model, sorted((root / take).glob("cam*.mp4")), options)
                pairs = zip(read_cameras(root / "cameras.toml"), views, strict=True)
                cameras = [camera.resized((view[0].width, view[0].height)) for camera, view in pairs]
                if take not in truths:
                    truths[take] = (
                        triangulated(views, cameras) if scene == "lab" else rendered_truth(root / take)
                    )
                for results, camera in zip(views, cameras, strict=True):
                    add_errors(errors, results, camera, *truths[take])
            for view in ("side", "side, far limb", "front"):
                lists = [errors[view, joint] for joint in JOINTS]
                cells = [
                    f"{np.mean(each):.0f}, {np.percentile(each, 90):.0f}" if each else "" for each in lists
                ]
                if any(lists):
                    print(f"| {scene} | {label} | {view} | {len(lists[0])} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
