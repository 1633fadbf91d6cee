"""The last step of a frame's way: from its smoothed findings to its masks, its picture and its `Result`."""

from collections.abc import Callable, Mapping
from typing import Any

from vulcam.pipeline.effects.drawing import drawing_for
from vulcam.pipeline.inference.attachments import with_owners
from vulcam.pipeline.preview import WITHOUT_FRAME, Preview
from vulcam.pipeline.result import Result, things_from
from vulcam.pipeline.stream import PendingFrame
from vulcam.pipeline.tracking.tracked import Tracked


def start_result(pending: PendingFrame) -> Callable[[], Result]:
    """Start drawing the effects. Returns a function that waits for them, and gives the result."""
    stream, request, scene = pending.stream, pending.request, pending.scene
    # Findings that hide something are never shown on another frame, whose edges they would miss.
    shown = pending.frame if request.form.needs_own_frame else pending.shown_on or pending.frame
    picture = scene.picture
    tracked = with_owners(pending.smoothed, request.providers) if request.attaches else pending.smoothed
    mirror_width = picture.extent[0] if request.settings.mirror else None
    things = {kind: things_from(kind, each.ids, each.found, mirror_width) for kind, each in tracked.items()}
    drawn: Callable[[], dict[str, Any]] = dict
    if request.form.maps or request.form.pictures:
        if pending.is_fresh:
            _paste(pending, tracked)
        background = stream.background(request, picture.extent, scene.timing.seconds)
        drawing = drawing_for(
            request.form,
            things,
            request.drawn,
            picture.extent,
            background,
            request.look,
            scene.covers,
            request.settings,
        )
        if shown is not pending.frame and request.form.pictures:
            picture = picture.ops.upload(shown, is_reused=False)
            picture.ops.gather([picture])
        drawn = picture.ops.draw(picture, drawing)
        if picture is not scene.picture:
            picture.release()
    # What an effect would hide stays hidden, also where no picture was asked for.
    preview = WITHOUT_FRAME if request.settings.effects else Preview(shown, mirror=request.form.mirror)

    def result() -> Result:
        is_fresh, pending.is_fresh, stream.last_frame = pending.is_fresh, False, shown
        return Result(
            shown.index,
            shown.timestamp,
            picture.extent[0],
            picture.extent[1],
            **request.contents(things),
            **drawn(),
            lag=shown.index - pending.frame.index,
            age=shown.timestamp - pending.frame.timestamp,
            fresh=is_fresh,
            origin=shown.origin,
            outputs=request.reported,
            skeleton=request.skeleton,
            preview=preview,
        )

    return result


def _paste(pending: PendingFrame, tracked: Mapping[str, Tracked]) -> None:
    """Bring the networks' grids to the frame's size, as the mask and the label maps."""
    scene, request = pending.scene, pending.request
    if not (maps := scene.maps):
        return
    if request.has_fine_edge:
        maps.resolutions = maps.resolutions._replace(is_fine=True)
    if scene.people_grid:
        maps.labels["people"] = scene.people_grid(tracked[request.people_kind].found)
    maps.threshold = request.settings.mask_threshold
    maps.renewal = pending.stream.renewal(maps, request, scene)
    scene.picture.ops.paste(scene.picture, maps)
