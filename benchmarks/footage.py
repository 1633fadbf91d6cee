"""The photos that benchmarks make their frames from, and clips of such frames."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

import av
import cv2
import numpy as np


def named_photo(parser: argparse.ArgumentParser, path: str) -> np.ndarray:
    """One that the command line names."""
    photo = cv2.imread(path)
    if photo is None:
        parser.error(f"cannot read {path}")
    return photo


def one_person() -> np.ndarray:
    """Cut from photos/pose.jpg in VULCAM_TEST_DATA."""
    return cv2.imread(str(Path(os.environ["VULCAM_TEST_DATA"], "photos/pose.jpg")))[150:, 200:800]


def write_clip(path: Path, size: tuple[int, int], frames: Iterable[np.ndarray]) -> Path:
    """BGR frames as H.264, 30 a second."""
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 30, options={"preset": "veryfast"}, width=size[0], height=size[1])
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        file.mux(stream.encode())
    return path
