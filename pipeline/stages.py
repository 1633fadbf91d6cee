"""What the frame loop asks of the CPU and GPU paths."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.frame import Floats, Frame, Pixels
from vulcam.pipeline.plan import Sizes
from vulcam.pipeline.result import Pose


class Candidates(NamedTuple):
    """Poses walked from the peaks of one pass, in network pixels. Most are duplicates."""

    keypoints: Floats  # N x 17 x (x, y, score)
    roots: NDArray[np.intp]  # the keypoint that each was walked from


class FrameValues(NamedTuple):
    """What may change from one frame to the next at no cost."""

    mask_threshold: float
    renewal: float  # the new mask's share where nothing moves; 1 forgets the past
    background: Pixels | None  # at the source's size; the same array for as long as it is unchanged


class Work(Protocol):
    """One frame on its way. It no longer depends on the frame's memory."""

    def step(self, budget_ms: float) -> None:
        """Under the sliced schedule, run a little more."""

    def is_ready(self) -> bool:
        """Whether no steps are left."""

    def candidates(self) -> list[Candidates]:
        """Wait for the network. There is one entry for each pass that gives poses."""

    def show(self, frame: Frame) -> None:
        """Under the sliced schedule, make `finish` draw on this later frame."""

    def finish(self, poses: list[Pose]) -> dict[str, Any]:
        """The masks and pictures that were asked for, by their names in a Result."""

    def close(self) -> None:
        """Give up the slot, finished or not."""


class Stages(Protocol):
    """Everything prepared for one plan. It serves one stream at a time, and holds that stream's last mask."""

    sizes: Sizes

    def begin(self, frame: Frame, controls: FrameValues) -> Work: ...
