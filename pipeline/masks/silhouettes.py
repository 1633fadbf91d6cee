"""The mask and the `people` map, for a model that gives each thing that it finds a mask of its own."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from vulcam.models.detections import Detections, Floats, boxes_of, greedy_pairs, overlaps
from vulcam.models.detector import COEFFICIENTS, PROTOTYPES
from vulcam.models.family import Decoding, Outputs
from vulcam.models.geometry import Affine, Extent, at_most
from vulcam.pipeline.effects.maps import Grid, Maps, resolutions_for
from vulcam.pipeline.inference.full_pass import PASS_NUMBER
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.inference.whole_frame import FullFrameFinder

_ABSENT = -30.0  # the logit outside a thing's box
_OWNERSHIP_SIDE = 256  # the long side of the grid on which pixels are shared out
_OWNERSHIP_REACH = 2  # cells beyond a box, since a refined mask may spread that far
_MOST_LABELS = 255  # a pixel of `people` is a byte
_LEAST_OVERLAP = 0.1  # between a person's box and that of the mask that they are given


@dataclass
class SilhouetteFinder(FullFrameFinder):
    """The mask holds the people that the model finds, or all things if it knows no `person`."""

    decoding: Decoding
    names: Collection[str]

    def find(self, scene: Scene) -> Steps[None]:
        source, full_pass = scene.picture.extent, self.full_pass
        outputs = yield from scene.outputs(full_pass)
        things = full_pass.detections(source, outputs, self.decoding, full_pass.person_classes)
        if scene.maps is None:
            letterbox = full_pass.passes(source)[0].region.letterbox
            assert letterbox is not None
            scene.maps = Maps(resolutions_for(source, max(letterbox[2:]), 1, full_pass.quality))
        if "mask" in self.names:
            extent = scene.maps.resolutions.field
            logits = np.full(extent[::-1], _ABSENT, np.float32)
            for row in range(len(things)):
                self._paint(logits, source, outputs, things, row)
            scene.maps.mask = [Grid(logits[..., None], Affine.resizing(source, extent), is_logits=True)]
        scene.maps.ownership = partial(self._ownership, source, outputs, things)
        if "people" in self.names:
            scene.people_grid = scene.maps.ownership

    def _ownership(
        self, source: Extent, outputs: list[Outputs], things: Detections, people: Detections
    ) -> Grid:
        """Channel 0 is nobody, which gets the masks that match none of the people."""
        if len(people) > _MOST_LABELS:
            self.full_pass.warn(f"The people map holds only the best {_MOST_LABELS}. The others get 0.")
        owners = _owners(things, people.first(_MOST_LABELS))
        extent = at_most(source, _OWNERSHIP_SIDE)
        ownership = np.full((max(owners, default=0) + 1, *extent[::-1]), _ABSENT, np.float32)
        for row, owner in enumerate(owners):
            self._paint(ownership[owner], source, outputs, things, row, _OWNERSHIP_REACH)
        return Grid(np.ascontiguousarray(ownership.transpose(1, 2, 0)), Affine.resizing(source, extent))

    def _paint(
        self,
        grid: Floats,
        source: Extent,
        outputs: list[Outputs],
        things: Detections,
        row: int,
        reach: int = 0,
    ) -> None:
        """Raise a grid that covers the frame to one thing's logits, inside its box."""
        import cv2  # slow to load

        extent = grid.shape[1], grid.shape[0]
        box = boxes_of(things)[row] * (extent * 2) / (source * 2) + np.array([-1, -1, 1, 1]) * reach
        left, top, right, bottom = np.rint(box).clip(0, extent * 2).astype(int).tolist()
        if right <= left or bottom <= top:
            return
        number = things.extras[PASS_NUMBER][row]
        seen, prototypes = self.full_pass.passes(source)[number], outputs[number][PROTOTYPES][0]
        channels, rows, columns = prototypes.shape
        to_cells = (
            Affine(x0=left, y0=top)
            .then(Affine.resizing(extent, source))
            .then(seen.region.to_source(seen.size).inverse())
            .then(Affine.resizing(seen.size, (columns, rows)))
        )
        # Only the rows of cells under the box are weighed.
        first = min(max(int(to_cells(0, 0)[1]), 0), rows - 1)
        band = prototypes[:, first : max(int(to_cells(0, bottom - top)[1]) + 2, first + 1)]
        cells = (things.extras[COEFFICIENTS][row] @ band.reshape(channels, -1)).reshape(-1, columns)
        logits = cv2.warpAffine(
            np.nan_to_num(cells, nan=_ABSENT, posinf=_ABSENT, neginf=_ABSENT),
            np.reshape(to_cells.then(Affine(y0=-first)), (2, 3)),
            (right - left, bottom - top),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        window = grid[top:bottom, left:right]
        np.maximum(window, logits, out=window)


def _owners(things: Detections, people: Detections) -> list[int]:
    """For each thing, the position from 1 of the one person whose box is most like its own, or else 0."""
    owners = [0] * len(things)
    if not things or not people:
        return owners
    likeness = overlaps(boxes_of(things), boxes_of(people))
    if people.keypoints is None:  # A dog in someone's arms must not be given their mask.
        names = np.array(people.label_names())
        likeness *= (np.array(things.label_names())[:, None] == names) | ~np.isin(names, things.labels)
    for thing, person in greedy_pairs(likeness, _LEAST_OVERLAP):
        owners[thing] = person + 1
    return owners
