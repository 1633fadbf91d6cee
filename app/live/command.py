"""`vulcam live`: its command line."""

import re
from pathlib import Path
from typing import Any

import click

from vulcam.app.capture.options import cameras_option, check_capture_options
from vulcam.app.options import SectionedCommand, processing_options
from vulcam.app.supervisor import supervised
from vulcam.pipeline.sinks.registry import SINKS

_FILE = click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path)
_POSITIVE = click.FloatRange(0, 1000, min_open=True)


def _size(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if sides := re.fullmatch(r"([1-9][0-9]{0,4})[xX]([1-9][0-9]{0,4})", text):
        return int(sides[1]), int(sides[2])
    raise click.BadParameter(f"give WxH, such as 1920x1080, not {text!r}.")


@click.command(cls=SectionedCommand)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@cameras_option
@click.option(
    "--camera-size", metavar="WxH", callback=_size, help="The size to ask for.  [default: 1280x720]"
)
@click.option("--camera-rate", type=_POSITIVE, metavar="FPS", help="The rate to ask for.  [default: 30]")
@click.option("--loop", is_flag=True, help="Play a file over and over.")
@click.option("--frames", type=click.IntRange(1), metavar="N", help="Stop after this many frames.")
@click.option(
    "--budget-ms", type=_POSITIVE, metavar="MS", help="Spread inference over frames, this much in each."
)
@click.option("--no-window", is_flag=True, help="Only feed the outputs.")
@click.option("--fullscreen", is_flag=True, help="Start on the whole screen, with the panel hidden.")
@click.option("-o", "--output", type=_FILE, help="Record the picture to this video.")
@click.option("--json", type=_FILE, help="Poses as JSON Lines, a line a frame. - is standard output.")
@click.option("--animation", type=_FILE, help="Record each person's motion as .glb, .vrma or .bvh.")
@click.option("--trc", type=_FILE, help=SINKS["trc"].help)
@click.option("--virtual-camera", is_flag=True, help="Offer the picture to other programs as a camera.")
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
@processing_options
@supervised(restart=True)
def live(**options: Any) -> None:
    """Show cameras, streams or files, live.

    SOURCE is a camera's number or name (by default the first), a URL or a file. Several are shown in
    a grid. Skeletons are drawn unless you choose an --effect.

    \b
    Examples:
      vulcam live
      vulcam live --effect blur --virtual-camera
      vulcam live rtsp://camera.local/stage --no-window --osc 127.0.0.1:9527
      vulcam live 0 1 rtsp://camera.local/hall --json poses.jsonl
      vulcam live clip.mp4 --loop --effect parts
      vulcam live 0 1 --cameras cameras.toml --vmc 127.0.0.1:39539
    """
    check_capture_options(click.get_current_context())
    from vulcam.app.live.launch import launch
    from vulcam.app.live.options import LiveOptions

    launch(LiveOptions.take_from(options), options)
