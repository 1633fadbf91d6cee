"""Every effect, as one record. The command line reads this at its start, so it imports nothing heavy."""

from collections.abc import Collection
from typing import Literal, NamedTuple

JOINTED_KINDS = ("poses", "hands", "faces")


class Effect(NamedTuple):
    """An effect of lines, dots and labels also needs a function in effects/overlays.py."""

    #: The outputs that it shows, as far as the models give them. With none of them, it requires the first.
    shows: tuple[str, ...] = ()
    #: Those that it shows instead, where the models give none of the others.
    otherwise: tuple[str, ...] = ()
    #: One that hides something is never drawn from another frame's findings, and never ends by accident.
    hides: Literal["room", "heads"] | None = None


#: In the order in which they are drawn, whatever the order in which they are given.
EFFECTS = {
    "blur": Effect(("mask",), hides="room"),
    "replace": Effect(("mask",), hides="room"),
    "transparent": Effect(("mask",), hides="room"),
    "mask": Effect(("mask",)),
    "classes": Effect(("classes",)),
    "parts": Effect(("parts",)),
    "people": Effect(("people",)),
    "anonymise": Effect(hides="heads"),
    "skeleton": Effect(JOINTED_KINDS),
    "angles": Effect(("poses",), otherwise=("hands", "faces")),  # A hand's would crowd out a body's.
    "boxes": Effect(("objects",), otherwise=JOINTED_KINDS),
    "avatar": Effect(("poses",), otherwise=("hands", "faces")),
}
HIDING_EFFECTS = tuple(name for name, effect in EFFECTS.items() if effect.hides)
BACKDROPS = tuple(name for name, effect in EFFECTS.items() if effect.hides == "room")


def backdrop_among(effects: Collection[str]) -> str | None:
    """The effect that hides the room. Of several, the one that shows least of it."""
    return next((name for name in reversed(BACKDROPS) if name in effects), None)
