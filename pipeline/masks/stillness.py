"""Tells a picture of a person from a person: in a stream, a small figure that has never moved is room."""

from math import inf
from typing import NamedTuple, Self

import numpy as np

from vulcam.models.detections import Detections, Floats, boxes_of, grown
from vulcam.models.geometry import Extent
from vulcam.models.vectors import Flags
from vulcam.pipeline.effects.maps import covered, pixel_boxes
from vulcam.pipeline.tracking.thumbnail import differs

_SMALL = 0.4  # a figure's longer side, as a share of the picture's shorter one
_MARGIN = 0.15  # around a box, within which a change may be that person's doing
# A figure has moved if this share of its pixels has changed, and so many more. The share of the room's
# edges that have changed raises that bar, since a shaking camera changes a picture's edges too.
_MOVED_SHARE, _MOVED_PIXELS, _SHAKE_WEIGHT = 0.04, 3, 8
_WALKED = 0.5  # of its width: a figure has also moved if both sides of its box have gone this far one way
_CAMERA_SHARE = 0.3  # of the room's edges: from this on, the camera is moving
_REFERENCE_SECONDS = 2.0  # for which one thumbnail is compared with, so that slow motion adds up
_REST_SECONDS = 0.5  # after which the camera counts as resting
_TRUST_SECONDS = 2.0  # for which a figure that was seen to be still stays hidden while the camera moves


class MotionTest(NamedTuple):
    """Compares a stream's thumbnails with an earlier one. It never changes: each frame gives a new one."""

    grey: Floats  # the earlier thumbnail's, and newer where people have passed since
    taken: float  # its time, by the stream's clock
    is_occupied: Flags  # where people were in the last thumbnail
    camera_moved: float = -inf  # when the camera last did so
    begun: float = 0.0

    @classmethod
    def starting(cls, grey: Floats, clock: float) -> Self:
        return cls(grey, clock, np.zeros(grey.shape, bool), begun=clock)

    def after(
        self, figures: Detections, source: Extent, grey: Floats, clock: float
    ) -> tuple[Self, Detections]:
        """Also returns the figures, with the extras that `GuardState` describes brought up to date."""
        boxes, extras = boxes_of(figures), figures.extras
        sides = boxes[:, 2:] - boxes[:, :2]
        is_alive = extras["is_alive"] | (sides.max(axis=1, initial=0) >= _SMALL * min(source))
        is_clear = ~(self.is_occupied | covered(grown(boxes[is_alive], _MARGIN), source, grey.shape))
        is_room = is_clear & ~covered(boxes, source, grey.shape)
        # A change of light or of exposure is no motion.
        gain = float(np.median((grey[is_room] + 1) / (self.grey[is_room] + 1))) if is_room.any() else 1.0
        camera_moved, first_boxes, still_until = self.camera_moved, extras["first_box"], extras["still_until"]
        if not is_alive.all():
            has_changed = differs(grey, np.minimum(gain * (self.grey + 1) - 1, 255))
            shake = _share_of_edges(has_changed, grey, is_room)
            camera_moved = clock if shake >= _CAMERA_SHARE else camera_moved
            first_boxes = boxes if clock - camera_moved < _REST_SECONDS else first_boxes
            steps = (boxes - first_boxes)[:, ::2] / np.maximum(sides[:, :1], 1)
            is_alive |= (steps > _WALKED).all(axis=1) | (steps < -_WALKED).all(axis=1)
            for row, (x0, y0, x1, y1) in enumerate(
                pixel_boxes(boxes, source, (grey.shape[1], grey.shape[0]))
            ):
                changes = has_changed[y0:y1, x0:x1][is_clear[y0:y1, x0:x1]]
                least = (_MOVED_SHARE + _SHAKE_WEIGHT * shake) * len(changes) + _MOVED_PIXELS
                is_alive[row] |= np.count_nonzero(changes) >= least
        if clock - max(camera_moved, self.begun) >= _REST_SECONDS:
            still_until = np.full(len(figures), clock + _TRUST_SECONDS)
        # While the camera moves, nothing can be told, and far more figures are people than pictures.
        shows = is_alive | ((clock - camera_moved < _REST_SECONDS) & (clock > still_until))
        is_occupied = covered(grown(boxes[is_alive], _MARGIN), source, grey.shape)
        test = self._replace(grey=grey, taken=clock, is_occupied=is_occupied, camera_moved=camera_moved)
        if camera_moved < clock < self.taken + _REFERENCE_SECONDS:
            test = test._replace(grey=np.where(is_clear, self.grey, (grey + 1) / gain - 1), taken=self.taken)
        own = {"is_alive": is_alive, "first_box": first_boxes, "still_until": still_until, "shows": shows}
        return test, figures.changed(extras={**extras, **own})


def _share_of_edges(has_changed: Flags, grey: Floats, is_room: Flags) -> float:
    """Of the room's edges, the share that has changed. A plain wall does not show that the camera moves."""
    is_edge = differs(grey[1:, 1:], grey[1:, :-1]) | differs(grey[1:, 1:], grey[:-1, 1:])
    changes = has_changed[1:, 1:][is_edge & is_room[1:, 1:]]
    return float(changes.mean()) if len(changes) else 0.0
