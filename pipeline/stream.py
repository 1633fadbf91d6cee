"""`Stream`: the memory of one camera or file. What is compiled holds none, so streams share it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from vulcam.backends.choice import Choice
from vulcam.errors import UsageError
from vulcam.models.families.segmenter import gives_matte
from vulcam.models.geometry import Extent
from vulcam.pipeline.effects.background import Background, BackgroundPlayer
from vulcam.pipeline.effects.constants import MASK_SECONDS
from vulcam.pipeline.effects.maps import Maps
from vulcam.pipeline.effects.palette import id_with_free_colour
from vulcam.pipeline.frame import USUAL_INTERVAL, Frame, Pixels
from vulcam.pipeline.inference.ops import Ops, Picture
from vulcam.pipeline.inference.scene import NO_NOTES, FrameTiming, Notes, Scene
from vulcam.pipeline.measurer import Measurements, Measurer
from vulcam.pipeline.programs import ProgramCache
from vulcam.pipeline.resolved import ResolvedSettings
from vulcam.pipeline.tracking.camera_motion import CameraWatcher
from vulcam.pipeline.tracking.id_tracker import View
from vulcam.pipeline.tracking.lookahead import (
    MOST_WAITING_WEIGHT,
    EachKind,
    FilterStage,
    Findings,
    look_aheads,
)
from vulcam.pipeline.tracking.parts import Owners
from vulcam.pipeline.tracking.people import SharedIds, TrackingState
from vulcam.pipeline.tracking.repair import MOST_FRAMES, REPAIR_SECONDS, Repairer
from vulcam.pipeline.tracking.selection import first_absence, people_in
from vulcam.pipeline.tracking.smoothing import LOOK_AHEAD_SECONDS, MOST_AHEAD, Smoother
from vulcam.pipeline.tracking.thumbnail import Thumbnail

_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 1e-4, 86_400  # seconds
_KEYFRAME_INTERVAL = 0.2  # seconds, so that a newcomer is found within a quarter of one
_LONGEST_FOLLOWED_INTERVAL = 1 / 14.5  # below about 15 frames a second, people move too far to be followed
#: How far the covers of `anonymise` look ahead in a file.
COVER_AHEAD_SECONDS = 0.5


class UploadedFrame(NamedTuple):
    """A frame with all that is read of its pixels, which its source may then overwrite."""

    frame: Frame
    picture: Picture
    thumbnail: Thumbnail | None  # A lone picture needs none.


@dataclass(eq=False)
class PendingFrame:
    """A frame between its upload and its result."""

    stream: "Stream"
    frame: Frame
    resolved: ResolvedSettings
    scene: Scene
    #: The stream's tracks before it. They never change, so the stream can go back to them.
    tracks_before: TrackingState | None = None
    #: Its things by kind, once they have ids. Each stage replaces them, and adds a way to `undo` that.
    things: Findings = field(default_factory=dict)
    undo: list[Callable[[], None]] = field(default_factory=list)
    #: The id of the most prominent person, under `single`.
    subject: int | None = None
    #: Where heads are covered in a file: the frames that follow it, up to a cut.
    later: Sequence[Scene] = ()
    #: Under a time budget: the newer frame on which its findings are to be shown.
    shown_on: Frame | None = None
    #: What replaced its room, kept so that drawing it again does not move a video on.
    background: tuple[Background, Pixels] | None = None
    #: Its counts and bodies, with the settings that they are for. Drawing it again must not count it twice.
    measured: tuple[object, Measurements] | None = None
    #: Whether no result has carried its findings yet.
    is_fresh: bool = True
    #: Whether its picture's memory may have gone to another frame.
    is_released: bool = False

    @property
    def clock(self) -> float:
        return self.scene.timing.clock

    @property
    def weight(self) -> int:
        return self.frame.weight

    @property
    def person(self) -> int | None:
        """The id that `person` or `single` keeps."""
        return self.resolved.settings.person or self.subject

    def release(self) -> None:
        self.is_released = True
        self.scene.picture.release()

    def begin(self) -> None:
        """Make it ready for its networks, under the present settings, and forget any earlier try."""
        self.stream.programs.require_open()
        self.resolved, scene = self.stream.resolved, self.scene
        picture, ops = scene.picture, self.stream.ops(self.resolved)
        # It has other ops if the GPU has refused a shader, or the settings have another backend.
        if picture.ops is not ops or self.is_released:
            picture.release()
            picture, self.is_released = ops.upload(self.frame, is_reused=self.stream.reuses_memory), False
        scene.notes.clear()
        scene.notes.is_final = False
        self.scene = Scene(picture, scene.timing, scene.notes_before, scene.notes)
        self.tracks_before, self.things, self.undo, self.measured = None, {}, [], None


@dataclass(eq=False)
class Ending:
    """The last thing that a stream gives, with the error that ended it early, if one did."""

    stream: "Stream"
    error: BaseException | None = None
    is_source_error: bool = False  # and not the model's or the GPU's


#: Frames of one stream that must share a batch, and perhaps its end. A batch is several, end to end.
Window = list[PendingFrame | Ending]


class Stream:
    """`arrivals` may run on a reader's thread, and the rest belongs to the loop's.

    Without `remembers` it serves a lone picture. The other flags may be set until the first frame.
    """

    def __init__(
        self,
        programs: ProgramCache,
        newest_settings: Callable[[], ResolvedSettings],
        *,
        remembers: bool = True,
        first_id: int = 1,
    ) -> None:
        self.programs, self.newest_settings = programs, newest_settings
        #: The settings under which its unfinished frames run.
        self.resolved = newest_settings()
        self._remembers = remembers
        #: Whether it is a file, whose frames may wait for those that follow.
        self.is_stored = False
        #: Whether its frames go stale, so that it must not wait for a compiler.
        self.is_live = False
        #: Whether its source may overwrite a frame that is still being worked on.
        self.reuses_memory = False
        self._ops: dict[Choice, Ops] = {}
        # Of the frames that have been admitted.
        self._last: tuple[float, Extent] | None = None
        self._timing = self._keyframe = FrameTiming(USUAL_INTERVAL, True, True)
        self._window: Window = []
        self._window_weight = 0
        self._camera, self._notes = CameraWatcher(), NO_NOTES
        # Of the frames that have been tracked.
        self._tracks = TrackingState(first_id, id_with_free_colour)
        self._repair = FilterStage[PendingFrame](EachKind(Repairer.started), REPAIR_SECONDS, MOST_FRAMES)
        self._smoothing = FilterStage[PendingFrame](
            EachKind(lambda *_: Smoother()), LOOK_AHEAD_SECONDS, MOST_AHEAD
        )
        self._sharing = FilterStage[PendingFrame](SharedIds())
        self._ownership = FilterStage[PendingFrame](Owners())
        #: Whether its end has been reached, and whether that has been given out.
        self.has_ended = self.is_closed = False
        # Of the frames that have been drawn.
        self._people: set[int] = set()  # their ids
        self._mask_key: object = None  # what the masks that are being averaged have in common
        self._mask_number = 0  # the frame that joined that average last
        self.measurer = Measurer()
        self._player: BackgroundPlayer | None = None
        #: Kept alive, so that a notebook can show the latest result on it.
        self.last_frame: Frame | None = None

    def take_up_settings(self) -> bool:
        """Go on under the newest settings. True if they find other things than the last did."""
        old, self.resolved = self.resolved, self.newest_settings()
        return old is not self.resolved and old.findings_key != self.resolved.findings_key

    def ops(self, resolved: ResolvedSettings) -> Ops:
        choice = resolved.choice
        return self._ops.get(choice) or self._ops.setdefault(choice, self.programs.new_ops(choice))

    def close(self) -> None:
        """Let a later stream take over its GPU memory. Without this, that is merely freed."""
        self.is_closed = True
        for ops in list(self._ops.values()):
            ops.close()

    def upload(self, frame: Frame) -> UploadedFrame:
        """Copy a frame to where the backend can take it from."""
        picture = self.ops(self.newest_settings()).upload(frame, is_reused=self.reuses_memory)
        return UploadedFrame(frame, picture, Thumbnail(frame) if self._remembers else None)

    def admit(self, upload: UploadedFrame) -> PendingFrame:
        """Note the next frame's arrival."""
        frame, picture, thumbnail = upload
        timing = self._tick(frame, thumbnail) if thumbnail else self._timing
        before, self._notes = NO_NOTES if timing.is_first else self._notes, Notes()
        return PendingFrame(self, frame, self.newest_settings(), Scene(picture, timing, before, self._notes))

    def add(self, arrival: UploadedFrame | Ending) -> Window:
        """Admit a frame or the end, and return the window that it completes, or else an empty one.

        Where a file's crops are interpolated, a window runs up to a keyframe. Otherwise it is one frame.
        """
        self._window.append(item := arrival if isinstance(arrival, Ending) else self.admit(arrival))
        if isinstance(item, PendingFrame):
            waits = self.is_stored and item.resolved.interpolates and not item.scene.timing.detects
            if waits or not self._remembers:
                return []
        window, self._window = self._window, []
        return window

    def arrivals(self, frames: Iterable[Frame]) -> Iterator[UploadedFrame | Ending]:
        """Upload each frame. The last arrival is the stream's end."""
        try:
            yield from map(self.upload, frames)
        except Exception as error:
            yield Ending(self, error, is_source_error=True)
        else:
            yield Ending(self)

    def windows(self, frames: Iterable[Frame]) -> Iterator[Window]:
        """For a source that is read on the loop's own thread."""
        return filter(None, map(self.add, self.arrivals(frames)))

    def _tick(self, frame: Frame, thumbnail: Thumbnail) -> FrameTiming:
        """Where timestamps repeat or run backwards, the last interval stays."""
        extent, seconds = (frame.width, frame.height), self._timing.seconds
        last, self._last = self._last, (frame.timestamp, extent)
        passed = (frame.timestamp - last[0]) / self.newest_settings().settings.slow if last else 0
        if _SHORTEST_INTERVAL < passed < math.inf:
            seconds = min(passed, _LONGEST_INTERVAL)
        clock = self._timing.clock + seconds
        is_cut, shift = self._camera.see(thumbnail)
        is_first = is_cut or last is None or last[1] != extent
        self._window_weight += frame.weight * self.is_stored
        detects = (
            is_first
            or clock - self._keyframe.clock >= _KEYFRAME_INTERVAL - _SHORTEST_INTERVAL
            or seconds > _LONGEST_FOLLOWED_INTERVAL
            or self._window_weight >= MOST_WAITING_WEIGHT
        )
        view, total_shift = View(seconds, max(extent), thumbnail, shift), self._timing.camera_shift + shift
        self._timing = FrameTiming(
            seconds, is_first, detects, clock, view, self.is_stored, total_shift, self._timing.number + 1
        )
        if detects:
            self._keyframe, self._window_weight = self._timing, 0
        return self._timing

    def track(self, pending: PendingFrame) -> None:
        """Give ids to a frame's findings. It then waits for as many frames as smoothing needs to see."""
        scene, timing, pending.tracks_before = pending.scene, pending.scene.timing, self._tracks
        tracks, rules = self._tracks.afresh() if timing.is_first else self._tracks, pending.resolved.tracking
        self._tracks, pending.things = tracks.after(
            rules, scene.found, scene.weak, timing.view, timing.clock, scene.picture.extent
        )
        pending.subject = self._tracks.subject.id if self._tracks.subject else None
        self._repair.waiting.append(pending)
        if self.is_stored and not (scene.maps or pending.resolved.render_spec.pictures):
            pending.release()  # Or a second of each file would wait on the GPU, for nothing.

    def smooth(self) -> list[PendingFrame]:
        """Repair, smooth and return those of the tracked frames that enough frames have followed."""
        if not (waiting := self._repair.waiting or self._smoothing.waiting):
            return []
        resolved, has_ended = waiting[0].resolved, self.has_ended or self.is_closed
        rules = resolved.tracking if self._remembers else resolved.tracking._replace(smooth=False)
        waits, covers = self.is_stored and rules.smooth and bool(rules.kinds), "anonymise" in resolved.drawn
        if self.is_stored and covers:
            _show_later_frames(self._repair.waiting, has_ended)
        due = self._repair.release(rules, waits=waits or (self.is_stored and covers), has_ended=has_ended)
        self._smoothing.waiting += due
        due = self._smoothing.release(rules, waits=waits, has_ended=has_ended)
        for stage, is_needed in ((self._sharing, rules.borrower), (self._ownership, rules.attachments)):
            if is_needed:
                stage.waiting += due
                stage.release(rules, waits=False, has_ended=has_ended)
        for pending in due if rules.lead in rules.kinds else ():
            self._people.update(people_in(pending.things[rules.lead]).ids)
        return due

    def absence(self) -> UsageError | None:
        """At its end: the error for an id that the settings name, and that nobody has had."""
        return first_absence((self.resolved.settings.person, self.resolved.settings.uncover), self._people)

    def rewind(self, oldest: PendingFrame | Ending) -> None:
        """Forget that this frame, and all after it, were tracked."""
        self._repair.waiting, self._smoothing.waiting = [], []
        self.has_ended = False
        if isinstance(oldest, PendingFrame) and oldest.tracks_before is not None:
            self._tracks = oldest.tracks_before
            for undo in oldest.undo:
                undo()

    def abandon_frames(self) -> None:
        """After an interruption: drop what is unfinished, and take the next frame as if after a cut."""
        self._repair.waiting, self._smoothing.waiting, self._last = [], [], None

    def mask_renewal(self, maps: Maps, resolved: ResolvedSettings, scene: Scene) -> float | None:
        """The new mask's share where nothing moves, or None if masks are not averaged over time."""
        timing, last, self._mask_key = scene.timing, self._mask_key, None
        if not (self._remembers and resolved.settings.smooth and maps.mask):
            return None
        if gives_matte(resolved.providers["mask"]):
            return None
        self._mask_key = scene.picture.ops, maps.resolutions, resolved.providers["mask"]
        # When an update has a frame drawn again, the average may already hold the frames after it.
        follows = not timing.is_first and last == self._mask_key and timing.number > self._mask_number
        self._mask_number = timing.number
        return -math.expm1(-timing.seconds / MASK_SECONDS) if follows else 1.0

    def background(self, pending: PendingFrame) -> Pixels | None:
        """What replaces the room in a frame. A video plays by this stream's clock."""
        background, scene = pending.resolved.background, pending.scene
        if background is None or pending.resolved.render_spec.backdrop != "replace":
            return None
        if pending.background is None or pending.background[0] is not background:
            seconds = scene.timing.seconds * pending.resolved.settings.slow
            if self._player is None or self._player.background is not background:
                self._player, seconds = BackgroundPlayer(background), 0
            pending.background = background, self._player.advance(scene.picture.extent, seconds)
        return pending.background[1]


def _show_later_frames(frames: list[PendingFrame], has_ended: bool) -> None:
    for place, ahead in enumerate(look_aheads(frames, COVER_AHEAD_SECONDS, MOST_FRAMES, has_ended)):
        scenes = (each.scene for each in frames[place + 1 : place + 1 + ahead])
        frames[place].later = [*takewhile(lambda scene: not scene.timing.is_first, scenes)]
