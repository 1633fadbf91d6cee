"""`Feed`: one of a session's sources, with its state, its latest frame and its latest result."""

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
    """Marks an iterator as live, so that a pipeline compiles in the background and does not stall it."""

    frames: Iterator[Frame]
    is_live: bool = True

    def __iter__(self) -> Iterator[Frame]:
        return self.frames


class Feed:
    def __init__(self, name: str, source: LiveSource | None = None) -> None:
        """Without a `source`, the feed gives no frames until `open` has been called."""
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
        """None while frames arrive, and otherwise "opening", "reconnecting", "ended" or "failed"."""
        if self.failure or self._has_ended:
            return "failed" if self.failure else "ended"
        return "opening" if self.source is None else "reconnecting" if self.source.trouble else None

    def open(self, opener: Callable[[], LiveSource]) -> None:
        """Call `opener` for the source, on any thread. A failure is kept, and `frames` logs it."""
        try:
            self.source = opener()
            if self._is_closed:
                self.source.close()
        except Exception as error:
            self.failure = error
        self._settled.set()

    def frames(self) -> Iterator[Frame]:
        """The source's frames. A failure is logged and not raised, so that other sources go on."""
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
