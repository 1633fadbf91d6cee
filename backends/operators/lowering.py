"""From a graph's nodes to values."""

from collections.abc import Mapping

import numpy as np

from vulcam.backends.operators import OPERATORS
from vulcam.backends.operators.arithmetic import wrapped
from vulcam.backends.operators.support import check_supported, static_inputs
from vulcam.backends.values.value import Constant, Value
from vulcam.errors import ModelError, UnsupportedModelError
from vulcam.models.graph import Array, Graph, Node

__all__ = ["check_supported", "lower", "static_inputs"]


def lower(graph: Graph, inputs: Mapping[str, Value]) -> dict[str, Value]:
    """The value of each tensor of a graph whose model has passed `check_supported`."""
    values, labelled = dict(inputs), set(inputs.values())

    def value_of(name: str) -> Value:
        if name not in values:
            values[name] = _constant(name, graph.constants[name])
        return values[name]

    for node in graph.nodes:
        operator = OPERATORS[node.op]
        arguments = [
            None
            if not name
            else graph.constants[name]
            if operator.needs_constant(position)
            else value_of(name)
            for position, name in enumerate(node.inputs)
            if operator.takes_input(position)
        ]
        specs = [graph.specs[name] for name in node.outputs if name]
        wishes = {"output": specs[0], "outputs": specs}
        keywords = {key: wish for key, wish in wishes.items() if key in operator.signature.parameters}
        try:
            made = operator.function(*arguments, **node.attributes, **keywords)
        except (ArithmeticError, LookupError, ValueError) as error:
            raise ModelError(
                f"{node.op} node {node.name!r} is not valid ({error}); export the model again"
            ) from error
        for name, value in zip(node.outputs, [made] if operator.has_one_output else made, strict=False):
            if name:
                if value.shape != graph.specs[name].shape:
                    raise ModelError(
                        f"the shapes of {node.op} node {node.name!r} disagree; export the model again"
                    )
                values[name] = wrapped(value)
                _label(values[name], node, labelled)
    for name in graph.outputs:
        value_of(name)
    return values


def _constant(name: str, array: Array) -> Constant:
    if array.dtype.kind in "iu" and (array != array.astype(np.int32)).any():
        raise UnsupportedModelError(f"the constant {name!r} has integers beyond 32 bits; use the cpu backend")
    if array.size > 1 and array.flat[0] == array.flat[-1] and (array == array.flat[0]).all():
        array = np.broadcast_to(array.flat[0], array.shape)  # which takes no memory on the GPU
    return Constant(array)


def _label(result: Value, node: Node, labelled: set[Value]) -> None:
    """Name the node in all the values that it has added."""
    pending = [result]
    while pending:
        if (value := pending.pop()) not in labelled and not isinstance(value, Constant):
            labelled.add(value)
            value.origin = node.op, node.name
            pending += value.inputs
