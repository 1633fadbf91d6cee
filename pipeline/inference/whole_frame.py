"""Finders for models that give their results from the whole frame, in one stage."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from vulcam.models.card import Head
from vulcam.models.detections import Detections, boxes_of
from vulcam.models.families.segmenter import gives_matte
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Affine, Extent
from vulcam.pipeline.effects.maps import Grid, Maps, resolutions_for, resolutions_of_matte
from vulcam.pipeline.inference.finder import FrameFinder
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.scene import FrameTiming, Scene
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.regions.passes import Pass
from vulcam.pipeline.tracking.id_tracker import PERSON

_SLIGHT_MOVE = 0.12  # of a box's long side, for each of its sides


@dataclass
class FullFrameFinder(FrameFinder):
    """What finders that run one full-frame pass on every frame have in common."""

    full_pass: FullFramePass

    @property
    def networks(self) -> Sequence[Network]:
        return [self.full_pass.network]

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        return [self.full_pass]


@dataclass
class ThingFinder(FullFrameFinder):
    """Poses or objects. `wanted` has the kinds that are wanted, with the limit of each."""

    decoding: Decoding
    wanted: Mapping[str, Decoding]
    classes: Collection[str | int] | None

    def find(self, scene: Scene) -> Steps[None]:
        outputs = yield from scene.outputs(self.full_pass)
        decoding = self.decoding._replace(
            min_score=scene.weakest(self.decoding), max_count=self.decoding.max_count + 1
        )  # to notice a cut
        found = self.full_pass.detections(scene.picture.extent, outputs, decoding, self.classes)
        if self.full_pass.detector.aligns:  # Its keypoints are only for turning a crop.
            found = found.changed(keypoints=None)
        kind = "objects" if found.keypoints is None else "poses"
        if kind in self.wanted:
            scene.add(kind, self._numbered(scene, self.wanted[kind].limited(found)), self.decoding)

    def _numbered(self, scene: Scene, found: Detections) -> Detections:
        """Between keyframes, a box that has hardly moved keeps its `PERSON` number, unless in doubt."""
        if not found or scene.timing.view is None:
            return found
        boxes, numbers = boxes_of(found), scene.new_numbers(len(found))
        if not scene.timing.detects and (before := scene.notes_before.get(self.full_pass.family)):
            reaches = _SLIGHT_MOVE * (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
            rows, earlier = (np.abs(boxes[:, None] - before[0]).max(axis=2) < reaches).nonzero()
            if len({*rows.tolist()}) == len({*earlier.tolist()}) == len(rows):
                numbers[rows] = before[1][earlier]
        scene.notes[self.full_pass.family] = boxes, numbers
        return found.changed(extras={**found.extras, PERSON: numbers})


@dataclass
class MapFinder(FullFrameFinder):
    """The mask and label maps that `names` lists, from the grids that the model's card names."""

    names: Collection[str]

    def find(self, scene: Scene) -> Steps[None]:
        source, family = scene.picture.extent, self.full_pass.family
        passes = list(
            zip(self.full_pass.passes(source), (yield from scene.outputs(self.full_pass)), strict=True)
        )
        if scene.maps is None:
            letterbox, card = passes[0][0].region.letterbox, family.card
            assert letterbox is not None
            stride = card.stride if card.alignment == "corners" and card.stride else 1
            scene.maps = Maps(resolutions_for(source, max(letterbox[2:]), stride, self.full_pass.quality))
            if gives_matte(family):
                scene.maps.resolutions = resolutions_of_matte(source, max(letterbox[2:]))
        if "mask" in self.names:
            (head,) = family.heads_for(["mask"])
            scene.maps.mask = [self._grid(head, *pair) for pair in passes if pair[0].masks]
        if "parts" in self.names:
            scene.maps.labels["parts"] = self._grid("parts", *passes[0])._replace(first=1)
        if "classes" in self.names:
            scene.maps.labels["classes"] = self._grid("classes", *passes[0])
        if "people" in self.names:
            scene.people_grid = partial(self._ownership, *passes[0])

    def _grid(self, head: Head, seen: Pass, outputs: Outputs) -> Grid:
        card = self.full_pass.family.card
        values = outputs[card.heads[head]]
        values = card.as_grid(values) if isinstance(values, np.ndarray) else values
        person = card.person_class or 0 if head == "classes" else 0
        return Grid(values, self._to_cells(seen, values.shape[1::-1]), card.scores == "logits", person)

    def _ownership(self, seen: Pass, outputs: Outputs, people: Detections) -> Grid:
        if len(people) < 2:  # Every pixel of the mask goes to the one person, if there is one.
            return Grid(np.zeros((1, 1, 1), np.float32), Affine(), first=len(people))
        ownership = self.full_pass.family.ownership(
            outputs, seen.size, people.moved(seen.region.to_source(seen.size).inverse())
        )
        return Grid(ownership, self._to_cells(seen, (ownership.shape[1], ownership.shape[0])), first=1)

    def _to_cells(self, seen: Pass, grid: Extent) -> Affine:
        to_input = self.full_pass.family.card.cells_to_input(grid, seen.size)
        return to_input.then(seen.region.to_source(seen.size)).inverse()
