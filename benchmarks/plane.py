"""A 5x5 Gaussian over one f32 plane, left on the GPU, beside a plain copy of that plane.

python -m benchmarks.plane
"""

import time
from statistics import median

import click
import numpy as np
import onnx
from onnx import helper, numpy_helper

import vulcam
from vulcam.backends.device.steps import Span
from vulcam.backends.device.timing import time_steps


def gaussian(shape):
    taps = np.array([1, 4, 6, 4, 1], np.float32) / 16
    weights = numpy_helper.from_array(np.outer(taps, taps)[None, None], "weights")
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in ("plane", "blurred")
    ]
    node = helper.make_node("Conv", ["plane", "weights"], ["blurred"], pads=[2] * 4)
    graph = helper.make_graph([node], "gaussian", *ends, [weights])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def microseconds_a_call(submit, wait, calls_per_wait, rounds):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        wait([submit() for _ in range(calls_per_wait)][-1])
        times.append((time.perf_counter() - start) * 1e6 / calls_per_wait)
    return median(times)


@click.command(help=__doc__)
@click.option("--backend", default="gpu")
@click.option("--size", type=(int, int), default=(1920, 1080), metavar="W H")
def main(backend, size):
    shape = (1, 1, *size[::-1])
    plane = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    worker = vulcam.Worker(gaussian(shape), backend, "f32")
    gpu = worker.choice.gpu
    tensor = vulcam.GpuTensor.of(gpu.device, gpu.buffer(plane), shape)
    worker.submit({"plane": tensor}, readback=False)
    expected = vulcam.Worker(worker.model, "cpu").run({"plane": plane})["blurred"]
    np.testing.assert_allclose(worker.peek().numpy(), expected, atol=1e-5)

    copy = tensor.span.copy_to(Span.whole(gpu.buffer(plane.nbytes)))
    copied, *layers = (
        1000 * each for each in time_steps(gpu, [copy, *worker.instantiate({"plane": shape}).steps])
    )
    whole = copied + sum(layers)  # a call first copies the caller's buffer into the worker's own
    print(f"{worker.choice}, GPU time: copy {copied:.1f} us, filter {sum(layers):.1f} us")
    print(f"  a whole call {whole:.1f} us: {whole / copied:.2f} times the copy")
    for calls, rounds in ((1, 300), (100, 5)):
        blur = microseconds_a_call(
            lambda: worker.submit({"plane": tensor}, readback=False), lambda job: job.result(), calls, rounds
        )
        plain = microseconds_a_call(
            lambda: gpu.run([copy]), lambda submission: submission.wait(), calls, rounds
        )
        print(f"  wall time with one wait every {calls}: filter {blur:.0f} us, copy {plain:.0f} us")


if __name__ == "__main__":
    main()
