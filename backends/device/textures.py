"""Converting between the caller's textures and image-shaped tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import wgpu

from vulcam.backends.device.steps import Draw, Step
from vulcam.backends.sizes import ceil_div
from vulcam.errors import UsageError
from vulcam.wgsl import render

if TYPE_CHECKING:
    from vulcam.backends.device.tensor import GpuTensor

PerChannel = float | Sequence[float]

_USAGE = wgpu.TextureUsage
_GROUP_SIDE = 8


def image_axes(shape: Sequence[object], layout: str | None) -> tuple[int | None, int, int]:
    """Which axes are the channels, the height and the width. Few channels give the layout away."""
    rank = len(shape)
    if rank == 2 or (rank == 3 and shape[0] == 1 and layout != "nhwc"):
        return None, rank - 2, rank - 1
    if rank not in (3, 4) or (rank == 4 and isinstance(shape[0], int) and shape[0] != 1):
        raise UsageError(f"A tensor of shape {tuple(shape)} is not one image.")
    first, last = shape[-3] in (1, 2, 3, 4), shape[-1] in (1, 2, 3, 4)
    if layout is None and first != last:
        layout = "nchw" if first else "nhwc"
    if layout not in ("nchw", "nhwc"):
        raise UsageError(f"Say whether shape {tuple(shape)} has layout='nchw' or layout='nhwc'.")
    return (rank - 3, rank - 2, rank - 1) if layout == "nchw" else (rank - 1, rank - 3, rank - 2)


def require_plain(texture: object, usage: str) -> None:
    if not isinstance(texture, wgpu.GPUTexture):
        raise UsageError(f"Give a wgpu.GPUTexture, not a {type(texture).__name__}.")
    is_colour = not any(kind in texture.format for kind in ("int", "depth", "stencil"))
    is_flat = (texture.dimension, texture.size[2], texture.sample_count) == ("2d", 1, 1)
    if not (is_colour and is_flat and texture.usage & _USAGE[usage]):
        raise UsageError(f"The texture must be a 2D one in a float or unorm format, with {usage} usage.")


def read_texture(
    texture: wgpu.GPUTexture,
    tensor: GpuTensor,
    layout: str | None,
    scale: PerChannel,
    bias: PerChannel,
    swap: bool,
) -> Step:
    """A step that fills the tensor from a plain texture. `swap` exchanges red and blue."""
    tensor.gpu.require_own(texture)
    (channels, height, width), mapping = _mapping(tensor, layout, scale, bias)
    if channels > 4:
        raise UsageError(f"A texture has four channels, but the input has {channels}.")
    source = render("engine/texture_to_tensor.wgsl", srgb=_is_srgb(texture), swap=swap, side=_GROUP_SIDE)
    grid = [ceil_div(size, _GROUP_SIDE) for size in (width, height)]
    step = tensor.gpu.dispatch("texture", source, [mapping, tensor.span, texture.create_view()], grid)
    tensor.gpu.kept.add(step.pipeline)
    return step


def draw_tensor(
    tensor: GpuTensor,
    texture: wgpu.GPUTexture | None,
    layout: str | None,
    scale: PerChannel,
    bias: PerChannel,
) -> wgpu.GPUTexture:
    gpu = tensor.gpu
    (_, height, width), mapping = _mapping(tensor, layout, scale, bias)
    if texture is None:
        usage = _USAGE.RENDER_ATTACHMENT | _USAGE.TEXTURE_BINDING | _USAGE.COPY_SRC
        texture = gpu.device.create_texture(size=(width, height, 1), format="rgba8unorm", usage=usage)
    require_plain(texture, "RENDER_ATTACHMENT")
    gpu.require_own(texture)
    scalar = "f32" if tensor.dtype.kind == "f" else "i32"
    source = render("engine/tensor_to_texture.wgsl", srgb=_is_srgb(texture), scalar=scalar)
    pipeline = gpu.render_pipeline(source, texture.format)
    gpu.kept.add(pipeline)
    view = texture.create_view(mip_level_count=1)
    gpu.run(
        [Draw("texture", pipeline, gpu.bind(pipeline, [mapping, tensor.span]), view, texture.size[:2], 0)]
    )
    return texture


def _mapping(
    tensor: GpuTensor, layout: str | None, scale: PerChannel, bias: PerChannel
) -> tuple[list[int], wgpu.GPUBuffer]:
    """The channels, height and width, and the `Mapping` of engine/image.wgsl."""
    axes = image_axes(tensor.shape, layout)
    sizes = [1 if axis is None else tensor.shape[axis] for axis in axes]
    strides = [0 if axis is None else math.prod(tensor.shape[axis + 1 :]) for axis in axes]
    fields = np.array([[1] * 4, *[[0] * 4] * 3], np.float32)
    for field, numbers in zip(fields, (scale, bias), strict=False):
        count = min(sizes[0], 4)
        if np.size(numbers) not in (1, count):
            raise UsageError(f"Give one scale and bias, or one for each of the {count} channels.")
        field[:count] = numbers
    fields[2:].view(np.int32)[:] = [[*sizes, 0], [*strides, 0]]
    return sizes, tensor.gpu.buffer(fields)


def _is_srgb(texture: wgpu.GPUTexture) -> bool:
    return bool(texture.format.endswith("srgb"))
