"""Settings in a TOML file, under the names of the command line's options."""

import os
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from vulcam.errors import UsageError
from vulcam.pipeline.settings import NO_DETECTOR, SETTINGS, Settings
from vulcam.pipeline.toml_files import reading_toml

PIPELINE_KEYS = tuple(name for name, each in SETTINGS.items() if each.help and each.is_saved)
KEYS = (
    *("model", *PIPELINE_KEYS, "osc", "osc_format", "vmc"),
    *("budget_ms", "camera_size", "camera_rate", "loop", "fullscreen", "virtual_camera"),
)
_LISTS = ("model", "osc", "vmc", *(name for name, each in SETTINGS.items() if each.multiple))
_PATHS = {"model": "model"} | {name: each.path for name, each in SETTINGS.items() if each.path}
_BACKSLASH_HINT = (
    "In double quotes a backslash is an escape: put a Windows path in 'single quotes', or use /."
)


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's values, checked. A path in it that exists beside the file means that one."""
    path = Path(path)
    with reading_toml(path):
        table = _parsed(path.read_text(encoding="utf-8-sig"))
        values = {key.replace("-", "_"): value for key, value in table.items()}
        values = {key: _checked(key, value, path.parent) for key, value in values.items()}
        Settings().changed(**{key: value for key, value in values.items() if key in PIPELINE_KEYS})
    return values


def write_settings(path: str | os.PathLike[str], values: Mapping[str, Any]) -> None:
    """Set these keys, and remove those that are None. The rest of a file stays, with its comments."""
    import tomlkit

    from vulcam.pipeline.sinks.file import partial_name, writing

    path = Path(path).resolve()
    with writing(path, ValueError):
        document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")
        for key, value in values.items():
            name = dashed if (dashed := key.replace("_", "-")) in document else key
            if value is None:
                document.pop(name, None)
            else:
                document[name] = _stored(key, value)
        partial_name(path).write_text(tomlkit.dumps(document), encoding="utf-8")
        partial_name(path).replace(path)


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1]
        if re.search(r'"[^"]*\\', line):
            raise UsageError(f"{error}. {_BACKSLASH_HINT}") from None
        raise


def _checked(key: str, value: Any, folder: Path) -> Any:
    if key in SETTINGS and not SETTINGS[key].is_saved:
        raise UsageError(
            f"{key} cannot stand in a settings file. Take its line out, and give --{key} each time."
        )
    if key not in KEYS:
        raise UsageError(f"There is no setting {key!r}. Choose from {', '.join(_like(key))}.")
    items = value if isinstance(value, list) and key in _LISTS else [value]
    if not all(isinstance(item, str if key in _PATHS else str | int | float) for item in items):
        raise UsageError(f"{key} cannot be {value!r}. Write it as on the command line, in quotes.")
    if "" in items:
        raise UsageError(f"{key} is empty. Give it a value, or take its line out.")
    if key in _PATHS:
        if any(re.search(r"[\x00-\x1f]", item) for item in items):  # "C:\new" holds a line break.
            raise UsageError(f"{key} holds a control character. {_BACKSLASH_HINT}")
        items = [_located(key, item, folder) for item in items]
    return items if key in _LISTS else items[0]


def _like(key: str) -> list[str]:
    return get_close_matches(key, KEYS) or list(KEYS)


def _stored(key: str, value: Any) -> Any:
    if key == "model" and isinstance(value, tuple | list) and len(value) == 1:
        return _stored(key, value[0])
    if isinstance(value, tuple | list):
        return [_stored(key, item) for item in value] if key in _LISTS else "x".join(map(str, value))
    if key in _PATHS:
        return _located(key, os.fspath(value), Path.cwd())
    return round(value, 4) if isinstance(value, float) else value


def _located(key: str, text: str, folder: Path) -> str:
    """An absolute path, if the text names the right kind of thing in the folder. Else it may be a name."""
    from vulcam.models.catalogue import ALIASES, CATALOGUE  # `--help` must not wait for these.
    from vulcam.models.loading import model_file

    is_model = _PATHS[key] == "model"
    if is_model and text in (*CATALOGUE, *ALIASES, NO_DETECTOR):  # as on the command line
        return text
    text = os.path.expanduser(text)  # noqa: PTH111 (Path's version raises for a name such as ~draft.jpg)
    path = (folder / text).absolute()
    is_there = os.path.isdir if _PATHS[key] == "folder" else os.path.isfile  # Path's raise for a long name.
    return str(path) if is_there(model_file(path) if is_model else path) else text
