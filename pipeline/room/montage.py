"""The 3D view beside each camera's picture: laid out once, for the window and for videos."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vulcam.models.geometry import Extent
from vulcam.pipeline.capture.take import Take
from vulcam.pipeline.cpu.effects import draw_label, draw_strokes
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.live.grid import Cell, Viewport, grid_of
from vulcam.pipeline.regions.resizing import reduced
from vulcam.pipeline.result import Result
from vulcam.pipeline.room.drawing import GROUND, draw_caption, draw_room, draw_view
from vulcam.pipeline.room.orbit import Orbit
from vulcam.pipeline.settings import NO_EFFECT, Settings
from vulcam.pipeline.sinks.sink import Sink

SIZE = (1920, 1080)
_GAP = 4  # pixels between two views
_VIEWS_SHARE = 0.45  # of the width, at most
#: A pipeline would draw these in each view's own colours, and with the angles that one camera sees.
_OVERLAYS = ("skeleton", "angles", "boxes", "avatar")


def for_views(settings: Settings) -> dict[str, Any]:
    """Changes that leave the pipeline only the effects that tint or hide. A montage draws the rest."""
    effects = [effect for effect in settings.effects if effect not in _OVERLAYS] or [NO_EFFECT]
    return {"effect": effects, "rig": settings.wants_rig}


def cells_for(count: int, aspect: float, extent: Extent) -> list[Cell]:
    """That of the 3D view, and to its right one for each of `count` views of this width-to-height ratio."""
    cells = grid_of(count, (max(round(extent[0] * _VIEWS_SHARE), 1), extent[1]), aspect)
    (width, height), columns = cells[0].size, len({cell.left for cell in cells})
    used = max(min(width, round(height * aspect)), 1)  # What the pictures leave over goes to the 3D view.
    room = max(extent[0] - columns * used, 1)
    views = [Cell(room + cell.left // width * used, cell.top, (used, height)) for cell in cells]
    return [Cell(0, 0, (room, extent[1])), *views]


class Pane(NamedTuple):
    """One part of the montage. `draw` counts from the corner of `cell`."""

    cell: Cell
    draw: DrawList
    view: Result | None = None  # whose picture fills the cell, if it has one


@dataclass
class Montage:
    """How takes are shown. Either field may be replaced at any time, from any thread."""

    settings: Settings = field(default_factory=Settings)
    orbit: Orbit = field(default_factory=Orbit)

    def panes(
        self, take: Take, extent: Extent, *, flips_views: bool = False, shows_ids: bool = True
    ) -> list[Pane]:
        settings, sizes = self.settings, [camera.size for camera in take.cameras]
        room, *cells = cells_for(len(sizes), float(np.mean([w / h for w, h in sizes])), extent)
        panes = [Pane(room, DrawList(room.size, settings, take.counts))]
        draw_room(panes[0].draw, take, self.orbit, shows_ids=shows_ids)
        for number, (view, size, cell) in enumerate(zip(take.views, sizes, cells, strict=True)):
            inside = Cell(
                cell.left + _GAP,
                cell.top + _GAP // 2,
                (max(cell.size[0] - _GAP, 1), max(cell.size[1] - _GAP, 1)),
            )
            place = Viewport.of(size, inside, flips_views)
            draw = DrawList(place.shown.size, settings)
            draw_view(draw, view, place)
            draw_caption(draw, take, number)
            panes.append(Pane(place.shown, draw, view if view.rendered is not None or view.on_gpu else None))
        return panes

    def picture(self, take: Take, extent: Extent = SIZE) -> Pixels:
        """BGR. Of a view, it shows only the finished picture, so what an effect hides stays hidden."""
        canvas = np.empty((extent[1], extent[0], 3), np.uint8)
        canvas[0] = list(GROUND.to_bytes(3, "little"))
        canvas[1:] = canvas[0]  # Whole rows are copied many times faster than single pixels.
        for (left, top, (width, height)), draw, view in self.panes(take, extent):
            part = canvas[top : top + height, left : left + width]
            if view and view.rendered is not None:
                part[:] = reduced(view.plot(), (width, height))
            draw_strokes(part, draw.strokes())
            for label in draw.labels:
                draw_label(part, label)
        return canvas


class MontageSink:
    """Takes takes, and gives their montages to a sink of pictures."""

    def __init__(self, sink: Sink, montage: Montage) -> None:
        self._sink, self._montage = sink, montage

    def write(self, source: str, take: Any) -> None:
        picture = self._montage.picture(take)
        timing = {"duration": take.duration, "slow": self._montage.settings.slow}
        self._sink.write(source, Result(take.index, take.timestamp, *SIZE, rendered=picture, **timing))

    def close(self, *, finished: bool = True) -> None:
        self._sink.close(finished=finished)
