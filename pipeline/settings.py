"""Every setting of a Pipeline, as one record: its keyword, default, check and command-line option.

The command line reads this at its start, so it imports nothing heavy.
"""
# ruff: noqa: RUF009 (`setting` gives a dataclass field)

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, Literal, Self, TypeVar

from vulcam.backends.choice import BACKENDS, PRECISIONS
from vulcam.errors import UsageError
from vulcam.pipeline.effect_table import EFFECTS, HIDING_EFFECTS, backdrop_among
from vulcam.pipeline.measuring.joints import named_joints, parse_angles, parse_counts

MAPS = ("mask", "parts", "people", "classes")
OUTPUTS = ("poses", *MAPS, "objects", "hands", "faces")
QUALITIES = ("plain", "refined", "best")
BLUR_STRENGTHS = (0.25, 4.0)
NO_DETECTOR = NO_EFFECT = "none"
MOST_POSES, MOST_OBJECTS = 100, 1000
SIZES = range(33, 2050)

T = TypeVar("T")
Size = int | tuple[int, int]
Names = Collection[str]  # or one name; a `Settings` holds a tuple


@dataclass(frozen=True)
class Setting:
    """All that the command line, settings files, resume records and the window know of a setting."""

    default: Any
    help: str  # of its option. With none, it has no option, and no key in a settings file.
    flag: str = ""  # by default its name with dashes
    metavar: str | None = None
    between: tuple[float, float] | None = None  # its least and greatest value. If they are ints, so is it.
    choices: tuple[str, ...] = ()
    multiple: bool = False  # whether it is a list, whose option can be repeated
    parse: Callable[[Any], Any] = lambda value: value  # checks further, and gives the value that is held
    path: Literal["file", "folder", "model"] | None = None  # what it may name, relative to a settings file
    #: What a new value changes: only the picture, what is found, the compiled networks, or the pipeline.
    changes: Literal["picture", "findings", "networks", "pipeline"] = "findings"
    #: Whether `--resume` compares it. Models are compared by their content, and any device may finish a run.
    is_recorded: bool = True
    #: Whether a settings file may hold it. One that shows what is hidden must be asked for each time.
    is_saved: bool = True

    def checked(self, name: str, value: Any) -> Any:
        if value is None and self.default in (None, ()):
            return self.default
        if isinstance(self.default, bool) and value not in (True, False):
            raise UsageError(f"{name} must be true or false, not {value!r}.")
        if self.between:
            low, high = self.between
            kind, noun = (Integral, "whole number") if isinstance(high, int) else (Real, "number")
            if not (isinstance(value, kind) and low <= float(value) <= high):
                raise UsageError(f"{name} must be a {noun} from {low:g} to {high:g}, not {value!r}.")
        if self.choices:
            names = _names(name.removesuffix("s"), value if self.multiple else [value], self.choices)
            value = names if self.multiple else value
        return self.parse(value)


def setting(default: T, help: str = "", **details: Any) -> T:
    """A field of `Settings`. The details are those of a `Setting`."""
    return field(default=default, metadata={"setting": Setting(default, help, **details)})


def check_count(name: str, value: object) -> None:
    if not isinstance(value, int) or value < 1:
        raise UsageError(f"{name} must be a whole number from 1 up, not {value!r}.")


def _listed(given: object) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _names(noun: str, given: object, known: Collection[str]) -> tuple[str, ...]:
    names = _listed(given)
    for name in names:
        if name not in tuple(known):
            raise UsageError(f"There is no {noun} {name!r}. Choose from {', '.join(known)}.")
    return tuple(name for name in known if name in names)


def _effects(names: tuple[str, ...]) -> tuple[str, ...]:
    """`NO_EFFECT` asks for the picture with nothing drawn on it, so it is kept only where it stands alone."""
    spelled = [name.replace("anonymize", "anonymise") for name in names]
    return tuple(name for name in EFFECTS if name in spelled) or names


