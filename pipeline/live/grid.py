"""Where each source's picture goes in the window."""

from typing import NamedTuple

from vulcam.backends.sizes import ceil_div
from vulcam.models.geometry import Extent, centred, fitted


class Cell(NamedTuple):
    left: int
    top: int
    size: Extent


class Viewport(NamedTuple):
    """Where a picture of `size` is shown in a cell: as large as fits, and perhaps flipped left to right."""

    size: Extent
    shown: Cell
    is_flipped: bool

    @staticmethod
    def of(size: Extent, cell: Cell, is_flipped: bool) -> "Viewport":
        extent = fitted(size, cell.size)
        left, top = centred(extent, cell.size)
        return Viewport(size, Cell(cell.left + left, cell.top + top, extent), is_flipped)

    @property
    def scale(self) -> float:
        return self.shown.size[0] / self.size[0]

    def to_window(self, x: float, y: float) -> tuple[float, float]:
        return self.shown.left + self._across(x) * self.scale, self.shown.top + y * self.scale

    def to_picture(self, x: float, y: float) -> tuple[float, float] | None:
        """None on the bars around the picture."""
        x, y = self._across((x - self.shown.left) / self.scale), (y - self.shown.top) / self.scale
        return (x, y) if 0 <= x <= self.size[0] and 0 <= y <= self.size[1] else None

    def _across(self, x: float) -> float:
        return self.size[0] - x if self.is_flipped else x


def grid_of(count: int, window: Extent, aspect: float) -> list[Cell]:
    """In reading order, with as many columns as show pictures of this width-to-height ratio largest."""

    def picture_width(columns: int) -> float:
        return min(window[0] / columns, aspect * window[1] / ceil_div(count, columns))

    columns = max(range(1, count + 1), key=picture_width)
    width, height = max(window[0] // columns, 1), max(window[1] // ceil_div(count, columns), 1)
    return [Cell(n % columns * width, n // columns * height, (width, height)) for n in range(count)]
