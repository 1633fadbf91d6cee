"""`capture`: takes from files, cameras or any frames."""

import math
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

from vulcam.errors import SourceError, UsageError, distinct_names
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.cameras.files import cameras_for, read_cameras
from vulcam.pipeline.capture.camera_moves import CameraMoveDetector
from vulcam.pipeline.capture.capturer import Capturer
from vulcam.pipeline.capture.feeds import Lockstep, ViewFeed, feed_of
from vulcam.pipeline.capture.take import Take
from vulcam.pipeline.effect_table import backdrop_among
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.greying import greyed
from vulcam.pipeline.inference.model_set import ModelSet
from vulcam.pipeline.result import Result
from vulcam.pipeline.scheduling.streams import Footage, check_source
from vulcam.pipeline.settings import NO_EFFECT, Settings, check_count
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.playback import Playback
from vulcam.pipeline.sources.span import WHOLE, TimeSpan

Cameras = str | os.PathLike[str] | Sequence[CameraModel]


class ViewPipeline(Protocol):
    """A `Pipeline`, which imports this module."""

    _model_set: ModelSet

    @property
    def settings(self) -> Settings: ...

    def update(self, **changes: Any) -> None: ...

    def variant(self, **changes: Any) -> Self: ...

    def streams(
        self, sources: Mapping[int, Footage], *, first_id: int = 1
    ) -> Generator[tuple[int, Result], None, None]: ...


def capture(
    pipeline: Any,
    sources: Sequence[Footage] | Mapping[Any, Footage],
    cameras: Cameras,
    *,
    start: float | None = None,
    end: float | None = None,
    first_id: int = 1,
) -> Generator[Take, None, None]:
    """See `Pipeline.capture`."""
    if (
        isinstance(sources, str | os.PathLike)
        or not isinstance(sources, Sequence | Mapping)
        or len(sources) < 2
    ):
        raise UsageError('capture() takes two sources or more, as in ["left.mp4", "right.mp4"] or [0, 1].')
    footage = list(sources.values() if isinstance(sources, Mapping) else sources)
    for source in footage:
        check_source(source)
    check_count("first_id", first_id)
    span = TimeSpan(start or 0.0, math.inf if end is None else end)
    labels = [*sources] if isinstance(sources, Mapping) else [*map(_label, footage)]
    chosen = cameras_for(["?" if label is None else label for label in labels], _listed(cameras))
    if len({tuple(camera.centre) for camera in chosen}) == 1:
        raise UsageError(
            "The calibration has all cameras in one place. Give one that has their positions too."
        )
    names = distinct_names(
        camera.name if label is None else label for label, camera in zip(labels, chosen, strict=True)
    )
    views = pipeline.variant(**_view_settings(pipeline))
    return _takes(pipeline, views, footage, names, chosen, span, first_id)


def _label(source: Footage) -> object:
    """What a source's camera is found by. Bare frames have no name."""
    if isinstance(source, str | os.PathLike | int):
        return source
    return getattr(source, "path", None) or getattr(source, "name", None)


def _listed(cameras: Cameras) -> list[CameraModel]:
    if isinstance(cameras, str | os.PathLike):
        return read_cameras(cameras)
    listed: list[Any] = [*cameras] if isinstance(cameras, Sequence) else []
    if not listed or not all(isinstance(each, CameraModel) for each in listed):
        raise UsageError("cameras must be the path of a calibration, such as `vulcam calibrate` writes.")
    return listed


def _view_settings(pipeline: ViewPipeline, is_live: bool = False) -> dict[str, Any]:
    """Each view finds everybody, with all keypoints. What goes by a person is done in the room."""
    settings = pipeline.settings
    if settings.uncover:
        raise UsageError("uncover is for one source, since each view is drawn before its people are matched.")
    if (settings.person or settings.single) and backdrop_among(settings.effects):
        raise UsageError(
            "With several cameras, person and single cannot hide the others, since each view is drawn before "
            "its people are matched. Leave them out, or the effect that hides the room."
        )
    asked = pipeline._model_set.listed_kinds(settings) if settings.outputs is None else settings.outputs
    effects = [NO_EFFECT if name == "avatar" else name for name in settings.effect]
    own = {"all_keypoints": True, "person": None, "single": False, "rig": False, "count": (), "angle": ()}
    # Repairing and smoothing each view takes as long as its networks, and live it gains no accuracy.
    own["smooth"] = settings.smooth and not is_live
    return vars(settings) | own | {"outputs": {"poses", *asked}, "effect": effects}


