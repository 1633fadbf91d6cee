"""`Drawing`: all that goes onto a finished picture, as plain shapes. Nothing after it knows of skeletons."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import Floats
from vulcam.models.geometry import Extent
from vulcam.pipeline.effect_table import BACKDROPS, HIDING_EFFECTS, backdrop_among
from vulcam.pipeline.effects.avatar import draw_avatar
from vulcam.pipeline.effects.blur_style import BlurStyle
from vulcam.pipeline.effects.draw_list import DrawList, Label
from vulcam.pipeline.effects.overlays import draw_overlays
from vulcam.pipeline.effects.palette import colour_of, packed_colour
from vulcam.pipeline.frame import Pixels
from vulcam.pipeline.measurer import Measurements
from vulcam.pipeline.result import Things
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.settings import MAPS, Settings

_COVER = 0x404040
_WIDEST_STROKE = 16_000  # as a radius in pixels; OpenCV draws none much wider


class RenderSpec(NamedTuple):
    """The maps and pictures that each frame is to give. Drawing shaders are compiled for each of these."""

    maps: tuple[str, ...]  # those that are returned
    effects: tuple[str, ...]
    pictures: tuple[str, ...]
    mirror: bool
    counts: bool = False  # whether the effects come with counts of repetitions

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
        return any(
            self.counts or effect == "people" or effect not in (*MAPS, *BACKDROPS) for effect in self.effects
        )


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
    measurements: Measurements,
) -> Drawing:
    """`things` are by kind, and `drawn` gives the kinds that each effect shows. `covers` are x, y, radius."""
    draw = DrawList(extent, settings, measurements.counts)
    style: tuple[str, int] = "fill", 0
    if covers is not None:  # Their soft edge lies outside the radius.
        draw.dots(covers[:, :2], _COVER, np.minimum(covers[:, 2] + 1, _WIDEST_STROKE))
        style = settings.cover, len(covers) * (settings.cover != "fill")
    draw_overlays(draw, things, drawn)
    if "avatar" in drawn:
        _draw_avatars(draw, things, measurements.bodies)
    ids = [thing.id for kind in drawn.get("people", ()) for thing in things.get(kind, ())]
    return Drawing(
        render_spec, draw.strokes(), draw.labels, colour_of([0, *ids]), background, blur_style, *style
    )


def _draw_avatars(draw: DrawList, things: Mapping[str, Things], bodies: Sequence[Body]) -> None:
    """Each stands beside its person's pose, or else their face or hand."""
    kinds = ("hands", "faces", "poses")
    boxes = {thing.owner or thing.id: thing.box for kind in kinds for thing in things.get(kind, ())}
    for body in reversed(bodies):
        if body.id in boxes:
            draw_avatar(draw, body, boxes[body.id], packed_colour(body.id))
