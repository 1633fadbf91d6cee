"""How a vendor's row picks the tiles of a layer, and which depthwise convolutions it fuses.

Each choice that could change how a result is rounded is made as if for one picture. So a picture gives the
same bits in a batch of any size.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from operator import itemgetter

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.kernels.attention import AttentionTile
from vulcam.backends.kernels.depthwise import DepthwiseTile
from vulcam.backends.kernels.estimate import Demands, cycles
from vulcam.backends.kernels.map import MapTile
from vulcam.backends.kernels.matrix import Extents, MatrixTile
from vulcam.backends.kernels.reduce import ReduceTile
from vulcam.backends.kernels.rows import RowTile
from vulcam.backends.kernels.tile import Tile
from vulcam.backends.kernels.vendors import Vendor
from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.attention import Attention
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
# A tile may be this much slower than the best if it saves a dispatch, which costs about 5,000 cycles.
_CYCLES_FOR_SHARING = 1500
# And this much, for one picture, if it sums in fewer slices, which suits larger batches better.
_CYCLES_FOR_FEWER_SLICES = 200
# The most bytes of workgroup memory that a thread of the reduce kernel takes.
_LARGEST_TOTAL = 32
# How many threads may share a row, and how many of its vectors each should take.
_ROW_SLICES, _VECTORS_PER_SLICE = (1, 4, 8, 16, 32, 64), 3
# The fewest queries, over all heads, for which the attention kernel is used.
_QUERIES_PER_CORE = 16
# In multiplications for each thread. With 2,048 unrolled, a key takes 70% longer than with 1,024.
_LONGEST_ATTENTION_STEP = 1280


def fuses_depthwise(vendor: Vendor, depthwise: Value, product: Value) -> bool:
    """Fusing saves a dispatch and a trip through memory, but every block of columns repeats the filter."""
    flops = depthwise.flops // depthwise.shape[0] * ceil_div(product.shape[1], 64)
    return flops / vendor.cores <= (240_000 if depthwise.shape[1] <= 96 else 32_000)


def tiles_for(vendor: Vendor, layer: Layer, half: bool, workgroup_bytes: int) -> list[Tile]:
    """Every tile that could run the layer, the most promising first."""
    if layer.attention:
        return [*_attention_tiles(vendor, layer.attention, workgroup_bytes)]
    if layer.statistics:
        count = layer.statistics[0].count
        slices = next((each for each in _ROW_SLICES if count <= each * _VECTORS_PER_SLICE), _ROW_SLICES[-1])
        return [RowTile(128 // slices, slices)]
    match layer.anchor:
        case Product() as product:
            alone = Extents.of_one_picture(product, layer.pictures)
            return [*_matrix_tiles(vendor, _demands(layer, product, half), alone, workgroup_bytes)]
        case Depthwise() as depthwise:
            return [*_depthwise_tiles(vendor, depthwise)]
        case Reduced() as reduced:
            # A few vectors for each thread, or more if the outputs alone fill the GPU.
            wanted = 1 << (reduced.count // reduced.steps_per_thread).bit_length()
            is_few = quads(reduced.size // layer.pictures) < vendor.cores
            slices = min(max(wanted, 4), 256 if is_few else 128)
            return [ReduceTile(256 // each, each) for each in (slices, slices // 2, slices // 4)]
    return [MapTile()]


def fuses_attention(vendor: Vendor, attention: Attention, pictures: int, workgroup_bytes: int) -> bool:
    """A workgroup goes through all keys by itself, so with few queries most cores would idle."""
    has_enough = attention.heads * attention.queries >= _QUERIES_PER_CORE * vendor.cores * pictures
    return has_enough and bool(_attention_tiles(vendor, attention, workgroup_bytes))


def _attention_tiles(vendor: Vendor, attention: Attention, workgroup_bytes: int) -> list[AttentionTile]:
    def fits(tile: AttentionTile) -> bool:
        is_short = tile.multiplications(attention) <= _LONGEST_ATTENTION_STEP
        return is_short and tile.workgroup_bytes(attention) <= workgroup_bytes

    # A tile that is wider than the result leaves threads idle.
    return sorted(filter(fits, vendor.attention_tiles), key=lambda t: t.x > quads(attention.mixed.columns))


def sharing_tiles(vendor: Vendor, layer: Layer, tiles: Sequence[Tile], half: bool) -> dict[Tile, int]:
    """The tiles that the layer would take to share a dispatch, best first, and their workgroup bytes."""
    match best := tiles[0]:
        case MatrixTile():
            assert isinstance(layer.anchor, Product)
            alike = tuple(
                tile for tile in tiles if isinstance(tile, MatrixTile) and tile.summing == best.summing
            )
            return _near_best(vendor, _demands(layer, layer.anchor, half), alike)
        case AttentionTile():
            return {}
        case MapTile() | DepthwiseTile():
            return {replace(best, threads=threads): 0 for threads in (best.threads, 256, 64, 32)}
    return {best: best.threads * _LARGEST_TOTAL}


@lru_cache(256)
def _near_best(vendor: Vendor, demands: Demands, tiles: tuple[MatrixTile, ...]) -> dict[Tile, int]:
    near = _within(_CYCLES_FOR_SHARING, tiles, demands, vendor)
    return {tile: tile.workgroup_bytes(demands.extents, demands.half) for tile in near}


def _within(
    margin: int, ranked: Sequence[MatrixTile], demands: Demands, vendor: Vendor
) -> Iterator[MatrixTile]:
    """The tiles that take at most this many cycles more than the first."""
    slowest = cycles(ranked[0], demands, vendor.cores) + margin
    return takewhile(lambda tile: cycles(tile, demands, vendor.cores) <= slowest, ranked)


def _demands(layer: Layer, product: Product, half: bool) -> Demands:
    return Demands(Extents.of(product), half and product.gains_from_half, _fetch_cost(layer, product))


def _depthwise_tiles(vendor: Vendor, depthwise: Depthwise) -> list[DepthwiseTile]:
    largest = vendor.depthwise_3x3 if depthwise.sweep.taps <= 9 else vendor.depthwise_5x5
    # Strided windows overlap less, so a large block saves few loads.
    largest = min(largest, (2, 2)) if max(depthwise.sweep.strides) > 1 else largest

    def is_unsuited(tile: DepthwiseTile) -> bool:
        starves = math.prod(tile.extents(depthwise)) < vendor.cores * _THREADS_PER_CORE
        return (tile.rows, tile.columns) > ((1, 1) if starves else largest)

    return sorted((DepthwiseTile(*block) for block in _DEPTHWISE_BLOCKS), key=is_unsuited)


@lru_cache(256)
def _matrix_tiles(vendor: Vendor, demands: Demands, alone: Extents, workgroup_bytes: int) -> list[MatrixTile]:
    """First those that add in the order that suits one picture, whose extents are `alone`."""
    single = demands._replace(extents=alone)
    any_order = _ranked(vendor, _fitted(vendor, alone), single, workgroup_bytes)
    near = _within(_CYCLES_FOR_FEWER_SLICES, any_order, single, vendor)
    slices, depth = min(near, key=lambda tile: tile.slices).summing
    shapes = [tile for tile in vendor.matrix_tiles if tile.z in (1, slices)]
    alike = [replace(tile, depth=depth, turns=slices // tile.z) for tile in shapes]
    if not demands.half:  # In f16, each step has a sum of its own.
        shallow = (tile for tile in shapes if tile.depth < depth and depth % tile.depth == 0)
        alike += [replace(t, turns=slices // t.z, steps_per_run=depth // t.depth) for t in shallow]
    return list(dict.fromkeys([*_ranked(vendor, alike, demands, workgroup_bytes), *any_order]))


def _ranked(
    vendor: Vendor, tiles: Iterable[MatrixTile], demands: Demands, workgroup_bytes: int
) -> list[MatrixTile]:
    """The best two numbers of rows for each tile. The right one gives every core an equal share."""
    times: dict[MatrixTile, float] = {}
    for tile in dict.fromkeys(tiles):
        most_rows = min(tile.rows, ceil_div(demands.extents.rows, tile.y))
        variants = {
            each: cycles(each, demands, vendor.cores)
            for each in _by_rows(tile)[:most_rows]
            if each.workgroup_bytes(demands.extents, demands.half) <= workgroup_bytes
        }
        times.update(sorted(variants.items(), key=itemgetter(1))[:2])
    return sorted(times, key=times.__getitem__)


@lru_cache(4096)
def _by_rows(tile: MatrixTile) -> tuple[MatrixTile, ...]:
    """The tile with one row, with two, and so on up to its own."""
    return tuple(replace(tile, rows=rows) for rows in range(1, tile.rows + 1))


def _fitted(vendor: Vendor, extents: Extents) -> Iterator[MatrixTile]:
    for tile in vendor.matrix_tiles:
        depth = ceil_div(extents.depth, tile.z)
        yield replace(tile, depth=depth) if depth <= min(_DEEPEST_STEP, 2 * tile.depth) else tile


def _fetch_cost(layer: Layer, product: Product) -> int:
    """Extra instructions that one vector of the left operand takes, beyond a plain load."""
    left = product.inputs[0]
    inlined = layer.values[: layer.values.index(product)]
    if any(isinstance(value, Depthwise) for value in inlined):
        return 180
    return 13 if len(inlined) > 1 or (isinstance(left, Patches) and left.sweep.taps > 1) else 0
