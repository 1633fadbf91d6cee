"""PoseNet's two backbones as NCHW ONNX graphs, and seeded weights for any graph that lacks them."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

HEAD_CHANNELS = 17 + 34 + 32 + 32  # heatmaps, offsets and both displacements, as one convolution

# (channels at width 1.00, stride) of each depthwise-separable block
_MOBILENET = [
    (64, 1),
    (128, 2),
    (128, 1),
    (256, 2),
    (256, 1),
    (512, 2),
    *[(512, 1)] * 5,
    (1024, 2),
    (1024, 1),
]
# (bottleneck channels, units, stride of the last unit) of each block
_RESNET = [(64, 3, 2), (128, 4, 2), (256, 6, 2), (512, 3, 1)]
# What a convolution must do to its input's energy, by what follows it: a rectifier loses half or more (as
# does a squeeze-and-excite gate before it), and a residual branch adds its own to the trunk's.
_GAINS = {"Relu": 2, "Clip": 2, "HardSwish": 2.5, "Add": 0.25}
#: The operators whose second input may be weights.
PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def fill_weights(model: onnx.ModelProto, seed: int = 0) -> onnx.ModelProto:
    """Give every empty weight and bias seeded values, in place.

    The scale keeps activations near 1 through any depth: f16 does not overflow, and the input still shows in
    the output.
    """
    random = np.random.default_rng(seed)
    first_reader = {name: node for node in reversed(model.graph.node) for name in node.input}
    operator_after = {name: node.op_type for name, node in first_reader.items()}
    gated = {node.output[0] for node in model.graph.node if node.op_type == "Mul"}
    for tensor in model.graph.initializer:
        if tensor.data_type != TensorProto.FLOAT or tensor.raw_data or tensor.float_data:
            continue
        variance = 0.01
        if len(tensor.dims) > 1:
            node = first_reader[tensor.name]
            gain = _GAINS.get(operator_after.get(node.output[0], ""), 1) * (
                3 if node.input[0] in gated else 1
            )
            variance = gain / terms_per_output(node, tensor.dims)
        values = random.standard_normal(tuple(tensor.dims), np.float32) * np.float32(math.sqrt(variance))
        tensor.raw_data = values.tobytes()
    return model


def terms_per_output(node: onnx.NodeProto, shape: Sequence[int]) -> int:
    """How many products one of `PRODUCTS` adds up for an element, by the shape of its second input."""
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "ConvTranspose":
        return int(shape[0] * math.prod(shape[2:]) // math.prod(attributes.get("strides", ())))
    return math.prod(shape[1:]) if node.op_type == "Conv" or attributes.get("transB") else shape[-2:][0]


def mobilenet_v1(multiplier: float, output_stride: int) -> onnx.ModelProto:
    """As in PoseNet, where the narrow variants keep their last two blocks at half width."""
    net = _Network(output_stride)
    x = net.relu6(net.convolve("input", int(32 * multiplier), kernel=3, stride=net.advance(2)))
    for channels, stride in _MOBILENET:
        dilation = net.dilation
        x = net.convolve(x, net.channels[x], 3, net.advance(stride), dilation, depthwise=True)
        width = channels if multiplier == 1 else int(min(channels, 512) * multiplier)
        x = net.relu6(net.convolve(net.relu6(x), width))
    return net.finish(x)


def resnet50(output_stride: int) -> onnx.ModelProto:
    """The TF-slim variant, where each block strides in its last unit."""
    net = _Network(output_stride)
    x = net.add("Relu", [net.convolve("input", 64, kernel=7, stride=net.advance(2))])
    x = net.add("MaxPool", [x], kernel_shape=[3, 3], strides=[net.advance(2)] * 2, pads=[1] * 4)
    for channels, units, block_stride in _RESNET:
        for unit in range(units):
            dilation, stride = net.dilation, net.advance(block_stride if unit == units - 1 else 1)
            shortcut = x if unit else net.convolve(x, 4 * channels)
            if stride > 1:
                shortcut = net.add("MaxPool", [x], kernel_shape=[1, 1], strides=[stride] * 2)
            x = net.add("Relu", [net.convolve(x, channels)])
            x = net.add("Relu", [net.convolve(x, channels, 3, stride, dilation)])
            x = net.add("Relu", [net.add("Add", [net.convolve(x, 4 * channels), shortcut])])
    return net.finish(x)


class _Network:
    def __init__(self, output_stride: int) -> None:
        self.channels = {"input": 3}
        self.dilation = 1
        self._stride_left = output_stride
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[TensorProto] = []

    def advance(self, stride: int) -> int:
        """The stride to use. Once the output stride is reached, later layers dilate instead."""
        if self._stride_left == 1:
            self.dilation *= stride
            return 1
        self._stride_left //= stride
        return stride

    def add(self, operator: str, inputs: list[str], **attributes: int | list[int]) -> str:
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, None, None, None, **attributes))
        self.channels[name] = self.channels[inputs[0]]
        return name

    def relu6(self, x: str) -> str:
        bounds = {f"{end}_{x}": value for end, value in (("low", 0), ("high", 6))}
        self._weights += [numpy_helper.from_array(np.array(v, np.float32), n) for n, v in bounds.items()]
        return self.add("Clip", [x, *bounds])

    def convolve(
        self,
        x: str,
        channels: int,
        kernel: int = 1,
        stride: int = 1,
        dilation: int = 1,
        depthwise: bool = False,
    ) -> str:
        group = channels if depthwise else 1
        shapes = {
            f"weight_{len(self._nodes)}": [channels, self.channels[x] // group, kernel, kernel],
            f"bias_{len(self._nodes)}": [channels],
        }
        self._weights += [TensorProto(name=n, data_type=TensorProto.FLOAT, dims=s) for n, s in shapes.items()]
        name = self.add(
            "Conv",
            [x, *shapes],
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            dilations=[dilation] * 2,
            pads=[kernel // 2 * dilation] * 4,
            group=group,
        )
        self.channels[name] = channels
        return name

    def finish(self, x: str) -> onnx.ModelProto:
        head = self.convolve(x, HEAD_CHANNELS)
        graph = helper.make_graph(
            self._nodes,
            "network",
            [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, "height", "width"])],
            [helper.make_tensor_value_info(head, TensorProto.FLOAT, [1, HEAD_CHANNELS, "rows", "columns"])],
            self._weights,
        )
        return fill_weights(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        )
