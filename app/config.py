"""Options that `run` and `live` share beyond the pipeline's own: settings files and OSC."""

from pathlib import Path

import click

from vulcam.app.options import option_group
from vulcam.errors import UsageError
from vulcam.pipeline.settings_file import read_settings


def _use_as_defaults(context: click.Context, option: click.Parameter, path: Path | None) -> None:
    if path and path.is_fifo():  # The supervisor would drain it, and its child would run with no blur.
        raise UsageError(f"--config cannot read {path}, which is a pipe. Save the settings in a file.")
    if path:
        context.default_map = read_settings(path)
        context.meta["config"] = path


config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=_use_as_defaults,
    help="Read settings from a TOML file. Options override it.",
)

osc_options = option_group(
    click.option("--osc", metavar="HOST:PORT", help="Send poses as OSC messages."),
    click.option(
        "--osc-format",
        type=click.Choice(["vulcam", "poseosc"]),
        default="vulcam",
        show_default=True,
        help="One message a person, with ids, or PoseOSC's /poses/arr.",
    ),
)
