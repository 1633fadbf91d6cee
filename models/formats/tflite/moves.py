"""TFLite's operators that only move elements about, so that a quantised tensor keeps its range."""

from collections.abc import Callable
from itertools import accumulate, pairwise

from vulcam.models.formats.builder import TO_THE_END, Operand, Symbol, ints
from vulcam.models.formats.tflite.operation import Operation
from vulcam.models.formats.tflite.tensors import vector


def reshape(op: Operation) -> Symbol:
    """The new shape is the second input or, in old files, an option."""
    given = op.optional(1)
    shape = (
        op.int64(1) if given is not None and given.ndim == 1 else ints(vector(op.option("NewShapeAsNumpy")))
    )
    return op.graph.reshape(op.operand(0), shape, op.output.shape)


def squeeze(op: Operation) -> Operand:
    axes = vector(op.option("SqueezeDimsAsNumpy"))
    return op.graph.add("Squeeze", op.plain(), ints(axes) if len(axes) else None)


def pad(op: Operation) -> Symbol:
    amounts = ints(op.integers(1)).reshape(-1, 2)
    if op.kind != "MIRROR_PAD":
        value = op.constant(2).reshape(()) if op.kind == "PADV2" else None
        return op.graph.pad(op.symbol(), amounts, value)
    repeats_edge = op.option("Mode")
    if repeats_edge and amounts.max() > 1:
        op.refuse("symmetric padding of more than 1")
    return op.graph.pad(op.symbol(), amounts, mode="edge" if repeats_edge else "reflect")


def slice_by_size(op: Operation) -> Symbol:
    x = op.symbol()
    for axis, (start, size) in enumerate(zip(op.integers(1), op.integers(2), strict=True)):
        x = op.graph.slice(x, axis, start, TO_THE_END if size < 0 else start + size)
    return x


def strided_slice(op: Operation) -> Symbol:
    if op.option("EllipsisMask") or op.option("NewAxisMask") or op.option("Offset"):
        op.refuse("an ellipsis, a new axis or offsets")
    x, dropped = op.symbol(), []
    for axis, (start, end, step) in enumerate(zip(*map(op.integers, (1, 2, 3)), strict=True)):
        if op.option("BeginMask") >> axis & 1:
            start = 0 if step > 0 else -1
        if op.option("EndMask") >> axis & 1:
            end = TO_THE_END if step > 0 else -TO_THE_END
        if op.option("ShrinkAxisMask") >> axis & 1:
            end, step = start + 1 or TO_THE_END, 1
            dropped.append(axis)
        x = op.graph.slice(x, axis, start, end, step)
    return op.graph.add("Squeeze", op.graph.plain(x), ints(dropped)) if dropped else x


def split(op: Operation) -> list[Symbol]:
    """SPLIT and SPLIT_V. The outputs' shapes say where to cut."""
    x, (axis,) = (op.symbol(1), op.integers(0)) if op.kind == "SPLIT" else (op.symbol(0), op.integers(2))
    sizes = [op.tensors[number].shape[axis] or op.refuse("a dynamic size") for number in op.outputs]
    return [op.graph.slice(x, axis, *span) for span in pairwise(accumulate(sizes, initial=0))]


def pack(op: Operation) -> Symbol:
    axis = op.option("Axis")
    pieces = [op.graph.add("Unsqueeze", op.graph.plain(x), ints([axis])) for x in op.operands()]
    return op.graph.add("Concat", *pieces, axis=axis)


def unpack(op: Operation) -> list[Symbol]:
    x, axis = op.plain(), op.option("Axis")
    return [op.graph.add("Gather", x, ints(index), axis=axis) for index in range(len(op.outputs))]


def gather(op: Operation) -> Symbol:
    if op.option("BatchDims"):
        op.refuse("batch axes")
    return op.graph.add("Gather", op.plain(), op.int64(1), axis=op.option("Axis"))


def _blocks(name: str) -> Callable[[Operation], Symbol]:
    def translate(op: Operation) -> Symbol:
        return op.graph.add(name, op.nchw(), blocksize=op.options.BlockSize())

    return translate


MOVES: dict[str, Callable[[Operation], Operand | list[Symbol]]] = {
    "BROADCAST_TO": lambda op: op.graph.add("Expand", op.plain(), op.int64(1)),
    # Weights are made dense and real when they are read, and all other tensors are computed so.
    "DENSIFY": lambda op: op.operand(0),
    "DEQUANTIZE": lambda op: op.operand(0),
    "DEPTH_TO_SPACE": _blocks("DepthToSpace"),
    "EXPAND_DIMS": lambda op: op.graph.add("Unsqueeze", op.plain(), ints(op.integers(1))),
    "GATHER": gather,
    "GATHER_ND": lambda op: op.graph.add("GatherND", op.plain(), op.int64(1)),
    "MIRROR_PAD": pad,
    "PACK": pack,
    "PAD": pad,
    "PADV2": pad,
    "RESHAPE": reshape,
    "SHAPE": lambda op: op.graph.cast(op.graph.add("Shape", op.plain()), op.output.dtype),
    "SLICE": slice_by_size,
    "SPACE_TO_DEPTH": _blocks("SpaceToDepth"),
    "SPLIT": split,
    "SPLIT_V": split,
    "SQUEEZE": squeeze,
    "STRIDED_SLICE": strided_slice,
    "TILE": lambda op: op.graph.add("Tile", op.plain(), op.int64(1)),
    "TRANSPOSE": lambda op: op.graph.add(
        "Transpose", op.plain(), perm=[axis % op.operand(0).ndim for axis in op.integers(1)]
    ),
    "UNPACK": unpack,
}
