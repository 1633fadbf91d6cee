"""What a user writes about a model, in a TOML file or in options. Every key is checked; none is required."""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from pathlib import Path
from typing import Any, get_args

from vulcam.errors import ModelError
from vulcam.models.card import FORMAT_VERSION, Fit, Head

CardSettings = dict[str, Any]
# A file, one KEY=VALUE line, a mapping with a file's keys, or several of those, of which the later ones win.
CardSource = str | os.PathLike[str] | Mapping[str, Any] | Iterable[str | os.PathLike[str] | Mapping[str, Any]]


def _is_colour(value: Any, is_allowed: Callable[[float], bool] = isfinite) -> bool:
    values = value if isinstance(value, list | tuple) and len(value) == 3 else [value]
    return all(isinstance(v, int | float) and not isinstance(v, bool) and is_allowed(v) for v in values)


def _is_list(value: Any, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(type(item) is kind for item in value)


def _is_numbers(value: Any) -> bool:
    values = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(each, int | float) and abs(each) < 2**63 for each in values)


def _one_of(*choices: object) -> tuple[str, Callable[[Any], bool]]:
    return " or ".join(map(repr, choices)), lambda value: value in choices


_ACRONYMS = ("channel_order", "layout")  # often written in capitals
_KEYS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "version": (f"{FORMAT_VERSION}; a later one needs a newer Vulcam", lambda value: value == FORMAT_VERSION),
    "layout": _one_of("nhwc", "nchw"),
    "channel_order": _one_of("rgb", "bgr"),
    "mean": ("a number, or a list of three", _is_colour),
    "std": ("a positive number, or a list of three", lambda value: _is_colour(value, lambda v: 0 < v < 1e9)),
    "size": ("[width, height]", lambda value: _is_list(value, int) and len(value) == 2 and min(value) > 0),
    "stride": ("a positive whole number", lambda value: type(value) is int and value > 0),
    "alignment": _one_of("corners", "centres"),
    "scores": _one_of("logits", "probabilities"),
    "labels": ("a list of names", lambda value: _is_list(value, str)),
    "person_class": ("a label, or a channel number", lambda value: type(value) in (int, str)),
    "half_is_safe": ("true or false", lambda value: isinstance(value, bool)),
    "family": ("the name of a family of models", lambda value: isinstance(value, str)),
    # A file can hold only the name. It is looked up among installed packages, and is never a path.
    "decoder": ("the name of a registered decoder", lambda value: isinstance(value, str) or callable(value)),
    "fit": _one_of(*get_args(Fit)),
    "padding": ("a grey level from 0 to 255", lambda value: type(value) is int and 0 <= value <= 255),
    "nms": (
        "an IoU between 0 and 1, or false",
        lambda value: value is False or (type(value) is float and 0 < value < 1),
    ),
    "outputs": (
        f"a table that gives an output's name for any of {', '.join(get_args(Head))}",
        lambda value: (
            isinstance(value, Mapping)
            and all(head in get_args(Head) and isinstance(name, str) for head, name in value.items())
        ),
    ),
    "state": (
        "a table that gives, for an input, the name of the output that feeds it",
        lambda value: isinstance(value, Mapping) and _is_list([*value, *value.values()], str),
    ),
    "constants": (
        "a table that gives, for an input, a number or a list of numbers",
        lambda value: isinstance(value, Mapping) and all(map(_is_numbers, value.values())),
    ),
}
_TABLES = ("outputs", "state", "constants")


def read_settings(source: CardSource) -> CardSettings:
    if isinstance(source, Mapping):
        return _checked(source, "the card")
    if isinstance(source, str) and "=" in source and not source.lower().endswith(".toml"):
        return _checked(_parse_option(source), "the card option")
    if isinstance(source, str | os.PathLike):
        return _checked(_read_file(Path(source)), f"the card {source}")
    merged: CardSettings = {}
    for settings in map(read_settings, source):
        tables = {key: {**merged.get(key, {}), **settings.get(key, {})} for key in _TABLES}
        merged |= settings | {key: table for key, table in tables.items() if table}
    return merged


def _read_file(path: Path) -> CardSettings:
    try:
        if settings := tomllib.loads(path.read_text(encoding="utf-8-sig")):
            return settings
    except OSError as error:
        raise ModelError(f"the card {path} cannot be read ({error.strerror}); check its path") from None
    except UnicodeDecodeError:
        raise ModelError(f"the card {path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ModelError(f"the card {path} is not valid TOML: {error}; correct that line") from None
    raise ModelError(f"the card {path} is empty; write it or remove it")


def _parse_option(option: str) -> CardSettings:
    """`mean=[1, 2, 3]` or `outputs.person=mask`. A shell eats quotes, so text needs none."""
    key, _, text = (part.strip() for part in option.partition("="))
    table, _, name = key.partition(".")
    if name and table in _TABLES:
        return {table: {name: _parse_value(text) if table == "constants" else text.strip("\"'")}}
    return {key: _parse_value(text)}


def _parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _checked(settings: Mapping[str, Any], where: str) -> CardSettings:
    settings = {key: str(value).lower() if key in _ACRONYMS else value for key, value in settings.items()}
    for key, value in settings.items():
        if key not in _KEYS:
            raise ModelError(f"{where} has the unknown key {key!r}; the keys are {', '.join(_KEYS)}")
        expected, is_valid = _KEYS[key]
        if not is_valid(value):
            raise ModelError(f"{where} has {key} = {value!r}; it must be {expected}")
    return settings
