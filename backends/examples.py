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
    return {
        spec.name: noise.uniform(*_span(spec.dtype), _shape(spec, sides)).astype(spec.dtype)
        for spec in model.inputs
    }


def _span(dtype: np.dtype[Any]) -> tuple[int, int]:
    """Bytes are usually a picture. Other integers may be indices, for which only zero is safe."""
    return (0, 256) if dtype == np.uint8 else (-1, 1)


def _shape(spec: TensorSpec, sides: tuple[int, int]) -> list[int]:
    dynamic = [axis for axis, size in enumerate(spec.shape) if axis > 0 and not isinstance(size, int)]
    # From the last open axis back: the width, the height, and then three channels.
    chosen = dict(zip(reversed(dynamic), (*sides, 3), strict=False))
    return [size if isinstance(size, int) else chosen.get(axis, 1) for axis, size in enumerate(spec.shape)]
