"""The GPU memory and the recorded commands of one stream. A later stream takes them over."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

import wgpu
from numpy.typing import NDArray

from vulcam.backends.device.jobs import SlicedJob, SubmittedJob
from vulcam.backends.device.native import weakly_shared
from vulcam.backends.device.sequence import CommandSequence
from vulcam.backends.device.staging import Bytes
from vulcam.backends.device.steps import Span, Step, aligned
from vulcam.backends.device.transfer import StagingPool
from vulcam.pipeline.gpu.gathering import open_gathering
from vulcam.pipeline.gpu.kernel import ELEMENT_BYTES, Array, Kernel, ShaderCache
from vulcam.pipeline.inference.cache import Cache

T = TypeVar("T")

_MOST_STAGES = 2048
_MOST_STAGING_BYTES = 2**27  # of one frame's sequences; an empty one counts as a small one
_LEAST_SEQUENCE_BYTES = 2**18


@dataclass(eq=False)
class Stage:
    """Kernels and steps, the places that are uploaded before them, and those that are read back after."""

    work: Sequence[Kernel | Step]  # held, so that the scratch arrays in it stay
    uploads: Sequence[Span] = ()
    downloads: Sequence[Span] = ()
    made: Any = None  # whatever its maker wants to find again, such as the arrays that it fills
    steps: Sequence[Step] | None = None  # the work, compiled and bound when it is first submitted
    #: For how long its result stays in place, so that it need not run again with the same array.
    lifetime: Literal["submit", "frame", "buffers"] = "submit"


#: A stage, and an array for each of its uploads.
Call = tuple[Stage, Sequence[NDArray[Any]]]


def rounded_up(size: int) -> int:
    """To one of four sizes in each octave, so that similar sizes share buffers and waste at most a fifth."""
    return aligned(size, 1 << max((size - 1).bit_length() - 3, 4))


def power_of_two(count: int, least: int = 1) -> int:
    return max(1 << (count - 1).bit_length(), least)


class Workspace:
    def __init__(self, shaders: ShaderCache, instances: Cache, staging: StagingPool) -> None:
        self.gpu, self.shaders, self.instances, self.staging = shaders.gpu, shaders, instances, staging
        #: Of frames that are done with. Any thread may append, even in the garbage collector.
        self.spare: list[FrameBuffers] = []
        #: Whatever else the stream has for itself.
        self.own = Cache(32)
        #: The background that was last uploaded, if any, under the place that it went to.
        self.background: dict[Array, Bytes] = {}
        #: The recurrent states that are still held, by the slot that each lies in.
        self.states: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._scratch: WeakValueDictionary[object, wgpu.GPUBuffer] = WeakValueDictionary()

    def buffers(self, size: int) -> "FrameBuffers":
        """For a frame that takes this many bytes.

        Those that are too small are dropped. So are those whose stages may hold on to an evicted network.
        """
        while self.spare:
            buffers = self.spare.pop()
            if buffers.pixels.span.size >= size and buffers.evictions == self.instances.evictions:
                return buffers
        return FrameBuffers(self, size)

    def scratch(self, name: str, element: str, *shape: int) -> Array:
        """An array that all the stream's frames share, since it finishes them one at a time.

        It lives for as long as a stage uses it.
        """
        size = aligned(ELEMENT_BYTES[element] * math.prod(shape), 16)
        key = name, rounded_up(size)
        buffer = self._scratch.get(key) or self._scratch.setdefault(
            key, weakly_shared(self.gpu.buffer(key[1]))
        )
        return Array(Span(buffer, 0, size), element)


class FrameBuffers:
    """The memory of one frame in flight, and the stages bound to it. One thread uses it at a time."""

    HEADER_BYTES = 256

    def __init__(self, workspace: Workspace, size: int) -> None:
        self._gpu, self._shaders, self._staging = workspace.gpu, workspace.shaders, workspace.staging
        self.evictions, self._background = workspace.instances.evictions, workspace.background
        self.pixels = Array.new(self._gpu, "u32", size // 4)
        self.header = Array(
            Span.whole(self._gpu.buffer(self.HEADER_BYTES, wgpu.BufferUsage.UNIFORM)), "Frame"
        )
        #: The frame's upload, which goes out with the first submit: a submit of its own would cost more.
        self.deferred: list[Call] = []
        self._stages = Cache(_MOST_STAGES)
        self._sequences = Cache(_MOST_STAGING_BYTES, lambda pair: pair[1])
        self._unread: list[SubmittedJob[Any]] = []
        #: The stages whose results are still in place, with what each was given.
        self._done: dict[Stage, bytes] = {}

    def begin(self, uploads: list[Call]) -> None:
        """Take another frame."""
        self._tidy(waits=True)
        self.deferred = uploads
        self._done = {stage: given for stage, given in self._done.items() if stage.lifetime == "buffers"}

    def stage(self, key: Hashable, make: Callable[[], T]) -> T:
        """A stage, or a list of them, made once. `key` must hold all that `make` depends on."""
        return self._stages.get(key, make)

    def submit(self, calls: Sequence[Call]) -> Callable[[], list[Bytes]]:
        """Run stages in one submit: the thread's gathering, if any. Returns what waits for the downloads."""
        stages, arrays, lasting = self._still_to_do([*self.deferred, *calls])
        if not stages:
            return list
        if gathering := open_gathering(self._staging):
            uploads, downloads = _ports(stages)
            pairs = [*zip(uploads, arrays, strict=True)]
            result = gathering.add(pairs, self.steps(stages), downloads, self.forget)
        else:
            job: SubmittedJob[list[Bytes]] = self._sequence(stages).submit(arrays, list)
            if not any(stage.downloads for stage in stages):
                self._unread.append(job)
            result = partial(self._downloads_of, job)
        self.deferred = []
        self._done |= lasting
        return result

    def start(self, calls: Sequence[Call]) -> SlicedJob[list[Bytes]]:
        """A job that runs the stages as it is stepped. It may be dropped, so none of them counts as done."""
        self.submit([])
        stages, arrays, _ = self._still_to_do(calls)
        return self._sequence(stages).start(arrays, list)

    def forget(self) -> None:
        """After commands that were submitted have failed to go out."""
        self._done.clear()
        self._background.clear()

    def _still_to_do(
        self, calls: Sequence[Call]
    ) -> tuple[tuple[Stage, ...], list[NDArray[Any]], dict[Stage, bytes]]:
        """The stages that must run, all their arrays, and the entries that they will have in `_done`."""
        stages, arrays, lasting = [], list[NDArray[Any]](), {}
        for stage, given in calls:
            if stage.lifetime != "submit":
                content = given[0].tobytes() if given else b""
                if self._done.get(stage) == content:
                    continue
                self._done.pop(stage, None)
                lasting[stage] = content
            stages.append(stage)
            arrays += given
        return tuple(stages), arrays, lasting

    def _downloads_of(self, job: SubmittedJob[list[Bytes]]) -> list[Bytes]:
        self._tidy()
        return job.result()

    def _tidy(self, *, waits: bool = False) -> None:
        """Free the staging memory of submits that nobody waits for, and record their next commands.

        Call it before waiting for the GPU, when that costs no time.
        """
        if self._unread:
            self._unread = [job for job in self._unread if not job.collect(None if waits else 0)]

    def steps(self, stages: Sequence[Stage]) -> list[Step]:
        """Their work, without their uploads and downloads."""
        if new := [stage for stage in stages if stage.steps is None]:
            bound = iter(self._shaders.steps(each for stage in new for each in stage.work))
            for stage in new:
                stage.steps = list(islice(bound, len(stage.work)))
        return [step for stage in stages for step in stage.steps or ()]

    def _sequence(self, stages: tuple[Stage, ...]) -> CommandSequence:
        def make() -> tuple[CommandSequence, int]:
            uploads, downloads = _ports(stages)
            size = max(sum(span.size for span in (*uploads, *downloads)), _LEAST_SEQUENCE_BYTES)
            sequence = CommandSequence(self._gpu, self.steps(stages), uploads, downloads)
            # A frame's usual few must fit, however large.
            return sequence, min(size, _MOST_STAGING_BYTES // 8)

        return self._sequences.get(stages, make)[0]


def _ports(stages: Sequence[Stage]) -> tuple[list[Span], list[Span]]:
    """All their uploads, and all their downloads."""
    uploads = [span for each in stages for span in each.uploads]
    downloads = [span for each in stages for span in each.downloads]
    return uploads, downloads
