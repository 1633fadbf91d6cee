"""The detector's second look at a large picture: zoomed in, where its first saw small people.

Those are near the least size that it can see, so their boxes are poor, and others beside them are missed.
"""

import numpy as np

from vulcam.models.detections import Detections, Floats, boxes_of, joined
from vulcam.models.family import Decoding
from vulcam.models.geometry import Extent
from vulcam.pipeline.inference.full_pass import FullFramePass, inside
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.suppression import box_nms
from vulcam.pipeline.inference.tasks import Steps
from vulcam.pipeline.regions.region import Region

_SMALL = 1 / 9  # of the picture's long side: a box with a shorter one is small
_FAINTEST = 0.05  # a small box need only hint at somebody
_ZOOM = 2
_LEAST_SHRINK = 1.5  # A picture that the first look scaled down by less has no more detail to show.
_MOST_REGIONS = 4
_SAME_BOX = 0.45


def with_second_look(scene: Scene, detector: FullFramePass, decoding: Decoding) -> Steps[Detections]:
    """The people whom the detector finds in the whole picture, and in its parts that hold small ones."""
    source, classes = scene.picture.extent, detector.person_classes
    outputs = yield from scene.outputs(detector)
    found, passes = detector.detections(source, outputs, decoding, classes), detector.passes(source)
    size = passes[0].size
    shrink = max(source[0] / size[0], source[1] / size[1])
    if not detector.takes_parts or shrink < _LEAST_SHRINK or any(each.is_tile for each in passes):
        return found
    hints = boxes_of(detector.detections(source, outputs, decoding._replace(min_score=_FAINTEST), classes))
    hints = hints[(hints[:, 2:] - hints[:, :2]).max(axis=1) < _SMALL * max(source)]
    if not len(hints):
        return found
    regions = _regions_around(hints, np.multiply(size, max(shrink / _ZOOM, 1)), source)
    closer = yield from detector.in_regions(scene.picture, regions, size, decoding, classes)
    return inside(box_nms(joined([found, *closer]), _SAME_BOX).first(decoding.max_count), source)


def _regions_around(boxes: Floats, sides: Floats, source: Extent) -> list[Region]:
    """A few regions with these sides. Each is centred on a box, and holds most of those that are left."""
    regions: list[Region] = []
    while len(boxes) and len(regions) < _MOST_REGIONS:
        middles, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
        centres = middles.clip(sides / 2, np.maximum(source - sides / 2, sides / 2))
        holds = (np.abs(centres[:, None] - middles) + halves <= sides / 2 + 1).all(axis=2)
        best = holds.sum(axis=1).argmax()
        regions.append(Region(*(centres[best] - 0.5).tolist(), *sides.tolist()))
        boxes = boxes[~holds[best]]
    return regions
