"""`CameraMoveDetector`: whether a camera still points where it did, by the room in its pictures.

With two cameras, people's rays still meet after one is panned, so only this shows such a bump.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.frame import Frame, Pixels

_INTERVAL = 0.2  # seconds between looks
_SIDE = 240  # pixels: about the long side of the pictures that are compared
_MOST_SHIFT = 0.01  # of the long side, which is about 0.8 degrees
_CORNERS, _LEAST_CORNERS = 60, 12
_LEAST_COVER = 0.25  # The corners that agree must span this share of the picture, or they may be a person's.
_LEAST_SHARE = 0.33  # and be this share of all


class CameraMoveDetector:
    """`report` is told a frame's timestamp and True when the camera has moved, and False when it is back."""

    def __init__(self, report: Callable[[tuple[float, bool]], None]) -> None:
        self._report, self._has_moved, self._looked = report, False, -math.inf
        self._first: Pixels | None = None
        self._corners: NDArray[Any] = np.zeros((0, 1, 2), np.float32)

    def watched(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        for frame in frames:
            self._see(frame)
            yield frame

    def _see(self, frame: Frame) -> None:
        if 0 <= frame.timestamp - self._looked < _INTERVAL - 1e-3:
            return
        self._looked, grey = frame.timestamp, _small_grey(frame)
        if self._first is None or self._first.shape != grey.shape or len(self._corners) < _LEAST_CORNERS:
            corners = cv2.goodFeaturesToTrack(grey, _CORNERS, 0.001, max(grey.shape) / 16)
            self._first, self._corners = grey, self._corners[:0] if corners is None else corners
        elif (has_moved := self._verdict(self._first, grey)) not in (None, self._has_moved):
            self._has_moved = bool(has_moved)
            self._report((frame.timestamp, self._has_moved))

    def _verdict(self, first: Pixels, grey: Pixels) -> bool | None:
        """None where the corners do not tell, as when someone stands before the lens."""
        # A camera that starts up, or a cloud, changes the brightness, which the search cannot bear.
        levelled = cv2.convertScaleAbs(grey, alpha=(cv2.mean(first)[0] + 1) / (cv2.mean(grey)[0] + 1))
        # The search reaches only a few pixels, so it starts where the whole picture has gone.
        shift, _ = cv2.phaseCorrelate(
            first.astype(np.float32),
            levelled.astype(np.float32),
            cv2.createHanningWindow(grey.shape[::-1], cv2.CV_32F),
        )
        guesses, flags = self._corners + np.float32(shift), cv2.OPTFLOW_USE_INITIAL_FLOW
        found, is_found, _ = cv2.calcOpticalFlowPyrLK(
            first, levelled, self._corners, guesses, maxLevel=0, winSize=(15, 15), flags=flags
        )
        before, now = self._corners[is_found[:, 0] > 0], found[is_found[:, 0] > 0]
        least = max(_LEAST_CORNERS, _LEAST_SHARE * len(self._corners))
        shifts = np.linalg.norm(now - before, axis=-1)[:, 0] / (_MOST_SHIFT * max(grey.shape))
        if np.count_nonzero(shifts < 0.5) >= least:
            return False
        if len(now) < least:
            return None
        _, inliers = cv2.findHomography(before, now, cv2.RANSAC, 1.0)
        if inliers is None or (agrees := inliers[:, 0] > 0).sum() < least:
            return None
        is_wide = cv2.contourArea(cv2.convexHull(before[agrees])) > _LEAST_COVER * grey.size
        return True if is_wide and np.median(shifts[agrees]) > 1 else None


def _small_grey(frame: Frame) -> Pixels:
    """Luma or green, as stored. Twice as many pixels as it keeps each way are averaged, against aliasing."""
    plane = frame.planes[0]
    step = max(max(plane.shape[:2]) // (2 * _SIDE), 1)
    sampled = plane[::step, ::step, 1] if frame.format == "bgr" else plane[::step, ::step]
    if frame.table:  # HDR's ten bits are only compared with each other, so they need no tone mapping.
        sampled = (sampled >> 2).astype(np.uint8)
    return np.asarray(cv2.pyrDown(np.ascontiguousarray(sampled)), np.uint8)
