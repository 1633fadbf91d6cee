"""Real weights on real pictures."""

import itertools
import json

import cv2
import numpy as np
import pytest

from tests.support.toys import iou
from vulcam import Pipeline
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.sources import open_source

REFERENCES = [
    ("bodypix-mobilenet-050", 16),
    ("bodypix-mobilenet-075", 16),
    ("bodypix-mobilenet-075", 8),
    ("posenet-mobilenet-050", 16),
    ("posenet-mobilenet-050", 8),
    ("posenet-mobilenet-075", 16),
]
PICTURES = ("pose", "test_couple", "pexels-fauxels-3184419")
PUBLISHED = {"quality": "plain", "min_score": 0, "mask_threshold": 0.7}


def read(path, flags=cv2.IMREAD_COLOR):
    return cv2.imdecode(np.fromfile(path, np.uint8), flags)


def misses(poses, expected):
    """How far each sure keypoint of each likely pose is from tfjs's."""
    distances = []
    for ours, theirs in zip(poses, expected, strict=False):
        keypoints = np.array(theirs["keypoints"])
        if theirs["score"] > 0.3:
            assert ours.score == pytest.approx(theirs["score"], abs=0.02)
            distances += np.hypot(*(ours.keypoints - keypoints)[keypoints[:, 2] > 0.5, :2].T).tolist()
    assert len(poses) >= sum(pose["score"] > 0.3 for pose in expected) > 0
    return distances


def check_against_tfjs(data, model, stride, backend, pictures):
    is_bodypix = model.startswith("bodypix")
    outputs = ["poses", "mask", "parts"] if is_bodypix else ["poses"]
    with Pipeline(
        model, stride=stride, backend=backend, precision="f32", outputs=outputs, **PUBLISHED
    ) as pipeline:
        for name in pictures:
            picture, stem = read(data / f"tfjs/inputs/{name}.png"), data / f"tfjs/{model}_s{stride}/{name}"
            expected = json.loads(stem.with_suffix(".json").read_text())
            pipeline.update(size=picture.shape[1::-1], single=False)
            result = pipeline.process(picture)
            assert max(misses(result.poses, expected["allPoses" if is_bodypix else "multi"])) < 0.1
            if is_bodypix:
                assert iou(result.mask >= 128, read(stem.with_suffix(".person.png"), 0) > 0) >= 0.99
                assert (result.parts == read(stem.with_suffix(".parts.png"), 0)).mean() > 0.999
            else:
                pipeline.update(single=True)
                assert max(misses(pipeline.process(picture).poses, [expected["single"]])) < 0.1


@pytest.mark.parametrize(("model", "stride"), REFERENCES)
def test_plain_is_the_published_decoding(data, model, stride):
    check_against_tfjs(data, model, stride, "cpu", PICTURES)


@pytest.mark.parametrize("model", ["bodypix-mobilenet-050", "posenet-mobilenet-050"])
def test_plain_is_the_published_decoding_on_a_gpu(data, gpu, model):
    check_against_tfjs(data, model, 16, "compute", PICTURES[:1])


def test_half_precision_keeps_the_keypoints(data, gpu):
    expected = json.loads((data / "tfjs/posenet-mobilenet-050_s16/pose.json").read_text())["multi"]
    with Pipeline("posenet-mobilenet-050", backend="compute", size=257, **PUBLISHED) as pipeline:
        poses = pipeline.process(read(data / "tfjs/inputs/pose.png")).poses
    assert np.median(misses(poses, expected)) < 0.5


@pytest.mark.parametrize(
    ("model", "most_room"), [("selfie", 0.02), ("selfie-landscape", 0.03), ("bodypix", 0.05)]
)
def test_little_of_the_room_shows_around_a_portrait(data, model, most_room):
    painted = read(data / "photos/portrait_mask.png")
    person = painted[..., 0] > painted[..., 2]
    with Pipeline(model, backend="cpu", effect=["transparent"]) as pipeline:
        result = pipeline.process(read(data / "photos/portrait.jpg"))
    assert iou(result.mask >= 128, person) >= 0.95
    assert (result.rendered[~person, 3] > 0).mean() < most_room


@pytest.mark.parametrize("quality", ["refined", "best"])
def test_head_and_shoulders_are_one_person(data, quality):
    with Pipeline("bodypix", backend="cpu", quality=quality, outputs=["poses"]) as pipeline:
        assert len(pipeline.process(read(data / "photos/portrait.jpg")[:440]).poses) == 1


def test_a_large_photo_finds_what_its_small_copy_does(data):
    photo = read(data / "photos/pexels-fauxels-3184419.jpg")
    with Pipeline("bodypix", backend="cpu") as pipeline:
        small = pipeline.process(cv2.resize(photo, (640, 480), interpolation=cv2.INTER_AREA))
        large = pipeline.process(cv2.resize(photo, (3840, 2880), interpolation=cv2.INTER_CUBIC))
    noses = [sorted(pose.keypoints[0, 0] / each.width for pose in each.poses) for each in (small, large)]
    assert len(noses[0]) == 5
    np.testing.assert_allclose(*noses, atol=0.005)
    assert iou(small.mask >= 128, large.mask[3::6, 3::6] >= 128) > 0.9


def test_sensor_noise_is_smoothed_to_a_third(data):
    still, generator = cv2.resize(read(data / "photos/pose.jpg"), (640, 427)), np.random.default_rng(0)
    pictures = [
        (still + generator.normal(0, 4, still.shape)).clip(0, 255).astype(np.uint8) for _ in range(24)
    ]
    frames = [Frame((picture,), timestamp=index / 15) for index, picture in enumerate(pictures)]
    figures = []
    for smooth in (True, False):
        with Pipeline("bodypix", backend="cpu", smooth=smooth) as pipeline:
            results = list(pipeline.stream(frames))[6:]
        keypoints = np.array([result.poses[0].keypoints[:, :2] for result in results])
        masks = np.array([result.mask >= 128 for result in results])
        figures.append([np.abs(np.diff(keypoints, axis=0)).mean(), np.diff(masks, axis=0).mean()])
    assert (np.divide(*figures) < 1 / 3).all()


def test_visitors_keep_one_id_each_and_the_empty_room_has_nobody(data):
    with (
        open_source(data / "video/one-by-one-person-detection.mp4") as clip,
        Pipeline(backend="cpu") as pipeline,
    ):
        frames = itertools.islice(clip, 40, 260, 2)
        seen = {
            r.index: ([pose.id for pose in r.poses], r.mask.max() >= 128) for r in pipeline.stream(frames)
        }
    for first, last, expected in [(40, 58, []), (68, 192, [1]), (202, 222, []), (232, 260, [2])]:
        assert all(seen[index] == (expected, bool(expected)) for index in range(first, last, 2))
