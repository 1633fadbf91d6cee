"""Everything that a live session sends or saves. None of it can slow the picture."""

import logging
import os
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

from vulcam.errors import OutputError
from vulcam.pipeline.result import Result
from vulcam.pipeline.sinks import Sink
from vulcam.pipeline.sinks.detached import DetachedSink
from vulcam.pipeline.sinks.file import partial_name
from vulcam.pipeline.sinks.pictures import PictureSink

logger = logging.getLogger(__name__)

# The field of a Result that holds each form of the picture.
_FIELDS = {"bgr": "rendered", "i420": "i420"}
_NO_PICTURES: dict[str, Any] = dict.fromkeys(("rendered", "i420", "on_gpu"))


def free_name(path: Path) -> Path:
    """`path`, or else `name-2.mp4` and so on: the first that is neither there nor being written."""
    names = (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not any(map(os.path.lexists, (name, partial_name(name)))))


@dataclass(eq=False)
class Output:
    sink: DetachedSink
    picture: str | None  # the form that it takes; None takes poses
    results_left: float
    farewell: str


class Outputs:
    """Outputs come and go while results are written. One that fails is reported and dropped."""

    def __init__(self) -> None:
        #: The first failure of any output.
        self.failure: OutputError | None = None
        self._outputs: list[Output] = []
        self._lock = threading.Lock()

    @property
    def active(self) -> list[Output]:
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
        farewell: str = "",
    ) -> Output:
        """Give `sink` the next so many results. `farewell` is logged once it has closed."""
        output = Output(DetachedSink(name, sink, room, may_hang=may_hang), picture, results, farewell)
        with self._lock:
            self._outputs = [*self._outputs, output]
        return output

    def record(
        self, path: Path, rate: float, *, transparent: bool = False, overwrite: bool = False
    ) -> Output:
        from vulcam.pipeline.sinks.video import VideoSink, video_format

        video_format(path, transparent)
        sink = VideoSink(path, rate=Fraction(rate).limit_denominator(1001), overwrite=overwrite)
        return self.add(str(path), sink, picture="bgr" if transparent else "i420", farewell=f"Saved {path}")

    def snapshot(self, path: Path) -> Output:
        return self.add(str(path), PictureSink(path), picture="bgr", results=1, farewell=f"Saved {path}")

    def stop(self, output: Output) -> None:
        output.results_left = 0
        output.sink.stop()

    def write(self, source: str, result: Result, *, is_new: bool = True) -> None:
        """A result that is not new, as in a pause, goes only to those that want a single one."""
        for output in self._outputs:
            if output.sink.is_done:
                self._retire(output)
            elif output.results_left and (is_new or output.results_left == 1):
                self._send(output, source, result)

    def close(self) -> None:
        for output in self._outputs:
            self.stop(output)
        for output in self._outputs:
            self._retire(output)

    def _send(self, output: Output, source: str, result: Result) -> None:
        """Pass on only what the output takes: a waiting result must not hold a texture."""
        kept = dict(_NO_PICTURES)
        if output.picture:
            field = _FIELDS[output.picture]
            if getattr(result, field) is None:  # It was under way before the output began.
                return
            kept[field] = getattr(result, field)
        with suppress(OutputError):  # Retiring it will report that.
            output.sink.write(source, replace(result, **kept))
        output.results_left -= 1
        if not output.results_left:
            output.sink.stop()

    def _retire(self, output: Output) -> None:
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
            if output.farewell and output.sink.written:
                logger.info("%s", output.farewell)
