"""How close calibration from a person comes to the given cameras, and how long it takes.

python -m benchmarks.calibration DATA [--backend cpu]

DATA holds mocap/. Times are seconds on one core, once the poses are found.
"""

import time
from dataclasses import replace
from itertools import combinations, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

import vulcam
from benchmarks.options import parser_for
from tests.support.walks import HEIGHT, filmed, ring
from vulcam.pipeline.cameras.calibration import calibrate
from vulcam.pipeline.cameras.files import read_cameras

SCENES = ("rendered", "lab", "generated")


class Errors(NamedTuple):
    degrees: float  # of the worst camera's direction
    centimetres: float  # of the worst camera's place
    focal: float  # percent, at worst
    scale: float  # percent
    floor: float  # centimetres, at the origin
    tilt: float  # degrees


def errors_of(found, given) -> Errors:
    """After the similarity that best fits the cameras' places. Two places leave a turn free, so for two
    cameras the directions give it."""
    ours, theirs = (np.array([each.centre for each in cameras]) for cameras in (found, given))
    a, b = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    turns = Rotation.from_matrix([y.orientation.T @ x.orientation for x, y in zip(found, given, strict=True)])
    turn = Rotation.align_vectors(b, a)[0] if len(found) > 2 else turns.mean()
    scale = (turn.apply(a) * b).sum() / (a * a).sum()
    origin = theirs.mean(axis=0) - turn.apply(ours.mean(axis=0)) * scale
    focals = [x.focal / y.resized(x.size).focal for x, y in zip(found, given, strict=True)]
    return Errors(
        np.degrees((turns * turn.inv()).magnitude().max()),
        100 * np.linalg.norm(scale * turn.apply(a) - b, axis=1).max(),
        100 * np.abs(np.subtract(focals, 1)).max(),
        100 * (1 / scale - 1),
        100 * origin[2],
        np.degrees(np.arccos(min(turn.apply([0, 0, 1])[2], 1))),
    )


def cut(view, frames, every=1):
    return [replace(each, timestamp=each.timestamp - view[frames].timestamp) for each in view[frames::every]]


def cases(options, find):
    """Each has a name, views, the given cameras, the person's height and the true offsets."""
    scenes = options.scene or SCENES
    for scene, height in (("rendered", 1.8), ("lab", 1.72)):
        if scene not in scenes:
            continue
        given = read_cameras(options.data / f"mocap/{scene}/cameras.toml")
        views = [find(options.data / f"mocap/{scene}/solo/{each.name}.mp4") for each in given]
        yield scene, views, given, height, 0
        if scene == "rendered":
            starts = np.array([0, 45, 20, 33])
            late = [cut(view, start, 1 + (start == 20)) for view, start in zip(views, starts, strict=True)]
            yield "rendered, up to 1.5 s apart", late, given, height, starts / 30
        for pair in islice(combinations(range(4), 2), options.limit):
            name = f"{scene}, {given[pair[0]].name} and {given[pair[1]].name}"
            yield name, [views[each] for each in pair], [given[each] for each in pair], height, 0
    for count in (2, 8)[: options.limit] if "generated" in scenes else ():
        seconds = options.end or 90
        given, starts = ring(*np.arange(count) * min(360 / count, 90)), np.arange(count) * 0.71
        views = [
            filmed(each, seconds=seconds, start=start) for each, start in zip(given, starts, strict=True)
        ]
        yield f"generated, {count} cameras, {seconds:g} s", views, given, HEIGHT, starts


def report(scenes) -> None:
    print("| scene | direction | place | focal length | scale | floor | tilt | offsets | time | verdicts |")
    print("|---" * 10 + "|")
    for name, views, given, height, offsets in scenes:
        started = time.process_time()
        try:
            found = calibrate({each.name: view for each, view in zip(given, views, strict=True)}, height)
        except vulcam.SourceError as error:
            print(f"| {name} | refused: {str(error).partition('. ')[0]} |", flush=True)
            continue
        seconds, late = (
            time.process_time() - started,
            1000 * np.abs(np.subtract(found.offsets, offsets)).max(),
        )
        errors = "{:.2f}° | {:.1f} cm | {:.1f}% | {:+.1f}% | {:+.1f} cm | {:.1f}°".format(
            *errors_of(found.cameras, given)
        )
        worst = max(each.degrees for each in found.verdicts)
        grades = f"{', '.join(dict.fromkeys(each.grade for each in found.verdicts))}; ±{worst:.1f}°"
        print(f"| {name} | {errors} | {late:.0f} ms | {seconds:.1f} s | {grades} |", flush=True)


def main() -> None:
    parser = parser_for(__doc__, end=None, limit=None)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scene", action="append", choices=SCENES, help="repeatable")
    options = parser.parse_args()
    with vulcam.Pipeline("rtmpose-s", backend=options.backend, pictures=()) as pipeline:
        report(cases(options, lambda path: list(pipeline.stream(path, end=options.end))))


if __name__ == "__main__":
    main()
