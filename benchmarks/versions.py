"""BodyPix's jobs in this checkout and in another, such as the last release, taking turns in one run.

python -m benchmarks.versions OTHER_CHECKOUT PHOTO [--backend gpu]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from benchmarks.footage import write_clip
from benchmarks.release import importing_from

HERE = Path(__file__).resolve().parent.parent
JOBS = ("poses", "blur", "best", "file to JSON", "warm start")
TURNS = 5
FRAMES = 150
# Each checkout runs this in a process of its own. It reads the name of a job, and prints its milliseconds.
SERVER = """
import functools, itertools, statistics, sys, time
import cv2, vulcam
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.settings import Settings

photo, clip, backend, seconds = sys.argv[1:]
frames = itertools.cycle([cv2.resize(cv2.imread(photo), (1920, 1080)) for _ in range(4)])
unguarded = {"detector": "none"} if hasattr(Settings, "detector") else {}
SETTINGS = {"blur": {"outputs": [], "effect": ["blur"], **unguarded}, "best": {"quality": "best"}}

@functools.cache
def pipeline(job):
    return vulcam.Pipeline("bodypix", backend=backend, **{"outputs": ["poses"], **SETTINGS.get(job, {})})

def once(job):
    began = time.perf_counter()
    if job == "file to JSON":
        count = Batch([clip], Destinations(json=f"{clip}.jsonl"), overwrite=True).run(pipeline(job)).frames
    else:
        count = bool(pipeline(job).process(next(frames)))
    return 1000 * (time.perf_counter() - began) / count

for job in map(str.strip, sys.stdin):
    once(job)
    times, end = [], time.perf_counter() + float(seconds)
    while time.perf_counter() < end:
        times.append(once(job))
    print(statistics.median(times[len(times) // 2 :]), flush=True)  # The first half lets the clock rise.
"""
FIRST_RESULT = """
import sys, numpy, vulcam
vulcam.Pipeline("bodypix", backend=sys.argv[1]).process(numpy.full((720, 1280, 3), 128, numpy.uint8))
print(flush=True)
"""


def start(checkout: Path, code: str, *arguments: object) -> subprocess.Popen[str]:
    command = [sys.executable, "-P", "-c", code, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | importing_from(checkout), text=True, bufsize=1, **pipes)


def warm_start(checkout: Path, backend: str) -> float:
    began = time.perf_counter()
    with start(checkout, FIRST_RESULT, backend) as child:
        assert child.stdout.readline()
        return 1000 * (time.perf_counter() - began)


def write_moving_photo(photo: str, path: Path, count: int) -> None:
    size = 1920, 1080
    picture = cv2.resize(cv2.imread(photo), size)
    write_clip(path, size, (np.roll(picture, index, 1) for index in range(count)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("photo", help="a picture of people")
    parser.add_argument("--backend", default="gpu")
    parser.add_argument("--seconds", type=float, default=0.6, help="for each turn")
    parser.add_argument("--frames", type=int, default=FRAMES, help="of the file")
    parser.add_argument("--job", action="append", choices=JOBS, help="repeatable")
    options = parser.parse_args()
    checkouts = options.other.resolve(), HERE
    print("| job | the other, ms | this, ms | this over the other |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_moving_photo(options.photo, clip := Path(folder, "clip.mp4"), options.frames)
        servers = [
            start(each, SERVER, options.photo, clip, options.backend, options.seconds) for each in checkouts
        ]

        def turn(side: int, job: str) -> float:
            if job == "warm start":
                return warm_start(checkouts[side], options.backend)
            print(job, file=servers[side].stdin)
            return float(servers[side].stdout.readline())

        for job in options.job or JOBS:
            times = [[turn(side, job) for side in (0, 1)] for _ in range(TURNS)]
            other, this = map(median, zip(*times, strict=True))
            print(f"| {job} | {other:.2f} | {this:.2f} | {this / other:.2f} |", flush=True)
        for server in servers:
            server.communicate()


if __name__ == "__main__":
    main()
