"""Whether a sliced job keeps to its budget: ResNet50, with 2 ms of the GPU on each 60 Hz tick.

python -m benchmarks.scheduling
"""

import math
import time
from functools import partial

import numpy as np

import vulcam
from benchmarks.clock import time_calls
from benchmarks.engine.workloads import WORKLOADS
from benchmarks.options import parser_for

TICK, BUDGET_MS = 1 / 60, 2


def main():
    parser = parser_for(__doc__, "gpu", seconds=8)
    parser.add_argument("--workload", default="resnet50-s16", choices=WORKLOADS, metavar="NAME")
    parser.add_argument("--size", type=int, default=513)
    options = parser.parse_args()
    model, inputs = WORKLOADS[options.workload]((options.size, options.size))
    worker = vulcam.Worker(model, options.backend)
    worker.run(inputs)
    time.sleep(1)  # for the GPU's clock to fall
    gpu_times, caller_times, fewest, jobs = [], [], 0, 0
    end = time.perf_counter() + options.seconds
    while not jobs or time.perf_counter() < end:
        job = worker.start(inputs)
        while job.progress < 1:
            time.sleep(TICK - time.perf_counter() % TICK)
            caller_times += time_calls(partial(job.step, budget_ms=BUDGET_MS), 0)
        job.result()
        gpu_times += job.step_times
        fewest, jobs = fewest + math.ceil(sum(job.step_times) / BUDGET_MS), jobs + 1
    print(f"{worker.choice}: {options.workload} at {options.size}, {jobs} jobs in {len(caller_times)} steps")
    for name, times in (("GPU", gpu_times), ("caller's", caller_times)):
        print(f"{name} time a step: median {np.median(times):.2f}, p99 {np.percentile(times, 99):.2f} ms")
    print(f"ticks: {len(caller_times) / fewest:.2f} times the fewest that the budget allows")


if __name__ == "__main__":
    main()
