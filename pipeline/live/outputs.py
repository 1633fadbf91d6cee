"""A live session's sinks. Each runs on its own thread, so that none can slow the picture."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

from vulcam.errors import OutputError
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks.detached import DetachedSink
from vulcam.pipeline.sinks.file import check_not_held, partial_name
from vulcam.pipeline.sinks.locks import lock_outputs
from vulcam.pipeline.sinks.pictures import PictureSink
from vulcam.pipeline.sinks.sink import Sink

logger = logging.getLogger(__name__)

# The field of a Result that holds each form of the picture.
_FIELDS = {"bgr": "rendered", "i420": "i420"}
_NO_PICTURES: dict[str, Any] = dict.fromkeys(("rendered", "i420", "on_gpu"))


def free_name(path: Path) -> Path:
    """`path`, or else `name-2.mp4` and so on: the first that is neither there nor being written."""
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not any(map(os.path.lexists, (name, partial_name(name)))))


@dataclass(eq=False)
class LiveOutput:
    """One sink of a live session, on its own thread."""

    sink: DetachedSink
    picture: str | None  # the form that it takes; None takes poses
    results_left: float
    closing_message: str
    lock: ExitStack | None  # keeps other runs off its file until it has closed


class Outputs:
    """Outputs come and go while results are written. One that fails is reported and dropped."""

    def __init__(self) -> None:
        #: The first failure of any output.
        self.failure: OutputError | None = None
        self._outputs: list[LiveOutput] = []
        self._lock = threading.Lock()

    @property
    def active(self) -> list[LiveOutput]:
        return [output for output in self._outputs if output.results_left]

    @property
    def pictures(self) -> set[str]:
        """The forms of picture that results must carry."""
        return {output.picture for output in self.active if output.picture}

    @property
    def take_poses(self) -> bool:
        return any(output.picture is None for output in self.active)

    def add(
        self,
        name: str,
        sink: Sink,
        *,
        picture: str | None = None,
        room: int = 30,
        may_hang: bool = False,
        results: float = float("inf"),
        closing_message: str = "",
        lock: ExitStack | None = None,
    ) -> LiveOutput:
        """Send `sink` the next `results` results. `closing_message` is logged once it has closed."""
        output = LiveOutput(
            DetachedSink(name, sink, room, may_hang=may_hang), picture, results, closing_message, lock
        )
        with self._lock:
            self._outputs = [*self._outputs, output]
        return output

    def add_file(self, path: Path, open_sink: Callable[[], Sink], **options: Any) -> LiveOutput:
        """As `add`, but first make sure that no other run or program is using the file."""
        with lock_outputs([path]) as lock:
            check_not_held([path, partial_name(path)])
            sink = open_sink()
            return self.add(str(path), sink, lock=lock.pop_all(), **options)

    def record(
        self, path: Path, rate: float, *, transparent: bool = False, overwrite: bool = False
    ) -> LiveOutput:
        from vulcam.pipeline.sinks.video import VideoSink, video_format

        video_format(path, transparent)
        return self.add_file(
            path,
            lambda: VideoSink(path, rate=Fraction(rate).limit_denominator(1001), overwrite=overwrite),
            picture="bgr" if transparent else "i420",
            closing_message=f"Saved {path}",
        )

    def snapshot(self, path: Path) -> LiveOutput:
        return self.add_file(
            path, lambda: PictureSink(path), picture="bgr", results=1, closing_message=f"Saved {path}"
        )

    def stop(self, output: LiveOutput) -> None:
        output.results_left = 0
        output.sink.stop()

    def write(self, source: str, result: Any, *, is_new: bool = True, is_filmed: bool = True) -> None:
        """Send a result to the outputs.

        Unless `is_new` (a pause repeats its frame), only snapshots get it. Unless `is_filmed` (one of several
        sources is), outputs that take pictures do not.
        """
        for output in self._outputs:
            if output.sink.is_done:
                self._retire(output)
            elif (
                output.results_left
                and (is_new or output.results_left == 1)
                and (is_filmed or not output.picture)
            ):
                self._send(output, source, result)

    def close(self) -> None:
        for output in self._outputs:
            self.stop(output)
        for output in self._outputs:
            self._retire(output)

    def _reduced(self, result: Any, picture: str | None) -> Any:
        """Only what an output takes: a waiting result must not hold a texture.

        None if it lacks the picture, because it was under way before the output began.
        """
        kept = {_FIELDS[picture]: getattr(result, _FIELDS[picture])} if picture else {}
        return None if any(each is None for each in kept.values()) else replace(result, **_NO_PICTURES | kept)

    def _send(self, output: LiveOutput, source: str, result: Result) -> None:
        if (reduced := self._reduced(result, output.picture)) is None:
            return
        with suppress(OutputError):  # Retiring it will report that.
            output.sink.write(source, reduced)
        output.results_left -= 1
        if not output.results_left:
            output.sink.stop()

    def _retire(self, output: LiveOutput) -> None:
        with self._lock:
            if output not in self._outputs:
                return
            self._outputs = [other for other in self._outputs if other is not output]
        output.results_left = 0
        try:
            output.sink.close()
        except OutputError as error:
            self.failure = self.failure or error
            logger.error("%s", error)
        else:
            if output.closing_message and output.sink.written:
                logger.info("%s", output.closing_message)
        finally:
            if output.lock:
                output.lock.close()
