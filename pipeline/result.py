"""What a frame yields. Arrays belong to their result and stay valid for ever."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.frame import Pixels


@dataclass(frozen=True, eq=False)
class Pose:
    """One person. In a stream the id follows the person; for a lone picture it counts from 1."""

    id: int
    score: float
    keypoints: NDArray[np.float32]  # 17 x (x, y, score); the top left pixel's centre is (0, 0)


@dataclass(eq=False)
class GpuPicture:
    """A finished picture on the pipeline's device. Its texture is reused once this object is dropped."""

    texture: Any  # wgpu.GPUTexture: bgra8unorm, gamma-encoded, straight alpha


@dataclass(frozen=True, eq=False)
class Result:
    """Everything asked for about one frame, in pixels of the upright source. The rest is None."""

    index: int
    timestamp: float
    width: int
    height: int
    poses: list[Pose] = field(default_factory=list)  # best first
    mask: Pixels | None = field(default=None, repr=False)  # person where >= 128
    parts: Pixels | None = field(default=None, repr=False)  # part id + 1; 0 is background
    people: Pixels | None = field(default=None, repr=False)  # position in `poses` + 1
    classes: Pixels | None = field(default=None, repr=False)  # position in the model card's labels
    rendered: Pixels | None = field(default=None, repr=False)  # BGR; BGRA with the transparent effect
    # BT.709 limited-range I420, sides padded to even, stacked as (H * 3 / 2, W) for an encoder.
    i420: Pixels | None = field(default=None, repr=False)
    on_gpu: GpuPicture | None = field(default=None, repr=False)
    # Under a time budget, poses and masks may come from an earlier frame than the picture does.
    lag: int = 0  # by how many frames
    age: float = 0.0  # by how many seconds
    fresh: bool = True  # whether this is the first result to carry them
    origin: object = field(default=None, repr=False)  # the frame's own
