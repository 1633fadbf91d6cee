"""How long a matrix tile is likely to take, so that the defaults need no tuning.

The terms follow the kernel. Their weights, in cycles, are fitted to timings of many layers on an H200.
"""

import math
from typing import NamedTuple

from vulcam.backends.kernels.matrix import Extents, MatrixTile
from vulcam.backends.sizes import ceil_div

# The workgroups that run side by side on a core share this much memory.
_CORE_BYTES = 48 * 1024
# A staged tile fetches one step ahead, so no step is shorter than a fetch from memory.
_SHORTEST_STEP = 800


class Demands(NamedTuple):
    """All that the time of a product depends on, apart from the tile."""

    extents: Extents
    half: bool
    #: What one vector of the left operand costs, beyond a plain load.
    fetch: int


def cycles(tile: MatrixTile, demands: Demands, cores: int) -> float:
    extents, half, fetch = demands
    cells, steps, width = tile.rows * tile.columns, tile.steps(extents), 1 if half else 2
    lefts, rights = tile.depth * tile.rows, tile.depth * tile.columns * 4
    step = 16 * tile.depth * cells * (1 if half else 1.6)
    if tile.staged:
        step += 2.4 * width * rights
        lefts, rights = ceil_div(lefts, tile.x), ceil_div(rights, tile.y)
    narrowness = max(8 / tile.x, 1)  # short runs of columns waste part of each cache line
    step += lefts * (27 * tile.staged + fetch) + rights * (21 if tile.staged else 13) * width * narrowness
    work = (steps * step + 29 * cells / tile.z) * tile.threads / 128

    share = extents.batches * math.prod(tile.blocks(extents)) / cores
    groups = math.ceil(share)  # on the busiest core
    together = min(max(_CORE_BYTES // max(tile.workgroup_bytes(extents, half), 1), 1), groups)
    # A core idles more with few threads to switch between, with many registers, and at wide barriers.
    idling = 25 / (together * tile.threads) + 0.09 * (cells > 12) + 0.09 * (tile.threads > 128)
    # A workgroup that is alone on its core waits longer for weights if its slices take turns.
    idling += 0.1 * (tile.turns > 1 and groups == 1)
    exchanges = (tile.z > 1) * ceil_div(cells, tile.exchanged)
    waits = 790 + steps * (157 + 1.2 * fetch * lefts) + 160 * exchanges
    waves = ceil_div(groups, together)
    total = work * (0.74 * groups + 0.26 * share) * (1 + idling) + waits * waves
    return max(total, _SHORTEST_STEP * steps * waves * tile.staged)
