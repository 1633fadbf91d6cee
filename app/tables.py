"""Printing rows as aligned columns."""

from collections.abc import Sequence

import click


def print_table(rows: Sequence[Sequence[object]], right: Sequence[int] = ()) -> None:
    """`right` numbers the columns to align on the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row)
        )
        click.echo("  ".join(padded).rstrip())


def printable(text: str) -> str:
    """A name from a model file must not be able to send the terminal commands."""
    return text if text.isprintable() else repr(text)


def shape_text(shape: Sequence[object]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape) or "scalar"
