"""Poses from a file: keyframes first, and then all the frames between them at once.

A keyframe is treated as a lone picture. People are matched between each two keyframes, and their boxes are
interpolated across that window. So no frame waits for the one before it, and a batch's crops run together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import (
    NOTHING,
    Detections,
    Floats,
    boxes_from_centres,
    boxes_of,
    greedy_pairs,
    joined,
    overlaps,
    points_of,
)
from vulcam.pipeline.inference.crops import (
    UNCONFIRMED,
    CropEstimator,
    as_crops,
    by_frame,
    distinct,
    fitted_boxes,
    with_extras,
)
from vulcam.pipeline.inference.full_pass import inside
from vulcam.pipeline.inference.scene import FrameTiming, Scene, shots_in
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.tracking.id_tracker import PERSON

# The least overlap of the squares around two boxes of one person. A runner crosses their own width, but not
# their height, between two keyframes.
_SAME_PERSON = 0.2
_MISPLACED = 0.1  # of a box's long side: if its pose moves a side by more, it is cropped again


class Keyframe(NamedTuple):
    people: Detections  # the weak ones too
    timing: FrameTiming


def interpolated_poses(model: CropEstimator, kind: str, scenes: Sequence[Scene]) -> Steps[None]:
    """Add each scene's poses to it. The last frame before a cut or the file's end is a keyframe too."""
    shots, key, windows = shots_in(scenes), (model.family, kind), []
    keyframes = {
        frame for shot in shots for frame in shot if scenes[frame].timing.detects or frame == shot[-1]
    }
    poses = yield from _detected_poses(model, scenes, keyframes)
    people = by_frame(poses, len(scenes))
    for shot in shots:
        start, window = (yield from scenes[shot[0]].note_before(key)), {}
        if not start and shot[0] not in keyframes:  # The settings have only now asked for this model.
            keyframes.add(shot[0])
            people[shot[0]] = yield from _detected_poses(model, scenes, {shot[0]})
            poses = distinct(joined([poses, people[shot[0]]]))
        for frame in shot:
            window[frame] = timing = scenes[frame].timing
            if frame in keyframes:
                end = Keyframe(people[frame].first(model.decoding.max_count), timing)
                if start:
                    windows.append(_boxes_between(start, end, window, model.decoding.min_score))
                start, window = end, {}
            scenes[frame].notes[key] = start
    if boxes := joined(windows):
        poses = distinct(joined([poses, (yield from _poses_in(model, scenes, boxes))]))
        people = by_frame(poses, len(scenes))
    for scene, own in zip(scenes, people, strict=True):
        scene.add(kind, inside(model.decoding.limited(own), scene.picture.extent), model.decoding)


def _detected_poses(model: CropEstimator, scenes: Sequence[Scene], frames: set[int]) -> Steps[Detections]:
    """The poses in the detector's boxes, in the scenes at these positions."""
    chosen = {frame: scenes[frame] for frame in sorted(frames)}
    detected = yield from model.detect([*chosen.values()])
    boxes = joined([*map(as_crops, detected, chosen, chosen.values())])
    return distinct((yield from model.poses(scenes, boxes, tries_turns=True)))


def _poses_in(model: CropEstimator, scenes: Sequence[Scene], boxes: Detections) -> Steps[Detections]:
    """The poses in interpolated boxes. One that has left its box, as in a kick, is cropped again."""
    poses, moved = _fitted((yield from model.poses(scenes, boxes, tries_turns=False)))
    if not moved.any():
        return poses
    misplaced = poses.where(moved)
    again = yield from model.poses(
        scenes, with_extras(misplaced, expected=misplaced.keypoints), tries_turns=False
    )
    return joined([poses.where(~moved), _fitted(again)[0]])


