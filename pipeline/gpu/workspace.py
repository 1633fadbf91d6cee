"""The GPU memory in which one stream's masks and pictures are made. A later stream takes it over."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import wgpu
from numpy.typing import NDArray

from vulcam.backends.device.native import weakly_shared
from vulcam.backends.device.pool import rounded_up
from vulcam.backends.device.steps import Span, Step, aligned
from vulcam.backends.device.transfer import Commands, Recording, Transfer
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.gpu.kernel import ELEMENT_BYTES, Array, Kernel
from vulcam.pipeline.gpu.pictures import PictureStore, UploadedPicture, new_headers, submit
from vulcam.pipeline.inference.cache import Cache
from vulcam.pipeline.regions.region import halvings

_numbers = count()


@dataclass(eq=False)
class Stage:
    """Kernels and steps, the places that are uploaded before them, and those that are read back after."""

    work: Sequence[Kernel | Step]  # held, so that the scratch arrays in it stay
    uploads: Sequence[Span] = ()
    downloads: Sequence[Span] = ()
    made: Any = None  # whatever its maker wants to find again, such as the arrays that it fills


#: A stage, and what fills each of its uploads.
Call = tuple[Stage, Sequence[NDArray[Any] | Span]]


def power_of_two(count: int, least: int = 1) -> int:
    return max(1 << (count - 1).bit_length(), least)


class Workspace:
    def __init__(self, store: PictureStore) -> None:
        self.gpu, self._store, self.number = store.gpu, store, next(_numbers)
        #: Its first entry describes the frame that is being drawn.
        self.headers = new_headers(store)
        #: Whatever else the stream has for itself.
        self.own = Cache(32)
        #: The background that was last uploaded, with the place that it went to.
        self.background: tuple[Array | None, Pixels | None] = None, None
        #: The recurrent states that are still held, by the slot that each lies in.
        self.states: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._scratch: WeakValueDictionary[object, wgpu.GPUBuffer] = WeakValueDictionary()

    def scratch(self, name: str, element: str, *shape: int) -> Array:
        """An array that all the stream's frames share, since the GPU finishes them one at a time.

        It lives for as long as a stage uses it.
        """
        size = aligned(ELEMENT_BYTES[element] * math.prod(shape), 16)
        key = name, rounded_up(size)
        buffer = self._scratch.get(key) or self._scratch.setdefault(
            key, weakly_shared(self.gpu.buffer(key[1]))
        )
        return Array(Span(buffer, 0, size), element)

    def submit(self, picture: UploadedPicture, calls: Sequence[Call], *, reads_levels: bool) -> Transfer:
        """Run stages on a picture in one submit. With `reads_levels`, they may read its halved copies."""
        stages = tuple(stage for stage, _ in calls)

        def make() -> Recording:
            work = [each for stage in stages for each in stage.work]
            return Recording(self.gpu, self._store.shaders.steps(work))

        commands = Commands(
            [(self.headers.span, picture.header)],
            recording=picture.stage(stages, make),
            downloads=[span for stage in stages for span in stage.downloads],
        )
        for stage, sources in calls:
            commands.uploads += zip(stage.uploads, sources, strict=True)
        return submit(self._store, commands, {picture.buffer: len(halvings(picture.extent)) * reads_levels})
