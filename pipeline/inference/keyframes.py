"""Poses from a file: keyframes first, and then all the frames between them at once.

A keyframe is treated as a lone picture. People are matched between each two keyframes, and their boxes are
interpolated across that window. So no frame waits for the one before it, and a batch's crops run together.

Somebody whom the detector finds at only one end of a window is sought across it from there. If they are still
there at the far end, as in a somersault, they are followed on through the next windows.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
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
    CropEstimator,
    as_crops,
    by_frame,
    distinct,
    fitted_boxes,
    on_their_own,
    unconfirmed,
    with_extras,
)
from vulcam.pipeline.inference.full_pass import inside
from vulcam.pipeline.inference.scene import FrameTiming, Scene, shots_in
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.tracking.id_tracker import PERSON

# The least overlap of the squares around two boxes of one person. A runner crosses their own width, but not
# their height, between two keyframes.
_SAME_PERSON = 0.2
_CLEAR_OF_OTHERS = 0.2  # an overlap: nearer to somebody who is detected, a crop would come to follow them
_MISPLACED = 0.1  # of a box's long side: if its pose moves a side by more, it is cropped again


class Keyframe(NamedTuple):
    people: Detections  # the weak ones too
    timing: FrameTiming


class _Window(NamedTuple):
    start: Keyframe
    end: Keyframe
    timings: dict[int, FrameTiming]  # of the frames after `start` up to `end`, by their positions

    @property
    def last(self) -> int:
        """The position of `end`."""
        return next(reversed(self.timings))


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
                    windows.append(_Window(start, end, window))
                start, window = end, {}
            scenes[frame].notes[key] = start
    between = yield from _poses_in(model, scenes, _boxes_between(windows, model.decoding.min_score))
    if others := [*filter(None, [between, *(yield from _followed_on(model, scenes, windows, between))])]:
        people = by_frame(distinct(joined([poses, *others])), len(scenes))
    for scene, own in zip(scenes, people, strict=True):
        scene.add(kind, inside(model.decoding.limited(own), scene.picture.extent), model.decoding)


def _detected_poses(model: CropEstimator, scenes: Sequence[Scene], frames: set[int]) -> Steps[Detections]:
    """The poses in the detector's boxes, in the scenes at these positions."""
    chosen = {frame: scenes[frame] for frame in sorted(frames)}
    detected = yield from model.detect([*chosen.values()])
    boxes = joined([*map(as_crops, detected, chosen, chosen.values())])
    return distinct((yield from model.poses(scenes, boxes, tries_turns=True)))


def _followed_on(
    model: CropEstimator, scenes: Sequence[Scene], windows: list[_Window], poses: Detections
) -> Steps[list[Detections]]:
    """More poses of those whom the detector has lost. `poses` are the ones between the keyframes."""
    key, found = (model.family, "undetected"), []
    preceding = {id(window.end): window for window in windows}
    following = {preceding[id(each.start)].last: each for each in windows if id(each.start) in preceding}
    shots, beginning_at = shots_in(scenes), {next(iter(window.timings)): window for window in windows}
    starts = []  # each window that is to be searched, with the people whom it begins with
    for first in (shot[0] for shot in shots if shot[0] in beginning_at):
        starts.append((beginning_at[first], (yield from scenes[first].note_before(key))))
    left: dict[int, list[Detections]] = {shot[-1]: [] for shot in shots}
    while True:
        for window, people in _undetected(poses, windows, model.decoding.min_score):
            if window.last in following:
                starts.append((following[window.last], people))
            else:
                left[window.last].append(people)
        lone = [
            _Window(each.start._replace(people=people), each.end._replace(people=NOTHING), each.timings)
            for each, people in starts
            if people
        ]
        if not lone:
            break
        boxes, starts = _boxes_between(lone, model.decoding.min_score), []
        found.append(poses := (yield from _poses_in(model, scenes, boxes, are_undetected=True)))
    for frame, parts in left.items():
        scenes[frame].notes[key] = joined(parts)
    return found


def _undetected(
    poses: Detections, windows: list[_Window], least: float
) -> Iterator[tuple[_Window, Detections]]:
    """At the windows' ends, those of the poses that are sure, and that the keyframe has nothing like."""
    if not poses:
        return
    ends = {window.last: window for window in windows}
    poses = poses.where((poses.scores >= least) & np.isin(poses.extras["frame"], [*ends]))
    for frame in dict.fromkeys(poses.extras["frame"].tolist()):
        own, known = poses.where(poses.extras["frame"] == frame), ends[frame].end.people
        nearest = overlaps(boxes_of(own), boxes_of(known)[known.scores >= least]).max(axis=1, initial=0)
        if own := own.where(nearest < _CLEAR_OF_OTHERS):
            yield ends[frame], own


