"""Constant tensors on the GPU, uploaded once however many programs read them.

Each input shape is compiled apart, and yields its own copy of the weights. The copies are matched by
content, so nothing depends on how a model names them or on which passes have rewritten them.
"""

import threading
from collections.abc import Iterable
from typing import Any, Generic
from weakref import WeakSet, WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.engine.target import Memory, Target
from vulcam.backends.values.layout import Layout

# Arrays are looked up by about this many of their elements, and only then compared in full. Hashing
# them whole would slow the first load, which has nothing to share.
_SAMPLES = 16

_known: WeakValueDictionary[object, WeakSet["SharedWeights[Any]"]] = WeakValueDictionary()
_lock, _uploading = threading.Lock(), threading.Lock()


class SharedWeights(Generic[Memory]):
    """One array in one layout on one device. It is freed with the last program that holds it."""

    def __init__(
        self, array: NDArray[Any], layout: Layout, lookalikes: WeakSet["SharedWeights[Any]"]
    ) -> None:
        self.array, self.layout = array, layout
        #: Where the GPU holds it, once it has been uploaded.
        self.memory: Memory | None = None
        self._lookalikes = lookalikes  # which keeps them in `_known`
        lookalikes.add(self)

    @classmethod
    def of(cls, target: Target[Memory], array: NDArray[Any], layout: Layout) -> "SharedWeights[Memory]":
        """The weights on the target's device that equal `array`, bit for bit, or else new ones."""
        sample = array.flat[:: max(array.size // _SAMPLES, 1)].tobytes()
        key = target.gpu, type(target), layout, array.dtype, sample
        with _lock:
            lookalikes = _known.setdefault(key, WeakSet())
            weights = next(
                (each for each in lookalikes if np.array_equal(_bits(each.array), _bits(array))), None
            )
            if weights is None:
                weights = cls(array, layout, lookalikes)
            return weights


def upload(target: Target[Memory], weights: Iterable[SharedWeights[Memory]]) -> None:
    """Give `memory` to those that have none yet."""
    with _uploading:
        missing = [each for each in dict.fromkeys(weights) if each.memory is None]
        memories = target.constants([(each.layout, each.array) for each in missing])
        for each, memory in zip(missing, memories, strict=True):
            each.memory = memory


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    """As integers, NaN equals itself and 0.0 differs from -0.0."""
    return array.view(f"u{array.itemsize}")
