"""Architectures from the `transformers` package, exported by torch.onnx and given seeded weights.

A graph is kept in the cache folder without its weights, so only the first use needs the two packages.
"""

import io
import warnings
from typing import Any, NamedTuple

import onnx

from benchmarks.engine.networks import PRODUCTS, fill_weights
from vulcam.models.folders import cache_folder

CACHE = cache_folder() / "benchmarks"


class Architecture(NamedTuple):
    #: A class of `transformers`, and where its configuration differs from the default.
    model: str
    settings: dict[str, Any]
    outputs: tuple[str, ...]
    size: tuple[int, int]
    pictures: int = 1


def _vitpose(width: int) -> Architecture:
    backbone = {"model_type": "vitpose_backbone", "hidden_size": width, "out_indices": [12]}
    settings = {"backbone_config": backbone, "num_labels": 17, "use_simple_decoder": False}
    return Architecture("VitPoseForPoseEstimation", settings, ("heatmaps",), (192, 256), pictures=4)


def _detector(model: str) -> Architecture:
    return Architecture(model, {"num_labels": 80}, ("logits", "pred_boxes"), (640, 640))


ARCHITECTURES = {
    "vitpose-s": _vitpose(384),
    "vitpose-b": _vitpose(768),
    "depth-anything-s": Architecture("DepthAnythingForDepthEstimation", {}, ("predicted_depth",), (518, 518)),
    "rt-detr": _detector("RTDetrForObjectDetection"),
    "d-fine": _detector("DFineForObjectDetection"),
    "segformer-b0": Architecture(
        "SegformerForSemanticSegmentation", {"num_labels": 19}, ("logits",), (512, 512)
    ),
    "convnext-t": Architecture(
        "ConvNextForImageClassification", {"num_labels": 1000}, ("logits",), (224, 224)
    ),
}


def exported(name: str, size: tuple[int, int] | None = None) -> onnx.ModelProto:
    width, height = size or ARCHITECTURES[name].size
    path = CACHE / f"{name}-{width}x{height}.graph.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        onnx.save(_without_weights(_export(ARCHITECTURES[name], width, height)), path)
    return fill_weights(onnx.load(path))


def _export(architecture: Architecture, width: int, height: int) -> onnx.ModelProto:
    import torch
    import transformers

    torch.manual_seed(0)
    kind = getattr(transformers, architecture.model)
    network = kind(kind.config_class(**architecture.settings)).eval().requires_grad_(False)
    for name, parameter in network.named_parameters():
        if parameter.ndim == 1:  # Fresh ones are all alike, and the exporter would drop or merge them.
            parameter.normal_(0 if name.endswith("bias") else 1, 0.1)
    forward = network.forward
    network.forward = lambda picture: tuple(map(forward(picture).get, architecture.outputs))
    picture, file = torch.zeros(architecture.pictures, 3, height, width), io.BytesIO()
    names = {"input_names": ["input"], "output_names": architecture.outputs}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (picture,), file, opset_version=17, dynamo=False, **names)
    return onnx.load_from_string(file.getvalue())


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    weights = {node.input[1] for node in model.graph.node if node.op_type in PRODUCTS}
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.ClearField("raw_data")
    return model
