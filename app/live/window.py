"""The window's loop: draw each picture as soon as it is finished, with the panel over it."""

import logging
import time
from collections.abc import Callable
from functools import partial
from math import ceil, sqrt
from typing import Any

from imgui_bundle import imgui
from wgpu.utils.imgui import ImguiRenderer

from vulcam.app.live.canvas import Canvas
from vulcam.app.live.controls import Controls
from vulcam.app.live.figures import RecentMessages, draw_figures, draw_names, draw_status
from vulcam.app.live.grid import grid_of
from vulcam.app.live.keys import press
from vulcam.app.live.labels import draw_tags, tags_for
from vulcam.app.live.panel import draw_panel
from vulcam.app.live.picture import PicturePainter
from vulcam.app.live.theme import apply_theme
from vulcam.app.supervisor import hand_over
from vulcam.backends.device.gpu import Gpu
from vulcam.errors import VulcamError
from vulcam.pipeline.live.meter import Meter
from vulcam.pipeline.result import Result

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1 / 60
_IDLE_REDRAW_SECONDS = 0.2
_LIVELY_SECONDS = 0.25  # After input, the panel takes a few frames to settle.


class Window:
    def __init__(self, controls: Controls, gpu: Gpu) -> None:
        self._controls, self._session, self._gpu = controls, controls.session, gpu
        source = self._session.source
        self._sources, self._aspect = self._session.sources, source.size[0] / source.size[1]
        count = len(self._sources)
        name = source.name if count == 1 else f"{count} sources"
        columns = ceil(sqrt(count))
        title = f"Vulcam - {name}".encode(errors="replace").decode()
        self._canvas = Canvas(title, self._aspect * columns / ceil(count / columns))
        # Redrawing for every frame of every source would take the pipeline's time, and nobody would see it.
        self._least_interval = 0.0 if count == 1 else _POLL_SECONDS
        self._context = self._canvas.get_wgpu_context()
        # Pictures are gamma-encoded already, and an sRGB surface would encode them again.
        surface_format = self._context.get_preferred_format(gpu.device.adapter).removesuffix("-srgb")
        with gpu.submitting:
            self._context.configure(device=gpu.device, format=surface_format)
        self._painter = PicturePainter(gpu, surface_format)
        self._overlay = ImguiRenderer(gpu.device, self._canvas)
        self._overlay.set_gui(self._lay_out)
        apply_theme()
        self._messages, self._shown = RecentMessages(), Meter()
        self._result: Result | None = None
        self._painted: list[Result | None] = []  # by source; their labels must not come from a later frame
        self._actions: list[Callable[[], None]] = []
        self._last_draw = self._last_input = 0.0
        if count > 1:  # Which source opened first is chance, so it must not decide this.
            controls.flips_view = False
        self._cursor, self._is_menu_open = "default", False
        self._handed_over = self._session.switcher.running
        self._canvas.add_event_handler(self._on_key, "key_down")
        inputs = ("key_down", "pointer_move", "pointer_down", "pointer_up", "wheel", "resize")
        self._canvas.add_event_handler(self._on_input, *inputs, order=-100)  # before the panel takes them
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

    def _on_key(self, event: dict[str, Any]) -> None:
        # Keys with these belong to the desktop, and an open menu has all others, Esc above all.
        if not {"Control", "Alt", "Meta"} & set(event["modifiers"]) and not self._is_menu_open:
            self._actions.append(partial(press, self._controls, event["key"]))

    def _on_input(self, event: dict[str, Any]) -> None:
        self._last_input = time.perf_counter()

    def _act(self) -> None:
        while self._actions:
            try:
                self._actions.pop(0)()
            except VulcamError as error:
                logger.error("%s", error)

    def _hand_over_changes(self) -> None:
        """A room that was hidden with a key must stay hidden when a crash starts the command again."""
        if (running := self._session.switcher.running) != self._handed_over:
            hand_over(running)
            self._handed_over = running

    def _follow_controls(self) -> None:
        self._canvas.fullscreen = self._controls.fullscreen
        cursor = "none" if self._controls.fullscreen and not self._controls.shows_panel else "default"
        if cursor != self._cursor:
            self._cursor = cursor
            self._canvas.set_cursor(cursor)

    def _needs_drawing(self) -> bool:
        now = time.perf_counter()
        return not self._canvas.is_minimised and (
            self._session.latest is not self._result
            or now - self._last_input < _LIVELY_SECONDS
            or now - self._last_draw > _IDLE_REDRAW_SECONDS
        )

    def _draw(self) -> None:
        """The canvas also calls this by itself, while the window is being resized."""
        previous, self._result = self._result, self._session.latest
        self._last_draw = time.perf_counter()
        # This may reconfigure the surface, which wgpu cannot survive while another thread submits.
        with self._gpu.submitting:
            target = self._context.get_current_texture()
        cells = grid_of(len(self._sources), (target.width, target.height), self._aspect)
        self._painted = [self._session.latest_by_source.get(name) for name in self._sources]
        self._painter.draw(target, cells, self._painted, self._controls.flips_view)
        self._overlay.render()
        if self._result and self._result is not previous and self._result.arrival is not None:
            self._shown.add(time.perf_counter() - self._result.arrival)

    def _lay_out(self) -> None:
        room, resolved = imgui.get_io().display_size, self._session.switcher.pipeline._resolved
        view = {"flipped": self._controls.flips_view, "shows_ids": self._controls.shows_ids}
        cells = grid_of(len(self._sources), (int(room.x), int(room.y)), self._aspect)
        for result, cell in zip(self._painted, cells, strict=True):
            if result:
                draw_tags(tags_for(result, resolved, cell, **view))
        if len(self._sources) > 1:
            draw_names(self._sources, cells)
        if self._controls.shows_figures:
            draw_figures(self._session, self._shown)
        draw_status(self._controls, self._messages)
        if self._controls.shows_panel:
            self._actions += draw_panel(self._controls)
        self._is_menu_open = self._controls.shows_panel and imgui.is_popup_open(
            "", imgui.PopupFlags_.any_popup
        )
