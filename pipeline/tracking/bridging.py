"""Filling the gaps in a file's tracks, from the frames on both sides."""

from collections.abc import Sequence
from math import hypot

import numpy as np

from vulcam.models.detections import Detections, boxes_of, joined, overlaps, points_of
from vulcam.models.families.mediapipe.filters import expressions_between
from vulcam.pipeline.tracking.tracked import Tracked

#: Limbs move too much to be guessed across a longer gap. There, only the person's place is known.
SURE_SECONDS = 0.26
_SAME_BOX = 0.8  # an overlap
_SAME_KEYPOINTS = 0.05  # their mean distance, in diagonals of the box


def bridged(
    before: Tracked, now: Tracked, later: Sequence[Tracked], max_count: int, longest: float
) -> Tracked:
    """`now`, filled up to `max_count` with whatever it lacks that was there before and soon will be again.

    A gap may last `longest` seconds. The thing is where a weak detection has it, or else moves in a straight
    line. It has `extras["bridged"]`.
    """
    missing = {*before.ids}.difference(now.ids)
    if not missing or now.layout not in ((), before.layout):
        return now
    ids, parts = [*now.ids], []
    for id in before.ids:
        if id not in missing or len(ids) >= max_count:
            continue
        end = next((each for each in later if id in each.ids and each.layout == before.layout), None)
        if end is None or end.clock - now.clock > max(longest, later[0].clock - now.clock):
            continue
        share = (now.clock - before.clock) / (end.clock - before.clock)
        part = _between(_thing(before.found, before.ids, id), _thing(end.found, end.ids, id), share)
        if id in now.weak_ids and now._replace(ids=[id], found=now.weak).layout == before.layout:
            seen = _thing(now.weak, now.weak_ids, id)
            part = part.changed(boxes=seen.boxes, keypoints=seen.keypoints, world=seen.world)
        elif part.keypoints is not None and end.clock - now.clock > SURE_SECONDS and end is not later[0]:
            part.keypoints[..., 2] = 0
        if not (now.ids and _is_duplicate(part, now.found)):
            parts.append(part)
            ids.append(id)
    if not parts:
        return now
    found = joined([now.found, *parts] if now.ids else parts)
    found = found.changed(extras={**found.extras, "bridged": np.arange(len(ids)) >= len(now.ids)})
    order = (-found.scores).argsort(kind="stable").tolist()
    found = found if order == sorted(order) else found.take(order)
    return Tracked([ids[row] for row in order], found, now.clock, now.extent)


def _thing(found: Detections, ids: Sequence[int], id: int) -> Detections:
    return found.between(row := ids.index(id), row + 1)


def _between(start: Detections, end: Detections, share: float) -> Detections:
    pairs = {name: (getattr(start, name), getattr(end, name)) for name in ("boxes", "keypoints", "world")}
    moved = {
        name: first + (last - first) * share for name, (first, last) in pairs.items() if first is not None
    }
    if start.keypoints is not None and end.keypoints is not None:  # A joint is only as sure as at both ends.
        moved["keypoints"][..., 2] = np.minimum(start.keypoints[..., 2], end.keypoints[..., 2])
    extras = {**end.extras, **expressions_between(start, end, share)}
    return end.changed(**moved, scores=np.minimum(start.scores, end.scores), extras=extras)


def _is_duplicate(thing: Detections, others: Detections) -> bool:
    """Whether it lies on one of the others, and not merely behind."""
    box = boxes_of(thing)
    if thing.keypoints is None or others.keypoints is None:
        return bool(overlaps(box, boxes_of(others)).max() > _SAME_BOX)
    x0, y0, x1, y1 = box[0].tolist()
    distances = np.abs(points_of(others.keypoints) - points_of(thing.keypoints)).sum(axis=1).tolist()
    return bool(min(distances) / thing.keypoints.shape[1] < _SAME_KEYPOINTS * hypot(x1 - x0, y1 - y0))
