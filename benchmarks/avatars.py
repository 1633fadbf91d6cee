"""Milliseconds from a 720p frame with a body, hands and a face to VMC's last datagram, received on loopback.

python -m benchmarks.avatars DATA [--backend gpu] [--seconds 5]

DATA holds the photo from which the frames are made. `vulcam run` has a process of its own, so its figure is
the time from one frame's last datagram to the next's. It works in batches, so read its mean.
"""

import socket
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
from benchmarks.clock import CAMERA_PERIOD, time_calls
from benchmarks.footage import LoopingCamera, write_clip
from benchmarks.options import parser_for
from vulcam.pipeline.avatar.vmc import VmcSink
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings

SIZE = 1280, 720
PATIENCE_SECONDS = 30  # for one timed frame, on a machine that is too slow for `--seconds`
LAST_MESSAGE = b"/VMC/Ext/Blend/Apply"


class Loopback(socket.socket):
    """One port. With the setting `single`, nothing is sent to any other."""

    def __init__(self):
        super().__init__(socket.AF_INET, socket.SOCK_DGRAM)
        self.bind(("127.0.0.1", 0))
        self.settimeout(1)
        self.address = f"127.0.0.1:{self.getsockname()[1]}"

    def wait_for_frame(self):
        while LAST_MESSAGE not in self.recv(2048):
            pass
        return time.perf_counter()


class TimedSink(VmcSink):
    """Waits for what it has sent."""

    def __init__(self, receiver):
        super().__init__(receiver.address)
        self._receiver, self.sending, self.since_arrival = receiver, [], []

    def write(self, source, result):
        began = time.perf_counter()
        super().write(source, result)
        if result.bodies and result.bodies[0].expressions:
            now = self._receiver.wait_for_frame()
            self.sending.append(1000 * (now - began))
            self.since_arrival.append(1000 * (now - (result.arrival or now)))


def show(name, samples):
    if not len(samples):
        sys.exit(f"{name}: no frame had a body with a face.")
    figures = np.median(samples), np.mean(samples), np.percentile(samples, 99)
    print(f"| {name} | {' | '.join(f'{each:.2f}' for each in figures)} | {len(samples)} |", flush=True)


def through_tracker(frames, options):
    pipeline = vulcam.Pipeline(backend=options.backend, outputs=(), rig=True, single=True)
    with (
        pipeline,
        pipeline.tracker() as tracker,
        Loopback() as receiver,
        closing(TimedSink(receiver)) as sink,
    ):
        coming = cycle(frames)
        for frame in islice(coming, min(len(frames), options.frames)):
            found = tracker.process(frame).with_private()
        print(f"{pipeline}: {len(found.poses)} body, {len(found.hands)} hands, {len(found.faces)} face\n")
        print("| through | median ms | mean | 99th percentile | frames |\n|---|---|---|---|---|")
        for name, period in (("back to back", 0), ("30 a second", CAMERA_PERIOD)):
            times = time_calls(
                lambda: sink.write("", tracker.process(next(coming))),
                options.seconds,
                period,
                options.settling,
            )
            show(f"a tracker, {name}", times)
            show("of which VMC", sink.sending[-len(times) :])


def through_session(frames, options):
    """What `vulcam live --no-window` runs, with its threads, on a generated camera."""
    settings = Settings(backend=options.backend, rig=True, single=True)
    with Loopback() as receiver, closing(Outputs()) as outputs:
        outputs.add("VMC", sink := TimedSink(receiver))
        with Session(LoopingCamera(frames, 30), None, settings, outputs) as session:
            while session.wait(0.1) and not session.latest:
                pass
            time.sleep(options.settling)
            first = len(sink.since_arrival)
            time.sleep(options.seconds)
            end = time.perf_counter() + PATIENCE_SECONDS
            while session.wait(0.01) and len(sink.since_arrival) == first and time.perf_counter() < end:
                pass
            show("a live session, 30 a second, from the frame's arrival", sink.since_arrival[first:])


def through_command(clip, backend):
    with Loopback() as receiver:
        options = ["--vmc", receiver.address, "--single", "--backend", backend]
        command, times = [sys.executable, "-m", "vulcam.app", "run", clip, *options], []
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while True:
                try:
                    times.append(receiver.wait_for_frame())
                except TimeoutError:
                    if process.poll() is not None:
                        break
            if process.returncode:
                sys.exit(process.stderr.read())
    show("`vulcam run`, between frames", 1000 * np.diff(times[len(times) // 3 :]))


def main():
    parser = parser_for(__doc__, "gpu", seconds=5, settling=2, frames=1000)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    square = cv2.resize(cv2.imread(str(options.data / "portraits/p_07141906.jpg")), (720, 720))
    wide = cv2.copyMakeBorder(square, 0, 0, 312, 312, cv2.BORDER_REPLICATE)
    frames = [wide[:, left : left + SIZE[0]].copy() for left in (*range(0, 64, 4), *range(64, 0, -4))]
    through_tracker(frames, options)
    through_session(frames, options)
    with tempfile.TemporaryDirectory() as folder:
        clip = write_clip(Path(folder, "clip.mp4"), SIZE, islice(cycle(frames), options.frames))
        through_command(clip, options.backend)


if __name__ == "__main__":
    main()
