"""What each step costs in GPU time, and how many of them fit a budget."""

from collections import deque
from collections.abc import Sequence
from statistics import median

import numpy as np

from vulcam.backends.device.steps import Piece, Step

# Until something has been timed, assume a very slow GPU: 20 GFLOP/s.
_FIRST_MS_PER_WORK = 5e-8
# A step that has never been timed may be less efficient than those that have.
_UNTIMED_MARGIN = 1.5
# A step that nearly fits is better run now than a whole frame later.
_SLACK = 0.05


class Costs:
    """A step's cost is its weight times the GPU's pace.

    An idle GPU drops its clock several times over, which changes every cost at once. So the pace
    comes from the last few slices, and the weights only say how the steps compare: each is the
    step's median share of the last few whole runs, which a run with a change of clock cannot sway.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        self._parts = [step.parts for step in steps]
        self._work = [max(step.work, 1) for step in steps]
        self._weights = [work * _FIRST_MS_PER_WORK for work in self._work]
        self._runs: deque[list[float]] = deque(maxlen=5)
        #: For each step timed in the present run, its milliseconds and the share of it that they cover.
        self._run: dict[int, tuple[float, float]] = {}
        self._slices: deque[tuple[Sequence[Piece], float]] = deque(maxlen=3)

    @property
    def is_learning(self) -> bool:
        """Whether pieces should be timed one by one. A driver's first run is often slow, so it takes two."""
        return len(self._runs) < 2

    def plan(self, position: int, first: int, budget_ms: float) -> list[Piece]:
        """The pieces, from part `first` of a step onwards, that fill the budget. Never empty."""
        pieces: list[Piece] = []
        pace, left = self._pace(budget_ms), budget_ms
        for index in range(position, len(self._parts)):
            parts = self._parts[index]
            per_part = pace * self._weights[index] / parts
            cost = per_part * (parts - first)
            if cost > left + budget_ms * _SLACK:
                # Parts of a dispatch fill the GPU less well than the whole, so split only if we must.
                fitting = int(left / per_part) if cost > budget_ms else 0
                if fitting > 0 or not pieces:
                    pieces.append(Piece(index, first, first + max(fitting, 1)))
                break
            pieces.append(Piece(index, first, parts))
            left, first = left - cost, 0
        return pieces

    def learn(self, groups: Sequence[Sequence[Piece]], milliseconds: Sequence[float]) -> None:
        """Take in one slice's timings. A group's time is shared out as we expected it to fall."""
        for group, group_ms in zip(groups, milliseconds, strict=True):
            pace = group_ms / self._weight(group)
            for piece in group:
                ms, share = self._run.get(piece.position, (0, 0))
                self._run[piece.position] = ms + pace * self._weight([piece]), share + self._share(piece)
        pieces = [piece for group in groups for piece in group]
        self._slices.append((pieces, sum(milliseconds)))

        last = pieces[-1]
        if len(self._run) == len(self._parts) and last.stop == self._parts[last.position]:
            self._finish_run()
        elif not self._runs:
            timed = {position: ms / share for position, (ms, share) in self._run.items()}
            rate = median(ms / self._work[position] for position, ms in timed.items()) * _UNTIMED_MARGIN
            self._weights = [timed.get(position, work * rate) for position, work in enumerate(self._work)]

    def _finish_run(self) -> None:
        times = [ms / share for _, (ms, share) in sorted(self._run.items())]
        total = sum(times)
        self._runs.append([each / total for each in times])
        self._weights = np.median(self._runs, axis=0).tolist() if len(self._runs) > 2 else self._runs[-1]
        self._run = {}

    def _pace(self, budget_ms: float) -> float:
        """The slowest of the latest slice, the latest two and so on. A sliver of a slice says too little."""
        paces, weight, milliseconds = [], 0.0, 0.0
        for pieces, ms in reversed(self._slices):
            weight, milliseconds = weight + self._weight(pieces), milliseconds + ms
            paces.append((milliseconds > budget_ms / 4, milliseconds / weight))
        return max(paces)[1] if paces else 1

    def _weight(self, pieces: Sequence[Piece]) -> float:
        return sum(self._weights[piece.position] * self._share(piece) for piece in pieces)

    def _share(self, piece: Piece) -> float:
        return (piece.stop - piece.first) / self._parts[piece.position]
