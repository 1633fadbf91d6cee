"""`--plot`: each person's angles over time, with their repetitions, drawn by matplotlib."""

import logging
import os
import textwrap
import threading
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vulcam.errors import UsageError
from vulcam.models.angles import TRUNK
from vulcam.pipeline.effects.palette import colour_of
from vulcam.pipeline.measuring.repetitions import Measured
from vulcam.pipeline.reports.series import AngleLog, Repetition
from vulcam.pipeline.sinks.file import FileSink
from vulcam.pipeline.sinks.registry import SINKS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

MOST_PANELS = 24
_PANELS_IN_A_COLUMN, _MOST_COLUMNS = 6, 3
_NUMBERS_ACROSS = 24  # of repetitions, that fit side by side on a page
_LEAST_DEGREES_SHOWN = 40  # so that the noise of someone who stands still does not look like movement
_TITLE_LETTERS = 60  # in a line
_LINE, _GREY = "#1f5fa8", "#555555"
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e2e2e2",
    "text.parse_math": False,  # A file's name may hold a $.
    "svg.hashsalt": "vulcam",  # With this and no dates, equal runs give equal files.
}
_NO_DATES = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_drawing = threading.Lock()  # matplotlib's settings and fonts are shared by all threads.


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise UsageError("--plot needs matplotlib. Install it: pip install matplotlib")


class PlotSink(FileSink):
    """A panel for each person and joint. `angles` and `counts` are as the settings, but with no "all"."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        angles: Sequence[str] = (),
        counts: Sequence[str] = (),
        overwrite: bool = False,
    ) -> None:
        SINKS["plot"].check_name(Path(path))
        require_matplotlib()
        super().__init__(path, overwrite=overwrite)
        self._log, self._title = AngleLog(angles, counts), ""

    def write(self, source: str, result: Measured) -> None:
        self._title = source.rpartition("/")[2]
        self._log.add(result)

    def _stop(self, finished: bool) -> None:
        if not finished:
            return
        import matplotlib.style

        form = self.path.suffix[1:].lower()
        with _drawing, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # A box stands for such a letter.
            figure = plot_angles(self._log, self._title)
            figure.savefig(self.partial, format=form, dpi=150, metadata=_NO_DATES.get(form))


def plot_angles(log: AngleLog, title: str) -> "Figure":
    from matplotlib.figure import Figure

    names = [*dict.fromkeys([*log.counters, *log.joints])]
    everyone = _by_importance(log)
    people = sorted(everyone[: max(MOST_PANELS // len(names), 1)])
    title = "".join(letter if letter.isprintable() else "?" for letter in title)
    if len(people) < len(everyone):
        logger.warning(
            "The plot of %s has room for %d of %d people. --person chooses one.",
            *(title, len(people), len(everyone)),
        )
        title += f": {len(people)} of {len(everyone)} people"
    panels = [(id, name) for id in people or [0] for name in names]
    columns = min(ceil(len(panels) / _PANELS_IN_A_COLUMN), _MOST_COLUMNS)
    rows = ceil(len(panels) / columns)
    figure = Figure((4 + 5 * columns, 2 + 2.2 * rows), layout="constrained")
    figure.suptitle(textwrap.fill(title, _TITLE_LETTERS), fontsize="x-large", fontweight="bold")
    for place, (id, name) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, place + 1)
        _draw_panel(axes, log, id, name, is_one_of_several=len(everyone) > 1, room=_NUMBERS_ACROSS // columns)
        if place >= len(panels) - columns:
            axes.set_xlabel("Time (seconds)")
    return figure


def _by_importance(log: AngleLog) -> list[int]:
    """The ids: those with the most repetitions first, and then those who were measured longest."""

    def importance(id: int) -> tuple[int, int]:
        count = sum(counter.counts[id] for counter in log.counters.values())
        return count, sum(len(log.series(joint, id).frames) for joint in log.joints)

    return sorted(sorted({id for joint in log.joints for id in log.ids(joint)}), key=importance, reverse=True)


def _draw_panel(
    axes: "Axes", log: AngleLog, id: int, name: str, *, is_one_of_several: bool, room: int
) -> None:
    """`room` is how many numbers fit side by side."""
    counter = log.counters.get(name)
    joint = counter.joint if counter else name
    frames, seconds, degrees = log.series(joint, id)
    heading = "trunk lean" if joint == TRUNK else joint.replace("_", " ")
    heading = f"Person {id}, {heading}" if is_one_of_several else heading.capitalize()
    axes.set_ylabel("Degrees from upright" if joint == TRUNK else "Angle (degrees)")
    if log.span[0] < log.span[1]:
        axes.set_xlim(log.span)
    if not len(frames):
        axes.set_title(f"{heading}: never seen clearly", loc="left")
        axes.set_ylim(0, 180)
        return
    # In a group, a darker shade of the person's colour in the video.
    colour = tuple(colour_of(id)[::-1] / 255 * 0.75) if is_one_of_several else _LINE
    gaps = np.flatnonzero(np.diff(frames) > 1) + 1
    axes.plot(np.insert(seconds, gaps, np.nan), np.insert(degrees, gaps, np.nan), color=colour, linewidth=1.8)
    is_alone = (np.diff(frames, prepend=-np.inf) > 1) & (np.diff(frames, append=np.inf) > 1)
    axes.plot(seconds[is_alone], degrees[is_alone], ".", color=colour, markersize=3)
    lowest, highest = degrees.min(), degrees.max()
    bottom = min(max((lowest + highest - _LEAST_DEGREES_SHOWN) / 2, 0), 180 - _LEAST_DEGREES_SHOWN, lowest)
    top = max(bottom + _LEAST_DEGREES_SHOWN, highest)
    axes.set_ylim(bottom - 0.17 * (top - bottom), top + 0.26 * (top - bottom))  # with room for the marks
    axes.set_yticks([tick for tick in axes.get_yticks()[1:-1] if 0 <= tick <= 180])
    if counter:
        repetitions = log.repetitions(name, id)
        heading += f": {len(repetitions)} repetition{'s' * (len(repetitions) != 1)}"
        _mark(axes, repetitions, colour, room)
    axes.set_title(heading, loc="left")
    axes.set_title(f"{lowest:.0f}° to {highest:.0f}°", loc="right", color=_GREY, fontsize="medium")


def _mark(axes: "Axes", repetitions: list[Repetition], colour: str | tuple[float, ...], room: int) -> None:
    """A band for each, and where there is room, its number and its farthest angle."""
    first, last = axes.get_xlim()
    labelled = -np.inf
    for number, each in enumerate(repetitions, 1):
        axes.axvspan(each.start, each.end, color=colour, alpha=0.14 if number % 2 else 0.08, linewidth=0)
        if each.turn - labelled < (last - first) / room:
            continue
        labelled, is_up = each.turn, each.farthest == each.highest
        top = axes.get_xaxis_transform()
        axes.text(each.turn, 0.98, str(number), transform=top, ha="center", va="top", fontweight="bold")
        axes.plot(each.turn, each.farthest, "o", color=colour, markersize=4)
        axes.annotate(
            f"{each.farthest:.0f}°",
            (each.turn, each.farthest),
            xytext=(0, 4 if is_up else -5),
            textcoords="offset points",
            ha="center",
            va="bottom" if is_up else "top",
            color=_GREY,
            fontsize="small",
        )
