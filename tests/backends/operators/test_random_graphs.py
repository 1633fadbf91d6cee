"""Seeded random graphs of prime-sized tensors agree with onnxruntime, with every vendor's kernels."""

import random

import pytest

from tests.support.graphs import GraphBuilder, assert_outputs_match, run_onnxruntime
from vulcam import Worker
from vulcam.backends.kernels.vendors import VENDORS

PRIMES = (2, 3, 5, 7, 11, 13, 17)
LAYERS = []


def layer(function):
    LAYERS.append(function)
    return function


def window(pick, shape, kernel):
    """Strides, dilations and pads that leave at least one output."""
    dilations = [pick((1, 1, 2)) for _ in kernel]
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    before = [pick(range(size)) for size in kernel]
    after = [
        max(pick(range(k)), span - n - pad)
        for k, span, n, pad in zip(kernel, spans, shape[2:], before, strict=True)
    ]
    return {"strides": [pick((1, 1, 2)) for _ in kernel], "dilations": dilations, "pads": before + after}


@layer
def dense(g, pick, x, shape):
    kernel, filters = pick(((1, 1), (1, 1), (3, 3), (1, 3))), pick((*PRIMES, 1, 8, 37))
    weights = g.random(filters, shape[1], *kernel, scale=(shape[1] * kernel[0] * kernel[1]) ** -0.5)
    return g.Conv(x, weights, g.random(filters), **window(pick, shape, kernel))


@layer
def depthwise(g, pick, x, shape):
    size = pick((3, 3, 5, 7))
    weights = g.random(shape[1] * pick((1, 1, 1, 2)), 1, size, size, scale=1 / size)
    return g.Conv(x, weights, group=shape[1], **window(pick, shape, (size, size)))


@layer
def separable(g, pick, x, shape):
    x = g.Relu(g.Conv(x, g.random(shape[1], 1, 3, 3, scale=0.4), group=shape[1], pads=[1] * 4))
    return g.Conv(x, g.random(pick(PRIMES), shape[1], 1, 1, scale=shape[1] ** -0.5))


@layer
def transposed(g, pick, x, shape):
    weights = g.random(shape[1], pick(PRIMES), pick((2, 3)), pick((1, 4)), scale=shape[1] ** -0.5)
    return g.ConvTranspose(x, weights, strides=[pick((1, 2)), 2])


@layer
def pool(g, pick, x, shape):
    kind = pick((g.MaxPool, g.AveragePool))
    return kind(x, kernel_shape=[3, 2], pads=[1, 1, 1, 0], strides=[pick((1, 2)), 2], ceil_mode=pick((0, 1)))


@layer
def activation(g, pick, x, shape):
    return pick((g.Relu, g.HardSwish, g.Tanh, g.Gelu, g.Elu, lambda x: g.PRelu(x, g.random(shape[1], 1, 1))))(
        x
    )


@layer
def arithmetic(g, pick, x, shape):
    other = pick((g.input, g.random))(*(pick((1, size)) for size in shape[pick(range(4)) :]))
    return pick((g.Add, g.Mul, g.Sub, g.Max, lambda a, b: g.Where(g.Less(a, b), b, g.Add(a, g.Sub(a, b)))))(
        x, other
    )


@layer
def gate(g, pick, x, shape):
    mean = g.ReduceMean(x, pick(([2, 3], [1], [3], [0, 2])))
    return g.Add(x, g.Mul(x, g.HardSigmoid(mean)))


@layer
def normalise(g, pick, x, shape):
    if pick((False, True)) and shape[2] * shape[3] > 8:
        return g.InstanceNormalization(x, g.random(shape[1]), g.random(shape[1]), epsilon=0.1)
    return g.Add(x, g.Softmax(x, axis=pick(range(4))))


@layer
def rearrange(g, pick, x, shape):
    if pick((False, True)):
        return g.Transpose(x, perm=pick(([0, 2, 3, 1], [0, 3, 1, 2], [0, 1, 3, 2])))
    return g.Reshape(x, [shape[0], shape[pick((2, 3))], shape[1], -1])


@layer
def cut(g, pick, x, shape):
    axis, step = pick((1, 2, 3)), pick((1, 1, 2, -1))
    if pick((False, True)):
        return g.Gather(x, [pick(range(-shape[axis], shape[axis])) for _ in range(5)], axis=axis)
    return g.Slice(x, [pick(range(shape[axis] // 2 + 1)) * step - (step < 0)], [1000 * step], [axis], [step])


@layer
def grow(g, pick, x, shape):
    axis = pick((1, 1, 2, 3))
    if pick((False, True)):
        return g.Concat(x, g.Sigmoid(x), axis=axis)
    return g.Pad(x, [pick((0, 1, 4)), pick((0, 3))], 0.5, [axis], mode=pick(("constant", "edge")))


@layer
def resize(g, pick, x, shape):
    return g.Resize(x, "", "", [*shape[:2], pick(PRIMES), pick(PRIMES)], mode=pick(("nearest", "linear")))


@layer
def product(g, pick, x, shape):
    other = pick((g.input, g.random))(*pick(((), (shape[1],))), shape[3], pick(PRIMES))
    return g.Mul(g.MatMul(x, other), shape[3] ** -0.5)


def random_graph(seed, depth=7):
    pick, g = random.Random(seed).choice, GraphBuilder(seed=seed)
    shape = (pick((1, 1, 2)), pick(PRIMES), pick(PRIMES[2:]), pick(PRIMES[2:]))
    tensors = [g.input(*shape)]
    for _ in range(depth):
        tensors.append(pick([*LAYERS, dense, dense, depthwise])(g, pick, tensors[-1], shape))
        shape = run_onnxruntime(g.model(tensors[-1]), g.feeds)[tensors[-1]].shape
    return g.model(pick(tensors[1:-1]), tensors[-1]), g.feeds


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("vendor", VENDORS)
def test_random_graphs_agree_with_onnxruntime(gpu, vendor, precision):
    first = 100 * list(VENDORS).index(vendor) + 50 * (precision == "f16")
    for seed in range(first, first + 2):
        proto, feeds = random_graph(seed)
        with Worker(proto, backend="compute", precision=precision, vendor=vendor) as worker:
            tolerance = 1e-4 if precision == "f32" else 1e-2
            assert_outputs_match(worker.run(feeds), run_onnxruntime(proto, feeds), tolerance)
