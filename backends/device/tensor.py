"""Tensors that stay on the GPU, and their way to and from textures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import wgpu
from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.routine import Routine
from vulcam.backends.device.steps import Span


def word_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """How the GPU holds a model's inputs and outputs: floats as f32, and all else as i32."""
    return np.dtype(np.float32 if dtype.kind == "f" else np.int32)


def unpack(data: NDArray[np.uint8], offset: int, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    words = data[offset : offset + 4 * math.prod(shape)].view(word_type(dtype))
    return words.reshape(shape).astype(dtype, copy=False)


@dataclass(frozen=True)
class GpuTensor:
    """Elements of 32 bits in row order, in a span of a storage buffer."""

    gpu: Gpu
    span: Span
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def numpy(self) -> NDArray[Any]:
        """Wait for the GPU, and copy the tensor to the host."""
        routine = Routine(self.gpu, [], downloads=[self.span])
        return routine.submit([], lambda data: unpack(data[0], 0, self.shape, self.dtype)).result()