def _takes(
    pipeline: ViewPipeline,
    views: ViewPipeline,
    footage: Sequence[Footage],
    names: Sequence[str],
    cameras: Sequence[CameraModel],
    span: TimeSpan,
    first_id: int,
) -> Generator[Take, None, None]:
    with ExitStack() as stack:
        sources = [
            stack.enter_context(open_source(source, WHOLE if view else span))
            if isinstance(source, str | os.PathLike | int)
            else source
            for view, source in enumerate(footage)
        ]
        capturer, lockstep = _started(pipeline.settings, views, sources, names, cameras, first_id)
        views.update(**_view_settings(pipeline, capturer.is_live))
        feeds = [
            feed_of(source, partial(_frames, capturer, lockstep, view), WHOLE if view else span)
            for view, source in enumerate(sources)
        ]
        results = stack.enter_context(closing(views.streams(dict(enumerate(feeds)))))
        if lockstep:
            stack.callback(lockstep.close)
        for take in _fed(capturer, feeds, results):
            yield greyed_if_outdated(take, capturer.settings, pipeline.settings)
            if pipeline.settings is not capturer.settings:
                settings = pipeline.settings
                views.update(**_view_settings(pipeline, capturer.is_live))
                capturer.update(settings)


def greyed_if_outdated(take: Take, drawn_with: Settings, now: Settings) -> Take:
    """Another thread may have turned hiding on while the take was being made."""
    return take if now.hiding <= drawn_with.hiding else replace(take, views=[*map(greyed, take.views)])


def _started(
    settings: Settings,
    views: ViewPipeline,
    sources: Sequence[Footage],
    names: Sequence[str],
    cameras: Sequence[CameraModel],
    first_id: int,
) -> tuple[Capturer, Lockstep | None]:
    """Files are aligned by a survey, live sources by their frames' arrival, and the rest by timestamps."""
    start = partial(Capturer, names, settings=settings, first_id=first_id)
    zeros = [0.0] * len(sources)
    if any(are_live := [getattr(source, "is_live", False) for source in sources]):
        if not all(are_live):
            raise UsageError(
                f"{names[are_live.index(False)]} is not live, as the others are. Give only one kind."
            )
        are_replays = all(isinstance(getattr(source, "source", source), Playback) for source in sources)
        return start(cameras, offsets=zeros if are_replays else None, is_live=True), None
    paths: list[Path] = [
        source.path for source in sources if getattr(source, "is_stored", False) and hasattr(source, "path")
    ]
    if len(paths) < len(sources):
        return start(cameras, offsets=zeros), Lockstep(zeros, settings.slow)
    from vulcam.pipeline.capture.survey import surveyed  # Only files need it.

    # Nothing that is drawn or written may change the offsets.
    plain = views.variant(outputs=["poses"], pictures=(), effect=(), background=None, mirror=False)
    survey = surveyed(
        lambda files, id: plain.streams(files, first_id=id), paths, names, cameras, settings.slow
    )
    capturer = start(survey.cameras, offsets=survey.offsets)
    capturer.reconstructor.take_room_from(survey.reconstructor)
    capturer.reconstructor.fit.distrust(survey.misfits, 0.0)
    return capturer, Lockstep(survey.offsets, settings.slow)


def _frames(
    capturer: Capturer, lockstep: Lockstep | None, view: int, frames: Iterator[Frame]
) -> Iterator[Frame]:
    """On the view's reader thread."""
    watched = CameraMoveDetector(capturer.moves[view].append).watched(frames)
    return lockstep.paced(view, watched) if lockstep else watched


def _fed(
    capturer: Capturer, feeds: Sequence[ViewFeed], results: Iterator[tuple[int, Result]]
) -> Iterator[Take]:
    """A source that has failed raises its error after the last take."""
    counts = dict.fromkeys(range(len(feeds)), 0)  # of the views that go on
    try:
        for view, result in results:
            counts[view] += 1
            yield from capturer.add(view, result)
            for ended in [each for each, count in counts.items() if count == feeds[each].total]:
                del counts[ended]
                yield from capturer.end(ended)
    except SourceError:
        yield from capturer.finish()
        raise
    yield from capturer.finish()
    capturer.conclude()
