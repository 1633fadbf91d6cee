"""Made-up inputs, for inspecting, profiling and tuning a model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.models.model import Model, TensorSpec


def example_inputs(model: Model, size: int | tuple[int, int] | None = None) -> dict[str, NDArray[Any]]:
    """Seeded noise. A dynamic batch is one, and dynamic sides are `size`, a number or (width, height)."""
    size = size or (513 if model.card and model.card.stride else 256)
    sides = (size, size) if isinstance(size, int) else size
    noise = np.random.default_rng(0)
    return {spec.name: noise.uniform(-1, 1, _shape(spec, sides)).astype(spec.dtype) for spec in model.inputs}


def _shape(spec: TensorSpec, sides: tuple[int, int]) -> list[int]:
    dynamic = [axis for axis, size in enumerate(spec.shape) if axis > 0 and not isinstance(size, int)]
    chosen = dict(zip(reversed(dynamic), (*sides, 3), strict=False))
    return [size if isinstance(size, int) else chosen.get(axis, 1) for axis, size in enumerate(spec.shape)]
