"""Each camera's poses, from files or live, for calibration."""

import logging
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from vulcam.errors import UsageError, source_name
from vulcam.pipeline.batch.inputs import find_inputs
from vulcam.pipeline.live.opening import open_all
from vulcam.pipeline.pipeline import Pipeline
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.clashes import identity
from vulcam.pipeline.sources import is_url, open_source
from vulcam.pipeline.sources.camera import find_camera
from vulcam.pipeline.sources.span import TimeSpan

logger = logging.getLogger(__name__)

_MOST_RATE = 60  # frames a second. More would only take longer.


def files_among(sources: Sequence[str]) -> tuple[str, ...]:
    """The files that the sources name, with folders and patterns expanded. Empty if all are live."""
    live = [
        each
        for each in sources
        if not os.path.isfile(each) and (each.isdecimal() or is_url(each) or find_camera(each))  # noqa: PTH113
    ]
    files: list[str] = []
    for source in (each for each in sources if each not in live):
        found, failures = find_inputs([source])
        if failures:
            raise failures[0]
        files += [str(each.path) for each in found if len(found) == 1 or not each.is_picture]
    if live and files:
        raise UsageError(
            f"{source_name(live[0])} is live and {files[0]} is a file. Give sources of one kind."
        )
    keys = [identity(each) for each in files] or live
    if twice := [each for number, each in enumerate(files or live) if keys[number] in keys[:number]]:
        raise UsageError(f"{source_name(twice[0])} is given twice. Give each camera once.")
    return tuple(files)


def from_files(pipeline: Pipeline, paths: Sequence[str], seconds: float) -> list[list[Result]]:
    """The results of each file's first seconds."""
    steps = []
    for path in paths:  # One that cannot be read is reported before any is processed.
        with open_source(path) as source:
            steps.append(max(round(getattr(source, "rate", 1) / _MOST_RATE), 1))
    views = []
    for path, step in zip(paths, steps, strict=True):
        with open_source(path, TimeSpan(0, seconds, step)) as source:
            results = pipeline.stream(source)
            views.append(
                list(tqdm(results, path, source.frame_count, leave=False, unit="frame", disable=None))
            )
    return views


def from_cameras(
    pipeline: Pipeline, sources: Sequence[str], seconds: float, **options: Any
) -> list[list[Result]]:
    """Each live source's results for so long, timed by their frames' arrival. `options` are `open_live`'s."""
    with ExitStack() as stack:
        opened = [stack.enter_context(each) for each in open_all(sources, **options).values()]
        for source in opened:
            source.wait_until_open()
            logger.info("%s", source)

        def stop() -> None:
            for source in opened:
                source.close()

        timer = threading.Timer(seconds, stop)  # It ends the wait even if every camera has stalled.
        stack.callback(timer.cancel)
        views: list[list[Result]] = [[] for _ in opened]
        for number, result in stack.enter_context(closing(pipeline.streams(dict(enumerate(opened))))):
            if not any(views):
                logger.info("Walk about the whole space now, for %g seconds, and move your arms.", seconds)
                timer.start()
            views[number].append(replace(result, timestamp=result.arrival or result.timestamp))
    return views
