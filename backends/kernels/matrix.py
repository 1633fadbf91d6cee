"""The one matrix kernel, which serves every dense convolution and matrix product."""

from dataclasses import dataclass
from itertools import product as pairs

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.kernels.tile import ceil_div
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import Layout, quads
from vulcam.backends.values.product import Product
from vulcam.wgsl import render

# In f16, a running sum takes about this many terms before it is added to the total.
_TERMS_PER_SUM = 64
# Beyond this many such sums, the total is kept in f32.
_MOST_SUMS_IN_HALF = 32
# The most cells that slices exchange at a time.
_MOST_EXCHANGED = 4


@dataclass(frozen=True)
class MatrixTile:
    """All counts are powers of two.

    `x`, `y` and `z` threads lie along columns, rows and depth. Each holds `rows` by `columns`
    vectors, and takes `depth` vectors of depth a step. A `staged` tile passes its operands through
    workgroup memory; any other reads them straight from the cache.
    """

    x: int
    y: int
    z: int
    rows: int
    columns: int
    depth: int
    staged: bool = True

    @property
    def threads(self) -> int:
        return self.x * self.y * self.z

    @property
    def block_rows(self) -> int:
        return self.y * self.rows

    @property
    def block_columns(self) -> int:
        return self.x * self.columns

    @property
    def block_depth(self) -> int:
        return self.z * self.depth

    @property
    def cells(self) -> list[tuple[int, int]]:
        return list(pairs(range(self.rows), range(self.columns)))

    @property
    def exchanged(self) -> int:
        return min(self.rows * self.columns, self.z, _MOST_EXCHANGED)

    def blocks(self, product: Product) -> tuple[int, int]:
        """Down and across."""
        return ceil_div(product.rows, self.block_rows), ceil_div(quads(product.columns), self.block_columns)

    def steps(self, product: Product) -> int:
        return ceil_div(quads(product.depth), self.block_depth)

    def workgroup_bytes(self, product: Product, half: bool) -> int:
        staged = self.staged * self.block_depth * (self.block_rows + 2 + 4 * self.block_columns)
        exchanged = (self.z > 1) * self.exchanged * self.threads
        return staged * (8 if half else 16) + exchanged * (8 if self._total(product, half) == "f16" else 16)

    def _total(self, product: Product, half: bool) -> str:
        terms = self.steps(product) * self.depth * 4
        return "f16" if half and terms <= _TERMS_PER_SUM * _MOST_SUMS_IN_HALF else "f32"

    def groups(self, layer: Layer, layout: Layout) -> int:
        assert isinstance(layer.anchor, Product)
        down, across = self.blocks(layer.anchor)
        return layer.anchor.batches * down * across

    def kernel(self, layer: Layer, layout: Layout, code: Code) -> str:
        product = layer.anchor
        assert isinstance(product, Product)
        (down, across), steps = self.blocks(product), self.steps(product)
        ragged = product.depth % (4 * self.block_depth) != 0
        flush = max(_TERMS_PER_SUM // (4 * self.depth), 1)
        return render(
            "engine/matrix.wgsl",
            tile=self,
            product=product,
            left=product.left(code, "batch", "row", "depth", ragged=ragged),
            right=product.right(code, "batch", "depth", "column", ragged=ragged),
            indices=product.indices("batch", "row", "column"),
            blocks_down=down,
            blocks_across=across,
            steps=steps,
            left_share=ceil_div(self.block_rows * self.block_depth, self.threads),
            right_share=ceil_div(self.block_columns * self.block_depth * 4, self.threads),
            run=2 if code.half else 1,
            flush=flush if code.half and steps > 1.5 * flush else 0,
            total=self._total(product, code.half),
        )
