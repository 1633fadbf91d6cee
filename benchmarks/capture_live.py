"""Live capture from four 720p sources with two people: takes a second, and the time from last frame to VMC.

\b
    python -m benchmarks.capture_live DATA

The sources play mocap/rendered/pair to and fro, enlarged, and so at twice its speed. They run once in step,
as cameras with a trigger do, and once spread evenly over a frame's time, as webcams may be.
"""

import cProfile
import pstats
import socket
import time
from contextlib import ExitStack, closing, nullcontext, suppress
from itertools import islice
from pathlib import Path

import click
import cv2
import numpy as np

from vulcam import Pipeline
from vulcam.pipeline.avatar.vmc import VmcSink
from vulcam.pipeline.frame import Frame, Frames
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.live import LiveSource

SIZE = (1280, 720)
MOST_POSES = 4  # in each view, so that four views give no more people than there are ports
PORTS = 8


class Paced(LiveSource):
    """BGR, as a webcam gives it. All of them show the same moment in the same tick of the clock."""

    def __init__(self, name: str, pictures: list[np.ndarray], rate: float, phase: float) -> None:
        super().__init__(name)
        self._pictures, self.rate, self._phase = pictures + pictures[-2:0:-1], rate, phase
        self._start()

    def _connect(self) -> Frames:
        while True:
            tick = int(time.perf_counter() * self.rate - self._phase) + 1
            time.sleep(max((tick + self._phase) / self.rate - time.perf_counter(), 0))
            yield Frame((self._pictures[tick % len(self._pictures)],), timestamp=self._now())


def receivers(stack: ExitStack) -> list[socket.socket]:
    """On consecutive ports of the loopback, since each person is sent to the next."""
    while True:
        with ExitStack() as attempt, suppress(OSError, OverflowError):
            sockets = [attempt.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(PORTS)]
            for number, each in enumerate(sockets):
                each.bind(("127.0.0.1", sockets[0].getsockname()[1] + number if number else 0))
                each.setblocking(False)
            stack.push(attempt.pop_all())
            return sockets


def has_received(receiver: socket.socket) -> bool:
    count = 0
    with suppress(BlockingIOError):
        while receiver.recv(65536):
            count += 1
    return count > 0


def measure(pipeline: Pipeline, sources: list[Paced], cameras: Path, warm_up: float, seconds: float) -> str:
    rows = []  # milliseconds, people received, and views used
    with ExitStack() as stack:
        for source in sources:
            stack.enter_context(source)
        sockets = receivers(stack)
        sink = stack.enter_context(closing(VmcSink(f"127.0.0.1:{sockets[0].getsockname()[1]}")))
        start = processor = 0.0
        for take in stack.enter_context(closing(pipeline.capture(sources, cameras=cameras))):
            sink.write("room", take)
            people = sum(map(has_received, sockets[: len(take.bodies) + 1]))
            now = time.perf_counter()
            start = start or now + warm_up
            if now > start + seconds:
                break
            if now > start and take.arrival:
                processor = processor or time.process_time()
                rows.append(((now - take.arrival) * 1000, people, len(sources) - len(take.left_out)))
    latencies, people, views = np.transpose(rows)
    cores = (time.process_time() - processor) / seconds
    median, p95, p99 = np.percentile(latencies, [50, 95, 99])
    return (
        f"{len(rows) / seconds:.1f} takes a second on {cores:.2f} cores, "
        f"with {people.mean():.2f} people and {views.mean():.2f} views; last frame to VMC: "
        f"median {median:.1f} ms, 95th percentile {p95:.1f} ms, 99th {p99:.1f} ms"
    )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--backend", default="auto")
@click.option("--rate", default=60.0)
@click.option("--seconds", default=15.0)
@click.option("--warm-up", default=10.0, help="Seconds after the first take, in which networks compile.")
@click.option("--frames", default=120, help="How many of each file to hold in memory.")
@click.option("--profile", is_flag=True, help="Also list where the time goes, which slows it down.")
def main(
    data: Path, backend: str, rate: float, seconds: float, warm_up: float, frames: int, profile: bool
) -> None:
    folder, clips = data / "mocap/rendered", {}
    for path in sorted(folder.glob("pair/*.mp4")):
        with open_source(path) as file:
            clips[path.stem] = [cv2.resize(frame.to_bgr(), SIZE) for frame in islice(file, frames)]
    with Pipeline(backend=backend, rig=True, max_poses=MOST_POSES) as pipeline:
        for title, spread in (("in step", 0), ("spread", 1 / len(clips))):
            sources = [Paced(name, clips[name], rate, view * spread) for view, name in enumerate(clips)]
            with cProfile.Profile() if profile else nullcontext() as profiler:
                click.echo(
                    f"{title}: {measure(pipeline, sources, folder / 'cameras.toml', warm_up, seconds)}"
                )
            if profiler:
                pstats.Stats(profiler).sort_stats("cumulative").print_stats(60)
        click.echo(pipeline.choice)


if __name__ == "__main__":
    main()
