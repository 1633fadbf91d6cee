"""With a card, every usual shape of segmentation network finds the red half of a picture."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.support.graphs import GraphBuilder
from vulcam import Pipeline, load_model

CLASSES = {"outputs": {"classes": "out"}, "labels": ["wall", "cat", "person"]}
PERSON = {"outputs": {"person": "out"}, "scores": "logits"}


def person(g, x):
    return g.Slice(x, [2], [3], [1])


def channels_last(g, x):
    return g.Transpose(x, perm=[0, 2, 3, 1])


# Name -> the input's layout and type, the card, and what follows three logits in NCHW.
NETWORKS = {
    "scores": ("nchw", "f4", CLASSES | {"scores": "logits"}, lambda g, x: x),
    "softmax": ("nhwc", "f4", CLASSES, lambda g, x: g.Softmax(channels_last(g, x))),
    "ids": ("nchw", "f4", CLASSES, lambda g, x: g.ArgMax(x, axis=1, keepdims=0)),
    "ids with an axis": ("nchw", "f4", CLASSES, lambda g, x: g.ArgMax(x, axis=1)),
    "bytes to ids": ("nhwc", "u1", CLASSES | {"std": 1}, lambda g, x: g.ArgMax(x, axis=1, keepdims=0)),
    "no channel axis": ("nchw", "f4", PERSON, lambda g, x: g.Squeeze(person(g, x), [1])),
    "half": ("nchw", "f2", PERSON, lambda g, x: g.Cast(person(g, x), to=TensorProto.FLOAT16)),
    "coarse": (
        "nchw",
        "f4",
        PERSON,
        lambda g, x: g.AveragePool(person(g, x), kernel_shape=[4, 4], strides=[4, 4]),
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_card_makes_it_segment(backend, name):
    layout, dtype, card, finish = NETWORKS[name]
    g = GraphBuilder()
    x = g.Cast(g.input(value=np.zeros((1, 3, 24, 32) if layout == "nchw" else (1, 24, 32, 3), dtype)), to=1)
    x = x if layout == "nchw" else g.Transpose(x, perm=[0, 3, 1, 2])
    weights = np.array([[-1, 0, 1], [0, 0, 0], [1, 0, -1]], "f4")[..., None, None] * 8
    network = g.model(g.Identity(finish(g, g.Conv(x, weights)), name="out"))
    picture = np.zeros((48, 64, 3), np.uint8)
    picture[:, :32, 2] = picture[:, 32:, 0] = 255
    model = load_model(network, card={"channel_order": "rgb", "mean": 0, "std": 255} | card)
    with Pipeline(model, backend=backend, outputs=["mask"], quality="plain") as pipeline:
        mask = pipeline.process(picture).mask >= 128
    assert mask[:, :30].all()
    assert not mask[:, 34:].any()
