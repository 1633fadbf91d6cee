"""The keys of the window. The panel's list of them is made from this table."""

from collections.abc import Callable
from typing import NamedTuple

from vulcam.app.live.controls import Controls


class KeyBinding(NamedTuple):
    """Related keys. The action is given the controls and which of the keys was pressed."""

    names: tuple[str, ...]
    purpose: str
    action: Callable[[Controls, int], None]


_EFFECTS = (
    *("skeleton", "mask", "parts", "people", "blur"),
    *("replace", "anonymise", "angles", "boxes", "transparent"),
)
_STEPS = -1, 1  # of a pair of keys

KEYS = (
    KeyBinding(
        tuple("1234567890"), "Effects", lambda controls, key: controls.press_effect_key(_EFFECTS[key])
    ),
    KeyBinding(("backspace",), "Show the room", lambda controls, _: controls.hide_room(None)),
    KeyBinding(("delete",), "Show faces", lambda controls, _: controls.show_faces()),
    KeyBinding(("b", "n"), "Model: back, next", lambda controls, key: controls.models.step(_STEPS[key])),
    KeyBinding(("-", "="), "Network size", lambda controls, key: controls.step_size(_STEPS[key])),
    KeyBinding((",", "."), "Minimum score", lambda controls, key: controls.step_min_score(_STEPS[key])),
    KeyBinding(("[", "]"), "Mask threshold", lambda controls, key: controls.step_mask_threshold(_STEPS[key])),
    KeyBinding(("t",), "Smoothing", lambda controls, _: controls.toggle_smoothing()),
    KeyBinding(("l",), "Slicing", lambda controls, _: controls.toggle_slicing()),
    KeyBinding((" ",), "Pause", lambda controls, _: controls.toggle_pause()),
    KeyBinding(("s",), "Snapshot", lambda controls, _: controls.snapshot()),
    KeyBinding(("r",), "Record", lambda controls, _: controls.toggle_recording()),
    KeyBinding(("w",), "Save settings", lambda controls, _: controls.save_settings()),
    KeyBinding(("i",), "Ids", lambda controls, _: controls.toggle("shows_ids")),
    KeyBinding(("m",), "Flip the view", lambda controls, _: controls.toggle("flips_view")),
    KeyBinding(("f", "f11"), "Full screen", lambda controls, _: controls.toggle("fullscreen")),
    KeyBinding(("tab",), "Panel", lambda controls, _: controls.toggle("shows_panel")),
    KeyBinding(("h",), "Figures", lambda controls, _: controls.toggle("shows_figures")),
    KeyBinding(("escape", "q"), "Quit", lambda controls, _: controls.quit()),
)


def press(controls: Controls, key: str) -> None:
    for binding in KEYS:
        if key.lower() in binding.names:
            binding.action(controls, binding.names.index(key.lower()))


def spelled(binding: KeyBinding) -> str:
    if binding.names[0].isdigit():
        return f"{binding.names[0]} to {binding.names[-1]}"
    return "  ".join({" ": "Space", "escape": "Esc"}.get(name, name.title()) for name in binding.names)
