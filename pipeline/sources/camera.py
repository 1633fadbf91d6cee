"""Cameras, through OpenCV."""

import threading
import time
from collections import deque
from typing import NamedTuple

import cv2
import cv2_enumerate_cameras
import numpy as np

from vulcam.errors import SourceError
from vulcam.pipeline.frame import Frame, Frames
from vulcam.pipeline.sources.live import LiveSource

# V4L2, DirectShow or AVFoundation. Numbers mean something only together with their interface.
_INTERFACE = cv2_enumerate_cameras.supported_backends[-1]
# Uncompressed frames do not fit through USB 2: at 720p most webcams then give 10 fps.
_FAST_ENCODING = cv2.VideoWriter.fourcc(*"MJPG")
# What `--virtual-camera` feeds on macOS and Windows. macOS numbers cameras by their ids, so it may be first.
_OWN_OUTPUT = "OBS Virtual Camera"
WAKING_SECONDS = 3.0  # for the first frame
GAP_SECONDS = 1.0  # for any other
# DirectShow answers with whatever rate was asked for, so there the rate is measured.
_ECHOES_RATE = _INTERFACE == cv2.CAP_DSHOW
_MEASURING_SECONDS = 0.5
_RATE_TOLERANCE = 0.1  # A measured rate this close to the one asked for is that one, with jitter.


class CameraInfo(NamedTuple):
    number: int
    name: str
    path: str


def list_cameras() -> list[CameraInfo]:
    found = cv2_enumerate_cameras.enumerate_cameras(_INTERFACE)
    return sorted(CameraInfo(camera.index, camera.name or "", camera.path or "") for camera in found)


def find_camera(text: str) -> CameraInfo | None:
    """The camera with this device path or this name, or else the first with `text` in its name."""
    cameras = list_cameras()
    exact = [camera for camera in cameras if text in (camera.path, camera.name)]
    return next(iter(exact or (c for c in cameras if text.casefold() in c.name.casefold())), None)


class Camera(LiveSource):
    """A camera by number or by part of its name; by default, the first. It may give another size or rate."""

    patience = 8.0

    def __init__(
        self,
        which: int | str | None = None,
        size: tuple[int, int] | None = None,
        rate: float | None = None,
        *,
        wait: bool = True,
    ) -> None:
        #: Its entry in `list_cameras`.
        self.info = _identify(which)
        super().__init__(self.info.name or f"camera {self.info.number}")
        self._request = (*(size or (1280, 720)), rate or 30)
        # macOS can ask the user's permission only from the main thread, so the first opening is done here.
        self._unused = [self._open(self.info.number)]
        self._arrivals: deque[float] = deque(maxlen=240)
        self._is_measured = threading.Event()
        self._start(wait)

    def wait_until_open(self) -> None:
        super().wait_until_open()
        if _ECHOES_RATE:  # Recordings and the virtual camera take the rate as soon as the camera is open.
            self._is_measured.wait(WAKING_SECONDS)

    def _connect(self) -> Frames:
        if not self._unused:
            self.info = self._found_again()
        capture = self._unused.pop() if self._unused else self._open(self.info.number)
        try:
            self._arrivals.clear()
            deadline = time.perf_counter() + WAKING_SECONDS
            while time.perf_counter() < deadline and not self._closed.is_set():
                if frame := self._read(capture):
                    if _ECHOES_RATE:
                        self._measure_rate(frame.timestamp)
                    yield frame
                    deadline = time.perf_counter() + GAP_SECONDS
                else:
                    time.sleep(0.01)
            raise SourceError(f"{self.name} gives no picture. Close any other program that is using it.")
        finally:
            capture.release()

    def _measure_rate(self, arrival: float) -> None:
        self._arrivals.append(arrival)
        times = list(self._arrivals)[2:]  # A camera that is waking gives its first frames unevenly.
        if times and (seconds := times[-1] - times[0]) >= _MEASURING_SECONDS:
            measured, asked = (len(times) - 1) / seconds, self._request[2]
            self.rate = asked if abs(measured / asked - 1) < _RATE_TOLERANCE else max(round(measured), 1)
            self._is_measured.set()

    def _read(self, capture: cv2.VideoCapture) -> Frame | None:
        try:
            succeeded, picture = capture.read()
        except cv2.error:  # a damaged JPEG, for one
            return None
        if not succeeded or picture is None or not picture.size:
            return None
        if picture.ndim == 2:  # infrared
            picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
        return Frame((np.asarray(picture),), timestamp=self._now())

    def _found_again(self) -> CameraInfo:
        """Find the camera again by its name, since plugging cameras in and out changes their numbers."""
        if not self.info.name:
            return self.info
        namesakes = [camera for camera in list_cameras() if camera.name == self.info.name]
        if not namesakes:
            raise SourceError(f"{self.name} is unplugged.")
        return min(namesakes, key=lambda camera: camera.number != self.info.number)

    def _open(self, number: int) -> cv2.VideoCapture:
        # OpenCV would print several lines of its own at every attempt.
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        try:
            capture = cv2.VideoCapture(number, _INTERFACE)
        finally:
            cv2.utils.logging.setLogLevel(level)
        if not capture.isOpened():
            capture.release()
            raise SourceError(self._opening_error())
        width, height, rate = self._request
        # V4L2 needs the encoding before the size. DirectShow forgets it at each change, so it comes last too.
        capture.set(cv2.CAP_PROP_FOURCC, _FAST_ENCODING)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        capture.set(cv2.CAP_PROP_FPS, rate)
        if capture.get(cv2.CAP_PROP_FOURCC) != _FAST_ENCODING:
            capture.set(cv2.CAP_PROP_FOURCC, _FAST_ENCODING)
        self.rate = max(capture.get(cv2.CAP_PROP_FPS), 0) or rate
        code = (int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little")
        self.encoding = code.decode() if code.strip().isalnum() else ""
        return capture

    def _opening_error(self) -> str:
        if self.info.name:  # On macOS, OpenCV asks for permission and fails without awaiting the answer.
            return f"{self.name} is busy or not allowed. Allow it, or close what is using it, and try again."
        if list_cameras():
            return f"There is no {self.name}. `vulcam devices` lists the cameras."
        return "No camera was found. Connect one, or play a file instead: vulcam live clip.mp4"


def _identify(which: int | str | None) -> CameraInfo:
    if isinstance(which, str):
        if camera := find_camera(which):
            return camera
        raise SourceError(f"No camera is called {which!r}. `vulcam devices` lists them.")
    if not 0 <= (which or 0) < 100:  # OpenCV reads the hundreds as an interface.
        raise SourceError(f"There is no camera {which}. `vulcam devices` lists the cameras.")
    listed = (camera for camera in list_cameras() if which in (None, camera.number))
    return min(listed, key=lambda camera: camera.name == _OWN_OUTPUT, default=CameraInfo(which or 0, "", ""))
