"""Left and right along a track. From the side, a network often calls the left leg or arm the right one."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import copysign

from vulcam.pipeline.tracking.limbs import Limbs, editable
from vulcam.pipeline.tracking.steps import FrameStep, Pair
from vulcam.pipeline.tracking.tracked import Tracked

_HYSTERESIS = 0.5  # how much the last frame's decision counts, so that a change waits for the limbs to pass

Pairs = frozenset[Pair]


def suspects_in(steps: Sequence[FrameStep]) -> dict[int, set[Pair]]:
    """By place, the pairs whose votes meet a change of sides. All others agree with the network."""
    suspects = defaultdict(set)
    for place, step in enumerate(steps):
        for pair in step.swapping:
            before, after = len(_links(pair, steps[place::-1])), len(_links(pair, steps[place:]))
            for reached in range(place - before, place + after):
                suspects[reached].add(pair)
    return suspects


def wrong_sides(suspects: Collection[Pair], steps: Sequence[FrameStep], place: int, before: Pairs) -> Pairs:
    """Those whose sides are wrong at this place among the steps. `before` are those of the last frame.

    It is min-sum belief propagation on two states. Each frame votes for the network's sides by its length.
    `continuity` limits how many of those votes reach the next frame, and says whether they change sign.
    """
    wrong = []
    for pair in suspects:
        past = future = 0.0
        earlier = _links(pair, steps[place::-1])
        for link, seconds in reversed(earlier):
            past = _passed_on(past + seconds, link)
        for link, seconds in reversed(_links(pair, steps[place + 1 :])):
            future = _passed_on(future + seconds, link)
        bias = _HYSTERESIS * earlier[0][0] * (-1 if pair in before else 1) if earlier else 0
        if past + steps[place].seconds + future + bias < 0:
            wrong.append(pair)
    return frozenset(wrong)


def _links(pair: Pair, steps: Sequence[FrameStep]) -> list[tuple[float, float]]:
    """Each step's continuity and length, up to the first at which the limbs pass, which no vote crosses."""
    links = []
    for step in steps:
        if not (link := step.continuity.get(pair[0], (0, 0))[pair[1]]):
            break
        links.append((link, step.seconds))
    return links


def _passed_on(votes: float, link: float) -> float:
    return copysign(min(abs(votes), abs(link)), votes * link)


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
