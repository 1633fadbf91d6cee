"""`Scene`: what is known about one frame so far. Finders read it, and add to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import NOTHING, Detections
from vulcam.models.family import Decoding, Outputs
from vulcam.pipeline.effects.maps import Grid, Maps
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.ops import STATE, Picture
from vulcam.pipeline.inference.tasks import Steps, until
from vulcam.pipeline.tracking.id_tracker import View

_WEAK_SHARE = 0.4  # of the least score
_MOST_NUMBERS = 2**20


class FrameTiming(NamedTuple):
    """A frame's place in its stream. It follows from the frames alone, never from the machine's speed."""

    seconds: float  # since the frame before
    is_first: bool  # whether nothing that came before applies, as in a lone picture or at a cut
    detects: bool  # whether it is a keyframe, on which the detector looks for newcomers
    clock: float = 0.0  # the sum of `seconds` so far, which unlike a timestamp always grows
    view: View | None = None  # for the tracker; a lone picture has none
    is_stored: bool = False  # whether it is a file's, and so may wait for the frames after it
    camera_shift: complex = 0j  # the sum of `view.shift` so far
    number: int = 0  # how many frames its stream has had


class Notes(dict[object, Any]):
    """What finders leave for a stream's next frame, each under a key of its own. Nobody changes a value."""

    #: Whether all finders have finished with the frame.
    is_final = False


#: What a frame reads if nothing came before it.
NO_NOTES = Notes()
NO_NOTES.is_final = True


@dataclass(eq=False)
class Scene:
    picture: Picture
    timing: FrameTiming
    #: The previous frame's `notes`. A `BatchFinder` reads them through `note_before`.
    notes_before: Notes
    notes: Notes
    #: By kind, in pixels of the frame, best first.
    found: dict[str, Detections] = field(default_factory=dict)
    #: Likewise what scored too little to be shown, but may keep an id alive. A finder may give none.
    weak: dict[str, Detections] = field(default_factory=dict)
    #: The kinds that need the detector: something was not found again, or nothing was sought a frame ago.
    lost: set[str] = field(default_factory=set)
    maps: Maps | None = None
    #: Makes the grid of the `people` map, once it is settled who the people are.
    people_grid: Callable[[Detections], Grid] | None = None
    #: Whether every `BatchFinder` has finished with it.
    has_batch_findings = False
    _seen: dict[FullFramePass, list[Outputs]] = field(default_factory=dict)

    def weakest(self, decoding: Decoding) -> float:
        """The least score that the tracker can use. At `plain`, weak poses could displace strong ones."""
        return (
            decoding.min_score * _WEAK_SHARE
            if self.timing.view and decoding.quality != "plain"
            else decoding.min_score
        )

    def new_numbers(self, count: int) -> NDArray[np.intp]:
        """For the extra `PERSON`: numbers that no other frame of the stream gives."""
        return self.timing.number * _MOST_NUMBERS + np.arange(count)

    def add(self, kind: str, found: Detections, decoding: Decoding) -> None:
        """Note findings that are in order, best first. Those under the least score go to `weak`."""
        count = int(np.count_nonzero(found.scores >= decoding.min_score))
        self.found[kind] = found.first(count)
        self.weak[kind] = NOTHING if count == len(found) else found.between(count)

    def note_before(self, key: object) -> Steps[Any]:
        """Wait until the previous frame, perhaps in an earlier batch, has left this note or never will."""
        yield from until(lambda: key in self.notes_before or self.notes_before.is_final)
        return self.notes_before.get(key)

    def outputs(self, full_pass: FullFramePass) -> Steps[list[Outputs]]:
        """The network's outputs for each scale and tile. Finders that share a pass share its one run."""
        if full_pass not in self._seen:
            yield from (
                self._recur(full_pass) if full_pass.network.feeds else run_full_passes([(self, full_pass)])
            )
        return self._seen[full_pass]

    def _recur(self, full_pass: FullFramePass) -> Steps[None]:
        """Run a recurrent network on the state that the previous frame left, if that still suits it."""
        (run,) = full_pass.runs(self.picture)
        key = run.network, run.size, self.picture.ops
        (outputs,) = yield [run._replace(state=self.notes_before.get(key))]
        self.notes[key] = outputs[STATE]
        self._seen[full_pass] = [{name: values for name, values in outputs.items() if name != STATE}]


def run_full_passes(wanted: Sequence[tuple[Scene, FullFramePass]]) -> Steps[None]:
    """Run each pass on its scene, all in one go, unless it has run there already.

    Those of recurrent networks are left to `Scene.outputs`, since they need the frame before.
    """
    runs = {
        (scene, full_pass): full_pass.runs(scene.picture)
        for scene, full_pass in wanted
        if full_pass not in scene._seen and not full_pass.network.feeds
    }
    if runs:
        outputs = iter((yield [run for each in runs.values() for run in each]))
        for (scene, full_pass), each in runs.items():
            scene._seen[full_pass] = [*islice(outputs, sum([len(run.pictures) for run in each]))]


def shots_in(scenes: Sequence[Scene]) -> list[list[int]]:
    """The scenes' positions, grouped so that each frame of a group directly follows the one before it."""
    shots: dict[int, list[int]] = {}  # by the identity of the last frame's notes
    for position, scene in enumerate(scenes):
        shots[id(scene.notes)] = shot = shots.pop(id(scene.notes_before), [])
        shot.append(position)
    return list(shots.values())
