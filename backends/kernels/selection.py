"""How a vendor's row picks the tiles of a layer, and which depthwise convolutions it fuses."""

import math
from dataclasses import replace

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.kernels.depthwise import DepthwiseTile
from vulcam.backends.kernels.map import MapTile
from vulcam.backends.kernels.matrix import MatrixTile
from vulcam.backends.kernels.reduce import ReduceTile
from vulcam.backends.kernels.tile import Tile
from vulcam.backends.kernels.vendors import Vendor
from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.depthwise import Depthwise
from vulcam.backends.values.folds import Reduced
from vulcam.backends.values.layout import quads
from vulcam.backends.values.product import Patches, Product
from vulcam.backends.values.value import Value

# Fewer threads than this for each core leave it waiting on memory.
_THREADS_PER_CORE = 480
_DEPTHWISE_BLOCKS = ((4, 2), (2, 2), (1, 2), (1, 1))
# A slice's depth up to this is done in a single step, with no loop.
_DEEPEST_STEP = 10


def fuses_depthwise(vendor: Vendor, depthwise: Value, product: Value) -> bool:
    """Fusing saves a dispatch and a trip through memory, but every block of columns repeats the filter."""
    flops_per_core = depthwise.flops * ceil_div(product.shape[1], 64) / vendor.cores
    return flops_per_core <= (240_000 if depthwise.shape[1] <= 96 else 32_000)


def tiles_for(vendor: Vendor, layer: Layer, half: bool, workgroup_bytes: int) -> list[Tile]:
    """Every tile that could run the layer, the most promising first."""
    match layer.anchor:
        case Product() as product:
            half = half and product.gains_from_half
            tiles = dict.fromkeys(_fitted(tile, product) for tile in vendor.matrix_tiles)
            fitting = (tile for tile in tiles if tile.workgroup_bytes(product, half) <= workgroup_bytes)
            fetch = _fetch_cost(layer, product)
            return [*sorted(fitting, key=lambda tile: _cycles(tile, product, fetch, half, vendor.cores))]
        case Depthwise() as depthwise:
            return [*_depthwise_tiles(vendor, depthwise)]
        case Reduced() as reduced:
            # About four vectors for each thread, or more if the outputs alone fill the GPU.
            slices = min(
                1 << (reduced.count // 4).bit_length(), 256 if quads(reduced.size) < vendor.cores else 128
            )
            return [ReduceTile(256 // each, each) for each in (slices, slices // 2, slices // 4)]
    return [MapTile()]


def _depthwise_tiles(vendor: Vendor, depthwise: Depthwise) -> list[DepthwiseTile]:
    largest = vendor.depthwise_3x3 if depthwise.sweep.taps <= 9 else vendor.depthwise_5x5
    # Strided windows overlap less, so a large block saves few loads.
    largest = min(largest, (2, 2)) if max(depthwise.sweep.strides) > 1 else largest

    def is_unsuited(tile: DepthwiseTile) -> bool:
        starves = math.prod(tile.extents(depthwise)) < vendor.cores * _THREADS_PER_CORE
        return (tile.rows, tile.columns) > ((1, 1) if starves else largest)

    return sorted((DepthwiseTile(*block) for block in _DEPTHWISE_BLOCKS), key=is_unsuited)


def _fitted(tile: MatrixTile, product: Product) -> MatrixTile:
    depth = ceil_div(quads(product.depth), tile.z)
    return replace(tile, depth=depth) if depth <= min(_DEEPEST_STEP, 2 * tile.depth) else tile


def _fetch_cost(layer: Layer, product: Product) -> int:
    """Extra instructions that one vector of the left operand takes, beyond a plain load."""
    left = product.inputs[0]
    inlined = layer.values[: layer.values.index(product)]
    if any(isinstance(value, Depthwise) for value in inlined):
        return 70
    return 11 if len(inlined) > 1 or (isinstance(left, Patches) and left.sweep.taps > 1) else 0


def _cycles(tile: MatrixTile, product: Product, fetch: int, half: bool, cores: int) -> float:
    """A rough model of the time that a tile takes. Its weights are fitted to timings on an H200."""
    cells, steps = tile.rows * tile.columns, tile.steps(product)
    lefts, rights = tile.depth * tile.rows, tile.depth * tile.columns * 4
    step = 16 * tile.depth * cells * (1 if half else 1.2)
    if tile.staged:
        step += (2 if half else 4) * (lefts + rights)
        lefts, rights = ceil_div(lefts, tile.x), ceil_div(rights, tile.y)
    narrowness = max(8 / tile.x, 1) ** 0.4  # short runs of columns waste part of each cache line
    step += lefts * ((16 if tile.staged else 4) + fetch) + rights * (25 if tile.staged else 10) * narrowness
    thread = steps * step + cells * (30 / tile.z + 17 * (tile.z > 1))
    groups_per_core = ceil_div(product.batches * math.prod(tile.blocks(product)), cores)
    return float(thread * groups_per_core * tile.threads / 128 + steps * (300 + 2 * fetch * lefts))
