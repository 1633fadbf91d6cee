"""A scripted camera, in the place of OpenCV's capture and of the system's list of cameras."""

import threading
import time
from types import SimpleNamespace

import cv2
import cv2_enumerate_cameras
import numpy as np

from tests.support.clips import scene

MJPG, YUYV = (cv2.VideoWriter.fourcc(*code) for code in ("MJPG", "YUYV"))


class ScriptedCamera:
    """Change its attributes at any time. `state` is working, busy, unplugged, failing, empty or hung."""

    def __init__(self, name="Desk Webcam", number=0, size=(96, 64), modes=(MJPG, YUYV)):
        self.name, self.number, self.size, self.modes = name, number, size, modes
        self.state = "working"
        self.picture = lambda: scene(self.frames, self.size)
        self.frames = 0
        self.captures = []
        self.unblock = threading.Event()


class _Capture:
    def __init__(self, camera):
        self.camera = camera
        self.is_open = camera is not None and camera.state not in ("busy", "unplugged")
        self.asked, self.thread = {}, threading.current_thread()
        if self.is_open:
            camera.captures.append(self)

    def isOpened(self):  # noqa: N802
        return self.is_open

    def set(self, key, value):
        self.asked[key] = value

    def get(self, key):
        compressed = self.asked.get(cv2.CAP_PROP_FOURCC) == MJPG and MJPG in self.camera.modes
        encoding, rate = (MJPG, 30) if compressed else (YUYV, 10)
        return float({cv2.CAP_PROP_FOURCC: encoding, cv2.CAP_PROP_FPS: rate}[key])

    def read(self):
        time.sleep(1 / self.get(cv2.CAP_PROP_FPS))
        match self.camera.state:
            case "hung":
                self.camera.unblock.wait()
            case "failing":
                raise cv2.error("The JPEG is damaged.")
            case "empty":
                return True, np.zeros((0, 0, 3), np.uint8)
            case "working":
                self.camera.frames += 1
                return True, self.camera.picture()
        return False, None

    def release(self):
        self.is_open = False


def plug_in(*cameras, patch=setattr):
    """`patch` is monkeypatch.setattr in a test's own process."""

    def listing(interface):
        present = (camera for camera in cameras if camera.state != "unplugged")
        return [SimpleNamespace(index=c.number, name=c.name, path=f"/dev/camera{c.number}") for c in present]

    def capture(number, interface):
        return _Capture(next((camera for camera in cameras if camera.number == number), None))

    patch(cv2_enumerate_cameras, "enumerate_cameras", listing)
    patch(cv2, "VideoCapture", capture)
