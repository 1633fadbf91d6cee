"""Which batches a number of regions is run in. A GPU needs a program for each size of batch.

A region gives the same result in any batch, so the sizes that are compiled already can serve until going
without another has cost about as much as compiling it would.
"""

from collections import Counter
from collections.abc import Sequence

#: A batch is padded up to one of these, so at most a quarter of it is padding.
PADDED_SIZES = (1, 2, 4, 6, 8, 12, 16)
#: These save the host's time for crowds in many streams. They only run full.
FULL_SIZES = (32, 64)
# Costs are counted in regions. A laptop's GPU runs this many crops in the second that compiling takes.
_BATCH_COST, COMPILING_COST = 4, 800


def cover(count: int, sizes: Sequence[int]) -> list[int]:
    """Batches of these sizes, which are in rising order, that hold `count` regions."""
    padded, batches = [size for size in sizes if size not in FULL_SIZES], []
    for size in reversed(sizes[len(padded) - 1 :]):
        full, count = divmod(count, size)
        batches += [size] * full
    return batches + [size for size in padded if size >= count > 0][:1]


class BatchPlanner:
    """Serves one network at one size of input."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._sizes, self._losses = sizes, Counter[int]()

    def plan(self, count: int, ready: Sequence[int]) -> tuple[list[int], list[int]]:
        """The batches to run now, and the sizes that have just become worth compiling.

        The batches are of `ready` sizes, unless there is none.
        """
        wanted = cover(count, self._sizes)
        if not (missing := set(wanted).difference(ready)):
            return wanted, []
        if not ready or ready[0] in FULL_SIZES:
            return cover(count, cover(count, self._sizes[: len(PADDED_SIZES)])[:1]), []
        makeshift = min((cover(count, ready[:end]) for end in range(1, len(ready) + 1)), key=_cost)
        self._losses.update(dict.fromkeys(missing, max(_cost(makeshift) - _cost(wanted), 0)))
        due = sorted(size for size in missing if self._losses[size] >= COMPILING_COST)
        for size in due:
            del self._losses[size]
        return makeshift, due


def _cost(batches: Sequence[int]) -> int:
    return sum(batches) + _BATCH_COST * len(batches)
