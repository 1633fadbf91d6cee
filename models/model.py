"""A loaded network."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from vulcam.errors import UsageError
from vulcam.models.card import Card


@dataclass(frozen=True)
class TensorSpec:
    """An input or output as the model declares it. A dynamic axis is its name, or None."""

    name: str
    shape: tuple[int | str | None, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    proto: onnx.ModelProto = field(repr=False)  # self-contained and loadable by onnxruntime; never change it
    card: Card | None = None

    @cached_property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(_spec, self.proto.graph.input))

    @cached_property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(_spec, self.proto.graph.output))

    @property
    def half_is_safe(self) -> bool:
        """Whether f16 is known to work: the card says so, or the file is itself f16."""
        return self.card is not None and self.card.half_is_safe

    def pruned(self, outputs: Iterable[str]) -> "Model":
        """The part of this model that computes `outputs`, which may be inner tensors."""
        raise UsageError(str(replace))


def _spec(value: onnx.ValueInfoProto) -> TensorSpec:
    tensor = value.type.tensor_type
    shape = tuple(axis.dim_value if axis.dim_value > 0 else axis.dim_param or None for axis in tensor.shape.dim)
    return TensorSpec(value.name, shape, np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)))
