"""Whether decoding, inference and encoding overlap, and whether a long run stays the same size.

    python -m benchmarks.files speed                   # to JSON and to videos, against PyAV alone, at 1080p
    python -m benchmarks.files masks --release FOLDER  # to masks, against another checkout
    python -m benchmarks.files endurance               # 10,000 frames with size changes
    python -m benchmarks.files length --backend cpu    # time and peak memory at 1080p, for two lengths

Clips are made from a photo in VULCAM_TEST_DATA, panned and given sensor noise, at 16 Mbit/s as a phone
records. With `--clean` they have no noise and 1 Mbit/s, as a recorded call has, and decode far faster.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.release import figure_from
from vulcam import Pipeline
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.sinks.video import ENCODER_THREADS, H264

FULL_HD = (1920, 1080)
RATE = 30
GROUP = 50  # Frames that are encoded once, and then repeated to make up the length.
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
TO_MASKS = """
import av, sys, time, vulcam
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations
clip, folder, backend = sys.argv[1:]
open_file = av.open  # 0.1.0 passes it an option that PyAV 19 has dropped.
av.open = lambda *given, metadata_errors=None, **options: open_file(*given, **options)
with vulcam.Pipeline("bodypix", backend=backend) as pipeline:
    for turn in range(2):  # The first compiles.
        began = time.perf_counter()
        frames = Batch([clip], Destinations(masks=f"{folder}/{turn}")).run(pipeline).frames
