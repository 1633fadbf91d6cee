"""The finished picture as a camera that other programs can choose, through pyvirtualcam."""

import logging
import sys

import cv2
import numpy as np

from vulcam.errors import OutputError, UsageError
from vulcam.models.geometry import centred, fitted
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.result import Result

logger = logging.getLogger(__name__)

_DRIVER_HINTS = {"linux": "Install v4l2loopback, then run: sudo modprobe v4l2loopback exclusive_caps=1"}
_OBS_HINT = "Install OBS Studio, start and stop its virtual camera once, and close OBS."


class VirtualCameraSink:
    """Sends `result.rendered`, a cut-out on black. Its size is fixed, so another shape gets bars."""

    def __init__(self, size: tuple[int, int], rate: float) -> None:
        try:
            import pyvirtualcam
        except ImportError:
            install = f'"{sys.executable}" -m pip install pyvirtualcam'  # A bare pip may be another Python's.
            raise OutputError(f"The virtual camera needs one more package: {install}") from None
        self._width, self._height = (side + side % 2 for side in size)  # The drivers take YUV 4:2:0.
        try:
            self._camera = pyvirtualcam.Camera(
                self._width, self._height, rate, fmt=pyvirtualcam.PixelFormat.BGR
            )
        except RuntimeError as error:
            hint = _DRIVER_HINTS.get(sys.platform, _OBS_HINT)
            raise OutputError(f"The virtual camera's driver is missing or busy. {hint}") from error
        #: Its name among the cameras, or on Linux its path.
        self.device: str = self._camera.device
        logger.info("Choose %s as the camera in your call.", self.device)

    def write(self, source: str, result: Result) -> None:
        if result.rendered is None:
            raise UsageError("The result has no picture to send. Give the pipeline an effect.")
        try:
            self._camera.send(self._fitted(result.plot()))
        except RuntimeError as error:
            raise OutputError(f"The virtual camera stopped ({error}). Check its driver.") from error

    def close(self, *, finished: bool = True) -> None:
        self._camera.close()

    def _fitted(self, picture: Pixels) -> Pixels:
        extent, box = (picture.shape[1], picture.shape[0]), (self._width, self._height)
        if extent == box:
            return picture
        width, height = fitted(extent, box)
        left, top = centred((width, height), box)
        barred = np.zeros((self._height, self._width, 3), np.uint8)
        barred[top : top + height, left : left + width] = cv2.resize(picture, (width, height))
        return barred
