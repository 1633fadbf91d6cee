"""How far to trust a calibration, and when to refuse it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial.transform import Rotation

from vulcam.errors import SourceError, and_list
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.bundle import Bundle
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.subject import WALK
from vulcam.pipeline.cameras.triangulation import poor_pair

_GOOD_DOUBT, _FAIR_DOUBT, _MOST_DOUBT = 1.25, 2.0, 3.0  # degrees in a camera's direction
_ZOOM_A_DEGREE = 0.05  # A focal length that is so far off does about as much harm as a degree.
_OUTLIER = 0.15  # of a person's size, so about 7 cm
_GOOD_OUTLIERS, _MOST_OUTLIERS = 0.1, 0.25  # shares of a view's keypoints
# A model's errors point every way. If a whole pose is off in one direction, the camera's model is wrong.
_SHIFTED = 0.9  # times the view's median error, from which a shift is more than chance
_GOOD_SHIFT, _MOST_SHIFT = 0.012, 0.025  # of a person's size
_LEAST_SPREAD = 0.15  # metres: the standard deviation of the person's path, in its narrowest direction

_STEADY = "A camera must not move or zoom, and a lens that bends straight lines needs --lenses."
_FURTHER = "To do better, walk through more of its picture, near and far."


@dataclass(frozen=True)
class Verdict:
    """How well one camera was calibrated."""

    grade: str  # good, fair or poor
    reason: str  # why it is not good, and what to do
    degrees: float  # how far its direction may be off
    zoom: float  # by what share its focal length may be off
    pixels: float  # the median distance between its keypoints and the joints that all views give


def judge(
    cameras: Sequence[CameraModel], bundle: Bundle, alternatives: Sequence[Bundle], poor: Mapping[str, str]
) -> list[Verdict]:
    """Raises `SourceError` if a camera does not fit, or is not fixed. `poor` is from `pair_warnings`."""
    names = np.array([camera.name for camera in cameras])
    outliers, shifts, pixels = np.array([_fit(bundle, number) for number in range(len(cameras))]).T
    if (faults := np.maximum(outliers / _MOST_OUTLIERS, shifts / _MOST_SHIFT)).max() > 1:
        worst = names if len(names) == 2 else names[[faults.argmax()]]  # Of two, either may be the cause.
        raise SourceError(
            f"No one place and lens for {and_list([*worst])} fits the whole recording. {_STEADY} It must not "
            "mirror its picture, and all must film one person at one time."
        )
    degrees, zooms = (
        _direction_doubts(alternatives),
        np.log([each.zooms for each in alternatives]).std(axis=0),
    )
    doubts = np.maximum(degrees, zooms / _ZOOM_A_DEGREE)
    if not doubts.max() < _MOST_DOUBT:
        loose = and_list([*names[~(doubts < _MOST_DOUBT)]])
        advice = " ".join(dict.fromkeys([*poor.values(), WALK]))
        raise SourceError(f"The motion is too little to fix the lens and place of {loose}. {advice}")
    verdicts = []
    for number, camera in enumerate(cameras):
        faults_found = [
            (camera.name in poor, "poor", "No other camera sees the person from the side."),
            (shifts[number] > _GOOD_SHIFT, "poor", f"It fits only a part of the recording. {_STEADY}"),
            (doubts[number] > _FAIR_DOUBT, "poor", f"Lengths may be 15% off. {_FURTHER}"),
            (
                outliers[number] > _GOOD_OUTLIERS,
                "fair",
                "Many keypoints are off. Give it light and a clear view.",
            ),
            (doubts[number] > _GOOD_DOUBT, "fair", _FURTHER),
        ]
        grade, reason = next((fault[1:] for fault in faults_found if fault[0]), ("good", ""))
        verdicts.append(Verdict(grade, reason, degrees[number], zooms[number], pixels[number] * camera.focal))
    return verdicts


def pair_warnings(cameras: Sequence[CameraModel], joints: Array) -> dict[str, str]:
    """By name, for each camera that makes a poor pair with every other."""
    middle = np.nanmedian(joints, axis=(0, 1))
    pairs = {pair: poor_pair(*pair, middle) for pair in combinations(cameras, 2)}
    own = {camera.name: [text for pair, text in pairs.items() if camera in pair] for camera in cameras}
    return {name: texts[0] for name, texts in own.items() if texts[0] and all(texts)}


def floor_warnings(joints: Array) -> list[str]:
    """`joints` are in metres, with Z up."""
    path = np.nanmean(joints[np.isfinite(joints[..., 0]).mean(axis=1) > 0.5, :, :2], axis=1)
    if len(path) > 2 and np.linalg.eigvalsh(np.cov(path.T))[0] > _LEAST_SPREAD**2:
        return []
    return ["The person kept to one spot or line, so the floor may be tilted. Walk a loop to level it."]


def _fit(bundle: Bundle, view: int) -> tuple[float, float, float]:
    """A view's share of outliers, how far its whole poses are shifted, and its median error, normalised."""
    errors, is_known = bundle.errors[view], np.isfinite(bundle.errors[view])
    poses = bundle.misses[view, is_known.mean(axis=1) > 0.5]
    if not len(poses):
        return 1.0, 0.0, 0.0
    shift = float(np.quantile(np.linalg.norm(np.nanmedian(poses, axis=1), axis=-1), 0.75))
    return (
        float(np.mean(errors[~np.isnan(errors)] > _OUTLIER)),
        shift if shift > _SHIFTED * np.median(errors[is_known]) else 0.0,
        float(np.median(errors[is_known] * bundle.size / bundle.depths[view, is_known])),
    )


def _direction_doubts(alternatives: Sequence[Bundle]) -> Array:
    """Degrees by which each camera's direction varies, against the person's joints."""
    is_known = np.isfinite(np.array([each.joints for each in alternatives])).all(axis=(0, 3))
    shapes = [each.joints[is_known] - each.joints[is_known].mean(axis=0) for each in alternatives]
    directions = np.array(
        [
            each.extrinsics[:, :, :3] @ Rotation.align_vectors(shape, shapes[0])[0].as_matrix()
            for each, shape in zip(alternatives, shapes, strict=True)
        ]
    )
    # A small turn changes a rotation matrix by its angle times the root of 2.
    return np.asarray(np.degrees(np.sqrt(directions.var(axis=0).sum(axis=(1, 2)) / 2)), np.float64)
