"""Milliseconds from a 720p frame to its result, for each catalogue model that has been downloaded.

python -m benchmarks.catalogue [MODEL]... [--backend gpu]

The frames are one stream of one person from VULCAM_TEST_DATA, with no frame read ahead, as from a camera.
The person comes nearer until the model finds something. Each model gives its usual outputs, and its time
includes its detector's. One that finds nothing runs only its detector, so its row then gives no time.
"""

from contextlib import closing
from functools import partial
from itertools import cycle

import numpy as np

import vulcam
from benchmarks.clock import time_calls
from benchmarks.footage import close_up, crowd, face, whole_body
from benchmarks.options import parser_for
from vulcam.models.catalogue import CATALOGUE
from vulcam.models.download import is_complete
from vulcam.models.folders import model_folder

_WARM_UP = 4  # frames, in which the networks are compiled


def downloaded() -> list[str]:
    paths = {name: model_folder(None) / entry.path(name, None) for name, entry in CATALOGUE.items()}
    return [name for name, path in paths.items() if is_complete(CATALOGUE[name], path)]


def measure(name: str, backend: str, seconds: float) -> str:
    """One row of the table."""
    figures = "| |"
    with vulcam.Pipeline(name, backend=backend) as pipeline:
        for photo in (whole_body, close_up, face):
            with closing(pipeline.stream(cycle(crowd((1280, 720), 1, photo())))) as results:
                last = [next(results) for _ in range(_WARM_UP)][-1]
                found = len(last.poses) + len(last.objects) + len(last.hands) + len(last.faces)
                if found or last.mask is not None:
                    times = time_calls(partial(next, results), seconds)
                    figures = f"{np.median(times):.2f} | {np.mean(times):.2f} | {len(times)}"
                    break
        return f"| {name} | {', '.join(pipeline.outputs)} | {figures} | {found} |"


def main() -> None:
    parser = parser_for(__doc__, seconds=0.6)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    options = parser.parse_args()
    print("| model | outputs | median ms | mean ms | frames | things found |\n|---|---|---|---|---|---|")
    for name in options.models or downloaded():
        print(measure(name, options.backend, options.seconds), flush=True)


if __name__ == "__main__":
    main()
