"""Keeping buffers that are not in use, since allocating one costs far more than a frame's work."""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

from vulcam.backends.device.steps import aligned

_MOST_OVERSIZE = 4  # A buffer is not handed out for a request that is this many times smaller.
_ALWAYS_KEPT = 2  # however large they are


class Sized(Protocol):
    @property
    def size(self) -> int: ...


T = TypeVar("T", bound=Sized)


def rounded_up(size: int) -> int:
    """To one of four sizes in each octave, so that similar sizes share buffers and waste at most a fifth."""
    return aligned(size, 1 << max((size - 1).bit_length() - 3, 4))


class BufferPool(Generic[T]):
    """Holds up to `max_bytes`, and drops the oldest first.

    It takes no lock, so any thread may use it, even inside the garbage collector.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._idle: list[T] = []

    def take(self, size: int, is_usable: Callable[[T], bool] = bool) -> T | None:
        """The newest usable one that holds `size` bytes, if there is one."""
        for item in self._idle[::-1]:
            if size <= item.size < _MOST_OVERSIZE * size and is_usable(item):
                with suppress(ValueError):  # Another thread was quicker.
                    self._idle.remove(item)
                    return item
        return None

    def give(self, *items: T) -> None:
        self._idle += items
        with suppress(IndexError):
            while self._idle[_ALWAYS_KEPT:] and sum([each.size for each in self._idle]) > self._max_bytes:
                self._idle.pop(0)
