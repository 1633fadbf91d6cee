"""`Preview`: what `plot` gives for a result that has no finished picture of its own."""

import weakref
from typing import Any

import numpy as np

from vulcam.pipeline.effect_table import EFFECTS
from vulcam.pipeline.effects.draw_list import DrawList
from vulcam.pipeline.effects.overlays import draw_overlays
from vulcam.pipeline.effects.palette import colour_of
from vulcam.pipeline.frame import Frame, Orientation, Pixels, as_frame
from vulcam.pipeline.result import Result
from vulcam.pipeline.settings import Settings

_DARK = 32
_DRAWN = {name: EFFECTS[name].shows for name in ("skeleton", "boxes")}


class Preview:
    """Draws a result on its frame while something else keeps that alive, and otherwise on a dark ground."""

    def __init__(self, frame: Frame | None = None, *, mirror: bool = False) -> None:
        self._mirror, self._kept = mirror, frame if frame and frame.is_kept else None
        is_array = frame and frame.format == "bgr" and frame.orientation == Orientation()
        # A caller keeps their own array, and not the `Frame` around it.
        self._picture = frame and weakref.ref(frame.planes[0] if is_array else frame)

    def __reduce__(self) -> tuple[Any, ...]:
        return Preview, ()  # A weak reference cannot be pickled.

    def __call__(self, result: Result) -> Pixels:
        from vulcam.pipeline.cpu import effects  # OpenCV is slow to load.

        if self._picture and (picture := self._picture()) is not None:
            canvas = as_frame(picture).to_bgr()[:, :: -1 if self._mirror else 1].copy()
        else:
            canvas = np.full((result.height, result.width, 3), _DARK, np.uint8)
        result, draw = result.with_private(), DrawList((result.width, result.height), Settings())
        draw_overlays(draw, vars(result), _DRAWN)
        people_colours = colour_of([0, *(thing.id for thing in getattr(result, result.main_kind)[:255])])
        for name in ("people", "parts", "classes", "mask"):  # One tint would hide another.
            if (values := getattr(result, name)) is not None:
                effects.tint(canvas, name, values, people_colours)
                break
        effects.draw_strokes(canvas, draw.strokes())
        for label in draw.labels:
            effects.draw_label(canvas, label)
        return canvas


WITHOUT_FRAME = Preview()
