"""How a model of one person, hand or face wants its crop: data that a family gives, and its one formula."""

from typing import Literal, NamedTuple

import numpy as np

from vulcam.models.detections import Detections, Floats, points_of

UP, RIGHT = -1j, 1 + 0j  # directions in a picture, as x + iy


class CropRule(NamedTuple):
    """From a detection's keypoints to the turned square that the model sees."""

    #: How much larger the region is than what it lies around.
    margin: float
    #: Two keypoints. The region is turned so that the line from the first to the second has this `heading`.
    axis: tuple[int, int]
    heading: complex = UP
    #: The detection's box; a circle about the axis' start, through its end; or the keypoints' turned box.
    around: Literal["box", "circle", "keypoints"] = "box"
    #: The keypoints that count for that box. None: all.
    keypoints: tuple[int, ...] | None = None
    #: How far the region is moved up, in heights of what it lies around.
    lift: float = 0.0

    def squares(self, found: Detections) -> tuple[Floats, Floats]:
        """Each region as a square box, and the angle to turn that by."""
        assert found.keypoints is not None
        points = points_of(found.keypoints) + (0.5 + 0.5j)  # counted as boxes are
        start, line = points[:, self.axis[0]], points[:, self.axis[1]] - points[:, self.axis[0]]
        angles = np.angle(line / self.heading)
        turns = np.exp(1j * angles)
        if self.around == "circle":
            centres, sizes = start, np.abs(line) * (2 + 2j)
        elif self.around == "box":
            assert found.boxes is not None
            low, high = found.boxes.view(np.complex64).T
            centres, sizes = (low + high) / 2, high - low
        else:
            upright = (points if self.keypoints is None else points[:, self.keypoints]) / turns[:, None]
            low = upright.real.min(axis=1) + 1j * upright.imag.min(axis=1)
            high = upright.real.max(axis=1) + 1j * upright.imag.max(axis=1)
            centres, sizes = (low + high) / 2 * turns, high - low
        centres = centres + UP * self.lift * sizes.imag * turns
        reach = np.maximum(sizes.real, sizes.imag) * (self.margin * (0.5 + 0.5j))
        corners = np.stack([centres - reach, centres + reach], axis=1, dtype=np.complex64)
        return corners.view(np.float32), angles


class Attachment(NamedTuple):
    """Where on a body a hand or a face belongs."""

    #: The body's keypoints that may have one, by name, each with the side that it then is.
    joints: dict[str, str | None]
    #: Its own keypoint that lies at that joint.
    keypoint: int
    #: The side of the square that is searched around the joint, in heights of the whole person.
    reach: float
