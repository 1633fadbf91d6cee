"""TFLite networks as ONNX. Inputs and outputs keep their names, order, types and layout.

A quantised tensor is computed as the real numbers that it stands for, in floats. It is clipped to the range
that its integers can hold, as converters leave out an activation that this range implies.
"""

import struct
from pathlib import Path

import numpy as np
import onnx
import tflite

from vulcam.errors import ModelError
from vulcam.models.formats.builder import NetworkBuilder, Operand, Symbol, reporting_damage, unknown_error
from vulcam.models.formats.tflite.moves import MOVES
from vulcam.models.formats.tflite.operation import Operation, from_stored, to_stored
from vulcam.models.formats.tflite.operators import OPERATORS
from vulcam.models.formats.tflite.tensors import TensorTable, TfliteTensor, vector
from vulcam.models.limits import MAX_BYTES, MAX_LINKS, MAX_NODES, check_limit
from vulcam.models.quantised import note_quantisation

_BUILTIN_NAMES = {number: name for name, number in vars(tflite.BuiltinOperator).items() if name.isupper()}
_NEW_CODE_SLOT = 10  # where an OperatorCode's vtable lists `builtin_code`


def read_tflite(path: Path) -> onnx.ModelProto:
    check_limit("its size in bytes", path.stat().st_size, MAX_BYTES)
    return parse_tflite(path.read_bytes())


def parse_tflite(data: bytes) -> onnx.ModelProto:
    if not tflite.Model.ModelBufferHasIdentifier(data, 0):
        raise ModelError("it is not a TFLite file; download it again, or give it the suffix of its format")
    builder = NetworkBuilder("tflite")
    with reporting_damage(builder):
        model = tflite.Model.GetRootAs(data)
        graph, tensors = model.Subgraphs(0), TensorTable(data, model)
        operators = _operators(model, graph)
        values: dict[int, Operand] = {}
        for number in vector(graph.InputsAsNumpy()).tolist():
            values[number] = _input(builder, tensors[number])
        for kind, operator in operators:
            _translate(Operation(builder, kind, operator, tensors, values), values)
        outputs = []
        for number in vector(graph.OutputsAsNumpy()).tolist():
            builder.layer = (tensor := tensors[number]).name
            value = values[number] if tensor.value is None else tensor.value
            outputs.append((tensor.name, to_stored(builder, value, tensor)))
        proto = builder.finish(outputs)
        for number in (*vector(graph.InputsAsNumpy()), *vector(graph.OutputsAsNumpy())):
            if (tensor := tensors[int(number)]).scale is not None:
                note_quantisation(proto, tensor.name, tensor.scale, tensor.zero)
        return proto


def _operators(model: tflite.Model, graph: tflite.SubGraph) -> list[tuple[str, tflite.Operator]]:
    """Each operator with the name of its kind, once all are known to be supported and within the limits."""
    check_limit("its node count", graph.OperatorsLength(), MAX_NODES)
    operators = [graph.Operators(index) for index in range(graph.OperatorsLength())]
    links = sum(each.InputsLength() + each.OutputsLength() for each in (graph, *operators))
    check_limit("its count of inputs and outputs of nodes", links, MAX_LINKS)
    examples = {operator.OpcodeIndex(): operator for operator in operators}
    kinds = {
        index: _kind(model.OperatorCodes(range(model.OperatorCodesLength())[index])) for index in examples
    }
    if unknown := [index for index in examples if kinds[index] not in OPERATORS]:
        raise unknown_error(
            "TFLite", {kinds[index]: _output_name(graph, examples[index]) for index in unknown}
        )
    return [(kinds[operator.OpcodeIndex()], operator) for operator in operators]


def _kind(code: tflite.OperatorCode) -> str:
    """A code has an old field and a new one, and a writer may fill either. LiteRT takes the larger."""
    table = code._tab  # The schema package's `BuiltinCode` hides the new field wherever it is under 127.
    offset = table.Offset(_NEW_CODE_SLOT)
    (new,) = struct.unpack_from("<i", table.Bytes, table.Pos + offset) if offset else (0,)
    if (number := max(new, code.DeprecatedBuiltinCode())) == tflite.BuiltinOperator.CUSTOM:
        return str(code.CustomCode()[:100].decode(errors="replace"))
    return str(_BUILTIN_NAMES.get(number, f"operator {number}"))


def _output_name(graph: tflite.SubGraph, operator: tflite.Operator) -> str:
    """Not through the table of tensors, which would refuse the types that unknown operators use."""
    name = graph.Tensors(operator.Outputs(0)).Name() if operator.OutputsLength() else None
    return (name or b"")[:100].decode(errors="replace")


def _input(builder: NetworkBuilder, tensor: TfliteTensor) -> Operand:
    builder.layer, rank = tensor.name, len(tensor.shape)
    axes = (
        ("batch", "height", "width", "channels")
        if rank == 4
        else ("batch", *map("axis_{}".format, range(1, rank)))
    )
    shape = [axes[axis] if size is None else size for axis, size in enumerate(tensor.shape)]
    return from_stored(builder, builder.input(tensor.name, tensor.dtype, shape), tensor)


def _translate(operation: Operation, values: dict[int, Operand]) -> None:
    """Add one operator's nodes, and put its results in `values`."""
    builder, first = operation.graph, len(operation.graph)
    builder.layer = operation.output.name
    result = OPERATORS[operation.kind](operation)
    for number, value in zip(
        operation.outputs, result if isinstance(result, list) else [result], strict=True
    ):
        tensor = operation.tensors[number]
        if tensor.scale is not None and operation.kind not in MOVES:
            span = np.iinfo(tensor.dtype)
            value = builder.clip(
                value, *((end - tensor.zero.item()) * tensor.scale.item() for end in (span.min, span.max))
            )
        if isinstance(value, Symbol) and value.number >= first:  # and not an input that was handed on
            value.name, value.shape = tensor.name, tensor.shape
        values[number] = value
