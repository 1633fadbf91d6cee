"""`Easing`: follows what is seen, and lets what is out of view come to rest."""

import numpy as np

from vulcam.models.vectors import Array, Flags

_HOLD = 0.25  # seconds for which a part that is lost stays still, and in which one that is found catches up
_SETTLING = 0.3  # seconds: the time constant of coming to rest


class Easing:
    """It has a row of values for each part. A part that only flickers into view hardly moves."""

    def __init__(self) -> None:
        self.values: Array = np.empty(0)
        #: For each part, from -1 if it has long been out of view, to 1 if it has long been seen.
        self.trust: Array = np.empty(0)

    def follow(
        self, seen: Array, rest: Array, is_seen: Flags, seconds: float, slowness: Array | None = None
    ) -> Array:
        """The new values, after this time. The rows of `seen` count only where `is_seen`.

        `slowness` is a time constant for each part while it is seen. By default there is none.
        """
        targets = np.where(is_seen[:, None], seen, rest)
        if not self.values.size:
            self.values, self.trust = targets, np.where(is_seen, 1.0, -1.0)
            return targets
        step = seconds / _HOLD
        trust = np.where(is_seen, np.maximum(self.trust, 0) + step, self.trust - step)
        self.trust = trust = np.minimum(np.maximum(trust, -1), 1)
        settling = np.minimum(trust, 0) * np.expm1(-seconds / _SETTLING)
        following = trust * trust if slowness is None else -trust * trust * np.expm1(-seconds / slowness)
        self.values = self.values + np.where(is_seen, following, settling)[:, None] * (targets - self.values)
        return self.values
