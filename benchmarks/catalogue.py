"""Milliseconds from a 720p frame to its result, for each catalogue model that has been downloaded.

python -m benchmarks.catalogue PHOTO [--backend gpu] [--models tinypose selfie] [--alone]

The frames are one stream that pans across the photo, with no frame read ahead, as from a camera. Each model
gives its usual outputs, and its time includes its detector's. Hands and faces need a close-up: a model that
finds nothing runs only its detector, and seldom, so its row then gives no time.
"""

import argparse
from functools import partial
from itertools import cycle

import cv2
import numpy as np

import vulcam
from benchmarks.clock import time_calls
from benchmarks.footage import named_photo
from vulcam.models.catalogue import CATALOGUE
from vulcam.models.download import is_complete
from vulcam.models.folders import model_folder
from vulcam.pipeline.frame import Pixels

_WIDTH, _HEIGHT, _PAN = 1280, 720, 40
_WARM_UP = 4  # frames, in which the networks are compiled


def downloaded() -> list[str]:
    paths = {name: model_folder(None) / entry.path(name, None) for name, entry in CATALOGUE.items()}
    return [name for name, path in paths.items() if is_complete(CATALOGUE[name], path)]


def pan(photo: Pixels) -> list[Pixels]:
    """Frames that move right and back again, over the photo fitted into the frame with its shape kept."""
    scale = min((_WIDTH + _PAN) / photo.shape[1], _HEIGHT / photo.shape[0])
    fitted = cv2.resize(photo, None, fx=scale, fy=scale)
    canvas = np.zeros((_HEIGHT, _WIDTH + _PAN, 3), np.uint8)
    margin = (canvas.shape[1] - fitted.shape[1]) // 2
    canvas[: fitted.shape[0], margin : margin + fitted.shape[1]] = fitted
    return [canvas[:, left : left + _WIDTH].copy() for left in (*range(0, _PAN, 4), *range(_PAN, 0, -4))]


def measure(name: str, frames: list[Pixels], options: argparse.Namespace) -> str:
    """One row of the table."""
    with vulcam.Pipeline(name, backend=options.backend) as pipeline:
        arriving = cycle(frames)
        results = map(pipeline.process, arriving) if options.alone else pipeline.stream(arriving, ahead=False)
        last = [next(results) for _ in range(_WARM_UP)][-1]
        times = time_calls(partial(next, results), options.seconds)
        found = len(last.poses) + len(last.objects) + len(last.hands) + len(last.faces)
        figures = f"{np.median(times):.2f} | {np.mean(times):.2f} | {len(times)} | {found}"
        if not found and last.mask is None:
            figures = f"| | {len(times)} | 0"
        return f"| {name} | {', '.join(pipeline.outputs)} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photo", help="a picture of a person")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--models", nargs="+", help="default: all in the model folder")
    parser.add_argument("--seconds", type=float, default=0.6, help="for each model")
    parser.add_argument("--alone", action="store_true", help="lone pictures, so that detectors run each time")
    options = parser.parse_args()
    photo = named_photo(parser, options.photo)
    frames = pan(photo)
    print("| model | outputs | median ms | mean ms | frames | things found |\n|---|---|---|---|---|---|")
    for name in options.models or downloaded():
        print(measure(name, frames, options), flush=True)


if __name__ == "__main__":
    main()