def _size(given: object) -> Size:
    text = "x".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    sides = [int(side) for side in re.split("[xX]", text)] if re.fullmatch(r"\d+([xX]\d+)?", text) else []
    if not sides or any(side not in SIZES for side in sides):
        raise UsageError(f"size must be N or WxH, with sides from {SIZES[0]} to {SIZES[-1]}, not {given!r}.")
    return sides[0] if len(sides) == 1 else (sides[0], sides[1])


def _id(given: object) -> int:
    if isinstance(given, bool) or not re.fullmatch(r"[1-9][0-9]{0,17}", str(given)):
        raise UsageError(f"A person's id is a whole number from 1 up, not {given!r}.")
    return int(str(given))


def _classes(given: object) -> tuple[str | int, ...] | None:
    return tuple(int(each) if isinstance(each, Integral) else str(each) for each in _listed(given)) or None


_OF_MODELS: dict[str, Any] = {"changes": "pipeline", "is_recorded": False}
_OF_OUTPUTS: dict[str, Any] = {"multiple": True, "is_recorded": False}  # They follow from a run's files.


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checked, and immutable. None means the model's own default; docs/python.md says more of each."""

    outputs: Names | None = setting(None, choices=OUTPUTS, **_OF_OUTPUTS)
    #: Whether results hold `everyone`, even if nothing else needs people's ids. A click in the window does.
    tracks_people: bool = setting(False, changes="picture", is_recorded=False)
    #: Whether results hold `bodies`, the people as the rig solves them. The effect `avatar` implies it.
    rig: bool = setting(False, changes="picture", is_recorded=False)
    #: Whether the default model's poses have all of its keypoints, and not COCO's alone.
    all_keypoints: bool = setting(False, is_recorded=False)
    pictures: Names | None = setting(None, choices=("bgr", "i420", "gpu"), changes="picture", **_OF_OUTPUTS)
    detector: Any = setting(
        None, "What finds people for a model of one person, and for effects that hide. --card and --decoder "
        "are not for it.", metavar="NAME|PATH|none", path="model", **_OF_MODELS)
    decoder: Any = setting(
        None, "What turns your own model's outputs into detections.", metavar="FILE.py:NAME|NAME",
        **_OF_MODELS)
    size: Size | None = setting(
        None, "The network input's long side, or both of its sides.", metavar="N|WxH", parse=_size,
        changes="networks")
    quality: str = setting(
        "refined", "plain decodes as the model's makers do. best is slower, for sport and for small people.",
        choices=QUALITIES, changes="networks")
    max_poses: int = setting(100, "The most people to find in a frame.", between=(1, MOST_POSES))
    max_objects: int = setting(100, "The most objects to find in a frame.", between=(1, MOST_OBJECTS))
    classes: Collection[str | int] | None = setting(
        None, "Keep only such objects.", flag="--class", metavar="LABEL|ID", multiple=True, parse=_classes)
    single: bool = setting(False, "Keep only the most prominent person, and stay with them.")
    person: int | None = setting(
        None, "Keep only the person with this id, which --effect boxes shows.", metavar="ID", parse=_id,
        changes="picture")
    uncover: int | None = setting(
        None, "Under anonymise, leave the person with this id bare. For one input.", metavar="ID", parse=_id,
        changes="picture", is_saved=False)
    min_score: float | None = setting(
        None, "Drop what scores less. 0 turns all filtering off.  [default: the model's own]",
        between=(0.0, 1.0))
    mask_threshold: float = setting(
        0.4, "The probability from which a pixel is a person.", between=(1e-6, 1 - 1e-6))
    smooth: bool = setting(True, "Steady keypoints and masks over time.")
    slow: float = setting(
        1.0, "By how much the footage is slowed down. All times are then real ones.", metavar="FACTOR",
        between=(0.01, 1000.0))
    angle: Names = setting(
        (), "Measure a joint, such as left_knee or trunk, for --csv, --plot and -o.", metavar="JOINT|all",
        multiple=True, parse=parse_angles, changes="picture", is_recorded=False)
    count: Names = setting(
        (), "Count a joint's repetitions, by these thresholds in degrees, or else by the person's range.",
        metavar="JOINT[:LOW:HIGH]", multiple=True, parse=parse_counts, changes="picture", is_recorded=False)
    height: float | None = setting(
        None, "How tall the person is, for an avatar's scale.  [default: a typical adult]", metavar="METRES",
        between=(0.5, 2.75), changes="picture")
    fov: float | None = setting(
        None, "The lens's angle across the picture's long side.  [default: a typical webcam]",
        metavar="DEGREES", between=(5.0, 150.0), changes="picture")
    mirror: bool = setting(False, "Flip every output left to right.", changes="picture")
    effect: Names = setting(
        (), "What to draw, or how to hide the room or heads: see docs/effects.md.", multiple=True,
        choices=(*EFFECTS, "anonymize", NO_EFFECT), parse=_effects, changes="picture")
    background: Any = setting(
        None, "What replaces the room.", metavar="COLOUR|IMAGE|VIDEO", path="file", changes="picture")
    blur_strength: float = setting(
        1.0, "How far the room is blurred, from 0.25 to 4.", between=BLUR_STRENGTHS, changes="picture")
    cover: str = setting(
        "fill", "What anonymise puts over a head.", choices=("fill", "pixelate", "blur"), changes="picture")
    feather: float | None = setting(
        None, "How soft people's edges are, from 0 to 1.  [default: the model's own]", between=(0.0, 1.0),
        changes="picture")
    stride: int | None = setting(
        None, "Which variant of a catalogue model: 8, 16 or 32. Smaller is finer.", between=(1, 1024),
        **_OF_MODELS)
    model_dir: str | PathLike[str] | None = setting(
        None, "Where catalogue models are kept.", path="folder", **_OF_MODELS)
    card: Any = setting(
        None, "Describe your own model: a TOML card, or one of its keys, such as std=255.",
        metavar="FILE|KEY=VALUE", multiple=True, path="file", **_OF_MODELS)
    backend: str = setting("auto", "What runs the network.", choices=BACKENDS, **_OF_MODELS)
    adapter: str | int | None = setting(
        None, "Which GPU, as `vulcam devices` lists them.", metavar="NUMBER|NAME", **_OF_MODELS)
    precision: str = setting(
        "auto", "`auto` takes f16 where the model is known to bear it.", choices=PRECISIONS,
        changes="pipeline")
    # fmt: on

    def __post_init__(self) -> None:
        for name, record in SETTINGS.items():
            object.__setattr__(self, name, record.checked(name, getattr(self, name)))

    @property
    def hiding(self) -> set[str]:
        """Those of its effects that hide something."""
        return {*self.effects} & {*HIDING_EFFECTS}

    @property
    def wants_rig(self) -> bool:
        return self.rig or "avatar" in self.effects

    @property
    def joints(self) -> tuple[str, ...]:
        """Those that `angle` or `count` names."""
        return named_joints(self.angle, self.count)

    def max_count(self, kind: str) -> int:
        """How many things of a kind a result may hold."""
        if kind == "objects":
            return self.max_objects
        return self.max_poses * (2 if kind == "hands" else 1)

    def changed(self, **changes: Any) -> Self:
        """Return a copy with `changes` made and checked. `effects` is another name for `effect`."""
        if "effects" in changes and "effect" in changes:
            raise UsageError("effects and effect are the same setting. Give only one of them.")
        changes = {"effect" if name == "effects" else name: value for name, value in changes.items()}
        _names("setting", changes, vars(self))
        return replace(self, **changes)

    @property
    def effects(self) -> Names:
        """What is drawn. A background given with no effect to hide the room means `replace`."""
        implied = self.background is not None and not backdrop_among(self.effect)
        return ("replace",) * implied + tuple(name for name in self.effect if name != NO_EFFECT)


SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Settings)}
FIXED_SETTINGS = tuple(name for name, each in SETTINGS.items() if each.changes == "pipeline")
