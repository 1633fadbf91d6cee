"""What people's joints in 3D tell: how tall they are, which way is up, and where the floor is.

Joints are N poses x K keypoints x 3, in any axes and unit, with NaN where they are unknown.
"""

import math

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.skeleton import Skeleton
from vulcam.models.vectors import Array, unit

# Shares of an adult's height, from the usual tables (Drillis and Contini, de Leva, ANSUR). The segments
# follow one another up the body, so a model that puts one joint a little high leaves their sum as it is.
_LEG = {("ankle", "knee"): 0.246, ("knee", "hip"): 0.240}
_SPINE = {("hip", "shoulder"): 0.290, ("shoulder", "ear"): 0.108, ("ear", "head"): 0.075}
_ABOVE_SOLE = {"ankle": 0.041, "big_toe": 0.01, "small_toe": 0.01}

_LEAN = math.radians(4)  # how far from upright people are, on average over a clip
_FOOT_NOISE = 0.01  # of the height: the error of a foot's place
_FOOTPRINT = 0.15  # of the height: the errors of feet that are closer together than this are the same


def standing_height(joints: Array, skeleton: Skeleton) -> float:
    """How tall the people would stand, whatever their pose. NaN if no leg, trunk or neck is known."""
    length = share = 0.0
    segments = [
        *((_LEG[ends], [[f"{side}_{end}" for end in ends] for side in SIDES]) for ends in _LEG),
        *((_SPINE[ends], [list(ends)]) for ends in _SPINE),
    ]
    for own_share, bones in segments:
        vectors = [_joint(joints, skeleton, start) - _joint(joints, skeleton, end) for start, end in bones]
        lengths = np.linalg.norm(vectors, axis=-1)
        if (known := lengths[np.isfinite(lengths)]).size:
            length, share = length + float(np.median(known)), share + own_share
    return length / share if share else math.nan


def find_floor(joints: Array, skeleton: Skeleton) -> tuple[Array, float] | None:
    """Up as a unit vector, and the floor's level along it. None if no pose has its trunk and a foot.

    The floor is the plane under the feet. As far as those cover too little ground to fix its tilt, up is
    the way from them to the trunk, which someone who keeps their balance holds above them.
    """
    height = standing_height(joints, skeleton)
    names = [(f"{side}_{name}", share) for name, share in _ABOVE_SOLE.items() for side in SIDES]
    feet = np.stack([_joint(joints, skeleton, name) for name, _ in names], axis=1)
    trunks = (2 * _joint(joints, skeleton, "hip") + _joint(joints, skeleton, "shoulder")) / 3
    is_usable = np.isfinite(trunks[:, None, 0] + feet[..., 0]).any(axis=1)
    if not is_usable.any() or not height > 0:
        return None
    feet, trunks = feet[is_usable] / height, trunks[is_usable] / height
    above_sole = np.array([share for _, share in names])
    up = unit(np.median(trunks - np.nanmean(feet, axis=1), axis=0))
    for _ in range(10):
        soles = feet - above_sole[:, None] * up
        lowest = soles[np.arange(len(soles)), np.nanargmin(soles @ up, axis=1)]
        lifts = np.nan_to_num((soles - lowest[:, None]) @ up, nan=np.inf)
        bearing = np.exp(-((lifts / (5 * _FOOT_NOISE)) ** 2))[..., None]
        supports = np.nansum(bearing * soles, axis=1) / bearing.sum(axis=1)
        # Feet leave the floor but never sink into it, so it lies among the lower ones.
        level = float(np.quantile(lowest @ up, 0.3))
        weights = 1 / (1 + ((lowest @ up - level) / (2 * _FOOT_NOISE)) ** 2) ** 2
        up = _plane_normal(lowest, weights, unit(np.median(trunks - supports, axis=0)))
    return up, float(np.quantile(lowest @ up, 0.3)) * height


def _plane_normal(points: Array, weights: Array, upright: Array) -> Array:
    """A least-squares plane through the points, drawn towards `upright` as far as they leave it free."""
    cells = np.unique(np.round((points - points[0]) / _FOOTPRINT), axis=0, return_inverse=True)[1].ravel()
    weights = weights / np.bincount(cells)[cells]
    centred = points - np.average(points, axis=0, weights=weights)
    scatter = (centred.T * weights) @ centred / _FOOT_NOISE**2
    normal = np.linalg.eigh(scatter + (np.eye(3) - np.outer(upright, upright)) / _LEAN**2)[1][:, 0]
    return np.asarray(normal if normal @ upright > 0 else -normal, np.float64)


def _joint(joints: Array, skeleton: Skeleton, name: str) -> Array:
    """N x 3: a keypoint, or the middle between the left and the right one. NaN if the skeleton has none."""
    for names in ([f"{side}_{name}" for side in SIDES], [name]):
        if all(each in skeleton.names for each in names):
            return np.asarray(joints[:, [skeleton.index(each) for each in names]].mean(axis=1), np.float64)
    return np.full((len(joints), 3), np.nan)
