"""The one transform between source, network and grid coordinates. Pixel centres are whole numbers."""

from dataclasses import dataclass
from functools import cached_property

from vulcam.models.card import Card

Extent = tuple[int, int]  # width, height


@dataclass(frozen=True)
class Affine:
    """point * scale + offset, on x and y separately."""

    scale: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0.0, 0.0)

    @staticmethod
    def resizing(before: Extent, after: Extent) -> "Affine":
        """Between two pictures that cover the same area."""
        x, y = after[0] / before[0], after[1] / before[1]
        return Affine((x, y), (x / 2 - 0.5, y / 2 - 0.5))

    def __call__(self, x: float, y: float) -> tuple[float, float]:
        return x * self.scale[0] + self.offset[0], y * self.scale[1] + self.offset[1]

    def then(self, after: "Affine") -> "Affine":
        return Affine((self.scale[0] * after.scale[0], self.scale[1] * after.scale[1]), after(*self.offset))

    def inverse(self) -> "Affine":
        x, y = 1 / self.scale[0], 1 / self.scale[1]
        return Affine((x, y), (-self.offset[0] * x, -self.offset[1] * y))


@dataclass(frozen=True)
class View:
    """How one pass of the network sees the source: scaled to `content`, centred, perhaps flipped."""

    source: Extent
    network: Extent
    content: Extent
    flipped: bool = False
    corner_stride: int | None = None  # cell c sits on network pixel c * this; None: the cells tile the input

    @property
    def margin(self) -> Extent:
        """The black border to the left of the content and above it."""
        return centred(self.content, self.network)

    def input_shape(self, card: Card) -> tuple[int, ...]:
        width, height = self.network
        return (1, height, width, 3) if card.layout == "nhwc" else (1, 3, height, width)

    def flip(self, picture: Extent) -> Affine:
        return Affine((-1, 1), (picture[0] - 1, 0)) if self.flipped else Affine()

    def network_from(self, picture: Extent) -> Affine:
        """From the source, or from any scaled copy of it."""
        return (
            self.flip(picture).then(Affine.resizing(picture, self.content)).then(Affine(offset=self.margin))
        )

    def network_from_grid(self, grid: Extent) -> Affine:
        if self.corner_stride:
            return Affine((self.corner_stride, self.corner_stride))
        return Affine.resizing(grid, self.network)

    def grid_from(self, picture: Extent, grid: Extent) -> Affine:
        return self.network_from(picture).then(self.network_from_grid(grid).inverse())

    @cached_property
    def source_from_network(self) -> Affine:
        return self.network_from(self.source).inverse()


def view_of(source: Extent, card: Card, size: int | Extent, flipped: bool = False) -> View:
    """Fit the source into a network input whose long side, or whose two sides, are about `size`."""
    wanted = with_long_side(source, size) if isinstance(size, int) else size
    network = card.size or (_valid_side(wanted[0], card), _valid_side(wanted[1], card))
    content = fitted(source, network)
    if card.size and "heatmaps" not in card.heads:
        content = network  # segmenters of one size are trained on stretched pictures, and do better on them
    return View(source, network, content, flipped, card.stride if card.alignment == "corners" else None)


def scaled(extent: Extent, factor: float) -> Extent:
    return max(1, int(extent[0] * factor + 0.5)), max(1, int(extent[1] * factor + 0.5))


def fitted(extent: Extent, box: Extent) -> Extent:
    """The same shape, as large as the box holds."""
    return scaled(extent, min(box[0] / extent[0], box[1] / extent[1]))


def centred(extent: Extent, box: Extent) -> tuple[int, int]:
    """The left and the top of `extent`, in the middle of the box."""
    return (box[0] - extent[0]) // 2, (box[1] - extent[1]) // 2


def with_long_side(extent: Extent, side: int) -> Extent:
    return scaled(extent, side / max(extent))


def at_most(extent: Extent, long_side: int) -> Extent:
    return with_long_side(extent, min(long_side, max(extent)))


def halvings(source: Extent, target: Extent) -> list[Extent]:
    """The source, halved until one bilinear step reaches the target without skipping pixels."""
    levels = [source]
    while levels[-1][0] >= 2 * target[0] and levels[-1][1] >= 2 * target[1]:
        levels.append(((levels[-1][0] + 1) // 2, (levels[-1][1] + 1) // 2))
    return levels


def _valid_side(side: int, card: Card) -> int:
    stride = card.stride or 1
    return max(side // stride, 1) * stride + (card.alignment == "corners" and stride > 1)
