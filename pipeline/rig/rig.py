"""`Rig`: the people of each frame, as humanoid skeletons."""

from typing import NamedTuple

import numpy as np

from vulcam.errors import UsageError
from vulcam.models.lifting import FACE, POINTS, point_rows
from vulcam.models.skeleton import Skeleton
from vulcam.pipeline.frame import USUAL_FOV, USUAL_INTERVAL
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.humanoid import HEIGHT
from vulcam.pipeline.rig.observation import Observation, SeveralViews, observe_in_room
from vulcam.pipeline.rig.one_camera import CameraView, PersonView
from vulcam.pipeline.rig.person import RiggedPerson
from vulcam.pipeline.rig.proportions import proportions_of
from vulcam.pipeline.settings import SETTINGS

_LONGEST_GAP = 1.0  # seconds. After a longer one, a person's motion starts afresh.
_MOST_ABSENT = 256  # people whose proportions are remembered


class _Known(NamedTuple):
    person: RiggedPerson
    view: PersonView | None  # with one camera
    time: float  # when they were last seen


class Rig:
    """Fits a humanoid skeleton to each person. Give one rig the frames of one source, in order.

    `height` is the people's in metres, and `fov` the lens's angle in degrees across the picture's long side.
    They default to a typical adult and a typical webcam. Several cameras measure the height themselves.
    """

    def __init__(self, height: float | None = None, fov: float | None = None) -> None:
        self._height = SETTINGS["height"].checked("height", height)
        self._fov = SETTINGS["fov"].checked("fov", fov) or USUAL_FOV
        self._start()

    def _start(self) -> None:
        self._camera = CameraView(self._height or HEIGHT, self._fov)
        self._known: dict[int, _Known] = {}  # by id, the one who was seen longest ago first
        self._timestamp = -np.inf

    def solve(self, result: Result | SeveralViews) -> list[Body]:
        """A body for each person of a result or a take, once their trunk, head or a hand has been seen."""
        if not isinstance(result, Result) and not hasattr(result, "views"):
            raise UsageError(f"A rig solves one result or take at a time, not a {type(result).__name__}.")
        time = result.timestamp
        if time < self._timestamp - _LONGEST_GAP or (time <= self._timestamp and result.index == 0):
            self._start()  # It is another clip, or another photo.
        self._timestamp = time
        bodies = self._from_result(result) if isinstance(result, Result) else self._from_take(result)
        while len(self._known) > len(bodies) + _MOST_ABSENT:
            del self._known[next(iter(self._known))]
        return [body for body in bodies if body is not None]

    def _from_result(self, result: Result) -> list[Body | None]:
        result = result.with_private(depth=True)
        people: dict[int, Pose | None] = {pose.id: pose for pose in result.poses}
        parts = [*result.hands, *result.faces]
        people |= {part.owner: None for part in parts if part.owner is not None and part.owner not in people}
        if parts and not people:  # They are taken for those of whoever was seen last.
            people[next(reversed(self._known), 1)] = None
        bodies = []
        for id, pose in people.items():
            if pose is not None:
                _check(pose.skeleton)
            known, seconds = self._recent(id)
            view = (known and known.view) or PersonView(self._camera)
            bodies.append(self._body(id, view.observe(id, pose, result, seconds), view))
        return bodies

    def _from_take(self, take: SeveralViews) -> list[Body | None]:
        faces = [face for view in take.views for face in view.with_private().faces]
        for pose in take.poses:
            _check(pose.skeleton)
        return [self._body(pose.id, observe_in_room(pose, take, faces)) for pose in take.poses]

    def _recent(self, id: int) -> tuple[_Known | None, float]:
        """The person, if they were seen lately, and the seconds since."""
        known = self._known.get(id)
        if known is None or not abs(seconds := self._timestamp - known.time) <= _LONGEST_GAP:
            return None, USUAL_INTERVAL
        return known, seconds if seconds > 1e-4 else USUAL_INTERVAL

    def _body(self, id: int, seen: Observation, view: PersonView | None = None) -> Body | None:
        recent, seconds = self._recent(id)
        has_parts = view is not None and (
            any(seen.has_hands) or seen.is_seen[FACE] or seen.shapes is not None
        )
        if recent is None and seen.places is None and not has_parts:
            return None
        known = self._known.pop(id, None)
        proportions = known.person.proportions if known else proportions_of(self._height, seen.lengths)
        person = recent.person if recent else RiggedPerson(id, proportions)
        self._known[id] = _Known(person, view, self._timestamp)
        return person.solve(seen, seconds)


def _check(skeleton: Skeleton) -> None:
    if point_rows(skeleton.names)[POINTS.index("left_shoulder")] < 0:
        raise UsageError(
            f"A rig needs keypoints with COCO's names, such as left_shoulder, and {skeleton.name!r} has "
            "none. Use a model of the human body."
        )
