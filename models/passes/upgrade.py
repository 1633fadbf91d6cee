"""Every operator in the form that the newest opset gives it.

onnx.version_converter is not used for this: it changes what Upsample and Resize-10 compute, copies every
weight, and gives up on a whole model for one node that it does not know.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from vulcam.models.graph import Node, StaticSpec

Specs = Mapping[str, StaticSpec]

_RENAMED_INPUTS = {("Pad", "value"): "constant_value", ("TopK", "k"): "K"}
_CONSTANT_TYPES = {"value_float": "f4", "value_floats": "f4", "value_int": "i8", "value_ints": "i8"}


def weight_nodes(graph: onnx.GraphProto) -> Iterator[Node]:
    return (_constant(tensor.name, numpy_helper.to_array(tensor)) for tensor in graph.initializer)


def upgraded_nodes(graph: onnx.GraphProto, opset: int, specs: Specs) -> Iterator[Node]:
    """`specs` may be empty, or be filled as the nodes come."""
    for proto in graph.node:
        op = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
        attributes = {entry.name: _plain(helper.get_attribute_value(entry)) for entry in proto.attribute}
        name = proto.name or "".join(proto.output[:1])
        node = Node(op, name, tuple(proto.input), tuple(proto.output), attributes)
        changed_in, rewrite = _REWRITES.get(op, (0, _attributes_to_inputs))
        yield from (rewrite if opset < changed_in else _attributes_to_inputs)(node, specs)


def branch_nodes(node: Node, branch: str, opset: int, specs: Specs) -> Iterator[Node]:
    """What an `If` comes to when it takes this branch."""
    graph = node.attributes[branch]
    yield from weight_nodes(graph)
    yield from upgraded_nodes(graph, opset, specs)
    for inner, outer in zip(graph.output, node.outputs, strict=True):
        yield Node("Identity", node.name, (inner.name,), (outer,))


@cache
def newest_schema(op: str) -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(op) if onnx.defs.has(op) else None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _constant(name: str, value: Any) -> Node:
    return Node("Constant", name, (), (name,), {"value": np.asarray(value)})


def _attributes_to_inputs(node: Node, specs: Specs) -> Iterator[Node]:
    """Most changes between opsets turned an attribute into an input of the same name."""
    schema = newest_schema(node.op) if node.attributes else None
    slots = [slot.name for slot in schema.inputs] if schema else []
    inputs, attributes = list(node.inputs), {}
    for key, value in node.attributes.items():
        slot = _RENAMED_INPUTS.get((node.op, key), key)
        if slot not in slots:
            attributes[key] = value
            continue
        if isinstance(value, float):
            value = _scalar_like(value, specs.get(node.inputs[0]))
        else:
            value = np.array(value, np.int64, ndmin=1)
        position = slots.index(slot)
        inputs += [""] * (position + 1 - len(inputs))
        inputs[position] = f"{node.outputs[0]}/{slot}"
        yield _constant(inputs[position], value)
    if node.op == "Split" and not any(inputs[1:]):
        attributes.setdefault("num_outputs", len(node.outputs))
    yield replace(node, inputs=tuple(inputs), attributes=attributes)


def _scalar_like(value: float, spec: StaticSpec | None) -> Any:
    with np.errstate(over="ignore"):  # an open bound of Clip is the largest f32, and infinite in f16
        return np.array(value).astype(spec.dtype if spec else np.float32)


def _constant_node(node: Node, specs: Specs) -> Iterator[Node]:
    for key, dtype in _CONSTANT_TYPES.items():
        if key in node.attributes:
            node = _constant(node.outputs[0], np.array(node.attributes[key], dtype))
    yield node


def _upsample(node: Node, specs: Specs) -> Iterator[Node]:
    """Upsample and the first Resize measured from the corner, where the default is now the pixel's centre."""
    attributes = node.attributes | {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    source, output = node.inputs[0], node.outputs[0]
    scales = node.inputs[1] if len(node.inputs) > 1 else f"{output}/scales"
    if "scales" in attributes:
        yield _constant(scales, np.array(attributes.pop("scales"), np.float32))
    if node.op == "Resize" and attributes.get("mode", "nearest") == "nearest":
        # Its nearest mode rounded up along the axes that shrink.
        one, down, up, shrunk = (f"{output}/{part}" for part in ("one", "down", "up", "shrunk"))
        yield _constant(one, np.float32(1))
        yield Node("Min", node.name, (scales, one), (down,))
        yield Node("Max", node.name, (scales, one), (up,))
        yield Node("Resize", node.name, (source, "", down), (shrunk,), attributes | {"nearest_mode": "ceil"})
        source, scales = shrunk, up
    yield Node("Resize", node.name, (source, "", scales), node.outputs, attributes)


def _softmax(node: Node, specs: Specs) -> Iterator[Node]:
    """It used to work on all axes from `axis` on, as one."""
    (source,), (output,), axis = node.inputs, node.outputs, node.attributes.get("axis", 1)
    if axis == -1 or (source in specs and set(specs[source].shape[axis:][1:]) <= {1}):
        yield replace(node, attributes=node.attributes | {"axis": axis})
        return
    shape, flat, normalised = (f"{output}/{part}" for part in ("shape", "flat", "normalised"))
    yield Node("Shape", node.name, (source,), (shape,))
    yield Node("Flatten", node.name, (source,), (flat,), {"axis": axis})
    yield Node(node.op, node.name, (flat,), (normalised,), node.attributes | {"axis": 1})
    yield Node("Reshape", node.name, (normalised, shape), (output,))


def _batch_normalization(node: Node, specs: Specs) -> Iterator[Node]:
    yield replace(node, attributes=dict(item for item in node.attributes.items() if item != ("spatial", 1)))


def _group_normalization(node: Node, specs: Specs) -> Iterator[Node]:
    """It used to have a scale and a bias for each group, not for each channel."""
    inputs, groups = list(node.inputs), node.attributes.get("num_groups", 0)
    for position, name in enumerate(node.inputs[1:], start=1):
        if specs.keys() >= {inputs[0], name} and specs[name].shape == (groups,):
            channels, spread = prod(specs[inputs[0]].shape[1:2]), f"{node.outputs[0]}/input_{position}"
            yield _constant(f"{spread}/groups", np.arange(channels) * groups // channels)
            yield Node("Gather", node.name, (name, f"{spread}/groups"), (spread,))
            inputs[position] = spread
    yield replace(node, inputs=tuple(inputs))


def _grid_sample(node: Node, specs: Specs) -> Iterator[Node]:
    mode = node.attributes.get("mode", "bilinear").removeprefix("bi")
    yield replace(node, attributes=node.attributes | {"mode": mode})


# Operator -> the opset from which it needs no rewrite, and the rewrite.
_REWRITES: dict[str, tuple[float, Callable[[Node, Specs], Iterator[Node]]]] = {
    "BatchNormalization": (9, _batch_normalization),
    "Constant": (np.inf, _constant_node),
    "GridSample": (20, _grid_sample),
    "GroupNormalization": (21, _group_normalization),
    "Hardmax": (13, _softmax),
    "LogSoftmax": (13, _softmax),
    "Resize": (11, _upsample),
    "Softmax": (13, _softmax),
    "Upsample": (np.inf, _upsample),
}
