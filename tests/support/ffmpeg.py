"""The ffmpeg and ffprobe programs, as makers of awkward files and as judges that share no code with ours."""

import json
import shutil
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest


def _call(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"they need {program} (install ffmpeg)")
    done = subprocess.run(
        [program, "-v", "error", *map(str, arguments)], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def convert(source, target, options=""):
    """`options` come after the input, and may name further inputs."""
    _call("ffmpeg", "-i", f"file:{source}", *options.split(), f"file:{target}")
    return target


def add_sound(source, target, codec="aac", seconds=1):
    """A tone that begins at 0.5 s."""
    tone = f"aevalsrc=gte(t\\,0.5)*sin(2765*t)/2:d={seconds}"
    return convert(source, target, f"-f lavfi -i {tone} -c:v copy -c:a {codec}")


@dataclass
class Facts:
    video: dict
    sounds: list
    times: list
    duration: float


def probe(path):
    report = json.loads(
        _call(
            "ffprobe",
            "-of",
            "json",
            "-show_streams",
            "-show_entries",
            "format=duration:frame=pts_time,media_type",
            f"file:{path}",
        )
    )
    return Facts(
        next(stream for stream in report["streams"] if stream["codec_type"] == "video"),
        [stream for stream in report["streams"] if stream["codec_type"] == "audio"],
        [float(frame["pts_time"]) for frame in report["frames"] if frame["media_type"] == "video"],
        float(report["format"].get("duration", "nan")),
    )


def decode(path, size, *, pixel_format="bgr24", decoder=None, matrix="auto", crop=None):
    """Every frame, upright by the file's tags, cropped to `crop` and scaled to `size`."""
    scale = f"scale={size[0]}:{size[1]}:in_color_matrix={matrix}:flags=area+accurate_rnd+full_chroma_int"
    scale = f"crop={crop[0]}:{crop[1]}:0:0:exact=1,{scale}" if crop else scale
    raw = _call(
        *("ffmpeg", *(["-c:v", decoder] if decoder else []), "-i", f"file:{path}", "-vsync", "passthrough"),
        *("-vf", scale, "-f", "rawvideo", "-pix_fmt", pixel_format, "-"),
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, size[1], size[0], 4 if pixel_format == "bgra" else 3)


def tone_start(path):
    """When the sound first becomes loud, on the file's clock."""
    return tones(path)[0][0]


def tones(path):
    """When each loud stretch of the sound begins and ends, on the file's clock."""
    resample = "aresample=8000:async=1:min_hard_comp=0.001:first_pts=0"
    raw = _call("ffmpeg", "-copyts", "-i", f"file:{path}", "-af", resample, "-ac", "1", "-f", "f32le", "-")
    loud = np.flatnonzero(np.abs(np.frombuffer(raw, np.float32)) > 0.2) / 8000
    return [(run[0], run[-1]) for run in np.split(loud, np.flatnonzero(np.diff(loud) > 0.1) + 1)]
