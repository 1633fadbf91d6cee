"""Poses from a camera: each frame's crops come from the poses of the frame before, moved on by their motion.

The detector runs on keyframes, to find newcomers, and on the frame after somebody is lost in plain view.
So most frames wait for one call of one network. Besides those of `crops.py`, boxes and poses here have
these extras:

    previous     the person's row among the previous frames' poses, or -1 for a newcomer
    is_detected  whether the box is the detector's, on this frame
    may_turn     whether other turns of its crop may be tried
    velocity     x and y in pixels a second; only finished poses have it
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import (
    NOTHING,
    Detections,
    Floats,
    areas,
    boxes_of,
    greedy_pairs,
    intersections,
    joined,
    overlaps,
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
from vulcam.pipeline.inference.scene import Scene, shots_in
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.inference.turns import may_be_turned
from vulcam.pipeline.tracking.id_tracker import PERSON

_SAME_BOX = 0.4  # the overlap at which a detected box is somebody who is being followed
_HIDDEN = 0.5  # the share of a box that lies inside somebody else's
# A box in which no turn showed anybody, such as a coat's, is not turned again for so long, unless it moves.
_EMPTY_SECONDS, _UNMOVED = 1.0, 0.6


class _Note(NamedTuple):
    """What a frame leaves for the next."""

    poses: Detections = NOTHING
    needs_detector: bool = True
    empty_boxes: Detections = NOTHING  # each with `extras["clock"]`, when it was tried


def followed_poses(model: CropEstimator, kind: str, scenes: Sequence[Scene]) -> Steps[None]:
    """Add each scene's poses to it. One frame of every stream is worked on at a time."""
    key = model.family, kind
    for positions in zip_longest(*shots_in(scenes)):
        wave = [scenes[position] for position in positions if position is not None]
        notes: list[_Note] = []
        for scene in wave:
            notes.append((yield from scene.note_before(key)) or _Note())
        before = joined([note.poses for note in notes])
        seconds = np.array([[scene.timing.seconds] for scene in wave], np.float32)
        frames = np.arange(len(wave)).repeat([len(note.poses) for note in notes])
        boxes = by_frame(_expected_boxes(before, frames, seconds), len(wave))
        due = [frame for frame, note in enumerate(notes) if note.needs_detector or wave[frame].timing.detects]
        detected = (yield from model.detect([wave[frame] for frame in due])) if due else ()
        for frame, found in zip(due, detected, strict=True):
            crops = _with_newcomers(boxes[frame], as_crops(found, frame, wave[frame]))
            boxes[frame] = _with_turns_allowed(crops, notes[frame].empty_boxes)
        poses = yield from model.poses(wave, joined(boxes), tries_turns=bool(due))
        poses = _with_motion(distinct(_apart(poses, before)), before, seconds)
        for frame, (scene, own, note) in enumerate(zip(wave, by_frame(poses, len(wave)), notes, strict=True)):
            scene.add(kind, inside(model.decoding.limited(own), scene.picture.extent), model.decoding)
            shown = scene.found[kind]
            if frame in due:
                empty = _empty_boxes(note.empty_boxes, boxes[frame], shown, scene.timing.clock)
                scene.notes[key] = _Note(shown, False, empty)
            else:
                scene.notes[key] = _Note(shown, _has_lost(shown, note.poses), note.empty_boxes)


def _has_lost(shown: Detections, before: Detections) -> bool:
    """Whether somebody is missing whom the detector might find, since they are not behind another."""
    if len(shown) >= len(before):
        return False
    is_missing = ~np.isin(before.extras[PERSON], shown.extras[PERSON] if shown else ())
    return not _are_hidden(boxes_of(before)[is_missing], boxes_of(shown)).all()


def _are_hidden(boxes: Floats, others: Floats) -> NDArray[np.bool]:
    return np.asarray(intersections(boxes, others).max(axis=1, initial=0) > _HIDDEN * areas(boxes))


