"""Runs over many photos, and over a long video.

    python -m benchmarks.files photos      # those of coco/, which have mixed sizes, to JSON
    python -m benchmarks.files endurance   # memory, over frames of five sizes to a video, JSON and masks

Both need VULCAM_TEST_DATA.
"""

import tempfile
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
import psutil

from benchmarks.clock import time_calls
from benchmarks.footage import crowd, whole_body
from benchmarks.options import data_folder, parser_for
from vulcam import Pipeline
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations

SIZES = (1280, 720), (640, 480), (720, 1280), (960, 540), (854, 480)
_LONGEST_GROUP = 50  # frames of one size


def photos(folder, options):
    paths = sorted((data_folder() / "coco").glob("*.jpg"))[: options.limit]
    batch = Batch(paths, Destinations(json=folder / "poses.jsonl"), overwrite=True)
    with Pipeline(backend=options.backend) as pipeline:
        print(pipeline.choice)
        for quality in ("refined", "best"):
            own = pipeline.variant(quality=quality)
            times = time_calls(lambda own=own: batch.run(own), options.seconds, settling=options.settling)
            print(f"{len(paths)} photos at {quality}: {np.median(times) / len(paths):.1f} ms a photo")


def _encoded(size, frames):
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = *size, "yuv420p", 30
    encoder.options, packets = {"preset": "veryfast"}, []
    for picture in islice(cycle(crowd(size, 2, whole_body())), frames):
        packets += encoder.encode(av.VideoFrame.from_ndarray(picture, "bgr24"))
    return b"".join(map(bytes, packets + encoder.encode(None)))


def _memory(pipeline):
    """Resident megabytes, and wgpu's live objects."""
    objects = 0
    if pipeline.choice.gpu:
        import wgpu

        objects = wgpu.diagnostics.object_counts.get_dict()["total"]["count"]
    return psutil.Process().memory_info().rss / 2**20, objects


def endurance(folder, options):
    group = min(max(options.frames // len(SIZES), 1), _LONGEST_GROUP)
    lap = group * len(SIZES)
    laps = max(options.frames // lap, 1)
    (clip := folder / "clip.h264").write_bytes(b"".join(_encoded(size, group) for size in SIZES) * laps)
    to = Destinations(folder / "out.mp4", json=folder / "poses.jsonl", masks=folder / "masks")
    # Readings are from the middle of groups of one size, so that like is compared with like. Each is a
    # median, because another thread may be halfway through recording a frame's commands.
    readings = {max(laps // part, 1) * lap - group // 2: [] for part in (20, 2, 1)}

    def measure(progress):
        for middle, taken in readings.items():
            if abs(progress.frames - middle) <= 7:
                taken.append(_memory(pipeline))

    with Pipeline(backend=options.backend, effect=["blur", "skeleton"]) as pipeline:
        print(pipeline.choice)
        Batch([clip], to).run(pipeline, on_progress=measure)
    for middle, taken in readings.items():
        print("frame {}: {:.0f} MB, {:.0f} GPU objects".format(middle, *np.median(taken, axis=0)))


MODES = {"photos": photos, "endurance": endurance}


def main():
    parser = parser_for(__doc__, seconds=2, settling=6, frames=10_000, limit=None)
    parser.add_argument("mode", choices=MODES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        MODES[options.mode](Path(folder), options)


if __name__ == "__main__":
    main()
