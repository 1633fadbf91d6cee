"""Which of the views' poses are one person.

Each two poses whose rays nearly meet propose a person in the room. The proposal that most views agree with
takes its poses, then the best of the rest, and so on.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from vulcam.models.vectors import Array
from vulcam.pipeline.capture.keypoints import FAR, Groups, ViewKeypoints, mean_by, misses
from vulcam.pipeline.capture.layout import HIPS, SHOULDERS, JointLayout

#: One person's poses: each is a view's number, and that view's id for them.
Links = frozenset[tuple[int, int]]

# In metres. A good calibration leaves rays 1 to 2 cm apart, and a mediocre one 5 cm.
_MEETING = 0.09  # the mean distance between two poses' rays, up to which they may be one person
AGREEING = 0.15  # the mean miss up to which a further view shows that person
OUTLIER = 0.3  # no joint counts as further off
_SAME_PLACE = 0.15  # two proposals this near are one person, whom a view has found twice
_TRUNKS = (0.15, 0.9)  # from a toddler's to a giant's, so that only one unit of length fits
_LEAST_WEIGHT = 0.3  # of the joints that two poses share: about one that is sure
_HYSTERESIS = 0.6  # what the distances are multiplied by, between poses that were one person before


def matched(
    seen: ViewKeypoints, layout: JointLayout, before: Collection[Links], trusted: NDArray[np.bool]
) -> Groups:
    """People whom two views or more agree on. Those that two `trusted` views propose come first."""
    middles = seen.midpoints(layout)
    views, rows = middles.scores.shape[:2]
    weights = middles.scores.reshape(views * rows, -1)
    person = _people_before(seen, before).ravel()
    first, second, places, gaps = _proposals(middles, person)
    shared = weights[first] * weights[second]
    # Views x rows x proposals x joints.
    off = misses(seen.extrinsics, middles.points[:, :, None], places[None])
    common = middles.scores[:, :, None] * shared
    costs = np.where(common.sum(axis=-1) > _LEAST_WEIGHT / 2, mean_by(np.minimum(off, OUTLIER), common), FAR)
    were_matched = (
        (person[:, None] == person[first]) & (person[first] == person[second]) & (person[first] >= 0)
    )
    gains = np.maximum(AGREEING - costs * np.where(were_matched, _HYSTERESIS, 1).reshape(costs.shape), 0)
    # Two rays pass their own middle at half of their distance, which would flatter a pair.
    bonus = (trusted[first // rows] & trusted[second // rows]) * views * AGREEING - gaps
    worth = np.where(trusted, 1, 0.01)
    groups, is_open = [], np.ones(len(first), bool)
    while is_open.any():
        best = np.where(is_open, worth @ gains.max(axis=1) + bonus, -FAR).argmax()
        group = np.where(gains[..., best].any(axis=1), gains[..., best].argmax(axis=1), -1)
        for pose in (first[best], second[best]):
            group[pose // rows] = pose % rows
        gains[np.arange(views), group] = 0
        is_open &= (group[first // rows] != first % rows) & (group[second // rows] != second % rows)
        apart = places - places[best]
        is_open &= mean_by(np.sqrt(np.vecdot(apart, apart)), shared * shared[best] + 1e-9) > _SAME_PLACE
        groups.append(group)
    return np.array(groups, np.intp).reshape(-1, views).T


def links_of(seen: ViewKeypoints, groups: Groups) -> list[Links]:
    return [
        frozenset((view, seen.ids[view][row]) for view, row in enumerate(group) if row >= 0)
        for group in groups.T.tolist()
    ]


def groups_of(seen: ViewKeypoints, links: Sequence[Links]) -> Groups:
    """The rows that those poses have now."""
    groups = np.full((len(seen.ids), len(links)), -1)
    for person, own in enumerate(links):
        for view, id in own:
            if id in seen.ids[view]:
                groups[view, person] = seen.ids[view].index(id)
    return groups


def _people_before(seen: ViewKeypoints, before: Collection[Links]) -> NDArray[np.intp]:
    """Views x rows: the same number for poses that were one person, and -1 for others."""
    person = np.full(seen.scores.shape[:2], -1)
    person[np.arange(len(person))[:, None], groups_of(seen, [*before])] = np.arange(len(before))
    person[:, -1] = -1
    return person


def _proposals(
    middles: ViewKeypoints, person: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp], Array, Array]:
    """Pairs of poses, counted across the views; the joints between their rays; and the rays' distance."""
    views, rows, joints = middles.scores.shape
    turns, shifts = middles.extrinsics[..., :3], middles.extrinsics[..., 3]
    rays = middles.points.reshape(views, -1, 2) @ turns[:, :2] + turns[:, 2:]
    rays = (rays / np.sqrt(np.vecdot(rays, rays))[..., None]).reshape(-1, joints, 3)
    origins = -(shifts[:, None] @ turns)[:, 0].repeat(rows, 0)
    weights, view_of = middles.scores.reshape(-1, joints), np.arange(views).repeat(rows)
    first, second = ((weights @ weights.T > _LEAST_WEIGHT) & (view_of[:, None] < view_of)).nonzero()
    a, b, baselines = rays[first], rays[second], (origins[second] - origins[first])[:, None]
    cosines, along_a, along_b = np.vecdot(a, b), np.vecdot(a, baselines), np.vecdot(b, baselines)
    squared_sines = np.maximum(1 - cosines * cosines, 1e-9)
    # Where each ray comes nearest to the other. Nobody is behind a camera.
    on_a = np.maximum((along_a - cosines * along_b) / squared_sines, 0)[..., None] * a
    on_b = np.maximum((cosines * along_a - along_b) / squared_sines, 0)[..., None] * b + baselines
    shared, apart = weights[first] * weights[second], on_a - on_b
    gaps = mean_by(np.minimum(np.sqrt(np.vecdot(apart, apart)), OUTLIER), shared)
    gaps *= np.where((person[first] == person[second]) & (person[first] >= 0), _HYSTERESIS, 1)
    places = (on_a + on_b) / 2 + origins[first, None]
    is_kept = (gaps < _MEETING) & _has_human_size(places, shared)
    return first[is_kept], second[is_kept], places[is_kept], gaps[is_kept]


def _has_human_size(places: Array, weights: Array) -> NDArray[np.bool]:
    """By the trunk, or without one by the joint furthest from the middle, as for someone at a desk."""
    trunks = places[:, SHOULDERS] - places[:, HIPS]
    from_middle = places - mean_by(places.transpose(0, 2, 1), weights[:, None])[:, None]
    reaches = (np.vecdot(from_middle, from_middle) * (weights > 0)).max(axis=1)
    has_trunk = weights[:, SHOULDERS] * weights[:, HIPS] > 0
    sizes = np.sqrt(np.where(has_trunk, np.vecdot(trunks, trunks), 2 * reaches))
    return np.asarray((sizes > _TRUNKS[0]) & (sizes < _TRUNKS[1]))
