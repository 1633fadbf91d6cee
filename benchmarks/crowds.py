"""Generated scenes of people whose ids are known, as an imperfect detector would report them; and IDF1."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import lap
import numpy as np

from vulcam.models.detections import Detections, boxes_of, overlaps
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.tracking.bridging import SURE_SECONDS
from vulcam.pipeline.tracking.camera_motion import CameraWatcher
from vulcam.pipeline.tracking.id_tracker import IdTracker, View
from vulcam.pipeline.tracking.repair import MOST_FRAMES, REPAIR_SECONDS, Repairer
from vulcam.pipeline.tracking.smoothing import Smoother
from vulcam.pipeline.tracking.thumbnail import Thumbnail
from vulcam.pipeline.tracking.tracked import Tracked

WIDTH, HEIGHT = 960, 540
MIN_SCORE = 0.3
#: 17 keypoints, as shares of a box's width and height.
FIGURE = np.column_stack([np.resize([0.5, 0.75, 0.25], 17), np.linspace(0.05, 0.95, 17)])

Boxes = dict[int, np.ndarray]  # of one frame, by id


class Shot(NamedTuple):
    frame: Frame
    found: Detections  # weak ones too
    truth: Boxes


class Sight(NamedTuple):
    """What the tracker is given for one frame."""

    found: Detections
    weak: Detections
    view: View


@dataclass(frozen=True)
class Crowd:
    people: int = 8
    height: float = 200  # of a person, in pixels
    rate: float = 30
    seconds: float = 4
    is_group: bool = False  # whether they walk side by side
    pan: float = 0  # pixels a second: the camera turns this fast, and reverses at once every second
    has_keypoints: bool = False

    def shots(self, seed: int) -> Iterator[Shot]:
        """Nearer people hide farther ones, who then score less, have worse boxes, or are missed."""
        random, count = np.random.default_rng(seed), self.people
        room = cv2.resize(random.integers(30, 220, (18, 64, 3), np.uint8), (2 * WIDTH, HEIGHT))
        sides = np.sort(random.uniform(0.8, 1.2, count))[:, None] * (0.38, 1) * self.height
        starts = random.uniform((0.05 * WIDTH, 0), (0.85 * WIDTH, HEIGHT - 1.2 * self.height), (count, 2))
        speeds = random.uniform((0.4, -0.08), (0.9, 0.08), (count, 2)) * self.height
        speeds[:, 0] *= np.sign(WIDTH / 2 - starts[:, 0])
        if self.is_group:
            starts = np.outer(random.permutation(count), (0.3 * self.height, 0)) + random.normal(
                60, 8, (count, 2)
            )
            speeds = np.tile((0.7 * self.height, 0), (count, 1))
        clothes, phases = random.integers(0, 255, (count, 2, 3)).tolist(), random.uniform(0, 7, (count, 2))
        figures = FIGURE + random.normal(0, (0.1, 0.015), (count, *FIGURE.shape))
        for index in range(round(self.seconds * self.rate)):
            time = index / self.rate
            turn = round(self.pan * (1 - abs(time % 2 - 1)))
            corners = starts + speeds * time + np.sin(phases + 2 * time) * (0.08, 0.02) * self.height
            boxes = np.hstack([corners, corners + sides]) - (turn - self.pan / 2) * np.array([1, 0, 1, 0])
            picture, owners = room[:, turn : turn + WIDTH].copy(), np.zeros((HEIGHT, WIDTH), np.uint8)
            for person, (left, top, right, bottom) in enumerate(boxes.round().astype(int).tolist()):
                cv2.rectangle(picture, (left, top), (right, bottom), clothes[person][0], cv2.FILLED)
                cv2.rectangle(
                    picture, (left, (top + bottom) // 2), (right, bottom), clothes[person][1], cv2.FILLED
                )
                cv2.rectangle(owners, (left, top), (right, bottom), person + 1, cv2.FILLED)
            visible = 4 * np.bincount(owners[::2, ::2].ravel(), minlength=count + 1)[1:] / sides.prod(axis=1)
            scores = (visible - 0.15 + random.normal(0, 0.08, count)).clip(0, 1) * (
                random.random(count) > 0.05
            )
            noise = np.tile(sides, 2) * (0.03 + 0.06 * (1 - visible[:, None]))
            seen = boxes + random.normal(size=(count, 4)) * noise
            points = (
                boxes[:, None, :2]
                + (figures + random.normal(0, (0.04, 0.015), figures.shape)) * sides[:, None]
            )
            keypoints = np.dstack([points, np.full(points.shape[:2], 0.8)]).astype(np.float32)
            found = Detections(
                scores=scores.astype(np.float32),
                boxes=seen.astype(np.float32),
                keypoints=keypoints if self.has_keypoints else None,
            )
            truth = {person: boxes[person] for person in range(count) if visible[person] > 0.45}
            frame = Frame((picture,), index=index, timestamp=time)
            yield Shot(frame, found.where(found.scores > 0.12).best_first(), truth)


CROWDS = {
    "people who cross": Crowd(),
    "small people": Crowd(people=30, height=40),
    "a group that walks together": Crowd(people=6, height=150, is_group=True),
    "5 frames a second": Crowd(rate=5),
    "a pan": Crowd(height=120, pan=700, rate=15),
}


def sighted(shots: Iterable[Shot], rate: float, min_score: float = MIN_SCORE) -> Iterator[Sight]:
    camera = CameraWatcher()
    for frame, found, _ in shots:
        thumbnail, is_strong = Thumbnail(frame), found.scores >= min_score
        view = View(1 / rate, frame.width, thumbnail, camera.see(thumbnail).shift)
        yield Sight(found.where(is_strong), found.where(~is_strong), view)


def tracked(sights: Iterable[Sight]) -> list[Tracked]:
    """What a stream makes of these detections, before it smooths them."""
    tracker, frames = IdTracker(), []
    for number, (found, weak, view) in enumerate(sights):
        tracker, ids = tracker.after(found, weak, view)
        frames.append(Tracked(ids, found, number * view.seconds, (view.long_side,) * 2))
    return frames


def smoothed(frames: Sequence[Tracked], ahead: int | None) -> list[Tracked]:
    """Repaired, and smoothed with this many frames of look-ahead, or with None as in a live stream."""
    gap = REPAIR_SECONDS if any(each.found.keypoints is not None for each in frames) else SURE_SECONDS
    for stage, reach in ((Repairer(100, gap), ahead and MOST_FRAMES), (Smoother(), ahead)):
        seen, frames = frames, []
        for number in range(len(seen)):
            stage, (frame,) = stage.after(seen[number : number + 1 + (reach or 0)], reach and [reach])
            frames.append(frame)
    return frames


def boxes_by_id(frames: Iterable[Tracked]) -> list[Boxes]:
    return [dict(zip(each.ids, boxes_of(each.found), strict=True)) for each in frames]


def idf1(truth: Sequence[Boxes], found: Sequence[Boxes]) -> float:
    """The F1 of boxes that overlap by half under the best pairing of ids (Ristani and others, 2016)."""
    hits: Counter[tuple[int, int]] = Counter()
    for real, seen in zip(truth, found, strict=True):
        if real and seen:
            rows, columns = (
                overlaps(np.array([*real.values()]), np.array([*seen.values()])) >= 0.5
            ).nonzero()
            hits.update(zip(np.take([*real], rows), np.take([*seen], columns), strict=True))
    table = np.zeros((np.max([(0, 0), *hits]) + 1,) * 2)
    for pair, count in hits.items():
        table[pair] = count
    return float(-2 * lap.lapjv(-table)[0] / sum(map(len, [*truth, *found])))
