"""Cutting a frame's mask and label maps down to one person, for the settings `person` and `single`."""

import numpy as np

from vulcam.models.detections import Detections, joined
from vulcam.models.geometry import Affine, Extent
from vulcam.pipeline.effects.maps import Grid, Maps


def keep_only(maps: Maps, source: Extent, person: Detections, others: Detections) -> None:
    """`person` has one pose or box, or none if they are not in view."""
    if not person:
        maps.kept = Grid(np.zeros((1, 1, 1), np.float32), Affine())
        return
    people = joined([person, others])
    if maps.ownership and (scores := maps.ownership(people).values).shape[2] > 1:
        own, rest = scores[..., 1], np.delete(scores, 1, axis=2).max(axis=2)
    else:
        from vulcam.pipeline.masks.figures import nearness  # OpenCV is slow to load.

        own, rest = nearness(people, source)
    maps.kept = Grid(np.dstack([rest, own]), Affine.resizing(source, (own.shape[1], own.shape[0])))
