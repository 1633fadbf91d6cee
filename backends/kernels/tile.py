"""What the configurations of all compute kernels have in common."""

from typing import Protocol

from vulcam.backends.engine.fusion import Layer
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import Layout


class Tile(Protocol):
    """A frozen dataclass of numbers that say how a layer's work is shared among threads."""

    @property
    def threads(self) -> int:
        """In one workgroup."""

    def groups(self, layer: Layer, layout: Layout) -> int: ...

    def kernel(self, layer: Layer, layout: Layout, code: Code) -> str:
        """WGSL that defines `work(group, thread)`, which calls `store` for each of its vectors."""
