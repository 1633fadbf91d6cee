"""Making one set of people out of those that several passes found."""

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.body import KEYPOINT_COUNT, TOLERANCES
from vulcam.pipeline.frame import Floats
from vulcam.pipeline.poses.people import NOBODY, People, Points, points_of, sightings

_FAINTEST = 0.05  # a pose that scores less adds nothing
_SAME_PERSON = 0.35  # the similarity from which two poses are merged
_AREA_SIDE = 0.5  # the square root of a person's area, over their size
_AGREEMENT = 0.5  # of a keypoint's tolerance: sightings this close support each other


def merge(passes: list[People]) -> People:
    scores, keypoints = (np.concatenate(arrays) for arrays in zip(*passes, strict=True))
    origins = np.repeat(np.arange(len(passes)), [len(each.scores) for each in passes])
    points, weights = points_of(keypoints), keypoints[..., 2]
    tolerances = _AREA_SIDE * np.outer([each.size for each in sightings(keypoints)], TOLERANCES)
    waiting = scores >= min(_FAINTEST, scores.max(initial=0))
    merged = []
    while waiting.any():
        seed = np.where(waiting, scores, -1).argmax()
        shared = weights * weights[seed] + 1e-12
        similarity = np.average(_closeness(points - points[seed], tolerances[seed]), axis=1, weights=shared)
        group = waiting & (similarity >= _SAME_PERSON)
        waiting &= ~group
        by_pass = np.zeros(len(passes))
        np.maximum.at(by_pass, origins[group], scores[group])
        merged.append((_score(by_pass), _consensus(keypoints[group], _AGREEMENT * tolerances[seed])))
    if not merged:
        return NOBODY
    return People([score for score, _ in merged], np.array([each for _, each in merged], np.float32))


def _score(by_pass: NDArray[np.float64]) -> float:
    """A person may be too small or too large for some passes, so those that saw them best count most."""
    return float(np.average(np.sort(by_pass), weights=np.arange(1, len(by_pass) + 1)))


def _consensus(group: Floats, reach: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average each keypoint near its best-supported sighting: a plain mean would land between two limbs."""
    points, scores = points_of(group), group[..., 2] + 1e-12
    closeness = _closeness(points[:, None] - points, reach)
    best = (closeness * scores).sum(axis=1).argmax(axis=0)
    weights = closeness[best, :, np.arange(KEYPOINT_COUNT)].T * scores
    return np.asarray((group * weights[..., None]).sum(axis=0) / weights.sum(axis=0)[:, None])


def _closeness(differences: Points, tolerances: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.exp(-0.5 * (np.abs(differences) / tolerances) ** 2))
