"""People's joints in the room from their matched poses, robustly against swapped sides and wrong views."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.triangulation import triangulate
from vulcam.pipeline.capture.keypoints import FAR, ViewKeypoints, mean_by, misses
from vulcam.pipeline.capture.layout import JointLayout

# In metres, by which a ray misses a joint:
_SUSPECT = 0.06  # Networks place joints 1 to 3 cm off, so a limb this far off may have its sides swapped.
_SOFT = 0.08  # At this, a view has a quarter of its weight, and the views are compared in pairs.
_WRONG = 0.12  # Past this, it has not seen the joint.
_SWAP_COST = 0.005  # what exchanging a limb's sides in one view must gain, for each of its joints
_HINT = 0.02  # It is tried if it brings them this much nearer to where they were expected.
_MOST_DEVIATION = 0.3  # A joint counts as no further than this from where it was expected,
_PREDICTION_WEIGHT = 0.3  # and that counts as this many views.
_LEAST_SINE = np.sin(np.radians(3))  # Rays that are nearer to one line give no depth.


class RoomJoints(NamedTuple):
    """P people with K columns."""

    places: Array  # P x K x 3, with NaN where fewer than two views agree
    scores: Array  # P x K, and 0 there
    #: P x K x 3 x 3: the inverse of each place's covariance, in that of one view's ray.
    precisions: Array
    misses: Array  # V x P: by how far each view misses each person, on average


def located(people: ViewKeypoints, layout: JointLayout, expected: Array) -> RoomJoints:
    """`expected` are their places, as far as the frames before tell them. They only decide between views."""
    extrinsics, points, scores = people.extrinsics, people.points, people.scores
    places = triangulate(extrinsics, points, scores * scores)
    off = misses(extrinsics, points, places)
    if (swaps := _swaps(people, layout, places, off, expected)).any():
        points, scores = _swapped(points, scores, swaps, layout)
        places = triangulate(extrinsics, points, scores * scores)
        off = misses(extrinsics, points, places)
    weights = scores * scores
    is_suspect = ((off > _SOFT) & (scores > 0)).any(axis=0) & (np.count_nonzero(scores, axis=0) > 2)
    if is_suspect.any():
        off[:, is_suspect] = _consensus(
            extrinsics, points[:, is_suspect], weights[:, is_suspect], expected[is_suspect]
        )
    robust = weights / np.square(1 + np.square(off / _SOFT))
    places = triangulate(extrinsics, points, robust)
    off = misses(extrinsics, points, places)
    is_inlier = (off < _WRONG) & (scores > 0)
    rays = places + (extrinsics[:, None, :, 3] @ extrinsics[..., :3])[:, None]
    rays = np.where(is_inlier[..., None], rays / np.sqrt(np.vecdot(rays, rays))[..., None], 0)
    rays, counts = rays.transpose(1, 2, 0, 3), is_inlier.sum(axis=0)
    cosines = rays @ rays.swapaxes(2, 3)
    is_known = counts * counts - np.square(cosines).sum(axis=(2, 3)) > 2 * _LEAST_SINE**2
    used = (robust * is_inlier).transpose(1, 2, 0)[..., None]
    precisions = used.sum(axis=2)[..., None] * np.eye(3) - (rays * used).swapaxes(2, 3) @ rays
    places[~is_known] = np.nan
    known_scores = (scores * is_inlier).sum(axis=0) / np.maximum(counts, 1) * is_known
    judged = weights * (np.count_nonzero(scores, axis=0) > 1)
    return RoomJoints(places, known_scores, precisions, mean_by(np.minimum(off, 2 * _WRONG), judged))


def _swaps(
    people: ViewKeypoints, layout: JointLayout, places: Array, off: Array, expected: Array
) -> NDArray[np.bool]:
    """Views x people x limbs: those whose left and right are the wrong way round."""
    guide = np.where(np.isnan(expected), places, expected)
    both = np.array([guide, guide[:, layout.opposites]])
    straight, crossed = misses(people.extrinsics, people.points[:, None], both).swapaxes(0, 1)
    weights = people.scores * (np.maximum(straight, crossed) < FAR)
    totals = weights @ layout.limbs + 1e-9
    gains = (np.minimum(straight, _MOST_DEVIATION) - np.minimum(crossed, _MOST_DEVIATION)) * weights
    hints = gains @ layout.limbs > _HINT * totals
    is_suspect = hints | ((np.minimum(off, _WRONG) * weights) @ layout.limbs > _SUSPECT * totals)
    swaps = np.zeros(hints.shape, bool)
    if len(rows := is_suspect.any(axis=(0, 2)).nonzero()[0]):
        own = people._replace(points=people.points[:, rows], scores=people.scores[:, rows])
        swaps[:, rows] = _best_swaps(own, layout, hints[:, rows], expected[rows])
    return swaps


def _best_swaps(
    people: ViewKeypoints, layout: JointLayout, hints: NDArray[np.bool], expected: Array
) -> NDArray[np.bool]:
    """Each limb is tried as it is, as the hints have it, and with each one view's sides exchanged."""
    views = len(hints)
    trials = np.zeros((views, 2 + views, *hints.shape[1:]), bool)
    trials[:, 1], trials[np.arange(views), 2 + np.arange(views)] = hints, True
    is_seen = (people.scores @ layout.limbs > 0)[:, None]
    trials &= is_seen
    # The majority names the sides. Otherwise a wrong first frame would be followed for ever.
    trials ^= is_seen & (2 * trials.sum(axis=0) > is_seen.sum(axis=0))
    points, scores = _swapped(people.points[:, None], people.scores[:, None], trials, layout)
    places = triangulate(people.extrinsics, points, scores * scores)
    is_judged = np.count_nonzero(people.scores + people.scores[..., layout.opposites], axis=0) > 1
    off = (np.minimum(misses(people.extrinsics, points, places), _WRONG) * scores).sum(axis=0)
    costs = ((off + _prediction_cost(places, expected)) * is_judged) @ layout.limbs
    costs += _SWAP_COST * trials.sum(axis=0) * (is_judged @ layout.limbs)
    return np.take_along_axis(trials, costs.argmin(axis=0)[None, None], axis=1)[:, 0]


def _swapped(
    points: Array, scores: Array, swaps: NDArray[np.bool], layout: JointLayout
) -> tuple[Array, Array]:
    columns = swaps[..., layout.limb_of]
    return (
        np.where(columns[..., None], points[..., layout.opposites, :], points),
        np.where(columns, scores[..., layout.opposites], scores),
    )


def _consensus(extrinsics: Array, points: Array, weights: Array, expected: Array) -> Array:
    """Views x joints: the misses of that place, from any two views, which the others agree with best."""
    pairs = _pairs(len(points))
    each = np.broadcast_to(points[:, None], (*pairs.shape, *points.shape[1:]))
    places = triangulate(extrinsics, each, pairs[..., None] * weights[:, None])
    off = misses(extrinsics, each, places)
    costs = (np.minimum(off, _WRONG) * weights[:, None]).sum(axis=0) + _prediction_cost(places, expected)
    return off[:, costs.argmin(axis=0), np.arange(len(expected))]


def _prediction_cost(places: Array, expected: Array) -> Array:
    """Where nothing was expected, it is the same for every place."""
    apart = places - expected
    return np.asarray(_PREDICTION_WEIGHT * np.fmin(np.sqrt(np.vecdot(apart, apart)), _MOST_DEVIATION))


@cache
def _pairs(views: int) -> Array:
    """Views x pairs: 1 for the two of each."""
    return np.asarray(np.eye(views)[[*combinations(range(views), 2)]].sum(axis=1).T)
