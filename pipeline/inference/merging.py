"""Making one set of people out of those that several passes found, by letting the passes vote."""

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Detections, Floats, Points, joined, points_of, spreads

_FAINTEST = 0.05  # a pose that scores less adds nothing
_SAME_PERSON = 0.35  # the similarity from which two poses are merged
_AREA_SIDE = 0.5  # the square root of a person's area, over their spread
_AGREEMENT = 0.5  # of a keypoint's tolerance: sightings this close support each other


def merge(passes: list[Detections]) -> Detections:
    """The poses of all passes, with those of one person averaged. Best first."""
    found = joined(passes)
    if found.keypoints is None or found.skeleton is None:
        return found
    scores, keypoints = found.scores, found.keypoints
    pass_numbers = np.repeat(np.arange(len(passes)), [len(each) for each in passes])
    points, weights = points_of(keypoints), keypoints[..., 2]
    tolerances = _AREA_SIDE * np.outer(spreads(keypoints), found.skeleton.tolerances)
    waiting = scores >= min(_FAINTEST, float(scores.max(initial=0)))
    seeds, merged_scores, merged_keypoints = [], [], []
    while waiting.any():
        seeds.append(seed := np.where(waiting, scores, -1).argmax())
        shared = weights * weights[seed] + 1e-12
        similarity = np.average(_closeness(points - points[seed], tolerances[seed]), axis=1, weights=shared)
        group = waiting & (similarity >= _SAME_PERSON)
        waiting &= ~group
        by_pass = np.zeros(len(passes))
        np.maximum.at(by_pass, pass_numbers[group], scores[group])
        merged_scores.append(_score(by_pass))
        merged_keypoints.append(_consensus(keypoints[group], _AGREEMENT * tolerances[seed]))
    merged = {
        "scores": np.array(merged_scores, np.float32),
        "keypoints": np.array(merged_keypoints, np.float32),
    }
    return found.take(seeds).changed(**merged).best_first()


def averaged(poses: Detections, again: Detections) -> Detections:
    """Each pose, averaged with further estimates. Those of one pose have its `extras["row"]`."""
    if poses.keypoints is None or poses.skeleton is None or again.keypoints is None:
        return poses
    keypoints, scores = poses.keypoints.copy(), poses.scores.copy()
    reaches = _AREA_SIDE * np.outer(spreads(keypoints), poses.skeleton.tolerances)
    for row, reach in enumerate(reaches):
        is_of_it = again.extras["row"] == poses.extras["row"][row]
        keypoints[row] = _consensus(
            np.concatenate([keypoints[row : row + 1], again.keypoints[is_of_it]]), reach
        )
        scores[row] = np.mean([scores[row], *again.scores[is_of_it]])
    return poses.changed(keypoints=keypoints, scores=scores)


def _score(by_pass: NDArray[np.float64]) -> float:
    """A person may be too small or too large for some passes, so those that saw them best count most."""
    return float(np.average(np.sort(by_pass), weights=np.arange(1, len(by_pass) + 1)))


def _consensus(group: Floats, reach: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average each keypoint near its best-supported sighting: a plain mean would land between two limbs."""
    points, scores = points_of(group), group[..., 2] + 1e-12
    closeness = _closeness(points[:, None] - points, reach)
    best = (closeness * scores).sum(axis=1).argmax(axis=0)
    weights = closeness[best, :, np.arange(len(best))].T * scores
    return np.asarray((group * weights[..., None]).sum(axis=0) / weights.sum(axis=0)[:, None])


def _closeness(differences: Points, tolerances: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.exp(-0.5 * (np.abs(differences) / tolerances) ** 2))
