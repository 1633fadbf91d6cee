"""A frame's way from pixels to a `Result`, for every backend and schedule.

    Frame -> one upload -> regions -> network -> decoder -> Detections -+-> track, smooth -> effects -> Result
                              ^                                         |
                              +---- a second model, on what was found --+

A `PendingFrame` starts the way, and `collect` finishes it. scheduling/ decides when each happens.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from vulcam.errors import UnsupportedModelError
from vulcam.models.families.custom import DecoderError
from vulcam.pipeline.effects.drawing import drawing_for
from vulcam.pipeline.effects.maps import Maps
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.inference.attachments import with_owners
from vulcam.pipeline.inference.ops import Picture, Schedule
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.tasks import Steps, Task, no_steps
from vulcam.pipeline.preview import WITHOUT_FRAME, Preview
from vulcam.pipeline.request import Request
from vulcam.pipeline.result import Result, Things, things_from
from vulcam.pipeline.stream import Stream
from vulcam.pipeline.tracking.tracked import Tracked

T = TypeVar("T")


class PendingFrame:
    """Making one uploads the frame, and starts the networks that need nothing else.

    Frames are made in order, and collected in order. Those may be two threads.
    """

    def __init__(
        self, stream: Stream, frame: Frame, schedule: Schedule, *, shared: list[Steps[Any]] | None = None
    ) -> None:
        """To batch frames, give each the same `shared` list, and run the steps that they add to it."""
        self.frame, self._stream, self._schedule = frame, stream, schedule
        self.moment = stream.tick(frame)
        self._picture: Picture | None = None
        #: Its things by kind, once they have ids.
        self.tracked: Mapping[str, Tracked] | None = None
        self._smoothed: Mapping[str, Tracked] | None = None
        self._things: dict[str, Things] | None = None
        #: Whether no result has carried its findings yet.
        self.is_fresh = True
        self._shared = shared
        self._guarded(self._submit)

    def _submit(self) -> None:
        """1. Upload the frame, once for all models, and start on what the current settings ask for."""
        self._stream.programs.require_open()
        if self.tracked is None:  # Otherwise it is only moving to the CPU, and its ids are settled.
            self.request = self._stream.request()
        request = self.request
        ops = self._stream.ops(request)
        is_new = self._picture is None or self._picture.ops is not ops
        if self._picture is None or is_new:
            self._picture = ops.upload(self.frame)
        if is_new and self._schedule == "sliced":  # Its first network may not start for several frames.
            self._picture.keep()
        self._scene = Scene(self._picture, self.moment)
        steps = self._find(self._scene, request, self._stream)
        if self._shared is not None:
            self._shared.append(steps)
            steps, self._shared = no_steps(self._scene), None
        self._task = Task(steps, self._schedule, hurried=self._stream.hurried)
        if is_new and self._schedule == "ahead":
            self._picture.keep()

    @staticmethod
    def _find(scene: Scene, request: Request, stream: Stream) -> Steps[Scene]:
        """2. Run the networks and decode their outputs. Each `yield` waits for a batch of regions."""
        yield from scene.look([scan for finder in request.finders for scan in finder.opening(scene.moment)])
        # From here on, the frame before has been tracked.
        scene.before = {} if scene.moment.is_first else stream.found_before(request)
        scene.notes_before = {} if scene.moment.is_first else stream.recollection.notes
        for finder in request.finders:
            yield from finder.find(scene)
        return scene

    def _track(self) -> Mapping[str, Tracked]:
        """3. Give ids to what was found. A file's frames then wait in a `Delay` for those that follow."""
        scene = self._task.result()
        if self.tracked is None:
            self._recollection = self._stream.recollection
            self.tracked = self._stream.track(scene, self.request)
        return self.tracked

    def _smooth(self, later: Sequence["PendingFrame"]) -> dict[str, Things]:
        """4. Smooth it, and then make the mask and the label maps."""
        tracked, scene, request, stream = self._track(), self._scene, self.request, self._stream
        if self._smoothed is None:
            self._smoothed = stream.smoothed(tracked, [each.tracked or {} for each in later], request)
        picture = scene.picture
        shown = with_owners(self._smoothed, request.providers) if request.attaches else self._smoothed
        if scene.maps:
            self._paste(scene.maps, shown)
        mirror_width = picture.extent[0] if request.settings.mirror else None
        return {kind: things_from(kind, each.ids, each.found, mirror_width) for kind, each in shown.items()}

    def _paste(self, maps: Maps, shown: Mapping[str, Tracked]) -> None:
        """Bring the networks' grids to the frame's size, as the mask and the label maps."""
        scene, request = self._scene, self.request
        if request.has_fine_edge:
            maps.resolutions = maps.resolutions._replace(is_fine=True)
        if scene.claims:
            maps.labels["people"] = scene.claims(shown[request.people_kind].found)
        maps.threshold = request.settings.mask_threshold
        maps.renewal = self._stream.renewal(maps, request, scene.moment, scene.picture.ops)
        scene.picture.ops.paste(scene.picture, maps)

    def _draw(self, later: Frame | None) -> Callable[[], Result]:
        """5. Draw the effects, and read back only what was asked for."""
        things = self._settled()
        request, picture, shown = self.request, self._scene.picture, later or self.frame
        contents = request.contents(things)
        drawn: Callable[[], dict[str, Any]] = dict
        if request.form.maps or request.form.pictures:
            background = self._stream.background(request, picture.extent, self.moment.seconds)
            drawing = drawing_for(
                request.form,
                things,
                request.drawn,
                picture.extent,
                background,
                request.look,
                self._scene.covers,
            )
            if later and request.form.pictures:
                picture = picture.ops.upload(later)
            drawn = picture.ops.draw(picture, drawing)
        # What an effect would hide stays hidden, also where no picture was asked for.
        preview = WITHOUT_FRAME if request.settings.effects else Preview(shown, mirror=request.form.mirror)
        is_fresh, self.is_fresh = self.is_fresh, False
        return lambda: Result(
            shown.index,
            shown.timestamp,
            picture.extent[0],
            picture.extent[1],
            **contents,
            **drawn(),
            lag=shown.index - self.frame.index,
            age=shown.timestamp - self.frame.timestamp,
            fresh=is_fresh,
            origin=shown.origin,
            outputs=request.reported,
            skeleton=request.skeleton,
            preview=preview,
        )

    def collect(self, later: Frame | None = None) -> Result:
        """Wait for the frame's result. With a `later` frame of its size, show the same findings on that."""
        return self.draw(later)()

    def draw(self, later: Frame | None = None) -> Callable[[], Result]:
        """The first half of `collect`. Returns the second, which waits for what is being drawn."""
        return self._guarded(lambda: self._draw(later))

    def track(self) -> None:
        """Wait for the frame's findings and give them ids, so that the next frame can build on them."""
        self._guarded(self._track)

    def settle(self, later: Sequence["PendingFrame"] = ()) -> None:
        """Do all but draw. Smoothing sees the `later` frames, which must have been tracked."""
        self._guarded(lambda: self._settled(later))

    def look_ahead(self) -> None:
        """Start its second stage, if it has one. The frame before must have been tracked."""
        if self.request.has_second_stage:
            try:
                self._task.advance()
            except Exception:  # It belongs to this frame, so it must wait until this frame is collected.
                self._submit()

    def step(self, budget_ms: float) -> bool:
        """Under the sliced schedule, give the networks this much time. True once all have finished."""
        self._guarded(lambda: self._task.step(budget_ms))
        return self._task.is_done

    def restart(self) -> None:
        """Run its networks by itself, after the steps that it shared with other frames have failed."""
        self._guarded(self._submit)

    def catch_up(self, *, after_redone: bool = False) -> bool:
        """Take the present settings. If they find other things, start the frame again and return True.

        The stream then forgets this frame and all later ones, which must catch up with `after_redone`.
        """
        request = self._stream.request()
        if not after_redone and (
            request is self.request or request.findings_key == self.request.findings_key
        ):
            self.request = request
            return False
        if self.tracked is not None and not after_redone:
            self._stream.recollection = self._recollection
        self.tracked = None
        self._guarded(self._submit)
        return True

    def _settled(self, later: Sequence["PendingFrame"] = ()) -> dict[str, Things]:
        if self._things is None:
            self._things = self._smooth(later)
        return self._things

    def _guarded(self, action: Callable[[], T]) -> T:
        """If the GPU refuses a shader, start the frame again on the CPU, where that is allowed."""
        try:
            return action()
        except DecoderError as error:
            raise DecoderError(error.decoder, error.problem, self.frame.index) from error.__cause__
        except UnsupportedModelError as error:
            self._stream.programs.fall_back(error)
        self._things = None
        self._submit()
        return action()
