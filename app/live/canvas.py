"""A glfw window without rendercanvas's event loop, which would draw on a timer and take over Ctrl-C."""

import logging
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

# imgui_bundle ships a glfw library of its own, and must come first for the process to hold only one.
import imgui_bundle  # noqa: F401  # isort: skip
import glfw
from rendercanvas.glfw import GlfwRenderCanvas

from vulcam.backends.choice import DRIVER_HINT, Choice, choose
from vulcam.backends.device.adapters import adapters, is_opengl
from vulcam.backends.device.gpu import Gpu
from vulcam.errors import DeviceError, OutputError

logger = logging.getLogger(__name__)

_INSTEAD = "To go without a window, add --no-window with --osc, --json or -o."
_LARGEST_SHARE = 0.85  # of the screen, for a new window


def require_display() -> None:
    with warnings.catch_warnings(action="ignore", category=glfw.GLFWError):
        if not glfw.init():
            raise DeviceError(f"There is no display to open a window on. {_INSTEAD}")


def drawing_gpu(choice: Choice) -> Gpu:
    """The network's own GPU if it can draw in a window. With OpenGL, trying that would abort the process."""
    if choice.gpu and not is_opengl(choice.gpu.device.adapter):
        return choice.gpu
    for number, adapter in enumerate(adapters()):
        if not is_opengl(adapter) and (gpu := choose("auto", number).gpu):
            return gpu
    raise DeviceError(f"A window needs Vulkan, Metal or Direct3D 12. {DRIVER_HINT} {_INSTEAD}")


class Canvas(GlfwRenderCanvas):  # type: ignore[misc]
    def __init__(self, title: str, aspect: float) -> None:
        self.select_loop(None)
        # Waiting for the screen's refresh would stall every output while the window is hidden.
        super().__init__(title=title, size=None, vsync=False)
        #: When the window last got the keyboard's focus, by `time.perf_counter`.
        self.focused_at = -math.inf
        glfw.set_window_focus_callback(self._window, self._on_focus)
        self._windowed: tuple[int, int, int, int] | None = None
        width, height = max(720 * aspect, 640), 720
        if monitor := glfw.get_primary_monitor():
            *_, room_across, room_down = glfw.get_monitor_workarea(monitor)
            scale = glfw.get_window_size(self._window)[0] / self.get_logical_size()[0]
            shrink = min(1, _LARGEST_SHARE * min(room_across / width, room_down / height) / scale)
            width, height = width * shrink, height * shrink
        self.set_logical_size(width, height)

    def format_for(self, gpu: Gpu) -> str:
        """The surface's format. It is never sRGB, which would gamma-encode pictures a second time."""
        try:
            preferred: str = self.get_wgpu_context().get_preferred_format(gpu.device.adapter)
        except RuntimeError:
            self.close()
            raise OutputError(
                f"{gpu.name} cannot draw on this display. Choose another GPU with --adapter. {_INSTEAD}"
            ) from None
        return preferred.removesuffix("-srgb")

    @property
    def is_minimised(self) -> bool:
        return bool(self._is_minimized)

    @property
    def fullscreen(self) -> bool:
        return self._windowed is not None

    @fullscreen.setter
    def fullscreen(self, wanted: bool) -> None:
        if wanted and not self._windowed and glfw.get_monitors():
            self._windowed = (*self._position(), *glfw.get_window_size(self._window))
            monitor = min(glfw.get_monitors(), key=self._distance)
            mode = glfw.get_video_mode(monitor)
            # Work may go on on another screen.
            glfw.set_window_attrib(self._window, glfw.AUTO_ICONIFY, False)
            glfw.set_window_monitor(self._window, monitor, 0, 0, *mode.size, mode.refresh_rate)
        elif self._windowed and not wanted:
            no_monitor: Any = None  # glfw's stubs do not allow it.
            glfw.set_window_monitor(self._window, no_monitor, *self._windowed, glfw.DONT_CARE)
            self._windowed = None

    def on_drop(self, handler: Callable[[list[str]], None]) -> None:
        """It gets the paths of files that are dropped on the window."""
        callback: Any = lambda window, paths: handler(paths)  # noqa: E731 (glfw's stubs give C's arguments)
        glfw.set_drop_callback(self._window, callback)

    def poll(self) -> None:
        """Run the handlers of waiting events."""
        try:
            self._process_events()
        except UnicodeDecodeError:  # glfw decodes a dropped file's path before any handler sees it.
            logger.error("That file's path is not UTF-8. Rename it, or choose it in the Background menu.")

    def _on_focus(self, window: object, is_focused: int) -> None:
        if is_focused:
            self.focused_at = time.perf_counter()

    def _on_size_change(self, *event: object) -> None:
        # The base draws once for each event. A drag can queue hundreds, of which only the last is still true.
        if glfw.get_framebuffer_size(self._window) != self.get_physical_size():
            super()._on_size_change(*event)

    def _position(self) -> tuple[int, int]:
        with warnings.catch_warnings(action="ignore", category=glfw.GLFWError):  # Wayland does not tell.
            x, y = glfw.get_window_pos(self._window)
        return x, y

    def _distance(self, monitor: Any) -> float:
        """From the window's centre to a screen, and 0 if it is on it."""
        left, top, width, height = glfw.get_monitor_workarea(monitor)
        x, y = (
            start + side / 2
            for start, side in zip(self._position(), glfw.get_window_size(self._window), strict=True)
        )
        return float(max(left - x, x - left - width, top - y, y - top - height, 0))
