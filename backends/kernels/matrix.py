"""The one matrix kernel, which serves every dense convolution and matrix product."""

from dataclasses import dataclass
from itertools import product as pairs
from typing import NamedTuple

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import Layout, quads
from vulcam.backends.values.product import Product
from vulcam.backends.values.value import Constant
from vulcam.wgsl import render

# In f16, the total of a slice of more steps than this is kept in f32.
_MOST_STEPS_IN_HALF = 48
# The most cells that slices exchange at a time.
_MOST_EXCHANGED = 4


class Extents(NamedTuple):
    """Those of a product, with its columns and depth in vectors."""

    batches: int
    rows: int
    columns: int
    depth: int

    @classmethod
    def of(cls, product: Product) -> "Extents":
        return cls(product.batches, product.rows, quads(product.columns), quads(product.depth))

    @classmethod
    def of_one_picture(cls, product: Product, pictures: int) -> "Extents":
        """Those that it would have in a batch of one. Pictures share weights, but no computed operand."""
        extents = cls.of(product)
        if isinstance(product.inputs[1], Constant):
            return extents._replace(rows=ceil_div(extents.rows, pictures))
        return extents._replace(batches=ceil_div(extents.batches, pictures))


@dataclass(frozen=True)
class MatrixTile:
    """How a workgroup shares out a block of the product.

    `x`, `y` and `z` threads lie along columns, rows and depth. Each holds `rows` by `columns`
    vectors, and takes `depth` vectors of depth a step. A `staged` tile passes its operands through
    workgroup memory; any other reads them straight from the cache.

    The depth is summed in slices, which are then added up. There is one for each `z`; or else a
    single thread does all of them in `turns`, which gives the same bits. The slices take runs of the
    depth in rotation, and a run lasts for `steps_per_run`. In f32, only its length affects the result.
    """

    x: int
    y: int
    z: int
    rows: int
    columns: int
    depth: int
    staged: bool
    turns: int = 1
    steps_per_run: int = 1

    @property
    def slices(self) -> int:
        return self.z * self.turns

    @property
    def run(self) -> int:
        return self.depth * self.steps_per_run

    @property
    def summing(self) -> tuple[int, int]:
        """Tiles for which this is equal add in the same order."""
        return self.slices, self.run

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

    def __str__(self) -> str:
        kind = "staged" if self.staged else "direct"
        turns = f", {self.turns} turns" * (self.turns > 1)
        each = f"{self.rows}x{self.columns}x{self.depth}" + f" of {self.run}" * (self.steps_per_run > 1)
        return f"{kind} {self.x}x{self.y}x{self.z}, each {each}{turns}"

    def blocks(self, extents: Extents) -> tuple[int, int]:
        """Down and across."""
        return ceil_div(extents.rows, self.block_rows), ceil_div(extents.columns, self.block_columns)

    def steps(self, extents: Extents) -> int:
        return self.steps_per_slice(extents) * self.turns

    def steps_per_slice(self, extents: Extents) -> int:
        return ceil_div(extents.depth, self.slices * self.run) * self.steps_per_run

    def workgroup_bytes(self, extents: Extents, half: bool) -> int:
        left, right = self._strides(half)
        staged = self.staged * self.z * (self.y * left + self.x * right)
        exchanged = (self.z > 1) * self.exchanged * self.threads
        return staged * (8 if half else 16) + exchanged * (8 if self._total(extents, half) == "f16" else 16)

    def _strides(self, half: bool) -> tuple[int, int]:
        """The vectors that a thread reads in a step, padded to an odd multiple of 16 bytes."""
        pack = _pack(half)
        left, right = self.rows * self.depth, self.columns * self.depth * 4
        return (ceil_div(left, pack) | 1) * pack, (ceil_div(right, pack) | 1) * pack

    def _total(self, extents: Extents, half: bool) -> str:
        return "f16" if half and self.steps_per_slice(extents) <= _MOST_STEPS_IN_HALF else "f32"

    def groups(self, layer: Layer, layout: Layout) -> int:
        assert isinstance(layer.anchor, Product)
        down, across = self.blocks(Extents.of(layer.anchor))
        return layer.anchor.batches * down * across

    def kernel(self, layer: Layer, layout: Layout, code: Code) -> str:
        product = layer.anchor
        assert isinstance(product, Product)
        extents = Extents.of(product)
        (down, across), steps = self.blocks(extents), self.steps(extents)
        ragged = product.depth % (4 * self.slices * self.run) != 0
        left_stride, right_stride = self._strides(code.half)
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
            steps_per_slice=self.steps_per_slice(extents),
            half=code.half,
            left_stride=left_stride,
            right_stride=right_stride,
            total=self._total(extents, code.half),
            pack=_pack(code.half),
        )


def _pack(half: bool) -> int:
    """How many vectors share 16 bytes of workgroup memory."""
    return 2 if half else 1
