"""Who in a view may be the person that the cameras are calibrated from."""

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.cameras.trajectories import Trajectories

_RIVAL = 0.4  # of the motion of whoever moves most. Anyone with less is a bystander.
_STILL = 0.1  # of a person's size, so about 5 cm


def movers(view: Trajectories) -> list[Trajectories]:
    """Each person who moves about, alone, the one who moves most first. Empty if nobody is seen.

    Someone who leaves the picture returns with a new id, so stays that do not overlap count as one person's.
    """
    is_seen = np.isfinite(view.points[..., 0]).mean(axis=-1) > 0.5  # The rest are guesses at a close-up.
    stays = [
        (float(view.motion[frames, place].sum()), frames, place)
        for place in range(is_seen.shape[1])
        for frames in _runs(np.flatnonzero(is_seen[:, place]))
    ]
    people: list[Trajectories] = []
    for _, frames, place in sorted(stays, key=lambda stay: -stay[0]):
        # The frames on both sides must be free too, lest two stays be blended.
        around = slice(max(frames.start - 1, 0), frames.stop + 1)
        person = next((each for each in people if np.isnan(each.points[around]).all()), None)
        if person is None:
            people.append(person := view.with_points(np.full_like(view.points[:, :1], np.nan)))
        person.points[frames, 0] = view.points[frames, place]
    people.sort(key=lambda person: -person.motion.sum())
    return [each for each in people if each.motion.sum() >= _RIVAL * people[0].motion.sum()]


def is_still(person: Trajectories) -> bool:
    """Whether the keypoints stay about where they are."""
    points = np.ma.masked_invalid(person.points)
    return not np.ma.mean(np.sqrt(points.var(axis=0).sum(axis=-1))) > _STILL * person.size


def _runs(numbers: NDArray[np.intp]) -> list[slice]:
    parts = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return [slice(part[0], part[-1] + 1) for part in parts if len(part)]
