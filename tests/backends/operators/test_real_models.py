"""Models as users bring them, on the GPU against onnxruntime."""

import cv2
import numpy as np
import onnx
import pytest

from benchmarks.engine.networks import fill_weights
from tests.support.graphs import assert_outputs_match, run_onnxruntime
from vulcam import Worker, load_model

FILES = [
    "onnx/blazeface.onnx",
    "onnx/bodypix_050_stride8.onnx",
    "onnx/face_landmark.onnx",
    "onnx/ultraface.onnx",
    "onnx/yunet_dynamic.onnx",
    "models/selfie/selfie_segmentation.onnx",
    "models/selfie/selfie_segmentation_landscape.onnx",
    "graphs/ssdlite320_mobilenet_v3_large.graph.onnx",
    "graphs/lraspp_mobilenet_v3_large.graph.onnx",
    "graphs/deeplabv3_mobilenet_v3_large.graph.onnx",
]


def shrink(proto):
    """From 520 pixels a side to 104, so that a software driver needs seconds instead of a minute."""
    sides = {520: 104, 65: 13, 33: 7}
    sizes = {node.input[3] for node in proto.graph.node if node.op_type == "Resize"}
    for tensor in (tensor for tensor in proto.graph.initializer if tensor.name in sizes):
        smaller = [sides.get(size, size) for size in onnx.numpy_helper.to_array(tensor)]
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(smaller, np.int64), tensor.name))
    for value in (*proto.graph.input, *proto.graph.output):
        for axis in value.type.tensor_type.shape.dim[2:]:
            axis.dim_value = sides[axis.dim_value]
    proto.graph.ClearField("value_info")


@pytest.mark.parametrize("file", FILES)
def test_a_real_model_matches_onnxruntime(data, gpu, file):
    proto = onnx.load(data / file)
    if file.startswith("graphs"):
        fill_weights(proto)
    if "lraspp" in file or "deeplab" in file:
        shrink(proto)
    model = load_model(proto)
    (spec,) = model.inputs
    shape = [size if isinstance(size, int) else 96 if axis else 2 for axis, size in enumerate(spec.shape)]
    height, width = shape[1:3] if shape[3] == 3 else shape[2:]
    # YuNet takes 0..255. On a dark picture its scores are so small that onnxruntime's sigmoid is 0.4% off.
    top = np.float32(1 if "yunet" in file else 255)
    picture = cv2.resize(cv2.imread(data / "photos/portrait.jpg"), (width, height)) / top
    batch = np.stack([picture, picture[::-1]][: shape[0]])
    feeds = {spec.name: batch if shape[3] == 3 else batch.transpose(0, 3, 1, 2)}
    with Worker(model, backend="compute", precision="f32") as worker:
        outputs = worker.run(feeds)
    # onnxruntime refuses the BodyPix file as it is, for its dilated SAME padding.
    assert_outputs_match(outputs, run_onnxruntime(model.proto if "bodypix" in file else proto, feeds))
