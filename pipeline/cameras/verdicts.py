"""How far to trust a calibration, and when to refuse it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial.transform import Rotation

from vulcam.errors import SourceError
from vulcam.pipeline.cameras.bundle import Bundle
from vulcam.pipeline.cameras.camera import CameraModel, Doubles
from vulcam.pipeline.cameras.matching import listed
from vulcam.pipeline.cameras.subject import WALK
from vulcam.pipeline.cameras.triangulation import poor_pair

_GOOD_DEGREES, _FAIR_DEGREES, _MOST_DEGREES = 1.25, 2.0, 3.0  # of doubt in a camera's direction
_OUTLIER = 0.15  # of a person's size, so about 7 cm
_GOOD_OUTLIERS, _MOST_OUTLIERS = 0.1, 0.25  # shares of a view's keypoints
_LEAST_SPREAD = 0.15  # metres: the standard deviation of the person's path, in its narrowest direction


@dataclass(frozen=True)
class Verdict:
    """One camera's."""

    grade: str  # good, fair or poor
    reason: str  # why it is not good, and what to do
    degrees: float  # how far its direction may be off
    pixels: float  # the median distance between its keypoints and the joints that all views give


def judge(
    cameras: Sequence[CameraModel], bundle: Bundle, alternatives: Sequence[Bundle], poor: Mapping[str, str]
) -> list[Verdict]:
    """Raises `SourceError` if a camera does not fit, or is not fixed. `poor` is from `pair_warnings`."""
    errors = np.ma.masked_array(bundle.errors, np.isnan(bundle.errors)).reshape(len(cameras), -1)
    outliers = (errors > _OUTLIER).mean(axis=1).filled(1)
    if outliers.max() > _MOST_OUTLIERS:
        worst = [each.name for each in cameras] if len(cameras) == 2 else [cameras[outliers.argmax()].name]
        raise SourceError(
            f"No place for {listed(worst)} fits the person: {outliers.max():.0%} of the keypoints are off. "
            "A camera must not move, zoom or mirror its picture, and a very wide lens needs --lenses. "
            "Record again, with one person."
        )
    doubts = _doubts(alternatives)
    if loose := [each.name for each, doubt in zip(cameras, doubts, strict=True) if not doubt < _MOST_DEGREES]:
        raise SourceError(
            f"The motion covers too little of the picture to fix {listed(loose)}, whose direction may be "
            f"{doubts.max():.0f} degrees off. {' '.join(dict.fromkeys([*poor.values(), WALK]))}"
        )
    verdicts = []
    for camera, seen, zoom, doubt, share in zip(
        cameras, bundle.seen, bundle.zooms, doubts, outliers, strict=True
    ):
        misses = np.linalg.norm(camera.undistorted(camera.project(bundle.joints)) - seen / zoom, axis=-1)
        if camera.name in poor:
            grade, reason = "poor", "no other camera sees the person from its side"
        elif doubt > _FAIR_DEGREES:
            grade, reason = "poor", "lengths may be 15% off. Walk through more of its picture, near and far"
        elif share > _GOOD_OUTLIERS:
            grade, reason = (
                "fair",
                f"{share:.0%} of its keypoints are far off: give it more light, or a clear view",
            )
        elif doubt > _GOOD_DEGREES:
            grade, reason = "fair", "to do better, walk through more of its picture, near and far"
        else:
            grade, reason = "good", ""
        verdicts.append(Verdict(grade, reason, float(doubt), float(np.nanmedian(misses)) * camera.focal))
    return verdicts


def pair_warnings(cameras: Sequence[CameraModel], joints: Doubles) -> dict[str, str]:
    """By name, for each camera that makes a poor pair with every other."""
    middle = np.nanmedian(joints, axis=(0, 1))
    pairs = {pair: poor_pair(*pair, middle) for pair in combinations(cameras, 2)}
    own = {camera.name: [text for pair, text in pairs.items() if camera in pair] for camera in cameras}
    return {name: texts[0] for name, texts in own.items() if texts[0] and all(texts)}


def floor_warnings(joints: Doubles) -> list[str]:
    """`joints` are in metres, with Z up."""
    path = np.nanmean(joints[np.isfinite(joints[..., 0]).mean(axis=1) > 0.5, :, :2], axis=1)
    if len(path) > 2 and np.linalg.eigvalsh(np.cov(path.T))[0] > _LEAST_SPREAD**2:
        return []
    return [
        "The person kept to one spot or line, so the floor may tilt by a few degrees. Walk a loop to fix it."
    ]


def _doubts(alternatives: Sequence[Bundle]) -> Doubles:
    """Degrees by which each camera's direction varies, against the person's joints."""
    is_known = np.isfinite([each.joints for each in alternatives]).all(axis=(0, 3))
    shapes = [each.joints[is_known] - each.joints[is_known].mean(axis=0) for each in alternatives]
    directions = np.array(
        [
            each.extrinsics[:, :, :3] @ Rotation.align_vectors(shape, shapes[0])[0].as_matrix()
            for each, shape in zip(alternatives, shapes, strict=True)
        ]
    )
    # A small turn changes a rotation matrix by its angle times the root of 2.
    return np.asarray(np.degrees(np.sqrt(directions.var(axis=0).sum(axis=(1, 2)) / 2)), np.float64)
