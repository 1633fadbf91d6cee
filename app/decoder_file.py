"""`--decoder FILE.py:NAME`: a function from a file of the user's own."""

import importlib.util
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import click
from click.core import ParameterSource

from vulcam.errors import ModelError

_MODULE = "vulcam_decoder"


def decoder_from(given: str | None) -> Any:
    """The function that `--decoder` names, or the text itself if it is a registered decoder's name.

    Only the command line may name a file. A settings file is passed around, and must stay data.
    """
    file, _, name = (given or "").rpartition(":")
    is_typed = click.get_current_context().get_parameter_source("decoder") is ParameterSource.COMMANDLINE
    if given and is_typed and given.lower().endswith(".py"):
        raise ModelError(f"Name the function too: --decoder {given}:NAME")
    if not (is_typed and file.lower().endswith(".py")):
        return given
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise ModelError(f"The decoder's file {file} is not there. Check the path.")
    try:
        module = _import_file(path)
    except Exception as error:
        problem = " ".join(f"{type(error).__name__}: {error}".split())
        raise ModelError(f"The decoder's file {file} cannot be imported ({problem}). Correct it.") from error
    if not callable(function := getattr(module, name, None)):
        raise ModelError(f"{file} has no function called {name!r}. Check the name.")
    return function


def decoder_importer() -> Callable[[], object] | None:
    """What another process must call before it can unpickle the decoder, if that came from a file."""
    module = sys.modules.get(_MODULE)
    return partial(_import_file, Path(module.__file__)) if module and module.__file__ else None


def _import_file(path: Path) -> ModuleType:
    sys.path.append(str(path.parent))  # It may import its neighbours, as a script can.
    spec = importlib.util.spec_from_file_location(_MODULE, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[_MODULE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
