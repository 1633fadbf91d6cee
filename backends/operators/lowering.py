"""From a graph's nodes to values."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from vulcam.backends.operators import OPERATORS
from vulcam.backends.operators.arithmetic import wrapped
from vulcam.backends.operators.support import check_supported, static_inputs
from vulcam.backends.values.value import Constant, Value
from vulcam.errors import ModelError, UnsupportedModelError
from vulcam.models.graph import PRECISE, Array, Graph, Node
from vulcam.models.passes.windows import CONVOLUTIONS

__all__ = ["check_supported", "lower", "static_inputs"]


def lower(graph: Graph, inputs: Mapping[str, Value]) -> dict[str, Value]:
    """The value of each tensor of a graph whose model has passed `check_supported`."""
    values, seen = dict(inputs), set(inputs.values())
    is_mixed = any(spec.dtype == np.float16 for spec in graph.specs.values())
    exact = _kept_precise(graph)

    def value_of(name: str) -> Value:
        if name not in values:
            values[name] = _constant(name, graph.constants[name])
        return values[name]

    for node in graph.nodes:
        for name, value in _lower_node(graph, node, value_of):
            values[name] = value
            for added in _new_values(value, seen):
                added.source_node = node.op, node.name
                # Where an f16 file steps up to f32, it is because f16 would overflow.
                if name in exact or (is_mixed and graph.specs[name].dtype != np.float16):
                    added.precise, added.gains_from_half = True, False
    for name in graph.outputs:
        value_of(name)
    return values


def _kept_precise(graph: Graph) -> set[str]:
    """What follows from a `PRECISE` tensor, or from the indices of a search: f16 counts only up to 2,048."""
    exact = {name for name in graph.specs if name.startswith(PRECISE)}
    for node in graph.nodes:
        # What an index picks from a computed tensor is no more exact than that tensor.
        picks_features = node.op.startswith("Gather") and node.inputs[0] not in graph.constants
        sources = node.inputs[:1] if picks_features else node.inputs
        if node.op not in CONVOLUTIONS and not exact.isdisjoint(sources):
            exact.update(filter(None, node.outputs))
        elif node.op in ("ArgMax", "ArgMin", "TopK"):
            exact.update(filter(None, node.outputs[-1:]))
    return exact


def _lower_node(graph: Graph, node: Node, value_of: Callable[[str], Value]) -> Iterator[tuple[str, Value]]:
    operator = OPERATORS[node.op]

    def argument(position: int, name: str) -> Array | Value:
        return graph.constants[name] if operator.needs_constant(position) else value_of(name)

    given = ((position, name) for position, name in enumerate(node.inputs) if operator.takes_input(position))
    arguments = [argument(position, name) if name else None for position, name in given]
    specs = [graph.specs[name] for name in node.outputs if name]
    wishes = {"output": specs[0], "outputs": specs}
    keywords = {key: wish for key, wish in wishes.items() if key in operator.signature.parameters}
    invalid = f"{node.op} node {node.name!r} is not valid"
    try:
        made = operator.function(*arguments, **node.attributes, **keywords)
    except (ArithmeticError, LookupError, ValueError) as error:
        raise ModelError(f"{invalid} ({error}); export the model again") from error
    for name, value in zip(node.outputs, [made] if operator.has_one_output else made, strict=False):
        if name:
            if value.shape != graph.specs[name].shape:
                raise ModelError(f"{invalid} (its shapes disagree); export the model again")
            yield name, wrapped(value)


def _constant(name: str, array: Array) -> Constant:
    if array.dtype.kind in "iu" and (array != array.astype(np.int32)).any():
        raise UnsupportedModelError(f"the constant {name!r} has integers beyond 32 bits; use the cpu backend")
    if array.size > 1 and array.flat[0] == array.flat[-1] and (array == array.flat[0]).all():
        array = np.broadcast_to(array.flat[0], array.shape)  # which takes no memory on the GPU
    return Constant(array)


def _new_values(result: Value, seen: set[Value]) -> Iterator[Value]:
    """The values behind `result` that are not yet in `seen`, which they join."""
    pending = [result]
    while pending:
        if (value := pending.pop()) not in seen and not isinstance(value, Constant):
            seen.add(value)
            pending += value.inputs
            yield value
