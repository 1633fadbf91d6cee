"""Reusing memory between tensors that are never alive together.

wgpu tracks hazards for a whole buffer, and refuses one that a dispatch both reads and writes. So
tensors share whole buffers, and there is no single arena.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from vulcam.backends.engine.target import Shader
from vulcam.backends.values.layout import Layout
from vulcam.backends.values.value import Value


@dataclass
class _Block:
    kind: object
    #: A bit for each layer during which it is in use.
    busy: int = 0
    values: list[Value] = field(default_factory=list)


def share_memory(shaders: Sequence[Shader], kind_of: Callable[[Layout], object]) -> list[list[Value]]:
    """Groups of layers' results that can share one piece of memory, the largest of each first."""
    last_read = {value: number for number, shader in enumerate(shaders) for value in shader.inputs}
    blocks: list[_Block] = []
    for born, shader in sorted(enumerate(shaders), key=lambda each: -each[1].layout.nbytes):
        value, kind = shader.layer.root, kind_of(shader.layout)
        alive = (2 << last_read.get(value, born)) - (1 << born)
        block = next((each for each in blocks if each.kind == kind and not each.busy & alive), None)
        if block is None:
            blocks.append(block := _Block(kind))
        block.busy |= alive
        block.values.append(value)
    return [block.values for block in blocks]
