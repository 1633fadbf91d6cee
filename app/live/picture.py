"""Draws each source's picture in its cell of the window, as large as fits."""

from collections.abc import Sequence

import cv2
import wgpu

from vulcam.backends.device.gpu import Gpu
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.live.grid import Cell, Viewport
from vulcam.pipeline.result import Result
from vulcam.wgsl import render


class PicturePainter:
    def __init__(self, gpu: Gpu, surface_format: str) -> None:
        self._gpu = gpu
        module = gpu.device.create_shader_module(code=render("window/picture.wgsl"))
        self._pipeline = gpu.device.create_render_pipeline(
            layout="auto",
            vertex={"module": module, "entry_point": "corner"},
            fragment={"module": module, "entry_point": "shade", "targets": [{"format": surface_format}]},
        )
        self._sampler = gpu.device.create_sampler(min_filter="linear", mag_filter="linear")
        # Both by the number of the cell.
        self._uploaded: dict[int, wgpu.GPUTexture] = {}
        self._shown: dict[int, tuple[Result, wgpu.GPUBindGroup]] = {}

    def draw(
        self, target: wgpu.GPUTexture, cells: Sequence[Cell], results: Sequence[Result | None], mirrored: bool
    ) -> None:
        encoder = self._gpu.device.create_command_encoder()
        clear = {"load_op": "clear", "store_op": "store", "clear_value": (0, 0, 0, 1)}
        painting = encoder.begin_render_pass(color_attachments=[{"view": target.create_view(), **clear}])
        for number, (cell, result) in enumerate(zip(cells, results, strict=True)):
            if result:
                left, top, extent = Viewport.of((result.width, result.height), cell, mirrored).shown
                painting.set_viewport(left, top, *extent, 0, 1)
                painting.set_pipeline(self._pipeline)
                painting.set_bind_group(0, self._bind(number, result))
                painting.draw(3, first_instance=int(mirrored))
        painting.end()
        self._gpu.submit([encoder.finish()])

    def _bind(self, cell: int, result: Result) -> wgpu.GPUBindGroup:
        """Holding the result keeps the pipeline from reusing its texture."""
        if cell not in self._shown or self._shown[cell][0] is not result:
            if result.on_gpu:
                texture = result.on_gpu.texture
            else:
                assert result.rendered is not None
                texture = self._upload(cell, result.rendered)
            self._shown[cell] = result, self._gpu.bind(self._pipeline, [texture.create_view(), self._sampler])
        return self._shown[cell][1]

    def _upload(self, cell: int, picture: Pixels) -> wgpu.GPUTexture:
        size, device = (picture.shape[1], picture.shape[0], 1), self._gpu.device
        if cell not in self._uploaded or self._uploaded[cell].size != size:
            usage = wgpu.TextureUsage.TEXTURE_BINDING | wgpu.TextureUsage.COPY_DST
            self._uploaded[cell] = device.create_texture(size=size, format="bgra8unorm", usage=usage)
        pixels = cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA)  # A fourth channel is copied as it is.
        device.queue.write_texture(
            {"texture": self._uploaded[cell]}, pixels, {"bytes_per_row": 4 * size[0]}, size
        )
        return self._uploaded[cell]
