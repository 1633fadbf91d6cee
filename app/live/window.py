"""The window's loop: draw each picture as soon as it is finished, with the panel over it."""

import logging
import time
from collections.abc import Mapping
from functools import partial
from math import ceil, dist, inf, sqrt
from typing import Any

from imgui_bundle import imgui
from wgpu.utils.imgui import ImguiRenderer

from vulcam.app.live.canvas import Canvas
from vulcam.app.live.controls import Action, Controls
from vulcam.app.live.figures import RecentMessages, draw_figures, draw_status
from vulcam.app.live.keys import press
from vulcam.app.live.labels import draw_everyone, draw_names, draw_tags, tags_for
from vulcam.app.live.panel import draw_panel
from vulcam.app.live.picture import PicturePainter
from vulcam.app.live.theme import apply_theme, printable
from vulcam.app.supervisor import hand_over
from vulcam.backends.device.gpu import Gpu
from vulcam.errors import VulcamError
from vulcam.models.geometry import Extent
from vulcam.pipeline.live.grid import Cell, Viewport, grid_of
from vulcam.pipeline.live.meter import Meter
from vulcam.pipeline.result import Result

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1 / 60
_IDLE_REDRAW_SECONDS = 0.2
_AFTER_INPUT_SECONDS = 0.25  # After input, the panel takes a few frames to settle.
_FOCUS_SECONDS = 0.2  # A press this soon after the focus came is the one that brought it.
_DOUBLE_CLICK_SECONDS = 0.4
_CLICK_SLACK = 6  # pixels that the pointer may move while the button is down


