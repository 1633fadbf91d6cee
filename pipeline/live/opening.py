"""From what a user types to live sources."""

import logging
import os
import time
from collections.abc import Sequence
from typing import Any

from vulcam.errors import SourceError, distinct_names
from vulcam.pipeline.frame import Frames
from vulcam.pipeline.sources import is_url
from vulcam.pipeline.sources.camera import Camera, find_camera
from vulcam.pipeline.sources.live import LiveSource
from vulcam.pipeline.sources.playback import Playback

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


def open_live(
    source: str | None = None,
    *,
    name: str | None = None,
    camera_size: tuple[int, int] | None = None,
    camera_rate: float | None = None,
    loop: bool = False,
    wait: bool = True,
) -> LiveSource:
    """Open a camera by number, name or device path, a stream's URL, or a file. The default is a camera.

    `name` is what messages call a stream. A camera is always waited for, and on the caller's thread, since
    macOS can ask for permission only on the main one.
    """
    if source is None or source.isdecimal():
        return Camera(int(source) if source else None, camera_size, camera_rate)
    if is_url(source):
        from vulcam.pipeline.sources.network import NetworkStream  # A camera needs no PyAV.

        return NetworkStream(source, name, wait=wait)
    if not os.path.isfile(source) and find_camera(source):  # noqa: PTH113 (Path raises for overlong names)
        return Camera(source, camera_size, camera_rate)
    if not os.path.exists(source):  # noqa: PTH110
        raise SourceError(f"{source} is neither a file nor a camera. `vulcam devices` lists the cameras.")
    return Playback(source, loop, wait=wait)


def open_all(sources: Sequence[str], **options: Any) -> dict[str, LiveSource]:
    """Open sources with `open_live`'s options, by name. Returns once one is open; the rest join later."""
    if len(sources) <= 1:
        only = open_live(*sources, **options)
        return {only.name: only}
    opened = {}
    for name, source in zip(distinct_names(sources), sources, strict=True):
        try:
            opened[name] = open_live(source, name=name, wait=False, **options)
        except SourceError as error:
            opened[name] = _FailedSource(name, error)
    while not any(source.has_opened for source in opened.values()):
        failures = [source.failure for source in opened.values() if source.failure]
        if len(failures) == len(opened):
            for failure in failures[:-1]:
                logger.error("%s", failure)
            raise failures[-1]
        time.sleep(_POLL_SECONDS)
    return opened


class _FailedSource(LiveSource):
    """Stands for one of several sources that could not be opened."""

    def __init__(self, name: str, error: SourceError) -> None:
        super().__init__(name)
        self._end(error)

    def _connect(self) -> Frames:
        yield from ()
