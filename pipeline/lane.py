"""The way of one sequence of frames, with whatever is remembered between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from vulcam.pipeline.background import Background
from vulcam.pipeline.constants import MASK_SECONDS
from vulcam.pipeline.frame import USUAL_INTERVAL, Frame, Orientation
from vulcam.pipeline.plan import Layout, Plan, Recipe, Schedule, Sizes
from vulcam.pipeline.poses.selection import select
from vulcam.pipeline.poses.tracking import Tracker
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.stages import FrameValues, Stages, Work
from vulcam.pipeline.workshop import Workshop

_SHORTEST_INTERVAL = 1e-4  # seconds


class Setup(NamedTuple):
    """A pipeline's settings at one moment, with what follows from them."""

    settings: Settings
    recipe: Recipe
    background: Background | None


@dataclass(eq=False)
class Flight:
    """A frame that has been begun. Only the frame's description is used, never its pixels."""

    frame: Frame
    setup: Setup
    sizes: Sizes
    work: Work
    seconds: float  # since the frame that was begun before it
    poses: list[Pose] | None = None  # known once it has landed


class _Clock:
    """The time between frames. Where timestamps repeat or run backwards, the last good interval."""

    def __init__(self) -> None:
        self._last: float | None = None
        self._interval = USUAL_INTERVAL

    def tick(self, timestamp: float) -> float | None:
        last, self._last = self._last, timestamp
        if last is None:
            return None
        if _SHORTEST_INTERVAL < timestamp - last < math.inf:
            self._interval = timestamp - last
        return self._interval


class Lane:
    """`begin` and `land` each take frames in order, and may run on two threads."""

    def __init__(self, workshop: Workshop, setup: Callable[[], Setup], *, remembers: bool) -> None:
        self._workshop, self.setup = workshop, setup
        self._tracker = Tracker() if remembers else None
        self._borrowed: tuple[Plan, Stages] | None = None
        self._clock = _Clock()
        self._scene: object = None

    def begin(self, frame: Frame, schedule: Schedule) -> Flight:
        self._workshop.require_open()
        settings, recipe, background = setup = self.setup()
        shown = _mirrored(frame) if recipe.mirror else frame
        steadies = self._tracker is not None and settings.smooth and "mask" in recipe.needs
        plan = Plan(recipe, Layout.of(shown), schedule, steadies)
        elapsed = self._clock.tick(frame.timestamp)
        seconds = elapsed or USUAL_INTERVAL
        renewal = -math.expm1(-seconds / MASK_SECONDS)
        if self._borrowed is None or self._borrowed[0] != plan:
            self.close()
            self._borrowed, renewal = (plan, self._workshop.borrow(plan)), 1.0
        stages = self._borrowed[1]
        backdrop = background.at(stages.sizes.source, elapsed) if background else None
        work = stages.begin(shown, FrameValues(settings.mask_threshold, renewal, backdrop))
        return Flight(frame, setup, stages.sizes, work, seconds)

    def land(self, flight: Flight, later: Frame | None = None) -> Result:
        """The flight's result, or the same poses and masks on a `later` frame of the same layout."""
        frame, fresh = flight.frame, flight.poses is None
        if flight.poses is None:
            flight.poses = self._poses(flight)
        if later is not None:
            flight.work.show(_mirrored(later) if flight.setup.recipe.mirror else later)
        now = later or frame
        return Result(
            now.index,
            now.timestamp,
            *flight.sizes.source,
            list(flight.poses),
            **flight.work.finish(flight.poses),
            lag=now.index - frame.index,
            age=now.timestamp - frame.timestamp,
            fresh=fresh,
            origin=now.origin,
        )

    def finish(self, flight: Flight) -> Result:
        """Land a flight for the last time."""
        try:
            return self.land(flight)
        finally:
            flight.work.close()

    def close(self) -> None:
        if self._borrowed is not None:
            self._workshop.give_back(*self._borrowed)
            self._borrowed = None

    def _poses(self, flight: Flight) -> list[Pose]:
        settings = flight.setup.settings
        scores, keypoints = select(flight.work.candidates(), flight.sizes.passes, settings)
        ids = list(range(1, len(scores) + 1))
        if self._tracker is not None:
            scene = flight.sizes.source, settings.mirror
            if scene != self._scene:
                self._tracker.forget()
            self._scene = scene
            ids, smoothed = self._tracker.follow(keypoints, flight.seconds, max(flight.sizes.source))
            keypoints = smoothed if settings.smooth else keypoints
        return list(map(Pose, ids, scores, keypoints))


def _mirrored(frame: Frame) -> Frame:
    return replace(frame, orientation=Orientation(frame.orientation.turns, not frame.orientation.reflected))
