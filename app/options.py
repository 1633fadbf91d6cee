"""Groups of options that commands share. One that is a setting arrives under its name in `Settings`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from vulcam.app.settings_file import read_settings
from vulcam.backends.choice import BACKENDS, PRECISIONS
from vulcam.errors import UsageError
from vulcam.pipeline.settings import EFFECT_ALIASES, EFFECTS, HIDING_EFFECTS, NO_EFFECT, QUALITIES, Settings

Command = TypeVar("Command", bound=Callable[..., Any])

_DEFAULTS = Settings()


def option_group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator that adds several options, in the order given."""

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _setting(flag: str, explanation: str, **details: Any) -> Callable[[Any], Any]:
    """An option whose default is that of the setting that it is named after."""
    default = getattr(_DEFAULTS, flag.split("/")[0].removeprefix("--").replace("-", "_"))
    return click.option(flag, default=default, show_default=bool(default), help=explanation, **details)


def _with_saved_hiding(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> tuple[str, ...]:
    """`--effect` replaces a settings file's effects, but those that hide something end only with "none"."""
    saved = context.default_map
    if not saved or context.get_parameter_source("effect") is not ParameterSource.COMMANDLINE:
        return given
    if NO_EFFECT in given:
        saved.pop("background", None)  # It would mean `replace`.
        return given
    effects = Settings(effect=saved.get("effect", ()), background=saved.get("background")).effects
    return *given, *(name for name in effects if name in (*HIDING_EFFECTS, "anonymise"))


_model_options = option_group(
    click.option(
        "--model",
        metavar="NAME|PATH",
        multiple=True,
        help="A name from `vulcam models`, or a file. Repeatable.  [default: tinypose for poses, "
        "bodypix for masks, selfie to hide the room, yolox-nano for objects]",
    ),
    _setting(
        "--detector",
        "What finds people for a model of one person, and for effects that hide. --card and --decoder "
        "are not for it.",
        metavar="NAME|PATH|none",
    ),
    _setting(
        "--decoder", "What turns your own model's outputs into detections.", metavar="FILE.py:NAME|NAME"
    ),
)

# How to load a model, for commands that name it in an argument as well.
model_options = option_group(
    _setting("--stride", "Which variant of a catalogue model: 8, 16 or 32. Smaller is finer.", type=int),
    _setting("--model-dir", "Where catalogue models are kept.", type=click.Path(file_okay=False)),
    _setting(
        "--card",
        "Describe your own model: a TOML card, or one of its keys, such as std=255. Repeatable.",
        metavar="FILE|KEY=VALUE",
        multiple=True,
    ),
)

size_option = _setting("--size", "The network input's long side, or both of its sides.", metavar="N|WxH")

engine_options = option_group(
    _setting("--backend", "What runs the network.", type=click.Choice(BACKENDS)),
    _setting("--adapter", "Which GPU, as `vulcam devices` lists them.", metavar="NUMBER|NAME"),
    _setting(
        "--precision", "`auto` takes f16 where the model is known to bear it.", type=click.Choice(PRECISIONS)
    ),
)

_pipeline_options = option_group(
    size_option,
    _setting(
        "--quality",
        "The published decoding, a better one from the same pass, or several passes.",
        type=click.Choice(QUALITIES),
    ),
    _setting("--max-poses", "The most people to find in a frame.", type=int),
    _setting("--max-objects", "The most objects to find in a frame.", type=int),
    click.option(
        "--class", "classes", metavar="NAME", multiple=True, help="Keep only such objects. Repeatable."
    ),
    _setting("--single", "Expect exactly one person.", is_flag=True),
    _setting(
        "--min-score",
        "Drop what scores less. 0 turns all filtering off.  [default: the model's own]",
        type=float,
    ),
    _setting("--mask-threshold", "The probability from which a pixel is a person.", type=float),
    _setting("--smooth/--no-smooth", "Steady keypoints and masks over time."),
    _setting("--mirror", "Flip every output left to right.", is_flag=True),
    _setting(
        "--effect",
        "What to draw, or how to hide the room or heads: see docs/effects.md. Repeatable.",
        type=click.Choice([*EFFECTS, *EFFECT_ALIASES, NO_EFFECT]),
        multiple=True,
        callback=_with_saved_hiding,
    ),
    _setting("--background", "What replaces the room.", metavar="COLOUR|IMAGE|VIDEO"),
    _setting("--blur-strength", "How far the room is blurred, from 0.25 to 4.", type=float),
    _setting(
        "--feather", "How soft people's edges are, from 0 to 1.  [default: the model's own]", type=float
    ),
)


def _use_as_defaults(context: click.Context, option: click.Parameter, path: Path | None) -> None:
    if path and path.is_fifo():  # The supervisor would drain it, and its child would run with no blur.
        raise UsageError(f"--config cannot read {path}, which is a pipe. Save the settings in a file.")
    if path:
        context.default_map = read_settings(path)
        context.meta["config"] = path


_config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=_use_as_defaults,
    help="Read settings from a TOML file. Options override it; only --effect none ends its hiding.",
)

_osc_options = option_group(
    click.option("--osc", metavar="HOST:PORT", multiple=True, help="Send poses as OSC messages. Repeatable."),
    click.option(
        "--osc-format",
        type=click.Choice(["vulcam", "normalised", "poseosc"]),
        default="vulcam",
        show_default=True,
        help="One message a person, with ids, in pixels or from 0 to 1; or PoseOSC's /poses/arr.",
    ),
)

# All that `run` and `live` have in common.
processing_options = option_group(
    _model_options, _pipeline_options, _osc_options, _config_option, model_options, engine_options
)
