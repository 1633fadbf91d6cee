"""One tool on one job, in this process. The last line that it prints is its record, in JSON."""

import itertools
import json
import sys

import numpy as np
import psutil

from benchmarks.clock import CAMERA_PERIOD, time_calls
from benchmarks.tools.jobs import JOBS

_WARM_UP_CALLS = 3


def trial(name: str, tool: str, path: str, seconds: float, settling: float) -> dict[str, object]:
    job, frames = JOBS[name], list(np.load(path))
    if job.cores:
        process = psutil.Process()
        process.cpu_affinity(process.cpu_affinity()[: job.cores])
    try:
        # Forwards and then backwards, so that the person who is followed never jumps.
        step, setting = job.tools[tool](itertools.cycle(frames + frames[-2:0:-1]))
    except ModuleNotFoundError as error:
        return {"problem": f"skipped, since {error.name} is not installed"}
    people = [step() for _ in range(_WARM_UP_CALLS)]

    def call() -> None:
        people.append(step())

    times = [time_calls(call, seconds, 0, settling / 4), time_calls(call, seconds, CAMERA_PERIOD, settling)]
    return {"times": times, "people": np.median(people), "setting": setting}


if __name__ == "__main__":
    name, tool, path, seconds, settling = sys.argv[1:]
    print(json.dumps(trial(name, tool, path, float(seconds), float(settling))))
