"""Live capture from four 720p sources with two people: takes a second, and the time from last frame to VMC.

python -m benchmarks.capture_live DATA

The sources play mocap/rendered/pair to and fro, enlarged, and so at twice its speed. They run once in step,
as cameras with a trigger do, and once spread evenly over a frame's time, as webcams may be.
"""

import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks.footage import views_of
from benchmarks.loopback import address_of, has_received, receivers
from benchmarks.options import parser_for
from vulcam import Pipeline
from vulcam.pipeline.avatar.vmc import VmcSink
from vulcam.pipeline.frame import Frame, Frames
from vulcam.pipeline.sources.live import LiveSource

SIZE = (1280, 720)
MOST_POSES = 4  # in each view, so that four views give no more people than there are ports
PORTS = 8


class Paced(LiveSource):
    """BGR, as a webcam gives it. All of them show the same moment in the same tick of the clock."""

    def __init__(self, name: str, pictures: list[np.ndarray], rate: float, phase: float) -> None:
        super().__init__(name)
        self._pictures, self.rate, self._phase = pictures, rate, phase
        self._start()

    def _connect(self) -> Frames:
        while True:
            tick = int(time.perf_counter() * self.rate - self._phase) + 1
            time.sleep(max((tick + self._phase) / self.rate - time.perf_counter(), 0))
            yield Frame((self._pictures[tick % len(self._pictures)],), timestamp=self._now())


def measure(pipeline: Pipeline, sources: list[Paced], cameras: Path, settling: float, seconds: float) -> str:
    rows = []  # milliseconds, people received, and views used
    with ExitStack() as stack:
        for source in sources:
            stack.enter_context(source)
        sockets = receivers(stack, PORTS)
        sink = stack.enter_context(closing(VmcSink(address_of(sockets[0]))))
        start = processor = 0.0
        for take in stack.enter_context(closing(pipeline.capture(sources, cameras=cameras))):
            sink.write("room", take)
            people = sum(map(has_received, sockets[: len(take.bodies) + 1]))
            now = time.perf_counter()
            start = start or now + settling
            if rows and now > start + seconds:
                break
            if now > start and take.arrival:
                processor = processor or time.process_time()
                rows.append(((now - take.arrival) * 1000, people, len(sources) - len(take.left_out)))
    latencies, people, views = np.transpose(rows)
    seconds = now - start
    cores = (time.process_time() - processor) / seconds
    median, p95, p99 = np.percentile(latencies, [50, 95, 99])
    return (
        f"{len(rows) / seconds:.1f} takes a second on {cores:.2f} cores, "
        f"with {people.mean():.2f} people and {views.mean():.2f} views; last frame to VMC: "
        f"median {median:.1f} ms, 95th percentile {p95:.1f} ms, 99th {p99:.1f} ms"
    )


def main() -> None:
    parser = parser_for(__doc__, seconds=15, settling=10, frames=120)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rate", type=float, default=60, help="of each camera")
    options = parser.parse_args()
    folder = options.data / "mocap/rendered"
    clips = views_of(folder / "pair", SIZE, options.frames)
    with Pipeline(backend=options.backend, rig=True, max_poses=MOST_POSES) as pipeline:
        print(pipeline.choice)
        for title, spread in (("in step", 0), ("spread", 1 / len(clips))):
            sources = [
                Paced(name, clips[name], options.rate, view * spread) for view, name in enumerate(clips)
            ]
            figures = measure(pipeline, sources, folder / "cameras.toml", options.settling, options.seconds)
            print(f"{title}: {figures}", flush=True)


if __name__ == "__main__":
    main()
