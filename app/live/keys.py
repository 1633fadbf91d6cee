"""The keys of the window. The panel's list of them is made from this table."""

from collections.abc import Callable
from typing import NamedTuple

from vulcam.app.live.controls import OVERLAYS, Controls


class Keys(NamedTuple):
    """Related keys. The action is given the controls and which of the keys was pressed."""

    names: tuple[str, ...]
    purpose: str
    action: Callable[[Controls, int], None]


_EFFECTS = (*OVERLAYS, "blur", "replace")

KEYS = (
    Keys(tuple("123456"), "Effects", lambda controls, key: controls.toggle_effect(_EFFECTS[key])),
    Keys(("b", "n"), "Model: back, next", lambda controls, key: controls.step_model(2 * key - 1)),
    Keys(("-", "="), "Network size", lambda controls, key: controls.step_size(2 * key - 1)),
    Keys((",", "."), "Minimum score", lambda controls, key: controls.step_min_score(2 * key - 1)),
    Keys(("[", "]"), "Mask threshold", lambda controls, key: controls.step_mask_threshold(2 * key - 1)),
    Keys(("t",), "Smoothing", lambda controls, _: controls.change(smooth=not controls.settings.smooth)),
    Keys(("l",), "Slicing", lambda controls, _: controls.toggle_slicing()),
    Keys((" ",), "Pause", lambda controls, _: controls.toggle_pause()),
    Keys(("s",), "Snapshot", lambda controls, _: controls.snapshot()),
    Keys(("r",), "Record", lambda controls, _: controls.toggle_recording()),
    Keys(("w",), "Save settings", lambda controls, _: controls.save_settings()),
    Keys(("m",), "Flip the view", lambda controls, _: controls.toggle("flips_view")),
    Keys(("f", "f11"), "Full screen", lambda controls, _: controls.toggle("fullscreen")),
    Keys(("tab",), "Panel", lambda controls, _: controls.toggle("shows_panel")),
    Keys(("h",), "Figures", lambda controls, _: controls.toggle("shows_figures")),
    Keys(("escape", "q"), "Quit", lambda controls, _: setattr(controls, "wants_to_quit", True)),
)


def press(controls: Controls, key: str) -> None:
    for keys in KEYS:
        if key.lower() in keys.names:
            keys.action(controls, keys.names.index(key.lower()))


def spelled(keys: Keys) -> str:
    return "  ".join({" ": "Space", "escape": "Esc"}.get(name, name.title()) for name in keys.names)
