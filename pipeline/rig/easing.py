"""`Easing`: follows what is seen, and lets what is out of view come to rest."""

import numpy as np
from numpy.typing import NDArray

from vulcam.models.vectors import Array

_HOLD = 0.25  # seconds for which a part that is lost stays still, and in which one that is found catches up
_SETTLING = 0.3  # seconds: the time constant of coming to rest


class Easing:
    """It has a row of values for each part. A part that only flickers into view hardly moves."""

    def __init__(self) -> None:
        self.values: Array = np.empty(0)
        #: For each part, from -1 if it has long been out of view, to 1 if it has long been seen.
        self.trust: Array = np.empty(0)

    def follow(self, seen: Array, rest: Array, is_seen: NDArray[np.bool_], seconds: float) -> Array:
        """The new values, after this time. The rows of `seen` count only where `is_seen`."""
        targets = np.where(is_seen[:, None], seen, rest)
        if not self.values.size:
            self.values, self.trust = targets, np.where(is_seen, 1.0, -1.0)
            return targets
        step = seconds / _HOLD
        trust = np.where(is_seen, np.maximum(self.trust, 0) + step, self.trust - step)
        self.trust = trust = np.minimum(np.maximum(trust, -1), 1)
        settling = np.minimum(trust, 0) * np.expm1(-seconds / _SETTLING)
        self.values = self.values + np.where(is_seen, trust * trust, settling)[:, None] * (
            targets - self.values
        )
        return self.values
