"""Checking a caller's inputs against what the model declares."""

import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.choice import Choice
from vulcam.errors import UsageError
from vulcam.models.model import Model, TensorSpec


def checked_inputs(
    model: Model, inputs: Mapping[str, Any], ignored: Collection[str], choice: Choice
) -> dict[str, Any]:
    """The model's inputs in order: arrays of its types, and GPU sources that can `fill` a tensor."""
    names = [spec.name for spec in model.inputs]
    if not isinstance(inputs, Mapping):
        raise UsageError(f"Give the inputs by name, as in {{{(*names, 'input')[0]!r}: array}}.")
    if inputs.keys() - ignored != set(names):
        raise UsageError(f"{model.name} takes the inputs {names}, but was given {list(inputs)}.")
    checked = {spec.name: _checked(model, spec, inputs[spec.name], choice) for spec in model.inputs}
    for spec in model.inputs:
        shape = checked[spec.name].shape
        fits = len(shape) == len(spec.shape) and all(
            size == wanted or not isinstance(wanted, int)
            for size, wanted in zip(shape, spec.shape, strict=True)
        )
        if not fits:
            raise UsageError(f"Input {spec.name!r} must have shape {spec.shape}, but has {shape}.")
    return checked


def _checked(model: Model, spec: TensorSpec, given: Any, choice: Choice) -> Any:
    # Nothing can be on a GPU before wgpu is imported, and the cpu backend never imports it.
    if not isinstance(given, np.ndarray) and "wgpu" in sys.modules:
        from vulcam.backends.resident import gpu_source

        if source := gpu_source(given, spec, model.card, choice):
            return source
    try:
        array = np.asarray(given)
    except (RuntimeError, TypeError, ValueError) as error:  # a ragged list, or another library's GPU tensor
        raise UsageError(f"Input {spec.name!r} is not an array ({error}). Convert it first.") from error
    return _array(spec, array)


def _array(spec: TensorSpec, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype == spec.dtype:
        return array
    # Bytes given to a float model are usually a picture that was never normalised.
    if array.dtype.kind == spec.dtype.kind:
        converted = array.astype(spec.dtype)
        if array.dtype.kind == "f" or np.array_equal(converted, array):
            return converted
    raise UsageError(f"Input {spec.name!r} must be {spec.dtype}, but is {array.dtype}. Convert it first.")
