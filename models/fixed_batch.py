"""Making a network that was exported for a fixed batch of several pictures take one."""

from dataclasses import replace

import onnx
from onnx import helper, numpy_helper

from vulcam.models.batching import with_free_batch
from vulcam.models.extension import Extension
from vulcam.models.formats.builder import ints
from vulcam.models.model import Model
from vulcam.models.structure import constant_values


def with_single_batch(model: Model) -> Model:
    """The model itself, unless its one input and all its outputs have a first axis of one size above 1.

    Usually the batch is written only into its Reshapes, which are then rewritten. Any other graph gets a
    batch of copies of the picture, which is right but slow.
    """
    sizes = {spec.shape[0] if spec.shape else None for spec in (*model.inputs, *model.outputs)}
    batch = model.inputs[0].shape[0]
    if len(model.inputs) > 1 or not isinstance(batch, int) or batch == 1:
        return model
    if any(isinstance(size, int) and size != batch for size in sizes):
        return model
    rewritten = _with_single_reshapes(model, batch)
    # This proves that each tensor which depends on the picture now has the rows of one picture.
    return rewritten if with_free_batch(rewritten) else _with_copies(model, batch)


def _with_single_reshapes(model: Model, batch: int) -> Model:
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    constants, computed = constant_values(proto), {model.inputs[0].name}
    for node in proto.graph.node:
        if computed.isdisjoint(node.input):
            continue
        computed.update(node.output)
        first, *rest = constants.get(node.input[1], [0]) if node.op_type == "Reshape" else [0]
        if first > 0 and first % batch == 0:
            node.input[1] = f"vulcam/{node.output[0]}/shape"
            proto.graph.initializer.append(
                numpy_helper.from_array(ints([first // batch, *rest]), node.input[1])
            )
    return _declared_single(model, proto)


def _with_copies(model: Model, batch: int) -> Model:
    graph, picture = Extension(model), model.inputs[0]
    graph.substitute(picture.name, copies := "vulcam/copies")
    repeats = graph.add("Identity", [batch, *[1] * (len(picture.shape) - 1)])
    graph.proto.graph.node.append(helper.make_node("Tile", [picture.name, repeats], [copies]))
    for output in model.outputs:
        whole = f"vulcam/{output.name}/all"
        for node in graph.proto.graph.node:
            node.output[:] = [whole if name == output.name else name for name in node.output]
        graph.substitute(output.name, whole)
        graph.proto.graph.node.append(
            helper.make_node("Identity", [graph.part(whole, 0, 0, 1)], [output.name])
        )
    return _declared_single(model, graph.proto)


def _declared_single(model: Model, proto: onnx.ModelProto) -> Model:
    proto.graph.ClearField("value_info")
    for value in (*proto.graph.input, *proto.graph.output):
        for axis in value.type.tensor_type.shape.dim[:1]:
            axis.dim_value = 1
    return replace(model, proto=proto)
