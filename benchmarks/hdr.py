"""HLG video, as a phone records it, beside the same street in SDR. Both are HEVC, of 10 and of 8 bits.

    python -m benchmarks.hdr
    python -m benchmarks.hdr --backend cpu --frames 30 --size 320x180

The street is tracks/tud_campus.mp4 in VULCAM_TEST_DATA. A first frame is timed in a new process, with an
empty cache folder and then again. Rates are steady ones, from 40% to 90% of the frames. Results come in
batches, so a rate means little with fewer than a few hundred frames.
"""

import gc
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.jobs import pipeline_of, steady_rate, street
from benchmarks.options import parser_for
from vulcam.pipeline.sources import open_source
from vulcam.pipeline.sources.conversion import Converter

GROUP = 30  # frames that are encoded, and then repeated
# The pixel format, and the matrix, the primaries and the curve as numbered in H.273.
KINDS = {"SDR": ("yuv420p", 1, 1, 1), "HLG": ("yuv420p10le", 9, 9, 18)}
BT2020_FROM_BT709 = np.array([[0.8956, 0.088, 0.0164], [0.0114, 0.9195, 0.0691], [0.0433, 0.3293, 0.6274]])


def as_hlg(picture):
    """16-bit BGR by BT.2100's curve, with white at 75% as BT.2408 advises."""
    light = cv2.transform(cv2.LUT(picture, np.linspace(0, 1, 256, dtype="f") ** 2), BT2020_FROM_BT709) * 0.265
    logarithm = 0.17883277 * np.log(np.maximum(12 * light - 0.28466892, 1e-6)) + 0.55991073
    return (np.where(light < 1 / 12, np.sqrt(3 * light), logarithm) * 65535).astype(np.uint16)


def write_hevc(folder, kind, size, count):
    path = Path(folder, f"{kind}.mp4")
    layout, matrix, primaries, curve = KINDS[kind]
    settings = {"preset": "ultrafast", "crf": "23", "x265-params": "log-level=0:bframes=0"}
    with av.open(path, "w") as file:
        stream = file.add_stream("libx265", 30, settings, width=size[0], height=size[1], pix_fmt=layout)
        codec, packets = stream.codec_context, []
        codec.colorspace, codec.color_primaries, codec.color_trc = matrix, primaries, curve
        for picture in street(min(count, GROUP)):
            picture = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
            pixels = (as_hlg(picture), "bgr48le") if kind == "HLG" else (picture, "bgr24")
            frame = av.VideoFrame.from_ndarray(*pixels)
            packets += stream.encode(frame.reformat(format=layout, dst_colorspace=matrix, dst_color_range=1))
        for index, encoded in enumerate(islice(cycle(packets + stream.encode()), count)):
            packet = av.Packet(bytes(encoded))
            packet.stream, packet.time_base, packet.is_keyframe = stream, codec.time_base, encoded.is_keyframe
            packet.pts = packet.dts = index
            packet.duration = 1
            file.mux(packet)
    return path


def processor_ms(call, items):
    began = time.process_time()
    for item in items:
        call(item)
    return 1000 * (time.process_time() - began) / len(items)


def print_conversion(clip):
    with av.open(clip) as file:
        began = time.process_time()
        decoded = list(islice(file.decode(video=0), GROUP))
        decoding = 1000 * (time.process_time() - began) / len(decoded)
    convert = Converter(clip)
    convert(decoded[0])
    converting = processor_ms(lambda each: convert(each).in_8_bits(), decoded)
    print(f"{clip.stem}, CPU ms a frame: {decoding:.1f} to decode, {converting:.1f} to convert there")


def print_first_frame(clip):
    began, used = time.perf_counter(), time.process_time()
    with open_source(clip) as source:
        next(iter(source))
        print(f"{time.perf_counter() - began:.2f} s ({time.process_time() - used:.2f} s of processor time)")


def main():
    parser = parser_for(__doc__, "gpu", frames=1500)
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))), default="1920x1080")
    parser.add_argument("--turns", type=int, default=3, help="of `stream`; the first only warms the caches")
    parser.add_argument("--first-frame", type=Path, help="only time that of this clip, in this process")
    options = parser.parse_args()
    if options.first_frame:
        print_first_frame(options.first_frame)
        return
    with tempfile.TemporaryDirectory() as folder:
        clips = [write_hevc(folder, kind, options.size, options.frames) for kind in KINDS]
        for clip in clips:
            print_conversion(clip)
            with open_source(clip) as source:
                print(f"{clip.stem}, frames a second, read alone: {steady_rate(source):.1f}")
            for cache in ("an empty cache", "that cache"):
                print(f"{clip.stem}, first frame with {cache}: ", end="", flush=True)
                command = [sys.executable, "-m", "benchmarks.hdr", "--first-frame", clip]
                subprocess.run(command, env=os.environ | {"VULCAM_CACHE": folder}, check=True)
        pipeline = pipeline_of(options)
        gc.freeze()
        for _ in range(options.turns):
            sdr, hlg = (steady_rate(pipeline.stream(clip)) for clip in clips)
            print(f"stream, frames a second: SDR {sdr:.1f}, HLG {hlg:.1f} ({hlg / sdr:.0%})", flush=True)


if __name__ == "__main__":
    main()
