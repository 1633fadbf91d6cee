"""The few things that the GPU and the CPU each do their own way. gpu/ops.py and cpu/ops.py implement them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from vulcam.models.family import Outputs
from vulcam.models.geometry import Extent
from vulcam.pipeline.effects.drawing import Drawing
from vulcam.pipeline.effects.maps import Maps
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.regions.region import Region

#: "whole": one frame at a time; "ahead": several in flight; "sliced": a little work with each new frame.
Schedule = Literal["whole", "ahead", "sliced"]
#: Among a recurrent network's outputs: its new state, in a form that only the same `Ops` can read.
STATE = "vulcam/state"


class Picture(Protocol):
    """A frame that has been uploaded. Its memory is used again once this object is dropped."""

    @property
    def ops(self) -> "Ops": ...

    @property
    def extent(self) -> Extent:
        """Its upright size."""

    def keep(self) -> None:
        """Stop using the frame's own memory, which its source may then overwrite.

        Within `ProgramCache.one_submit`, that holds from the end of the block.
        """


class Run(NamedTuple):
    """A wish for a network's outputs on one region of one picture, in an input of this size."""

    network: Network
    picture: Any  # a `Picture`
    region: Region
    size: Extent
    #: For a recurrent network: `outputs[STATE]` of this stream's run before. None starts afresh.
    state: Any = None


class Inference(Protocol):
    """One batch of runs that has been started."""

    def step(self, budget_ms: float) -> bool:
        """Under the sliced schedule, spend this much time on it, if any. True once no work is left."""

    def outputs(self) -> list[Outputs]:
        """Finish it, and return the outputs of each run."""


class Ops(Protocol):
    """Serves one stream, and holds that stream's last mask."""

    def upload(self, frame: Frame) -> Picture:
        """The frame's memory may be read until the picture's `keep` is called."""

    def infer(self, runs: Sequence[Run], batch: int, schedule: Schedule) -> Inference:
        """Sample regions into one input of `batch` rows, and start the network that the runs share.

        The runs may be of other streams' pictures too.
        """

    def paste(self, picture: Any, maps: Maps) -> None:
        """Make the mask and the label maps of this picture, for `draw` to use until the next call.

        The caller holds the picture until it has drawn.
        """

    def draw(self, picture: Any, drawing: Drawing) -> Callable[[], dict[str, Any]]:
        """Start on the maps and the finished pictures that were asked for.

        Returns what waits for them, and gives them by their names in a `Result`. The caller holds the picture
        until then.
        """


def rows_of(outputs: Mapping[str, Any], count: int, batch: int) -> list[Outputs]:
    """The first `count` rows of a batch's outputs. A network that takes no batches may have no such axis."""
    if batch == 1:
        return [outputs]
    return [{name: values[row : row + 1] for name, values in outputs.items()} for row in range(count)]
