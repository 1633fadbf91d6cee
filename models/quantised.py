"""Real numbers in and out of a TFLite network whose inputs and outputs are quantised integers.

Its reader notes the scale and the zero point of each of those in the model's metadata.
"""

import json

import numpy as np
import onnx

from vulcam.models.extension import Extension
from vulcam.models.graph import Array

_KEY = "vulcam/quantisation/{}"


def note_quantisation(proto: onnx.ModelProto, name: str, scale: Array, zero: Array) -> None:
    proto.metadata_props.add(key=_KEY.format(name), value=json.dumps([scale.tolist(), zero.tolist()]))


def real_output(graph: Extension, name: str) -> str:
    """The output as floats, dequantised if need be."""
    if not (noted := _quantisation(graph.proto, name)):
        return graph.floats(name)
    return graph.add("Mul", graph.add("Sub", graph.floats(name), noted[1]), noted[0])


def take_real_input(graph: Extension) -> None:
    """Make a quantised first input take the floats that its integers stand for."""
    picture = graph.proto.graph.input[0]
    if noted := _quantisation(graph.proto, picture.name):
        cast = next(node.output[0] for node in graph.proto.graph.node if picture.name in node.input)
        picture.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        graph.substitute(cast, graph.add("Add", graph.add("Div", picture.name, noted[0]), noted[1]))


def _quantisation(proto: onnx.ModelProto, name: str) -> list[Array]:
    """The scale and the zero point, or nothing."""
    texts = [entry.value for entry in proto.metadata_props if entry.key == _KEY.format(name)]
    return [np.array(values, np.float32) for text in texts[:1] for values in json.loads(text)]
