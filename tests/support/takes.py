"""Generated takes: people of known shape in a room with Z up, seen by cameras that stand around it."""

import numpy as np

from vulcam import Pose, Result
from vulcam.models.coco import COCO
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.capture.take import RoomPose, Take

# COCO's keypoints of someone who faces +X: the nose, and then the left one of each pair.
_NOSE = (0.1, 0, 1.62)
_LEFT = [(0.08, 0.03, 1.66), (0, 0.08, 1.63), (0, 0.2, 1.42), (0, 0.27, 1.14), (0.1, 0.3, 0.9)]
_LEFT += [(0, 0.1, 0.92), (0, 0.1, 0.5), (0, 0.1, 0.08)]


def camera_at(name, place, size=(320, 180)):
    """It looks at a metre above the origin."""
    ahead = np.subtract((0, 0, 1), place) / np.linalg.norm(np.subtract((0, 0, 1), place))
    right = np.cross(ahead, (0, 0, 1)) / np.hypot(*ahead[:2])
    orientation = np.array([right, np.cross(ahead, right), ahead])
    lens = CameraModel.pinhole(name, size, 64)
    return lens.placed(np.column_stack([orientation, -orientation @ place]))


CAMERAS = (camera_at("front", (4, 0, 1.2)), camera_at("side", (0, 4, 1.6)))


def person(id=1, x=0.0, y=0.0, knee=180.0, unknown=()):
    """The left knee has the angle `knee`, in degrees."""
    points = [_NOSE, *(point for a, b, c in _LEFT for point in ((a, b, c), (a, -b, c)))]
    room = np.column_stack([np.add(points, (x, y, 0)), np.full(17, 0.9)]).astype(np.float32)
    bend = np.radians(knee)
    room[COCO.index("left_ankle"), :3] = room[COCO.index("left_knee"), :3] + np.multiply(
        0.42, (-np.sin(bend), 0, np.cos(bend))
    )
    room[[COCO.index(name) for name in unknown]] = 0
    return RoomPose(id, 0.9, room)


def take(index=0, poses=(), *, time=None, cameras=CAMERAS, level=90, **more):
    """At 30 frames a second, unless `time` is given. The views' pictures are all of one grey `level`."""
    time, views = index / 30 if time is None else time, []
    for camera in cameras:
        seen = [np.column_stack([camera.project(each.room[:, :3]), each.room[:, 3]]) for each in poses]
        found = [
            Pose(each.id, 0.9, np.float32(np.nan_to_num(points)))
            for each, points in zip(poses, seen, strict=True)
        ]
        picture = np.full((*camera.size[::-1], 3), level, np.uint8)
        views.append(Result(index, time, *camera.size, found, rendered=picture))
    names = [f"{camera.name}.mp4" for camera in cameras]
    more = {"skeletons": {"poses": COCO}} | more
    return Take(index, time, views, list(poses), names=names, cameras=cameras, **more)
