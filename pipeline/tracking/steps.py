"""`FrameStep`: what has changed in each body since the frame before, for a whole run of frames at once.

Few frames need repair. This names the suspects cheaply, so that only those are looked at one by one.
"""

from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import boxes_of, points_of
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.tracking.limbs import Limbs, heights, limbs_of
from vulcam.pipeline.tracking.tracked import Tracked, joined_field

# Lengths are in the person's heights.
_PASSING_SPEED = 3.0  # a second: limbs that are this close could have passed each other since the last frame
_HOLD_SECONDS = 4.0  # for each height between a pair's joints: how long it holds out against the network
_LONGEST_HOLD = 0.4  # seconds, or somebody who stands still would stay wrong
# A joint strays from its course by its noise, and by this acceleration: 150 m/s², as in a hard kick.
_NOISE, _MOST_ACCELERATION = 0.07, 90.0

#: A person's id, with a pair of their limbs: 0 for the arms, and 1 for the legs.
Pair = tuple[int, int]


class FrameStep(NamedTuple):
    frame: Tracked
    seconds: float
    #: By id, for arms and for legs: the evidence, in seconds, that the network gave them the same sides as
    #: in the frame before. It is negative where it has exchanged them.
    continuity: Mapping[int, Sequence[float]]
    swapping: list[Pair]  # those with such a negative value
    #: For the ids with a joint that has moved further than one can leave its course: that many pixels.
    fast: dict[int, float]


def steps_to(frames: Sequence[Tracked], before: Tracked) -> list[FrameStep]:
    steps = []
    layouts = [each.layout for each in (before, *frames)]
    pairs = zip(pairwise([before, *frames]), pairwise(layouts), strict=True)
    for is_alike, group in groupby(pairs, lambda each: each[1][0] == each[1][1] and each[1][0]):
        run = [pair for pair, _ in group]
        if is_alike and (limbs := limbs_of(run[0][1].found.skeleton)):
            steps += _steps_of_bodies([run[0][0], *(now for _, now in run)], limbs)
        else:
            steps += [FrameStep(now, now.clock - then.clock, {}, [], {}) for then, now in run]
    return steps


def _steps_of_bodies(frames: list[Tracked], limbs: Limbs) -> list[FrameStep]:
    """To all but the first of these frames, which have one layout."""
    rows, previous, seconds = dict[int, int](), list[int](), list[float]()
    for then, now in pairwise([frames[0], *frames]):
        last_rows, rows = rows, {id: row for row, id in enumerate(now.ids, len(previous))}
        previous += [last_rows.get(id, -1) for id in rows]
        seconds += [now.clock - then.clock] * len(rows)
    keypoints, before = joined_field(frames, "keypoints"), np.array(previous)
    assert keypoints is not None
    joints, intervals = keypoints.take(limbs.joints, 1), np.array(seconds, np.float32)[:, None, None]
    points, is_sure = points_of(joints), joints[..., 2] >= SURE_SCORE
    earlier, counts = points[before], is_sure & is_sure[before] & (before >= 0)[:, None, None, None]
    boxes = np.concatenate([boxes_of(each.found) for each in frames])
    sizes = np.maximum(heights(keypoints, limbs.skeleton), (boxes[:, 2:] - boxes[:, :2]).max(axis=1))
    sizes = sizes[before, None, None]  # A limb that has jumped would look long.
    # From each right joint to its left one. Of two such vectors, this is the shorter, signed by agreement.
    across, was = points[:, :, 0] - points[:, :, 1], earlier[:, :, 0] - earlier[:, :, 1]
    agreement = (np.abs(across + was) - np.abs(across - was)) / (2 * sizes)
    beyond = np.copysign(np.maximum(np.abs(agreement) - _PASSING_SPEED * intervals, 0), agreement)
    continuity = (beyond * (counts[:, :, 0] & counts[:, :, 1])).sum(axis=2) * _HOLD_SECONDS
    continuity = np.minimum(np.maximum(continuity, -_LONGEST_HOLD), _LONGEST_HOLD)
    moves = (np.abs(points - earlier) * counts).reshape(len(before), -1).max(axis=1)
    values, ids = continuity.tolist(), [id for frame in frames for id in frame.ids]
    starts, steps = [*accumulate([len(frame.ids) for frame in frames])], []
    for (then, now), (start, stop) in zip(pairwise(frames), pairwise(starts), strict=True):
        steps.append(
            FrameStep(
                now, now.clock - then.clock, dict(zip(now.ids, values[start:stop], strict=True)), [], {}
            )
        )
    for row, pair in np.argwhere(continuity < 0).tolist():
        steps[bisect(starts, row) - 1].swapping.append((ids[row], pair))
    reaches = ((_NOISE + _MOST_ACCELERATION * intervals**2) * sizes).ravel()
    for row in (moves > reaches).nonzero()[0].tolist():
        steps[bisect(starts, row) - 1].fast[ids[row]] = float(reaches[row])
    return steps