def _poses_in(
    model: CropEstimator, scenes: Sequence[Scene], boxes: Detections, *, are_undetected: bool = False
) -> Steps[Detections]:
    """The poses in interpolated boxes. One that has left its box, as in a kick, is cropped again."""
    poses = yield from model.poses(scenes, boxes, tries_turns=are_undetected)
    if poses and not are_undetected:  # Which of those share a call depends on the size of the batch.
        poses = on_their_own(poses, poses.extras["expected"])
    poses, moved = _fitted(poses)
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


def _boxes_between(windows: list[_Window], least: float) -> Detections:
    """The boxes to crop in the windows' frames. `extras["expected"]` has the keypoints that they should hold.

    Somebody who is at only one end stays where they are, with a score that falls towards the other.
    """
    ends = [keyframe for window in windows for keyframe in (window.start, window.end)]
    people, counts = joined([each.people for each in ends]), [len(each.people) for each in ends]
    if people.keypoints is None or not people:
        return NOTHING
    # People are followed against the background, so that a camera's turn does not part them.
    own_shifts = np.repeat([each.timing.camera_shift for each in ends], counts)
    boxes, keypoints = _shifted(boxes_of(people), people.keypoints, -own_shifts)
    is_strong, bounds, crops = (people.scores >= least).tolist(), [*accumulate(counts, initial=0)], []
    for number, (start, end, timings) in enumerate(windows):
        low, middle, high = bounds[2 * number : 2 * number + 3]
        began, seconds = start.timing.clock, end.timing.clock - start.timing.clock
        frames = [(at, (each.clock - began) / seconds, each.camera_shift) for at, each in timings.items()]
        for first, last in _links(boxes, range(low, middle), range(middle, high)):
            if is_strong[first] or is_strong[last]:
                person = first, last, first >= middle, last < middle
                # The last frame has its own poses, and lacks only those who were missed there.
                crops += [person + frame for frame in (frames if last < middle else frames[:-1])]
    if not crops:
        return NOTHING
    firsts, lasts, is_new, is_gone, positions, shares, shifts = map(np.array, zip(*crops, strict=True))
    shares = shares.astype(np.float32)

    def between(first: Floats, last: Floats) -> Floats:
        return np.asarray((first.T + (last - first).T * shares).T, np.float32)

    seen, unseen = people.extras["box_score"], unconfirmed(people)
    scores = between(
        np.where(is_new, unseen[firsts], seen[firsts]), np.where(is_gone, unseen[lasts], seen[lasts])
    )
    expected = between(keypoints[firsts], keypoints[lasts])
    expected[..., 2] = np.minimum(keypoints[firsts, :, 2], keypoints[lasts, :, 2])
    boxes, expected = _shifted(between(boxes[firsts], boxes[lasts]), expected, shifts)
    angles = people.extras["angle"][np.where(shares < 0.5, firsts, lasts)]
    numbers = people.extras[PERSON][firsts]
    extras = {"frame": positions, "angle": angles, "box_score": scores, "expected": expected, PERSON: numbers}
    return Detections(scores=scores, boxes=boxes, extras=extras)


def _links(boxes: Floats, earlier: range, later: range) -> list[tuple[int, int]]:
    """For each person, their row among the `earlier` boxes and among the `later`; or one of them twice."""
    boxes, count = boxes[earlier.start : later.stop], len(earlier)
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
    squares = boxes_from_centres((boxes[:, :2] + boxes[:, 2:]) / 2, sides)
    nearness = overlaps(squares[:count], squares[count:])
    likeness = (nearness + overlaps(boxes[:count], boxes[count:])) * (nearness >= _SAME_PERSON)
    links = [(earlier[first], later[last]) for first, last in greedy_pairs(likeness, 0)]
    return links + [(row, row) for row in sorted({*earlier, *later}.difference(*links))]


def _shifted(boxes: Floats, keypoints: Floats, shifts: np.ndarray) -> tuple[Floats, Floats]:
    """Copies, with each row moved by its own x + iy."""
    boxes, keypoints = boxes.astype(np.float32, order="C"), keypoints.astype(np.float32, order="C")
    boxes.view(np.complex64)[:] += shifts[:, None]
    points_of(keypoints)[:] += shifts[:, None]
    return boxes, keypoints
