"""Generated models with cards, for tests that have no real weights."""

import tomllib

import numpy as np
import onnx

from tests.support.graphs import GraphBuilder
from vulcam.models.loading import load_model

BODYPIX_HEADS = {
    "heatmaps": 17,
    "short_offsets": 34,
    "displacement_fwd": 32,
    "displacement_bwd": 32,
    "segments": 1,
    "part_heatmaps": 24,
    "long_offsets": 34,
}
POSE_CARD = 'version = 1\nchannel_order = "rgb"\nmean = 127.5\nstd = 127.5\nhalf_is_safe = true\n'
RED_CARD = """version = 1
channel_order = "rgb"
mean = 0
std = 255
scores = "probabilities"
[outputs]
person = "mask"
"""


def pose_network(*, masks=True, stride=16, seed=0):
    """BodyPix's inputs and outputs (PoseNet's without `masks`), on a few random layers. Any size, NHWC."""
    graph = GraphBuilder(seed=seed)
    x = graph.Transpose(graph.input(1, "height", "width", 3, name="image"), perm=[0, 3, 1, 2])
    halving = {"strides": [2, 2], "auto_pad": "SAME_UPPER"}
    x = graph.Clip(graph.Conv(x, graph.random(8, 3, 3, 3, scale=0.4), graph.random(8), **halving), 0.0, 6.0)
    for _ in range(stride.bit_length() - 2):
        x = graph.Conv(x, graph.random(8, 1, 3, 3, scale=0.3), group=8, **halving)
        x = graph.Clip(graph.Conv(x, graph.random(8, 8, 1, 1, scale=0.5), graph.random(8)), 0.0, 6.0)
    heads = list(BODYPIX_HEADS.items())[: None if masks else 4]
    for name, channels in heads:
        head = graph.Conv(x, graph.random(channels, 8, 1, 1, scale=0.5), graph.random(channels))
        graph.Transpose(head, perm=[0, 2, 3, 1], name=name)
    return graph.model(*(name for name, _ in heads))


def red_network(*, size=None, layout="nchw"):
    """A network whose mask is its input's first channel. `size` is (width, height), or None for any."""
    graph = GraphBuilder()
    width, height = size or ("width", "height")
    red = np.array([1, 0, 0], np.float32).reshape(1, 3, 1, 1)
    if layout == "nchw":
        return graph.model(graph.Conv(graph.input(1, 3, height, width, name="image"), red, name="mask"))
    x = graph.Transpose(graph.input(1, height, width, 3, name="image"), perm=[0, 3, 1, 2])
    return graph.model(graph.Transpose(graph.Conv(x, red), perm=[0, 2, 3, 1], name="mask"))


def pose_model(**options):
    return load_model(pose_network(**options), card=tomllib.loads(POSE_CARD))


def red_model(**options):
    return load_model(red_network(**options), card=tomllib.loads(RED_CARD))


def save_pose_model(folder, **options):
    """The path of an ONNX file with its card beside it, for the command line."""
    return _save(pose_network(**options), POSE_CARD, folder / "pose.onnx")


def save_red_model(folder, **options):
    return _save(red_network(**options), RED_CARD, folder / "red.onnx")


def _save(proto, card, path):
    onnx.save(proto, path)
    path.with_suffix(".toml").write_text(card)
    return path
