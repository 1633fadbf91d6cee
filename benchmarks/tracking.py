"""How well ids hold, beside the `trackers` package on the same boxes, and what tracking and smoothing cost.

python -m benchmarks.tracking [speed] [crowds] [clip]

`clip` needs tracks/ in VULCAM_TEST_DATA. The peer's columns appear if `pip install trackers` has been run.
"""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from math import ceil, inf
from pathlib import Path
from statistics import mean

import numpy as np

import vulcam
from benchmarks.clock import time_calls
from benchmarks.crowds import (
    CROWDS,
    MIN_SCORE,
    Boxes,
    Crowd,
    Shot,
    boxes_by_id,
    idf1,
    sighted,
    smoothed,
    tracked,
)
from benchmarks.options import data_folder, parser_for
from vulcam.models.detections import Detections
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources.span import TimeSpan
from vulcam.pipeline.sources.video import VideoSource
from vulcam.pipeline.tracking.camera_motion import CameraWatcher
from vulcam.pipeline.tracking.smoothing import LOOK_AHEAD_SECONDS, MOST_AHEAD
from vulcam.pipeline.tracking.thumbnail import Thumbnail

PEERS = (
    ("SORTTracker", "ByteTrackTracker", "OCSORTTracker", "BoTSORTTracker") if find_spec("trackers") else ()
)


def annotations(path: Path) -> list[Boxes]:
    """The boxes of each frame in a MOTChallenge file."""
    rows = np.loadtxt(path, delimiter=",", usecols=range(6))
    frames: list[Boxes] = [{} for _ in range(int(rows[:, 0].max()))]
    for frame, person, left, top, width, height in rows:
        frames[int(frame) - 1][int(person)] = np.array([left, top, left + width, top + height])
    return frames


def by_peer(name: str, shots: Sequence[Shot], rate: float, min_score: float | None) -> list[Boxes]:
    """With its own thresholds, or with this one and no wait before a track is shown."""
    import supervision
    import trackers

    start = "high_conf_det_threshold" if name == "OCSORTTracker" else "track_activation_threshold"
    options = {"minimum_consecutive_frames": 1, start: min_score} if min_score else {}
    if min_score and name != "SORTTracker":
        options["high_conf_det_threshold"] = min_score
    tracker, frames = getattr(trackers, name)(frame_rate=rate, **options), []
    for frame, found, _ in shots:
        given = supervision.Detections(found.boxes, confidence=found.scores)
        seen = tracker.update(given, frame.to_bgr()) if name == "BoTSORTTracker" else tracker.update(given)
        frames.append({id: box for id, box in zip(seen.tracker_id, seen.xyxy, strict=True) if id >= 0})
    return frames


def scores(
    shots: Sequence[Shot], rate: float, score: Callable[[list[Boxes]], float], min_score: float = MIN_SCORE
) -> list[float]:
    """Live, in a file, and for each peer the better of its own thresholds and ours."""
    frames = tracked(sighted(shots, rate, min_score))
    ahead = min(ceil(LOOK_AHEAD_SECONDS * rate), MOST_AHEAD)
    own = [score(boxes_by_id(smoothed(frames, each))) for each in (None, ahead)]
    peers = ([by_peer(name, shots, rate, least) for least in (None, min_score)] for name in PEERS)
    return own + [max(map(score, runs)) for runs in peers]


def idf1_of_annotated_sizes(truth: Sequence[Boxes], found: Sequence[Boxes]) -> float:
    """Leaving out boxes under 3/4 of the least annotated height: people that small were not annotated."""
    least = 0.75 * min(box[3] - box[1] for frame in truth for box in frame.values())
    return idf1(
        truth, [{id: box for id, box in frame.items() if box[3] - box[1] >= least} for frame in found]
    )


def show(title: str, cells: Sequence[float | str]) -> None:
    texts = (cell.removesuffix("Tracker") if isinstance(cell, str) else f"{cell:.3f}" for cell in cells)
    print(f"{title:50}", *(f"{text:>10}" for text in texts), flush=True)


