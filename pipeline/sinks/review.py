"""A page of the moments of an anonymised file that most need a person's eye."""

import base64
import html
import os
from typing import NamedTuple

import cv2
import numpy as np

from vulcam.models.geometry import at_most
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.pixels.colour import bgr_from_yuv
from vulcam.pipeline.pixels.planes import to_bgr
from vulcam.pipeline.result import Doubt, Result
from vulcam.pipeline.sinks.file import FileSink

MOST_MOMENTS = 100
_MOMENT_SECONDS = 0.5  # Doubts within so long of a first one share its picture, unless they matter more.
_PICTURE_SIDE = 480
_RING = (0, 210, 255)
#: For each reason, how much it matters and what the page says. That is times the doubt's own weight.
_REASONS = {
    "failed": (4, "The detector failed, so all is covered"),
    "bare": (3, "Left bare, as asked: check who it is"),
    "ends": (2, "A cover has ended in mid-picture"),
    "begins": (2, "A cover is about to begin in mid-picture"),
    "dropped": (1.5, "A weak detection, left uncovered"),
    "weak": (1, "A weak detection, covered"),
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Review of {name}</title>
<style>
body {{ font: 15px/1.4 system-ui, sans-serif; margin: 1.5em; color-scheme: light dark; }}
main {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(min(360px, 100%), 1fr)); gap: 1.5em; }}
figure {{ margin: 0; }}
img {{ max-width: 100%; }}
</style>
<h1>Review of {name}</h1>
<p>{summary} A head that no model saw cannot be listed here, so look through the result itself too.</p>
<main>
{figures}</main>
</html>
"""


class _Moment(NamedTuple):
    weight: float
    frame: int
    seconds: float  # from the output's first frame
    reasons: list[str]
    jpeg: bytes


class ReviewSink(FileSink):
    """Keeps the weightiest of the results' `doubts`, each with a small copy of the finished picture."""

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        super().__init__(path, overwrite=overwrite)
        self._moments: list[_Moment] = []
        self._count = 0  # of moments, with those that were left out
        self._name, self._start = "", 0.0
        self._previous: Result | None = None
        self._latest = -np.inf, 0.0  # the latest moment's first time, and its weight

    def write(self, source: str, result: Result) -> None:
        previous, self._previous = self._previous, result
        if previous is None:
            self._name, self._start = source.rpartition("/")[2], result.timestamp * result.slow
        going_on = {doubt[:2] for doubt in previous.doubts} if previous else set()
        if doubts := [doubt for doubt in result.doubts if doubt[:2] not in going_on]:
            doubts.sort(key=_weight, reverse=True)
            # What matters of a cover that begins is the frame before it.
            self._add(previous if previous and doubts[0].reason == "begins" else result, doubts)

    def _add(self, shown: Result, doubts: list[Doubt]) -> None:
        seconds = shown.timestamp * shown.slow - self._start
        weight, (began, to_beat) = _weight(doubts[0]), self._latest
        if seconds - began >= _MOMENT_SECONDS:
            began, self._count = seconds, self._count + 1
        elif weight <= to_beat:
            return
        self._latest = began, weight
        moments = self._moments = [each for each in self._moments if each.seconds < began]
        if len(moments) == MOST_MOMENTS:
            if (least := min(moments)).weight >= weight:
                return
            moments.remove(least)
        reasons = list(dict.fromkeys(_REASONS[doubt.reason][1] for doubt in doubts))
        moments.append(_Moment(weight, shown.index, seconds, reasons, _thumbnail(shown, doubts)))

    def _stop(self, finished: bool) -> None:
        if self._previous is None:
            return
        shown, count = len(self._moments), self._count
        summary = f"{count} moment{'s' * (count != 1)} to look at" if count else "Nothing was in doubt"
        summary += f", of which these {shown} matter most." if shown < count else "."
        figures = "".join(map(_figure, self._moments))
        page = _PAGE.format(name=html.escape(self._name), summary=summary, figures=figures)
        self.partial.write_text(page, encoding="utf-8", errors="replace")


def _weight(doubt: Doubt) -> float:
    return _REASONS[doubt.reason][0] * doubt.weight


def _figure(moment: _Moment) -> str:
    minutes, seconds = divmod(round(moment.seconds, 2), 60)
    time, picture = f"{minutes:.0f}:{seconds:05.2f}", base64.b64encode(moment.jpeg).decode()
    return (
        f'<figure><img alt="The output at {time}" src="data:image/jpeg;base64,{picture}">\n'
        f"<figcaption><b>{time}</b>, frame {moment.frame}. {'. '.join(moment.reasons)}.</figcaption>\n"
        "</figure>\n"
    )


def _thumbnail(result: Result, doubts: list[Doubt]) -> bytes:
    """The finished picture as a small JPEG, with a ring around each doubt."""
    size = at_most((result.width, result.height), _PICTURE_SIDE)

    def small(plane: Pixels) -> Pixels:
        return np.asarray(cv2.resize(plane, size, interpolation=cv2.INTER_AREA))

    if result.i420 is None:
        picture = small(result.plot())
    else:
        height, width = len(result.i420) * 2 // 3, result.i420.shape[1]
        chroma = result.i420[height:].reshape(2, height // 2, width // 2)
        picture = to_bgr(small(result.i420[:height]), [*map(small, chroma)], bgr_from_yuv("bt709", False))
    scale = size[0] / result.width
    for doubt in doubts:
        centre = round(doubt.x * scale), round(doubt.y * scale)
        cv2.circle(picture, centre, round(doubt.radius * scale) + 5, _RING, 1, cv2.LINE_AA)
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
