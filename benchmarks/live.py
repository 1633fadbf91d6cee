"""A live session with no window: frames dropped, and the time from arrival to finished picture.

\b
    python -m benchmarks.live --backend gpu
    python -m benchmarks.live --backend cpu --camera 1280 720 --rate 30 --effect blur

The camera is generated: it pans over a photo of people (from VULCAM_TEST_DATA, unless one is given).
"""

import os
import time
from itertools import count
from pathlib import Path

import click
import cv2
import numpy as np

from vulcam.pipeline.frame import Frame, Frames
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.result import Result
from vulcam.pipeline.settings import Settings
from vulcam.pipeline.sources.live import LiveSource

WARM_UP_SECONDS = 1


class Panning(LiveSource):
    """BGR, as a webcam gives it through OpenCV, in more buffers than a processor's cache holds."""

    def __init__(self, photo: Path, size: tuple[int, int], rate: float) -> None:
        super().__init__("generated camera")
        width, height = size
        wide = cv2.resize(cv2.imread(str(photo)), (width + 64, height))
        shifts = [*range(0, 64, 4), *range(64, 0, -4)]
        self._pictures = [wide[:, shift : shift + width].copy() for shift in shifts]
        self.rate = rate
        self._start()

    def _connect(self) -> Frames:
        pictures = self._pictures
        return self._in_real_time(
            Frame((pictures[n % len(pictures)],), timestamp=n / self.rate) for n in count()
        )


class TimedSession(Session):
    """Notes when each picture is really finished, which for a texture is when the GPU has drawn it."""

    latencies: list[float]

    def _publish(self, name: str, result: Result) -> None:
        if gpu := self.switcher.pipeline.choice.gpu:
            gpu.submit([]).wait()
        assert result.arrival is not None
        self.latencies.append((time.perf_counter() - result.arrival) * 1000)
        super()._publish(name, result)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--backend", default="auto")
@click.option("--model", default="bodypix")
@click.option("--effect", multiple=True, default=["blur", "skeleton"])
@click.option("--camera", type=(int, int), default=(1920, 1080), metavar="W H")
@click.option("--rate", default=60.0)
@click.option("--seconds", default=60.0)
@click.option("--budget-ms", type=float)
@click.option("--photo", type=click.Path(exists=True, path_type=Path))
def main(
    backend: str,
    model: str,
    effect: tuple[str, ...],
    camera: tuple[int, int],
    rate: float,
    seconds: float,
    budget_ms: float | None,
    photo: Path | None,
) -> None:
    photo = photo or Path(os.environ["VULCAM_TEST_DATA"], "photos", "test_couple.jpg")
    source, settings = Panning(photo, camera, rate), Settings(backend=backend, effect=effect)
    session = TimedSession(source, model, settings, Outputs(), display="gpu", budget_ms=budget_ms)
    session.latencies = []
    with session:
        while session.wait(0.1) and not session.latest:
            pass
        time.sleep(WARM_UP_SECONDS)
        first, dropped_before, processor = len(session.latencies), source.dropped, time.process_time()
        time.sleep(seconds)
        session.wait(0)
        latencies, dropped = session.latencies[first:], source.dropped - dropped_before
        cores = (time.process_time() - processor) / seconds
    median, p99, worst = np.percentile(latencies or [np.nan], [50, 99, 100])
    people = len(session.latest.poses) if session.latest else 0
    click.echo(f"{source}, {model}, {' + '.join(effect)}, {people} poses, {session.switcher.pipeline.choice}")
    click.echo(
        f"{len(latencies) / seconds:.1f} fps over {seconds:g} s on {cores:.2f} cores, {dropped} dropped "
        f"(and {dropped_before} in the first {WARM_UP_SECONDS} s); arrival to finished picture: "
        f"median {median:.2f} ms, 99th percentile {p99:.2f} ms, worst {worst:.2f} ms"
    )


if __name__ == "__main__":
    main()
