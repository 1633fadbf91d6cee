"""Building an ONNX graph from another format's layers: what the TF.js, TFLite and ncnn readers share."""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, overload

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from vulcam.errors import ModelError
from vulcam.models.formats.onnx import prepare
from vulcam.models.graph import Array
from vulcam.models.limits import MAX_BYTES, MAX_NAME_LENGTH, MAX_NODES, check_limit

OPSET = 20
TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
TO_THE_END = 2**31 - 1  # as the end of a slice

Sizes = tuple[int | None, ...]  # a shape, with None for each axis whose size is not known


@dataclass(eq=False)
class Symbol:
    """A tensor that the graph will compute, with the one ONNX node that computes it."""

    op: str
    inputs: tuple["Operand | None", ...]
    attributes: dict[str, Any]
    name: str  # a wish: `NetworkBuilder.finish` makes names unique
    shape: Sizes  # in the file's order of axes
    transposed: bool = False  # the file means NHWC, and the graph holds NCHW
    number: int = -1  # how many nodes were added before it; -1 for an input
    skipped_outputs: int = 0  # how many of its node's outputs come before it, which nothing reads
    other_layout: "Symbol | None" = field(default=None, repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def axis(self, axis: int) -> int:
        """Where the graph holds one of the file's axes."""
        return (TO_NHWC if self.transposed else range(self.ndim))[axis]


Operand = Symbol | Array


class NetworkBuilder:
    """Collects nodes, and makes a checked model of those that the outputs need.

    ONNX convolves in NCHW. For a format that means NHWC, a tensor is transposed when a convolution or pool
    first reads it, and then stays so until an operator or an output needs the file's order.
    """

    def __init__(self, name: str) -> None:
        self.layer = ""  # the file's name for what is being translated, which new nodes are named after
        self._name = name
        self._nodes: list[Symbol] = []
        self._inputs: dict[Symbol, onnx.ValueInfoProto] = {}

    def __len__(self) -> int:
        """How many nodes have been added."""
        return len(self._nodes)

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> Symbol:
        """An input of the graph. A text names a dynamic axis."""
        symbol = Symbol("", (), {}, name, tuple(None if isinstance(size, str) else size for size in shape))
        self._inputs[symbol] = helper.make_tensor_value_info(name, element_type(dtype), shape)
        return symbol

    def add(self, op: str, *inputs: Operand | None, shape: Sizes | None = None, **attributes: Any) -> Symbol:
        """A node whose result has the layout of its first computed input, and by default its shape."""
        check_limit("its node count", len(self._nodes) + 1, MAX_NODES)
        for key in ("strides", "dilations", "kernel_shape", "blocksize"):  # shape inference divides by these
            if np.min(attributes.get(key, 1)) < 1:
                raise ValueError(f"{key} {attributes[key]}")
        if len(inputs) not in _input_counts(op):
            raise ValueError(f"{op} with {len(inputs)} inputs")
        given = [value for value in inputs if value is not None]
        first = next((value for value in given if isinstance(value, Symbol)), given[0])
        shape = first.shape if shape is None else shape
        self._nodes.append(
            Symbol(
                op,
                inputs,
                attributes,
                f"{self.layer[:MAX_NAME_LENGTH]}/{op}",
                shape,
                is_transposed(first),
                len(self),
            )
        )
        return self._nodes[-1]

    @overload
    def nchw(self, x: Symbol) -> Symbol: ...
    @overload
    def nchw(self, x: Array) -> Array: ...
    def nchw(self, x: Operand) -> Operand:
        """An NHWC tensor as NCHW. One of fewer axes gains leading ones, as in broadcasting."""
        if not isinstance(x, Symbol):
            return np.array(x, ndmin=4, copy=None).transpose(TO_NCHW) if x.ndim else x
        if x.ndim < 4:
            x = self.add("Unsqueeze", x, ints(range(4 - x.ndim)), shape=(1,) * (4 - x.ndim) + x.shape)
        return x if x.transposed else self._other_layout(x)

    @overload
    def plain(self, x: Symbol) -> Symbol: ...
    @overload
    def plain(self, x: Array) -> Array: ...
    def plain(self, x: Operand) -> Operand:
        """A tensor with its axes in the file's order."""
        return self._other_layout(x) if isinstance(x, Symbol) and x.transposed else x

    def _other_layout(self, x: Symbol) -> Symbol:
        if x.other_layout is None:
            x.other_layout = self.add("Transpose", x, perm=TO_NHWC if x.transposed else TO_NCHW)
            x.other_layout.transposed, x.other_layout.other_layout = not x.transposed, x
            x.other_layout.name = f"{x.name[:MAX_NAME_LENGTH]}/{'nhwc' if x.transposed else 'nchw'}"
        return x.other_layout

    def aligned(self, operands: Sequence[Operand]) -> list[Operand]:
        """The operands in one layout: NCHW if any is so already."""
        is_nchw = any(map(is_transposed, operands)) and all(value.ndim <= 4 for value in operands)
        return [self.nchw(value) if is_nchw else self.plain(value) for value in operands]

    def elementwise(self, op: str, *operands: Operand) -> Symbol:
        """An operator that broadcasts its operands against each other."""
        rank = max(value.ndim for value in operands)
        columns = zip(*((1,) * (rank - value.ndim) + value.shape for value in operands), strict=True)
        shape = tuple(max(set(sizes) - {1}, key=lambda size: size or 0, default=1) for sizes in columns)
        return self.add(op, *self.aligned(operands), shape=shape)

    def clip(self, x: Operand, low: float, high: float) -> Symbol:
        return self.add("Clip", x, floats(low), floats(high))

    def cast(self, x: Operand, dtype: DTypeLike) -> Operand:
        return self.add("Cast", x, to=element_type(dtype)) if isinstance(x, Symbol) else x.astype(dtype)

    def reshape(self, x: Operand, target: Operand, shape: Sizes) -> Symbol:
        """`target` is the node's input, and `shape` what is known of the result."""
        is_same_order = x.ndim == 4 and (x.shape[3] == 1 or x.shape[1:3] == (1, 1))  # in either layout
        result = self.add("Reshape", x if is_same_order else self.plain(x), target, shape=shape)
        result.transposed = False
        return result

    def resize(self, x: Operand, size: Operand, **attributes: Any) -> Symbol:
        """An NCHW tensor at another height and width."""
        return self.add("Resize", x, None, None, size, axes=[2, 3], **attributes)

    def pad(self, x: Symbol, amounts: Array, value: Array | None = None, mode: str = "constant") -> Symbol:
        """`amounts` has a row (before, after) for each of the file's axes."""
        shape = tuple(size and size + sum(row) for size, row in zip(x.shape, amounts.tolist(), strict=True))
        rows = amounts[list(TO_NCHW)] if x.transposed else amounts
        return self.add("Pad", x, ints(rows.T.ravel()), value, mode=mode, shape=shape)

    def concat(self, pieces: Sequence[Operand], axis: int) -> Symbol:
        sizes, shape = [piece.shape[axis] for piece in pieces], list[int | None](pieces[0].shape)
        shape[axis] = None if None in sizes else sum(filter(None, sizes))
        pieces = self.aligned(pieces)
        axis = TO_NHWC[axis] if any(map(is_transposed, pieces)) else axis
        return self.add("Concat", *pieces, axis=axis, shape=tuple(shape))

    def slice(self, x: Symbol, axis: int, start: int, end: int, step: int = 1) -> Symbol:
        if (start, step) == (0, 1) and end >= (x.shape[axis] or TO_THE_END):
            return x
        shape = list(x.shape)
        if size := shape[axis]:
            shape[axis] = len(range(size)[start:end:step])
        bounds = (ints([value]) for value in (start, end, x.axis(axis), step))
        return self.add("Slice", x, *bounds, shape=tuple(shape))

    def finish(self, outputs: Iterable[tuple[str, Operand]]) -> onnx.ModelProto:
        """The checked model. Inputs and outputs have exactly their names, and the file's layout."""
        names = {symbol: symbol.name for symbol in self._inputs}
        graph = (proto := helper.make_model(onnx.GraphProto(name=self._name), ir_version=9)).graph
        proto.opset_import[0].version = OPSET
        graph.input.extend(self._inputs.values())
        for self.layer, value in outputs:
            if isinstance(value, Symbol) and value.transposed:
                value.name, value = f"{self.layer}/nchw", self.plain(value)
            is_free = isinstance(value, Symbol) and value not in names
            names[value if isinstance(value, Symbol) and is_free else self.add("Identity", value)] = (
                self.layer
            )
            graph.output.append(helper.make_tensor_value_info(self.layer, onnx.TensorProto.FLOAT, None))
        self.layer = ""
        taken = Counter(names.values())
        check_limit(
            "the length of an input's or output's name", max(map(len, taken), default=0), MAX_NAME_LENGTH
        )
        if "" in taken or len(taken) < len(names):
            raise ValueError("its inputs and outputs do not each have a name of their own")

        def unique(wish: str) -> str:
            name = wish = wish[:MAX_NAME_LENGTH]
            while not name or name in taken:
                taken[wish] += 1
                name = f"{wish}/{taken[wish]}"
            taken[name] = 1
            return name

        size = 0
        for node in self._needed(names):
            output = names[node] = names.get(node) or unique(node.name)
            inputs = []
            for position, operand in enumerate(node.inputs):
                if isinstance(operand, Symbol | None):
                    inputs.append(names[operand] if operand else "")
                else:
                    check_limit("the size of its weights in bytes", size := size + operand.nbytes, MAX_BYTES)
                    inputs.append(unique(f"{output}/input_{position}"))
                    graph.initializer.add().CopyFrom(numpy_helper.from_array(operand, inputs[-1]))
            skipped = [unique(f"{output}/unread") for _ in range(node.skipped_outputs)]
            graph.node.append(
                helper.make_node(node.op, inputs, [*skipped, output], output, **node.attributes)
            )
        proto = prepare(proto)  # which gives each output its real type and shape
        for value_info in proto.graph.output:
            if not value_info.type.tensor_type.HasField("shape"):
                raise ValueError(f"the layers before {value_info.name!r} do not fit together")
        return proto

    def _needed(self, ends: Iterable[Symbol]) -> list[Symbol]:
        needed = set(ends)
        for node in reversed(self._nodes):
            if node in needed:
                needed.update(value for value in node.inputs if isinstance(value, Symbol))
        return [node for node in self._nodes if node in needed]


@cache
def _input_counts(op: str) -> range:
    schema = onnx.defs.get_schema(op, OPSET)
    return range(schema.min_input, schema.max_input + 1)


def is_transposed(x: Operand) -> bool:
    return isinstance(x, Symbol) and x.transposed


def element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def ints(values: Any) -> Array:
    return np.array(values, np.int64)


def floats(values: Any) -> Array:
    return np.array(values, np.float32)


def unknown_error(reader: str, problems: dict[str, str]) -> ModelError:
    """One error for all that a reader lacks. `problems` gives, for each, a layer that has it."""
    listed = ", ".join(
        f"{problem if problem.isprintable() else repr(problem)} ({name!r})"
        for problem, name in problems.items()
    )
    return ModelError(f"the {reader} importer does not know {listed}; convert the model to ONNX")


@contextmanager
def reporting_damage(builder: NetworkBuilder) -> Iterator[None]:
    """Readers index and reshape with the file's numbers, so damage surfaces as one of these errors."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, struct.error) as error:
        place = f" at {builder.layer[:100]!r}" if builder.layer else ""
        detail = " ".join(str(error).split())[:200]
        raise ModelError(
            f"it is cut off or damaged{place} ({detail}); download or convert it again"
        ) from None
