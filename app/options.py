"""Groups of options that commands share. One that is a setting arrives under its name in `Settings`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from vulcam.app.settings_file import read_settings
from vulcam.errors import UsageError
from vulcam.pipeline.effect_table import HIDING_EFFECTS
from vulcam.pipeline.settings import NO_EFFECT, SETTINGS, Settings

Command = TypeVar("Command", bound=Callable[..., Any])

# The headings of --help, each with its options' names in order. An option that is under none joins the first.
_SECTIONS = {
    "Options": "output json csv effect model start end",
    "Following people": "single person smooth max_poses max_objects classes min_score",
    "Hiding rooms and heads": "background blur_strength feather mask_threshold cover uncover review mute",
    "Angles and repetitions": "angle count reps plot slow",
    "Avatars and motion capture": "vmc animation height fov cameras trc",
    "Other outputs": "virtual_camera osc osc_format masks mask_kind mot coco mirror overwrite resume",
    "Models": "quality size detector decoder card stride model_dir",
    "Hardware": "backend adapter precision budget_ms processes gpus ray",
}


def option_group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator that adds several options, in the order given."""

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


class SectionedCommand(click.Command):
    """Lists its many options under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        rows = {each.name: each.get_help_record(ctx) for each in options}
        sections = {
            title: [rows.pop(name, None) for name in names.split()] for title, names in _SECTIONS.items()
        }
        sections["Options"] += rows.values()
        for title, listed in sections.items():
            with formatter.section(title):
                formatter.write_dl([row for row in listed if row])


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
    return *given, *(name for name in effects if name in HIDING_EFFECTS)


def _setting_option(name: str) -> Callable[[Any], Any]:
    """The option that a record in `Settings` describes."""
    record, dashed = SETTINGS[name], name.replace("_", "-")
    kind: Any = None  # The default's, or else text.
    if record.choices:
        kind = click.Choice(record.choices)
    elif record.between:
        kind = type(record.between[1])
    elif record.path == "folder":
        kind = click.Path(file_okay=False)
    return click.option(
        record.flag or (f"--{dashed}/--no-{dashed}" if record.default is True else f"--{dashed}"),
        name,
        type=kind,
        default=record.default,
        show_default=bool(record.default),
        is_flag=isinstance(record.default, bool) or None,
        multiple=record.multiple,
        metavar=record.metavar,
        callback=_with_saved_hiding if name == "effect" else None,
        help=record.help + " Repeatable." * record.multiple,
    )


_model_option = click.option(
    "--model",
    metavar="NAME|PATH",
    multiple=True,
    help="A name from `vulcam models`, or a file. Repeatable.  [default: rtmpose-s for poses, "
    "bodypix for masks, selfie to hide the room, yolox-nano for objects]",
)

# How to load and run a model, for commands that name it in an argument.
model_options = option_group(*map(_setting_option, ("stride", "model_dir", "card")))
engine_options = option_group(*map(_setting_option, ("backend", "adapter", "precision")))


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
    help="Read settings from a TOML file. Options override it, but if it hides the room or heads, "
    "that stays on unless you give --effect none.",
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
    click.option(
        "--vmc",
        metavar="HOST:PORT",
        multiple=True,
        help="Drive avatars over the VMC protocol. Each further person takes the next port. Repeatable.",
    ),
)

# All that `run` and `live` have in common.
processing_options = option_group(
    _model_option,
    *(_setting_option(name) for name, each in SETTINGS.items() if each.help),
    _osc_options,
    _config_option,
)
