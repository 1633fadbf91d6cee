"""The kernel for normalisations and softmaxes: the statistics of each row, and then the row itself."""

from dataclasses import dataclass

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import Layout
from vulcam.wgsl import render


@dataclass(frozen=True)
class RowTile:
    """A workgroup computes `rows` rows, each shared among `slices` threads."""

    rows: int
    slices: int

    @property
    def threads(self) -> int:
        return self.rows * self.slices

    def __str__(self) -> str:
        return f"rows {self.rows}x{self.slices}"

    def groups(self, layer: Layer, layout: Layout) -> int:
        return ceil_div(layer.statistics[0].size, self.rows)

    def kernel(self, layer: Layer, layout: Layout, code: Code) -> str:
        first = layer.statistics[0]
        at = Layout.of(first, half=False).point("row")
        return render(
            "engine/rows.wgsl",
            tile=self,
            statistics=[
                (code.held[each], each, each.share(code, at, "slice", self.slices))
                for each in layer.statistics
            ],
            rows=first.size,
            vectors=layout.extents[-1],
            indices=at.moved(first.order[-1], "(step * 4)").indices,
        )
