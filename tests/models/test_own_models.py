"""With a card, every usual shape of segmentation network finds the red half of a picture.

A card can also describe a classifier, and a detector whose boxes need no suppression.
"""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from tests.support.graphs import GraphBuilder
from vulcam import Detections, ModelError, Pipeline, load_model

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


def offered_card(network, folder):
    """Saves the network as my.onnx, and returns the card that its refusal shows."""
    onnx.save(network, folder / "my.onnx")
    with pytest.raises(ModelError, match=r"Save this as my\.toml") as caught:
        Pipeline(folder / "my.onnx", backend="cpu")
    return str(caught.value).partition("\n")[2]


@pytest.mark.parametrize("has_softmax", [False, True])
def test_a_classifier_is_offered_a_card_that_works(tmp_path, backend, has_softmax):
    g = GraphBuilder()
    logits = g.Mul(g.Flatten(g.GlobalAveragePool(g.input(1, 3, 8, 8))), 4.0)
    card = offered_card(g.model(g.Softmax(logits) if has_softmax else logits), tmp_path)
    (tmp_path / "my.toml").write_text(card)
    if not has_softmax:
        with pytest.raises(ModelError, match="lacks `scores`"):
            load_model(tmp_path / "my.onnx")
        (tmp_path / "my.toml").write_text(card.replace("# scores", "scores"))
    with pytest.raises(ModelError, match="3 classes, and its card has 1 labels"):
        Pipeline(tmp_path / "my.onnx", card={"labels": ["red"]}, backend="cpu")
    with Pipeline(
        tmp_path / "my.onnx", card={"labels": ["red", "green", "blue"]}, backend=backend
    ) as pipeline:
        found = pipeline.process(np.full((20, 50, 3), (255, 0, 204), np.uint8)).objects
    assert [(each.label, list(each.box)) for each in found] == [(n, [0, 0, 50, 20]) for n in ("blue", "red")]
    assert found[0].score == pytest.approx(np.exp(4) / np.exp([3.2, 0, 4]).sum(), abs=1e-3)


@pytest.mark.parametrize(("line", "count"), [("", 1), ("nms = 0.8", 2), ("nms = false", 3)])
def test_a_detr_is_offered_a_decoder_and_can_keep_overlapping_boxes(tmp_path, line, count):
    g = GraphBuilder()
    x = g.input(1, 3, 40, 40)
    card = offered_card(g.model(g.Reshape(x, [1, 100, 48]), g.Reshape(x, [1, 1200, 4])), tmp_path)
    assert "[outputs]" not in card and "nms = false" in card
    (tmp_path / "my.toml").write_text(f"{card}\n{line}")
    found = Detections(scores=[0.9, 0.8, 0.7], boxes=[[0, 0, 20, 20], [0, 0, 20, 19], [0, 0, 20, 12]])
    with Pipeline(tmp_path / "my.onnx", decoder=lambda outputs, size: found, backend="cpu") as pipeline:
        assert len(pipeline.process(np.zeros((40, 40, 3), np.uint8)).objects) == count


def test_a_detrs_queries_come_best_first_and_a_limit_cuts_the_worst():
    g = GraphBuilder()
    model, picture = g.model(g.Relu(g.input(1, 3, 40, 40))), np.zeros((40, 40, 3), np.uint8)
    card = {"channel_order": "rgb", "mean": 0, "std": 1, "nms": False}
    scores = [0.15, 0.6, 0.5, 0.7, 0.9, 0.8]
    found = Detections(scores=scores, boxes=[[0, 0, 20, 20]] * len(scores))
    settings = {"card": card, "min_score": 0.3, "backend": "cpu"}
    with Pipeline(model, decoder=lambda outputs, size: found, max_objects=3, **settings) as pipeline:
        for result in (pipeline.process(picture), *pipeline.stream([picture])):
            assert [each.score for each in result.objects] == pytest.approx([0.9, 0.8, 0.7])