def crowds(options: Namespace) -> None:
    show("IDF1 on generated scenes", ["live", "file", *PEERS])
    for name, crowd in CROWDS.items():
        crowd = replace(crowd, seconds=options.end or crowd.seconds)
        scenes = (list(crowd.shots(seed)) for seed in range(options.seeds))
        runs = [scores(shots, crowd.rate, partial(idf1, [shot.truth for shot in shots])) for shots in scenes]
        show(name, [*map(mean, zip(*runs, strict=True))])


def clip(options: Namespace) -> None:
    path, backend = data_folder() / "tracks/tud_campus.mp4", options.backend
    with VideoSource(path, TimeSpan(end=options.end or inf)) as video:
        frames = list(video)
    truth = annotations(path.with_suffix(".txt"))[: len(frames)]
    rate, shots = 1 / (frames[1].timestamp - frames[0].timestamp), []
    with vulcam.Pipeline(outputs=["poses"], backend=backend) as pipeline:
        # A list is smoothed as if it were live.
        streams = pipeline.stream(frames), pipeline.stream(path, end=options.end)
        runs = [[{pose.id: pose.box for pose in each.poses} for each in stream] for stream in streams]
    with vulcam.Pipeline("yolox-nano", classes=["person"], min_score=0.12, backend=backend) as pipeline:
        for frame, real in zip(frames, truth, strict=True):
            things = pipeline.process(frame).objects
            rows = np.array([[*thing.box, thing.score] for thing in things], np.float32).reshape(-1, 5)
            shots.append(Shot(frame, Detections(scores=rows[:, 4], boxes=rows[:, :4]), real))
    for title, measure in (("every box", idf1), ("boxes of the annotated sizes", idf1_of_annotated_sizes)):
        show(f"IDF1 on TUD-Campus, {title}", ["live", "file", *PEERS])
        show("the default poses", [measure(truth, run) for run in runs])
        for least in (MIN_SCORE, 0.6):
            show(
                f"yolox-nano's boxes, min_score {least}", scores(shots, rate, partial(measure, truth), least)
            )


def speed(options: Namespace) -> None:
    def milliseconds(work: Callable[[], object], frames: int) -> float:
        """For each frame, in the best of the runs."""
        return min(time_calls(work, options.seconds)) / frames

    show("ms to track and smooth a frame", ["live", "file"])
    for people, height in ((5, 200), (100, 60)):
        shots = list(Crowd(people, height, seconds=options.end or 2, has_keypoints=True).shots(0))
        sights = list(sighted(shots, 30))
        runs = (lambda sights=sights, ahead=ahead: [*smoothed(tracked(sights), ahead)] for ahead in (None, 8))
        show(f"{people} people with 17 keypoints", [milliseconds(run, len(shots)) for run in runs])
    picture = np.kron(shots[0].frame.planes[0], np.ones((2, 2, 1), np.uint8))
    show("ms for the thumbnail alone, at 1080p", ["still", "pan"])
    for form in ("bgr", "nv12", "i420"):
        frames = [_frame(np.roll(picture, 60 * step, axis=1), form) for step in range(8)]
        runs = (
            lambda chosen=chosen: [*map(CameraWatcher().see, map(Thumbnail, chosen * 10))]
            for chosen in ([_frame(picture.copy(), form) for _ in frames], frames)
        )
        show(form, [milliseconds(run, 80) for run in runs])


def _frame(picture: np.ndarray, form: str) -> Frame:
    luma, chroma = picture[..., 1].copy(), picture[::2, ::2, ::2].copy()
    planes = {"bgr": (picture,), "nv12": (luma, chroma), "i420": (luma, *chroma.transpose(2, 0, 1).copy())}
    return Frame(planes[form], form)


def main() -> None:
    parser = parser_for(__doc__, seconds=1, end=None)
    parser.add_argument("parts", nargs="*", default=["speed", "crowds", "clip"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    parts = {"speed": speed, "crowds": crowds, "clip": clip}
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
