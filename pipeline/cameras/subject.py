"""Who in a view may be the person that the cameras are calibrated from."""

from collections.abc import Sequence

import numpy as np

from vulcam.errors import SourceError
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.trajectories import Trajectories, sure_points
from vulcam.pipeline.result import Result

WALK = "Walk about the whole space for 20 seconds, in view of all cameras, and move your arms."

_LEAST_RATE = 6  # frames a second. With fewer, a limb is not on the line between its places in two.
_LEAST_FRAMES = 10
_STILL = 0.15  # of a person's size, so about 7 cm
_RIVAL = 0.4  # of the motion of whoever moves most. Anyone with less is a bystander.


def movers(view: Sequence[Result], camera: CameraModel, names: Sequence[str]) -> list[Trajectories]:
    """Each person who moves about, alone and in normalised coordinates, the one who moves most first.

    Someone who leaves the picture returns with a new id, so ids that are never seen together count as one
    person's. Raises `SourceError` if there is nobody.
    """
    if len(view) < _LEAST_FRAMES:
        raise SourceError(f"{camera.name} has too few frames to calibrate from. Give a video. {WALK}")
    if (interval := np.median(np.diff([result.timestamp for result in view]))) > 1 / _LEAST_RATE:
        raise SourceError(
            f"{camera.name} has only {1 / interval:.1f} frames a second. If it is live, this computer is too "
            "slow for so many cameras at once: record a file with each, and calibrate from those."
        )
    tracks: dict[int, dict[float, Array]] = {}
    for result in view:
        for pose in result.poses:
            points = sure_points(pose, names)
            if not pose.bridged and np.isfinite(points).mean() > 0.5:  # The rest are guesses at a close-up.
                tracks.setdefault(pose.id, {})[result.timestamp] = points
    if not (lasting := [track for track in tracks.values() if len(track) >= _LEAST_FRAMES]):
        raise SourceError(f"{camera.name} shows no whole person. Aim it at the space, or leave it out.")
    people: list[dict[float, Array]] = []
    for track in sorted(filter(_moves, lasting), key=lambda track: -_joined(track).motion.sum()):
        if same := next((each for each in people if len(each.keys() & track.keys()) < _LEAST_FRAMES), None):
            same.update(track | same)
        else:
            people.append(track)
    if not people:
        raise SourceError(f"Nobody moves in {camera.name}, and one pose cannot place a camera. {WALK}")
    found = sorted((_joined(each).through(camera) for each in people), key=lambda each: -each.motion.sum())
    return [each for each in found if each.motion.sum() >= _RIVAL * found[0].motion.sum()]


def _joined(track: dict[float, Array]) -> Trajectories:
    times = sorted(track)
    return Trajectories(np.array(times), np.array([track[time] for time in times])[:, None])


def _moves(track: dict[float, Array]) -> bool:
    """Whether a quarter of the keypoints leave their usual places, more often than by a model's mistakes."""
    person = _joined(track)
    points = person.points[:, 0, np.isfinite(person.points).any(axis=(0, 1, 3))]
    is_away = np.linalg.norm(points - np.nanmedian(points, axis=0), axis=-1) > _STILL * person.size
    return bool(np.mean(is_away.mean(axis=1) > 0.25) > 0.1)
