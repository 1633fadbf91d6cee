"""How the panel and the figures look: dark glass with one warm accent."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from imgui_bundle import imgui

Colour = tuple[float, float, float, float]

ACCENT: Colour = (1.0, 0.45, 0.2, 1.0)
FAINT: Colour = (0.62, 0.64, 0.69, 1.0)
ALARM: Colour = (1.0, 0.3, 0.3, 1.0)
WHITE: Colour = (1.0, 1.0, 1.0, 1.0)
MARGIN = 14
PANEL_WIDTH = 258
LABEL_WIDTH = 84
_GLASS: Colour = (0.07, 0.075, 0.095, 0.88)

_COLOURS: dict[Colour, tuple[str, ...]] = {
    _GLASS: ("window_bg",),
    (0.16, 0.168, 0.2, 1.0): ("popup_bg",),
    (0.94, 0.95, 0.97, 1.0): ("text",),
    FAINT: ("text_disabled",),
    (1, 1, 1, 0.09): ("frame_bg", "button", "header", "separator"),
    (1, 1, 1, 0.17): ("frame_bg_hovered", "button_hovered", "header_hovered", "scrollbar_grab"),
    (1, 1, 1, 0.24): ("frame_bg_active", "button_active", "header_active"),
    (*ACCENT[:3], 0.6): ("slider_grab", "slider_grab_active"),
    (0, 0, 0, 0): ("border", "scrollbar_bg"),
}
_FLOATING = (
    imgui.WindowFlags_.no_title_bar
    | imgui.WindowFlags_.no_move
    | imgui.WindowFlags_.always_auto_resize
    | imgui.WindowFlags_.no_nav
    | imgui.WindowFlags_.no_focus_on_appearing
)


def apply_theme() -> None:
    font = files("imgui_bundle") / "assets" / "fonts" / "Roboto" / "Roboto-Regular.ttf"
    imgui.get_io().fonts.add_font_from_file_ttf(str(font), 15)
    style = imgui.get_style()
    style.window_rounding = 10
    style.frame_rounding = style.popup_rounding = 5
    style.grab_rounding = 3
    style.grab_min_size = style.scrollbar_size = 8
    style.window_padding = imgui.ImVec2(14, 12)
    style.frame_padding = imgui.ImVec2(8, 4)
    style.item_spacing = imgui.ImVec2(6, 6)
    for colour, names in _COLOURS.items():
        for name in names:
            style.set_color_(getattr(imgui.Col_, name), colour)


@contextmanager
def card(name: str, across: float, down: float, *, takes_input: bool = False) -> Iterator[None]:
    """A box that fits its content, anchored in the window: 0 is left or top, and 1 is right or bottom."""
    room = imgui.get_io().display_size
    place = (MARGIN + across * (room.x - 2 * MARGIN), MARGIN + down * (room.y - 2 * MARGIN))
    imgui.set_next_window_pos(place, pivot=(across, down))
    imgui.set_next_window_size_constraints((0, 0), (max(room.x - 2 * MARGIN, 1), max(room.y - 2 * MARGIN, 1)))
    imgui.begin(name, flags=_FLOATING | (0 if takes_input else imgui.WindowFlags_.no_inputs))
    try:
        yield
    finally:
        imgui.end()


def label(text: str, colour: Colour | None = None, size: float = 0) -> None:
    """Shows `text` as it is. It may hold a file's name, in which `%` and `##` must mean nothing."""
    imgui.push_font(None, size)
    imgui.push_style_color(imgui.Col_.text, colour or imgui.get_style_color_vec4(imgui.Col_.text))
    imgui.text_unformatted(printable(text))
    imgui.pop_style_color()
    imgui.pop_font()


def field(name: str) -> str:
    """Put a label on the left, and return the id of the widget that fills the rest of the panel's line."""
    imgui.align_text_to_frame_padding()
    label(name)
    imgui.same_line(imgui.get_style().window_padding.x + LABEL_WIDTH)
    imgui.set_next_item_width(PANEL_WIDTH - LABEL_WIDTH)
    return f"##{name}"


def printable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which imgui and glfw refuse."""
    return text.encode(errors="replace").decode()


def opaque(colour: int) -> int:
    """imgui's number for 0xRRGGBB."""
    return imgui.IM_COL32(colour >> 16, colour >> 8 & 255, colour & 255, 255)


def tail(path: str, length: int) -> str:
    """Of a path that is too long, the end tells most."""
    return path if len(path) <= length else f"…{path[-length:]}"
