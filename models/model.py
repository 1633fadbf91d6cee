"""A loaded network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from vulcam.errors import UsageError
from vulcam.models.card import Card
from vulcam.models.structure import extract, infer_types


@dataclass(frozen=True)
class TensorSpec:
    """An input or output as the model declares it. A dynamic axis is its name, or None."""

    name: str
    shape: tuple[int | str | None, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, value: onnx.ValueInfoProto) -> "TensorSpec":
        tensor = value.type.tensor_type
        shape = tuple(
            axis.dim_value if axis.dim_value > 0 else axis.dim_param or None for axis in tensor.shape.dim
        )
        return cls(value.name, shape, np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)))


@dataclass(frozen=True, eq=False)
class Model:
    """A network and its card. Make one with `load_model`."""

    name: str
    proto: onnx.ModelProto = field(repr=False)  # self-contained and loadable by onnxruntime; never change it
    card: Card | None = None
    #: For a model from a bundle: the bundle's other networks, and its files of data, by file name.
    companions: Mapping[str, "Model"] = field(default_factory=dict, repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @cached_property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(TensorSpec.of, self.proto.graph.input))

    @cached_property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(TensorSpec.of, self.proto.graph.output))

    @property
    def class_count(self) -> int | None:
        """The length of its output, if it has only one, and that is a vector, as a classifier's is."""
        match [spec.shape for spec in self.outputs]:
            case [(_, int(count)) | (_, int(count), 1, 1) | (_, 1, 1, int(count))]:
                return count
        return None

    @property
    def half_is_safe(self) -> bool:
        """Whether f16 is known to work: the card says so, or the file is itself f16.

        A family's f16 export is only its f32 weights rounded, which says nothing about its keypoints.
        """
        if self.card is not None and (self.card.half_is_safe or self.card.family):
            return self.card.half_is_safe
        # Vectors do not count: f16 files keep Resize scales and the like in f32.
        weights = {tensor.data_type for tensor in self.proto.graph.initializer if len(tensor.dims) > 1}
        if weights & {onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE}:
            return False
        return onnx.TensorProto.FLOAT16 in weights or any(spec.dtype == np.float16 for spec in self.inputs)

    def pruned(self, outputs: Iterable[str]) -> "Model":
        """The part of this model that computes `outputs`, which may be inner tensors."""
        names = list(dict.fromkeys([outputs] if isinstance(outputs, str) else outputs))
        known = {value.name: value for value in self.proto.graph.output}
        if names == list(known):
            return self
        if not names:
            raise UsageError(f"name at least one output; {self.name} has {', '.join(known)}")
        if not known.keys() >= set(names):
            known = infer_types(self.proto) | known
        for name in names:
            if name not in known:
                choices = get_close_matches(str(name), known) or [spec.name for spec in self.outputs]
                raise UsageError(f"{self.name} has no tensor {name!r}; try {', '.join(map(repr, choices))}")
        card = self.card and replace(
            self.card, heads={head: name for head, name in self.card.heads.items() if name in names}
        )
        return Model(self.name, extract(self.proto, [known[name] for name in names]), card)


def may_be(declared: Sequence[object], shape: Sequence[int]) -> bool:
    """Whether a declared shape, in which a name stands for any length, allows this one."""
    return len(declared) == len(shape) and all(
        length == wanted or not isinstance(length, int)
        for length, wanted in zip(declared, shape, strict=True)
    )
