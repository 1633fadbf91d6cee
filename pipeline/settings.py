"""Every keyword of a Pipeline, with its default and its check. Importing this loads nothing heavy."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self

from vulcam.errors import UsageError

MAPS = ("mask", "parts", "people", "classes")
OUTPUTS = ("poses", *MAPS, "objects", "hands", "faces")
QUALITIES = ("plain", "refined", "best")
# In the order in which they are drawn, whatever the order in which they are given.
EFFECTS = (
    "blur",
    "replace",
    "transparent",
    "mask",
    "classes",
    "parts",
    "people",
    "anonymise",
    "skeleton",
    "angles",
    "boxes",
)
HIDING_EFFECTS = ("blur", "replace", "transparent")
EFFECT_ALIASES = {"anonymize": "anonymise"}
BLUR_STRENGTHS = (0.25, 4.0)
PICTURES = ("bgr", "i420", "gpu")
# These choose the network and the device, so a running pipeline cannot change them.
FIXED_SETTINGS = ("stride", "backend", "adapter", "precision", "model_dir", "card", "decoder", "detector")
NO_DETECTOR = NO_EFFECT = "none"
MOST_POSES = 100
MOST_OBJECTS = 1000
SIZES = range(33, 2050)

Size = int | tuple[int, int]


@dataclass(frozen=True)
class Settings:
    """Lists may be given as any iterable or as one name, and `size` also as "N" or "WxH"."""

    outputs: tuple[str, ...] | None = None  # None: poses and mask, or what the named models give
    private_outputs: tuple[str, ...] = ()  # kinds that a sink needs; results hold them in `private`
    stride: int | None = None
    size: Size | None = None  # the network's long side, or (width, height); None: the model's default
    backend: str = "auto"
    adapter: str | int | None = None
    precision: str = "auto"
    quality: str = "refined"
    max_poses: int = MOST_POSES
    single: bool = False
    min_score: float | None = None  # 0 turns all filtering off; None: each model's own
    mask_threshold: float = 0.4
    smooth: bool = True
    mirror: bool = False
    effect: tuple[str, ...] = ()
    # A colour (a name, "#rrggbb" or a (B, G, R) tuple), a picture or video file, or a BGR array.
    background: Any = None
    # The forms of the finished picture. None: "bgr", if there is an effect.
    pictures: tuple[str, ...] | None = None
    model_dir: str | PathLike[str] | None = None
    card: Any = None  # as for load_model
    decoder: Any = None  # likewise
    detector: Any = None  # a model that finds the boxes for a model of one person, or "none"
    classes: tuple[str, ...] | None = None  # the labels of the objects to keep; None: all
    max_objects: int = 100
    blur_strength: float = 1.0  # 1 blurs the room by 1/64 of the long side
    # From 0, a hard edge, to 1, the mask's whole soft edge. None: the model's own.
    feather: float | None = None

    def __post_init__(self) -> None:
        normal = {
            "outputs": None if self.outputs is None else _names("output", self.outputs, OUTPUTS),
            "pictures": None if self.pictures is None else _names("picture form", self.pictures, PICTURES),
            "private_outputs": _names("output", self.private_outputs, OUTPUTS),
            "effect": _effect_names(self.effect),
            "size": None if self.size is None else _size(self.size),
            "classes": tuple(map(str, _listed(self.classes))) or None if self.classes is not None else None,
        }
        for name, value in normal.items():
            object.__setattr__(self, name, value)
        _names("quality", [self.quality], QUALITIES)
        for name, most in (("max_poses", MOST_POSES), ("max_objects", MOST_OBJECTS)):
            if not isinstance(value := getattr(self, name), Integral) or not 1 <= int(value) <= most:
                raise UsageError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")
        if self.min_score is not None and not (isinstance(self.min_score, Real) and 0 <= self.min_score <= 1):
            raise UsageError(f"min_score must be a number from 0 to 1, not {self.min_score!r}.")
        if not isinstance(self.mask_threshold, Real) or not 0 < self.mask_threshold < 1:
            raise UsageError(f"mask_threshold must be a number between 0 and 1, not {self.mask_threshold!r}.")
        ranges = {"blur_strength": BLUR_STRENGTHS} | ({} if self.feather is None else {"feather": (0, 1)})
        for name, (least, greatest) in ranges.items():
            if not isinstance(value := getattr(self, name), Real) or not least <= float(value) <= greatest:
                raise UsageError(f"{name} must be a number from {least:g} to {greatest:g}, not {value!r}.")
        for name in ("single", "smooth", "mirror"):
            if getattr(self, name) not in (True, False):
                raise UsageError(f"{name} must be true or false, not {getattr(self, name)!r}.")

    def most(self, kind: str) -> int:
        """How many things of a kind a result may hold."""
        if kind == "objects":
            return self.max_objects
        return (1 if self.single else self.max_poses) * (2 if kind == "hands" else 1)

    def changed(self, **changes: Any) -> Self:
        """Return a copy with `changes` made and checked."""
        _names("setting", changes, tuple(field.name for field in fields(self)))
        return replace(self, **changes)

    @property
    def effects(self) -> tuple[str, ...]:
        """What is drawn. A background given with no effect to hide the room means `replace`."""
        implied = self.background is not None and not hiding_effect(self.effect)
        return ("replace",) * implied + tuple(name for name in self.effect if name != NO_EFFECT)


def hiding_effect(effects: tuple[str, ...]) -> str | None:
    """The effect that hides the room. Of several, the one that shows least of it."""
    return next((effect for effect in reversed(HIDING_EFFECTS) if effect in effects), None)


def _effect_names(given: object) -> tuple[str, ...]:
    """ "none" asks for the picture with nothing drawn on it, so it is kept only where it stands alone."""
    names = _names("effect", map(_unaliased, _listed(given or ())), (*EFFECTS, NO_EFFECT))
    return tuple(name for name in names if name != NO_EFFECT) or names


def _unaliased(effect: object) -> object:
    return EFFECT_ALIASES.get(effect, effect) if isinstance(effect, str) else effect


def _listed(given: object) -> list[object]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _names(kind: str, given: object, known: tuple[str, ...]) -> tuple[str, ...]:
    names = _listed(given)
    for name in names:
        if name not in known:
            raise UsageError(f"There is no {kind} {name!r}. Choose from {', '.join(known)}.")
    return tuple(name for name in known if name in names)


def _size(given: object) -> Size:
    text = "x".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    sides = [int(side) for side in re.split("[xX]", text)] if re.fullmatch(r"\d+([xX]\d+)?", text) else []
    if not sides or any(side not in SIZES for side in sides):
        raise UsageError(f"size must be N or WxH, with sides from {SIZES[0]} to {SIZES[-1]}, not {given!r}.")
    return sides[0] if len(sides) == 1 else (sides[0], sides[1])