class Window:
    #: What the mouse does, for the list of keys.
    _MOUSE: Mapping[str, str] = {"Click": "Keep one person", "Drop a file": "Background"}

    def __init__(self, controls: Controls, gpu: Gpu) -> None:
        self._controls, self._session, self._gpu = controls, controls.session, gpu
        self._source = source = self._session.source
        self._sources, self._aspect = self._session.sources, source.size[0] / source.size[1]
        count = len(self._sources)
        self._canvas = Canvas(self._title(), self._first_aspect())
        # Redrawing for every frame of every source would take the pipeline's time, and nobody would see it.
        self._least_interval = 0.0 if count == 1 else _POLL_SECONDS
        self._context = self._canvas.get_wgpu_context()
        surface_format = self._canvas.format_for(gpu)
        with gpu.submitting:
            self._context.configure(device=gpu.device, format=surface_format)
        self._painter = PicturePainter(gpu, surface_format)
        self._overlay = ImguiRenderer(gpu.device, self._canvas)
        self._overlay.set_gui(self._lay_out)
        apply_theme()
        self._messages, self._shown = RecentMessages(), Meter()
        self._result: Result | None = None
        self._painted: list[Result | None] = []  # by source; their labels must not come from a later frame
        self._pressed_at: tuple[float, float] | None = None  # on the picture, while the button is down
        self._last_press = -inf
        self._actions: list[Action] = []
        self._last_draw = self._last_input = 0.0
        if count > 1:  # Which source opened first is chance, so it must not decide this.
            controls.flips_view = False
        self._cursor, self._is_menu_open = "default", False
        self._handed_over = self._choices()
        self._canvas.add_event_handler(self._on_key, "key_down")
        self._canvas.add_event_handler(self._on_button, "pointer_down", "pointer_up", order=-100)
        inputs = ("key_down", "pointer_move", "pointer_down", "pointer_up", "wheel", "resize")
        self._canvas.add_event_handler(self._on_input, *inputs, order=-100)  # before the panel takes them
        self._canvas.on_drop(lambda paths: self._actions.append(partial(controls.drop, paths)))
        self._canvas.request_draw(self._draw)

    def run(self) -> None:
        """Until the user closes it or the session ends."""
        logging.getLogger("vulcam").addHandler(self._messages)
        try:
            while self._session.wait(_POLL_SECONDS):
                time.sleep(max(self._last_draw + self._least_interval - time.perf_counter(), 0))
                self._canvas.poll()
                self._act()
                self._hand_over_changes()
                if self._canvas.get_closed() or self._controls.wants_to_quit:
                    return
                self._follow_controls()
                if self._needs_drawing():
                    self._canvas.force_draw()
        finally:
            logging.getLogger("vulcam").removeHandler(self._messages)
            self._canvas.close()

    def _first_aspect(self) -> float:
        """The new window's width over its height."""
        columns = ceil(sqrt(count := len(self._sources)))
        return self._aspect * columns / ceil(count / columns)

    def _title(self) -> str:
        name = self._source.name if len(self._sources) == 1 else f"{len(self._sources)} sources"
        return printable(f"Vulcam - {name}")

    def _on_key(self, event: dict[str, Any]) -> None:
        # Keys with these belong to the desktop, and an open menu has all others, Esc above all.
        if not {"Control", "Alt", "Meta"} & set(event["modifiers"]) and not self._is_menu_open:
            self._actions.append(partial(press, self._controls, event["key"]))

    def _on_button(self, event: dict[str, Any]) -> None:
        """Pass on deliberate clicks on the picture alone, since one may show people who were hidden."""
        now, point, pressed_at = time.perf_counter(), (event["x"], event["y"]), self._pressed_at
        self._pressed_at = None
        if event["button"] != 1:
            return
        if event["event_type"] == "pointer_down":
            is_stray = (
                now - self._canvas.focused_at < _FOCUS_SECONDS
                or now - self._last_press < _DOUBLE_CLICK_SECONDS
            )
            self._last_press = now
            if not is_stray and self._is_free(point):
                self._pressed_at = point
        elif pressed_at and dist(point, pressed_at) <= _CLICK_SLACK and self._result:
            place = self._viewport(self._result)
            if in_picture := place.to_picture(*point):
                self._actions.append(partial(self._controls.click, in_picture))

    def _is_free(self, point: tuple[float, float]) -> bool:
        """Whether neither an open menu nor the panel takes the pointer there."""
        # imgui's own answer is from its last frame, when a quick pointer was still elsewhere.
        panel = imgui.internal.find_window_by_name("panel")
        is_on_panel = self._controls.shows_panel and panel is not None and panel.rect().contains(point)
        return not (self._is_menu_open or is_on_panel)

    def _viewport(self, result: Result) -> Viewport:
        """Of a picture that has the window to itself, in the units of the pointer and the panel."""
        width, height = map(int, self._canvas.get_logical_size())
        cell = Cell(0, 0, (width, height))
        return Viewport.of((result.width, result.height), cell, self._controls.flips_view)

    def _on_input(self, event: dict[str, Any]) -> None:
        self._last_input = time.perf_counter()

    def _act(self) -> None:
        while self._actions:
            try:
                self._actions.pop(0)()
            except VulcamError as error:
                logger.error("%s", error)

    def _hand_over_changes(self) -> None:
        """After a crash, a hidden room must stay hidden, and a camera that was left must stay off."""
        if (choices := self._choices()) != self._handed_over:
            hand_over(choices)
            self._handed_over = choices

    def _choices(self) -> tuple[object, ...]:
        """The model, the settings, and the camera if it is the only source."""
        return *self._session.switcher.running, self._controls.camera if len(self._sources) == 1 else None

    def _follow_controls(self) -> None:
        if (source := self._session.source) is not self._source:
            if type(source) is not type(self._source):
                self._controls.reset_view()
            self._source = source
            self._canvas.set_title(self._title())
        self._canvas.fullscreen = self._controls.fullscreen
        cursor = "none" if self._controls.fullscreen and not self._controls.shows_panel else "default"
        if cursor != self._cursor:
            self._cursor = cursor
            self._canvas.set_cursor(cursor)

    def _needs_drawing(self) -> bool:
        now = time.perf_counter()
        return not self._canvas.is_minimised and (
            self._session.latest is not self._result
            or now - self._last_input < _AFTER_INPUT_SECONDS
            or now - self._last_draw > _IDLE_REDRAW_SECONDS
        )

    def _draw(self) -> None:
        """The canvas also calls this by itself, while the window is being resized."""
        previous, self._result = self._result, self._session.latest
        self._last_draw = time.perf_counter()
        # This may reconfigure the surface, which wgpu cannot survive while another thread submits.
        with self._gpu.submitting:
            target = self._context.get_current_texture()
        cells, self._painted = self._pictures((target.width, target.height))
        self._painter.draw(target, cells, self._painted, self._controls.flips_view)
        self._overlay.render()
        if self._result and self._result is not previous and self._result.arrival is not None:
            self._shown.add(time.perf_counter() - self._result.arrival)

    def _pictures(self, extent: Extent) -> tuple[list[Cell], list[Result | None]]:
        """The cells of a window with so many pixels, and what each is to show."""
        cells, by_source = grid_of(len(self._sources), extent, self._aspect), self._session.latest_by_source
        return cells, [self._result] if len(cells) == 1 else [*map(by_source.get, self._sources)]

    def _draw_over_pictures(self) -> None:
        room, resolved = imgui.get_io().display_size, self._session.switcher.pipeline._resolved
        view = {"flipped": self._controls.flips_view, "shows_ids": self._controls.shows_ids}
        cells = grid_of(len(self._sources), (int(room.x), int(room.y)), self._aspect)
        for result, cell in zip(self._painted, cells, strict=True):
            if result:
                draw_tags(tags_for(result, resolved, cell, **view))
        if len(self._sources) > 1:
            draw_names(self._sources, cells)
        elif self._result and self._session.picker.is_away and self._controls.shows_ids:
            draw_everyone(self._result, self._viewport(self._result))

    def _lay_out(self) -> None:
        self._draw_over_pictures()
        if self._controls.shows_figures:
            draw_figures(self._session, self._shown)
        draw_status(self._controls, self._messages)
        if self._controls.shows_panel:
            self._actions += draw_panel(self._controls, self._MOUSE)
        self._is_menu_open = self._controls.shows_panel and imgui.is_popup_open(
            "", imgui.PopupFlags_.any_popup
        )
