"""The colours of people, parts and classes, as B, G, R in 0..255."""

import colorsys
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: Hues a golden angle apart, so that neighbouring numbers look least alike.
PALETTE = np.rint([colorsys.hsv_to_rgb((0.1 + 0.381966 * n) % 1, 0.85, 255)[::-1] for n in range(32)]).astype(
    np.uint8
)
_PACKED: list[int] = (PALETTE.astype(int) @ (1, 1 << 8, 1 << 16)).tolist()
_DISTANCES = np.abs(PALETTE[:, None].astype(int) - PALETTE).sum(axis=2)
_DISTINCT_LEVELS = 50  # colours that differ by this much are easily told apart


def colour_of(number: ArrayLike) -> NDArray[np.uint8]:
    """Of a person's id, a part or a class."""
    return np.asarray(PALETTE.take(np.asarray(number, np.intp) % len(PALETTE), axis=0))


def packed_colour(number: int) -> int:
    """The same as 0xRRGGBB, for a `DrawList`."""
    return _PACKED[number % len(_PACKED)]


def id_with_free_colour(least: int, taken: Iterable[int]) -> int:
    """The first id from `least` on whose colour is unlike those of the `taken` ids, if there is one."""
    used = list({id % len(PALETTE) for id in taken})
    if not 0 < len(used) < len(PALETTE):
        return least
    distances = np.roll(_DISTANCES[used].min(axis=0), -least)
    enough = _DISTINCT_LEVELS if distances.max() >= _DISTINCT_LEVELS else 1
    return least + int((distances >= enough).argmax())
