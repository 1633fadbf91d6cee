"""What keeps a model off the GPU, found without knowing the shapes of its inputs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set

from onnx import TensorProto

from vulcam.backends.operators import OPERATORS
from vulcam.errors import UnsupportedModelError
from vulcam.models.graph import Node
from vulcam.models.model import Model
from vulcam.models.passes.folding import runtime_nodes
from vulcam.models.passes.windows import settled_attributes
from vulcam.models.structure import infer_types

TYPES = ("FLOAT", "FLOAT16", "DOUBLE", "BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16")
_NAMED_NODES = 5  # for each problem; the rest are counted


def check_supported(model: Model) -> None:
    """Raise one UnsupportedModelError that lists all that the GPU backends lack."""
    types = {name: value.type.tensor_type.elem_type for name, value in infer_types(model.proto).items()}
    problems = defaultdict(list)
    for node, constants in runtime_nodes(model, static_inputs(model)):
        for problem in dict.fromkeys(_problems(node, constants, types)):
            problems[problem].append(repr(node.name))
    if problems:
        listed = "; ".join(f"{problem} at {_some(names)}" for problem, names in problems.items())
        raise UnsupportedModelError(f"{model.name} needs the cpu backend, as the GPU backends lack {listed}")


def static_inputs(model: Model) -> frozenset[str]:
    """Inputs whose content must be known to compile the model: weights, shapes, scales and axes.

    A program is compiled for each such content. So an input counts if it is itself needed as a constant, or
    is a vector that one is computed from, but never because a constant would be computed from a picture.
    """
    direct, needed = set[str](), set[str]()
    for node, constants in reversed(list(runtime_nodes(model))):
        if node.op in OPERATORS:
            direct.update(name for i, name in enumerate(node.inputs) if OPERATORS[node.op].needs_constant(i))
        if any(name in direct or name in needed for name in node.outputs if name):
            needed.update(set(node.inputs) - constants)
    return frozenset(
        spec.name
        for spec in model.inputs
        if spec.name in direct or (spec.name in needed and len(spec.shape) < 2)
    )


def _problems(node: Node, constants: Set[str], types: Mapping[str, int]) -> Iterator[str]:
    if (operator := OPERATORS.get(node.op)) is None:
        yield node.op if node.op.isprintable() else repr(node.op)
        return
    for name, value in node.attributes.items():
        choices = operator.attributes.get(name)
        if name not in settled_attributes(node.op) and (
            choices is None or (choices and value not in choices)
        ):
            yield f"{node.op} with {name} = {value!r:.40}"
    for position, name in enumerate(node.inputs):
        if name and not operator.takes_input(position):
            yield f"{node.op} with an input {position + 1}"
        elif name not in constants and operator.needs_constant(position):
            yield f"{node.op} with computed {operator.inputs[position].name}"
    if operator.has_one_output and any(node.outputs[1:]):
        yield f"{node.op} with more than one output"
    for name in (*node.inputs, *node.outputs):
        if types.get(name) and (kind := TensorProto.DataType.Name(types[name])) not in TYPES:
            yield f"{node.op} on {kind.lower()}"


def _some(names: list[str]) -> str:
    rest = f" and {len(names) - _NAMED_NODES} more" if len(names) > _NAMED_NODES else ""
    return ", ".join(names[:_NAMED_NODES]) + rest
