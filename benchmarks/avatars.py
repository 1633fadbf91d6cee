"""Milliseconds from a 720p frame with a body, hands and a face to VMC's last datagram, received on loopback.

python -m benchmarks.avatars DATA [--backend gpu] [--seconds 5] [--model blazepose,hands,face-expressions]

DATA holds the photo from which the frames are made. Whole commands run in a process of their own, so for
them the figure is the time from one frame's last datagram to the next's. `run` works in batches, so read its
mean.
"""

import argparse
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
from benchmarks.footage import write_clip
from benchmarks.live import Panning
from vulcam.pipeline.avatar.vmc import VmcSink
from vulcam.pipeline.live.outputs import Outputs
from vulcam.pipeline.live.session import Session
from vulcam.pipeline.settings import Settings

SIZE = 1280, 720
SETTLING_SECONDS = 2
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


def through_tracker(frames, models, backend, seconds):
    pipeline = vulcam.Pipeline(models, backend=backend, outputs=(), rig=True, single=True)
    with (
        pipeline,
        pipeline.tracker() as tracker,
        Loopback() as receiver,
        closing(TimedSink(receiver)) as sink,
    ):
        coming = cycle(frames)
        for frame in frames:
            found = tracker.process(frame).with_private()
        print(f"{pipeline}: {len(found.poses)} body, {len(found.hands)} hands, {len(found.faces)} face\n")
        print("| through | median ms | mean | 99th percentile | frames |\n|---|---|---|---|---|")
        for name, period in (("back to back", 0), ("30 a second", CAMERA_PERIOD)):
            times = time_calls(
                lambda: sink.write("", tracker.process(next(coming))), seconds, period, SETTLING_SECONDS
            )
            show(f"a tracker, {name}", times)
            show("of which VMC", sink.sending[-len(times) :])


def through_session(photo, models, backend, seconds):
    """What `vulcam live --no-window` runs, with its threads, on a generated camera."""
    settings = Settings(backend=backend, rig=True, single=True)
    with Loopback() as receiver, closing(Outputs()) as outputs:
        outputs.add("VMC", sink := TimedSink(receiver))
        with Session(Panning(photo, SIZE, 30), models, settings, outputs) as session:
            while session.wait(0.1) and not session.latest:
                pass
            time.sleep(SETTLING_SECONDS)
            first = len(sink.since_arrival)
            time.sleep(seconds)
            show("a live session, 30 a second, from the frame's arrival", sink.since_arrival[first:])


def through_command(words, clip, models, backend):
    with Loopback() as receiver:
        options = ["--vmc", receiver.address, "--single", "--backend", backend]
        options += [f"--model={model}" for model in models]
        command, times = [sys.executable, "-m", "vulcam.app", *words, clip, *options], []
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None:
                try:
                    times.append(receiver.wait_for_frame())
                except TimeoutError:
                    continue
            if process.returncode:
                sys.exit(process.stderr.read())
    show(f"`vulcam {' '.join(words)}`, between frames", 1000 * np.diff(times[len(times) // 3 :]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backend", default="gpu")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--model", type=lambda names: names.split(","), default=[], help="names, with commas")
    options = parser.parse_args()
    square = cv2.resize(cv2.imread(str(options.data / "portraits/p_07141906.jpg")), (720, 720))
    wide = cv2.copyMakeBorder(square, 0, 0, 312, 312, cv2.BORDER_REPLICATE)
    frames = [wide[:, left : left + SIZE[0]].copy() for left in (*range(0, 64, 4), *range(64, 0, -4))]
    same = options.model, options.backend
    with tempfile.TemporaryDirectory() as folder:
        through_tracker(frames, *same, options.seconds)
        cv2.imwrite(photo := f"{folder}/wide.png", wide)
        through_session(photo, *same, options.seconds)
        for words, rate in ((["live", "--no-window"], 30), (["run"], 200)):
            clip = write_clip(
                Path(folder, "clip.mp4"), SIZE, islice(cycle(frames), round(rate * options.seconds))
            )
            through_command(words, clip, *same)


if __name__ == "__main__":
    main()
