"""Whether workers stall a frame: sliced steps, calls behind a busy GPU, and the cost of verbose mode.

python -m benchmarks.scheduling
"""

import io
import logging
import math
import time
from statistics import median

import click
import numpy as np
import onnx
from onnx import helper, numpy_helper

import vulcam
from benchmarks.engine.workloads import WORKLOADS

TICK, BUDGET_MS = 1 / 60, 2


def milliseconds(call, *arguments, **keywords):
    """How long a call took, and what it returned."""
    start = time.perf_counter()
    result = call(*arguments, **keywords)
    return (time.perf_counter() - start) * 1000, result


def slicing(backend, size, seconds):
    model, inputs = WORKLOADS["resnet50-s16"]((size, size))
    worker = vulcam.Worker(model, backend, "f16")
    expected = worker.run(inputs)
    time.sleep(1)  # for the GPU's clock to fall
    gpu_times, caller_times, ticks, fewest, jobs = [], [], 0, 0, 0
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        job = worker.start(inputs)
        while job.progress < 1:
            time.sleep(TICK - time.perf_counter() % TICK)
            caller_times.append(milliseconds(job.step, budget_ms=BUDGET_MS)[0])
            ticks += 1
        outputs = job.result()
        assert all(np.array_equal(outputs[name], expected[name]) for name in expected)
        gpu_times += job.step_times
        fewest, jobs = fewest + math.ceil(sum(job.step_times) / BUDGET_MS), jobs + 1
    print(f"{worker.choice}: ResNet50 at {size}, {BUDGET_MS} ms a 60 Hz tick, {jobs} jobs in {ticks} steps")
    for name, times in (("GPU", gpu_times), ("caller's", caller_times)):
        print(
            "  {} time a step: median {:.2f}, p99 {:.2f}, most {:.2f} ms".format(
                name, *np.percentile(times, [50, 99, 100])
            )
        )
    print(f"  ticks: {ticks / fewest:.2f} times the fewest that the budget allows")


def heavy_model(layers, side):
    """A small input, blown up and sent through many wide layers."""
    weights = np.random.default_rng(0).normal(0, 1 / 32, (1024, 1024, 1, 1)).astype(np.float32)
    constants = {"weights": weights, "repeats": np.array([1, 64, side // 16, side // 16])}
    nodes = [helper.make_node("Tile", ["input", "repeats"], ["layer_0"])]
    nodes += [helper.make_node("Conv", [f"layer_{i}", "weights"], [f"layer_{i + 1}"]) for i in range(layers)]
    nodes.append(helper.make_node("GlobalAveragePool", [f"layer_{layers}"], ["output"]))
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("input", (1, 16, 16, 16)), ("output", (1, 1024, 1, 1)))
    ]
    graph = helper.make_graph(
        nodes, "heavy", *ends, [numpy_helper.from_array(v, k) for k, v in constants.items()]
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def busy_gpu(backend, size):
    """The calls go to a second worker, so that they carry a real network and a real frame."""
    heavy = vulcam.Worker(heavy_model(layers=90, side=size // 2 - size // 2 % 16), backend, "f16")
    heavy_inputs = {"input": np.random.default_rng(0).normal(size=(1, 16, 16, 16)).astype(np.float32)}
    model, inputs = WORKLOADS["mobilenet-050"]((size, size))
    worker = vulcam.Worker(model, backend, "f16")
    calls = {"submit": [], "submit to the busy worker": [], "step": [], "done": [], "the queued job": []}
    for _ in range(6):
        sliced, began = worker.start(inputs), time.perf_counter()
        jobs = [heavy.submit(heavy_inputs)]
        for name, target, given in (
            ("submit", worker, inputs),
            ("submit to the busy worker", heavy, heavy_inputs),
        ):
            for _ in range(2):
                took, job = milliseconds(target.submit, given)
                calls[name].append(took)
                jobs.append(job)
        calls["step"].append(milliseconds(sliced.step, budget_ms=BUDGET_MS)[0])
        calls["done"].append(milliseconds(jobs[0].done)[0])
        jobs[0].result()
        calls["the queued job"].append((time.perf_counter() - began) * 1000)
        waiting, started = time.process_time(), time.perf_counter()
        for job in [*jobs, sliced]:
            job.result()
        share = (time.process_time() - waiting) / (time.perf_counter() - started)
    print("Behind a long job, leaving out the round that compiles:")
    for name, times in calls.items():
        later = times[len(times) // 6 :]
        print(f"  {name}: median {median(later):.3f}, most {max(later):.3f} ms")
    print(f"  waiting takes {share:.0%} of a core")


def verbosity(backend, size, seconds):
    model, inputs = WORKLOADS["mobilenet-050"]((size, size))
    worker, logger = vulcam.Worker(model, backend, "f16"), logging.getLogger("vulcam")
    logger.addHandler(logging.StreamHandler(io.StringIO()))
    worker.run(inputs)
    times, end = {logging.WARNING: [], logging.DEBUG: []}, time.perf_counter() + seconds
    while time.perf_counter() < end:
        for level, samples in times.items():
            logger.setLevel(level)
            samples.append(milliseconds(worker.run, inputs)[0])
    quiet, verbose = map(median, times.values())
    print(f"Quiet {quiet:.3f} ms, verbose {verbose:.3f} ms: {verbose / quiet - 1:+.1%}")


@click.command(help=__doc__)
@click.option("--backend", default="gpu")
@click.option("--size", default=513)
@click.option("--seconds", default=10.0)
def main(backend, size, seconds):
    slicing(backend, size, seconds)
    busy_gpu(backend, size)
    verbosity(backend, size, seconds / 10)


if __name__ == "__main__":
    main()
