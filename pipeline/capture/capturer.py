"""`Capturer`: it is given the views' results as they come, and gives takes."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from vulcam.errors import UsageError
from vulcam.models.angles import chosen_angles
from vulcam.models.coco import SIDES
from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.capture.reconstruction import Reconstructor
from vulcam.pipeline.capture.smoothing import Reconstruction, RoomSmoother
from vulcam.pipeline.capture.take import UNMATCHED, RoomPose, Take
from vulcam.pipeline.capture.timing import Instant, Synchroniser, ViewSample
from vulcam.pipeline.greying import greyed
from vulcam.pipeline.measurer import Measurer
from vulcam.pipeline.result import Result
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.tracking.id_tracker import MEMORY_SECONDS
from vulcam.pipeline.tracking.selection import absence

logger = logging.getLogger(__name__)

_STALL = 0.5  # seconds for which a live view may be missing without a warning
Record = TypeVar("Record")
#: For each of a result's lists, the field that holds a person's id.
_PERSON_FIELDS = {"poses": "id", "objects": "id", "hands": "owner", "faces": "owner"}


class Capturer:
    """Each view has a name and a camera. `offsets` and `is_live` are as for a `Synchroniser`.

    The results must hold everybody: `person` and `single` are applied here.
    """

    def __init__(
        self,
        names: Sequence[str],
        cameras: Sequence[CameraModel],
        settings: Settings,
        *,
        offsets: Sequence[float] | None = None,
        is_live: bool = False,
        first_id: int = 1,
    ) -> None:
        self.names, self.settings = tuple(names), settings
        self.reconstructor = Reconstructor(self.names, cameras, first_id)
        #: For each view, from which of its timestamps on its camera has moved, or is back.
        self.moves: list[list[tuple[float, bool]]] = [[] for _ in names]
        self._synchroniser = Synchroniser(len(names), offsets, is_live=is_live)
        self._smoother = RoomSmoother(waits=not is_live)
        self._measurer = Measurer()
        self._subject: int | None = None  # under `single`
        self._subject_seen = -math.inf
        self._people: set[int] = set()
        self.is_live = is_live
        self._unused = np.ones(len(names), bool)  # views that have had no frame at any take's time
        self._absent_since: dict[int, float] = {}  # by view, or inf once that has been said
        # For each view, the `_position` of its newest result, and of the last one before more was hidden.
        self._newest = [(-1, -math.inf)] * len(names)
        self._last_unhidden = [*self._newest]

    def update(self, settings: Settings) -> None:
        """Results that are added from now on must have been drawn with `settings`.

        Earlier ones still wait for their take, or are repeated for a view that has stalled or ended. If they
        show what is now hidden, their pictures turn grey.
        """
        if not settings.hiding <= self.settings.hiding:
            self._last_unhidden = [*self._newest]
        self.settings = settings

    def add(self, view: int, result: Result) -> Iterator[Take]:
        self._newest[view] = _position(result)
        self._synchroniser.add(view, result)
        return self._due()

    def end(self, view: int) -> Iterator[Take]:
        """No more results will come from this view."""
        self._synchroniser.end(view)
        return self._due()

    def finish(self) -> Iterator[Take]:
        """The last takes."""
        for view in range(len(self.names)):
            yield from self.end(view)
        yield from map(self._take, self._smoother.flush())

    def conclude(self) -> None:
        """At the end: raises `UsageError` if misfits have left nobody to measure, or `person` never came."""
        fit = self.reconstructor.fit
        if self._unused.any() and not self._unused.all():
            logger.warning("%s: no frame was near the time of any take.", fit.named(self._unused))
        if not self._people and not fit.trusted.all():
            raise UsageError(
                f"Nobody could be measured, since the calibration does not fit {fit.named(~fit.trusted)}. "
                "Check the sources' order and names, and that its unit is m, cm or mm, or calibrate again."
            )
        if self.settings.person and self.settings.person not in self._people:
            raise absence(self.settings.person, self._people)

    def _due(self) -> Iterator[Take]:
        for instant in self._synchroniser.due():
            self._follow_moves(instant)
            reconstruction = self.reconstructor.measure(instant, smooth=self.settings.smooth)
            self._people.update(reconstruction.ids)
            self._note_absences(instant)
            smooth = self.settings.smooth
            due = self._smoother.add(reconstruction) if smooth else [*self._smoother.flush(), reconstruction]
            yield from map(self._take, due)

    def _note_absences(self, instant: Instant) -> None:
        for view, sample in enumerate(instant.samples):
            if sample.is_current:
                self._unused[view] = False
                self._absent_since.pop(view, None)
            elif self.is_live and instant.time - self._absent_since.setdefault(view, instant.time) > _STALL:
                self._absent_since[view] = math.inf
                logger.warning(
                    "%s has stalled, and is left out until its frames come again.", self.names[view]
                )

    def _follow_moves(self, instant: Instant) -> None:
        for view, (moves, sample) in enumerate(zip(self.moves, instant.samples, strict=True)):
            while (
                moves
                and sample.nearest
                and moves[0][0] <= sample.nearest.timestamp * sample.nearest.slow + 1e-6
            ):
                self.reconstructor.fit.note_move(view, moves.pop(0)[1], instant.timestamp)

    def _chosen(self, reconstruction: Reconstruction) -> Reconstruction:
        """With only the person that `person` or `single` keeps."""
        if not (self.settings.person or self.settings.single):
            return reconstruction
        if self._subject in reconstruction.ids:
            self._subject_seen = reconstruction.instant.time
        elif reconstruction.ids and reconstruction.instant.time - self._subject_seen > MEMORY_SECONDS:
            self._subject_seen = reconstruction.instant.time
            sizes = [_size_in(reconstruction.instant.samples, links) for links in reconstruction.links]
            self._subject = reconstruction.ids[int(np.argmax(sizes))]
        rows = [
            row for row, id in enumerate(reconstruction.ids) if id == (self.settings.person or self._subject)
        ]
        ids, links = [reconstruction.ids[row] for row in rows], [reconstruction.links[row] for row in rows]
        return reconstruction._replace(ids=ids, links=links, room=reconstruction.room[rows])

    def _take(self, reconstruction: Reconstruction) -> Take:
        instant, ids, links, room, left_out, layout = self._chosen(reconstruction)
        cameras = self.reconstructor.cameras
        upright = self.reconstructor.uprighting.transform(cameras)
        poses, hands = [], []
        for id, joints in sorted(zip(ids, room, strict=True), key=lambda person: person[0]):
            assert layout is not None
            own = joints[: len(layout.body)]
            poses.append(RoomPose(id, float(own[:, 3].mean()), own, layout.body, upright=upright))
            for side, columns in layout.hands.items():
                if score := float(joints[columns, 3].mean()):
                    number, skeleton = 2 * id - 1 + SIDES.index(side), layout.skeletons["hands"]
                    hands.append(RoomPose(number, score, joints[columns], skeleton, side, id, upright))
        people: list[dict[int, int]] = [{} for _ in self.names]
        for id, own_links in zip(ids, links, strict=True):
            for view, own_id in own_links:
                people[view][own_id] = id
        is_filtered = bool(self.settings.person or self.settings.single)
        views = [
            _view(sample, own, is_filtered) if sample.nearest else Result(0, instant.timestamp, *camera.size)
            for sample, own, camera in zip(instant.samples, people, cameras, strict=True)
        ]
        views = [
            greyed(view) if sample.nearest and _position(view) <= last else view
            for view, sample, last in zip(views, instant.samples, self._last_unhidden, strict=True)
        ]
        used = [view for view, sample in zip(views, instant.samples, strict=True) if sample.is_current]
        others = [sample.other for sample in instant.samples if sample.other]
        take = Take(
            instant.frame,
            instant.timestamp,
            views,
            poses,
            hands,
            self.names,
            cameras,
            upright,
            everyone=sorted(reconstruction.ids),
            left_out=left_out,
            skeletons=layout.skeletons if layout else {},
            duration=used[0].duration,
            arrival=max(
                (each.arrival for each in (*used, *others) if each.arrival is not None), default=None
            ),
        )
        return self._completed(take)

    def _completed(self, take: Take) -> Take:
        """With the counts and the bodies, where the settings ask for them."""
        settings = self.settings
        if not (settings.count or settings.wants_rig):
            return take
        if settings.count and take.skeletons:
            chosen_angles(settings.joints, take.skeletons.values())  # It refuses a joint that they lack.
        counts, bodies = self._measurer.measure(take, settings, solves_rig=settings.wants_rig)
        return _changed(take, counts=counts, bodies=bodies)


def _position(result: Result) -> tuple[int, float]:
    """It rises with each of a view's results. A paused source repeats its index, with later timestamps."""
    return result.index, result.timestamp


