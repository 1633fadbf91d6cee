"""Reusing memory between tensors that are never alive together.

wgpu tracks hazards for a whole buffer, and refuses one that a dispatch both reads and writes. So
tensors share whole buffers, and there is no single arena.
"""

from collections.abc import Callable, Mapping, Sequence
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


def share_memory(
    shaders: Sequence[Shader], layouts: Mapping[Value, Layout], kind_of: Callable[[Layout], object]
) -> list[list[Value]]:
    """Groups of inputs and layers' results that can share one piece of memory, the largest of each first."""
    last_read = {value: number for number, shader in enumerate(shaders) for value in shader.inputs}
    born = {shader.layer.root: number for number, shader in enumerate(shaders)}
    blocks: list[_Block] = []
    for value in sorted(layouts, key=lambda value: -layouts[value].nbytes):
        first, kind = born.get(value, 0), kind_of(layouts[value])
        alive = (2 << last_read.get(value, first)) - (1 << first)
        if value not in born:  # an input, into which the last run's outputs may be copied
            alive |= 1 << len(shaders) - 1
        block = next((each for each in blocks if each.kind == kind and not each.busy & alive), None)
        if block is None:
            blocks.append(block := _Block(kind))
        block.busy |= alive
        block.values.append(value)
    return [block.values for block in blocks]
