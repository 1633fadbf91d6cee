"""The kernel for any layer: a thread for each vector."""

from dataclasses import dataclass

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import Layout
from vulcam.wgsl import render


@dataclass(frozen=True)
class MapTile:
    threads: int = 128

    def __str__(self) -> str:
        return "map"

    def groups(self, layer: Layer, layout: Layout) -> int:
        return ceil_div(layout.vectors, self.threads)

    def kernel(self, layer: Layer, layout: Layout, code: Code) -> str:
        at = layout.point("position")
        arguments = [*at.indices, code.compute(layer.anchor, at)] if layer.anchor else at.indices
        return render("engine/map.wgsl", threads=self.threads, vectors=layout.vectors, arguments=arguments)
