"""A cache that forgets what was used longest ago."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Cache:
    """Holds at most `limit` values, and always the newest. It takes no lock."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._values: OrderedDict[Hashable, Any] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def __getitem__(self, key: Hashable) -> Any:
        self._values.move_to_end(key)
        return self._values[key]

    def clear(self) -> None:
        self._values.clear()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The value for `key`, which `make` gives if it is not there."""
        if key in self._values:
            return cast(T, self[key])
        self._values[key] = value = make()
        while len(self._values) > 1 and self._total_weight() > self._limit:
            self._values.popitem(last=False)
        return value

    def _total_weight(self) -> int:
        """What counts towards the limit."""
        return len(self._values)
