"""Cutting a frame's mask down to one person, for the settings `person` and `single`."""

from vulcam.models.detections import Detections, boxes_of, grown
from vulcam.models.geometry import Extent
from vulcam.pipeline.effects.maps import Maps
from vulcam.pipeline.masks.guard import GROWTH


def keep_only(maps: Maps, source: Extent, person: Detections, others: Detections) -> None:
    """`person` has one pose or box, or none if they are not in view."""
    maps.guard = grown(boxes_of(person), GROWTH)
