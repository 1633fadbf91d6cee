"""Poses from a camera: each frame's crops come from the poses of the frame before, moved on by their motion.

The detector runs on keyframes, to find newcomers, and whenever somebody has been lost. Besides those of
`crops.py`, boxes and poses here have these extras:

    previous     the person's row among the previous frames' poses, or -1 for a newcomer
    is_detected  whether the box is the detector's, on this frame
    velocity     x and y in pixels a second; only finished poses have it
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from vulcam.models.detections import NOTHING, Detections, Floats, boxes_of, greedy_pairs, joined, overlaps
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
from vulcam.pipeline.inference.tasks import Steps, together
from vulcam.pipeline.tracking.id_tracker import PERSON

_SAME_BOX = 0.4  # the overlap at which a detected box is somebody who is being followed


def followed_poses(model: CropEstimator, kind: str, scenes: Sequence[Scene]) -> Steps[None]:
    """Add each scene's poses to it. One frame of every stream is worked on at a time."""
    key = model.family, kind
    for positions in zip_longest(*shots_in(scenes)):
        wave = [scenes[position] for position in positions if position is not None]
        earlier = []
        for scene in wave:
            earlier.append((yield from scene.note_before(key)))
        poses = yield from _next_poses(model, wave, earlier)
        for scene, own in zip(wave, by_frame(poses, len(wave)), strict=True):
            scene.add(kind, inside(model.decoding.limited(own), scene.picture.extent), model.decoding)
            scene.notes[key] = scene.found[kind]


def _next_poses(
    model: CropEstimator, scenes: Sequence[Scene], notes: list[Detections | None]
) -> Steps[Detections]:
    """`notes` has each scene's previous poses, or None where this model did not see that frame."""
    earlier = [each or NOTHING for each in notes]
    before, counts = joined(earlier), [*map(len, earlier)]
    seconds = np.array([[scene.timing.seconds] for scene in scenes], np.float32)
    expected = _expected_boxes(before, np.arange(len(scenes)).repeat(counts), seconds)
    is_due = np.array(
        [scene.timing.detects or each is None for scene, each in zip(scenes, notes, strict=True)]
    )

    def follow() -> Steps[Detections]:
        """In the frames that are not keyframes. Those that have lost somebody are done again."""
        boxes = expected.where(~is_due[expected.extras["frame"]]) if expected else NOTHING
        poses = yield from model.poses(scenes, boxes, tries_turns=False)
        # A crop that shows a neighbour counts too: the detector would not see who is behind them either.
        frames = poses.extras["frame"] if poses else np.zeros(0, np.intp)
        is_lost = ~is_due & (
            np.bincount(frames, poses.scores >= model.decoding.min_score, len(scenes)) < counts
        )
        if not is_lost.any():
            return distinct(_apart(poses, before))
        return distinct(joined([_apart(poses.where(~is_lost[frames]), before), (yield from detect(is_lost))]))

    def detect(is_wanted: np.ndarray) -> Steps[Detections]:
        frames, known = is_wanted.nonzero()[0].tolist(), by_frame(expected, len(scenes))
        found = zip(frames, (yield from model.detect([scenes[frame] for frame in frames])), strict=True)
        boxes = joined(
            [_with_newcomers(known[frame], as_crops(each, frame, scenes[frame])) for frame, each in found]
        )
        return _apart((yield from model.poses(scenes, boxes, tries_turns=True)), before)

    if is_due.any():
        poses = distinct(joined((yield from together([follow(), detect(is_due)]))))
    else:
        poses = yield from follow()
    return _with_motion(poses, before, seconds)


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
