"""Real networks against what the tfjs libraries compute."""

import cv2
import numpy as np
import pytest

from tests.support.graphs import relative_error
from tests.support.tfjs import save_seeded_resnet
from vulcam import Worker, load_model

TOLERANCES = {"f32": 1e-3, "f16": 1e-2}


def run(model, picture, backend, precision):
    card = model.card
    image = (picture[None, ..., ::-1].astype(np.float32) - np.float32(card.mean)) / np.float32(card.std)
    with Worker(model, backend=backend, precision=precision) as worker:
        return worker.run({card.input: image})


def assert_matches(outputs, reference, precision):
    with np.load(reference) as expected:
        assert outputs.keys() == set(expected)
        for name, value in outputs.items():
            assert value.size == expected[name].size
            assert relative_error(value.ravel(), expected[name].ravel()) < TOLERANCES[precision], name


def cases(*rows):
    """Not every combination is tried: software drivers compile slowly."""
    return pytest.mark.parametrize(("name", "stride", "backend", "precision"), rows, indirect=["backend"])


@cases(
    ("bodypix-mobilenet-075", 16, "cpu", "f32"),
    ("bodypix-mobilenet-075", 16, "compute", "f32"),
    ("bodypix-mobilenet-075", 16, "compute", "f16"),
    ("posenet-mobilenet-050", 8, "cpu", "f32"),
    ("posenet-mobilenet-050", 8, "compute", "f16"),
    ("posenet-mobilenet-075", 16, "cpu", "f32"),
)
def test_mobilenets_match_tfjs(data, name, stride, backend, precision):
    picture = cv2.imread(data / "tfjs/inputs/pose.png")
    outputs = run(load_model(name, stride=stride), picture, backend, precision)
    assert_matches(outputs, data / f"tfjs/{name}_s{stride}/pose.npz", precision)


@cases(
    ("bodypix", 16, "cpu", "f32"),
    ("bodypix", 16, "compute", "f32"),
    ("posenet", 32, "cpu", "f32"),
)
def test_resnets_match_tfjs(data, tmp_path, name, stride, backend, precision):
    graph = data / f"models/{name}/resnet50/quant1/model-stride{stride}.json"
    model = load_model(save_seeded_resnet(graph, tmp_path), stride=stride)
    picture = cv2.imread(data / "tfjs/inputs/pose.png")[64:193, 64:193]
    reference = data / f"tfjs/{name}-resnet50_s{stride}/pose_crop129.npz"
    assert_matches(run(model, picture, backend, precision), reference, precision)


@cases(
    ("selfie", None, "cpu", "f32"),
    ("selfie", None, "compute", "f16"),
    ("selfie-landscape", None, "cpu", "f32"),
)
def test_selfie_models_find_the_person(data, name, stride, backend, precision):
    model = load_model(name, stride=stride)
    picture = cv2.resize(
        cv2.imread(data / "photos/portrait.jpg"), model.card.size, interpolation=cv2.INTER_AREA
    )
    expected = cv2.imread(data / "photos/portrait_mask.png")[..., 0] > 127
    probability = run(model, picture, backend, precision)[model.card.heads["person"]]
    mask = cv2.resize(probability[0], expected.shape[::-1]) > 0.5
    assert (mask & expected).sum() / (mask | expected).sum() > 0.95
