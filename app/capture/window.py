"""The window of `vulcam live --cameras`: the 3D view, which the mouse turns, beside the cameras' pictures."""

from collections.abc import Mapping
from typing import Any

from imgui_bundle import imgui

from vulcam.app.live.controls import Controls
from vulcam.app.live.labels import draw_names, paint
from vulcam.app.live.theme import MARGIN, PANEL_WIDTH, opaque
from vulcam.app.live.window import Window
from vulcam.backends.device.gpu import Gpu
from vulcam.models.geometry import Extent, scaled
from vulcam.pipeline.live.grid import Cell
from vulcam.pipeline.result import Result
from vulcam.pipeline.room.drawing import GROUND
from vulcam.pipeline.room.montage import Pane, cells_for
from vulcam.pipeline.room.orbit import Orbit
from vulcam.pipeline.room.session import RoomSession

_PANEL_ROOM = PANEL_WIDTH + 4 * MARGIN
_ZOOM_A_NOTCH, _WHEEL_NOTCH = 1.2, 100  # The second is what rendercanvas counts for one.


class RoomWindow(Window):
    _MOUSE: Mapping[str, str] = {
        "Drag": "Turn the 3D view",
        "Right drag": "Move it",
        "Wheel": "Zoom",
        "Double click": "Reset it",
        "Drop a file": "Background",
    }

    def __init__(self, controls: Controls, gpu: Gpu) -> None:
        assert isinstance(controls.session, RoomSession)
        self._room_session, self._montage = controls.session, controls.session.montage
        self._panes: list[Pane] = []
        self._dragged_from: tuple[float, float] | None = None
        super().__init__(controls, gpu)
        events = ("pointer_move", "wheel", "double_click")
        self._canvas.add_event_handler(self._on_pointer, *events, order=-100)  # before the panel takes them

    def _first_aspect(self) -> float:
        return 2.0

    def _on_button(self, event: dict[str, Any]) -> None:
        point = event["x"], event["y"]
        is_drag = event["event_type"] == "pointer_down" and self._is_free(point)
        self._dragged_from = point if is_drag else None

    def _on_pointer(self, event: dict[str, Any]) -> None:
        point, orbit = (event["x"], event["y"]), self._montage.orbit
        if event["event_type"] == "pointer_move":
            if self._dragged_from:
                right, down = point[0] - self._dragged_from[0], point[1] - self._dragged_from[1]
                self._montage.orbit = (orbit.turned if 1 in event["buttons"] else orbit.moved)(right, down)
                self._dragged_from = point
        elif self._is_free(point):
            is_wheel = event["event_type"] == "wheel"
            zoom = _ZOOM_A_NOTCH ** (-event["dy"] / _WHEEL_NOTCH) if is_wheel else 0
            self._montage.orbit = orbit.zoomed(zoom) if is_wheel else Orbit()

    def _extent(self) -> Extent:
        """What the panel leaves, in the units of the pointer. Half of a small window, at least."""
        width, height = map(int, self._canvas.get_logical_size())
        return max(width - _PANEL_ROOM * self._controls.shows_panel, width // 2, 1), max(height, 1)

    def _pictures(self, extent: Extent) -> tuple[list[Cell], list[Result | None]]:
        if take := self._room_session.take:
            view = {"flips_views": self._controls.flips_view, "shows_ids": self._controls.shows_ids}
            self._panes = self._montage.panes(take, self._extent(), **view)
        scale = extent[1] / self._extent()[1]  # A dense screen has several pixels to a unit.
        cells = [
            Cell(int(left * scale), int(top * scale), scaled(size, scale))
            for (left, top, size), _, _ in self._panes
        ]
        # Rounding must not take a cell over the edge, which the GPU would refuse.
        cells = [Cell(x, y, (min(w, extent[0] - x), min(h, extent[1] - y))) for x, y, (w, h) in cells]
        return cells, [
            pane.view if min(cell.size) > 0 else None for pane, cell in zip(self._panes, cells, strict=True)
        ]

    def _draw_over_pictures(self) -> None:
        if not self._panes:  # Show which source is being waited for.
            draw_names(self._sources, cells_for(len(self._sources), self._aspect, self._extent())[1:])
            return
        imgui.get_background_draw_list().add_rect_filled((0, 0), self._panes[0].cell.size, opaque(GROUND))
        for pane in self._panes:
            paint(pane.draw, pane.cell)
