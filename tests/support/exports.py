"""Tiny graphs laid out as Ultralytics and MMDeploy export theirs, which give what a test tells them to."""

import numpy as np
import onnx

from tests.support.graphs import GraphBuilder

SIDE = 64


def _given(graph, picture, values, name, dtype=np.float32):
    """An output with these values, which still depends on the picture."""
    zero = graph.Mul(graph.ReduceMean(picture, [1, 2, 3]), np.zeros((), dtype))
    values = np.asarray(values, dtype)[None]
    return graph.Add(graph.Reshape(zero, [0, *[1] * (values.ndim - 1)]), values, name=name)


def yolo(
    things,
    layout="plain",
    *,
    names=("person",),
    prototypes=None,
    anchors=1100,
    dynamic=False,
    dtype=np.float32,
    **metadata,
):
    """`things` are rows of x0, y0, x1, y1, score, class and extras. Keywords override the metadata."""
    graph, things = GraphBuilder(), np.asarray(things, np.float32)
    shape = ("batch", 3, "height", "width") if dynamic else (1, 3, SIDE, SIDE)
    picture = graph.input(*shape, name="images", value=np.zeros((1, 3, SIDE, SIDE), dtype))
    if layout == "plain":
        scores = np.eye(len(names))[things[:, 5].astype(int)] * things[:, 4:5]
        rows = np.hstack(
            [(things[:, :2] + things[:, 2:4]) / 2, things[:, 2:4] - things[:, :2], scores, things[:, 6:]]
        )
        table = graph.generator.permutation(np.pad(rows, [(0, anchors - len(rows)), (0, 0)])).T
    else:
        table = np.pad(things, [(0, 300 - len(things)), (0, 0)])
    outputs = [_given(graph, picture, table, "output0", dtype)]
    if prototypes is not None:
        outputs.append(_given(graph, picture, prototypes, "output1", dtype))
    proto = graph.model(*outputs)
    usual = {
        "task": "pose" if "kpt_shape" in metadata else "detect" if prototypes is None else "segment",
        "names": dict(enumerate(names)),
        "stride": 32,
        "imgsz": [SIDE, SIDE],
        "end2end": layout == "end2end",
        "args": {"nms": layout == "nms"},
    }
    onnx.helper.set_model_props(proto, {k: str(v) for k, v in (usual | metadata).items() if v is not None})
    return proto


def rtmpose(points, heights):
    """Its input is 48 x 64, and it finds these keypoints there."""
    x, y = np.rint(np.multiply(points, 2)).astype(int).T
    return simcc(*(np.eye(size)[at] * np.reshape(heights, (-1, 1)) for size, at in ((96, x), (128, y))))


def simcc(x, y, pixel_shuffle=False):
    """An RTMPose that gives these scores for each keypoint's bins. RTMW has a pixel shuffle."""
    graph = GraphBuilder()
    picture = graph.input(1, 3, y.shape[1] // 2, x.shape[1] // 2, name="input")
    if pixel_shuffle:
        picture = graph.DepthToSpace(graph.Conv(picture, graph.random(4, 3, 1, 1)), blocksize=2)
    return graph.model(_given(graph, picture, x, "simcc_x"), _given(graph, picture, y, "simcc_y"))


def mmdetection(things, stem_channels):
    """`things` are rows of x0, y0, x1, y1, score and class. YOLOX's stem takes 12 channels."""
    graph, things = GraphBuilder(), np.pad(np.asarray(things, np.float32), [(0, 1), (0, 0)])
    picture = graph.input(1, 3, SIDE, SIDE, name="input")
    folded = graph.SpaceToDepth(picture, blocksize=2) if stem_channels == 12 else picture
    features = graph.Conv(folded, graph.random(4, stem_channels, 1, 1))
    labels = graph.Cast(
        _given(graph, features, things[:, 5], "classes"), to=onnx.TensorProto.INT64, name="labels"
    )
    return graph.model(_given(graph, features, things[:, :5], "dets"), labels)


def rtmo(things, keypoints, rows=4):
    """With MMDeploy's TopK, NonMaxSuppression, padding row and second TopK. `things` are boxes and scores."""
    graph = GraphBuilder()
    picture = graph.input(1, 3, SIDE, SIDE, name="input")
    table, poses = _given(graph, picture, things, "table"), _given(graph, picture, keypoints, "poses")
    scores, anchors = graph.TopK(graph.Gather(table, 4, axis=2), [len(things)], outputs=2)
    boxes = graph.Gather(graph.Slice(table, [0], [4], [2]), graph.Squeeze(anchors, [0]), axis=1)
    kept = graph.NonMaxSuppression(boxes, graph.Unsqueeze(scores, [1]), [200], [0.65], [0.1])
    kept = graph.Gather(kept, 2, axis=1)
    padded_scores = graph.Concat(graph.Gather(scores, kept, axis=1), [[0.0]], axis=1)
    padded_anchors = graph.Concat(graph.Gather(anchors, kept, axis=1), [[-1]], axis=1)
    _, order = graph.TopK(padded_scores, graph.Min(graph.Shape(padded_scores, start=1), [rows]), outputs=2)
    chosen = graph.GatherElements(padded_anchors, order, axis=1)
    return graph.model(
        *(
            graph.Gather(graph.Squeeze(each, [0]), chosen, name=name)
            for name, each in (("dets", table), ("keypoints", poses))
        )
    )
