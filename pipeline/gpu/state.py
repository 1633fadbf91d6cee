"""A recurrent network's state, which stays on the GPU in the workspace of the stream that owns it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

from vulcam.backends.device.steps import Step
from vulcam.backends.engine.instance import Instance
from vulcam.pipeline.gpu.kernel import Array
from vulcam.pipeline.gpu.workspace import Workspace


@dataclass(eq=False)
class GpuState:
    """Nothing overwrites its arrays for as long as it is held, so a frame can be run again from it."""

    arrays: tuple[Array, ...]  # in the order of the network's `feeds`


class Carry:
    """The state that one run starts from, and a free place for the one that it leaves."""

    def __init__(
        self, workspace: Workspace, instance: Instance, feeds: Mapping[str, str], before: GpuState | None
    ) -> None:
        def arrays(slot: object) -> tuple[Array, ...]:
            sizes = tuple(instance.inputs[name].span.size // 4 for name in feeds)
            return workspace.own.get(
                (slot, sizes), lambda: tuple(Array.new(workspace.gpu, "u32", size) for size in sizes)
            )

        slot = next(slot for slot in count() if slot not in workspace.states)
        self.after = workspace.states[slot] = GpuState(arrays(slot))
        # Nothing ever writes to the zeros.
        old_arrays = before.arrays if before else arrays("zeros")
        #: The copies that load the old state before the network's steps, and store the new one after them.
        self.loads: list[Step] = []
        self.stores: list[Step] = []
        for (name, source), old, new in zip(feeds.items(), old_arrays, self.after.arrays, strict=True):
            self.loads.append(
                old.span.start(instance.inputs[name].span.size).copy_to(instance.inputs[name].span)
            )
            self.stores.append(instance.outputs[source].span.copy_to(new.span))
