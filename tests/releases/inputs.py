"""The pictures and toy networks behind each `written/`. `record.py` also runs this file with old releases."""

from functools import cache
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import onnx

from tests.support.clips import write_clip
from tests.support.graphs import GraphBuilder
from tests.support.models import pose_network, red_network

PHOTO = "000000000007.png"
BODIES = "000000000008.png"


@cache
def pictures():
    """Two moments of the sample clip lie side by side, so that there are two people."""
    frames = list(map(_small, _sample_frames()))
    return [cv2.hconcat([frames[at + n][:, 72:140] for at in (8, 70)]) for n in range(3)]


def _sample_frames():
    with av.open(Path(__file__).resolve().parents[2] / "samples/clip.mp4") as container:
        for frame in container.decode(0):
            yield cv2.cvtColor(frame.to_ndarray(format="yuv420p"), cv2.COLOR_YUV2BGR_I420)


def _small(frame):
    return cv2.resize(frame, (192, 108), interpolation=cv2.INTER_AREA)


@cache
def _bodies():
    """The man of the sample clip holds out a hand. He shows no face, so one is drawn beside him.

    Processors round differently, and each stage crops by the one before. In this window, changing the
    networks' outputs by a millionth moves keypoints by about 0.02 px. In many others, it is over 0.2 px.
    """
    face = np.full((320, 210, 3), 215, np.uint8)
    ellipses = [((105, 140), (74, 88), (30, 35, 50)), ((105, 165), (64, 86), (140, 170, 220))]
    for x in (78, 132):
        ellipses += [((x, 130), (17, 3), (40, 50, 70)), ((x, 147), (14, 7), (235, 235, 235))]
        ellipses += [((x, 147), (6, 6), (40, 30, 30))]
    ellipses += [((105, 184), (12, 5), (95, 120, 175)), ((105, 212), (23, 7), (85, 85, 170))]
    for centre, axes, colour in ellipses:
        cv2.ellipse(face, centre, axes, 0, 0, 360, colour, cv2.FILLED)
    [frame] = islice(_sample_frames(), 10, 11)
    return cv2.hconcat([frame[30:350, 330:540], cv2.blur(face, (5, 5))])


def write_inputs():
    """Into the current folder. The clip is lossless, so that the encoder's version makes no difference."""
    write_clip(Path("clip.mp4"), pictures=pictures(), options={"crf": "0"})
    cv2.imwrite(PHOTO, pictures()[0])
    graph = GraphBuilder()
    image = graph.input(1, 3, "height", "width", name="image")
    heads = [graph.Conv(image, graph.random(n, 3, 1, 1), name=name) for name, n in (("out", 21), ("mask", 1))]
    classes = graph.model(*heads)
    networks = {"my": classes, "labelled": classes, "red": red_network(layout="nhwc"), "pose": pose_network()}
    for name, network in networks.items():
        onnx.save(network, f"{name}.onnx")


def write_inputs_of_0_2():
    """Those for what 0.2.0 added. With the current folder on the import path, `arrows` is a decoder."""
    from tests.support.arrows import arrow_network  # 0.1.0 has none.

    cv2.imwrite(BODIES, _bodies())
    # The red dot is missing from one frame, and the green one leaves for good.
    dots = np.zeros((10, 64, 64, 3), np.uint8)
    dots[[0, 1, *range(3, 10)], 20:28, 12:20, 2] = 255
    dots[:3, 36:44, 44:52, 1] = 200
    write_clip(Path("dots.mp4"), pictures=dots, options={"crf": "0"})
    networks = {"arrows": arrow_network(), "memory": _memory_network(), "things": _yolox_network()}
    for name, network in networks.items():
        onnx.save(network, f"{name}.onnx")
    (package := Path("arrows-1.dist-info")).mkdir()
    (package / "METADATA").write_text("Name: arrows\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[vulcam.decoders]\narrows = tests.support.arrows:decode\n")


def _memory_network():
    """Its mask is a share of the picture's first channel, on top of half of the mask before."""
    graph = GraphBuilder()
    image = graph.input(1, 3, 48, 64, name="image")
    before, ratio = graph.input(1, 1, 48, 64, name="memory_in"), graph.input(1, name="ratio")
    first = graph.Conv(image, np.float32([2, 0, 0]).reshape(1, 3, 1, 1))
    mask = graph.Add(graph.Mul(first, ratio), graph.Mul(before, 0.5), name="mask")
    return graph.model(mask, graph.Identity(mask, name="memory_out"))


def _yolox_network():
    """YOLOX's table. A thing of each class lies in a cell of its own, and scores by that cell's colour."""
    graph = GraphBuilder()
    image, grids = graph.input(1, 3, 64, 64), []
    for stride in (8, 16, 32):
        weights = np.zeros((1, 7, 64 // stride, 64 // stride), np.float32)
        if stride == 16:
            weights[0, :, 1, 1], weights[0, :, 2, 3] = (1, 1, 1, 1, 1, 2, 0), (0, 1, 0, 0, 1.6, 0, 2)
        cells = graph.AveragePool(image, kernel_shape=[stride] * 2, strides=[stride] * 2)
        grey = graph.Conv(cells, np.full((7, 3, 1, 1), 0.1, np.float32), np.full(7, 0.3, np.float32))
        grids.append(graph.Reshape(graph.Mul(grey, weights), [1, 7, -1]))
    return graph.model(graph.Transpose(graph.Concat(*grids, axis=2), perm=[0, 2, 1]))
