"""`Drawing`: all that goes onto a finished picture, as plain shapes. Nothing after it knows of skeletons."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import Floats
from vulcam.models.geometry import Extent
from vulcam.pipeline.effect_table import BACKDROPS, HIDING_EFFECTS, backdrop_among
from vulcam.pipeline.effects.blur_style import BlurStyle
from vulcam.pipeline.effects.draw_list import DrawList, Label
from vulcam.pipeline.effects.overlays import draw_overlays
from vulcam.pipeline.effects.palette import colour_of
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.result import Things
from vulcam.pipeline.settings import MAPS, Settings

_COVER = 0x404040
_WIDEST_STROKE = 16_000  # as a radius in pixels; OpenCV draws none much wider


class RenderSpec(NamedTuple):
    """The maps and pictures that each frame is to give. Drawing shaders are compiled for each of these."""

    maps: tuple[str, ...]  # those that are returned
    effects: tuple[str, ...]
    pictures: tuple[str, ...]
    mirror: bool

    @property
    def backdrop(self) -> str | None:
        return backdrop_among(self.effects)

    @property
    def needs_own_frame(self) -> bool:
        """Whether it hides something, and so must never be drawn from another frame's findings."""
        return any(effect in HIDING_EFFECTS for effect in self.effects)

    @property
    def maps_drawn(self) -> tuple[str, ...]:
        return with_mask([*self.effects, *["mask"] * bool(self.backdrop)])

    @property
    def maps_used(self) -> tuple[str, ...]:
        return with_mask([*self.maps, *self.maps_drawn])

    @property
    def shows_things(self) -> bool:
        """Whether the picture depends on the poses or objects that were found."""
        return any(effect == "people" or effect not in (*MAPS, *BACKDROPS) for effect in self.effects)


def with_mask(names: Collection[str]) -> tuple[str, ...]:
    """The maps among these names, after the mask if any of them is cut out by it."""
    is_masked = "parts" in names or "people" in names
    return tuple(name for name in MAPS if name in names or (name == "mask" and is_masked))


class Drawing(NamedTuple):
    render_spec: RenderSpec
    strokes: Floats  # as a `DrawList` gives them
    labels: Sequence[Label]
    people_colours: Pixels  # B, G, R for each value of the `people` map
    background: Pixels | None  # at the frame's size; the same array for as long as it is unchanged
    blur_style: BlurStyle
    cover: str = "fill"  # the setting, where there are covers
    cell_covers: int = 0  # how many of the first strokes are covers that are made of cells


def drawing_for(
    render_spec: RenderSpec,
    things: Mapping[str, Things],
    drawn: Mapping[str, Sequence[str]],
    extent: Extent,
    background: Pixels | None,
    blur_style: BlurStyle,
    covers: Floats | None,
    settings: Settings,
) -> Drawing:
    """`things` are by kind, and `drawn` gives the kinds that each effect shows. `covers` are x, y, radius."""
    draw = DrawList(extent, settings)
    style: tuple[str, int] = "fill", 0
    if covers is not None:  # Their soft edge lies outside the radius.
        draw.dots(covers[:, :2], _COVER, np.minimum(covers[:, 2] + 1, _WIDEST_STROKE))
        style = settings.cover, len(covers) * (settings.cover != "fill")
    draw_overlays(draw, things, drawn)
    ids = [thing.id for kind in drawn.get("people", ()) for thing in things.get(kind, ())]
    return Drawing(
        render_spec, draw.strokes(), draw.labels, colour_of([0, *ids]), background, blur_style, *style
    )
