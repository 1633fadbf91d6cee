"""Streams that run at once or in real time.

    python -m benchmarks.streams total     # frames a second in all, of 720p with two people and no waiting
    python -m benchmarks.streams cameras   # drops and latency, of 1080p cameras with five people each
    python -m benchmarks.streams live      # the same of `vulcam live` on one camera, to its blurred picture

Frames are made from photos/pose.jpg in VULCAM_TEST_DATA.
"""

import gc
import time
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from benchmarks.footage import LoopingCamera, crowd, whole_body
from benchmarks.options import parser_for
from vulcam import Pipeline
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings

FULL_HD = 1920, 1080


@dataclass
class CameraRecipe:
    """Makes a camera in whichever process reads it."""

    shift: int
    rate: float
    is_live = True

    def __iter__(self):
        with LoopingCamera(crowd(FULL_HD, 5, whole_body(), self.shift), self.rate, is_i420=True) as camera:
            yield from camera


class TimedSession(Session):
    """Notes when each picture is really finished, which for a texture is when the GPU has drawn it."""

    latencies: list[float]

    def _publish(self, name, result):
        if gpu := self.switcher.pipeline.choice.gpu:
            gpu.submit([]).wait()
        self.latencies.append(time.perf_counter() - result.arrival)
        super()._publish(name, result)


def _settled(sources, options):
    """Each result's source, index, age and number of poses; and the seconds in which they came.

    Settling begins once every source has given a result. In it, the sizes of batch are compiled.
    """
    with (
        Pipeline(options.model, backend=options.backend, outputs="poses") as pipeline,
        closing(pipeline.streams(sources, processes=options.processes)) as results,
    ):
        print(pipeline)
        gc.freeze()  # as the manual advises
        waiting = set(sources)
        while waiting:
            waiting.discard(next(results)[0])
        for seconds in (options.settling, options.seconds):
            rows, began = [], time.perf_counter()
            while not rows or time.perf_counter() < began + seconds:
                name, result = next(results)
                rows.append(
                    (name, result.index, time.perf_counter() - (result.arrival or 0), len(result.poses))
                )
        return np.transpose(rows), time.perf_counter() - began


def _latency(seconds):
    return "latency {:.1f} ms, 99th percentile {:.1f}".format(*1000 * np.percentile(seconds, [50, 99]))


def total(options):
    sources = {n: crowd((1280, 720), 2, whole_body(), n) * 100_000 for n in range(options.streams)}
    (*_, poses), seconds = _settled(sources, options)
    print(f"{options.streams} streams: {len(poses) / seconds:.0f} frames/s, {poses.mean():.1f} poses a frame")


def cameras(options):
    sources = {n: CameraRecipe(n, options.rate) for n in range(options.streams)}
    (names, indices, ages, poses), _ = _settled(sources, options)
    dropped = sum((np.diff(indices[names == name]) - 1).sum() for name in sources)
    print(
        f"{options.streams} cameras: {len(poses)} frames, {dropped:.0f} dropped, "
        f"{poses.mean():.1f} poses a frame; {_latency(ages)}"
    )


def live(options):
    source = LoopingCamera(crowd(FULL_HD, 2, whole_body()), options.rate)
    settings = Settings(backend=options.backend, effect=["blur", "skeleton"])
    session = TimedSession(source, options.model, settings, Outputs(), display="gpu")
    session.latencies = []
    with session:
        while session.wait(0.1) and not session.latest:
            pass
        time.sleep(options.settling)
        first, before = len(session.latencies), source.dropped
        time.sleep(options.seconds)
        while session.wait(0.01) and len(session.latencies) == first:
            pass
        latencies, dropped = session.latencies[first:], source.dropped - before
    print(session.switcher.pipeline)
    print(
        f"live: {len(latencies)} frames, {dropped} dropped, "
        f"{len(session.latest.with_private().poses)} poses a frame; {_latency(latencies)}"
    )


MODES = {"total": total, "cameras": cameras, "live": live}


def main():
    parser = parser_for(__doc__, "gpu", seconds=5, settling=10)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--model", help="in place of the default ones")
    parser.add_argument("--streams", type=int, default=16)
    parser.add_argument("--processes", type=int, default=1, help="that share the streams")
    parser.add_argument("--rate", type=float, default=30, help="of each camera")
    options = parser.parse_args()
    MODES[options.mode](options)


if __name__ == "__main__":
    main()
