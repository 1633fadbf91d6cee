"""Models whose right answers can be read off the picture."""

import tomllib

import cv2
import numpy as np

from tests.support.graphs import GraphBuilder
from tests.support.models import RED_CARD
from vulcam import Detections, Pipeline, load_model

RGB = {"channel_order": "rgb", "mean": 0, "std": 255}
RED, GREEN, YELLOW = (0, 0, 255), (0, 255, 0), (0, 255, 255)


def dot_model():
    """A PoseNet of stride 8 that finds left keypoints at a red dot's centre, and the others at a green one's.

    So a yellow dot is a whole person. The mask is whatever is bright, and its part is 0 where red, else 1.
    """
    graph = GraphBuilder()
    image = graph.input(1, 3, "height", "width", name="image")
    y, x = np.mgrid[-8:9, -8:9].astype(np.float32)
    colours = np.eye(3, dtype=np.float32)[[(k + 1) % 2 for k in range(17)], :, None, None]

    def gather(*kernels, bias=0.0, name=None):
        weights = np.concatenate([colours * kernel for kernel in kernels])
        biases = np.full(len(weights), bias, np.float32)
        return graph.Conv(image, weights, biases, strides=[8, 8], pads=[8] * 4, name=name)

    def at_cells(rows, bias, name):
        weights, biases = np.array(rows, np.float32)[..., None, None], np.full(len(rows), bias, np.float32)
        graph.Conv(image, weights, biases, strides=[8, 8], name=name)

    gather((9 - abs(x)) * (9 - abs(y)) / 81, bias=-3, name="heatmaps")
    graph.Div(gather(y, x), gather(x * 0 + 1, x * 0 + 1, bias=1e-4), name="short_offsets")
    at_cells([[20, 20, 0]], -10, "segments")
    at_cells([[1, 0, 0], [0, 1, 0], *[[-1, -1, 0]] * 22], 0, "part_heatmaps")
    for name, channels in (("displacement_fwd", 32), ("displacement_bwd", 32), ("long_offsets", 34)):
        at_cells([[1e-6, 0, 0]] * channels, 0, name)
    heads = "heatmaps short_offsets segments part_heatmaps displacement_fwd displacement_bwd long_offsets"
    return load_model(graph.model(*heads.split()), card=RGB | {"stride": 8})


def dots(size, places, radius, colours=None):
    picture = np.zeros((size[1], size[0], 3), np.uint8)
    for place, colour in zip(places, colours or [YELLOW] * len(places), strict=True):
        centre = [round(16 * each) for each in place]
        cv2.circle(picture, centre, round(16 * radius), colour, cv2.FILLED, cv2.LINE_AA, 4)
    return picture


def failing_model():
    """Its mask is the red channel, but not a number wherever the picture is pure blue."""
    graph = GraphBuilder()
    red, _, blue = graph.Split(graph.input(1, 3, "height", "width"), axis=1, num_outputs=3, outputs=3)
    failure = graph.Mul(graph.Sqrt(graph.Sub(0.99, blue)), 1e-6)
    return load_model(graph.model(graph.Add(red, failure, name="mask")), card=tomllib.loads(RED_CARD))


def class_model(*, layout, channel_order, size=None, **card):
    """Each of the input's channels is the logit of a class, and red is the person."""
    graph = GraphBuilder()
    width, height = size or ("width", "height")
    shape = (1, 3, height, width) if layout == "nchw" else (1, height, width, 3)
    graph.Mul(graph.input(*shape), 10.0, name="logits")
    labels = [{"r": "person", "g": "tree", "b": "sky"}[letter] for letter in channel_order]
    card |= {"channel_order": channel_order, "layout": layout, "scores": "logits", "labels": labels}
    return load_model(graph.model("logits"), card=RGB | card | {"outputs": {"classes": "logits"}})


def room(size=(160, 120), seed=0):
    """A busy picture with nobody in it, for models whose mask is the red channel."""
    picture = np.random.default_rng(seed).integers(0, 240, (size[1], size[0], 3), np.uint8)
    picture[..., 2] = 0
    return picture


def with_person(picture, left=40):
    picture = picture.copy()
    picture[30:90, left : left + 40] = RED
    return picture


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def dot_in(outputs):
    """The x and y of the dot in a network's input, or None."""
    rows, columns = (outputs["segments"][0, 0] > 0).nonzero()
    return (8 * columns.mean(), 8 * rows.mean()) if len(rows) else None


def pose_of(outputs, size):
    place = dot_in(outputs)
    return Detections(scores=[1.0], keypoints=[[[*place, 1]]]) if place else Detections(scores=[])


def two_stages(backend="cpu", misses=(), **settings):
    """The detector misses the dot on these of its calls. Its list of calls comes with the pipeline."""

    def box_of(outputs, size):
        calls.append(place := dot_in(outputs))
        if place is None or len(calls) - 1 in misses:
            return Detections(scores=[])
        return Detections(scores=[1.0], boxes=[np.add(place * 2, [-16, -16, 16, 16])])

    calls, detector = [], dot_model()
    models = {"decoder": pose_of, "detector": load_model(detector, decoder=box_of)}
    fixed = {"size": 257, "smooth": False, "outputs": "poses", "precision": "f32"}
    return Pipeline(dot_model(), backend=backend, **models, **fixed | settings), calls
