"""`Feed`: one of a session's sources, with the last that was seen of it."""

import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from vulcam.pipeline.frame import Frame
from vulcam.pipeline.result import Result
from vulcam.pipeline.sources.live import LiveSource

logger = logging.getLogger(__name__)


@dataclass
class LiveFrames:
    """Tells a pipeline that these frames go stale, so that it compiles on a thread."""

    frames: Iterator[Frame]
    is_live: bool = True

    def __iter__(self) -> Iterator[Frame]:
        return self.frames


class Feed:
    def __init__(self, name: str, source: LiveSource | None = None) -> None:
        """Without a `source`, it waits for `open`."""
        self.name, self.source = name, source
        self.frame: Frame | None = None
        self.latest: Result | None = None
        self.failure: Exception | None = None
        self._has_ended = self._is_closed = False
        self._settled = threading.Event()  # set once opening has succeeded or failed
        if source:
            self._settled.set()

    @property
    def state(self) -> str | None:
        """Why no frames are coming, in a word."""
        if self.failure or self._has_ended:
            return "failed" if self.failure else "ended"
        return "opening" if self.source is None else "reconnecting" if self.source.trouble else None

    def open(self, opener: Callable[[], LiveSource]) -> None:
        """It may take long, so it suits a thread. A failure is kept, and `frames` reports it."""
        try:
            self.source = opener()
            if self._is_closed:
                self.source.close()
        except Exception as error:
            self.failure = error
        self._settled.set()

    def frames(self) -> Iterator[Frame]:
        """For a source among others: its failure is logged, and only ends its own frames."""
        self._settled.wait()
        if self._has_ended:
            return
        try:
            yield from self.source or ()
        except Exception as error:
            self.failure = error
        self._has_ended = True
        if self.failure:
            logger.error("%s", self.failure)

    def close(self) -> None:
        self._is_closed = True
        self._settled.set()
        if self.source:
            self.source.close()
