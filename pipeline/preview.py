"""`Preview`: what `plot` gives for a result that has no finished picture of its own."""

import weakref
from typing import Any

import numpy as np

from vulcam.pipeline.effects.blur_style import BlurStyle
from vulcam.pipeline.effects.drawing import RenderSpec, drawing_for
from vulcam.pipeline.frame import Frame, Orientation, Pixels, as_frame
from vulcam.pipeline.result import Result

_DARK = 32
_DRAWN = {"skeleton": ("poses", "hands", "faces"), "boxes": ("objects",), "people": ("poses",)}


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
        things = {**result.private, **{kind: getattr(result, kind) for kind in result.kinds}}
        extent, form = (result.width, result.height), RenderSpec((), (), (), mirror=False)
        drawing = drawing_for(form, things, _DRAWN, extent, None, BlurStyle(1, 0), None)
        for name in ("people", "parts", "classes", "mask"):  # One tint would hide another.
            if (values := getattr(result, name)) is not None:
                effects.tint(canvas, name, values, drawing.people_colours)
                break
        effects.draw_strokes(canvas, drawing.strokes)
        for label in drawing.labels:
            effects.draw_label(canvas, label)
        return canvas


WITHOUT_FRAME = Preview()
