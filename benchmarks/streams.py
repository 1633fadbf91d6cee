"""Many streams on one GPU.

    python -m benchmarks.streams total --release FOLDER   # 16 at 720p with bodypix, against one there
    python -m benchmarks.streams cameras                  # 16 at 1080p and 30 a second, default models
    python -m benchmarks.streams agreement                # each among the others, against itself alone

Frames are made from photos/pose.jpg in VULCAM_TEST_DATA. `--masks` asks for a mask as well as for poses,
and `--processes 4` shares the streams among that many.
"""

import argparse
import gc
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from itertools import count, cycle, islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.footage import one_person
from benchmarks.release import figure_from
from vulcam import Pipeline, compare_results
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources.live import LiveSource

ONE_STREAM = """
import sys, time, numpy, vulcam
frames, backend, seconds, *outputs = list(numpy.load(sys.argv[1])), *sys.argv[2:]
with vulcam.Pipeline("bodypix", backend=backend, outputs=outputs) as pipeline:
    results = pipeline.stream(frames * 100_000)
    next(results)
    for _ in range(2):  # The first turn lets the clock rise.
        began, done = time.perf_counter(), 0
        while time.perf_counter() - began < float(seconds):
            done += bool(next(results))
    print(done / (time.perf_counter() - began))
    results.close()
"""


def swaying(size, people, seed, frames=4):
    """BGR frames of people side by side, who sway a little. Each seed has them in another place."""
    photo = one_person()
    width = size[0] // people
    person = cv2.resize(photo, (width, min(width * photo.shape[0] // photo.shape[1], size[1])))
    picture = np.full((size[1], size[0], 3), 128, np.uint8)
    top = (size[1] - len(person)) * (seed % 5) // 4
    picture[top : top + len(person), : width * people] = np.tile(person, (1, people, 1))
    return [np.roll(picture, seed + min(step, frames - step), 1) for step in range(frames)]


def as_i420(picture):
    """As a camera's decoder gives it."""
    height, width = picture.shape[:2]
    planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
    return planes[:height], *planes[height:].reshape(2, height // 2, width // 2)


class SimulatedCamera(LiveSource):
    def __init__(self, name, pictures, rate):
        super().__init__(name)
        self._planes, self._period = [*map(as_i420, pictures)], 1 / rate
        self._start()

    def _connect(self):
        frames = zip(count(), cycle(self._planes))
        return self._in_real_time(
            Frame(planes, "i420", timestamp=index * self._period, matrix="bt601") for index, planes in frames
        )


@dataclass
class CameraRecipe:
    """Makes a `SimulatedCamera` in whichever process reads it."""

    seed: int
    rate: float
    is_live = True

    def __iter__(self):
        with SimulatedCamera(str(self.seed), swaying((1920, 1080), 5, self.seed), self.rate) as camera:
            yield from camera


def for_seconds(results, seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        yield next(results)


def total(options):
    clips = [swaying((1280, 720), 2, seed) for seed in range(options.streams)]
    with Pipeline("bodypix", backend=options.backend, outputs=options.outputs) as pipeline:
        sources = {n: clip * 100_000 for n, clip in enumerate(clips)}
        with closing(pipeline.streams(sources, processes=options.processes)) as results:
            waiting = set(sources)
            while waiting:
                waiting.discard(next(results)[0])
            for _ in range(3):  # The first turns compile for batches, and let the clock rise.
                began, busy = time.perf_counter(), time.thread_time()
                poses = [len(result.poses) for _, result in for_seconds(results, options.seconds)]
            rate, busy = len(poses) / (time.perf_counter() - began), time.thread_time() - busy
        print(f"{pipeline}, {statistics.mean(poses):.1f} poses a frame")
    print(f"{options.streams} streams: {rate:.0f} frames/s, {1e6 * busy / len(poses):.0f} us each here")
    if options.release:
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "frames.npy"), clips[0])
            one = figure_from(
                options.release, ONE_STREAM, path, options.backend, options.seconds, *options.outputs
            )
        print(f"one stream of {options.release}: {one:.0f} frames/s. Ratio: {rate / one:.2f}")


def cameras(options):
    sources = {n: CameraRecipe(n, options.rate) for n in range(options.streams)}
    with (
        Pipeline(backend=options.backend, outputs=options.outputs) as pipeline,
        closing(pipeline.streams(sources, processes=options.processes)) as results,
    ):
        gc.freeze()  # as the manual advises
        name, first = next(results)
        print(pipeline)
        latest = {name: first.index}
        for _ in range(options.turns):  # Until every size of batch has been compiled, frames are dropped.
            seen = []
            for name, result in for_seconds(results, options.seconds):
                dropped, latest[name] = result.index - latest.get(name, -1) - 1, result.index
                seen.append((time.perf_counter() - result.arrival, len(result.poses), dropped))
            delays, poses, drops = np.transpose(seen)
            print(
                f"{len(seen)} frames, {drops.sum():.0f} dropped, {poses.mean():.1f} poses a frame; latency "
                f"{1000 * np.median(delays):.1f} ms, at worst {1000 * delays.max():.1f}",
                flush=True,
            )


def agreement(options):
    for model, people, precision in (("bodypix", 2, "auto"), ("bodypix", 2, "f32"), (None, 5, "auto")):
        clips = {n: swaying((1280, 720), people, n) * 2 for n in range(options.streams)}
        with Pipeline(
            model, backend=options.backend, outputs=options.outputs, precision=precision
        ) as pipeline:
            together = defaultdict(list)
            for name, result in pipeline.streams(clips, processes=options.processes):
                together[name].append(result)
            differences = [compare_results(list(pipeline.stream(clips[n])), together[n]) for n in clips]
            print(f"{pipeline}, {precision}: {sum(map(bool, differences))} of {len(clips)} streams differ")
            for difference in islice(filter(None, differences), 2):
                print(difference)


def main():
    checks = {"total": total, "cameras": cameras, "agreement": agreement}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--backend", default="gpu")
    parser.add_argument("--streams", type=int, default=16)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--turns", type=int, default=6, help="of the cameras")
    parser.add_argument("--seconds", type=float, default=2.5, help="for each turn")
    parser.add_argument("--rate", type=float, default=30, help="of each camera")
    parser.add_argument(
        "--masks", dest="outputs", action="store_const", const=["poses", "mask"], default=["poses"]
    )
    parser.add_argument("--release", type=Path, help="another checkout to compare with")
    options = parser.parse_args()
    checks[options.check](options)


if __name__ == "__main__":
    main()
