"""A take as lines and labels: the 3D view of the floor, the cameras and the people, and the views' poses."""

from dataclasses import replace
from math import ceil

import numpy as np

from vulcam.models.skeleton import SURE_SCORE
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.capture.take import UNMATCHED, RoomPose, Take
from vulcam.pipeline.effect_table import JOINTED_KINDS
from vulcam.pipeline.effects.avatar import back_to_front, posed_capsules
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.effects.overlays import draw_angles, draw_box, draw_counts, draw_skeleton
from vulcam.pipeline.effects.palette import packed_colour
from vulcam.pipeline.live.grid import Viewport
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.room.orbit import Floor, Orbit

GROUND = 0x15171C
_GRID, _SHADOW, _GREY, _ALARM = 0x343944, 0x4A505C, 0xB4B9C4, 0xFF6050
_THIN = 0.8  # a radius, in pixels
_MOST_SQUARES = 12  # from the floor's centre to its edge. Beyond that, a square has several metres.
_CAMERA_DEPTH = 0.06  # of the pyramid that stands for a camera, in radii of the floor
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_RIM_LINES = 48


def draw_room(draw: DrawList, take: Take, orbit: Orbit, *, shows_ids: bool) -> None:
    """The 3D view. Its people are drawn under any effect, since it shows nothing of a picture."""
    effects = draw.settings.effects
    draw.radius = min(draw.radius, 1 + orbit.zoom)  # People are smaller here than in a camera's picture.
    cameras = [camera.transformed(take.upright) for camera in take.cameras]
    floor = Floor.under(cameras)
    eye = orbit.eye(floor, cameras, draw.extent)
    _draw_lines(draw, eye, _grid(floor), _GRID)
    for name, camera in zip(take.names, cameras, strict=True):
        _draw_camera(
            draw, eye, camera, _CAMERA_DEPTH * floor.radius, _ALARM if name in take.left_out else _GREY
        )
    for pose in take.poses:  # Shadows show where on the floor a person is, and how far above it.
        ends = pose.y_up()[np.array(pose.skeleton.bones, int).reshape(-1, 2)]
        _draw_lines(draw, eye, ends[(ends[..., 3] > 0).all(axis=1), :, :3] * (1, 0, 1), _SHADOW, draw.radius)
    bodies = {body.id: body for body in take.bodies if "avatar" in effects}
    seen = {pose.id: _projected(pose, eye) for pose in take.poses}
    for pose in sorted(take.poses, key=lambda each: -_distance(each, eye)):
        shown, colour = seen[pose.id], _colour(pose.id)
        if pose.id in bodies:
            _draw_body(draw, eye, bodies[pose.id], colour)
        else:
            for each in (shown, *(_projected(hand, eye) for hand in take.hands if hand.owner == pose.id)):
                draw_skeleton(draw, each, colour)
        if "angles" in effects:
            draw_angles(draw, shown, colour)
        if shows_ids and len(sure := shown.keypoints[shown.keypoints[:, 2] >= SURE_SCORE]):
            x, top = float(sure[:, 0].mean()), float(sure[:, 1].min())
            _label(draw, str(pose.id), x, top - 4 * draw.radius, colour)
    draw_counts(draw, {"poses": list(seen.values())})


def draw_view(draw: DrawList, view: Result, place: Viewport) -> None:
    """What one camera found, in the 3D people's colours. Whoever no other camera confirms is grey."""
    found, effects = view.with_private(), draw.settings.effects
    for kind in JOINTED_KINDS:
        for thing in reversed(getattr(found, kind)):
            shown, colour = _fitted(thing, place), _colour(thing.id if kind == "poses" else thing.owner)
            if "skeleton" in effects:
                draw_skeleton(draw, shown, colour)
            if "boxes" in effects and kind == "poses":
                draw_box(draw, shown, colour)


def draw_caption(draw: DrawList, take: Take, number: int) -> None:
    """The name of a view's camera, and why it is left out, if it is."""
    name, reason = take.cameras[number].name, take.left_out.get(take.names[number])
    text, colour = (f"{name}: {reason}", _ALARM) if reason else (name, _GREY)
    _label(draw, text, draw.extent[0] / 2, draw.extent[1] - 1, colour)