def _with_turns_allowed(crops: Detections, empty: Detections) -> Detections:
    """A newcomer's pose is also doubtful, whichever way up, while they come out from behind somebody."""
    if not crops:
        return crops
    boxes, is_followed = boxes_of(crops), crops.extras["previous"] >= 0
    is_new = overlaps(boxes, boxes_of(empty)).max(axis=1, initial=0) < _UNMOVED
    return with_extras(crops, may_turn=is_followed | (is_new & ~_are_hidden(boxes, boxes[is_followed])))


def _empty_boxes(earlier: Detections, boxes: Detections, shown: Detections, clock: float) -> Detections:
    """Those of the `earlier` ones that still count, and the newcomers' boxes that have given no pose."""
    if earlier:
        earlier = earlier.where(clock - earlier.extras["clock"] < _EMPTY_SECONDS)
    if not boxes:
        return earlier
    people, extras = shown.extras[PERSON] if shown else (), boxes.extras
    empty = boxes.where(may_be_turned(boxes) & (extras["previous"] < 0) & ~np.isin(extras[PERSON], people))
    return joined([earlier, empty.changed(extras={"clock": np.full(len(empty), clock)})])


def _apart(poses: Detections, before: Detections) -> Detections:
    """Less those who were being followed, and whose crop now shows somebody else."""
    if len(poses) < 2 or len(before) < 2 or before.keypoints is None:
        return poses
    known = poses.where(is_known := poses.extras["previous"] >= 0)
    kept = on_their_own(known, before.keypoints[known.extras["previous"]])
    return poses if kept is known else joined([kept, poses.where(~is_known)])


def _expected_boxes(before: Detections, frames: np.ndarray, seconds: Floats) -> Detections:
    """Where the previous frames' people should be now. The scores are for boxes that the detector misses."""
    if not before:
        return NOTHING
    boxes = boxes_of(before) + before.extras["velocity"].take((0, 1, 0, 1), 1) * seconds[frames]
    extras = {name: before.extras[name] for name in ("angle", "box_score", PERSON)}
    extras |= {
        "frame": frames,
        "previous": np.arange(len(before)),
        "is_detected": np.zeros(len(before), bool),
        "may_turn": np.zeros(len(before), bool),
    }
    return Detections(scores=unconfirmed(before), boxes=boxes, extras=extras)


def _with_newcomers(followed: Detections, detected: Detections) -> Detections:
    """The detector's boxes in one frame, and then those of the followed people whom it has missed."""
    previous, is_missed = np.full(len(detected), -1), np.ones(len(followed), bool)
    scores = detected.scores.copy()
    for known, new in greedy_pairs(overlaps(boxes_of(followed), boxes_of(detected)), _SAME_BOX):
        previous[new], is_missed[known] = followed.extras["previous"][known], False
        detected.extras["angle"][new] = followed.extras["angle"][known]
        scores[new] = max(scores[new], followed.scores[known])  # A faint box is no worse than none.
    missed = followed.where(is_missed)
    detected = with_extras(
        detected, previous=previous, box_score=scores, is_detected=np.ones(len(detected), bool)
    )
    return joined([detected, with_extras(missed, box_score=missed.scores)])


def _with_motion(poses: Detections, before: Detections, seconds: Floats) -> Detections:
    """The poses with their velocities, and with each box that was carried over fitted to its new pose."""
    if poses.keypoints is None or not poses:
        return NOTHING
    if before.keypoints is None or not before:
        return with_extras(poses, velocity=np.zeros((len(poses), 2), np.float32))
    previous, frames = poses.extras["previous"], poses.extras["frame"]
    carried, moves = fitted_boxes(poses.keypoints, before.keypoints[previous], boxes_of(before)[previous])
    boxes = np.where(poses.extras["is_detected"][:, None], boxes_of(poses), carried)
    return with_extras(
        poses.changed(boxes=boxes), velocity=moves * (previous >= 0)[:, None] / seconds[frames]
    )
