"""Class maps that come as one id a pixel, as from a network that ends in ArgMax."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from vulcam.errors import ModelError
from vulcam.models.card_settings import Settings
from vulcam.models.graph import Array
from vulcam.models.model import Model


def with_class_scores(model: Model, settings: Settings, layout: str) -> tuple[Model, Settings]:
    """If `classes` names an integer output, add its one-hot form, so that later stages see only scores."""
    name = settings["outputs"].get("classes")
    ids = next((spec for spec in model.outputs if spec.name == name and spec.dtype.kind in "iu"), None)
    if ids is None:
        return model, settings
    if not settings.get("labels"):
        raise ModelError(f"{name!r} holds class ids, so its card needs `labels`, with a name for every id")
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)

    def add(
        op: str, source: str, *constant: Array, perm: list[int] | None = None, to: int | None = None
    ) -> str:
        output = f"{name}/{op}_{len(proto.graph.node)}"
        operands = [numpy_helper.from_array(each, f"{output}/operand") for each in constant]
        proto.graph.initializer.extend(operands)
        inputs = [source, *(each.name for each in operands)]
        proto.graph.node.append(helper.make_node(op, inputs, [output], perm=perm, to=to))
        return output

    scores = add("Cast", ids.name, to=onnx.TensorProto.INT32)
    if len(ids.shape) != 4:
        scores = add("Reshape", scores, np.array([0, 0, 0, 1], np.int64))
        scores = add("Transpose", scores, perm=[0, 3, 1, 2]) if layout == "nchw" else scores
    classes = np.arange(len(settings["labels"]), dtype=np.int32).reshape(
        (-1, 1, 1) if layout == "nchw" else -1
    )
    scores = add("Cast", add("Equal", scores, classes), to=onnx.TensorProto.FLOAT)
    proto.graph.output.append(helper.make_tensor_value_info(scores, onnx.TensorProto.FLOAT, [None] * 4))
    changes = {"outputs": {**settings["outputs"], "classes": scores}, "scores": "probabilities"}
    return Model(model.name, proto), settings | changes