def _grid(floor: Floor) -> Array:
    """N x 2 x 3: the floor's rim, and its lines at whole metres of the calibration's axes."""
    turns = np.linspace(0, 2 * np.pi, _RIM_LINES + 1)
    rim = floor.centre + floor.radius * np.column_stack([np.cos(turns), 0 * turns, np.sin(turns)])
    lines, step = [np.stack([rim[:-1], rim[1:]], axis=1)], ceil(floor.radius / _MOST_SQUARES)
    for across, along in (np.eye(3)[[0, 2]], np.eye(3)[[2, 0]]):
        middle = floor.centre @ across
        offsets = (
            step * np.arange(ceil((middle - floor.radius) / step), (middle + floor.radius) / step) - middle
        )
        halves = np.sqrt(np.maximum(floor.radius**2 - offsets**2, 0))
        middles, reach = floor.centre + np.outer(offsets, across), np.outer(halves, along)
        lines.append(np.stack([middles - reach, middles + reach], axis=1))
    return np.concatenate(lines)


def _draw_camera(draw: DrawList, eye: CameraModel, camera: CameraModel, depth: float, colour: int) -> None:
    """A pyramid as wide as its view, on a line down to the floor."""
    rays = (_CORNERS - 0.5) * camera.size / camera.focal
    rays = np.column_stack([rays, np.ones(4)]) @ camera.orientation
    corners, apex = camera.centre + depth * rays / np.linalg.norm(rays[0]), camera.centre
    _draw_lines(draw, eye, np.array([[apex, apex * (1, 0, 1)]]), _SHADOW)
    edges = [*zip(corners, np.roll(corners, 1, axis=0), strict=True), *((apex, each) for each in corners)]
    _draw_lines(draw, eye, np.array(edges), colour)
    pixels = eye.project([apex, *corners])
    _label(draw, camera.name, pixels[:, 0].mean(), pixels[:, 1].min() - 2 * draw.radius, colour)


def _draw_lines(draw: DrawList, eye: CameraModel, ends: Array, colour: int, radius: float = _THIN) -> None:
    pixels = eye.project(ends)
    draw.lines(pixels[np.isfinite(pixels).all(axis=(1, 2))], colour, radius)


def _label(draw: DrawList, text: str, x: float, y: float, colour: int) -> None:
    """Above a point. `DrawList` would move the label of a thing that is out of view into the picture."""
    if 0 <= x < draw.extent[0] and 0 <= y < draw.extent[1]:
        draw.label(" ".join(text.encode(errors="replace").decode().split()), x, y, colour, (0.5, 1))


def _draw_body(draw: DrawList, eye: CameraModel, body: Body, colour: int) -> None:
    """The rig's mannequin, from its farthest part to its nearest. An outline sets each off from the next."""
    bones, ends, radii = posed_capsules(body)
    depths = (ends.mean(axis=1) - eye.centre) @ eye.orientation[2]
    pixels = eye.project(ends)
    order = [row for row in back_to_front(bones, -depths, radii) if np.isfinite(pixels[row]).all()]
    widths = (radii[order] * eye.focal / depths[order]).clip(_THIN, max(draw.extent))
    draw.lines(
        pixels[order].repeat(2, axis=0),
        [_SHADOW, colour] * len(order),
        np.add.outer(widths, [1.5, 0.5]).ravel(),
    )


def _distance(pose: RoomPose, eye: CameraModel) -> float:
    points = pose.y_up()
    return float(np.linalg.norm(points[points[:, 3].argmax(), :3] - eye.centre))


def _projected(pose: RoomPose, eye: CameraModel) -> Pose:
    points = pose.y_up()
    keypoints = np.column_stack([eye.project(points[:, :3]), points[:, 3]]).astype(np.float32)
    keypoints[~np.isfinite(keypoints).all(axis=1)] = 0
    world = points[:, :3] * np.array([1, -1, -1], np.float32)  # A pose's world points have y down.
    return Pose(pose.id, pose.score, keypoints, skeleton=pose.skeleton, world=world)


def _fitted(pose: Pose, place: Viewport) -> Pose:
    """In the pixels of its picture as that is shown: scaled, and perhaps flipped."""
    keypoints, box = pose.keypoints.copy(), pose.box * np.float32(place.scale)
    keypoints[:, :2] = (keypoints[:, :2] + 0.5) * place.scale - 0.5
    if place.is_flipped:
        width = place.shown.size[0]
        keypoints[:, 0], box[::2] = width - 1 - keypoints[:, 0], width - box[2::-2]
    return replace(pose, keypoints=keypoints, box=box)


def _colour(person: int | None) -> int:
    return _GREY if person is None or person == UNMATCHED else packed_colour(person)
