"""Inputs that are already on the GPU: textures, buffers and other workers' outputs."""

from dataclasses import dataclass

import numpy as np
import wgpu

from vulcam.backends.choice import Choice
from vulcam.backends.device.steps import Step
from vulcam.backends.device.tensor import GpuTensor
from vulcam.backends.device.textures import PerChannel, image_axes, read_texture, require_plain
from vulcam.errors import UsageError
from vulcam.models.card import Card
from vulcam.models.model import TensorSpec


@dataclass(frozen=True)
class TextureInput:
    """A texture as an input: its gamma-encoded channels, from 0 to 1, times `scale` plus `bias`.

    It is stretched to `size` (width, height), which defaults to the model's own if that is fixed and
    to the texture's otherwise. What is left as None comes from the model's card, if it has one.
    """

    texture: wgpu.GPUTexture
    scale: PerChannel | None = None
    bias: PerChannel | None = None
    size: tuple[int, int] | None = None
    layout: str | None = None
    channel_order: str | None = None


@dataclass(frozen=True)
class _TextureSource:
    texture: wgpu.GPUTexture
    shape: tuple[int, ...]
    layout: str | None
    scale: PerChannel
    bias: PerChannel
    swaps_red_and_blue: bool

    def fill(self, target: GpuTensor) -> Step:
        return read_texture(self.texture, target, self.layout, self.scale, self.bias, self.swaps_red_and_blue)


def gpu_source(
    given: object, spec: TensorSpec, card: Card | None, choice: Choice
) -> GpuTensor | _TextureSource | None:
    """What fills this input on the GPU, or None if `given` is not on a GPU."""
    if not isinstance(given, GpuTensor | TextureInput | wgpu.GPUObjectBase):
        return None
    if choice.gpu is None or choice.backend != "compute":
        raise UsageError(f"Input {spec.name!r} is on a GPU, which needs the compute backend, not {choice}")
    if not isinstance(given, GpuTensor | wgpu.GPUBuffer):
        return _from_texture(given if isinstance(given, TextureInput) else TextureInput(given), spec, card)
    if isinstance(given, wgpu.GPUBuffer):
        shape = tuple(size for size in spec.shape if isinstance(size, int))
        if shape != spec.shape:
            raise UsageError(
                f"Input {spec.name!r} has dynamic axes. Give GpuTensor.of(device, buffer, shape)."
            )
        given = GpuTensor.of(choice.gpu.device, given, shape, spec.dtype)
    choice.gpu.require_own(given.span.buffer)
    if given.span.buffer.map_state != "unmapped":  # wgpu would abort the process
        raise UsageError(f"The buffer for input {spec.name!r} is mapped. Unmap it first.")
    if (given.dtype.kind == "f") != (spec.dtype.kind == "f"):
        raise UsageError(f"Input {spec.name!r} must be {spec.dtype}, but is {given.dtype}.")
    return given


def _from_texture(given: TextureInput, spec: TensorSpec, card: Card | None) -> _TextureSource:
    if spec.dtype.kind != "f":
        raise UsageError(f"A texture gives floats, but input {spec.name!r} must be {spec.dtype}.")
    require_plain(given.texture, "TEXTURE_BINDING")
    if given.size is not None and np.shape(given.size) != (2,):
        raise UsageError(f"size must be (width, height), not {given.size!r}.")
    layout = given.layout or (card.layout if card else None)
    axes = image_axes(spec.shape, layout)
    declared = [1 if axis is None else spec.shape[axis] for axis in axes]
    width, height = given.size or given.texture.size[:2]
    sizes = [
        fixed if isinstance(fixed, int) else free
        for fixed, free in zip(declared, (3, height, width), strict=True)
    ]
    if given.size and sizes[1:] != [height, width]:
        raise UsageError(
            f"Input {spec.name!r} has the fixed shape {spec.shape}, so it cannot be {width}x{height}."
        )
    shape = tuple(dict(zip(axes, sizes, strict=True)).get(axis, 1) for axis in range(len(spec.shape)))

    scale: PerChannel = 1 if given.scale is None else given.scale
    bias: PerChannel = 0 if given.bias is None else given.bias
    if card and given.scale is None and given.bias is None:
        scale, bias = np.divide(255, card.std).tolist(), (-np.divide(card.mean, card.std)).tolist()
    order = given.channel_order or (card.channel_order if card else "rgb")
    if order not in ("rgb", "bgr"):
        raise UsageError(f"channel_order must be 'rgb' or 'bgr', not {order!r}.")
    return _TextureSource(given.texture, shape, layout, scale, bias, order == "bgr")
