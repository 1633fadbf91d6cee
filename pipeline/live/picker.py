"""Keeping the person whom the user points at, through the setting `person`."""

import logging
import threading
import time

import numpy as np

from vulcam.models.detections import Floats, grown, overlaps
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.effect_table import backdrop_among
from vulcam.pipeline.live.switcher import Switcher
from vulcam.pipeline.result import DetectedObject, Pose, Result, Things

logger = logging.getLogger(__name__)

#: How long someone is looked for: at a click, or before they count as away. It spans two keyframes.
PATIENCE_SECONDS = 0.5
_MARGIN = 0.12  # of a box, which may span only keypoints and so miss the hair
_SAME_PLACE = 0.5  # the overlap at which a new model's person is the one whom the old model last saw
_ALONG_BONE = np.linspace(0, 1, 9)[:, None, None]

Point = tuple[float, float]  # in a result's pixels


class PersonPicker:
    """For one source. The session's thread gives it each result, and any thread may click.

    A person who is lost stays chosen, so nobody else shows until the user asks for that.
    """

    def __init__(self, switcher: Switcher) -> None:
        self._switcher = switcher
        self._lock = threading.Lock()
        self._result: Result | None = None
        self._point: Point | None = None  # of a click that is waiting for people to be found
        # When the first result came that lacked whoever is looked for: at `_point`, or else the one kept.
        self._missed_since: float | None = None
        # The kept person's last box, and the source and the stream that it came from.
        self._sighting: tuple[Floats, object, object] | None = None

    @property
    def is_searching(self) -> bool:
        return self._point is not None

    @property
    def is_away(self) -> bool:
        """Whether the kept person is out of view, and not just missed for a moment."""
        return self._switcher.settings.person is not None and self._is_overdue()

    def click(self, point: Point) -> None:
        """Keep whoever is at this point. While someone in view is kept, end that instead."""
        settings = self._switcher.settings
        if settings.person is None:
            self._switcher.change(tracks_people=True)  # It may load a model, for which `see` must not wait.
        with self._lock:
            if settings.person is None:
                self._point, self._missed_since = point, None
            elif not self.is_away:
                self._keep(None)
            elif self._result and (person := person_at(self._result.everyone or [], point)):
                self._keep(person.id)
            elif backdrop_among(settings.effects):  # A click that misses must not show the others.
                logger.info("Nobody was found there. The panel's Show everyone button ends the choice.")
            else:
                self._keep(None)

    def show_everyone(self) -> None:
        with self._lock:
            self._keep(None)

    def see(self, result: Result, source: object, stream: object) -> None:
        """Take note of the next result, and of where it came from."""
        with self._lock:
            self._result, settings = result, self._switcher.settings
            if not settings.tracks_people:  # A change that fails undoes those that were made meanwhile.
                self._point = None
            if result.everyone is None:
                return
            self._missed_since = self._missed_since or time.perf_counter()
            if self._point:
                self._search(result, self._point)
            elif person := next((each for each in result.everyone if each.id == settings.person), None):
                self._sighting, self._missed_since = (person.box, source, stream), None
            elif self._sighting and result.everyone and not self._is_overdue():
                box, old_source, old_stream = self._sighting
                likeness = overlaps(box[None], np.array([each.box for each in result.everyone]))[0]
                # A change of model starts another stream, in which everyone has a new id.
                if source is old_source and stream is not old_stream and likeness.max() > _SAME_PLACE:
                    self._keep(result.everyone[likeness.argmax()].id)

    def _search(self, result: Result, point: Point) -> None:
        people, settings = result.everyone or [], self._switcher.settings
        if settings.single and backdrop_among(settings.effects):  # Nobody can aim at those whom it hides.
            found = result.with_private()
            shown = {thing.id for thing in getattr(found, self._switcher.pipeline._resolved.tracking.lead)}
            people = [person for person in people if person.id in shown]
        if person := person_at(people, point):
            self._keep(person.id)
        elif self._is_overdue():
            self._keep(None)
            logger.info("Nobody was found there. Click on someone to keep only them.")

    def _keep(self, person: int | None) -> None:
        self._switcher.change(person=person, tracks_people=False)
        self._point = self._missed_since = self._sighting = None

    def _is_overdue(self) -> bool:
        since = self._missed_since
        return since is not None and time.perf_counter() - since > PATIENCE_SECONDS


def person_at(people: Things, point: Point) -> Pose | DetectedObject | None:
    """Of those whose boxes hold the point, the one whose body is nearest to it."""

    def holds(person: Pose | DetectedObject) -> bool:
        box = grown(person.box[None], _MARGIN)[0]
        return bool((box[:2] <= point).all() and (point <= box[2:]).all())

    def distance(person: Pose | DetectedObject) -> float:
        body = [(person.box[None, :2] + person.box[2:]) / 2]
        if isinstance(person, Pose):
            ends = person.keypoints[np.array(person.skeleton.bones, int).reshape(-1, 2)]
            starts, stops = ends[(ends[..., 2] >= SURE_SCORE).all(axis=1), :, :2].swapaxes(0, 1)
            body += [*(starts + (stops - starts) * _ALONG_BONE)]
        return float(np.hypot(*(np.concatenate(body) - point).T).min())

    return min(filter(holds, people), key=distance, default=None)
