"""Whole calls of Pipeline.process against an OpenCV and onnxruntime script, taking turns in one run.

python -m benchmarks.pipeline PHOTO [--backend gpu --backend cpu] [--frame 1280 720] [--paced]
"""

import argparse
from collections.abc import Callable
from itertools import cycle
from typing import Any

import cv2
import numpy as np

import vulcam
from benchmarks.clock import CAMERA_PERIOD, time_calls
from benchmarks.footage import named_photo
from benchmarks.pipeline_script import Array, Script

MODEL, SIZE = "bodypix-mobilenet-050", (641, 353)
TURNS = 2
SETTLING_SECONDS = 2
TASKS: dict[str, dict[str, Any]] = {
    "poses": {"outputs": ["poses"]},
    "blur": {"outputs": [], "effect": ["blur"]},
}
Call = Callable[[Array], Any]


def scripts(model: vulcam.Model, task: str) -> dict[str, Call]:
    """INTER_AREA is anti-aliased, as Vulcam is. INTER_LINEAR is faster, and skips most pixels."""
    heads: Any = ["heatmaps", "offsets", "forward", "backward"] if task == "poses" else ["person"]
    return {
        f"script, {name}": getattr(Script(model, SIZE, getattr(cv2, name), heads), task)
        for name in ("INTER_AREA", "INTER_LINEAR")
    }


def disagreement(result: vulcam.Result, theirs: Any) -> str:
    """Both must have done the same job."""
    if result.rendered is not None:
        return f"{np.abs(result.rendered.astype(int) - theirs).mean():.1f} levels"
    misses = [
        min(float(np.median(np.hypot(*(pose.keypoints - other)[:, :2].T))) for other in theirs)
        for pose in result.poses
    ]
    return f"{max(misses):.1f} px" if misses else "nobody found"


def take_turn(call: Call, frames: list[Array], seconds: float, paced: bool) -> list[float]:
    arriving = cycle(frames)
    return time_calls(lambda: call(next(arriving)), seconds, paced * CAMERA_PERIOD, SETTLING_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photo", help="a picture of people")
    parser.add_argument("--backend", action="append", help="repeatable; default: auto")
    parser.add_argument("--frame", type=int, nargs=2, default=(1920, 1080))
    parser.add_argument("--seconds", type=float, default=2, help="for each contender and task")
    parser.add_argument("--paced", action="store_true", help="30 calls a second, not back to back")
    options = parser.parse_args()
    photo = named_photo(parser, options.photo)
    # Several copies, as a camera's buffers are, so that the frame is not always in the CPU's cache.
    frames = [cv2.resize(photo, options.frame) for _ in range(4)]
    model = vulcam.load_model(MODEL)

    print("| task | contender | median ms | 99th percentile | times the faster script | differs by |")
    print("|---|---|---|---|---|---|")
    for task, settings in TASKS.items():
        calls = scripts(model, task)
        reference, notes = next(iter(calls.values()))(frames[0]), {}
        for backend in options.backend or ["auto"]:
            pipeline = vulcam.Pipeline(model, size=SIZE, backend=backend, **settings)
            name = f"Vulcam, {pipeline.choice.gpu.name if pipeline.choice.gpu else 'CPU'}"
            calls[name], notes[name] = pipeline.process, disagreement(pipeline.process(frames[0]), reference)
        times: dict[str, list[float]] = {name: [] for name in calls}
        for name in list(calls) * TURNS:
            times[name] += take_turn(calls[name], frames, options.seconds / TURNS, options.paced)
        script = min(np.median(times[name]) for name in calls if name not in notes)
        for name, samples in times.items():
            median, worst = np.percentile(samples, [50, 99])
            figures = f"{median:.2f} | {worst:.2f} | {script / median:.1f}"
            print(f"| {task} | {name} | {figures} | {notes.get(name, '')} |")


if __name__ == "__main__":
    main()
