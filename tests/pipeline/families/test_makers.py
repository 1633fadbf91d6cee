"""Files as their makers export them, beside what the makers' libraries found: see tests/references."""

import cv2
import numpy as np
import pytest

from tests.references.agreement import fixed_detector, measure, recorded
from vulcam import Pipeline, compare_results

RECORDED = recorded()
RTMDET, YOLO_POSE = "onnx/rtmdet_nano_person.onnx", "standins/yolo11n-pose.onnx"


def read(path):
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)


@pytest.mark.parametrize("name", RECORDED)
def test_plain_agrees_with_the_makers(name, data):
    agreement = measure("tinypose" if name.endswith(".param") else data / name, RECORDED[name], data)
    assert agreement.things > 10 and agreement.unmatched == 0
    assert round(agreement.median_miss, 2) <= 0.01  # These are the figures of docs/accuracy.md.
    assert agreement.box_iou >= 0.999 and agreement.mask_iou >= 0.96


def test_plain_keeps_rtmlibs_keypoint_scores(data):
    name, theirs = next(iter(RECORDED["models/openmmlab/rtmpose-s_halpe26.onnx"].items()))
    picture, expected = read(data / name), np.array(theirs["keypoints"][0])[:, 2].clip(0, 1)
    detector = fixed_detector(theirs["given"][:1], picture.shape[1::-1])
    with Pipeline("rtmpose-s", detector=detector, backend="cpu", quality="plain") as pipeline:
        (pose,) = pipeline.process(picture).poses
    assert pose.keypoints[:, 2] == pytest.approx(expected, abs=0.02)


def test_rtmdet_agrees_on_the_gpu(data, gpu):
    picture, results = read(data / "photos/test_couple.jpg"), []
    for backend in ("compute", "cpu"):
        with Pipeline(data / RTMDET, backend=backend, size=128) as pipeline:
            results.append(pipeline.process(picture))
    assert {each.label for each in results[1].objects} == {"person"}
    assert not compare_results(*results)


@pytest.mark.parametrize("detector", [RTMDET, YOLO_POSE, "standins/yolo11n-seg.onnx"])
def test_as_a_detector_in_a_stream(detector, data):
    picture = read(data / "photos/test_couple.jpg")
    with Pipeline("tinypose", detector=data / detector, backend="cpu") as pipeline:
        ids = [sorted(pose.id for pose in result.poses) for result in pipeline.stream([picture] * 8)]
    assert ids == [[1, 2]] * 8


def test_tiles_find_small_people_in_a_4k_crowd(data):
    """Each is 90 pixels tall, which is 15 in the whole frame's pass."""
    person = cv2.resize(read(data / "photos/pose.jpg"), (210, 140), interpolation=cv2.INTER_AREA)
    crowd, corners = (
        np.full((2160, 3840, 3), 150, np.uint8),
        np.mgrid[90:3600:440, 130:2000:390].reshape(2, -1).T,
    )
    for x, y in corners:
        crowd[y : y + 140, x : x + 210] = person
    with Pipeline(data / YOLO_POSE, backend="cpu", max_poses=100) as pipeline:
        assert len(pipeline.process(crowd).poses) < len(corners) / 2
        pipeline.update(quality="best")
        noses = np.array([pose["nose"][:2] for pose in pipeline.process(crowd).poses])
    within = ((noses[:, None] > corners) & (noses[:, None] < corners + np.array([210, 140]))).all(axis=2)
    assert len(noses) == len(corners) and (within.sum(axis=0) == 1).all()
