"""A generated person who walks about a room, and what cameras around it find of them."""

from dataclasses import replace

import numpy as np

from vulcam.models.coco import COCO
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.result import Pose, Result

HEIGHT = 1.75


def aimed(name, place, target=(0, 0, 0.9), size=(1280, 720), fov=70.0):
    ahead = np.subtract(target, place)
    right = np.cross(ahead, [0, 0, 1])
    axes = np.array([each / np.linalg.norm(each) for each in (right, np.cross(ahead, right), ahead)])
    return CameraModel.pinhole(name, size, fov).placed(np.column_stack([axes, -axes @ place]))


def ring(*degrees, seed=0):
    """Cameras at these bearings, each with its own distance, height, aim and lens."""
    random = np.random.default_rng(seed)
    cameras = []
    for number, bearing in enumerate(np.radians(degrees), 1):
        place = [
            *random.uniform(3.5, 5) * np.array([np.cos(bearing), np.sin(bearing)]),
            random.uniform(0.8, 2.4),
        ]
        target = random.normal([0, 0, 0.9], 0.1)
        cameras.append(aimed(f"cam{number}", place, target, fov=random.uniform(55, 90)))
    return cameras


def walker(times, seed=0, reach=1.2):
    """Times x 17 x 3, in metres with Z up: COCO's keypoints on a path that never repeats."""
    random = np.random.default_rng(seed)
    speeds, phases = random.uniform(0.4, 0.9, 9), random.uniform(0, 7, 9)
    waves = np.sin(times[:, None] * speeds + phases).T
    heading, stride = 3 * waves[2], 0.4 * np.sin(5 * times + 3 * waves[3])
    ahead = np.column_stack([np.cos(heading), np.sin(heading), 0 * times])
    up = np.array([0, 0, 1.0])
    left = np.cross(up, ahead)

    def swung(angle, share):
        return share * (np.sin(angle)[:, None] * ahead - np.cos(angle)[:, None] * up)

    joints = {"nose": 0.39 * up + 0.06 * ahead}
    for side, sign, arm in (("left", 1, waves[4]), ("right", -1, waves[5])):
        hip, shoulder = sign * 0.05 * left, sign * 0.1 * left + 0.29 * up
        knee, elbow = hip + swung(sign * stride, 0.24), shoulder + swung(arm - sign * stride, 0.17)
        own = {"hip": hip, "shoulder": shoulder, "knee": knee, "elbow": elbow}
        own["ankle"] = knee + swung(sign * stride - np.maximum(sign * stride, 0), 0.246)
        own["wrist"] = elbow + swung(1.5 * arm + 1 - sign * stride, 0.15)
        own["ear"] = sign * 0.04 * left + 0.398 * up
        own["eye"] = sign * 0.02 * left + 0.41 * up + 0.05 * ahead
        joints |= {f"{side}_{name}": place for name, place in own.items()}
    points = HEIGHT * np.stack([joints[name] for name in COCO.names], axis=1)
    lift = 0.041 * HEIGHT - points[:, :, 2].min(axis=1)
    return points + np.column_stack([reach * waves[0], reach * waves[1], lift])[:, None]


def filmed(camera, *people, seconds=12.0, start=0.0, rate=30, noise=0.012, seed=0):
    """Results from the time `start` on, timed from 0. Each of `people` gives joints for times.

    `noise` is in metres, and lasts some frames, as a model's errors do. One keypoint in fifty is far off, and
    one pose in fifty has its sides swapped.
    """
    random = np.random.default_rng([seed, *camera.name.encode()])
    times = np.arange(0, seconds, 1 / rate)
    found = []
    for person in people or [walker]:
        joints = person(times + start)
        errors = random.normal(0, noise, (len(times) // 5 + 1, 17, 3)).repeat(5, axis=0)[: len(times)]
        errors[random.random(errors.shape[:2]) < 0.02] *= 15
        pixels = camera.project(joints + errors)
        is_swapped = random.random(len(times)) < 0.02
        pixels[is_swapped] = pixels[is_swapped][:, COCO.opposites]
        is_inside = ((pixels > 0) & (pixels < camera.size)).all(axis=-1)
        found.append(np.dstack([np.nan_to_num(pixels), 0.9 * is_inside]).astype(np.float32))
    box = np.zeros(4, np.float32)
    return [
        Result(index, time, *camera.size, [
            Pose(number, 0.9, each[index], box, COCO)
            for number, each in enumerate(found, 1)
            if each[index, :, 2].any()
        ])
        for index, time in enumerate(times)
    ]  # fmt: skip


def changed(view, change):
    """With `change(keypoints, timestamp)` in place of each pose's keypoints."""
    return [
        replace(
            result,
            poses=[
                replace(each, keypoints=change(each.keypoints, result.timestamp)) for each in result.poses
            ],
        )
        for result in view
    ]
