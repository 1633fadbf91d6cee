"""`Easing`: how fast parts follow what is seen, and come to rest when they are out of view."""

import math
from collections.abc import Sequence

_HOLD = 0.15  # seconds for which a part that is lost stays still, and in which one that is found catches up
_SETTLING = 0.25  # seconds: the time constant of coming to rest


class Easing:
    """Blends a part between rest and what is seen over time, so that a flicker hardly moves it."""

    def __init__(self) -> None:
        # For each part, from -1 if it has long been out of view, to 1 if it has long been seen.
        self._trust: list[float] = []

    def rates(self, is_seen: Sequence[bool], seconds: float) -> list[float]:
        """The share of the way that each part goes in this time: to where it is seen, or else to its rest."""
        if not self._trust:
            self._trust = [1.0 if each else -1.0 for each in is_seen]
            return [1.0] * len(is_seen)
        step, settling, rates = seconds / _HOLD, math.expm1(-seconds / _SETTLING), []
        for part, trust in enumerate(self._trust):
            if not is_seen[part]:
                self._trust[part] = trust = max(trust - step, -1.0)
            elif trust < 1:
                self._trust[part] = trust = min(max(trust, 0.0) + step, 1.0)
            rates.append(trust * trust if is_seen[part] else min(trust, 0.0) * settling)
        return rates
