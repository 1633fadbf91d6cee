"""`vulcam calibrate`: cameras' lenses and places, from one person who walks in front of them."""

import logging
import math
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vulcam.app.live.command import live
from vulcam.app.options import engine_options, model_options
from vulcam.app.supervisor import supervised
from vulcam.app.tables import print_table
from vulcam.errors import UsageError
from vulcam.pipeline.settings import Settings

if TYPE_CHECKING:
    from vulcam.pipeline.cameras.calibration import Calibration

logger = logging.getLogger(__name__)

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_FILE_SECONDS, _LIVE_SECONDS = 90, 30


@click.command(params=[each for each in live.params if each.name in ("camera_size", "camera_rate")])
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE SOURCE...")
@click.option(
    "-o", "--output", type=_FILE, default="cameras.toml", show_default=True, help="The calibration to write."
)
@click.option(
    "--height", type=float, required=True, metavar="METRES", help="How tall the person is, barefoot."
)
@click.option("--lenses", type=_FILE, help="Take the lenses from this calibration, and find only the places.")
@click.option(
    "--fov",
    type=float,
    multiple=True,
    metavar="DEGREES",
    help="A known lens's angle across the picture's long side: once for all cameras, or once for each.",
)
@click.option(
    "--seconds",
    type=click.IntRange(1, 600),
    metavar="N",
    help=f"How much to use.  [default: the first {_FILE_SECONDS} of files, or {_LIVE_SECONDS} live]",
)
@click.option("--overwrite", is_flag=True, help="Replace the calibration if it exists.")
@click.option(
    "--model", default="rtmpose-s", show_default=True, metavar="NAME|PATH", help="What finds the poses."
)
@model_options
@engine_options
@supervised(restart=False)
def calibrate(
    sources: tuple[str, ...],
    output: Path,
    height: float,
    lenses: Path | None,
    fov: tuple[float, ...],
    seconds: int | None,
    camera_size: tuple[int, int] | None,
    camera_rate: float | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Find cameras' lenses and places from a person who walks about.

    Each SOURCE is one camera's video file, or else each is a live camera's number, name or URL. One person
    walks about the whole space for 20 seconds, in view from head to feet. No board is needed.

    The report gives each camera's distance from the middle of the walk, when its file starts, its fit (how
    far its keypoints are from the joints) and the doubt about its direction and its focal length.

    \b
    Examples:
      vulcam calibrate left.mp4 right.mp4 -o cameras.toml --height 1.78
      vulcam calibrate 0 1 2 -o cameras.toml --height 1.65
    """
    if find_spec("scipy") is None:  # A bare pip may be another Python's.
        raise UsageError(f'Calibration needs one more package: "{sys.executable}" -m pip install scipy')
    from vulcam.app.calibration_views import files_among, from_cameras, from_files
    from vulcam.pipeline.cameras import calibration
    from vulcam.pipeline.cameras.files import camera_names, cameras_for, read_cameras, write_cameras
    from vulcam.pipeline.cameras.sound import sound_offsets
    from vulcam.pipeline.pipeline import Pipeline
    from vulcam.pipeline.sources import is_url

    Settings().changed(height=height)
    files = files_among(sources)
    sources = files or sources
    _check_output(output, [*sources, *filter(None, [lenses])], overwrite)
    _check_counts(sources, lenses, fov)
    known = cameras_for(sources, read_cameras(lenses, lenses_only=True)) if lenses else None
    with Pipeline(outputs=["poses"], pictures=(), **settings) as pipeline:
        if files:
            results = from_files(pipeline, files, seconds or _FILE_SECONDS)
            offsets = sound_offsets(files)
        else:
            options = {"camera_size": camera_size, "camera_rate": camera_rate}
            results = from_cameras(pipeline, sources, seconds or _LIVE_SECONDS, **options)
            # A stream may lag by seconds.
            offsets = [None if any(map(is_url, sources)) else 0.0] * len(sources)
    views = dict(zip(camera_names(sources), results, strict=True))
    angles = fov * (len(sources) // len(fov)) if fov else None
    found = calibration.calibrate(views, height, known or angles, offsets)
    notes = {"height": height, "grades": [verdict.grade for verdict in found.verdicts]}
    write_cameras(output, found.cameras, metadata=notes, overwrite=overwrite)
    _report(found, has_files=bool(files))
    logger.info("Wrote %s. Calibrate again if a camera moves.", output)


def _check_counts(sources: tuple[str, ...], lenses: Path | None, fov: tuple[float, ...]) -> None:
    if len(sources) < 2:
        raise UsageError("Calibration needs two cameras or more. Give a source for each.")
    if fov and lenses:
        raise UsageError("--fov and --lenses each say what the lenses are. Give only one.")
    if len(fov) not in (0, 1, len(sources)):
        raise UsageError(f"Give --fov once for all cameras, or {len(sources)} times, in the sources' order.")
    for each in fov:
        Settings().changed(fov=each)


def _check_output(output: Path, inputs: list[str | Path], overwrite: bool) -> None:
    """Before the person walks, rather than after."""
    from vulcam.pipeline.sinks.clashes import check_spares
    from vulcam.pipeline.sinks.file import check_suffix, partial_name, refuse_to_replace

    check_suffix(output, "a calibration", [".toml"])
    check_spares([output, partial_name(output)], inputs)
    if os.path.lexists(output) and not overwrite:
        raise refuse_to_replace(output)


def _report(found: "Calibration", *, has_files: bool) -> None:
    rows: list[list[object]] = [
        ["camera", "lens", "above floor", "distance", "starts", "fit", "doubt", "verdict"]
    ]
    for camera, offset, verdict in zip(found.cameras, found.offsets, found.verdicts, strict=True):
        x, y, z = camera.centre
        places = f"{camera.fov:.0f} deg", f"{z:.2f} m", f"{math.hypot(x, y):.2f} m", f"{offset:+.3f} s"
        quality = f"{verdict.pixels:.1f} px", f"{verdict.degrees:.1f} deg, {verdict.zoom:.0%}"
        rows.append(
            [camera.name, *places, *quality, ". ".join(filter(None, [verdict.grade, verdict.reason]))]
        )
    if not has_files:
        rows[0][4] = "leads"
    print_table(rows, right=range(1, 7))
    for warning in found.warnings:
        logger.warning("%s", warning)
