"""What each step costs in GPU time, and how many of them fit a budget."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import median

from vulcam.backends.device.steps import Piece, Step

# Until something has been timed, assume a very slow GPU: 20 GFLOP/s.
_FIRST_MS_PER_WORK = 5e-8
# A step that has never been timed may be less efficient than those that have.
_UNTIMED_MARGIN = 1.5
# A step that nearly fits is better run now than a whole frame later.
_SLACK = 1.08
_RESOLUTION_MS = 1e-4


class Costs:
    """A step's cost is its weight times the GPU's pace.

    An idle GPU drops its clock several times over, which changes every cost at once. So weights
    hold how the steps compare, and the pace, taken from the last few slices, holds the clock.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        self._parts = [step.parts for step in steps]
        self._work = [max(step.work, 1) for step in steps]
        self._weights: dict[int, float] = {}
        self._timings = [0] * len(steps)
        self._weight_per_work = _FIRST_MS_PER_WORK
        self._paces = deque([1.0], maxlen=3)

    def plan(self, position: int, first: int, budget_ms: float) -> list[Piece]:
        """The pieces, from part `first` of a step onwards, that fill the budget. Never empty."""
        pieces: list[Piece] = []
        pace, left = max(self._paces), budget_ms
        for index in range(position, len(self._parts)):
            parts = self._parts[index]
            per_part = pace * self._weight(index) / parts
            cost = per_part * (parts - first)
            if cost > left + budget_ms * (_SLACK - 1):
                # Parts of a dispatch fill the GPU less well than the whole, so split only if we must.
                fitting = int(left / per_part) if cost > budget_ms else 0
                if fitting > 0 or not pieces:
                    pieces.append(Piece(index, first, first + max(fitting, 1)))
                break
            pieces.append(Piece(index, first, parts))
            left, first = left - cost, 0
        return pieces

    def is_learning(self, pieces: Sequence[Piece]) -> bool:
        """Whether any of these has been timed less than twice. A driver's first run is often slow."""
        return any(self._timings[piece.position] < 2 for piece in pieces)

    def learn(self, groups: Sequence[Sequence[Piece]], milliseconds: Sequence[float]) -> None:
        """Take in one slice's timings. A group's time is shared out as we expected it to fall."""
        timed = []
        for group, ms in zip(groups, milliseconds, strict=True):
            scale = max(ms, _RESOLUTION_MS) / sum(map(self._expected, group))
            timed += [(piece, self._expected(piece) * scale) for piece in group]
        known = [(piece, ms) for piece, ms in timed if piece.position in self._weights]
        if known:
            self._paces.append(sum(ms for _, ms in known) / sum(self._expected(piece) for piece, _ in known))
        pace = median(self._paces)
        for piece, ms in timed:
            seen = ms / pace / self._share(piece)
            before = self._weights.get(piece.position, seen)
            # Timings err on the slow side, a driver's first run above all: believe a much faster one.
            self._weights[piece.position] = seen if seen < before / 2 else math.sqrt(seen * before)
            self._timings[piece.position] += 1
        if len(self._weights) < len(self._work):
            self._weight_per_work = median(weight / self._work[i] for i, weight in self._weights.items())

    def _expected(self, piece: Piece) -> float:
        """The piece's cost at a pace of one."""
        return self._weight(piece.position) * self._share(piece)

    def _weight(self, position: int) -> float:
        return self._weights.get(position) or self._work[position] * self._weight_per_work * _UNTIMED_MARGIN

    def _share(self, piece: Piece) -> float:
        return (piece.stop - piece.first) / self._parts[piece.position]
