"""Which batches a number of regions is run in. A GPU needs a program for each size of batch.

A region gives the same result in any batch, so the sizes that are compiled already can serve until going
without another has cost about as much as compiling it would.
"""

from collections.abc import Sequence

#: A batch is padded up to one of these, so at most a quarter of it is padding.
PADDED_SIZES = (1, 2, 4, 6, 8, 12, 16)
#: These save the host's time for crowds in many streams. They only run full.
FULL_SIZES = (32, 64)
# Costs are counted in regions, for each of the GPU's cores: as many take as long as starting a batch does,
# and as compiling a network does.
_BATCH_COST, COMPILING_COST = 0.1, 100.0
_TOLERATED = 1.2  # Batches that cost up to this many times the best are as good.


def cover(count: int, sizes: Sequence[int]) -> list[int]:
    """Batches of these sizes, which are in rising order, that hold `count` regions."""
    padded, batches = [size for size in sizes if size not in FULL_SIZES], []
    for size in reversed(sizes[len(padded) - 1 :]):
        full, count = divmod(count, size)
        batches += [size] * full
    return batches + [size for size in padded if size >= count > 0][:1]


class BatchPlanner:
    """Serves one network at one size of input, on a GPU with this many cores."""

    def __init__(self, sizes: Sequence[int], cores: int) -> None:
        self._sizes, self._cores = sizes, cores
        self._losses: dict[int, float] = {}

    def plan(self, count: int, ready: Sequence[int]) -> tuple[list[int], dict[int, float]]:
        """The batches to run, which are of `ready` sizes unless there is none; and the sizes that are missed.

        With each of those comes what has been lost so far for want of it, as a share of compiling it.
        """
        wanted = cover(count, self._sizes)
        if not (missing := set(wanted).difference(ready)):
            return wanted, {}
        if not ready or ready[0] in FULL_SIZES:
            return cover(count, cover(count, self._sizes[: len(PADDED_SIZES)])[:1]), {}
        makeshift = min((cover(count, ready[:end]) for end in range(1, len(ready) + 1)), key=self._cost)
        loss = (self._cost(makeshift) - _TOLERATED * self._cost(wanted)) / (COMPILING_COST * self._cores)
        if loss <= 0:
            return makeshift, {}
        self._losses = {size: each for size, each in self._losses.items() if size not in ready}
        losses = {size: self._losses.get(size, 0) + loss for size in sorted(missing)}
        self._losses |= losses
        return makeshift, losses

    def _cost(self, batches: Sequence[int]) -> float:
        return sum(batches) + _BATCH_COST * self._cores * len(batches)
