"""The option `--cameras`, and the options that cannot be given with it."""

from pathlib import Path

import click
from click.core import ParameterSource

from vulcam.errors import UsageError
from vulcam.pipeline.sinks.registry import NEEDS_CAMERAS

cameras_option = click.option(
    "--cameras",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="A calibration, as `vulcam calibrate` writes. The sources are then its cameras, and people are "
    "found in metres.",
)

_ONE_VIEW = "it is about one camera's picture. Run that camera's video by itself"
_TOGETHER = "the files are read together, in one process"
_PEOPLE = "only people are found in 3D"
# By the option's name in the commands' arguments, the reason.
_REFUSED = {
    **dict.fromkeys(("coco", "mot", "masks", "mask_kind", "review"), _ONE_VIEW),
    **dict.fromkeys(("processes", "gpus", "ray"), _TOGETHER),
    **dict.fromkeys(("classes", "max_objects"), _PEOPLE),
    "resume": "a capture always starts from the beginning. Use --overwrite",
    "every": "the files' frames are matched by their times",
    "fov": "the calibration gives the lenses",
    "osc_format": "points in the room have a format of their own",
    "uncover": "each camera covers heads by itself, before people are matched",
}


def check_capture_options(context: click.Context) -> None:
    """Raise UsageError for an option that `--cameras` would have to ignore, or that needs `--cameras`."""
    if not context.params["cameras"]:
        if context.params["trc"]:
            raise UsageError(NEEDS_CAMERAS)
        return
    for option in context.command.params:
        name, value = option.name or "", context.params.get(option.name or "")
        if name in _REFUSED and value and value != option.default:
            is_saved = context.get_parameter_source(name) is ParameterSource.DEFAULT_MAP
            given = f"{name} in {context.meta['config']}" if is_saved else option.opts[-1]
            raise UsageError(f"{given} does not go with --cameras: {_REFUSED[name]}.")
