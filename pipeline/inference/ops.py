"""The few things that the GPU and the CPU each do their own way. gpu/ops.py and cpu/ops.py implement them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, Self

from vulcam.models.family import Outputs
from vulcam.models.geometry import Extent
from vulcam.pipeline.effects.drawing import Drawing
from vulcam.pipeline.effects.maps import Maps
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.regions.region import Region
from vulcam.pipeline.regions.table import Regions, table_of

#: "whole": the caller waits for each batch; "ahead": several are in flight; "sliced": a little at each step.
Schedule = Literal["whole", "ahead", "sliced"]
#: Among a recurrent network's outputs: its new state, in a form that only the same `Ops` can read.
STATE = "vulcam/state"


class Picture(Protocol):
    """A frame in the form that one backend reads."""

    @property
    def ops(self) -> "Ops": ...

    @property
    def extent(self) -> Extent:
        """Its upright size."""

    def release(self) -> None:
        """Let later frames use its memory. Commands that have been submitted still see it."""


class Run(NamedTuple):
    """One inference request: a network, its input size, and a picture and a region for each input."""

    network: Network
    size: Extent
    pictures: Sequence[Any]  # each is a `Picture`
    regions: Regions
    #: For a recurrent network: `outputs[STATE]` of this stream's run before. None starts afresh.
    state: Any = None

    @classmethod
    def on(cls, picture: Picture, network: Network, size: Extent, regions: Sequence[Region]) -> Self:
        """For regions of one picture."""
        return cls(network, size, [picture] * len(regions), table_of(regions, size))


class Inference(Protocol):
    """One call of a network that has been started."""

    def step(self, budget_ms: float) -> bool:
        """Under the sliced schedule, spend this much time on it. True once `outputs` need hardly wait."""

    def outputs(self) -> list[Outputs]:
        """Finish it, and return the outputs for each region."""


class Ops(Protocol):
    """Serves one stream, and holds that stream's last mask."""

    def upload(self, frame: Frame, *, is_reused: bool) -> Picture:
        """Any thread may call it. If the frame's memory `is_reused`, it is not read after this call."""

    def gather(self, pictures: Sequence[Any]) -> None:
        """Prepare for these pictures, which may be other streams' too, to be read together."""

    def infer(self, run: Run, batch: int, schedule: Schedule) -> Inference:
        """Sample the regions into one input of `batch` rows, and start the network."""

    def paste(self, picture: Any, maps: Maps) -> None:
        """Make the mask and the label maps of this picture, for `draw` to use until the next call."""

    def draw(self, picture: Any, drawing: Drawing) -> Callable[[], dict[str, Any]]:
        """Start on the maps and the finished pictures that were asked for.

        Returns a function that waits for them, and gives them by their names in a `Result`.
        """

    def close(self) -> None:
        """Let a later stream use its memory."""


def rows_of(outputs: Mapping[str, Any], count: int, batch: int) -> list[Outputs]:
    """The first `count` rows of a batch's outputs. A network that takes no batches may have no such axis."""
    if batch == 1:
        return [outputs]
    return [{name: values[row : row + 1] for name, values in outputs.items()} for row in range(count)]
