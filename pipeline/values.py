"""A thing's `values`, which its decoder names: as results hold them, as JSON, and as a table's columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

Values = Mapping[str, Any]  # each is an array, or one number, truth value or text
Shapes = Mapping[str, tuple[int, ...]]
Cell = tuple[str, tuple[int, ...]]  # a value's name, and an index into it


def rows_of(arrays: Mapping[str, np.ndarray], count: int) -> list[Values]:
    """The values of each of `count` things, from arrays with a row for each."""
    rows = {name: array.tolist() if array.ndim == 1 else array.copy() for name, array in arrays.items()}
    return [{name: each[row] for name, each in rows.items()} for row in range(count)]


def plain_value(value: Any) -> Any:
    """For JSON. A float keeps all the digits of a float32, since its scale is not known."""
    array = np.asarray(value)
    return (array.astype(np.float32).astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()


def cells_of(values: Values) -> dict[Cell, Any]:
    return {(name, at): each.item() for name, value in values.items() for at, each in np.ndenumerate(value)}


def column_names(cells: Iterable[Cell], others: Iterable[str]) -> dict[Cell, str]:
    """Such as `age` or `gaze_0`, with `value_` in front where another column has that name."""
    names, taken = {}, set(others)
    for cell in dict.fromkeys(cells):
        name = "_".join([cell[0], *map(str, cell[1])])
        while name in taken:
            name = f"value_{name}"
        names[cell] = name
        taken.add(name)
    return names
