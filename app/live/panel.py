"""The control panel. It is drawn afresh from the session's state every time, and keeps none of its own."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from imgui_bundle import imgui

from vulcam.app.live.controls import OFFERED_SIZES, THRESHOLD_RANGE, Action, Controls
from vulcam.app.live.keys import KEYS, spelled
from vulcam.app.live.menus import background_menu, camera_menu, model_menu, plain_menu
from vulcam.app.live.models import SHAPES
from vulcam.app.live.theme import ACCENT, FAINT, LABEL_WIDTH, PANEL_WIDTH, card, field, label
from vulcam.pipeline.settings import BLUR_STRENGTHS, MAPS, QUALITIES

_BACKGROUND_COLOURS = ("#00b140", "#0047bb", "#15171c", "#f2f2f2")


def draw_panel(controls: Controls, mouse: Mapping[str, str]) -> list[Action]:
    """Return what the user asked for. It is done later, since an error would leave a half-drawn panel."""
    panel = _Panel(controls)
    with card("panel", 1, 0, takes_input=True):
        panel.title(mouse)
        panel.network()
        panel.picture()
        panel.detection()
        panel.buttons()
    return panel.actions


class _Panel:
    def __init__(self, controls: Controls) -> None:
        self.actions: list[Action] = []
        self._controls, self._settings = controls, controls.settings

    def title(self, mouse: Mapping[str, str]) -> None:
        label("Vulcam", ACCENT, 20)
        if self._settings.person:  # Here nothing moves when it comes and goes.
            imgui.same_line(imgui.get_cursor_start_pos().x + LABEL_WIDTH)
            if imgui.button("Show everyone"):
                self.actions.append(self._controls.session.picker.show_everyone)
        imgui.same_line(imgui.get_cursor_start_pos().x + PANEL_WIDTH - imgui.calc_text_size("Keys").x)
        imgui.align_text_to_frame_padding()
        label("Keys", FAINT)
        if imgui.begin_item_tooltip():
            for name, purpose in [*((spelled(each), each.purpose) for each in KEYS), *mouse.items()]:
                label(name, ACCENT)
                imgui.same_line(120)
                label(purpose)
            imgui.end_tooltip()
        if len(self._controls.session.sources) == 1:
            self.actions += camera_menu(self._controls)

    def network(self) -> None:
        controls = self._controls
        _heading("NETWORK")
        self.actions += model_menu(controls.models)
        sizes = {str(side): partial(controls.change, size=side) for side in OFFERED_SIZES}
        size, is_free = controls.size
        imgui.begin_disabled(not is_free)
        self.actions += plain_menu(
            "Size", "x".join(map(str, size)) if isinstance(size, tuple) else str(size), sizes
        )
        imgui.end_disabled()
        qualities = {quality: partial(controls.change, quality=quality) for quality in QUALITIES}
        self.actions += plain_menu("Quality", self._settings.quality, qualities)

    def picture(self) -> None:
        controls = self._controls
        _heading("PICTURE")
        ids: tuple[str, bool, Action] = ("Ids", controls.shows_ids, partial(controls.toggle, "shows_ids"))
        shapes = self._effects(*SHAPES)
        self._row([*shapes[:3], ids])  # Four fill a row, so further shapes share the last.
        maps = [name for name in MAPS if name != "classes" or name in controls.models.offered]
        self._row(self._effects(*maps))
        rooms = {"Room": None, "Blur": "blur", "Replace": "replace", "Cut out": "transparent"}
        self._row([(n, controls.hiding == e, partial(controls.hide_room, e)) for n, e in rooms.items()])
        self._row([*self._effects("anonymise"), *shapes[3:]])
        if controls.hiding == "blur":
            strength = self._settings.blur_strength
            self._slider("Blur", strength, *BLUR_STRENGTHS, lambda v: controls.change(blur_strength=v))
        if controls.hiding:
            self._slider("Feather", controls.feather, 0, 1, lambda value: controls.change(feather=value))
        if controls.hiding == "replace":
            self.actions += background_menu(controls)
            for place, colour in enumerate(_BACKGROUND_COLOURS):
                red, green, blue = (level / 255 for level in bytes.fromhex(colour[1:]))
                size = (_cell(place, len(_BACKGROUND_COLOURS)), 16)
                if imgui.color_button(colour, (red, green, blue, 1), imgui.ColorEditFlags_.no_tooltip, size):
                    self.actions.append(partial(controls.hide_room, "replace", colour))

    def detection(self) -> None:
        controls, settings, session = self._controls, self._settings, self._controls.session
        _heading("DETECTION")
        self._slider("Min score", controls.min_score, 0, 1, lambda value: controls.change(min_score=value))
        self._slider(
            "Mask at", settings.mask_threshold, *THRESHOLD_RANGE, lambda v: controls.change(mask_threshold=v)
        )
        self._row(
            [
                ("Smoothing", settings.smooth, controls.toggle_smoothing),
                ("Slicing", bool(session.budget_ms), controls.toggle_slicing),
            ]
        )
        if session.budget_ms:
            self._slider("Budget ms", session.budget_ms, 0.5, 30, partial(setattr, session, "budget_ms"))

    def buttons(self) -> None:
        controls = self._controls
        _heading("CAPTURE")
        self._row(
            [
                ("Pause", controls.session.paused, controls.toggle_pause),
                ("Snapshot", False, controls.snapshot),
                ("Record", controls.is_recording, controls.toggle_recording),
            ]
        )
        self._row(
            [
                ("Full screen", controls.fullscreen, partial(controls.toggle, "fullscreen")),
                ("Save settings", False, controls.save_settings),
            ]
        )

    def _effects(self, *names: str) -> list[tuple[str, bool, Action]]:
        toggle = self._controls.toggle_effect
        return [(name.title(), name in self._settings.effect, partial(toggle, name)) for name in names]

    def _slider(self, name: str, value: float, low: float, high: float, use: Callable[[float], None]) -> None:
        changed, value = imgui.slider_float(
            field(name), value, low, high, "%.2f", imgui.SliderFlags_.no_input
        )
        if changed:
            self.actions.append(partial(use, round(value, 2)))

    def _row(self, buttons: Sequence[tuple[str, bool, Action]]) -> None:
        """Buttons of equal width: each one's name, whether it is lit, and what it does."""
        imgui.push_style_var_x(imgui.StyleVar_.frame_padding, 0)
        for place, (name, is_lit, action) in enumerate(buttons):
            lit = {imgui.Col_.button: 0.8, imgui.Col_.button_hovered: 1.0} if is_lit else {}
            for part, opacity in lit.items():
                imgui.push_style_color(part, (*ACCENT[:3], opacity))
            if imgui.button(name, (_cell(place, len(buttons)), 0)):
                self.actions.append(action)
            imgui.pop_style_color(len(lit))
        imgui.pop_style_var()


def _heading(text: str) -> None:
    imgui.dummy((PANEL_WIDTH, 1))
    label(text, FAINT, 12)


def _cell(place: int, count: int) -> float:
    """Move to one of `count` equal cells in a line, and return its width."""
    if place:
        imgui.same_line()
    return (PANEL_WIDTH - (count - 1) * imgui.get_style().item_spacing.x) / count
