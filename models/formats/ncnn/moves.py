"""ncnn's layers that only move elements about."""

from itertools import permutations, takewhile

import numpy as np

from vulcam.models.formats.builder import TO_THE_END, Symbol, floats, ints
from vulcam.models.formats.ncnn.layer import NcnnLayer
from vulcam.models.limits import check_limit

UNSET = -233  # ncnn's mark for "automatic" or "absent"
_MOST_SHUFFLED = 2**13  # a shuffle's table of channels is not in the file, so its size does not bound it


def batched_axis(x: Symbol, axis: int) -> int:
    """An ncnn axis, counted again with the batch axis."""
    return range(1, x.ndim)[axis]


def reshaped(layer: NcnnLayer, x: Symbol, *sizes: int) -> Symbol:
    """Keep the batch axis. A size of 0 keeps that axis too, and -1 takes what is left."""
    shape = [None if size < 0 else size or x.shape[axis] for axis, size in enumerate(sizes, 1)]
    return layer.graph.add("Reshape", x, ints([0, *sizes]), shape=(x.shape[0], *shape))


def transposed(layer: NcnnLayer, x: Symbol, order: list[int]) -> Symbol:
    return layer.graph.add("Transpose", x, perm=order, shape=tuple(x.shape[axis] for axis in order))


def reshape(layer: NcnnLayer, x: Symbol) -> Symbol:
    # Width, height, channels, depth: the first that is unset ends the shape. Depth lies inside channels.
    keys = [*takewhile(lambda key: layer.integer(key, UNSET) != UNSET, (0, 1, 2, 11))]
    sizes = [layer.integer(key) for key in (2, 11, 1, 0) if key in keys]
    if 0 in sizes and len(sizes) != x.ndim - 1:  # ncnn's 0 keeps the axis of that name, wherever it is
        layer.refuse("a size of 0 and a change of rank")
    if len(sizes) == 3 and min(sizes) > 0 and (shuffled := _as_shuffle(layer, x)):
        x = shuffled
    return reshaped(layer, x, *sizes)


def _as_shuffle(layer: NcnnLayer, x: Symbol) -> Symbol | None:
    """Converters spell a channel shuffle as Reshape, Permute, Reshape. If `x` ends the first two, this gives
    its elements in the same order through one Gather, which the engine fuses into fewer dispatches."""
    match x:
        case Symbol("Transpose", (Symbol("Reshape", (Symbol() as source, _)),), {"perm": [0, 2, 1, 3]}):
            _, members, groups, _ = x.shape
            if source.ndim == 4 and members and groups and source.shape[1] == members * groups:
                return _shuffle(layer, source, (groups, members))
    return None


def _shuffle(layer: NcnnLayer, x: Symbol, grid: tuple[int, int]) -> Symbol:
    """Write the channels into a grid by rows, and read them by columns."""
    channels = _known_size(layer, x, 1)
    check_limit("the count of channels that it shuffles", channels, _MOST_SHUFFLED)
    return layer.graph.add("Gather", x, np.arange(channels, dtype=np.int32).reshape(grid).T.ravel(), axis=1)


def permute(layer: NcnnLayer, x: Symbol) -> Symbol:
    """ncnn numbers the orders of axes as a dictionary would list them."""
    return transposed(layer, x, [0, *layer.choose(0, dict(enumerate(permutations(range(1, x.ndim)))))])


def expand_dims(layer: NcnnLayer, x: Symbol) -> Symbol:
    """Its axes count in the result."""
    axes = sorted(range(1, x.ndim + len(layer.array(3)))[axis] for axis in layer.array(3))
    shape = list(x.shape)
    for axis in axes:
        shape.insert(axis, 1)
    return layer.graph.add("Unsqueeze", x, ints(axes), shape=tuple(shape)) if axes else x


def squeeze(layer: NcnnLayer, x: Symbol) -> Symbol:
    """ncnn leaves an axis that is longer than 1, and always keeps one. An unknown length is taken for 1."""
    flags = (2, 11, 1, 0) if x.ndim == 5 else (2, 1, 0)[1 - x.ndim :]  # channels, depth, height, width
    named = [batched_axis(x, axis) for axis in layer.array(3)]
    named = named or [axis for axis, key in enumerate(flags, 1) if layer.integer(key)]
    axes = sorted({axis for axis in named if x.shape[axis] in (1, None)})[: x.ndim - 2]
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    return layer.graph.add("Squeeze", x, ints(axes), shape=shape) if axes else x


def shuffle_channel(layer: NcnnLayer, x: Symbol) -> Symbol:
    group = layer.integer(0, 1)
    return _shuffle(layer, x, (-1, group) if layer.integer(1) else (group, -1))


def pixel_shuffle(layer: NcnnLayer, x: Symbol) -> Symbol:
    block, mode = layer.integer(0, 1), layer.choose(1, {0: "CRD", 1: "DCR"})
    shape = (None, _known_size(layer, x, 1) // block**2, None, None)
    return layer.graph.add("DepthToSpace", x, blocksize=block, mode=mode, shape=shape)


def _known_size(layer: NcnnLayer, x: Symbol, axis: int) -> int:
    return x.shape[axis] or layer.refuse("an axis whose size depends on the input's")


def slices(layer: NcnnLayer, x: Symbol) -> list[Symbol]:
    axis, count, bounds = batched_axis(x, layer.integer(1)), len(layer.line.outputs), [0, *layer.array(2)]
    for position, size in enumerate(layer.array(0)[:-1]):
        if size == UNSET:  # an equal share of what is left
            size = (_known_size(layer, x, axis) - bounds[-1]) // (count - position)
        bounds.append(bounds[-1] + size)
    last = layer.array(0)[-1:]
    ends = [*bounds[1:], TO_THE_END if last in ([], [UNSET]) else bounds[-1] + last[0]]
    return [layer.graph.slice(x, axis, start, end) for start, end in zip(bounds, ends, strict=True)]


def crop(layer: NcnnLayer, x: Symbol) -> Symbol:
    starts, ends = layer.array(9), layer.array(10)
    for axis, start, end in zip(layer.array(11) or range(len(starts)), starts, ends, strict=True):
        end = TO_THE_END if end in (UNSET, 0) else end
        x = layer.graph.slice(x, batched_axis(x, axis), 0 if start == UNSET else start, end)
    return x


def padding(layer: NcnnLayer, x: Symbol) -> Symbol:
    """It pads the last three axes, so of four it leaves the channels alone."""
    rows = [[0, 0], *([layer.integer(key), layer.integer(key + 1)] for key in (7, 0, 2))][1 - x.ndim :]
    mode = layer.choose(4, {0: "constant", 1: "edge", 2: "reflect"})
    return layer.graph.pad(x, ints([[0, 0], *rows]), floats(layer.number(5)), mode)
