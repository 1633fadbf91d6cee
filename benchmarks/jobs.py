"""Whole jobs on a street, beside the last release and Ultralytics, each in a process of its own.

    python -m benchmarks.jobs --release CHECKOUT             # all of them
    python -m benchmarks.jobs stream files --backend cpu     # some

The street is tracks/tud_campus.mp4 in VULCAM_TEST_DATA, looped and enlarged to 1080p. Rates are steady ones,
from 40% to 90% of the frames, and with warm caches. `command` is the whole of `vulcam run --json`.
"""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

import vulcam
from benchmarks.footage import write_clip
from benchmarks.options import parser_for
from benchmarks.release import importing_from
from benchmarks.tools.players import RTMPOSE, YOLO_POSE, data_file, ultralytics_model
from vulcam.models.catalogue import CATALOGUE

_STREET_FRAMES = 71
# A release that has another default gets the same network as a file.
MODEL = [] if "rtmpose-s" in CATALOGUE else [data_file(RTMPOSE)]


def street(count):
    video = cv2.VideoCapture(str(data_file("tracks/tud_campus.mp4")))
    frames = []
    while (frame := video.read()[1]) is not None:
        frames.append(cv2.resize(frame, (1920, 1080)))
    return islice(cycle(frames), count)


def steady_rate(results):
    times = [time.perf_counter() for _ in results]
    first, last = len(times) * 4 // 10, len(times) * 9 // 10  # The very last were in flight already.
    return (last - first) / (times[last] - times[first])


def pipeline_of(options, model=MODEL):
    return vulcam.Pipeline(*model, outputs=["poses"], backend=options.backend)


def stream(options):
    """frames a second"""
    return steady_rate(pipeline_of(options).stream(options.clip))


def yolo(options):
    """frames a second"""
    return steady_rate(pipeline_of(options, [data_file(YOLO_POSE)]).stream(options.clip))


def ultralytics(options):
    """frames a second"""
    settings = {"batch": 32, "device": 0, "quantize": 16, "stream": True, "verbose": False}
    results = ultralytics_model().predict(str(options.clip), **settings)
    return steady_rate(result.keypoints.data.cpu() for result in results)


def files(options):
    """frames a second, of 16 files at once"""
    with closing(pipeline_of(options).streams(dict.fromkeys(range(16), options.clip))) as results:
        return steady_rate(islice(results, 3 * options.frames))


def command(options):
    """seconds"""
    with tempfile.TemporaryDirectory() as folder:
        words = ["run", options.clip, *(f"--model={each}" for each in MODEL), "--backend", options.backend]
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-P", "-m", "vulcam.app", *words, "--json", Path(folder, "poses.jsonl")],
            check=True,
            stderr=subprocess.DEVNULL,
        )
        return time.perf_counter() - began


def camera(options, period=0.0):
    """mean ms for a frame, back to back"""
    times, frames = [], list(street(min(options.frames, _STREET_FRAMES)))
    results = pipeline_of(options).stream(cycle(frames))
    for _ in range(len(frames) * 4 if period else options.frames):
        began = time.perf_counter()
        next(results)
        times.append(time.perf_counter() - began)
        time.sleep(max(period - times[-1], 0))
    return 1000 * statistics.mean(times[len(times) // 2 :])


def paced(options):
    """mean ms for a frame, at 30 a second"""
    return camera(options, 1 / 30)


def handing_over(options):
    """ms for `submit` and `latest` at 720p and 60 a second, at the 99th percentile"""
    frames, times = [cv2.resize(frame, (1280, 720)) for frame in street(_STREET_FRAMES)], []
    with pipeline_of(options).tracker() as tracker:
        tracker.process(frames[0])
        for frame in islice(cycle(frames), min(options.frames, 300)):
            began = time.perf_counter()
            tracker.submit(frame)
            submitted = time.perf_counter()
            tracker.latest()
            times.append((submitted - began, time.perf_counter() - submitted))
            time.sleep(1 / 60)
    return 1000 * np.percentile(times, 99, axis=0).max()


JOBS = {job.__name__: job for job in (stream, command, files, yolo, ultralytics, camera, paced, handing_over)}


def in_own_process(job, checkout, options):
    """`benchmarks` is still this checkout's."""
    start = (
        f"import sys, vulcam; sys.path.insert(0, {str(Path.cwd())!r}); from benchmarks.jobs import *; main()"
    )
    words = [job, "--here", "--clip", options.clip, "--backend", options.backend, "--frames", options.frames]
    command = [sys.executable, "-P", "-c", start, *map(str, words)]
    return float(subprocess.check_output(command, env=os.environ | importing_from(checkout)).split()[-1])


def main():
    parser = parser_for(__doc__, "gpu", frames=1500)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), metavar="|".join(JOBS))
    parser.add_argument("--release", type=Path, help="another checkout to compare with")
    parser.add_argument("--clip", type=Path, help="in place of the street")
    parser.add_argument("--turns", type=int, default=3, help="the first only warms the caches")
    parser.add_argument("--here", action="store_true", help="run one job once, in this process")
    options = parser.parse_args()
    if options.here:
        gc.freeze()
        print(JOBS[options.jobs[0]](options))
        return
    with tempfile.TemporaryDirectory() as folder:
        options.clip = options.clip or write_clip(Path(folder, "a.mp4"), (1920, 1080), street(options.frames))
        for job in options.jobs:
            checkouts = [
                Path.cwd(),
                *[options.release] * bool(options.release and job not in ("ultralytics", "handing_over")),
            ]
            turns = [[in_own_process(job, each, options) for each in checkouts] for _ in range(options.turns)]
            for checkout, figures in zip(checkouts, zip(*turns, strict=True), strict=True):
                shown = " ".join(f"{figure:.4g}" for figure in figures)
                print(f"{job}, {checkout.name}: {shown} {JOBS[job].__doc__}", flush=True)


if __name__ == "__main__":
    main()
