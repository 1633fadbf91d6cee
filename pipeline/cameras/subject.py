"""The person that the cameras are calibrated from: who that is in each view, and one clock for all."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from vulcam.errors import SourceError, and_list
from vulcam.models.vectors import Array
from vulcam.pipeline.cameras.alignment import TimeShift, chained_offsets, time_shift
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.trajectories import Trajectories, sure_points
from vulcam.pipeline.result import Result

WALK = "Walk about the whole space for 20 seconds, in view of all cameras, and move your arms."

_LEAST_RATE = 6  # frames a second. With fewer, a limb is not on the line between its places in two.
_LEAST_FRAMES = 10
_STILL = 0.15  # of a person's size, so about 7 cm
_RIVAL = 0.4  # of the motion of whoever moves most. Anyone with less is a bystander.
_SAME = 0.05  # of a person's size: views whose keypoints are this close are one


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


def follow_subject(
    views: Mapping[str, list[Trajectories]], hints: Sequence[float | None]
) -> tuple[list[Trajectories], list[float]]:
    """Of each view's `movers`, the one whom all see; and the seconds to add to get the first's times."""
    names, choices = list(views), list(views.values())
    alone = [number for number, each in enumerate(choices) if len(each) == 1]
    if len(alone) < len(views) / 2:
        crowded = [name for number, name in enumerate(names) if number not in alone]
        raise SourceError(
            f"More than one person moves about in {and_list(crowded)}, and the height is only one's. "
            "Record again with one person. Others may stand still."
        )
    people = [each[0] for each in choices]

    def between(first: int, second: int, near: float | None) -> TimeShift | None:
        for around in dict.fromkeys([near, None]):  # A dubbed or badly cut track must not mislead.
            shifts = [(time_shift(people[first], each, near=around), each) for each in choices[second]]
            if found := [(shift, each) for shift, each in shifts if shift]:
                shift, people[second] = min(found, key=lambda pair: pair[0].misfit)
                return shift
        return None

    groups: list[dict[int, float]] = []
    for root in alone:  # If the first view is the odd one out, it should get the blame.
        if not any(root in group for group in groups):
            groups.append(chained_offsets(between, hints, root))
    offsets = max(groups, key=len)
    _check_distinct(names, people, [offsets.get(number, 0.0) for number in range(len(names))])
    if strays := [name for number, name in enumerate(names) if number not in offsets]:
        aligned = [name for name in names if name not in strays]
        raise SourceError(
            f"The motion in {and_list(strays)} does not match that in {and_list(aligned)} at any one offset. "
            "All must film the same person at the same time, stand still, and not mirror the picture. "
            f"{WALK} If a motion repeats exactly, clap a few times too."
        )
    return people, [offsets[number] - offsets[0] for number in range(len(names))]


def shared_moments(people: Sequence[Trajectories], offsets: Sequence[float], count: int) -> Array:
    """Views x moments x keypoints x 2, spread over each view's motion, where another sees it too."""
    clocks = [person.times + offset for person, offset in zip(people, offsets, strict=True)]
    times = np.unique(np.concatenate(clocks))
    motion = np.array(
        [np.interp(times, clock, each.motion[:, 0], 0, 0) for clock, each in zip(clocks, people, strict=True)]
    )
    motion *= (motion > 0).sum(axis=0) > 1
    travelled = np.cumsum((motion / (motion.sum(axis=1, keepdims=True) + 1e-12)).sum(axis=0))
    times = np.interp((np.arange(count) + 0.5) / count * travelled[-1], travelled, times)
    return np.array([each.at(times - offset)[:, 0] for each, offset in zip(people, offsets, strict=True)])


def _check_distinct(names: list[str], people: list[Trajectories], offsets: list[float]) -> None:
    for first, second in combinations(range(len(names)), 2):
        times, poses = people[first].moments(50)
        others = people[second].at(times + offsets[first] - offsets[second])[:, 0]
        distances = np.linalg.norm(poses - others, axis=-1)
        if np.mean(distances < _SAME * people[first].size) > np.isfinite(distances).mean() / 2:
            raise SourceError(
                f"{names[first]} and {names[second]} show the same view. Give each camera once, and place "
                "the cameras 60 to 120 degrees apart, as seen from the person."
            )
