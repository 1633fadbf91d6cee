"""Cameras' lenses and places, and the floor, from one person who moves about in front of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vulcam.errors import SourceError, UsageError
from vulcam.models.coco import COCO, LIMB_JOINTS, SIDES
from vulcam.models.geometry import Extent
from vulcam.models.skeleton import Skeleton
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.bundle import Adjustment, Bundle
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.floor import find_floor, standing_height
from vulcam.pipeline.cameras.placement import first_guesses
from vulcam.pipeline.cameras.subject import WALK, follow_subject, movers, shared_moments
from vulcam.pipeline.cameras.trajectories import Trajectories
from vulcam.pipeline.cameras.verdicts import Verdict, floor_warnings, judge, pair_warnings
from vulcam.pipeline.frame import USUAL_FOV
from vulcam.pipeline.result import Result

# Beside the limbs' joints, where a model has them. The ends of the body fix the most.
_ENDS = ("nose", "head", "neck", *(f"{side}_{name}" for name in ("ear", "heel", "big_toe") for side in SIDES))
_LIMBS = (("shoulder", "elbow"), ("elbow", "wrist"), ("hip", "knee"), ("knee", "ankle"))
_POSES = 640  # in all views together. More add time and no accuracy, since a model's errors repeat.


@dataclass(frozen=True)
class Calibration:
    cameras: list[CameraModel]  # in metres, with Z up and the floor at 0
    offsets: list[float]  # seconds to add to each view's timestamps to get the first's
    verdicts: list[Verdict]
    warnings: list[str]


def calibrate(
    views: Mapping[str, Sequence[Result]],
    height: float,
    lenses: Sequence[CameraModel | float] | None = None,
    offsets: Sequence[float | None] | None = None,
) -> Calibration:
    """From each camera's results, by its name, and the person's height in metres.

    `lenses` are cameras, or angles of view, and are kept. `offsets` are those that are roughly known, as
    from sound. Raises `SourceError`, with advice, if the views cannot fix the answer.
    """
    skeleton = _skeleton_of(views)
    cameras = [
        _first_lens(name, _size_of(name, view), lenses[number] if lenses else USUAL_FOV)
        for number, (name, view) in enumerate(views.items())
    ]
    paths = {each.name: movers(views[each.name], each, skeleton.names) for each in cameras}
    people, found_offsets = follow_subject(paths, offsets or [None] * len(views))
    seen = shared_moments(people, found_offsets, int(np.clip(_POSES / len(views), 60, 160)))

    adjustment = Adjustment(_rough(seen, people, skeleton, has_known_lenses=bool(lenses)))
    adjustment = Adjustment(adjustment.solve(5).reweighted())
    bundle = adjustment.solve(5)
    alternatives = adjustment.alternatives(64)
    if not lenses and (alike := _alike(cameras, bundle, alternatives)):
        bundle = replace(bundle, alike=alike)
        for _ in range(2):
            bundle = Adjustment(bundle.reweighted()).solve(5)

    zooms = [np.array([[zoom, 1, 1], [1, zoom, 1], [1, 1, 1]]) for zoom in bundle.zooms]
    cameras = [
        replace(camera, matrix=camera.matrix * zoom).placed(extrinsics)
        for camera, zoom, extrinsics in zip(cameras, zooms, bundle.extrinsics, strict=True)
    ]
    poor = pair_warnings(cameras, bundle.joints)
    verdicts = judge(cameras, bundle, alternatives, poor)
    cameras, joints = _on_the_floor(cameras, bundle.joints, skeleton, height)
    return Calibration(
        cameras, found_offsets, verdicts, [*dict.fromkeys(poor.values()), *floor_warnings(joints)]
    )


def _skeleton_of(views: Mapping[str, Sequence[Result]]) -> Skeleton:
    """The keypoints that are used."""
    own = next((pose.skeleton for view in views.values() for result in view for pose in result.poses), COCO)
    if not {*LIMB_JOINTS} <= {*own.names}:
        raise UsageError("This model does not name a body's shoulders to ankles. Leave --model out.")
    return Skeleton([*LIMB_JOINTS, *(name for name in _ENDS if name in own.names)])


def _size_of(name: str, view: Sequence[Result]) -> Extent:
    sizes = {(result.width, result.height) for result in view}
    if len(sizes) != 1:
        fault = "changes its size" if sizes else "gave no frame"
        raise SourceError(f"{name} {fault}. Record again, and leave each camera as it is meanwhile.")
    return sizes.pop()


def _first_lens(name: str, size: Extent, known: CameraModel | float) -> CameraModel:
    if not isinstance(known, CameraModel):
        return CameraModel.pinhole(name, size, known)
    # The two ways in which a lens may have been turned differ by a few pixels. Their mean is near to both.
    ways = known.fitted_to(size)
    means = {key: np.mean([getattr(way, key) for way in ways], axis=0) for key in ("matrix", "distortions")}
    return replace(ways[0], name=name, matrix=means["matrix"], distortions=means["distortions"])


def _rough(seen: Array, people: list[Trajectories], skeleton: Skeleton, *, has_known_lenses: bool) -> Bundle:
    """The best of a few starts, each adjusted on a part of the moments."""
    limbs = np.array(
        [[[skeleton.index(f"{side}_{end}") for end in ends] for side in SIDES] for ends in _LIMBS]
    )
    zooms, weights = np.ones(len(seen)), np.ones(seen.shape[:3])
    tried: list[Bundle] = []

    def attempt(start: Bundle) -> None:
        bundle = start.every(3)
        for _ in range(2):
            bundle = Adjustment(bundle.reweighted()).solve(8) if bundle.is_sound else bundle
        if (whole := replace(bundle, seen=seen, weights=weights)).is_sound:
            tried.append(whole)
            tried.sort(key=lambda each: each.misfit)

    for extrinsics in first_guesses(seen, np.array([each.size for each in people])):
        attempt(Bundle(seen, limbs, has_known_lenses, extrinsics, zooms, weights))
    if not tried:
        raise SourceError(f"The views share too little of the person to place the cameras. {WALK}")
    attempt(tried[0].reversed())
    return tried[0].reweighted()


def _alike(
    cameras: list[CameraModel], bundle: Bundle, alternatives: list[Bundle]
) -> tuple[tuple[int, ...], ...]:
    """Groups of cameras with one size of picture, whose focal lengths differ no more than their errors do.

    They are most likely of one make, and one focal length is found far better than several.
    """
    groups: dict[int, list[int]] = {}
    for number, camera in enumerate(cameras):
        groups.setdefault(max(camera.size), []).append(number)
    zooms = np.log([each.zooms for each in (bundle, *alternatives)])
    alike = []
    for first, *others in (group for group in groups.values() if len(group) > 1):
        differences = zooms[:, others] - zooms[:, [first]]
        covariance = np.atleast_2d(np.cov(differences[1:].T))
        if differences[0] @ np.linalg.solve(covariance, differences[0]) < len(others):
            alike.append((first, *others))
    return tuple(alike)


def _on_the_floor(
    cameras: list[CameraModel], joints: Array, skeleton: Skeleton, height: float
) -> tuple[list[CameraModel], Array]:
    """In metres, with Z up. The origin is amid the person's path, and the first camera lies towards -Y."""
    scale = height / standing_height(joints, skeleton)
    cameras, joints = [camera.scaled(scale) for camera in cameras], joints * scale
    ankles = joints[:, [skeleton.index(f"{side}_ankle") for side in SIDES]]
    floor = find_floor(joints, skeleton)
    if floor is None or np.isfinite(ankles).mean() < 0.2:
        raise SourceError(
            "No two cameras see the person's feet, which show where the floor is. Move the cameras back, "
            "or tilt them down, and record again."
        )
    up, level = floor
    middle = np.nanmean(joints, axis=(0, 1))
    right = np.cross(middle - cameras[0].centre, up)
    axes = np.array([right, np.cross(up, right), up])
    transform = np.eye(4)
    transform[:3, :3] = axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    transform[:3, 3] = *(-axes[:2] @ middle), -level
    return [camera.transformed(transform) for camera in cameras], joints @ axes.T + transform[:3, 3]
