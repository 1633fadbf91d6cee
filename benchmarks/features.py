"""Every feature at sizes and counts of people that nothing was tuned to, from a camera and from a file.

python -m benchmarks.features camera [FEATURE]...   # Pipeline.stream, with no frame read ahead
python -m benchmarks.features file [OUTPUT]...      # the work of `vulcam run`, once it has started

Each figure is the mean milliseconds for a frame, so it includes those on which a detector runs. Frames are
made from photos/pose.jpg in VULCAM_TEST_DATA.
"""

import argparse
import tempfile
from collections import deque
from functools import cache, partial
from itertools import cycle, islice
from math import ceil, sqrt
from pathlib import Path

import cv2
import numpy as np

from benchmarks.clock import time_calls
from benchmarks.files import decoded
from benchmarks.footage import one_person, write_clip
from vulcam import Pipeline
from vulcam.pipeline.batch.batch import Batch
from vulcam.pipeline.batch.plan import Destinations
from vulcam.pipeline.inference import batch_sizes

SCENES = (((426, 240), 1), ((1366, 768), 3), ((1080, 1920), 2), ((3840, 2160), 24))
#: The models, if not the default ones, and the settings.
FEATURES = {
    "poses": (None, {"outputs": "poses"}),
    "best": (None, {"outputs": "poses", "quality": "best"}),
    "objects": (None, {"outputs": "objects"}),
    "mask": (None, {"outputs": "mask"}),
    "parts": (None, {"outputs": "parts"}),
    "people": (None, {"outputs": "people"}),
    "drawing": (None, {"outputs": (), "effect": ("skeleton", "angles", "boxes")}),
    "blur": (None, {"outputs": (), "effect": "blur"}),
    "replace": (None, {"outputs": (), "background": "green"}),
    "transparent": (None, {"outputs": (), "effect": "transparent"}),
    "anonymise": (None, {"outputs": (), "effect": "anonymise"}),
    "body": (("blazepose",), {}),
    "body-hands-face": (("blazepose", "hands", "face"), {"outputs": ("poses", "hands", "faces")}),
    "matting": (("rvm",), {}),
}
OUTPUTS = {
    "json": ({"json": "poses.jsonl"}, {}),
    "csv": ({"csv": "poses.csv"}, {}),
    "masks": ({"masks": "masks"}, {}),
    "skeletons": ({"output": "out.mp4"}, {}),
    "blurred": ({"output": "out.mp4"}, {"effect": "blur"}),
}
_WARM_UP = 14  # frames, in which the detector runs three times
_CLIP_FRAMES = 60


@cache
def crowd(size, people):
    """Frames of people in rows, who sway a little."""
    photo = one_person()
    columns = ceil(sqrt(people * size[0] / size[1]))
    rows = ceil(people / columns)
    scale = min(size[0] // columns / photo.shape[1], size[1] // rows / photo.shape[0])
    person = cv2.resize(photo, (int(scale * photo.shape[1]), int(scale * photo.shape[0])))
    picture, (height, width) = np.full((size[1], size[0], 3), 128, np.uint8), person.shape[:2]
    for row, column in (divmod(number, columns) for number in range(people)):
        picture[row * height : (row + 1) * height, column * width : (column + 1) * width] = person
    return [np.roll(picture, step, 1) for step in (0, 1, 2, 1)]


def crowd_clip(path, scene):
    return write_clip(path, scene[0], islice(cycle(crowd(*scene)), _CLIP_FRAMES))


def warm_up(pipeline, job):
    """Run the job until no size of batch is being compiled for it."""
    job()
    while any(network._coming for network in pipeline._resolved.networks):
        job()


def from_camera(names, pipeline_for, options):
    for name in names or FEATURES:
        models, settings = FEATURES[name]
        pipeline, times = pipeline_for(models).variant(**settings), []
        for scene in options.scenes:
            results = pipeline.stream(cycle(crowd(*scene)), ahead=False)
            warm_up(pipeline, lambda results=results: deque(islice(results, _WARM_UP), maxlen=0))
            times.append(np.mean(time_calls(partial(next, results), options.seconds)))
        yield name, times


def from_file(names, pipeline_for, options):
    def for_a_frame(job):
        warm_up(pipeline, job)
        return time_calls(job, 0)[0] / _CLIP_FRAMES

    with tempfile.TemporaryDirectory() as folder:
        clips = [crowd_clip(Path(folder, f"{n}.mp4"), each) for n, each in enumerate(options.scenes)]
        pipeline = pipeline_for(None)
        yield (
            "PyAV decodes",
            [for_a_frame(lambda clip=clip: deque(decoded(clip), maxlen=0)) for clip in clips],
        )
        for name in names or OUTPUTS:
            paths, settings = OUTPUTS[name]
            to = Destinations(**{kind: Path(folder, path) for kind, path in paths.items()})
            pipeline = pipeline_for(None).variant(**settings)
            yield (
                name,
                [for_a_frame(partial(Batch([clip], to, overwrite=True).run, pipeline)) for clip in clips],
            )


def main():
    sources = {"camera": from_camera, "file": from_file}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", choices=sources)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(FEATURES)}; or of {', '.join(OUTPUTS)}")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each figure from a camera")
    parser.add_argument("--scene", type=int, action="append", choices=range(len(SCENES)), help="repeatable")
    options = parser.parse_args()
    batch_sizes._COMPILING_COST = 1e-9  # Each size of batch is compiled at once, as in a long run.
    options.scenes = [SCENES[number] for number in options.scene or range(len(SCENES))]
    pipeline_for = cache(lambda models: Pipeline(models, backend=options.backend, max_poses=30))
    headings = [f"{width}x{height}, {people}" for (width, height), people in options.scenes]
    print(f"| size, people | {' | '.join(headings)} |\n|{'---|' * (1 + len(headings))}")
    for name, times in sources[options.source](options.names, pipeline_for, options):
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in times)} |", flush=True)


if __name__ == "__main__":
    main()