print(frames / (time.perf_counter() - began))
"""


def encode_group(size, megabits, is_noisy):
    photo = cv2.imread(str(Path(os.environ["VULCAM_TEST_DATA"], "photos/test_couple.jpg")))
    photo = cv2.resize(photo, (size[0] + 2 * GROUP, size[1]), interpolation=cv2.INTER_AREA)
    noise = np.random.default_rng(0).integers(0, 1 + 6 * is_noisy, (size[1] + GROUP, size[0], 3), np.uint8)
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = *size, "yuv420p"
    encoder.framerate, encoder.bit_rate, encoder.thread_type = RATE, int(megabits * 1e6), "FRAME"
    encoder.options = {"preset": "veryfast"}
    packets = []
    for index in range(GROUP):
        left = 4 * min(index, GROUP - index)
        picture = cv2.add(photo[:, left : left + size[0]], noise[index : index + size[1]])
        packets += encoder.encode(av.VideoFrame.from_ndarray(picture, "bgr24"))
    return b"".join(map(bytes, packets + encoder.encode(None)))


def make_clip(path, frames, sizes=(FULL_HD,), megabits=16, *, is_noisy=True):
    """Raw H.264, in which the size changes at every group."""
    groups = [encode_group(size, megabits, is_noisy) for size in sizes]
    with path.open("wb") as file:
        file.writelines(groups[index % len(groups)] for index in range(frames // GROUP))
    return path


def decoded(clip):
    with av.open(clip) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        yield from container.decode(video=0)


def transcode(clip, path):
    with av.open(path, "w") as container:
        stream = container.add_stream(H264.name, RATE, H264.options)
        codec = stream.codec_context
        codec.width, codec.height = FULL_HD
        codec.thread_type, codec.thread_count = "AUTO", ENCODER_THREADS
        for index, frame in enumerate(decoded(clip)):
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, RATE), 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def speed(folder, backend, frames, **quality):
    clip = make_clip(folder / "clip.h264", frames, **quality)
    to_json, to_video = Destinations(json=folder / "poses.jsonl"), Destinations(folder / "out.mp4")
    with Pipeline("bodypix", backend=backend) as poses:
        blur, anonymise = poses.variant(effect="blur"), poses.variant(effect="anonymise")
        jobs = {
            "PyAV decodes": lambda: deque(decoded(clip), maxlen=0),
            "Vulcam to JSON": lambda: Batch([clip], to_json, overwrite=True).run(poses),
            "PyAV transcodes": lambda: transcode(clip, folder / "plain.mp4"),
            "Vulcam to blurred video": lambda: Batch([clip], to_video, overwrite=True).run(blur),
            "Vulcam to anonymised video": lambda: Batch([clip], to_video, overwrite=True).run(anonymise),
        }
        rates = {name: [] for name in jobs}
        for _ in range(4):
            for name, job in jobs.items():
                started = time.perf_counter()
                job()
                rates[name].append(frames / (time.perf_counter() - started))
        print(f"{frames} frames of 1080p on {poses.choice}, with {os.cpu_count()} cores")
    for name, runs in rates.items():
        rate = statistics.median(runs[1:])  # The first run compiles.
        if name.startswith("PyAV"):
            alone = rate
        print(f"{name:26} {rate:6.0f} frames/s  {rate / alone:4.0%} of PyAV")


def masks(folder, backend, frames, release=None, **quality):
    clip, rates = make_clip(folder / "clip.h264", frames, **quality), []
    for checkout in filter(None, (Path(__file__).parent.parent, release)):
        rates.append(figure_from(checkout, TO_MASKS, clip, folder / str(len(rates)), backend))
        print(f"{checkout} to masks: {rates[-1]:.0f} frames/s", flush=True)
    if release:
        print(f"Ratio: {rates[0] / rates[1]:.1f}")


def resident_megabytes():
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) / 1024


def gpu_objects():
    import wgpu

    return wgpu.diagnostics.object_counts.get_dict()["total"]["count"]


def endurance(folder, backend, frames):
    clip = make_clip(
        folder / "clip.h264", frames, [(1280, 720), (640, 480), (720, 1280), (960, 540), (854, 480)], 4
    )
    to = Destinations(folder / "out.mp4", json=folder / "poses.jsonl", masks=folder / "masks")
    # Readings are from the middle of groups of one size, so that like is compared with like. Each is a
    # median, because another thread may be halfway through recording a frame's commands.
    readings = {mark - GROUP // 2: [] for mark in (500, frames // 2, frames)}

    def measure(progress):
        for middle, taken in readings.items():
            if abs(progress.frames - middle) <= 7:
                taken.append((resident_megabytes(), gpu_objects() if pipeline.choice.gpu else 0))

    with Pipeline(backend=backend, effect=["blur", "skeleton"]) as pipeline:
        print(pipeline.choice)
        Batch([clip], to).run(pipeline, on_progress=measure)
    for middle, taken in readings.items():
        print("frame {:6}: {:5.0f} MB, {:.0f} GPU objects".format(middle, *np.median(taken, axis=0)))


def length(folder, backend, frames):
    short = make_clip(folder / "short.h264", frames)
    (folder / "long.h264").write_bytes(short.read_bytes() * 10)
    for clip in (short, folder / "long.h264"):
        outputs = [
            "-o",
            folder / "out/out.mp4",
            "--json",
            folder / "out/out.jsonl",
            "--masks",
            folder / "out",
        ]
        command = [
            sys.executable,
            "-m",
            "vulcam.app",
            "run",
            clip,
            *outputs,
            "--effect",
            "blur",
            "--backend",
            backend,
        ]
        # A small process starts it, because a child's peak begins at its parent's size.
        kilobytes = int(subprocess.check_output([sys.executable, "-c", PRINT_PEAK, *command]))
        print(
            f"{clip.stem}: at most {kilobytes / 1024 ** (2 if sys.platform == 'darwin' else 1):.0f} MB",
            flush=True,
        )
        shutil.rmtree(folder / "out")


def main():
    checks = {
        "speed": (speed, 600),
        "masks": (masks, 600),
        "endurance": (endurance, 10_000),
        "length": (length, 100),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--frames", type=int, help=f"a multiple of {GROUP}")
    parser.add_argument("--release", type=Path, help="for masks: another checkout to compare with")
    parser.add_argument("--clean", action="store_true", help="for speed and masks")
    arguments = parser.parse_args()
    check, frames = checks[arguments.check]
    check = partial(masks, release=arguments.release) if check is masks else check
    check = partial(check, megabits=1, is_noisy=False) if arguments.clean else check
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VULCAM_CACHE"] = folder
        check(Path(folder), arguments.backend, arguments.frames or frames)


if __name__ == "__main__":
    main()