def _fitted(poses: Detections) -> tuple[Detections, np.ndarray]:
    """The poses in boxes that fit them, and whether each of those is far from the box that was cropped."""
    if poses.keypoints is None or not poses:
        return NOTHING, np.zeros(0, bool)
    extras, cropped = dict(poses.extras), boxes_of(poses)
    boxes, _ = fitted_boxes(poses.keypoints, extras.pop("expected"), cropped)
    is_moved = np.abs(boxes - cropped).max(axis=1) > _MISPLACED * (cropped[:, 2:] - cropped[:, :2]).max(
        axis=1
    )
    return poses.changed(boxes=boxes, extras=extras), is_moved


def _boxes_between(
    start: Keyframe, end: Keyframe, window: dict[int, FrameTiming], least: float
) -> Detections:
    """The boxes to crop in the frames after `start`, up to `end`. `extras["expected"]` has their keypoints.

    Somebody who is in only one of the two stays where they are, with a score that falls towards the other.
    """
    both = joined([start.people, end.people])
    if both.keypoints is None or not both:
        return NOTHING
    count, timings = len(start.people), [*window.values()]
    # People are followed against the background, so that a camera's turn does not part them.
    own_shifts = np.where(np.arange(len(both)) < count, start.timing.camera_shift, end.timing.camera_shift)
    boxes, keypoints = _shifted(boxes_of(both), both.keypoints, -own_shifts)
    firsts, lasts = _links(boxes, count, (both.scores >= least).tolist())
    links, frames = np.indices((len(firsts), len(window))).reshape(2, -1)
    # The last frame has its own poses, and lacks only those who were missed there.
    is_needed = (frames < len(window) - 1) | (lasts[links] < count)
    links, frames = links[is_needed], frames[is_needed]
    firsts, lasts = firsts[links], lasts[links]
    clocks = np.array([timing.clock for timing in timings]) - start.timing.clock
    shares = (clocks / clocks[-1]).astype(np.float32)[frames]

    def between(first: Floats, last: Floats) -> Floats:
        return np.asarray((first.T + (last - first).T * shares).T, np.float32)

    scores, is_held = both.extras["box_score"], firsts == lasts
    scores = between(
        scores[firsts] * np.where(is_held & (firsts >= count), UNCONFIRMED, 1),
        scores[lasts] * np.where(is_held & (lasts < count), UNCONFIRMED, 1),
    )
    expected = between(keypoints[firsts], keypoints[lasts])
    expected[..., 2] = np.minimum(keypoints[firsts, :, 2], keypoints[lasts, :, 2])
    shifts = np.array([timing.camera_shift for timing in timings])[frames]
    boxes, expected = _shifted(between(boxes[firsts], boxes[lasts]), expected, shifts)
    angles = both.extras["angle"][np.where(shares < 0.5, firsts, lasts)]
    extras = {
        "frame": np.array([*window])[frames],
        "angle": angles,
        "box_score": scores,
        "expected": expected,
        PERSON: both.extras[PERSON][firsts],
    }
    return Detections(scores=scores, boxes=boxes, extras=extras)


def _links(boxes: Floats, count: int, is_strong: list[bool]) -> np.ndarray:
    """For each person, their row among the first `count` boxes and among the rest; or one of them twice."""
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    squares = boxes_from_centres((boxes[:, :2] + boxes[:, 2:]) / 2, sides)
    nearness = overlaps(squares[:count], squares[count:])
    likeness = (nearness + overlaps(boxes[:count], boxes[count:])) * (nearness >= _SAME_PERSON)
    links = [(first, count + last) for first, last in greedy_pairs(likeness, 0)]
    links += [(row, row) for row in sorted({*range(len(boxes))}.difference(*links))]
    return (
        np.array([link for link in links if is_strong[link[0]] or is_strong[link[1]]], np.intp)
        .reshape(-1, 2)
        .T
    )


def _shifted(boxes: Floats, keypoints: Floats, shifts: np.ndarray) -> tuple[Floats, Floats]:
    """Copies, with each row moved by its own x + iy."""
    boxes, keypoints = boxes.astype(np.float32, order="C"), keypoints.astype(np.float32, order="C")
    boxes.view(np.complex64)[:] += shifts[:, None]
    points_of(keypoints)[:] += shifts[:, None]
    return boxes, keypoints
