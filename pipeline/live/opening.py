"""From what a user types to live sources."""

import logging
import os
import threading
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from vulcam.errors import SourceError, distinct_names
from vulcam.pipeline.live.feed import Feed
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
) -> LiveSource:
    """Open a camera by number, name or device path, a stream's URL, or a file. The default is a camera.

    `name` is what messages call a stream.
    """
    if source is None or _is_camera(source):
        return Camera(int(source) if source and source.isdecimal() else source, camera_size, camera_rate)
    if is_url(source):
        from vulcam.pipeline.sources.network import NetworkStream  # A camera needs no PyAV.

        return NetworkStream(source, name)
    if not os.path.exists(source):  # noqa: PTH110 (Path raises for overlong names)
        raise SourceError(f"{source} is neither a file nor a camera. `vulcam devices` lists the cameras.")
    return Playback(source, loop)


def open_feeds(sources: Sequence[str], **options: Any) -> list[Feed]:
    """Open sources with `open_live`'s options. Returns once one is open; the rest join as they can.

    Cameras are opened on the caller's thread, since macOS can ask for permission only on the main one.
    """
    if len(sources) <= 1:
        only = open_live(*sources, **options)
        return [Feed(only.name, only)]
    feeds, cameras = [Feed(name) for name in distinct_names(sources)], []
    for feed, source in zip(feeds, sources, strict=True):
        open_feed = partial(feed.open, partial(open_live, source, name=feed.name, **options))
        if _is_camera(source):
            cameras.append(open_feed)
        else:
            threading.Thread(target=open_feed, name="vulcam-opener", daemon=True).start()
    for open_feed in cameras:
        open_feed()
    while not any(feed.source for feed in feeds):
        if all(feed.failure for feed in feeds):
            *others, last = [feed.failure for feed in feeds if feed.failure]
            for failure in others:
                logger.error("%s", failure)
            raise last
        time.sleep(_POLL_SECONDS)
    return feeds


def _is_camera(source: str) -> bool:
    if source.isdecimal():
        return True
    return not is_url(source) and not os.path.isfile(source) and find_camera(source) is not None  # noqa: PTH113
