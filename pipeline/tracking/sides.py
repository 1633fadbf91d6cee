"""Left and right along a track. From the side, a network often calls the left leg or arm the right one."""

from collections.abc import Collection, Sequence
from math import copysign

from vulcam.pipeline.tracking.limbs import Limbs, editable
from vulcam.pipeline.tracking.steps import Step
from vulcam.pipeline.tracking.tracked import Tracked

_HYSTERESIS = 0.5  # how much the last frame's decision counts, so that a change waits for the limbs to pass

#: People's ids, each with a pair of their limbs: 0 for the arms, and 1 for the legs.
Pairs = frozenset[tuple[int, int]]


def wrong_sides(ids: Collection[int], steps: Sequence[Step], place: int, before: Pairs) -> Pairs:
    """The pairs whose sides are wrong at this place among the steps. `before` are those of the last frame.

    It is min-sum belief propagation on two states. Each frame votes for the network's sides by its length.
    `continuity` limits how many of those votes reach the next frame, and says whether they change sign.
    """
    wrong, unknown = set(), (0.0, 0.0)
    for id in ids:
        values = [(each.continuity.get(id, unknown), each.seconds) for each in steps]
        for pair in (0, 1):
            past = future = 0.0
            for links, seconds in values[: place + 1]:
                past = _passed_on(past, links[pair]) + seconds
            for links, seconds in values[:place:-1]:
                future = _passed_on(future + seconds, links[pair])
            habit = _HYSTERESIS * values[place][0][pair] * (-1 if (id, pair) in before else 1)
            if past + future + habit < 0:
                wrong.add((id, pair))
    return frozenset(wrong)


def _passed_on(votes: float, link: float) -> float:
    return link and copysign(min(abs(votes), abs(link)), votes * link)


def with_exchanged(frame: Tracked, limbs: Limbs, pairs: Pairs) -> Tracked:
    if not pairs:
        return frame
    found, arrays = editable(frame.found)
    assert found.skeleton is not None
    for id, pair in pairs:
        row, keypoints = frame.ids.index(id), [*limbs.rows[pair][0], *limbs.rows[pair][1]]
        for array in arrays:
            array[row, keypoints] = array[row, found.skeleton.opposites[keypoints]]
    return frame._replace(found=found)
