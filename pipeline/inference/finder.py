"""A finder is one way to get some of a frame's outputs. It remembers nothing, so all streams share it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vulcam.models.geometry import Extent
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.network import Network, load_side_by_side
from vulcam.pipeline.inference.scene import FrameTiming, Scene, run_full_passes, shots_in
from vulcam.pipeline.inference.tasks import Steps, together, until


class Finder(ABC):
    @property
    @abstractmethod
    def networks(self) -> Sequence[Network]: ...

    @property
    def essential_networks(self) -> Sequence[Network]:
        """Those that it cannot do without."""
        return self.networks

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        """The passes that it will need on a frame whatever earlier frames held. They start at once."""
        return ()

    @property
    def crop_input(self) -> tuple[Network, Extent] | None:
        """The network that will run on whomever those find, and its input's size."""
        return None


class BatchFinder(Finder):
    """Works on all of a batch's frames at once, in arrays that span them."""

    @abstractmethod
    def find_all(self, scenes: Sequence[Scene]) -> Steps[None]:
        """Add its findings to each scene."""


class FrameFinder(Finder):
    """Works on one frame, once all finders have finished with the stream's frame before it."""

    @abstractmethod
    def find(self, scene: Scene) -> Steps[None]:
        """Add its findings to the scene."""


@dataclass
class SideBySide(FrameFinder):
    """Finders that need nothing of each other's, run so that they share each wait for the GPU."""

    finders: Sequence[FrameFinder]

    @property
    def networks(self) -> Sequence[Network]:
        return [network for finder in self.finders for network in finder.networks]

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        return [full_pass for finder in self.finders for full_pass in finder.opening(timing)]

    def find(self, scene: Scene) -> Steps[None]:
        yield from together([finder.find(scene) for finder in self.finders])


def find_all(finders: Sequence[Finder], scenes: Sequence[Scene]) -> Steps[None]:
    """Run the finders on a batch, in which each stream's scenes are in order. Streams go side by side."""
    passes = [
        (scene, full_pass) for scene in scenes for each in finders for full_pass in each.opening(scene.timing)
    ]
    if any(crops[0].is_unused for each in finders if (crops := each.crop_input)):
        _load_first_calls(finders, passes, len(scenes))
    yield from run_full_passes(passes)
    in_order = [finder for finder in finders if isinstance(finder, FrameFinder)]

    def at_once() -> Steps[None]:
        yield from together([each.find_all(scenes) for each in finders if isinstance(each, BatchFinder)])
        for scene in scenes:
            scene.has_batch_findings = True

    def frame_by_frame(shot: list[int]) -> Steps[None]:
        yield from until(lambda: scenes[shot[0]].notes_before.is_final)
        for position in shot:
            for finder in in_order:
                yield from finder.find(scenes[position])

    yield from together([*map(frame_by_frame, shots_in(scenes) if in_order else ()), at_once()])
    for scene in scenes:
        scene.notes.is_final = True


def _load_first_calls(
    finders: Sequence[Finder], passes: list[tuple[Scene, FullFramePass]], frames: int
) -> None:
    """A model of crops is loaded beside its detector, not after it, for one crop in each frame."""
    runs = [run for scene, full_pass in passes for run in full_pass.runs(scene.picture)]
    counts = Counter([(run.network, run.size) for run in runs])
    counts.update({each.crop_input: frames for each in finders if each.crop_input})
    load_side_by_side([(network, size, network.batches(n, size)[0]) for (network, size), n in counts.items()])
