"""The depthwise kernel: a thread for each block of outputs."""

import math
from dataclasses import dataclass

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.code import Code
from vulcam.backends.values.depthwise import Depthwise
from vulcam.backends.values.layout import Layout, quads
from vulcam.backends.values.point import Point, unravel
from vulcam.wgsl import render


@dataclass(frozen=True)
class DepthwiseTile:
    """A larger block loads fewer pixels for each output, but needs more registers and gives fewer threads."""

    rows: int
    columns: int
    threads: int = 128

    def __str__(self) -> str:
        return f"depthwise {self.rows}x{self.columns}"

    def extents(self, value: Depthwise) -> tuple[int, ...]:
        """Blocks by image, down, across and by channel."""
        images, channels, *sizes = value.shape
        axes = zip(sizes, value.spacing, (self.rows, self.columns), strict=True)
        return images, *(ceil_div(size, gap * count) * gap for size, gap, count in axes), quads(channels)

    def groups(self, layer: Layer, layout: Layout) -> int:
        assert isinstance(layer.anchor, Depthwise)
        return ceil_div(math.prod(self.extents(layer.anchor)), self.threads)

    def kernel(self, layer: Layer, layout: Layout, code: Code) -> str:
        value = layer.anchor
        assert isinstance(value, Depthwise)
        image, down, across, quad = unravel("block", self.extents(value))
        return render(
            "engine/depthwise.wgsl",
            tile=self,
            blocks=math.prod(self.extents(value)),
            image=image,
            down=down,
            across=across,
            quad=quad,
            spacing=value.spacing,
            height=value.shape[2],
            width=value.shape[3],
            sums=value.block(code, Point(("image", "channel", "y", "x"), 1), self.rows, self.columns),
        )
