"""`Reconstructor`: from the views of one moment to the people in it, with ids and in metres."""

import math
from collections.abc import Sequence

import numpy as np

from vulcam.pipeline.cameras.camera import CameraModel
from vulcam.pipeline.capture.fit import FitCheck
from vulcam.pipeline.capture.joints import RoomJoints, located
from vulcam.pipeline.capture.keypoints import Groups, ViewKeypoints
from vulcam.pipeline.capture.layout import JointLayout
from vulcam.pipeline.capture.matching import AGREEING, Links, groups_of, links_of, matched
from vulcam.pipeline.capture.people import RoomTracker
from vulcam.pipeline.capture.smoothing import Reconstruction
from vulcam.pipeline.capture.timing import Instant
from vulcam.pipeline.capture.upright import Uprighting
from vulcam.pipeline.frame import USUAL_INTERVAL
from vulcam.pipeline.result import Result

_UNITS = (1.0, 0.001, 0.01)  # in metres
_USUAL_SPAN = 5.0  # metres between the farthest cameras
#: Seconds. Between these checks, people keep their poses for as long as the views' ids stay and agree.
CHECK_INTERVAL = 0.1
_LEAST_JOINTS = 4  # that make a person


class Reconstructor:
    """Matches people across the views, triangulates them, and checks that each camera still fits."""

    def __init__(
        self, names: Sequence[str], cameras: Sequence[CameraModel], first_id: int, *, is_quiet: bool = False
    ) -> None:
        self._names, self._given = names, list(cameras)
        centres = np.array([camera.centre for camera in cameras])
        span = float(np.linalg.norm(centres[:, None] - centres, axis=-1).max()) + 1e-9
        #: Those that the calibration may be in, the likeliest first. The first person leaves one.
        self.units = sorted(_UNITS, key=lambda unit: abs(math.log(span * unit / _USUAL_SPAN)))
        self.fit, self.uprighting = FitCheck(names, is_quiet=is_quiet), Uprighting()
        self.layout: JointLayout | None = None
        self.tracker = RoomTracker(first_id)
        #: In metres, and at the size of their views' frames.
        self.cameras = self._in_metres(self.units[0])
        self._links: list[Links] = []
        self._ids: list[list[int]] = []  # of each view's poses, when they were matched
        self._time = self._checked = -math.inf

    def take_room_from(self, other: "Reconstructor") -> None:
        """Begin with the unit and the floor that it has found."""
        self.units, self.uprighting = other.units, other.uprighting
        self.cameras = self._in_metres(self.units[0])

    def measure(self, instant: Instant, *, smooth: bool) -> Reconstruction:
        """Without `smooth`, the frames before tell only who is who."""
        for view, sample in enumerate(instant.samples):
            if sample.nearest:
                self._follow(view, sample.nearest)
        seconds = min(instant.time - self._time, 1.0) if self._time > -math.inf else USUAL_INTERVAL
        self._time = time = instant.time
        if not (layout := self.layout):
            return self._reconstruction(instant, [], [], np.zeros((0, 0, 4)))
        seen = ViewKeypoints.of(instant.samples, self.cameras, layout)
        is_checked = time - self._checked > CHECK_INTERVAL - 1e-3
        is_fresh = is_checked or [sorted(ids) for ids in seen.ids] != self._ids
        seen, groups = self._match(seen, layout) if is_fresh else (seen, groups_of(seen, self._links))
        if is_checked:
            since = min(time - self._checked, 2 * CHECK_INTERVAL)
            self.fit.see(seen, groups, layout, self.cameras, since, instant.timestamp)
            self._checked = time
        joints = self._locate(seen, groups, layout, smooth)
        if not is_fresh and joints.misses.max(initial=0) > AGREEING / 2:
            before, (seen, groups) = groups, self._match(seen, layout)
            if not np.array_equal(before, groups):
                joints = self._locate(seen, groups, layout, smooth)
        rows = np.flatnonzero(np.count_nonzero(joints.scores[:, : len(layout.body)], axis=1) >= _LEAST_JOINTS)
        links, places, scores = [self._links[row] for row in rows], joints.places[rows], joints.scores[rows]
        ids = self.tracker.ids(seen, links, places, time)
        if ids and is_checked:
            self.uprighting.add(places, layout.body)
        if ids and smooth:
            places = self.tracker.with_steady_bones(ids, places, joints.precisions[rows], layout, seconds)
        room = np.concatenate([np.where(scores[..., None] > 0, places, 0), scores[..., None]], axis=-1)
        return self._reconstruction(instant, ids, links, room)

    def _follow(self, view: int, result: Result) -> None:
        """Take up the size of a view's frames, and the keypoints that it has."""
        if (size := (result.width, result.height)) != self.cameras[view].size:
            self._given[view] = self._given[view].resized(size)
            self.cameras = self._in_metres(self.units[0])
        known = self.layout.skeletons if self.layout else {}
        if ("poses" not in known or ("hands" in result.outputs and "hands" not in known)) and "poses" in (
            skeletons := {**result.part_skeletons, **result.skeletons}
        ):
            self.layout = JointLayout(skeletons)

    def _match(self, seen: ViewKeypoints, layout: JointLayout) -> tuple[ViewKeypoints, Groups]:
        """The calibration's unit is the one in which somebody has a human size."""
        groups = matched(seen, layout, self._links, self.fit.trusted)
        for unit in self.units[1:]:
            if not groups.size and sum(map(bool, seen.ids)) > 1:
                cameras = self._in_metres(unit)
                other = seen._replace(extrinsics=np.array([camera.extrinsics for camera in cameras]))
                if (groups := matched(other, layout, self._links, self.fit.trusted)).size:
                    seen, self.cameras, self.units = other, cameras, [unit]
        if groups.size:
            self.units = self.units[:1]
        self._links, self._ids = links_of(seen, groups), [sorted(ids) for ids in seen.ids]
        return seen, groups

    def _locate(self, seen: ViewKeypoints, groups: Groups, layout: JointLayout, smooth: bool) -> RoomJoints:
        expected = np.full((groups.shape[1], layout.count, 3), np.nan)
        if smooth:
            self.tracker.expect(expected, self._links, self._time)
        return located(seen.grouped(np.where(self.fit.trusted[:, None], groups, -1)), layout, expected)

    def _reconstruction(
        self, instant: Instant, ids: list[int], links: list[Links], room: np.ndarray
    ) -> Reconstruction:
        left_out = {
            name: "no frame" if not sample.is_current else "moved" if has_moved else "does not fit"
            for name, sample, is_trusted, has_moved in zip(
                self._names, instant.samples, self.fit.trusted, self.fit.moved, strict=True
            )
            if not (sample.is_current and is_trusted)
        }
        return Reconstruction(instant, ids, links, room.astype(np.float32), left_out, self.layout)

    def _in_metres(self, unit: float) -> list[CameraModel]:
        return [camera.scaled(unit) for camera in self._given]
