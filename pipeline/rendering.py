"""The last step of a frame's way: from its smoothed findings to its masks, its picture and its `Result`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vulcam.pipeline.effects.drawing import drawing_for
from vulcam.pipeline.masks.selection import keep_only
from vulcam.pipeline.measurer import NO_MEASUREMENTS, Measurements
from vulcam.pipeline.preview import WITHOUT_FRAME, Preview
from vulcam.pipeline.privacy.covers import Covers, covers_in
from vulcam.pipeline.result import Result, things_from
from vulcam.pipeline.stream import PendingFrame
from vulcam.pipeline.tracking.details import WITH_DEPTH, fitted_to
from vulcam.pipeline.tracking.selection import only, people_in
from vulcam.pipeline.tracking.tracked import Tracked


def start_result(pending: PendingFrame) -> Callable[[], Result]:
    """Start drawing the effects. Returns a function that waits for them, and gives the result."""
    stream, resolved, scene = pending.stream, pending.resolved, pending.scene
    # Findings that hide something are never shown on another frame, whose edges they would miss.
    shown = pending.frame if resolved.render_spec.needs_own_frame else pending.shown_on or pending.frame
    picture, slow = scene.picture, resolved.settings.slow
    tracked = pending.things
    if resolved.settings.person or resolved.settings.single:
        tracked = only(pending.person, resolved.tracking.lead, tracked)
    if WITH_DEPTH in tracked:
        tracked = {**tracked, WITH_DEPTH: fitted_to(tracked["poses"], tracked[WITH_DEPTH])}
    mirror_width = picture.extent[0] if resolved.settings.mirror else None
    things = {kind: things_from(kind, each.ids, each.found, mirror_width) for kind, each in tracked.items()}
    everyone = None
    if resolved.lists_everyone:
        people = people_in(pending.things[resolved.tracking.lead])
        everyone = things_from(resolved.tracking.lead, people.ids, people.found, mirror_width)
    contents = resolved.contents(things)
    contents.update(slow=slow, mirrored=resolved.settings.mirror)
    measurements = _measurements(pending, contents)
    covers = _covers(pending) if "anonymise" in resolved.drawn else None
    drawn: Callable[[], dict[str, Any]] = dict
    if resolved.render_spec.maps or resolved.render_spec.pictures:
        if pending.is_fresh:
            _paste(pending, tracked)
        drawing = drawing_for(
            resolved.render_spec,
            things,
            resolved.drawn,
            picture.extent,
            stream.background(pending),
            resolved.blur_style,
            covers.discs if covers else None,
            resolved.settings,
            measurements,
        )
        if (shown is not pending.frame or pending.is_released) and resolved.render_spec.pictures:
            picture = picture.ops.upload(shown, is_reused=False)
            picture.ops.gather([picture])
        drawn = picture.ops.draw(picture, drawing)
        if picture is not scene.picture:
            picture.release()
    # What an effect would hide stays hidden, also where no picture was asked for.
    preview = (
        WITHOUT_FRAME if resolved.settings.effects else Preview(shown, mirror=resolved.render_spec.mirror)
    )

    def result() -> Result:
        is_fresh, pending.is_fresh, stream.last_frame = pending.is_fresh, False, shown
        return Result(
            shown.index,
            shown.timestamp / slow,
            picture.extent[0],
            picture.extent[1],
            **contents,
            **drawn(),
            lag=shown.index - pending.frame.index,
            age=(shown.timestamp - pending.frame.timestamp) / slow,
            fresh=is_fresh,
            duration=shown.duration,
            arrival=shown.arrival,
            outputs=resolved.reported,
            skeleton=resolved.skeleton,
            preview=preview,
            everyone=everyone,
            doubts=covers.doubts if covers else (),
            counts=measurements.counts,
            bodies=measurements.bodies,
        )

    return result


def _measurements(pending: PendingFrame, contents: Mapping[str, Any]) -> Measurements:
    settings, solves_rig, frame = pending.resolved.settings, pending.resolved.solves_rig, pending.frame
    if not (settings.count or solves_rig):
        return NO_MEASUREMENTS
    key = settings.count, solves_rig, settings.height, settings.fov, settings.mirror, pending.person
    if pending.measured is None or pending.measured[0] != key:
        found = Result(
            frame.index, frame.timestamp / settings.slow, *pending.scene.picture.extent, **contents
        )
        pending.measured = key, pending.stream.measurer.measure(found, settings, solves_rig=solves_rig)
    return pending.measured[1]


def _covers(pending: PendingFrame) -> Covers:
    """They go by everybody who was found: keeping one person removes no cover."""
    settings = pending.resolved.settings
    uncover = (settings.uncover, pending.things[pending.resolved.tracking.lead]) if settings.uncover else None
    return covers_in(pending.scene, pending.later, uncover, settings.mirror)


def _paste(pending: PendingFrame, tracked: Mapping[str, Tracked]) -> None:
    """Bring the networks' grids to the frame's size, as the mask and the label maps."""
    scene, resolved = pending.scene, pending.resolved
    if not (maps := scene.maps):
        return
    if resolved.has_fine_edge:
        maps.resolutions = maps.resolutions._replace(is_fine=True)
    maps.kept = None  # The frame may have been pasted before, for somebody else.
    if resolved.settings.person or resolved.settings.single:
        people = people_in(pending.things[resolved.tracking.lead])
        is_kept = np.array([id == pending.person for id in people.ids], bool)
        keep_only(maps, scene.picture.extent, people.found.where(is_kept), people.found.where(~is_kept))
    if scene.people_grid:
        maps.labels["people"] = scene.people_grid(tracked[resolved.people_kind].found)
    maps.threshold = resolved.settings.mask_threshold
    maps.renewal = pending.stream.mask_renewal(maps, resolved, scene)
    scene.picture.ops.paste(scene.picture, maps)
