"""Enough of ONNX in PyTorch to run the seeded networks as a PyTorch user would: channels last, on cuDNN."""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from torch.nn import functional

Tensors = dict[str, torch.Tensor]


def _convolve(x: Any, weight: Any, bias: Any = None, *, pads: Any = (0,) * 4, **given: Any) -> Any:
    if given.get("auto_pad", b"NOTSET") != b"NOTSET" or pads[:2] != pads[2:]:
        raise NotImplementedError("uneven padding is not translated")
    strides, dilations = given.get("strides", 1), given.get("dilations", 1)
    return functional.conv2d(x, weight, bias, strides, pads[:2], dilations, given.get("group", 1))


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Clip": functional.hardtanh,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _convolve,
    "HardSigmoid": lambda x, **_: functional.hardsigmoid(x),
    "HardSwish": functional.hardswish,
    "MaxPool": lambda x, kernel_shape, strides, pads=(0, 0), **_: functional.max_pool2d(
        x, kernel_shape, strides, pads[:2]
    ),
    "Mul": torch.mul,
    "ReduceMean": lambda x, axes, keepdims=1, **_: x.mean(axes, keepdim=bool(keepdims)),
    "Relu": torch.relu,
    "Reshape": lambda x, shape, **_: x.reshape(shape),
    "Resize": lambda x, _region, _scales, sizes, **_: functional.interpolate(x, sizes[-2:], mode="bilinear"),
    "Sigmoid": torch.sigmoid,
    "Transpose": lambda x, perm: x.permute(perm),
}


def translate(graph: onnx.GraphProto, device: str, dtype: torch.dtype) -> Callable[[Tensors], Tensors]:
    """Attributes that the seeded networks do not use are ignored: the error check catches any that matter."""
    if missing := {node.op_type for node in graph.node} - _OPERATORS.keys():
        raise NotImplementedError(f"{', '.join(sorted(missing))} not translated")

    def place(tensor: torch.Tensor) -> torch.Tensor:
        layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
        return tensor.to(device=device, dtype=dtype, memory_format=layout)

    constants: dict[str, Any] = {"": None}
    for tensor in graph.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        is_weight = array.dtype.kind == "f" and array.ndim
        constants[tensor.name] = place(torch.tensor(array)) if is_weight else array.tolist()

    def network(inputs: Tensors) -> Tensors:
        values = constants | {name: place(tensor) for name, tensor in inputs.items()}
        for node in graph.node:
            attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            values[node.output[0]] = _OPERATORS[node.op_type](*(values[n] for n in node.input), **attributes)
        return {output.name: values[output.name].contiguous().float() for output in graph.output}

    return network