def _size_in(samples: Sequence[ViewSample], links: Iterable[tuple[int, int]]) -> float:
    """How large someone is in all views together, in their pictures' diagonals."""
    return sum(
        float(np.hypot(*(pose.box[2:] - pose.box[:2])) / np.hypot(result.width, result.height))
        for view, id in links
        if (result := samples[view].nearest)
        for pose in result.poses
        if pose.id == id
    )


def _view(sample: ViewSample, people: Mapping[int, int], is_filtered: bool) -> Result:
    """Its result, with the room's ids in place of its own. `is_filtered` drops the other people."""
    result = sample.nearest
    assert result is not None
    lists: dict[str, Any] = {kind: [] for kind in _PERSON_FIELDS}
    for kind, field in _PERSON_FIELDS.items() if sample.is_current else ():
        for thing in getattr(result, kind):
            if (id := getattr(thing, field)) is None or getattr(thing, "label", "person") != "person":
                lists[kind].append(thing)
            elif id in people or not is_filtered:
                lists[kind].append(_changed(thing, **{field: people.get(id, UNMATCHED)}))
    return _changed(result, **lists)


def _changed(record: Record, **changes: Any) -> Record:
    """Like `dataclasses.replace`, at a tenth of its cost."""
    other = object.__new__(type(record))
    vars(other).update(vars(record), **changes)
    return other
