"""A picture as it was decoded, with what is needed to show it upright and in true colour."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from vulcam.errors import SourceError
from vulcam.pipeline.pixels.colour import Matrix as Matrix
from vulcam.pipeline.pixels.colour import Pixels as Pixels
from vulcam.pipeline.pixels.colour import bgr_from_yuv

if TYPE_CHECKING:
    from vulcam.pipeline.pixels.colour_table import ColourTable

Format = Literal["bgr", "nv12", "i420"]

USUAL_INTERVAL = 1 / 30  # seconds between frames that do not say
USUAL_FOV = 65.0  # degrees, as a phone's main lens or a webcam has
# Holds 8K video in all its shapes (8192x4320 at most) and a phone's 50-megapixel photo.
MAX_PIXELS = 8192 * 6400
MAX_SIDE = 16384


@dataclass(frozen=True)
class Orientation:
    """What makes a stored picture upright: clockwise quarter turns, then a left-right reflection."""

    turns: int = 0
    reflected: bool = False


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture with square pixels. Its planes may be views with padded rows.

    With h and w half of the stored height and width, rounded up, the planes are:
    "bgr": (H, W, 3); "nv12": (H, W) and (h, w, 2); "i420": (H, W), (h, w) and (h, w). They are uint8, except
    in HDR video, whose "i420" planes hold ten bits until its `table` is applied.
    """

    planes: tuple[Pixels, ...]
    format: Format = "bgr"
    index: int = 0
    timestamp: float = 0.0  # seconds
    orientation: Orientation = Orientation()
    matrix: Matrix = "bt709"
    full_range: bool = False
    duration: float | None = None  # of a video's frame: the seconds for which it is shown
    arrival: float | None = None  # of a live source's frame: `time.perf_counter()` when it came
    is_kept: bool = False  # whether its result keeps it for `plot`, since the caller has no array of it
    table: "ColourTable | None" = None

    def __post_init__(self) -> None:
        shapes = [plane.shape for plane in self.planes]
        height, width = (*shapes[0], 0, 0)[:2]
        half = ((height + 1) // 2, (width + 1) // 2)
        expected = {
            "bgr": [(height, width, 3)],
            "nv12": [(height, width), (*half, 2)],
            "i420": [(height, width), half, half],
        }[self.format]
        dtype = np.uint16 if self.table else np.uint8
        if shapes != expected or not height * width or any(plane.dtype != dtype for plane in self.planes):
            wanted = "an H x W x 3 uint8 BGR array" if self.format == "bgr" else f"uint8 planes of {expected}"
            found = ", ".join(f"{plane.dtype} of shape {plane.shape}" for plane in self.planes)
            raise SourceError(f"A frame must be {wanted}, not {found}. Convert it first.")
        check_size("The frame", width, height)

    @property
    def width(self) -> int:
        """The upright width."""
        return int(self.planes[0].shape[1 - self.orientation.turns % 2])

    @property
    def height(self) -> int:
        """The upright height."""
        return int(self.planes[0].shape[self.orientation.turns % 2])

    @property
    def weight(self) -> int:
        height, width = self.planes[0].shape[:2]
        return weight_of(width * height)

    def in_8_bits(self) -> "Frame":
        """The same picture with no `table` left to apply."""
        deep: tuple[Any, ...] = self.planes
        return replace(self, planes=self.table(*deep), table=None) if self.table else self

    def to_bgr(self) -> Pixels:
        """Return the upright BGR picture: the frame's own plane, if it is that already."""
        from vulcam.pipeline.pixels import planes  # OpenCV is slow to load.

        stored, *chroma = self.in_8_bits().planes
        if self.format != "bgr":
            stored = planes.to_bgr(stored, chroma, bgr_from_yuv(self.matrix, self.full_range))
        return planes.upright(stored, self.orientation.turns, self.orientation.reflected)


Frames = Generator[Frame, None, None]


def weight_of(pixels: int) -> int:
    """What a frame counts for where memory is bounded: as many 1080p frames as it has pixels for, or 1."""
    return max(round(pixels / (1920 * 1080)), 1)


def check_size(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise SourceError(
            f"{name} is {width}x{height}, past the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_SIDE} pixels a side. Scale it down first."
        )


def as_frame(picture: object, index: int = 0, timestamp: float = 0.0) -> Frame:
    """Wrap a BGR array. A Frame is returned as it is."""
    if isinstance(picture, Frame):
        return picture
    if not isinstance(picture, np.ndarray):
        raise SourceError(
            f"A frame must be an H x W x 3 uint8 BGR array, not {type(picture).__name__}. "
            "Check that the picture was read."
        )
    return Frame((picture,), index=index, timestamp=timestamp)
