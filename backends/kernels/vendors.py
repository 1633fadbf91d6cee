"""Default tiles: one row of rules for each family of GPUs, and how a row picks a layer's tile."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.kernels.depthwise import DepthwiseTile
from vulcam.backends.kernels.map import MapTile
from vulcam.backends.kernels.matrix import MatrixTile
from vulcam.backends.kernels.reduce import ReduceTile
from vulcam.backends.kernels.tile import Tile
from vulcam.backends.values.depthwise import Depthwise
from vulcam.backends.values.folds import Reduced
from vulcam.backends.values.layout import Layout, quads
from vulcam.backends.values.product import Product
from vulcam.backends.values.value import Value

T = MatrixTile
STAGED = tuple(T(*t) for t in (
    (16,8,1,8,1,8),(8,16,1,8,1,8),(8,16,1,4,2,8),(8,8,2,8,1,8),(8,8,2,4,1,8),(8,4,4,8,1,8),(8,4,4,4,1,8),(8,8,4,4,1,8),(8,16,1,4,1,8),(16,8,1,4,1,8),(16,16,1,4,1,8),
    (4,4,8,8,1,4),(4,4,8,4,1,8),(4,8,4,4,1,8),(4,8,8,2,1,4),(4,4,16,4,1,4),(4,32,1,4,1,8),(4,32,1,2,1,8),(8,16,1,2,1,8),(8,8,2,2,1,8),(8,8,4,2,1,4),(8,16,1,1,1,8),(2,64,1,1,2,8),(16,8,1,2,1,8),(4,16,2,2,1,8),(8,8,4,1,1,4),(16,4,4,1,1,4),
))
DIRECT = tuple(T(*t, False) for t in (
    (8, 16, 1, 4, 1, 4), (8, 4, 4, 4, 2, 2), (8, 4, 8, 4, 1, 2), (8, 4, 8, 2, 1, 4), (4, 4, 16, 2, 1, 4),
    (8, 16, 1, 2, 1, 4), (4, 32, 1, 1, 1, 4), (2, 64, 1, 1, 2, 4), (1, 128, 1, 1, 4, 4), (2, 64, 1, 2, 2, 4),(1,128,1,1,8,4),
    (4, 8, 4, 1, 1, 4), (4, 4, 16, 1, 1, 4), (4, 1, 32, 1, 1, 4), (4, 1, 64, 1, 1, 4), (8, 1, 16, 1, 1, 4), (4,4,8,1,1,2),(2,4,16,1,2,2),
))


def fit(tile, product):
    from dataclasses import replace
    needed = -(-quads(product.depth) // tile.z)
    if needed <= tile.depth * 1.25 + 0.5 * (not tile.staged) * tile.depth * 2:
        return replace(tile, depth=needed)
    steps = -(-needed // tile.depth)
    depth = -(-needed // steps)
    return replace(tile, depth=depth + depth % 2)


@dataclass(frozen=True)
class Vendor:
    pci_ids: tuple[int, ...]
    cores: int
    matrix: tuple[MatrixTile, ...]
    depthwise: tuple[tuple[int, int], ...]
    fused_channels: int

    def fuses_depthwise(self, depthwise: Value, product: Value) -> bool:
        return depthwise.shape[1] <= self.fused_channels and product.shape[1] <= 128

    def tiles(self, layer: Layer, layout: Layout, half: bool, limits: Mapping[str, int]) -> list[Tile]:
        match layer.anchor:
            case Product() as product:
                room = limits["max-compute-workgroup-storage-size"]
                fitting = [tile for tile in dict.fromkeys(fit(t, product) for t in self.matrix) if tile.workgroup_bytes(product, half) <= room]
                return [*sorted(fitting, key=lambda tile: self.estimate(tile, layer, product))]
            case Depthwise() as depthwise:
                tiles = [DepthwiseTile(*block) for block in self.depthwise]
                return [*sorted(tiles, key=lambda t: t.rows * t.columns > 1 and math.prod(t.extents(depthwise)) < self.cores * 256)]
            case Reduced() as reduced:
                slices = min(256, 1 << max(reduced.count // 4, 1).bit_length())
                return [
                    ReduceTile(max(128 // slices, 1), slices),
                    ReduceTile(4, 64),
                    ReduceTile(2, 128),
                    ReduceTile(1, 256),
                    ReduceTile(8, 32),
                    ReduceTile(4, 256),
                    ReduceTile(1, 1024),
                ]
        return [MapTile()]

    def estimate(self, tile, layer, product):
        down, across = tile.blocks(product)
        groups = product.batches * down * across
        fused = any(isinstance(v, Depthwise) for v in layer.values)
        a = 50 if fused else 4 if product.inputs[0].size == product.inputs[0].inputs[0].size else 10
        step = tile.depth * 8 * tile.rows * tile.columns + 10
        if tile.staged:
            step += (
                tile.depth * 4 * (tile.rows + 4 * tile.columns)
                + a * math.ceil(tile.block_rows * tile.block_depth / tile.threads)
                + 4 * math.ceil(4 * tile.block_columns * tile.block_depth / tile.threads)
            )
        else:
            step += tile.depth * (a * tile.rows + 16 * tile.columns)
        thread = (
            tile.steps(product) * step
            + 30 * tile.rows * tile.columns / tile.z
            + 50
            + (tile.z > 1) * (tile.z * 4 + 8 * tile.rows * tile.columns)
        )
        warps = math.ceil(groups / self.cores) * tile.threads / 128
        return thread * (warps + 1) + 400 * tile.steps(product)


VENDORS = {
    "nvidia": Vendor(
        (0x10DE,), 132, STAGED + DIRECT, ((4, 2), (2, 2), (1, 2), (1, 1)), 64
    ),
    "software": Vendor((0x10005,), 2, (T(4, 8, 1, 4, 1, 1, False),), ((1, 1),), 0),
}


def vendor_of(info) -> str:
    return next((name for name, row in VENDORS.items() if info["vendor_id"] in row.pci_ids), "software")
