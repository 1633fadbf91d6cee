"""Which batches a number of regions is run in. A GPU needs a program for each size of batch.

A region gives the same result in any batch, so the sizes that are compiled already can serve until going
without another has cost about as much as compiling it would.
"""

from functools import lru_cache

BATCH_SIZES = (1, 2, 4, 6, 8, 12, 16, 32, 64)
# Costs are counted in regions, for each of the GPU's cores: as many take as long as starting a batch does,
# and as compiling a network does.
_BATCH_COST, _COMPILING_COST = 0.1, 100.0
_TOLERATED = 1.2  # Batches that cost up to this many times the best are as good.


@lru_cache(4096)
def cover(count: int, sizes: tuple[int, ...], cores: int) -> tuple[int, ...]:
    """The cheapest batches of these sizes, which are in rising order, that hold `count` regions."""
    full, rest = divmod(count, sizes[-1])
    if not rest:
        return sizes[-1:] * full
    smaller = tuple(size for size in sizes if size < rest)
    ways = [(sizes[len(smaller)],), *([cover(rest, smaller, cores)] if smaller else [])]
    return sizes[-1:] * full + min(ways, key=lambda batches: _cost(batches, cores))


def _cost(batches: tuple[int, ...], cores: int) -> float:
    return sum(batches) + max(_BATCH_COST * cores, 1) * len(batches)


class BatchPlanner:
    """Serves one network at one size of input, on a GPU with this many cores."""

    def __init__(self, sizes: tuple[int, ...], cores: int) -> None:
        self._sizes, self._cores = sizes, cores
        self._losses = dict.fromkeys(sizes, 0.0)

    def plan(self, count: int, ready: tuple[int, ...]) -> tuple[tuple[int, ...], dict[int, float]]:
        """The batches to run, which are of `ready` sizes unless there is none; and a size that is missed.

        With that comes what has been lost so far for want of it, as a share of compiling it.
        """
        cores, wanted = self._cores, cover(count, self._sizes, self._cores)
        batches = cover(count, ready or wanted[:1], cores)
        loss = (_cost(batches, cores) - _TOLERATED * _cost(wanted, cores)) / (_COMPILING_COST * cores)
        if loss <= 0 or not ready:
            return batches, {}
        missed = next(size for size in wanted if size not in ready)
        self._losses[missed] += loss
        return batches, {missed: self._losses[missed]}
