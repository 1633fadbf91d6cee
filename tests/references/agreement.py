"""How far `plain` is from what record.py recorded.

`python -m tests.references.agreement FOLDER` prints that for the seeded exports in a folder.
"""

import base64
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tests.support.graphs import GraphBuilder
from tests.support.toys import iou
from vulcam import Detections, Pipeline, load_model
from vulcam.models.detections import overlaps

MASK_STEP = 4


class Agreement(NamedTuple):
    things: int
    unmatched: int  # by how many the counts differ
    median_miss: float  # of confident keypoints, in pixels
    box_iou: float  # the worst
    mask_iou: float  # the worst


def recorded(folder=Path(__file__).parent):
    return json.loads((folder / "makers.json").read_text())["models"]


def fixed_detector(boxes, extent, labels=()):
    """A detector that finds these boxes in a picture of this size."""
    graph = GraphBuilder()
    proto = graph.model(graph.GlobalAveragePool(graph.input(1, 3, 8, 8)))
    found = Detections(scores=np.ones(len(boxes)), boxes=np.multiply(boxes, 8) / (extent * 2))
    card = {"channel_order": "rgb", "mean": 0, "std": 1, "fit": "stretch", "labels": labels}
    return load_model(proto, card=card, decoder=lambda outputs, size: found)


def measure(model, photos, data, backend="cpu"):
    settings = {"quality": "plain", "backend": backend, "precision": "f32", "mask_threshold": 0.5}
    model, things, unmatched, misses, box_ious, mask_ious = load_model(model), 0, 0, [], [1], [1]
    for name, theirs in photos.items():
        picture = cv2.imdecode(np.fromfile(data / name, np.uint8), cv2.IMREAD_COLOR)
        if "resized" in theirs:
            picture = cv2.resize(picture, theirs["resized"], interpolation=cv2.INTER_AREA)
        own = {"min_score": theirs.get("min_score"), "max_poses": 100, "max_objects": 300}
        if "given" in theirs:
            own |= {"detector": fixed_detector(theirs["given"], picture.shape[1::-1]), "min_score": 0}
        with Pipeline(model, **settings, **own) as pipeline:
            result = pipeline.process(picture)
        ours = result.poses if "keypoints" in theirs else result.objects
        count = len(theirs.get("boxes", theirs.get("keypoints")))
        things, unmatched = things + count, unmatched + abs(count - len(ours))
        if "boxes" in theirs and count:
            boxes = np.clip(theirs["boxes"], 0, picture.shape[1::-1] * 2)
            likeness = overlaps(boxes, np.array([each.box for each in ours]))
            if "classes" in theirs and "keypoints" not in theirs:
                likeness *= np.array(theirs["classes"])[:, None] == [each.class_id for each in ours]
            box_ious += likeness.max(axis=1)[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)].tolist()
        for keypoints in map(np.array, theirs.get("keypoints", ())):
            sure = keypoints[:, 2] > 0.5 if keypoints.shape[1] == 3 else slice(None)
            distances = [np.hypot(*(pose.keypoints[:, :2] - keypoints[:, :2]).T) for pose in ours]
            misses += min(distances, key=np.median)[sure].tolist()
        if "mask" in theirs:
            mask = result.mask[::MASK_STEP, ::MASK_STEP] >= 128
            bits = np.unpackbits(np.frombuffer(base64.b64decode(theirs["mask"]), np.uint8), count=mask.size)
            mask_ious.append(iou(mask, bits.reshape(mask.shape) > 0))
    median = np.median(misses) if "keypoints" in theirs else 0
    return Agreement(things, unmatched, *map(float, (median, min(box_ious), min(mask_ious))))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, photos in recorded(folder).items():
        print(name, measure(folder / name, photos, Path(os.environ["VULCAM_TEST_DATA"])))
